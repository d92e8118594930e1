import { ITEM_STATUSES, type ItemStatus, type Move } from '../../core/batch-api';
import type { ItemRef, Standing } from '../../core/batch-state';
import { UserError } from '../../core/errors';
import type { Job } from '../../core/job';
import type { Brief } from '../../store/briefs';
import { digest } from '../../store/digest';
import type { Records } from '../../store/records';
import { SessionStore } from '../../store/session-store';
import { placeOf, type Storage } from '../../store/storage';
import type { Work } from '../../platform/git/repository';
import type { PlannedItem } from './job/plan';

/** A job, with all that was settled when it started. */
export interface BatchPlan {
  readonly runId: string;
  readonly job: Job;
  readonly items: readonly PlannedItem[];
  /** What the briefs of all its sessions have in common. */
  readonly brief: Brief;
  /** The queue of the host that made the plan, and to which `brief` applies. */
  readonly host: string;
  /** The commit that the branch was at when the batch began. Plans of 0.1.0 have it only with a `repo`. */
  readonly base?: string;
  /** Null without isolation. */
  readonly branch: string | null;
  /** For a retry: by item, what to add to its prompt. */
  readonly guidance?: readonly string[];
}

/** Where an item stands. Each step writes a new record, so a retry starts from the same one as the first attempt. */
export interface ItemRecord {
  readonly standing: Standing | 'in_session' | 'moved';
  readonly reason: string;
  readonly stage: number;
  readonly costUsd: number;
  readonly baseline?: 'passing' | 'failing';
  /** The worktree as the agent found it. */
  readonly base?: string;
  readonly work?: Work;
  /** Holds work that has not been merged. */
  readonly ref?: string;
  /** The latest one. */
  readonly sessionId?: string;
  readonly answer?: string;
  readonly diff?: string;
  readonly log?: string;
  /** The merge queue has sent it back once, for these conflicts or, if there are none, for a failed check. */
  readonly repair?: { readonly conflicts: readonly string[] };
  /** The queue of the host that wrote this record. */
  readonly host?: string;
  readonly moves?: readonly Move[];
  /** Only on the record that takes the item from a lost host: the workflow that wrote it. */
  readonly takenBy?: string;
}

export const NEW_ITEM: ItemRecord = { standing: 'held', reason: '', stage: 0, costUsd: 0 };

/** What is known only once the batch has ended. */
export interface Ending {
  readonly problem?: string;
  readonly costUsd: number;
}

export const ENDING_KEY = 'batch.ending';

/** Names an item's worktree, and the store of its commands. */
export const itemName = (batchId: string, index: number): string => `${batchId}-item-${index + 1}`;

/** Each move gives an item a new name, so that a host that comes back touches nothing that still counts. */
export function placeName(batchId: string, index: number, { moves = [] }: Pick<ItemRecord, 'moves'>): string {
  return `${itemName(batchId, index)}${moves.length > 0 ? `-move-${moves.length}` : ''}`;
}

/** For the user. */
export function reasonOf({ reason, moves = [] }: ItemRecord): string {
  const sources = moves.map((move) => (move === 'start' ? 'from the start' : 'from its last checkpoint'));
  return moves.length > 0
    ? `${reason} Its host was lost, and it went on ${sources.join(', and then ')}.`.trim()
    : reason;
}

export type EndedRecord = ItemRecord & { readonly standing: ItemStatus };

export function hasEnded(record: ItemRecord): record is EndedRecord {
  return ITEM_STATUSES.some((status) => status === record.standing);
}

/** All that is kept of a batch. */
export class Ledger {
  readonly store: SessionStore;
  private readonly records: Records;
  private readonly plans: Records;
  private cached: BatchPlan | undefined;

  constructor(
    private readonly storage: Storage,
    readonly batchId: string,
  ) {
    this.store = new SessionStore(storage, batchId);
    this.records = this.store.records('items');
    this.plans = this.store.records();
  }

  async findPlan(): Promise<BatchPlan | undefined> {
    return (this.cached ??= await this.plans.read<BatchPlan>('plan'));
  }

  async plan(): Promise<BatchPlan> {
    const plan = await this.findPlan();
    if (!plan) throw new UserError(`There is no batch ${this.batchId} in ${placeOf(this.storage)}.`);
    return plan;
  }

  async keepPlan(plan: BatchPlan): Promise<BatchPlan> {
    return (await this.plans.create('plan', plan)).value;
  }

  async keepBrief(host: string, brief: Brief): Promise<void> {
    await this.plans.create(`brief-${host}`, brief);
  }

  /** The plan, with the brief of a host that has joined. */
  async planOn(host: string): Promise<BatchPlan> {
    const plan = await this.plan();
    const own = plan.job.repo === undefined ? undefined : await this.plans.read<Brief>(`brief-${host}`);
    return { ...plan, brief: own ?? plan.brief };
  }

  /** Tells the user once, now and in the result. */
  async warn(text: string): Promise<void> {
    const { created } = await this.store.records('warnings').create(digest(text), { text, at: Date.now() });
    if (created) this.store.events.emit({ type: 'notice', text });
  }

  /** Oldest first. */
  async warnings(): Promise<string[]> {
    const records = this.store.records('warnings');
    const found: { text: string; at: number }[] = [];
    for (const key of await records.keys('')) found.push((await records.read(key)) ?? { text: key, at: 0 });
    return found.sort((a, b) => a.at - b.at).map(({ text }) => text);
  }

  read({ index, seq }: ItemRef): Promise<ItemRecord | undefined> {
    return this.records.read<ItemRecord>(`${index}.${seq}`);
  }

  /** Returns the record that counts, which is an earlier one if there was one. */
  async write({ index, seq }: ItemRef, record: ItemRecord): Promise<ItemRecord> {
    const { value } = await this.records.create(`${index}.${seq}`, record);
    if (hasEnded(value)) await this.records.create(`${index}.end`, seq);
    return value;
  }

  async endOf(index: number): Promise<EndedRecord | undefined> {
    const seq = await this.records.read<number>(`${index}.end`);
    return seq === undefined ? undefined : this.records.read<EndedRecord>(`${index}.${seq}`);
  }

  /** The current record of an item. Its `seq` is 0 if it has none. */
  async latestOf(index: number): Promise<{ seq: number; record?: ItemRecord }> {
    let latest: { seq: number; record?: ItemRecord } = { seq: 0 };
    for (let record; (record = await this.read({ index, seq: latest.seq + 1 }));)
      latest = { seq: latest.seq + 1, record };
    return latest;
  }
}
