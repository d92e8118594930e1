import { codeOf, messageOf, UserError } from '../../../core/errors';
import { lineAt } from '../../../platform/files/flaw';
import { smallFile } from '../../../platform/files/regular-file';
import { MB } from '../../../platform/files/size-limit';

/** By byte order mark. Excel and PowerShell save text so. */
const UTF_16: Partial<Record<string, string>> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** A job file or an item list, in UTF-8 or in the encoding that its byte order mark names, with Unix line ends. */
export async function readText(file: string, maxMb: number, advice: string): Promise<string> {
  const bytes = await smallFile(file, maxMb * MB).catch((error: unknown) => {
    const code = codeOf(error);
    if (code === 'ENOENT') throw new UserError(`${file} does not exist.`);
    throw new UserError(code ? `${file} cannot be read: ${messageOf(error)}` : `${file} is not a regular file.`);
  });
  if (!bytes) throw new UserError(`${file} is over ${maxMb} MB. ${advice}`);
  const encoding = UTF_16[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  const text = new TextDecoder(encoding)
    .decode(bytes)
    .replace(/\r+\n?/g, (ends) => (ends.endsWith('\n') ? '\n' : '\n'.repeat(ends.length)));
  const garbled = text.search(/[\uFFFD\0]/); // oxlint-disable-line no-control-regex
  if (garbled < 0) return text;
  const what = text[garbled] === '\0' ? 'a NUL character' : 'bytes that are not UTF-8';
  throw new UserError(`${file}:${lineAt(text, garbled)} holds ${what}. Save the file as UTF-8 text.`);
}
