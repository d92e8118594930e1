import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { head, plural, tail } from '../../core/text';
import { bytesAt, withRegularFile } from '../files/regular-file';
import { type Secrets, withoutValues } from '../secrets/redaction';
import { storing } from './blob-store';
import { overwrite, publish } from './files';

export const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;

/** How much of each end of a long output the model is shown. */
const END_CHARS = 900;
/** No preview is longer, unless its path is very long. */
export const PREVIEW_CHARS = 2200;
const MAX_BYTES_PER_CHAR = 3;

/** Whole outputs, as plain files that the model may read. */
export class Outputs {
  constructor(readonly folder: string) {}

  fileOf(key: string): string {
    return path.join(this.folder, `${key}.txt`);
  }

  /** Stores `text`, unless something is stored under `key`, and returns the file. */
  async keep(key: string, text: string): Promise<string> {
    await publish(this.fileOf(key), text.slice(0, MAX_OUTPUT_BYTES / MAX_BYTES_PER_CHAR));
    return this.fileOf(key);
  }

  async replace(key: string, text: string): Promise<void> {
    if (!(await publish(this.fileOf(key), text))) await overwrite(this.fileOf(key), text);
  }

  /** For secrets that became known after the output was written. */
  async mask(key: string, secrets: Secrets): Promise<void> {
    const file = this.fileOf(key);
    const text = await storing(file, fs.readFile(file, 'utf8').catch(ignoring('ENOENT')));
    const masked = text && withoutValues(text, secrets);
    if (masked && masked !== text) await this.replace(key, masked);
  }

  /** `text` if it is within `limit` characters. Otherwise it is stored, once, and this gives its ends and its path. */
  async fit(key: string, text: string, limit: number): Promise<string> {
    if (text.length <= limit) return text.toWellFormed();
    await this.keep(key, text);
    return this.preview(key, text, text, Buffer.byteLength(text));
  }

  /** The same for an output that a command wrote. It reads no more of the file than it may show. */
  async excerpt(key: string, limit: number): Promise<string> {
    const size = await this.sizeOf(key);
    const most = limit * MAX_BYTES_PER_CHAR;
    const start = await this.slice(key, 0, Math.min(size, most));
    if (size <= most && start.length <= limit) return start;
    return this.preview(key, start, await this.ending(key, size, END_CHARS), size);
  }

  async sizeOf(key: string): Promise<number> {
    const file = this.fileOf(key);
    return (await storing(file, fs.stat(file).catch(ignoring('ENOENT'))))?.size ?? 0;
  }

  /** The last `chars` characters between the bytes `from` and `to`. */
  async ending(key: string, to: number, chars: number, from = 0): Promise<string> {
    return tail(await this.slice(key, Math.max(from, to - (chars + 1) * MAX_BYTES_PER_CHAR), to), chars);
  }

  private preview(key: string, start: string, end: string, bytes: number): string {
    const notice = `[Cut here: ${plural(bytes, 'byte')} in all. Read or Grep ${this.fileOf(key)} for the rest.]`;
    return [head(start, END_CHARS), notice, tail(end, END_CHARS)].join('\n\n');
  }

  private async slice(key: string, from: number, to: number): Promise<string> {
    if (to <= from) return '';
    const file = this.fileOf(key);
    const reading = withRegularFile(file, (handle) => bytesAt(handle, from, to - from));
    return (await storing(file, reading)).toString();
  }
}
