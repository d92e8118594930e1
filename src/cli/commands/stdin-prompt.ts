import { decodeBuffer } from 'encoding-sniffer';
import { UserError } from '../../core/errors';
import { MAX_PROMPT_CHARS } from '../../core/session-input';
import { plural } from '../../core/text';
import { bytesUpTo } from '../../platform/files/regular-file';
import { say } from '../view/terminal';

/** A character takes three bytes at most, and so does a byte order mark. */
const MAX_BYTES = 3 * (MAX_PROMPT_CHARS + 1);
/** A slow program may be writing the task, so a pipe that stays open is pointed out and not given up. */
const PATIENCE_MS = 3000;

/** In UTF-8, or in the encoding that its byte order mark names. */
export async function readStdin(): Promise<string> {
  const reminder = setTimeout(say, PATIENCE_MS, 'Waiting for the task on stdin to end. Close it, or pass the task.');
  const bytes = await bytesUpTo(process.stdin, MAX_BYTES).finally(() => clearTimeout(reminder));
  if (bytes) return decodeBuffer(bytes, { transportLayerEncodingLabel: 'utf-8' });
  const limit = plural(MAX_PROMPT_CHARS, 'character');
  throw new UserError(`The task on stdin is over ${limit}. Put the text in a file and name the file.`);
}
