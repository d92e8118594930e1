import { type CallFacts, type CallReport, firstCause, type StopCause } from './tool-calls';

export const MAX_PARALLEL_CALLS = 16;

interface CallRunner {
  /** Gives a cause instead of a report if the round was interrupted while the call waited for approval. */
  run(call: CallFacts): Promise<CallReport | StopCause>;
  /** Ends a call, started or not, and reports its result: the real one if it got that far. */
  stop(call: CallFacts, cause: StopCause): Promise<CallReport>;
  /** Keeps a call that may not be stopped from starting, if it has yet to. */
  callOff?(call: CallFacts): void;
}

/**
 * The tool calls of one answer, behind a first-in-first-out readers-writer gate: safe calls run together, and an
 * unsafe one runs alone. However the round ends, every call gets one report, in call order.
 */
export class ToolScheduler {
  /** Why nothing more may start. */
  cause: StopCause | undefined;
  private readonly onInterrupt = new Set<(cause: StopCause) => void>();

  constructor(private readonly runner: CallRunner) {}

  run(calls: readonly CallFacts[]): Promise<CallReport[]> {
    const reports: Promise<CallReport>[] = [];
    let lastUnsafe: Promise<unknown> = Promise.resolve();
    for (const call of calls) {
      const ahead = call.isConcurrencySafe ? [lastUnsafe, reports.at(-MAX_PARALLEL_CALLS)] : reports;
      const report = Promise.all(ahead.filter((earlier) => earlier !== undefined)).then(() => this.settle(call));
      reports.push(report);
      if (!call.isConcurrencySafe) lastUnsafe = report;
    }
    return Promise.all(reports);
  }

  /** Starts nothing more, and stops the running calls that allow it. */
  cancel(cause: StopCause): void {
    this.cause = firstCause(cause, this.cause);
    for (const stop of this.onInterrupt) stop(this.cause);
    this.onInterrupt.clear();
  }

  private async settle(call: CallFacts): Promise<CallReport> {
    if (call.report) return call.report;
    if (this.cause) return this.runner.stop(call, this.cause);
    const callOff = (): void => this.runner.callOff?.(call);
    const interruption = new Promise<StopCause>((resolve) => {
      this.onInterrupt.add(call.onInterrupt === 'cancel' ? resolve : callOff);
    });
    const first = await Promise.race([this.runner.run(call), interruption]);
    this.onInterrupt.delete(callOff);
    if (typeof first === 'string') return this.runner.stop(call, first);
    if (first.stop !== undefined) this.cancel('hook');
    // Later calls were written on the assumption that this command would work.
    if (call.isCommand && first.status !== 'ok') this.cancel('sibling_error');
    return first;
  }
}
