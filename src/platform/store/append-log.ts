import { appendFileSync, createReadStream, mkdirSync, statSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cipher } from './cipher';
import { type Records, unsealed } from './records';

/** What an event log is written on. An offset is a number that only grows, and means nothing on another log. */
export interface AppendLog {
  /** Returns at once, and never fails: a line that cannot be stored is dropped. */
  append(line: string, onStored?: (start: number, end: number) => void): void;
  /** Waits until what this process has appended is stored or dropped. */
  flush(): Promise<void>;
  end(): Promise<number>;
  /** The whole lines that are there now, each with the offset after it. One may have been torn by a crash. */
  linesFrom(offset: number): AsyncGenerator<{ line: string; offset: number }>;
  /** How long a follower waits before it looks again. */
  readonly pollMs: number;
}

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

  async flush(): Promise<void> {}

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

/** Also the distance between the offsets of two chunks. */
const MAX_CHUNK_LINES = 1000;
/** Each chunk is a request that is paid for. A worker that is killed loses the events of this long. */
const GATHER_MS = 500;
const REMEMBERED_LOGS = 1000;

interface PendingLine {
  readonly line: string;
  readonly onStored?: (start: number, end: number) => void;
}

interface ChunkWriter {
  readonly waiting: PendingLine[];
  /** No chunk before this one is free. */
  next: number;
  work?: { readonly done: Promise<void>; readonly hurry: AbortController };
}

/** By log, so that a process's lines stay in order however many objects stand for it. */
const writers = new Map<string, ChunkWriter>();

/** A bucket cannot append, so lines go in numbered records. Hosts that write to one log race for the next number. */
export class ChunkLog implements AppendLog {
  readonly pollMs = 250;

  constructor(
    private readonly records: Records,
    private readonly name: string,
  ) {}

  append(line: string, onStored?: PendingLine['onStored']): void {
    const writer = writers.get(this.name) ?? { waiting: [], next: 0 };
    writers.set(this.name, writer);
    writer.waiting.push({ line, onStored });
    if (writer.work) return;
    const hurry = new AbortController();
    writer.work = { hurry, done: this.drain(writer, hurry.signal) };
  }

  async flush(): Promise<void> {
    const work = writers.get(this.name)?.work;
    work?.hurry.abort();
    await work?.done;
  }

  async end(): Promise<number> {
    return (await this.firstFree(0)) * MAX_CHUNK_LINES;
  }

  async *linesFrom(from: number): AsyncGenerator<{ line: string; offset: number }> {
    for (let number = Math.floor(from / MAX_CHUNK_LINES), lines; (lines = await this.chunk(number)); number += 1) {
      for (const [index, line] of lines.entries()) {
        const offset = offsetAfter(number, index + 1, lines.length);
        if (offset > from) yield { line, offset };
      }
    }
  }

  private async drain(writer: ChunkWriter, hurry: AbortSignal): Promise<void> {
    while (writer.waiting.length > 0) {
      await sleep(GATHER_MS, undefined, { signal: hurry }).catch(() => undefined);
      await this.store(writer, writer.waiting.splice(0, MAX_CHUNK_LINES)).catch(() => undefined);
    }
    writer.work = undefined;
    if (writers.size > REMEMBERED_LOGS) writers.delete(this.name);
  }

  private async store(writer: ChunkWriter, chunk: readonly PendingLine[]): Promise<void> {
    const lines = chunk.map(({ line }) => line);
    while (!(await this.records.create(String(writer.next), lines)).created)
      writer.next = await this.firstFree(writer.next + 1);
    const after = (count: number): number => offsetAfter(writer.next, count, lines.length);
    for (const [index, { onStored }] of chunk.entries()) onStored?.(after(index), after(index + 1));
    writer.next += 1;
  }

  /** The numbers have no gaps, so doubling and halving finds the end in a few reads. */
  private async firstFree(from: number): Promise<number> {
    let [low, high] = [from, from];
    for (let stride = 1; await this.chunk(high); stride *= 2) [low, high] = [high + 1, high + stride];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (await this.chunk(middle)) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  private chunk(number: number): Promise<string[] | undefined> {
    return this.records.read<string[]>(String(number));
  }
}

/** After a chunk's last line comes the start of the next chunk. */
function offsetAfter(chunk: number, lines: number, length: number): number {
  return chunk * MAX_CHUNK_LINES + (lines === length ? MAX_CHUNK_LINES : lines);
}
