import { CancellationScope } from '@temporalio/workflow';
import type { ClosingStep } from '../src/core/batch-actions';
import type { BatchResult } from '../src/core/batch-api';
import type { BatchState, ItemFacts, ItemRef, PlanFacts, StartedItem } from '../src/core/batch-state';
import {
  afterBranchCheck,
  afterMerge,
  afterSendingBack,
  afterSurvey,
  type BatchObstacle,
} from '../src/core/batch-transitions';
import { messageOf } from '../src/core/errors';
import { capOf, type Limits } from '../src/core/limits';
import { addSpend, NO_SPEND } from '../src/core/spend';
import { dollars, plural } from '../src/core/text';
import { showingCause } from './activities';
import type { Fleet } from './fleet';

interface LedBatch {
  plan: PlanFacts | undefined;
  state: BatchState;
  readonly limits: Limits;
  readonly fleet: Fleet;
  readonly isPastDeadline: boolean;
  readonly stoppedBecause: string | undefined;
}

/** What a batch has its lead host do: list the items, merge them, learn from them, close a round, and finish. */
export class BatchLead {
  listed: readonly ItemFacts[] = [];
  merging: readonly StartedItem[] = [];
  isLearning = false;
  private closing: CancellationScope | undefined;

  constructor(
    private readonly batchId: string,
    private readonly batch: LedBatch,
  ) {}

  get isClosingRound(): boolean {
    return this.closing !== undefined;
  }

  get isIdle(): boolean {
    return this.merging.length === 0 && !this.closing && !this.isLearning;
  }

  async listItems(): Promise<void> {
    const { batchId, batch } = this;
    const from = batch.state.cursor;
    this.listed = await batch.fleet.onLead(`List items from ${from + 1}`, (lead) => lead.listItems({ batchId, from }));
  }

  async merge(items: readonly StartedItem[], plan: PlanFacts): Promise<void> {
    const { batchId, batch } = this;
    const { merges: number, spend } = batch.state;
    this.merging = items;
    const summary = `Merge ${plural(items.length, 'item')} · ${dollars(spend.costUsd)} so far`;
    const outcome = await orObstacle(
      batch.fleet.onLead(summary, (lead, term) => lead.mergeItems({ batchId, term, number, items })),
    );
    this.merging = [];
    batch.state = afterMerge(batch.state, items, outcome, plan);
  }

  /** Adds the user's guidance to the playbook, and gives its text. */
  async storeGuidance(): Promise<string> {
    const { batchId, batch } = this;
    const texts = batch.state.guidance ?? [];
    await batch.fleet.onLead('Add guidance to the playbook', (lead) => lead.guideBatch({ batchId, texts }));
    batch.state = { ...batch.state, guidance: batch.state.guidance?.slice(texts.length), mayTryAgain: true };
    return texts.join('\n\n');
  }

  async learn(items: readonly ItemRef[]): Promise<void> {
    const { batchId, batch } = this;
    const leftUsd = batch.isPastDeadline ? 0 : Math.max(0, capOf(batch.limits) - batch.state.spend.costUsd);
    const budgetLeftUsd = leftUsd === Infinity ? undefined : leftUsd;
    this.isLearning = true;
    const spend = await batch.fleet
      .onLead(`Learn from ${plural(items.length, 'item')}`, (lead, term) =>
        lead.learnFromItems({ batchId, term, items, budgetLeftUsd }),
      )
      .catch(() => NO_SPEND);
    this.isLearning = false;
    batch.state = { ...batch.state, spend: addSpend(batch.state.spend, spend), mayTryAgain: true };
  }

  async closeRound(step: ClosingStep, plan: PlanFacts): Promise<void> {
    const { batchId, batch } = this;
    const { fleet, state } = batch;
    const scope = (this.closing = new CancellationScope());
    const onLead = <T>(...request: Parameters<typeof fleet.onLead<T>>): Promise<T | BatchObstacle> =>
      orObstacle(scope.run(() => fleet.onLead(...request)));
    if (step === 'survey') {
      const round = (state.campaign?.starts.length ?? 0) + 1;
      const soFar = { merged: state.counts.merged, costUsd: state.spend.costUsd };
      const outcome = await onLead(`Survey the branch after round ${round - 1}`, (lead, term) =>
        lead.surveyBranch({ batchId, term, round, ...soFar }),
      );
      if ('total' in outcome) batch.plan = { ...plan, total: outcome.total ?? plan.total };
      batch.state = afterSurvey(batch.state, outcome);
    } else if (step === 'check_branch') {
      const outcome = await onLead('Check the finished branch', (lead, term) => lead.checkBranch({ batchId, term }));
      batch.state = afterBranchCheck(batch.state, outcome, plan);
    } else {
      const outcome = await onLead('Find the failed items to try again', (lead, term) =>
        lead.sendBackFailures({ batchId, term }),
      );
      batch.state = afterSendingBack(batch.state, outcome, plan);
    }
    this.closing = undefined;
  }

  cancelClosing(): void {
    this.closing?.cancel();
  }

  /** Once no item is running. */
  async finish(): Promise<BatchResult> {
    const { batchId, batch } = this;
    await Promise.all(batch.state.again.map((item) => this.stopIfOrphaned(item)));
    const { fleet, state, stoppedBecause } = batch;
    await fleet.onOthers('Leave the batch', (other, queue) =>
      other.leaveBatch({ batchId, held: state.again.filter(({ host }) => host === queue) }),
    );
    return fleet.onLead(`Finish the batch · ${dollars(state.spend.costUsd)} in all`, (lead, term) =>
      lead.finishBatch({ batchId, term, spend: state.spend, stoppedBecause }),
    );
  }

  /** Left alone, its workflows would go on, and spend, whenever their host came back. */
  private async stopIfOrphaned({ index, seq, orphans }: StartedItem): Promise<void> {
    if (!orphans) return;
    const { batchId, batch } = this;
    const takeover = { batchId, index, seq, orphans, by: batchId, isCancelled: true };
    const { spend } = await batch.fleet.onLead('Stop an item of a lost host', (lead) => lead.takeOverItem(takeover));
    batch.state = { ...batch.state, spend: addSpend(batch.state.spend, spend) };
  }
}

function orObstacle<T>(work: Promise<T>): Promise<T | BatchObstacle> {
  return showingCause(work).catch((error: unknown) => ({ obstacle: messageOf(error) }));
}
