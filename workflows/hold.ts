import { CancellationScope, condition, defineSignal, setHandler, workflowInfo } from '@temporalio/workflow';
import { type AccountRefusal, isAccountRefusal } from '../src/core/outcomes';
import type { Alert } from '../src/core/ports';
import { oneLine } from '../src/core/text';
import type { Children } from './children';
import type { Parent } from './parent';

const retrySignal = defineSignal('parentRetry');

const RETRY_MS = 180_000;
/** The account refuses at once, so work that takes this long has got past it. */
const ADMITTED_AFTER_MS = 30_000;
/** Only a hold at a turn can continue as new. Any other tries less often from here on, and never nears the server's limit. */
const SLOWER = { fromEvents: 10_000, halvingEvents: 2000 };

interface HoldOwner {
  readonly children: Pick<Children<unknown, unknown>, 'running' | 'signal'>;
  readonly parent: Parent;
  /** Whether the user has paused it. It then tries nothing. */
  isPaused?(): boolean;
  /** A hold has begun, has ended, or has another cause. */
  onChange?(): void;
  onBegin?(why: string): void;
}

/**
 * One workflow's part in holding its tree while the account refuses. Each session that was refused tries again for
 * itself. Its ancestors hear only when that begins and ends, so their histories do not grow meanwhile.
 */
export class AccountHold {
  /** Why its own request was refused. */
  own: string | undefined;
  /** The work that was refused has been left, and whatever comes next takes its place. */
  private isUnclaimed: boolean;
  /** Counts the reasons to try again without waiting. */
  private nudges = 0;
  private reported: string | undefined;
  private isReportStale = false;
  private signalsInFlight = 0;

  constructor(
    private readonly owner: HoldOwner,
    carried?: string,
  ) {
    this.own = carried;
    this.isUnclaimed = carried !== undefined;
    this.reported = this.why;
    setHandler(retrySignal, () => this.retryTree());
    void CancellationScope.nonCancellable(() => this.reportChanges());
  }

  /** Why it or one of its descendants holds. */
  get why(): string | undefined {
    return this.own ?? [...this.owner.children.running.values()].find((child) => child.heldBecause)?.heldBecause;
  }

  /** Continue-as-new would lose a signal that is due or on its way. */
  get canBeCarried(): boolean {
    return this.signalsInFlight === 0 && !this.isReportDue;
  }

  /** The user may have mended the account. */
  resume(): void {
    if (this.why !== undefined) this.retryTree();
  }

  /** It has nothing left to try again. */
  lift(): void {
    if (this.own !== undefined) this.nudges += 1;
    this.own = undefined;
    this.isUnclaimed = false;
  }

  /** Does `work` until the account takes it. If `mustLeave` comes first, it gives the refusal, and the hold stays. */
  async run<T extends object>(
    work: (earlierAttempts?: number) => Promise<T | AccountRefusal>,
    mustLeave: () => boolean,
  ): Promise<T | AccountRefusal> {
    let isHeld = this.isUnclaimed;
    let attempts: number | undefined;
    this.isUnclaimed = false;
    try {
      for (;;) {
        const { nudges } = this;
        const result = await (isHeld ? this.liftedIfSlow(work(attempts)) : work(attempts));
        if (!isAccountRefusal(result)) return result;
        ({ attempts } = result);
        // It may have been mended since the request was sent.
        if (this.nudges === nudges) this.own ??= `${result.why} Longhaul tries again every few minutes.`;
        isHeld = true;
        const summary = oneLine(`On hold. ${result.why}`);
        await condition(() => this.nudges !== nudges || mustLeave(), retryMs(), { summary });
        await condition(() => !this.owner.isPaused?.() || mustLeave());
        this.isUnclaimed = mustLeave();
        if (this.isUnclaimed) return result;
      }
    } finally {
      if (isHeld && !this.isUnclaimed) this.lift();
    }
  }

  private liftedIfSlow<T>(work: Promise<T>): Promise<T> {
    let isOver = false;
    condition(() => isOver, ADMITTED_AFTER_MS, { summary: 'Trying the account again' }).then(
      (wasQuick) => wasQuick || this.lift(),
      () => undefined,
    );
    return work.finally(() => (isOver = true));
  }

  /** Every child is told, since the news that one holds may still be on its way. Each then says anew if it does. */
  private retryTree(): void {
    const { children } = this.owner;
    this.nudges += 1;
    this.own = undefined;
    this.isReportStale = this.reported !== undefined;
    for (const [id, child] of children.running) {
      child.heldBecause = undefined;
      void this.send(() => children.signal(id, retrySignal.name, undefined));
    }
  }

  private get isReportDue(): boolean {
    return this.isReportStale || this.why !== this.reported;
  }

  /** One at a time, so that an older report cannot overtake a newer one. */
  private async reportChanges(): Promise<never> {
    for (;;) {
      await condition(() => this.isReportDue);
      const { why, reported: before, owner } = this;
      this.reported = why;
      this.isReportStale = false;
      owner.onChange?.();
      if (why !== undefined && before === undefined) owner.onBegin?.(why);
      await this.send(() => owner.parent.report({ hold: { why } }));
    }
  }

  private async send(signal: () => Promise<unknown>): Promise<void> {
    this.signalsInFlight += 1;
    await CancellationScope.nonCancellable(signal).finally(() => (this.signalsInFlight -= 1));
  }
}

/** For an item, which makes no request itself, and only stands between its session and the batch. */
export function relayHolds(children: HoldOwner['children'], parent: Parent): AccountHold {
  return new AccountHold({ children, parent });
}

function retryMs(): number {
  const excess = Math.max(0, workflowInfo().historyLength - SLOWER.fromEvents);
  return Math.round(RETRY_MS * 2 ** (excess / SLOWER.halvingEvents));
}

/** Has the Notification hooks of a tree's root run beside its work, which neither waits for them nor fails with them. */
export class Notifier {
  private sent = 0;
  private running = 0;

  constructor(private readonly notify: (alert: Alert) => Promise<void>) {}

  get canBeCarried(): boolean {
    return this.running === 0;
  }

  tell(kind: Alert['kind'], why: string): void {
    const key = `${workflowInfo().runId}-alert-${this.sent}`;
    this.sent += 1;
    this.running += 1;
    void CancellationScope.nonCancellable(() => this.notify({ key, kind, why }))
      .catch(() => undefined)
      .then(() => (this.running -= 1));
  }
}
