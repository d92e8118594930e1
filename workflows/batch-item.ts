import { CancellationScope, condition, workflowInfo } from '@temporalio/workflow';
import type { ItemNext, ItemStep } from '../src/core/batch-ports';
import type { ItemProgress } from '../src/core/batch-state';
import type { ParentRef } from '../src/core/family';
import type { Limits } from '../src/core/limits';
import { addSpend, NO_SPEND, type Spend } from '../src/core/spend';
import { deadlineAt } from '../src/core/time';
import { activity, every, interruptible } from './activities';
import { unopened } from './carried';
import { Children } from './children';
import { listPhase } from './listing';
import { Parent } from './parent';
import { Signals } from './signals';

export interface ItemStart extends Omit<ItemStep, 'isCancelled'> {
  readonly summary: string;
  /** Its share of the batch's. */
  readonly limits: Limits;
  readonly parent: ParentRef;
  readonly orphans?: readonly string[];
  /** How often its files are published, so that another host could go on. */
  readonly checkpointMs?: number;
}

export interface ItemEnd extends ItemProgress {
  readonly spend: Spend;
}

/** Takes an item through its set-up and its sessions, until it has ended, is ready to merge, or has used its share. */
export async function batchItem(start: ItemStart): Promise<ItemEnd> {
  const { batchId, index, summary } = start;
  let { limits } = start;
  let spend = NO_SPEND;
  let isCancelled = false;
  let advancing: CancellationScope | undefined;

  const sessions = new Children<null, Spend>([], (_, end) => (spend = addSpend(spend, end ?? NO_SPEND)));
  const cancel = (): void => {
    isCancelled = true;
    advancing?.cancel();
    void CancellationScope.nonCancellable(() => sessions.stopAll());
  };
  const parent = new Parent(start.parent, cancel);
  CancellationScope.current().cancelRequested.catch(cancel);
  sessions.onApprovals = () => parent.showApprovals(sessions.approvals);
  const signals = new Signals();
  signals.on('decide', (decision) => sessions.decide(decision));
  signals.on('setLimits', ({ deadline }) => {
    if (deadline === undefined) return;
    limits = { ...limits, deadlineAt: deadlineAt(deadline, Date.now()) };
    for (const id of sessions.running.keys()) void sessions.signal(id, 'setLimits', { deadline });
  });
  signals.listen();

  async function advance(seq: number, spentUsd = 0): Promise<ItemNext> {
    const scope = new CancellationScope();
    advancing = isCancelled ? undefined : scope;
    const step = { batchId, index, seq, isCancelled, spentUsd };
    return scope
      .run(() => interruptible(summary).advanceItem(step))
      .catch((error: unknown) => {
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

  return CancellationScope.nonCancellable(async () => {
    let next = await begin();
    while ('sessionId' in next) {
      const before = spend.costUsd;
      const maxBudgetUsd = limits.maxBudgetUsd && Math.max(0, limits.maxBudgetUsd - spend.costUsd);
      const own = { ...next.limits, ...limits, maxBudgetUsd };
      const args = (ref: ParentRef): unknown[] => [null, unopened(own, ref)];
      if (!isCancelled)
        sessions.start({ id: next.sessionId, workflow: 'agentSession', args, summary, isDetached: false, note: null });
      await untilSessionEnds(next.seq);
      next = await advance(next.seq, spend.costUsd - before);
    }
    listPhase('closed');
    return parent.reportEnd({ ...next, spend });
  });
}
