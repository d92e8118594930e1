/** HTML that is safe to put in the page as it is. Everything else is text. */
export class Markup {
  constructor(readonly source: string) {}
}

type Part = Markup | string | number | false | undefined | readonly Part[];

/** Escapes each value that is not already markup. Attribute values must stand in double quotes. */
export function markup(template: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(template.map((literal, index) => literal + sourceOf(parts[index])).join(''));
}

function sourceOf(part: Part): string {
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
export function webUiLink(address: string | undefined): Markup | undefined {
  if (address === undefined || !URL.canParse(address)) return undefined;
  const { protocol, href } = new URL(address);
  if (protocol !== 'http:' && protocol !== 'https:') return undefined;
  return markup`<a class="web-ui" href="${href}" target="_blank" rel="noreferrer">Web UI</a>`;
}
