import { setOf, type Word } from './script';
import { childOfType, isRedirect, type SyntaxNode, leavesOf, wordNodesOf } from './syntax';

/** Nodes that are all or part of one word, so that nothing may stand between their children. */
const SINGLE_WORDS = new Set([
  'brace_expression',
  'command_name',
  'concatenation',
  'simple_expansion',
  'subscript',
  'translated_string',
  'variable_assignment',
  'word',
]);
/** Nodes that bash ends at a newline. The grammar sometimes carries them on into the next line. */
const SINGLE_LINES = new Set([
  'binary_expression',
  'command',
  'declaration_command',
  'file_redirect',
  'herestring_redirect',
  'negated_command',
  'redirected_statement',
  'test_command',
  'unary_expression',
  'unset_command',
  'variable_assignments',
]);
const EXPANSIONS = setOf('arithmetic_expansion command_substitution expansion');
/** Between `[` and `]`, any other operator is the shell's own: `[ a > b ]` writes to `b`. */
const TEST_PUNCTUATION = setOf('[ ] ! = == !=');
/** One of these as a command's name shows that the grammar missed a construct, as in `time { a; }`. */
const RESERVED_WORDS = setOf(
  '! [[ ]] { } case coproc do done elif else esac fi for function if in select then until while',
);

/**
 * The first text that bash may read differently from the tree. The grammar was made for editors: it skips characters
 * that bash keeps, joins lines, and leaves some substitutions as plain text, all without reporting an error. So the
 * tree is believed only where each token, and each gap between two, is one that bash would also see.
 */
export function findAmbiguity(root: SyntaxNode, source: string): string | undefined {
  const margins = [source.slice(0, root.start), source.slice(root.end)];
  if (!margins.every(isBlank) || source.includes('\0') || source.includes('$\\\n')) return source;
  const unfinished = (token: SyntaxNode): boolean =>
    token.type === 'heredoc_end' && (source[token.end] ?? '\n') !== '\n';
  return (findMisread(root) ?? leavesOf(root).find(unfinished))?.text;
}

export function isMisreadTest(node: SyntaxNode): boolean {
  const isForeign = ({ type, isNamed }: SyntaxNode): boolean =>
    isNamed ? type === 'redirected_statement' || type === 'regex' : !TEST_PUNCTUATION.has(type);
  return node.children[0]?.type === '[' && wordNodesOf(node).some(isForeign);
}

