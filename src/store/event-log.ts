import { appendFileSync, createReadStream, mkdirSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../core/errors';
import type { LoggedEvent, SessionEvent } from '../core/events';

const POLL_MS = 25;
const NEWLINE = 0x0a;
/** A repeat comes from the retry of one activity, so it is never far behind. */
const REMEMBERED_IDS = 1000;

/** One JSON line an event. It serves those who watch; nothing that a session decides depends on it. */
export class EventLog {
  private hasFolder = false;

  constructor(private readonly file: string) {}

  emit(event: SessionEvent): void {
    try {
      // The notices about a session's settings come before anything else of it is stored.
      if (!this.hasFolder) mkdirSync(path.dirname(this.file), { recursive: true, mode: 0o700 });
      this.hasFolder = true;
      // The leading newline parts this event from a line that a full disk or a power cut left unfinished.
      appendFileSync(this.file, `\n${JSON.stringify({ ...event, at: Date.now() })}\n`, { mode: 0o600 });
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
    const seen = new Set<string>();
    for await (const { line, offset } of this.lines(from, done)) {
      const event = parseUnlessTorn(line);
      const key = event && 'id' in event ? `${event.type} ${event.id}` : undefined;
      if (!event || (key && seen.has(key))) continue;
      if (key) seen.add(key);
      const [oldest = ''] = seen;
      if (seen.size > REMEMBERED_IDS) seen.delete(oldest);
      yield { ...event, offset };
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

function parseUnlessTorn(line: string): LoggedEvent | undefined {
  try {
    return JSON.parse(line) as LoggedEvent;
  } catch {
    return undefined;
  }
}
