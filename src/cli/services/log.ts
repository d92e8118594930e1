import { createReadStream } from 'node:fs';
import fs from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { ignoring } from '../../core/errors';
import { logLine, wordsOf } from '../../features/telemetry/log-line';

export const LOG_LIMIT_BYTES = 5 * 1024 * 1024;
const EXCERPT_BYTES = 8192;
const EXCERPT_LINES = 12;

/** A file to which a background process appends directly. A pipe would break when the keeper dies. */
export class Log {
  constructor(readonly file: string) {}

  async note(line: string): Promise<void> {
    await fs.appendFile(this.file, logLine('info', line, { component: 'keeper' }), { mode: 0o600 });
  }

  /** Moves the end of a full log to FILE.1. It is emptied in place, since its writer keeps it open. */
  async trim(): Promise<void> {
    if ((await this.size()) <= LOG_LIMIT_BYTES) return;
    await fs.writeFile(`${this.file}.1`, await this.tail(LOG_LIMIT_BYTES), { mode: 0o600 });
    await fs.truncate(this.file);
  }

  /** What the latest process last said, without the stack frames that would crowd out the cause. */
  async lastWords(): Promise<string[]> {
    const lines = (await this.tail(EXCERPT_BYTES)).split('\n');
    const start = lines.findLastIndex((line) => line.includes('"message":"Starting the '));
    const said = lines
      .slice(start + 1)
      .flatMap((line) => wordsOf(line).split('\n'))
      .filter((line) => !/^\s*$|^\s+at /.test(line));
    return said.slice(-EXCERPT_LINES);
  }

  private async tail(bytes: number): Promise<string> {
    const size = await this.size();
    return size === 0 ? '' : text(createReadStream(this.file, { start: Math.max(0, size - bytes), end: size - 1 }));
  }

  private async size(): Promise<number> {
    return (await fs.stat(this.file).catch(ignoring('ENOENT')))?.size ?? 0;
  }
}
