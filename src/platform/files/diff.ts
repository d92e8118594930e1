import { plural } from '../../core/text';
import { decodeText } from './encoding';

/** Finding a diff takes quadratic time at worst, and it blocks the worker. */
const DIFF_TIMEOUT_MS = 500;

/** A unified diff. A file that does not exist yet has no `before`. */
export async function diffOf(file: string, before: Buffer | undefined, after: Buffer): Promise<string> {
  const { createTwoFilesPatch } = await import('diff');
  const [from, to] = [before ? shown(before) : '', shown(after)];
  const patch = createTwoFilesPatch(before ? file : '/dev/null', file, from, to, undefined, undefined, {
    timeout: DIFF_TIMEOUT_MS,
    context: 3,
  });
  return patch?.replace(/^[^]*?^(?=--- )/m, '') ?? `${file} becomes these ${plural(after.length, 'byte')}:\n${to}`;
}

function shown(bytes: Buffer): string {
  return decodeText(bytes) ?? `(${plural(bytes.length, 'byte')} of binary data)\n`;
}
