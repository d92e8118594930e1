import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import type { ChildSpec } from '../../../agent/state/child-specs';
import { PLAN_KEY, SessionStore } from '../../../agent/state/session-store';
import type { ItemResult } from '../../../core/batch-api';
import { isSuccess, type ItemRef } from '../../../core/batch-state';
import type { RoundStart } from '../../../core/campaign';
import { UserError } from '../../../core/errors';
import { type Check, type EndedRecord, type FollowUp, hasEnded, type ItemRecord } from '../../../core/item-record';
import type { Job } from '../../../core/job';
import type { Budget } from '../../../core/limits';
import type { RepoPart } from '../../../core/repos';
import type { Finding } from '../../../engines/survey/findings';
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
  readonly earlier?: { readonly id?: string; readonly items: readonly string[]; readonly checks: readonly Check[] };
  /** For a retry: what the earlier items did to check files without being allowed. It must not pass for the original. */
  readonly inherited?: readonly TreeChange[];
  /** For a retry: by item, what to add to its prompt. */
  readonly guidance?: readonly string[];
  /** The part of that which the user wrote. */
  readonly usersGuidance?: string;
  /** For a campaign. Each round adds to `items`. */
  readonly rounds?: readonly PlannedRound[];
  /** It runs only some of the items of `job`, which has `of` of them. A survey had `findings`, and `sampled` in those. */
  readonly rehearsal?: {
    readonly job: Job;
    readonly of: number;
    readonly findings?: number;
    readonly sampled?: number;
  };
  /** The batch whose playbook it shares. */
  readonly playbookOf?: string;
  /** With `repos`: the batch that works in each, and the earlier one that it retries. This one has no items of its own. */
  readonly parts?: readonly RepoPart[];
  /** The batch with `repos` whose part this is. */
  readonly partOf?: string;
  /** Its one item is a further task for an item that was delivered. */
  readonly followUp?: FollowUp;
}

export const delivers = ({ job, rehearsal }: BatchPlan): boolean => job.deliver !== undefined && !rehearsal;

export interface PlannedRound extends RoundStart {
  /** The position of its first item. */
  readonly from: number;
  /** What was surveyed, and when. */
  readonly commit: string;
  readonly at: number;
  /** Of the findings. */
  readonly digest: string;
  /** The findings are failed tests. */
  readonly isOfTests: boolean;
  /** What the survey printed beside them. */
  readonly chatter: readonly string[];
  /** How many items' findings are stored together. */
  readonly pageItems: number;
}

/** A round after the first, or why there is none. */
export type RoundRecord =
  | { readonly round: PlannedRound; readonly items: readonly PlannedItem[] }
  | { readonly remaining: number; readonly why: string };

export function roundOf(
  { items, rounds }: Pick<BatchPlan, 'items' | 'rounds'>,
  index: number,
): PlannedRound | undefined {
  return rounds?.[(items[index]?.round ?? 0) - 1];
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

/** `all` is the whole outcome: with what a rehearsal did, and without a failure that a later round has taken up. */
async function* resultLines(ledger: Ledger, which: 'all' | 'ended'): AsyncGenerator<ResultLine> {
  const { items, job } = await ledger.plan();
  for await (const [repo, part] of ledger.parts())
    for await (const line of resultLines(part, which)) yield { repo, ...line };
  const rehearsal = which === 'all' && (await ledger.rehearsal());
  if (rehearsal)
    for await (const line of resultLines(rehearsal, 'all')) if (isSuccess(line.status, job.allowUnchanged)) yield line;
  const superseded = new Set(which === 'all' ? items.map(({ supersedes }) => supersedes) : []);
  for (let from = 0; from < items.length; from += READ_TOGETHER) {
    const page = items.slice(from, from + READ_TOGETHER);
    const ends = await Promise.all(page.map((_, offset) => ledger.endOf(from + offset)));
    for (const [offset, { item, round }] of page.entries()) {
      const end = ends[offset];
      if (end?.standing !== 'merged' && superseded.has(from + offset)) continue;
      if (end) {
        const { standing: status, moves, answer, ref } = end;
        yield { item, status, reason: reasonOf(end), moves, round, answer, ref };
      } else if (which === 'all') yield { item, status: 'skipped', reason: 'The batch did not get to it.', round };
    }
  }
}
