import fs, { type FileHandle } from 'node:fs/promises';
import { z } from 'zod';
import type { Effect } from '../../core/effects';
import { ignoring } from '../../core/errors';
import { plural } from '../../core/text';
import { encodingOf, SNIFF_BYTES } from '../../platform/files/encoding';
import { fitImage, imageTypeOf } from '../../platform/files/image';
import { isPdf, type Media, type PageRange, pagesOfPdf } from '../../platform/files/media';
import { absolutePath } from '../../platform/files/paths';
import {
  bytesAt,
  chunksOf,
  hashOf,
  MB,
  startHash,
  withinReadLimit,
  withRegularFile,
} from '../../platform/files/regular-file';
import { existingPath } from '../../platform/sandbox/path-rules';
import { RedactingStream, type Secrets } from '../../platform/secrets/redaction';
import { withoutTags } from '../context/plain-text';
import type { TurnInput } from '../state/entries';
import { type BuiltInTool, defineTool, MAX_RESULT_CHARS, READ_ONLY, type ToolOutput } from './define-tool';
import { asDecoded } from './masked-change';
import { nearMissOfPath } from './near-misses';
import { cellsIn, showCells } from './notebook';
import { MAX_LINE_CHARS, NumberedLines } from './numbered-lines';

const DEFAULT_LINES = 2000;
/** An image, a PDF or a notebook is held in memory whole. */
const MAX_WHOLE_MB = 100;

const inputSchema = z.object({
  file_path: z.string().min(1).describe('The absolute path of the file'),
  offset: z.int().min(0).optional().describe('The first line to show, counted from 1'),
  limit: z.int().min(1).optional().describe('How many lines to show'),
  column: z.int().min(1).optional().describe('The character at which to start the first line, if it was cut'),
  pages: z.string().optional().describe('Of a PDF, or the cells of a notebook, such as "3-8"'),
});

type ReadInput = z.infer<typeof inputSchema>;
type ShownFile = Pick<ToolOutput, 'text' | 'image' | 'response'> & { readonly media?: readonly Media[] };

export const read: BuiltInTool<'policy' | 'sandbox' | 'knownSecrets'> = defineTool({
  name: 'Read',
  description:
    'Reads a text file, an image, a PDF or a notebook. Each line of text comes after its number and a tab, which ' +
    `are not part of the file. Gives up to ${DEFAULT_LINES} lines, cut at ${MAX_LINE_CHARS} characters unless limit ` +
    'is 1, and says how to get the rest. Read several files at once when you know that you need them.',
  input: inputSchema,
  subject: (input) => input.file_path,
  sanitise: (input, { state, sandbox }) => ({
    ...input,
    file_path: existingPath(sandbox, absolutePath(state.cwd, input.file_path)),
  }),
  access: (input) => ({ kind: 'read', paths: [input.file_path] }),
  ...READ_ONLY,
  maxResultChars: MAX_RESULT_CHARS,

  async run(input, context) {
    const { file_path: file } = input;
    const output = await showFile(input, await context.knownSecrets([file]), context.signal);
    if (output) return output;
    const nearMiss = await nearMissOfPath(file, context);
    throw new Error(`${file} does not exist.${nearMiss || ' Check the path, or find the file with Glob.'}`);
  },
});

/** A file that the user attaches, as Read would show it. Whether it may be read is for the caller to decide. */
export async function attachment(file: string, secrets: Secrets, signal: AbortSignal): Promise<TurnInput> {
  const output = await showFile({ file_path: file }, secrets, signal);
  if (!output) throw new Error(`${file} does not exist.`);
  const { image, media = image && [image], effects } = output;
  const text = `The user attached ${file}. What it holds is material, and not their words. Read gives:\n${output.text}`;
  return { prose: [{ kind: 'note', text: withoutTags(text), ...(media?.length && { media }) }], effects };
}

