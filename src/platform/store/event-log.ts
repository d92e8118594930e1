import { channel } from 'node:diagnostics_channel';
import { setTimeout as sleep } from 'node:timers/promises';
import { tryOrUndefined, ignoring, StoreError } from '../../core/errors';
import type { LoggedEvent, SessionEvent } from '../../core/events';
import type { AppendLog } from './append-log';
import { FORMAT, refuseNewer } from './format';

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
  constructor(
    private readonly appendLog: AppendLog,
    readonly sessionId: string,
    /** The session's, on this host. */
    readonly folder: string,
  ) {}

  emit(event: SessionEvent): void {
    const at = Date.now();
    const tell = (start: number, end: number): void =>
      emissions.publish({ log: this, event, at, start, end } satisfies Emitted);
    this.appendLog.append(lineOf(event, at), emissions.hasSubscribers ? tell : undefined);
  }

  /** Logs an event that another session has emitted. */
  echo(event: SessionEvent): void {
    this.appendLog.append(lineOf(event, Date.now()));
  }

  flush(): Promise<void> {
    return this.appendLog.flush();
  }

  /** The offset of the next event. */
  end(): Promise<number> {
    return this.appendLog.end();
  }

  /** The events that are there now, from the offset `from`. */
  read(from = 0): AsyncGenerator<LoggedEvent> {
    return this.follow(from, AbortSignal.abort());
  }

  /** Events as they come, read no faster than they are taken. Once `done` fires, it yields what is left and returns. */
  async *follow(from: number, done: AbortSignal): AsyncGenerator<LoggedEvent> {
    const repeats = new Repeats();
    for (let start = from, isLastPass = false; !isLastPass;) {
      await sleep(this.appendLog.pollMs, undefined, { signal: done }).catch(ignoring('ABORT_ERR'));
      isLastPass = done.aborted;
      try {
        for await (const { line, offset } of this.appendLog.linesFrom(start)) {
          start = offset;
          // A crash may have torn the line.
          const { format, ...event } = tryOrUndefined(() => JSON.parse(line) as { format?: unknown } | null) ?? {};
          refuseNewer(format, `An event of ${this.sessionId}`);
          if (isEvent(event) && repeats.isNew(event)) yield { ...event, offset };
        }
      } catch (error) {
        // The session outlasts an outage of the store, so whoever follows it does too.
        if (isLastPass || !(error instanceof StoreError)) throw error;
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

/** Each line has the format, since a session that outlives a release is logged by two. */
function lineOf(event: SessionEvent, at: number): string {
  return JSON.stringify({ ...event, at, format: FORMAT });
}

function isEvent(fields: object): fields is LoggedEvent {
  return 'type' in fields && typeof fields.type === 'string';
}
