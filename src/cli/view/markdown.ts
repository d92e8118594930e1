import { lexer, type Links, type MarkedToken, type Token, type Tokens } from 'marked';
import { columns, indented, type Paint, paintDiffLine } from './terminal';

const CLOSED_FENCE = /^ {0,3}(`{3,}|~{3,})(?![`~])[^]*\n {0,3}\1[`~]*\s*$/;

/** Parts text that is still arriving into the blocks that are complete, and the rest. */
export function splitBlocks(text: string): [complete: string, rest: string] {
  const lines = text.slice(0, text.lastIndexOf('\n') + 1);
  const last = tokensOf(lines).findLast(({ type }) => type !== 'space');
  const at =
    last && isComplete(last, lines) ? lines.length : Math.max(0, lines.lastIndexOf(last?.raw.trimEnd() ?? lines));
  return [text.slice(0, at), text.slice(at)];
}

/** A list and a code block may go on after a blank line. */
function isComplete({ type, raw }: Token, lines: string): boolean {
  if (type === 'code') return CLOSED_FENCE.test(raw);
  return type === 'heading' || (type !== 'list' && /\n[ \t]*\n$/.test(lines.slice(-200)));
}

function tokensOf(text: string): Token[] & { links?: Links } {
  try {
    return lexer(text);
  } catch {
    // Nested more deeply than the stack allows.
    return [{ type: 'html', raw: text }];
  }
}

export function renderMarkdown(markdown: string, paint: Paint): string {
  const inline = (tokens: Token[]): string => tokens.map(render).join('');
  const blocks = (tokens: Token[], gap: string): string => tokens.map(render).filter(Boolean).join(gap);

  function render(given: Token): string {
    const token = given as MarkedToken;
    switch (token.type) {
      case 'space':
        return '';
      case 'heading':
        return paint(token.depth <= 2 ? ['bold', 'underline'] : 'bold', inline(token.tokens));
      case 'paragraph':
        return inline(token.tokens);
      case 'code': {
        const painted = (line: string): string =>
          token.lang === 'diff' ? paintDiffLine(line, paint) : paint('cyan', line);
        return indented(token.text.split('\n').map(painted).join('\n'), '  ');
      }
      case 'blockquote':
        return indented(blocks(token.tokens, '\n'), paint('dim', '│ '));
      case 'list':
        return token.items.map((item, index) => listItem(token, item, index)).join('\n');
      case 'table':
        return table([token.header, ...token.rows].map((row) => row.map((cell) => inline(cell.tokens))));
      case 'hr':
        return paint('dim', '─'.repeat(40));
      case 'strong':
        return paint('bold', inline(token.tokens));
      case 'em':
        return paint('italic', inline(token.tokens));
      case 'codespan':
        return paint('cyan', token.text);
      case 'link':
        return token.text === token.href ? token.href : `${inline(token.tokens)} ${paint('dim', `(${token.href})`)}`;
      case 'text':
        return token.tokens ? inline(token.tokens) : token.raw;
      case 'escape':
        return token.raw.slice(1);
      default:
        return token.raw;
    }
  }

  function listItem(
    { ordered, start }: Tokens.List,
    { tokens, task, checked }: Tokens.ListItem,
    index: number,
  ): string {
    const marker = (ordered ? `${Number(start) + index}. ` : '• ') + (task ? `[${checked ? 'x' : ' '}] ` : '');
    return marker + indented(blocks(tokens, '\n'), ' '.repeat(marker.length)).slice(marker.length);
  }

  function table(rows: string[][]): string {
    const [header = '', ...body] = columns(rows);
    return [paint('underline', header), ...body].join('\n');
  }

  // The lexer takes the definitions of links out of the text, and what refers to one may have been shown already.
  const tokens = tokensOf(markdown);
  const links = Object.entries(tokens.links ?? {}).map(([name, { href }]) => paint('dim', `[${name}]: ${href}`));
  return [blocks(tokens, '\n\n'), ...links].filter(Boolean).join('\n\n');
}
