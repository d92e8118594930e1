import { CancellationScope, condition, workflowInfo } from '@temporalio/workflow';
import type { ItemNext, ItemStep } from '../src/core/batch-ports';
import type { ItemProgress } from '../src/core/batch-state';
import type { ParentRef } from '../src/core/family';
import { capOf, type Limits } from '../src/core/limits';
import type { Activities } from '../src/core/ports';
import type { SessionResult } from '../src/core/session-api';
import { addSpend, NO_SPEND, type Spend } from '../src/core/spend';
import { deadlineAt } from '../src/core/time';
import { activity, every, interruptible, localFirst } from './activities';
import { SharedBudget } from './budget';
import { Children } from './children';
import { relayHolds } from './hold';
import { listPhase } from './listing';
import { unopened } from './loop';
import { Parent } from './parent';
import { Signals } from './signals';

export interface ItemStart extends Omit<ItemStep, 'isCancelled'> {
  readonly summary: string;
  /** The batch's, with its first grant of the budget. */
  readonly limits: Limits;
  readonly parent: ParentRef;
  readonly orphans?: readonly string[];
  /** How often its files are published, so that another host could go on. */
  readonly checkpointMs?: number;
  /** Its steps run no command and no git, so they can be local activities. */
  readonly hasQuickSteps?: boolean;
  /** Another item could start while this one's work is checked. */
  readonly mayYieldSlot?: boolean;
  /** It gets ready while other agents are at work, and its first session waits for a slot. */
  readonly isAhead?: boolean;
}

export interface ItemEnd extends ItemProgress {
  readonly spend: Spend;
}

type SessionEnd = Spend & Partial<Pick<SessionResult, 'transitions'>>;

/** Takes an item through its set-up and its sessions, until it has ended, is ready to merge, or has met a limit. */
export async function batchItem(start: ItemStart): Promise<ItemEnd> {
  const { batchId, index, summary } = start;
  const current = { limits: start.limits };
  let spend = NO_SPEND;
  let isCancelled = false;
  let hasStumbled = false;
  /** Guidance that came between two sessions. The next one's spec may have been stored without it. */
  const unsent: string[] = [];
  let advancing: CancellationScope | undefined;

  function collect(_: null, end: SessionEnd): void {
    spend = addSpend(spend, end);
    hasStumbled ||= Boolean(end.transitions?.verification_retry ?? end.transitions?.judge_objection);
  }
  const sessions = new Children<null, SessionEnd>([], {
    onEnd: collect,
    onLost: collect,
    abandon: (id) => activity('Add up the cost of a session that is gone').abandonChild({ id }),
  });
  const cancel = (): void => {
    isCancelled = true;
    advancing?.cancel();
    void CancellationScope.nonCancellable(() => sessions.stopAll());
  };
  const parent = new Parent(start.parent, cancel);
  CancellationScope.current().cancelRequested.catch(cancel);
  sessions.onApprovals = () => parent.showApprovals(sessions.approvals);
  const budget = new SharedBudget(
    { requests: current, spentUsd: () => spend.costUsd, demand: () => 0 },
    sessions,
    parent,
  );
  relayHolds(sessions, parent);
  const signals = new Signals();
  signals.on('decide', (decision) => sessions.decide(decision));
  signals.on('setLimits', ({ deadline }) => {
    if (deadline === undefined) return;
    current.limits = { ...current.limits, deadlineAt: deadlineAt(deadline, Date.now()) };
    for (const id of sessions.running.keys()) void sessions.signal(id, 'setLimits', { deadline });
  });
  signals.on('message', ({ text }) => {
    unsent.push(text);
    passOnGuidance();
  });
  signals.listen();

  function passOnGuidance(): void {
    const [id] = sessions.running.keys();
    if (id && unsent.length > 0) void sessions.signal(id, 'message', { text: unsent.splice(0).join('\n\n') });
  }

  async function advance(seq: number, spentUsd = 0): Promise<ItemNext> {
    const scope = new CancellationScope();
    advancing = isCancelled ? undefined : scope;
    const step = { batchId, index, seq, isCancelled, spentUsd, hasStumbled };
    // A step that is run again finds its record, whether or not the item has been cancelled since.
    const run = (activities: Activities): Promise<ItemNext> => activities.advanceItem(step);
    const ordinary = (): Promise<ItemNext> => scope.run(() => run(interruptible(summary)));
    return (start.hasQuickSteps ? localFirst(summary, run, ordinary) : ordinary()).catch((error: unknown) => {
      if (!scope.consideredCancelled) throw error;
      return advance(seq, spentUsd);
    });
  }

  async function begin(): Promise<ItemNext> {
    const { seq, orphans } = start;
    if (!orphans) return advance(seq);
    const takeover = { batchId, index, seq, orphans, by: workflowInfo().workflowId };
    const taken = await activity('Take over from a host that was lost').takeOverItem(takeover);
    ({ spend } = taken);
    return taken.standing ? { index, seq: taken.seq, standing: taken.standing } : advance(taken.seq);
  }

  async function untilSessionEnds(seq: number): Promise<void> {
    const { checkpointMs } = start;
    const scope = new CancellationScope();
    const publish = (pauseMs: number): Promise<unknown> =>
      scope.run(() => interruptible('Publish checkpoints', every(pauseMs)).checkpointItem({ batchId, index, seq }));
    const publishing = checkpointMs && publish(checkpointMs).catch(() => undefined);
    await condition(() => sessions.running.size === 0);
    scope.cancel();
    await publishing;
  }

  /** An item that 0.1.0 started has a fixed share, and gives its session all that is left of it. */
  function budgetOfSession(): Limits {
    if (current.limits.grant) return budget.firstGrant();
    return { maxBudgetUsd: capOf(current.limits) === Infinity ? undefined : Math.max(0, budget.leftUsd) };
  }

  return CancellationScope.nonCancellable(async () => {
    let next = await begin();
    let { isAhead } = start;
    while ('sessionId' in next) {
      const before = spend.costUsd;
      const limits = { ...next.limits, ...current.limits, ...budgetOfSession() };
      const mayYield = start.mayYieldSlot && next.isLastStage;
      const slot = mayYield || isAhead ? { batchId, itemId: workflowInfo().workflowId, mayYield, isAhead } : undefined;
      const args = (ref: ParentRef): unknown[] => [null, { ...unopened(limits, ref), slot }];
      const id = next.sessionId;
      if (!isCancelled)
        sessions.start({ id, workflow: 'agentSession', args, summary, isDetached: false, limits, note: null });
      passOnGuidance();
      await untilSessionEnds(next.seq);
      next = await advance(next.seq, spend.costUsd - before);
      // That session may have ended without its slot, and another item have it by now.
      isAhead = slot !== undefined;
    }
    listPhase('closed');
    return parent.reportEnd({ ...next, spend });
  });
}
