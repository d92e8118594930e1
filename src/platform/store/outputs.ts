import fs from 'node:fs/promises';
import path from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import { ignoring } from '../../core/errors';
import { plural, tail } from '../../core/text';
import { bytesAt, chunksOf, withRegularFile } from '../files/regular-file';
import { type Secrets, withoutValues } from '../secrets/redaction';
import { storing } from './blob-store';
import { Abridgement } from './failure-lines';
import { overwrite, publish } from './files';

export const MAX_OUTPUT_BYTES = 64 * 1024 * 1024;

/** What a result that is over its limit is cut to, and what it may take to show its failures. */
export const PREVIEW_CHARS = 2200;
const MAX_PREVIEW_CHARS = 8000;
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

  /** `text` if it is within `limit` characters. Otherwise it is stored, once, and this gives its ends, its failures and its path. */
  async fit(key: string, text: string, limit: number): Promise<string> {
    if (text.length <= limit) return text.toWellFormed();
    await this.keep(key, text);
    return this.preview(key, text, text, limit);
  }

  /** The same for an output that a command wrote. */
  async excerpt(key: string, limit: number): Promise<string> {
    const { start, end } = await this.endsOf(key, limit);
    return end === undefined ? start : this.preview(key, start, end, limit);
  }

  /** For a reader who cannot open the file. It uses all of `limit`. */
  async log(key: string, limit: number): Promise<string> {
    const { start, end } = await this.endsOf(key, limit);
    return end === undefined ? start : this.abridge(key, new Abridgement(start, end, await this.cutNotice(key), limit));
  }

  async sizeOf(key: string): Promise<number> {
    const file = this.fileOf(key);
    return (await storing(file, fs.stat(file).catch(ignoring('ENOENT'))))?.size ?? 0;
  }

  /** The last `chars` characters between the bytes `from` and `to`. */
  async ending(key: string, to: number, chars: number, from = 0): Promise<string> {
    return tail(await this.slice(key, Math.max(from, to - (chars + 1) * MAX_BYTES_PER_CHAR), to), chars);
  }

  /** There is no `end` if `start` is all of the output, and within `limit`. */
  private async endsOf(key: string, limit: number): Promise<{ start: string; end?: string }> {
    const size = await this.sizeOf(key);
    const most = limit * MAX_BYTES_PER_CHAR;
    const start = await this.slice(key, 0, Math.min(size, most));
    if (size <= most && start.length <= limit) return { start };
    return { start, end: await this.ending(key, size, limit) };
  }

  private async preview(key: string, start: string, end: string, limit: number): Promise<string> {
    const notice = `${await this.cutNotice(key)} Read or Grep ${this.fileOf(key)} for the rest.`;
    return this.abridge(key, new Abridgement(start, end, notice, Math.min(limit, MAX_PREVIEW_CHARS), PREVIEW_CHARS));
  }

  /** The failures come from the file, so that their line numbers hold for it. */
  private async abridge(key: string, abridgement: Abridgement): Promise<string> {
    const file = this.fileOf(key);
    const decoder = new StringDecoder();
    const reading = withRegularFile(file, async (handle) => {
      for await (const chunk of chunksOf(handle)) abridgement.failures.add(decoder.write(chunk));
    });
    await storing(file, reading);
    return abridgement.render();
  }

  private async cutNotice(key: string): Promise<string> {
    return `Cut here: ${plural(await this.sizeOf(key), 'byte')} in all.`;
  }

  private async slice(key: string, from: number, to: number): Promise<string> {
    if (to <= from) return '';
    const file = this.fileOf(key);
    const reading = withRegularFile(file, (handle) => bytesAt(handle, from, to - from));
    return (await storing(file, reading)).toString();
  }
}
