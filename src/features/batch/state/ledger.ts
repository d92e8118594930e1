import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import type { ChildSpec } from '../../../agent/state/child-specs';
import { PLAN_KEY, SessionStore } from '../../../agent/state/session-store';
import type { ItemResult } from '../../../core/batch-api';
import type { ItemRef } from '../../../core/batch-state';
import { UserError } from '../../../core/errors';
import { type Check, type EndedRecord, hasEnded, type ItemRecord } from '../../../core/item-record';
import type { Job } from '../../../core/job';
import type { Budget } from '../../../core/limits';
import { digest } from '../../../platform/files/digest';
import type { TreeChange } from '../../../platform/git/commits';
import type { Records } from '../../../platform/store/records';
import { placeOf, type Storage } from '../../../platform/store/storage';
import type { PlannedItem } from '../job/order';

/** A job, with all that was settled when it started. */
export interface BatchPlan {
  readonly runId: string;
  readonly job: Job;
  readonly items: readonly PlannedItem[];
  /** What the specs of all its sessions have in common. */
  readonly brief: ChildSpec;
  /** The queue of the host that made the plan, and to which `brief` applies. */
  readonly host: string;
  /** The commit that the branch was at when the batch began. Plans of 0.1.0 have it only with a `repo`. */
  readonly base?: string;
  /** Null without isolation. */
  readonly branch: string | null;
  /** What the branch was started from, if that is a name which can move on. */
  readonly baseRef?: string;
  /** A session started it with no command, so nothing shows that the session may run the code that its items write. */
  readonly skipsHooks?: boolean;
  /** For a batch that the user started with no budget of its own. */
  readonly defaultBudget?: Budget;
  /** What was found before the job was accepted. */
  readonly warnings?: readonly string[];
  /** For a retry: the items that have succeeded before, and the checks of those that were merged. */
  readonly earlier?: { readonly items: readonly string[]; readonly checks: readonly Check[] };
  /** For a retry: what the earlier items did to check files without being allowed. It must not pass for the original. */
  readonly inherited?: readonly TreeChange[];
  /** For a retry: by item, what to add to its prompt. */
  readonly guidance?: readonly string[];
}

/**
 * Names an item's checkout, and the store of its commands. Each move gives it a new name, so that a host that comes back
 * touches nothing that still counts.
 */
export const itemName = (batchId: string, index: number, moves = 0): string =>
  `${batchId}-item-${index + 1}${moves > 0 ? `-move-${moves}` : ''}`;

/** Names the store of the merge queue. A new lead starts afresh, since the last one's names commits that only it had. */
export const mergeName = (batchId: string, term = 0): string => `${batchId}-merge${term > 0 ? `-${term}` : ''}`;

/** Names the store of the checks, whose results all items share. */
export const checksName = (batchId: string): string => `${batchId}-checks`;

/** For the user. */
export function reasonOf({ reason, moves = [] }: ItemRecord): string {
  if (moves.length === 0) return reason;
  const sources = moves.map((move) => (move === 'start' ? 'from the start' : 'from its last checkpoint'));
  return `${reason} Its host was lost, and it went on ${sources.join(', and then ')}.`.trim();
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
    return (this.cached ??= await this.plans.read<BatchPlan>(PLAN_KEY));
  }

  async plan(): Promise<BatchPlan> {
    const plan = await this.findPlan();
    if (!plan) throw new UserError(`There is no batch ${this.batchId} in ${placeOf(this.storage)}.`);
    return plan;
  }

  async keepPlan(plan: BatchPlan): Promise<BatchPlan> {
    return (await this.plans.create(PLAN_KEY, plan)).value;
  }

  async keepSpecOf(host: string, spec: ChildSpec): Promise<void> {
    await this.plans.create(`brief-${host}`, spec);
  }

  /** The plan, with the common spec that a host worked out for itself when it joined. */
  async planOn(host: string): Promise<BatchPlan> {
    const plan = await this.plan();
    const own = plan.job.repo === undefined ? undefined : await this.plans.read<ChildSpec>(`brief-${host}`);
    return { ...plan, brief: own ?? plan.brief };
  }

  /** Tells the user once, now and in the result. */
  async warn(text: string): Promise<void> {
    const { created } = await this.store.records('warnings').create(digest(text), { text, at: Date.now() });
    if (created) this.store.notify(text);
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

  /** The stored record, or else the one that `work` gives. It is written either way, as its `end` may be missing. */
  async once(ref: ItemRef, work: () => Promise<ItemRecord>): Promise<ItemRecord> {
    return this.write(ref, (await this.read(ref)) ?? (await work()));
  }

  /** Undefined until the item has ended, and again while it is repaired after it was taken off the branch. */
  async endOf(index: number): Promise<EndedRecord | undefined> {
    const first = await this.records.read<number>(`${index}.end`);
    const { record } = first === undefined ? {} : await this.latestOf(index, first - 1);
    return record && hasEnded(record) ? record : undefined;
  }

  /** The current record of an item. Its `seq` is 0 if it has none. */
  async latestOf(index: number, after = 0): Promise<{ seq: number; record?: ItemRecord }> {
    let latest: { seq: number; record?: ItemRecord } = { seq: after };
    for (let record; (record = await this.read({ index, seq: latest.seq + 1 }));)
      latest = { seq: latest.seq + 1, record };
    return latest;
  }
}

/** In a bucket, each read is a round trip. */
const READ_TOGETHER = 32;

type ResultLine = ItemResult & { readonly answer?: string; readonly ref?: string };

/** An item that has not ended is reported as skipped, unless only those that have are asked for. */
export async function itemResults(ledger: Ledger, which: 'all' | 'ended' = 'all'): Promise<ItemResult[]> {
  const results: ItemResult[] = [];
  for await (const { answer: _, ref: __, ...result } of resultLines(ledger, which)) results.push(result);
  return results;
}

/** One JSON line an item, with its answer. All the answers together may not fit in memory. */
export async function keepResults(ledger: Ledger, key: string): Promise<string> {
  async function* lines(): AsyncGenerator<string> {
    for await (const line of resultLines(ledger, 'all')) yield `${JSON.stringify(line)}\n`;
  }
  const { outputs } = ledger.store;
  const file = outputs.fileOf(key);
  const draft = `${file}.${randomUUID()}`;
  await fs.mkdir(outputs.folder, { recursive: true, mode: 0o700 });
  await fs.writeFile(draft, lines(), { mode: 0o600, flush: true });
  await fs.rename(draft, file);
  return file;
}

async function* resultLines(ledger: Ledger, which: 'all' | 'ended'): AsyncGenerator<ResultLine> {
  const { items } = await ledger.plan();
  for (let from = 0; from < items.length; from += READ_TOGETHER) {
    const page = items.slice(from, from + READ_TOGETHER);
    const ends = await Promise.all(page.map((_, offset) => ledger.endOf(from + offset)));
    for (const [offset, { item }] of page.entries()) {
      const end = ends[offset];
      if (end)
        yield { item, status: end.standing, reason: reasonOf(end), moves: end.moves, answer: end.answer, ref: end.ref };
      else if (which === 'all') yield { item, status: 'skipped', reason: 'The batch did not get to it.' };
    }
  }
}
