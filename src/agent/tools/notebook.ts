// A Jupyter notebook as its author sees it: cells and their outputs, with plots as images.
import { stripVTControlCharacters } from 'node:util';
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';
import { plural } from '../../core/text';
import { decodeText } from '../../platform/files/encoding';
import { fitEncodedImage, type ToolImage } from '../../platform/files/image';
import type { PageRange } from '../../platform/files/media';
import { redacted, type Secrets } from '../../platform/secrets/redaction';
import { withoutMiddle } from '../context/plain-text';
import { MAX_RESULT_CHARS } from './define-tool';

const MAX_OUTPUT_CHARS = 4000;
const MAX_CELL_CHARS = 40_000;
const MAX_IMAGES = 10;
/** Kept free for the first line and the last. */
const NOTICE_CHARS = 5000;
const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];
const TEXT_TYPES = ['text/markdown', 'text/plain', 'text/latex', 'text/html'];

const linesSchema = z.string().or(z.array(z.string()).transform((lines) => lines.join('')));
const bundleSchema = z.record(z.string(), linesSchema.optional().catch(undefined));
const outputSchema = z.object({
  text: linesSchema.optional(),
  data: bundleSchema.optional(),
  ename: z.string().optional(),
  evalue: z.string().optional(),
  traceback: z.array(z.string()).optional(),
});
const cellSchema = z.object({
  cell_type: z.string(),
  source: linesSchema,
  outputs: z.array(outputSchema).nullish(),
  /** The images that were pasted into a markdown cell. */
  attachments: z.record(z.string(), bundleSchema).nullish(),
});
const notebookSchema = z.object({ cells: z.array(cellSchema).min(1) });

type NotebookCell = z.infer<typeof cellSchema>;

interface ShownCells {
  readonly text: string;
  readonly media: ToolImage[];
}

/** Undefined if it has no cells that can be told apart, as after a merge conflict. */
export function cellsIn(bytes: Buffer): NotebookCell[] | undefined {
  return notebookSchema.safeParse(tryOrUndefined((): unknown => JSON.parse(decodeText(bytes) ?? ''))).data?.cells;
}

/** As many whole cells of the range as fit in one result. */
export async function showCells(
  file: string,
  cells: readonly NotebookCell[],
  { first, last = cells.length }: PageRange,
  secrets: Secrets,
): Promise<ShownCells> {
  if (first > cells.length) throw new Error(`${file} has only ${plural(cells.length, 'cell')}.`);
  const texts: string[] = [];
  const media: ToolImage[] = [];
  let room = MAX_RESULT_CHARS - NOTICE_CHARS;
  for (const cell of cells.slice(first - 1, last)) {
    const shown = await showCell(cell, first + texts.length, secrets);
    room -= shown.text.length + '\n\n'.length;
    if (room < 0 || media.length + shown.media.length > MAX_IMAGES) break;
    texts.push(shown.text);
    media.push(...shown.media);
  }
  const end = first + texts.length - 1;
  const heading = `${file} (a notebook, cells ${first}-${end} of ${cells.length}. For its JSON, which Edit changes, give an offset.)`;
  const rest = end < cells.length ? [`[Read on with pages="${end + 1}-${cells.length}".]`] : [];
  return { text: [heading, ...texts, ...rest].join('\n\n'), media };
}

async function showCell(cell: NotebookCell, number: number, secrets: Secrets): Promise<ShownCells> {
  const pieces = [`[Cell ${number}: ${cell.cell_type}]`, redacted(cell.source, secrets)];
  const media: ToolImage[] = [];
  const pasted = Object.values(cell.attachments ?? {}).map((data) => ({ data }));
  for (const output of [...(cell.outputs ?? []), ...pasted]) {
    // A colour in the middle of a secret would hide it, and so would a cut.
    const text = redacted(stripVTControlCharacters(textOf(output)), secrets).trimEnd();
    if (text) pieces.push('[Output]', withoutMiddle(text, MAX_OUTPUT_CHARS));
    const encoded = IMAGE_TYPES.map((type) => output.data?.[type]).find(Boolean);
    if (!encoded) continue;
    const { text: caption, image } =
      media.length < MAX_IMAGES
        ? await fitEncodedImage(encoded)
        : { text: 'An image that is left out', image: undefined };
    pieces.push(`[${caption}]`);
    if (image) media.push(image);
  }
  return { text: withoutMiddle(pieces.join('\n'), MAX_CELL_CHARS), media };
}

function textOf({ text, data = {}, ename, evalue, traceback }: z.infer<typeof outputSchema>): string {
  if (ename !== undefined) return traceback?.join('\n') || `${ename}: ${evalue}`;
  const others = Object.keys(data).filter((type) => !IMAGE_TYPES.includes(type));
  return text ?? TEXT_TYPES.map((type) => data[type]).find(Boolean) ?? others.map((type) => `(${type})`).join(' ');
}
