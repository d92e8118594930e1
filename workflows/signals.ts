import { defineSignal, setDefaultSignalHandler, setHandler } from '@temporalio/workflow';
import { describeIssues } from '../src/core/parse';
import { type SignalInput, type SignalName, SIGNALS } from '../src/core/signals';
import { oneLine } from '../src/core/text';

const REMEMBERED_REFUSALS = 5;

/** Takes the user's signals. A signal has no reply, so one that is not valid is remembered for the status and the Web UI. */
export class Signals {
  onRefused: (why: string) => void = () => undefined;
  refused: string[] = [];
  private readonly handlers = new Map<string, (raw: unknown) => void>();

  on<Name extends SignalName>(name: Name, handle: (input: SignalInput<Name>) => unknown): void {
    this.handlers.set(name, (raw) => {
      const parsed = SIGNALS[name].safeParse(raw ?? undefined);
      if (parsed.success) handle(parsed.data as SignalInput<Name>);
      else this.refuse(`${name}: ${describeIssues(parsed.error)}`);
    });
  }

  /**
   * Call it once every handler is set. Signals that came before the run began would reach named handlers one name at a
   * time, and pause, resume, pause would end in resume. The default handler gets them in their order.
   */
  listen(): void {
    setDefaultSignalHandler((name, raw) => {
      const handle = this.handlers.get(name);
      if (handle) handle(raw);
      else this.refuse(`${name}: there is no such signal`);
    });
    // The Web UI offers only the signals that have a named handler.
    for (const [name, handle] of this.handlers) setHandler(defineSignal<[unknown]>(name), handle);
  }

  refuse(why: string): void {
    const line = oneLine(why, 300);
    this.refused = [...this.refused, line].slice(-REMEMBERED_REFUSALS);
    this.onRefused(line);
  }
}
