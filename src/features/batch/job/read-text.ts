import { decodeBuffer } from 'encoding-sniffer';
import { codeOf, messageOf, UserError } from '../../../core/errors';
import { lineAt } from '../../../platform/files/flaw';
import { smallFile } from '../../../platform/files/regular-file';
import { MB } from '../../../platform/files/size-limit';

/** A job file or an item list, in UTF-8 or in the encoding that its byte order mark names, with Unix line ends. */
export async function readText(file: string, maxMb: number, cure: string): Promise<string> {
  const bytes = await smallFile(file, maxMb * MB).catch((error: unknown) => {
    const code = codeOf(error);
    if (code === 'ENOENT') throw new UserError(`${file} does not exist.`);
    throw new UserError(code ? `${file} cannot be read: ${messageOf(error)}` : `${file} is not a regular file.`);
  });
  if (!bytes) throw new UserError(`${file} is over ${maxMb} MB. ${cure}`);
  const text = decodeBuffer(bytes, { transportLayerEncodingLabel: 'utf-8' }).replace(/\r+\n?/g, (ends) =>
    ends.endsWith('\n') ? '\n' : '\n'.repeat(ends.length),
  );
  const garbled = text.search(/[\uFFFD\0]/); // oxlint-disable-line no-control-regex
  if (garbled < 0) return text;
  const what = text[garbled] === '\0' ? 'a NUL character' : 'bytes that are not UTF-8';
  throw new UserError(`${file}:${lineAt(text, garbled)} holds ${what}. Save the file as UTF-8 text.`);
}
