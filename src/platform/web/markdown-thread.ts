/** A thread that turns one page into markdown. */
import { parentPort, workerData } from 'node:worker_threads';
import Turndown from 'turndown';

export interface Conversion {
  readonly html: string;
  readonly url: string;
  readonly maxChars: number;
}

interface Tag {
  readonly nodeName: string;
  readonly children: ArrayLike<Tag>;
  readonly innerHTML: string;
  querySelectorAll(selector: string): ArrayLike<Tag>;
  getAttribute(name: string): string | null;
}

const UNSEEN = ['script', 'style', 'noscript', 'template', 'iframe'] as const;

function convert({ html, url, maxChars }: Conversion): string {
  let base = url;

  function targetOf(tag: Tag, attribute: string): string | undefined {
    const target = tag.getAttribute(attribute);
    if (target === null || !URL.canParse(target, base)) return undefined;
    const { protocol, href } = new URL(target, base);
    return protocol === 'data:' || protocol === 'javascript:' ? undefined : href;
  }

  const converter: Turndown = new Turndown({ headingStyle: 'atx', codeBlockStyle: 'fenced', bulletListMarker: '-' })
    .remove([...UNSEEN])
    .addRule('base', {
      filter: 'base',
      replacement(_, tag: Tag) {
        base = targetOf(tag, 'href') ?? base;
        return '';
      },
    })
    .addRule('link', { filter: 'a', replacement: (text, tag: Tag) => link('', text, targetOf(tag, 'href')) })
    .addRule('image', {
      filter: 'img',
      replacement: (_, tag: Tag) => link('!', tag.getAttribute('alt') ?? '', targetOf(tag, 'src')),
    })
    .addRule('table', {
      // A table without headings, or around blocks of code or other tables, is there for layout.
      filter: (tag: Tag) => tag.nodeName === 'TABLE' && has(tag, 'th') && !has(tag, 'table, pre'),
      replacement: (_, tag: Tag) => table(tag, (cell) => converter.turndown(cell.innerHTML)),
    });
  const markdown = converter.turndown(html);

  // Nested quotes and long base URLs multiply a page's size.
  if (markdown.length > maxChars) throw new Error('the markdown is over the size limit');
  return markdown;
}

function link(mark: string, text: string, target: string | undefined): string {
  return target === undefined ? text : `${mark}[${text.trim()}](${target.replace(/[()]/g, '\\$&')})`;
}

function has(tag: Tag, selector: string): boolean {
  return tag.querySelectorAll(selector).length > 0;
}

function table(tag: Tag, textOf: (cell: Tag) => string): string {
  const [headings = [], ...rows] = Array.from(tag.querySelectorAll('tr'), (row) =>
    Array.from(row.children, (cell) => textOf(cell).replace(/\s+/g, ' ').replaceAll('|', '\\|')),
  );
  const caption = Array.from(tag.querySelectorAll('caption'), textOf).join(' ');
  const lines = [headings, headings.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  return `\n\n${caption && `${caption}\n\n`}${lines.join('\n')}\n\n`;
}

parentPort?.postMessage(convert(workerData as Conversion));
