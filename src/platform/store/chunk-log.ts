import { setTimeout as sleep } from 'node:timers/promises';
import type { AppendLog } from './append-log';
import type { Records } from './records';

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
