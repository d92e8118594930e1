import { CancellationScope, condition, defineSignal, setDefaultSignalHandler, setHandler } from '@temporalio/workflow';
import { type Limits, limitsOf } from '../src/core/limits';
import { describeIssues } from '../src/core/parse';
import type { BudgetChange } from '../src/core/ports';
import { type SignalInput, type SignalName, SIGNALS } from '../src/core/session-input';
import { oneLine } from '../src/core/text';
import type { Children } from './children';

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

/** Lets `setLimits` change the limits, and says whether the deadline has passed whenever that may have changed. */
export function followLimits(
  requests: { limits: Limits; budgetChange?: BudgetChange },
  signals: Signals,
  onDeadline: (isPast: boolean) => unknown,
): void {
  void CancellationScope.nonCancellable(async () => {
    for (;;) {
      const at = requests.limits.deadlineAt;
      const isMoved = (): boolean => requests.limits.deadlineAt !== at;
      const isPast = at !== undefined && at <= Date.now();
      onDeadline(isPast);
      await (at === undefined || isPast
        ? condition(isMoved)
        : condition(isMoved, at - Date.now(), { summary: 'Deadline' }));
    }
  });
  signals.on('setLimits', (input) => {
    const { limits } = requests;
    const given = limitsOf(input, Date.now());
    const { maxBudgetUsd, deadlineAt = limits.deadlineAt, idleTimeoutMs = limits.idleTimeoutMs } = given;
    requests.limits = { ...limits, deadlineAt, idleTimeoutMs };
    if (maxBudgetUsd === undefined) return;
    // A child that the user gives a budget keeps to that, and asks its parent for no more.
    requests.limits = { ...requests.limits, maxBudgetUsd, grant: limits.grant && { ...limits.grant, isLast: true } };
    requests.budgetChange = { number: (requests.budgetChange?.number ?? 0) + 1, maxBudgetUsd };
  });
}

interface SteeredBatch {
  limits: Limits;
  isPastDeadline: boolean;
  state: { readonly halt?: string };
  readonly accountHold: { resume(): void };
}

/** The signals that a batch takes alike, be its children items or repositories. `toTell` are those that get a new deadline. */
export function steerBatch(
  batch: SteeredBatch,
  signals: Signals,
  children: Pick<Children<unknown, unknown>, 'signal' | 'decide'>,
  toTell: () => Iterable<string>,
): void {
  let forwarded = batch.limits.deadlineAt;
  followLimits(batch, signals, (isPast) => {
    batch.isPastDeadline = isPast;
    const { deadlineAt } = batch.limits;
    if (deadlineAt === undefined || deadlineAt === forwarded) return;
    forwarded = deadlineAt;
    const deadline = new Date(deadlineAt).toISOString();
    for (const id of toTell()) void children.signal(id, 'setLimits', { deadline });
  });
  signals.on('pause', () => (batch.state = { ...batch.state, halt: 'It was paused.' }));
  signals.on('resume', () => {
    batch.state = { ...batch.state, halt: undefined };
    batch.accountHold.resume();
  });
  signals.on('decide', (one) => children.decide(one) || signals.refuse(`decide: ${one.toolUseId} is not waiting`));
}
