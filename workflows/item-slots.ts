import { CancellationScope, condition, sleep } from '@temporalio/workflow';
import type { SlotsView } from '../src/core/batch-actions';
import type { StartedItem } from '../src/core/batch-state';
import { answerClaim } from './agent-slot';
import type { Child, Children } from './children';

/** An item gets a successor ready once it has had this share of an agent's usual time. Any sooner, its base would be older. */
const SUCCESSOR_FROM = 0.5;
/** One item may be getting ready for every so many slots, so that the agents at work hardly notice. */
const SLOTS_A_PREPARATION = 4;

export interface RunningItem extends StartedItem {
  /** If it was started ahead: when it got its slot. */
  startedAt: number;
  /** It was started ahead of its turn, and has had no slot yet. */
  isAhead?: boolean;
}

type Entry = [id: string, Child<RunningItem>];

/** The batch's side of its agents' slots: who has one, who waits for one, and when another item should get ready. */
export class ItemSlots implements SlotsView {
  /** How long an agent usually has its slot. Only one that is slow enough to be worth a successor tells. */
  private usualMs: number | undefined;

  constructor(
    private readonly items: Pick<Children<RunningItem, unknown>, 'running' | 'onYield'>,
    private readonly batch: { concurrency(): number; mayStartAhead(): boolean },
  ) {
    items.onYield = ({ startedAt }) => {
      const tookMs = Date.now() - startedAt;
      this.usualMs = (tookMs + (this.usualMs ?? tookMs)) / 2;
    };
    void CancellationScope.nonCancellable(() => this.wakeForSuccessors());
  }

  /** The items that run, but for those that wait for approval. */
  get busy(): Entry[] {
    return [...this.items.running].filter(([, { approvals }]) => approvals.length === 0);
  }

  get yielded(): number {
    return this.busy.filter(([, { note, yielded }]) => yielded && !note.isAhead).length;
  }

  /** How many were started ahead of their turn, and have had no slot yet. */
  get ahead(): number {
    return this.busy.filter(([, { note }]) => note.isAhead).length;
  }

  get claims(): SlotsView['claims'] {
    return this.busy.flatMap(([itemId, { note, yielded }]) =>
      yielded?.wantedBy ? { itemId, isAhead: note.isAhead } : [],
    );
  }

  /** An item that waits for money stands in nobody's way, since the one that waits for a slot may hold the last of it. */
  get hasRoom(): boolean {
    return this.holders.filter(([, { request }]) => !request).length < this.batch.concurrency();
  }

  get isSuccessorDue(): boolean {
    return this.successorAt <= Date.now();
  }

  async answer(itemId: string, isGranted: boolean): Promise<void> {
    const item = this.items.running.get(itemId);
    const sessionId = item?.yielded?.wantedBy;
    if (!item || !sessionId) return;
    item.yielded = undefined;
    if (item.note.isAhead) Object.assign(item.note, { isAhead: undefined, startedAt: Date.now() });
    await answerClaim(sessionId, isGranted);
  }

  /** A wait of the batch is looked at again whenever a timer fires, so this only has to set one. */
  private async wakeForSuccessors(): Promise<never> {
    for (;;) {
      let at = Infinity;
      await condition(() => (at = this.successorAt) < Infinity && at > Date.now() && this.batch.mayStartAhead());
      await sleep(Math.ceil(at - Date.now()), { summary: 'Until the next item should get ready' });
    }
  }

  private get holders(): Entry[] {
    return this.busy.filter(([, { note, yielded }]) => !yielded && !note.isAhead);
  }

  private get successorAt(): number {
    const { usualMs, ahead } = this;
    const preparing = ahead - this.claims.filter(({ isAhead }) => isAhead).length;
    if (usualMs === undefined || preparing >= this.batch.concurrency() / SLOTS_A_PREPARATION) return Infinity;
    const starts = this.holders.map(([, { note }]) => note.startedAt).sort((a, b) => a - b);
    return (starts[ahead] ?? Infinity) + usualMs * SUCCESSOR_FROM;
  }
}
