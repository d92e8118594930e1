import { channel } from 'node:diagnostics_channel';
import { appendFileSync, createReadStream, mkdirSync, statSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../core/errors';
import type { LoggedEvent, SessionEvent } from '../core/events';

const POLL_MS = 25;
const NEWLINE = 0x0a;
/** A repeat comes from the retry of one activity, so it is never far behind. */
const REMEMBERED_IDS = 1000;

/** Carries an `Emitted` for each event that this process logs. */
export const emissions = channel('longhaul:event');

export interface Emitted {
  readonly log: EventLog;
  readonly event: SessionEvent;
  readonly at: number;
  /** The offsets between which it was written. */
  readonly start: number;
  readonly end: number;
}

/** One JSON line an event. It serves those who watch; nothing that a session decides depends on it. */
export class EventLog {
  private hasFolder = false;

  constructor(
    readonly file: string,
    readonly sessionId: string,
  ) {}

  emit(event: SessionEvent): void {
    try {
      // The notices about a session's settings come before anything else of it is stored.
      if (!this.hasFolder) mkdirSync(path.dirname(this.file), { recursive: true, mode: 0o700 });
      this.hasFolder = true;
      const at = Date.now();
      // The leading newline parts this event from a line that a full disk or a power cut left unfinished.
      const line = Buffer.from(`\n${JSON.stringify({ ...event, at })}\n`);
      appendFileSync(this.file, line, { mode: 0o600 });
      if (!emissions.hasSubscribers) return;
      const { size: end } = statSync(this.file);
      emissions.publish({ log: this, event, at, start: end - line.length, end } satisfies Emitted);
    } catch {
      // An event that cannot be shown is no reason to fail paid work.
    }
  }

  /** The offset of the next event. */
  async end(): Promise<number> {
    return (await fs.stat(this.file).catch(ignoring('ENOENT')))?.size ?? 0;
  }

  /** The events that are there now, from the offset `from`. */
  read(from = 0): AsyncGenerator<LoggedEvent> {
    return this.follow(from, AbortSignal.abort());
  }

  /** Events as they come, read no faster than they are taken. Once `done` fires, it yields what is left and returns. */
  async *follow(from: number, done: AbortSignal): AsyncGenerator<LoggedEvent> {
    const repeats = new Repeats();
    for await (const { line, offset } of this.lines(from, done)) {
      const event = parseUnlessTorn(line);
      if (event && repeats.isNew(event)) yield { ...event, offset };
    }
  }

  private async *lines(from: number, done: AbortSignal): AsyncGenerator<{ line: string; offset: number }> {
    let unfinished = Buffer.alloc(0);
    for (let start = from, isLastPass = false; !isLastPass;) {
      await sleep(POLL_MS, undefined, { signal: done }).catch(ignoring('ABORT_ERR'));
      isLastPass = done.aborted;
      if ((await this.end()) <= start) continue;
      for await (const chunk of createReadStream(this.file, { start }) as AsyncIterable<Buffer>) {
        start += chunk.length;
        unfinished = Buffer.concat([unfinished, chunk]);
        for (let end; (end = unfinished.indexOf(NEWLINE)) >= 0;) {
          const line = unfinished.toString('utf8', 0, end);
          unfinished = unfinished.subarray(end + 1);
          if (line) yield { line, offset: start - unfinished.length };
        }
      }
    }
  }
}

/** Remembers the latest events of one log, to tell when one is logged again. */
export class Repeats {
  private readonly seen = new Set<string>();

  isNew(event: SessionEvent): boolean {
    if (!('id' in event) || event.id === undefined) return true;
    const key = `${event.type} ${event.id}`;
    if (this.seen.has(key)) return false;
    const [oldest = ''] = this.seen.add(key);
    if (this.seen.size > REMEMBERED_IDS) this.seen.delete(oldest);
    return true;
  }
}

function parseUnlessTorn(line: string): LoggedEvent | undefined {
  try {
    return JSON.parse(line) as LoggedEvent;
  } catch {
    return undefined;
  }
}
