import type { ChildSpec } from '../../../agent/state/child-specs';
import { PLAN_KEY, SessionStore } from '../../../agent/state/session-store';
import type { ItemRef } from '../../../core/batch-state';
import { UserError } from '../../../core/errors';
import { type EndedRecord, hasEnded, type ItemRecord } from '../../../core/item-record';
import type { Finding } from '../../../engines/survey/findings';
import { digest } from '../../../platform/files/digest';
import type { Records } from '../../../platform/store/records';
import { placeOf, type Storage } from '../../../platform/store/storage';
import { type BatchPlan, type PlannedRound, roundOf, type RoundRecord } from './batch-plan';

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

  /** With all its rounds so far. */
  async findPlan(): Promise<BatchPlan | undefined> {
    let plan = this.cached ?? (await this.plans.read<BatchPlan>(PLAN_KEY));
    while (plan?.rounds) {
      const next = await this.findRound(plan.rounds.length + 1);
      if (!next || 'why' in next) break;
      plan = { ...plan, items: [...plan.items, ...next.items], rounds: [...plan.rounds, next.round] };
    }
    return (this.cached = plan);
  }

  async plan(): Promise<BatchPlan> {
    const plan = await this.findPlan();
    if (!plan) throw new UserError(`There is no batch ${this.batchId} in ${placeOf(this.storage)}.`);
    return plan;
  }

  async keepPlan(plan: BatchPlan): Promise<BatchPlan> {
    return (await this.plans.create(PLAN_KEY, plan)).value;
  }

  findRound(number: number): Promise<RoundRecord | undefined> {
    return this.plans.read(`round-${number}`);
  }

  async roundOnce(number: number, work: () => Promise<RoundRecord>): Promise<RoundRecord> {
    return (await this.findRound(number)) ?? (await this.plans.create(`round-${number}`, await work())).value;
  }

  /** By item. They are kept apart from the plan, which every worker holds in memory. */
  async keepFindings(round: PlannedRound, findings: readonly (readonly Finding[])[]): Promise<void> {
    for (let at = 0; at < findings.length; at += round.pageItems)
      await this.store.records('findings').create(pageKey(round, at), findings.slice(at, at + round.pageItems));
  }

  /** As its round's survey had them. */
  async findingsOf(index: number): Promise<readonly Finding[]> {
    const round = roundOf(await this.plan(), index);
    if (!round) return [];
    const at = index - round.from;
    return (await this.store.records('findings').read<Finding[][]>(pageKey(round, at)))?.[at % round.pageItems] ?? [];
  }

  /** How many findings the branch had after a merge. */
  async noteRemaining(commit: string, findings: number): Promise<void> {
    await this.store.records('remaining').create(commit, { at: Date.now(), findings });
  }

  /** Oldest first. */
  async remainingOverTime(): Promise<{ at: number; findings: number }[]> {
    const records = this.store.records('remaining');
    const points: { at: number; findings: number }[] = [];
    for (const key of await records.keys('')) points.push((await records.read(key)) ?? { at: 0, findings: 0 });
    return points.sort((a, b) => a.at - b.at);
  }

  /** That of the batch that this one goes on from, if it was a rehearsal. */
  async rehearsal(): Promise<Ledger | undefined> {
    const id = (await this.plan()).earlier?.id;
    const earlier = id === undefined ? undefined : new Ledger(this.storage, id);
    return (await earlier?.findPlan())?.rehearsal ? earlier : undefined;
  }

  /** With `repos`: the ledger of each repository that has a plan. */
  async *parts(): AsyncGenerator<[repo: string, Ledger]> {
    for (const { repo, batchId } of (await this.plan()).parts ?? []) {
      const part = new Ledger(this.storage, batchId);
      if (await part.findPlan()) yield [repo, part];
    }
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
    const { value } = await this.records.create(`${index}.${seq}`, { ...record, at: Date.now() });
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

/** An attempt that died before its round was stored has left its pages under another time. */
const pageKey = ({ from, at, pageItems }: PlannedRound, position: number): string =>
  `${from}-${at}-${Math.floor(position / pageItems)}`;