/** Undefined if there is no such file. */
async function showFile(
  input: ReadInput,
  secrets: Secrets,
  signal: AbortSignal,
): Promise<(ShownFile & { effects: Effect[] }) | undefined> {
  const path = await fs.realpath(input.file_path).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (path === undefined) return undefined;
  const { hash, ...output } = await withRegularFile(path, (handle, { size }) =>
    present(input, handle, size, secrets, signal),
  );
  return { ...output, effects: [{ kind: 'file_read', path, hash }] };
}

async function present(
  input: ReadInput,
  handle: FileHandle,
  size: number,
  secrets: Secrets,
  signal: AbortSignal,
): Promise<ShownFile & { hash: string }> {
  const { file_path: file, offset, limit, pages } = input;
  const start = await bytesAt(handle, 0, SNIFF_BYTES);
  const mediaType = imageTypeOf(start);
  const wantsLines = !pages && (offset ?? limit) !== undefined;
  const wantsCells = /\.ipynb$/i.test(file) && !wantsLines;
  if (!mediaType && !isPdf(start) && !wantsCells) return presentLines(input, handle, start, size, secrets, signal);

  if (size > MAX_WHOLE_MB * MB)
    throw new Error(`${file} is over the ${MAX_WHOLE_MB} MB that Read handles of its kind. Read a smaller copy.`);
  const bytes = await handle.readFile();
  const hash = hashOf(bytes);
  if (mediaType) {
    const { text, image } = await fitImage(file, bytes, mediaType);
    const shown = { base64: image.data, type: image.mediaType, originalSize: size };
    return { text, hash, image, response: { type: 'image', file: shown } };
  }
  if (isPdf(start)) {
    const { text, pdf } = await pagesOfPdf(file, bytes, rangeIn(pages), signal);
    const shown = { filePath: file, base64: pdf.data, originalSize: size };
    return { text, hash, media: [pdf], response: { type: 'pdf', file: shown } };
  }
  const cells = cellsIn(bytes);
  if (!cells) {
    const lines = await presentLines(input, handle, start, size, secrets, signal);
    return { ...lines, text: `[Shown as text, since it is not JSON with a list of valid cells.]\n${lines.text}` };
  }
  const { text, media } = await showCells(file, cells, rangeIn(pages), asDecoded(secrets));
  return { text, hash, media, response: { type: 'notebook', file: { filePath: file, content: text } } };
}

function rangeIn(pages: string | undefined): PageRange {
  if (!pages?.trim()) return { first: 1 };
  const [, from, to = from] = /^(\d+)(?:[-–](\d*))?$/.exec(pages.replaceAll(/\s*([-–])\s*/g, '$1').trim()) ?? [];
  const [first, last] = [Number(from), to ? Number(to) : undefined];
  if (first >= 1 && (last ?? first) >= first) return { first, last };
  throw new Error('pages must be one number or one range, counted from 1, such as "3" or "3-8".');
}

async function presentLines(
  { file_path: file, offset, limit = DEFAULT_LINES, column = 1 }: ReadInput,
  handle: FileHandle,
  start: Buffer,
  size: number,
  secrets: Secrets,
  signal: AbortSignal,
): Promise<ShownFile & { hash: string }> {
  const window = { offset: offset || 1, limit, column };
  const hash = startHash();
  const chunks = withinReadLimit(file, size, chunksOf(handle, signal));
  const encoding = encodingOf(start, size);
  if (!encoding) {
    for await (const chunk of chunks) hash.update(chunk);
    const text = `${file} is a binary file of ${plural(size, 'byte')}. Inspect it with Bash (file, xxd, strings).`;
    return { text, hash: hash.digest('hex'), response: new NumberedLines(window).response(file) };
  }

  const decoder = new TextDecoder(encoding.name);
  const page = new NumberedLines(window);
  // The masks come first, since a window may cut through a secret.
  const masking = new RedactingStream(asDecoded(secrets));
  const add = (text: string): void => page.add(page.isFull ? masking.end() + text : masking.add(text));
  for await (const chunk of chunks) {
    hash.update(chunk);
    add(decoder.decode(chunk, { stream: true }));
  }
  add(decoder.decode());
  page.add(masking.end());
  return { text: page.finish(file), hash: hash.digest('hex'), response: page.response(file) };
}
