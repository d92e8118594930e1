import path from 'node:path';
import { ITEM_STATUSES, type ItemStatus } from '../core/batch-api';
import type { ItemRef, Standing } from '../core/batch-state';
import { UserError } from '../core/errors';
import type { Job } from '../core/job';
import type { Brief } from '../store/briefs';
import { FileRecords } from '../store/records';
import { SessionStore } from '../store/session-store';
import type { Work } from '../workspace/worktrees/repository';
import type { PlannedItem } from './job/plan';

/** A job, with all that was settled when it started. */
export interface BatchPlan {
  readonly runId: string;
  readonly job: Job;
  readonly items: readonly PlannedItem[];
  /** What the briefs of all its sessions have in common. */
  readonly brief: Brief;
  /** Null without isolation. */
  readonly branch: string | null;
  /** For a retry: by item, what to add to its prompt. */
  readonly guidance?: readonly string[];
}

/** Where an item stands. Each step writes a new record, so a retry starts from the same one as the first attempt. */
export interface ItemRecord {
  readonly standing: Standing | 'in_session';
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
}

/** What is known only once the batch has ended. */
export interface Ending {
  readonly problem?: string;
  readonly costUsd: number;
}

export const ENDING_KEY = 'batch.ending';

/** Names an item's worktree, and the store of its commands. */
export const itemName = (batchId: string, index: number): string => `${batchId}-item-${index + 1}`;

export type EndedRecord = ItemRecord & { readonly standing: ItemStatus };

export function hasEnded(record: ItemRecord): record is EndedRecord {
  return ITEM_STATUSES.some((status) => status === record.standing);
}

/** All that is kept of a batch. */
export class Ledger {
  readonly store: SessionStore;
  private readonly records: FileRecords;
  private readonly plans: FileRecords;
  private cached: BatchPlan | undefined;

  constructor(
    home: string,
    readonly batchId: string,
  ) {
    this.store = new SessionStore(home, batchId);
    this.records = new FileRecords(path.join(this.store.folder, 'items'));
    this.plans = new FileRecords(this.store.folder);
  }

  async findPlan(): Promise<BatchPlan | undefined> {
    return (this.cached ??= await this.plans.read<BatchPlan>('plan'));
  }

  async plan(): Promise<BatchPlan> {
    const plan = await this.findPlan();
    if (!plan) throw new UserError(`There is no batch ${this.batchId} on this host.`);
    return plan;
  }

  async keepPlan(plan: BatchPlan): Promise<BatchPlan> {
    return (await this.plans.create('plan', plan)).value;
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
