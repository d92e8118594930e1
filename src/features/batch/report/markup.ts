// Turns untrusted text into HTML.

/** HTML that is safe to put in the page as it is. Everything else is text. */
export class Markup {
  constructor(readonly source: string) {}
}

export type MarkupPart = Markup | string | number | false | undefined | readonly MarkupPart[];

/** Escapes each value that is not already markup. Attribute values must stand in double quotes. */
export function markup(template: TemplateStringsArray, ...parts: MarkupPart[]): Markup {
  return new Markup(template.map((literal, index) => literal + sourceOf(parts[index])).join(''));
}

function sourceOf(part: MarkupPart): string {
  if (part === undefined || part === false) return '';
  if (part instanceof Markup) return part.source;
  return typeof part === 'object' ? part.map(sourceOf).join('') : escaped(String(part));
}

/** Marks that reorder text could make a diff read differently from what it does. */
const UNSEEN = /[^\P{Cc}\n\t]|\p{Bidi_Control}/gu;

function escaped(text: string): string {
  return text
    .replaceAll('\r\n', '\n')
    .replace(UNSEEN, '\uFFFD')
    .replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Nothing, unless `address` is on the web: other schemes can run code or start programs. */
export function webAnchor(address: string | undefined, text: string): Markup | undefined {
  if (address === undefined || !URL.canParse(address)) return undefined;
  const { protocol, href } = new URL(address);
  if (protocol !== 'http:' && protocol !== 'https:') return undefined;
  return markup`<a class="web" href="${href}" target="_blank" rel="noreferrer">${text}</a>`;
}

type DiffLineKind = 'file' | 'hunk' | 'added' | 'removed' | 'context';

/** One element for each run of like lines, since one for each line is too many for a large batch. */
export function colouredDiff(diff: string): Markup {
  const runs: { kind: DiffLineKind; text: string }[] = [];
  const lines = diff.replace(/\n$/, '').split('\n');
  for (const [index, line] of lines.entries()) {
    const run = runs.at(-1);
    const opensFile =
      line.startsWith('--- ') && lines[index + 2]?.startsWith('@@') && lines[index + 1]?.startsWith('+++ ');
    const kind = opensFile ? 'file' : kindOf(line, run?.kind);
    if (run?.kind === kind) run.text += `${line}\n`;
    else runs.push({ kind, text: `${line}\n` });
  }
  return markup`${runs.map(({ kind, text }) => markup`<span class="${kind}">${text}</span>`)}`;
}

/** The first character is not enough: a removed SQL comment starts with `---`, as a file's name does. */
function kindOf(line: string, previous: DiffLineKind | undefined): DiffLineKind {
  if (line.startsWith('@@')) return 'hunk';
  if (line.startsWith('diff ') || previous === 'file') return 'file';
  if (line.startsWith('+')) return 'added';
  return line.startsWith('-') ? 'removed' : 'context';
}

const DOLLARS = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

export function currency(usd: number): string {
  return usd > 0 && usd < 0.005 ? '<$0.01' : DOLLARS.format(usd);
}

export function figure(count: number): string {
  return count.toLocaleString('en-US');
}
