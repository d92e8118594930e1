import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../../core/errors';
import { plural } from '../../core/text';

const KEPT_END_BYTES = 16 * 1024;

/** A file that holds the start of an output up to a cap, and then its very end, which is where errors are. */
export class CappedOutput {
  private descriptor: number | undefined;
  private readonly endBytes: number;
  private room: number;
  private end = Buffer.alloc(0);
  private received = 0;
  private written = 0;
  /** Where the last line begins in the file. */
  private lineStart = 0;
  private unwritten = 0;
  /** What `close` has yet to write. */
  private last: Buffer | undefined;

  constructor(
    file: string,
    private readonly maxBytes: number,
  ) {
    fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    this.descriptor = fs.openSync(file, 'w', 0o600);
    this.endBytes = Math.min(KEPT_END_BYTES, Math.ceil(maxBytes / 2));
    this.room = maxBytes - this.endBytes;
  }

  get isOverLimit(): boolean {
    return this.received > this.maxBytes;
  }

  write(chunk: Buffer): void {
    this.received += chunk.length;
    const rest = chunk.subarray(this.append(chunk.subarray(0, this.room)));
    this.room = rest.length > 0 ? 0 : this.room - chunk.length;
    this.unwritten += rest.length;
    if (rest.length > 0) this.end = Buffer.concat([this.end, rest]).subarray(-this.endBytes);
  }

  /** Past the cap, it leaves the line. */
  eraseLine(): void {
    const { descriptor } = this;
    if (descriptor === undefined || this.unwritten > 0) return;
    tryOrUndefined(() => {
      fs.ftruncateSync(descriptor, this.lineStart);
      this.room += this.written - this.lineStart;
      this.written = this.lineStart;
    });
  }

  /** Throws while the disk is full, and can be called again. What a child that was left behind writes later is dropped. */
  close(): void {
    if (this.descriptor === undefined) return;
    const dropped = this.unwritten - this.end.length;
    const notice = Buffer.from(`\n[${plural(dropped, 'byte')} of output did not fit and were dropped.]\n`);
    // The notice is repeated last, where a preview shows it.
    this.last ??= dropped > 0 ? Buffer.concat([notice, this.end, notice]) : this.end;
    while (this.last.length > 0) this.last = this.last.subarray(this.writeAtEnd(this.descriptor, this.last));
    // Once the exit is on record, so must the output be.
    if (fs.fstatSync(this.descriptor).size > 0) fs.fsyncSync(this.descriptor);
    fs.closeSync(this.descriptor);
    this.descriptor = undefined;
  }

  /** How many bytes were written. A full disk cuts the output short; it does not end the command. */
  private append(bytes: Buffer): number {
    try {
      return this.descriptor === undefined || bytes.length === 0 ? 0 : this.writeAtEnd(this.descriptor, bytes);
    } catch {
      return 0;
    }
  }

  private writeAtEnd(descriptor: number, bytes: Buffer): number {
    const count = fs.writeSync(descriptor, bytes, 0, bytes.length, this.written);
    const newline = bytes.subarray(0, count).lastIndexOf('\n');
    if (newline >= 0) this.lineStart = this.written + newline + 1;
    this.written += count;
    return count;
  }
}
