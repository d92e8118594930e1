import fs, { type FileHandle } from 'node:fs/promises';
import { z } from 'zod';
import { ignoring } from '../../core/errors';
import { head, plural } from '../../core/text';
import { encodingOf, SNIFF_BYTES } from '../../platform/files/encoding';
import { imageTypeOf, readImage } from '../../platform/files/image';
import { absolutePath } from '../../platform/files/paths';
import { bytesAt, chunksOf, startHash, withinReadLimit, withRegularFile } from '../../platform/files/regular-file';
import { existingPath } from '../../platform/sandbox/path-rules';
import { RedactingStream, type Secrets } from '../../platform/secrets/redaction';
import { type BuiltInTool, defineTool, MAX_RESULT_CHARS, READ_ONLY, type ToolOutput } from './define-tool';
import { asDecoded } from './masked-change';
import { nearMissOfPath } from './near-misses';

const DEFAULT_LINES = 2000;
const MAX_LINE_CHARS = 2000;
/** Kept free for a line's number and cut mark, and for the closing notice. */
const NOTICE_CHARS = 300;

export const read: BuiltInTool<'policy' | 'sandbox' | 'knownSecrets'> = defineTool({
  name: 'Read',
  description:
    'Reads a text file, or shows a PNG, JPEG, GIF or WebP image. Each line comes after its number and a tab, which ' +
    `are not part of the file. Gives up to ${DEFAULT_LINES} lines, cut at ${MAX_LINE_CHARS} characters unless limit ` +
    'is 1, and says how to get the rest. Read several files at once when you know that you need them.',
  input: z.object({
    file_path: z.string().min(1).describe('The absolute path of the file'),
    offset: z.int().min(0).optional().describe('The first line to show, counted from 1'),
    limit: z.int().min(1).optional().describe('How many lines to show'),
    column: z.int().min(1).optional().describe('The character at which to start the first line, if it was cut'),
  }),
  subject: (input) => input.file_path,
  sanitise: (input, { state, sandbox }) => ({
    ...input,
    file_path: existingPath(sandbox, absolutePath(state.cwd, input.file_path)),
  }),
  access: (input) => ({ kind: 'read', paths: [input.file_path] }),
  ...READ_ONLY,
  maxResultChars: MAX_RESULT_CHARS,

  async run({ file_path: file, offset, limit = DEFAULT_LINES, column = 1 }, context) {
    const { signal, knownSecrets } = context;
    const path = await fs.realpath(file).catch(ignoring('ENOENT', 'ENOTDIR'));
    if (path === undefined) {
      const nearMiss = await nearMissOfPath(file, context);
      throw new Error(`${file} does not exist.${nearMiss || ' Check the path, or find the file with Glob.'}`);
    }
    const secrets = await knownSecrets([file]);
    const { hash, ...output } = await withRegularFile(path, (handle, { size }) =>
      present(file, handle, size, { offset: offset || 1, limit, column }, secrets, signal),
    );
    return { ...output, effects: [{ kind: 'file_read', path, hash }] };
  },
});

async function present(
  file: string,
  handle: FileHandle,
  size: number,
  window: LineWindow,
  secrets: Secrets,
  signal: AbortSignal,
): Promise<ToolOutput & { hash: string }> {
  const start = await bytesAt(handle, 0, SNIFF_BYTES);
  const mediaType = imageTypeOf(start);
  if (mediaType) {
    const read = await readImage(file, handle, size, mediaType);
    return {
      ...read,
      response: { type: 'image', file: { base64: read.image.data, type: mediaType, originalSize: size } },
    };
  }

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

/** Lines and columns count from 1. `column` applies to the first line only. */
interface LineWindow {
  offset: number;
  limit: number;
  column: number;
}

/** The numbered lines of a window on a text. The text streams through, and only what will be shown is kept. */
class NumberedLines {
  private readonly rows: string[] = [];
  private readonly width: number;
  private room = MAX_RESULT_CHARS - NOTICE_CHARS;
  private line = 1;
  /** How long the current line is so far, and the part of it that may be shown. */
  private length = 0;
  private kept = '';

  constructor(private readonly window: LineWindow) {
    this.width = window.limit === 1 ? this.room - NOTICE_CHARS : MAX_LINE_CHARS;
  }

  /** Whatever comes now is only counted. */
  get isFull(): boolean {
    return this.line >= this.window.offset && !this.isShown;
  }

  add(text: string): void {
    let start = 0;
    for (let end = text.indexOf('\n'); end !== -1; end = text.indexOf('\n', start)) {
      this.extendLine(text, start, end);
      this.endLine();
      start = end + 1;
    }
    this.extendLine(text, start, text.length);
  }

  finish(name: string): string {
    if (this.length > 0) this.endLine();
    const total = this.line - 1;
    const { offset } = this.window;
    if (total === 0) return `${name} is empty.`;
    if (offset > total) throw new Error(`${name} has only ${plural(total, 'line')}. Use an offset from 1 to ${total}.`);
    const last = offset + this.rows.length - 1;
    const notice = last < total ? `\n\n[Lines ${offset}-${last} of ${total}. Read on with offset=${last + 1}.]` : '';
    return this.rows.join('\n') + notice;
  }

  response(filePath: string): object {
    const content = this.rows.map((row) => row.slice(row.indexOf('\t') + 1)).join('\n');
    const lines = { numLines: this.rows.length, startLine: this.window.offset, totalLines: this.line - 1 };
    return { type: 'text', file: { filePath, content, ...lines } };
  }

  private get isShown(): boolean {
    return this.line === this.window.offset + this.rows.length && this.rows.length < this.window.limit;
  }

  private get skipped(): number {
    return this.line === this.window.offset ? this.window.column - 1 : 0;
  }

  private extendLine(text: string, start: number, end: number): void {
    // Two characters more than fit tell a line that is too long from one that merely ends in a carriage return.
    const wanted = this.isShown ? this.width + 2 - this.kept.length : 0;
    if (wanted > 0) {
      const from = start + Math.max(0, this.skipped - this.length);
      this.kept += text.slice(from, Math.min(end, from + wanted));
    }
    this.length += end - start;
  }

  private endLine(): void {
    if (this.isShown) {
      const row = `${this.line}\t${this.render()}`;
      this.room -= row.length + 1;
      if (this.room >= 0) this.rows.push(row);
    }
    this.line++;
    this.length = 0;
    this.kept = '';
  }

  private render(): string {
    const text = this.kept.replace(/\r$/, '').toWellFormed();
    if (text.length <= this.width) return text;
    const part = head(text, this.width);
    const next = `offset=${this.line}, limit=1, column=${this.skipped + part.length + 1}`;
    return `${part}… [Cut: the line has ${plural(this.length, 'character')}. Read on with ${next}.]`;
  }
}