export function isMisreadName(name: Word | undefined): boolean {
  return name !== undefined && (RESERVED_WORDS.has(name.source) || /^\w+\+?=|^\w+\[/.test(name.source));
}

function findMisread(node: SyntaxNode): SyntaxNode | undefined {
  if (!isReadAlike(node)) return node;
  for (const child of significantChildren(node)) {
    const misread = findMisread(child);
    if (misread) return misread;
  }
  return undefined;
}

function significantChildren(node: SyntaxNode): readonly SyntaxNode[] {
  if (node.type === 'string' || node.type === 'heredoc_body') return node.children.filter(isExpansion);
  if (node.type === 'expansion') return nestedIn(node);
  // Arithmetic on anything but numbers is doubted in any case.
  if (node.type === 'arithmetic_expansion' || node.children[0]?.type === '((') return [];
  return node.children;
}

function isReadAlike(node: SyntaxNode): boolean {
  const { type, text, children } = node;
  switch (type) {
    case 'word':
    case 'test_operator':
    case 'extglob_pattern':
      return !/[ \t\n;&|<>()'"`\\]|\$./.test(withoutEscapes(text)) && !text.includes('\\\n');
    case 'regex':
      return !/[ \t\n;&<>'"`]|\$[({[]/.test(withoutEscapes(text));
    case 'variable_name':
      return /^\w+$/.test(text);
    case 'file_descriptor':
      return /^\d{1,4}$/.test(text);
    case 'ansi_c_string':
      return withoutEscapes(text).slice(2).split("'").length === 2 && withoutEscapes(text).endsWith("'");
    case 'string':
      return text.startsWith('"') && !hidesExpansion(node) && unexpandedText(node).split('"').length === 3;
    case 'expansion':
      return isPlainExpansion(node);
    case 'heredoc_redirect':
      return isHeredocAlike(node) && areGapsAlike(node);
    case 'heredoc_body':
    case 'arithmetic_expansion':
      return true;
    case 'command_substitution':
      return isSubstitutionAlike(node) && areGapsAlike(node);
    case 'subshell':
      return !text.startsWith('((') && areGapsAlike(node);
    case 'command':
      return !childOfType(node, 'subshell') && !childOfType(node, 'regex') && areGapsAlike(node);
    case 'variable_assignment':
      return (
        (children[0]?.type === 'subscript' || /^[A-Za-z_]\w*$/.test(children[0]?.text ?? '')) && areGapsAlike(node)
      );
    case '``':
      return false;
    default:
      if (!node.isNamed) return text.trim() === type.trim();
      return (type !== 'program' && significantChildren(node).length === 0) || areGapsAlike(node);
  }
}

function areGapsAlike(node: SyntaxNode): boolean {
  const { children } = node;
  const between = (from: number, to: number): string => node.text.slice(from - node.start, to - node.start);
  if (children.length === 0) return isBlank(node.text);
  const edges = [between(node.start, children[0]?.start ?? node.end), between(children.at(-1)?.end ?? 0, node.end)];
  return (
    edges.every(isBlank) &&
    children.every((right, index) => {
      const left = children[index - 1];
      if (!left || right.type === 'heredoc_body' || right.type === 'heredoc_end') return true;
      const gap = between(left.end, right.start);
      if (SINGLE_WORDS.has(node.type)) return gap === '';
      const blanks = gap.replaceAll('\\\n', '');
      if (blanks === '') return gap === '' && mayTouch(left, right);
      return isBlank(gap) && !(SINGLE_LINES.has(node.type) && blanks.includes('\n'));
    })
  );
}

/** Whether bash also sees a boundary between two nodes that have no space between them. */
function mayTouch(left: SyntaxNode, right: SyntaxNode): boolean {
  // Bash would join the two into one operator.
  if (isOperator(left)) return !(/[<>&|]$/.test(left.text) && /^[<>&|]/.test(right.text));
  if (left.type === 'file_descriptor') return true;
  // In `0<file` and `{name}>file`, what the grammar takes for an argument is the descriptor.
  if (isRedirect(right)) return /^[<>&]/.test(right.text) && !/^\d+$|^\{.*\}$/s.test(lastWord(left).text);
  return isOperator(right) || left.type === 'subshell' || right.type === 'subshell';
}

function isOperator(node: SyntaxNode): boolean {
  return !node.isNamed && /[;&|<>()`\n]/.test(node.type);
}

function lastWord(node: SyntaxNode): SyntaxNode {
  const last = node.children.at(-1);
  // The `1` of `2>&1>file` belongs to the first redirect.
  if (isRedirect(node) && node.children.at(-2)?.isNamed === false) return node;
  return last && !SINGLE_WORDS.has(node.type) ? lastWord(last) : node;
}

function isBlank(gap: string): boolean {
  return !/[^ \t\n]/.test(gap.replaceAll('\\\n', ''));
}

/** `text` with each backslash and the character that it protects made harmless. */
function withoutEscapes(text: string): string {
  return text.replaceAll(/\\./gs, '_');
}

function isExpansion(node: SyntaxNode): boolean {
  return EXPANSIONS.has(node.type);
}

/** The strings and expansions inside a `${…}`. */
function nestedIn(node: SyntaxNode): SyntaxNode[] {
  return node.children.flatMap((child) => (isExpansion(child) || child.type === 'string' ? child : nestedIn(child)));
}

/** The text of a string, here-document or `${…}`, less the parts that the tree has analysed. */
function unexpandedText(node: SyntaxNode): string {
  let [text, from] = ['', 0];
  for (const { start, end } of significantChildren(node)) {
    // A backslash or a dollar just before a part would change its meaning, so it counts as a hidden expansion.
    text += withoutEscapes(node.text.slice(from, start - node.start)).replace(/[\\$]$/, '`') + ' ';
    from = end - node.start;
  }
  return text + withoutEscapes(node.text.slice(from));
}

function hidesExpansion(node: SyntaxNode): boolean {
  return /`|\$[({[]/.test(unexpandedText(node));
}

/** Inside `${…}`, what quotes and braces mean depends on the operator and on the quoting outside. */
function isPlainExpansion(node: SyntaxNode): boolean {
  const text = unexpandedText(node).trimStart();
  return text.endsWith('}') && !/^\s|['"`{}(\n]|\$\[/.test(text.slice(2, -1));
}

/** Bash finds the closing backquote before it parses what is inside, and strips a level of backslashes from that. */
function isSubstitutionAlike(node: SyntaxNode): boolean {
  const text = node.text.trimStart();
  return text.startsWith('`') ? !/[`\\]/.test(text.slice(1, -1)) : text.startsWith('$(') && !text.startsWith('$((');
}

/** The grammar ends a here-document at any line that merely starts with the delimiter, indented or not. */
function isHeredocAlike(node: SyntaxNode): boolean {
  const [opening, body] = [childOfType(node, 'heredoc_start'), childOfType(node, 'heredoc_body')];
  const [, quote, delimiter] = /^(['"\\]?)([\w.-]+)['"]?$/.exec(opening?.text ?? '') ?? [];
  if (!opening || !body || delimiter === undefined) return false;
  if (opening.text !== (quote === '\\' ? quote + delimiter : `${quote}${delimiter}${quote}`)) return false;

  const [header = '', ...lines] = node.text.slice(opening.end - node.start).split('\n');
  const headerEnd = node.children[node.children.indexOf(body) - 1]?.end ?? opening.end;
  const headerRest = header.slice(headerEnd - opening.end);
  if (headerEnd > opening.end + header.length || !isBlank(headerRest) || header.includes('<<')) return false;

  const stripsTabs = childOfType(node, '<<-') !== undefined;
  const closing = lines.findIndex((line) => (stripsTabs ? line.replace(/^\t+/, '') : line) === delimiter);
  if (closing < 0 || closing !== lines.length - 1 || body.start <= opening.end + header.length) return false;
  if (quote) return body.children.length === 0;
  const skipped = node.text.slice(headerEnd - node.start, body.start - node.start);
  return isBlank(skipped) && !hidesExpansion(body) && !lines.some((line) => line.endsWith('\\'));
}
