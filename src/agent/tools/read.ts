import fs, { type FileHandle } from 'node:fs/promises';
import { z } from 'zod';
import { ignoring } from '../../core/errors';
import { plural } from '../../core/text';
import { chunkDecoder, encodingOf, SNIFF_BYTES } from '../../platform/files/encoding';
import { imageTypeOf, readImage } from '../../platform/files/image';
import { absolutePath } from '../../platform/files/paths';
import { bytesAt, chunksOf, startHash, withRegularFile } from '../../platform/files/regular-file';
import { withinReadLimit } from '../../platform/files/size-limit';
import { existingPath } from '../../platform/sandbox/file-access';
import { RedactingStream, type Secrets } from '../../platform/secrets/redaction';
import { defineTool, MAX_RESULT_CHARS, type ToolOutput } from './define-tool';
import { DEFAULT_LINES, MAX_LINE_CHARS, Page, type Window } from './page';

export const read = defineTool({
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
  isReadOnly: () => true,
  isConcurrencySafe: () => true,
  isIdempotent: true,
  onInterrupt: 'cancel',
  maxResultChars: MAX_RESULT_CHARS,

  async run({ file_path: file, offset, limit = DEFAULT_LINES, column = 1 }, { signal, knownSecrets }) {
    const path = await fs.realpath(file).catch(ignoring('ENOENT', 'ENOTDIR'));
    if (path === undefined) throw new Error(`${file} does not exist. Check the path, or find the file with Glob.`);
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
  window: Window,
  secrets: Secrets,
  signal: AbortSignal,
): Promise<ToolOutput & { hash: string }> {
  const start = await bytesAt(handle, 0, SNIFF_BYTES);
  const mediaType = imageTypeOf(start);
  if (mediaType) return readImage(file, handle, size, mediaType);

  const hash = startHash();
  const chunks = withinReadLimit(file, size, chunksOf(handle, signal));
  const encoding = encodingOf(start, size);
  if (!encoding) {
    for await (const chunk of chunks) hash.update(chunk);
    const text = `${file} is a binary file of ${plural(size, 'byte')}. Inspect it with Bash (file, xxd, strings).`;
    return { text, hash: hash.digest('hex') };
  }

  const decode = chunkDecoder(encoding);
  const page = new Page(window, MAX_RESULT_CHARS, encoding.show);
  // The masks come first, since a window may cut through a secret.
  const masking = new RedactingStream(secrets);
  const add = (text: string): void => page.add(page.isFull ? masking.end() + text : masking.add(encoding.show(text)));
  for await (const chunk of chunks) {
    hash.update(chunk);
    add(decode(chunk));
  }
  add(decode());
  page.add(masking.end());
  return { text: page.finish(file), hash: hash.digest('hex') };
}
