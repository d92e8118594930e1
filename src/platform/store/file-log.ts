import { appendFileSync, createReadStream, mkdirSync, statSync } from 'node:fs';
import path from 'node:path';
import type { AppendLog } from './append-log';
import type { Cipher } from './cipher';
import { unsealed } from './records';

const NEWLINE = 0x0a;
/** The quotes tell a whole line from a torn one, so that a wrong key is never taken for a crash. */
const SEALED_LINE = /^"([^"]*)"$/;

/** A file of lines. An offset counts bytes. */
export class FileLog implements AppendLog {
  readonly pollMs = 50;
  private hasFolder = false;

  constructor(
    private readonly file: string,
    private readonly cipher: Cipher | undefined,
  ) {}

  append(line: string, onStored?: (start: number, end: number) => void): void {
    try {
      // The notices about a session's settings come before anything else of it is stored.
      if (!this.hasFolder) mkdirSync(path.dirname(this.file), { recursive: true, mode: 0o700 });
      this.hasFolder = true;
      const stored = this.cipher ? `"${this.cipher.seal(Buffer.from(line)).toString('base64')}"` : line;
      // The leading newline parts this line from one that a full disk or a power cut left unfinished.
      const bytes = Buffer.from(`\n${stored}\n`);
      appendFileSync(this.file, bytes, { mode: 0o600 });
      if (!onStored) return;
      const { size } = statSync(this.file);
      onStored(size - bytes.length, size);
    } catch {
      // An event that cannot be shown is no reason to fail paid work.
    }
  }

  flush(): Promise<void> {
    return Promise.resolve();
  }

  async end(): Promise<number> {
    return statSync(this.file, { throwIfNoEntry: false })?.size ?? 0;
  }

  async *linesFrom(start: number): AsyncGenerator<{ line: string; offset: number }> {
    if ((await this.end()) <= start) return;
    const unfinished: Buffer[] = [];
    let offset = start;
    for await (let chunk of createReadStream(this.file, { start }) as AsyncIterable<Buffer>) {
      for (let end; (end = chunk.indexOf(NEWLINE)) >= 0; chunk = chunk.subarray(end + 1)) {
        const line = Buffer.concat([...unfinished.splice(0), chunk.subarray(0, end)]);
        offset += line.length + 1;
        if (line.length > 0) yield { line: this.opened(line.toString()), offset };
      }
      unfinished.push(chunk);
    }
  }

  private opened(line: string): string {
    const sealed = SEALED_LINE.exec(line)?.[1];
    return sealed ? unsealed(Buffer.from(sealed, 'base64'), this.cipher, this.file).toString() : line;
  }
}
