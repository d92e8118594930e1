// At the end, every check holds on the branch. A commit that breaks one is found, and taken off.
import { SessionStore } from '../../../agent/state/session-store';
import type { Counts, ItemStatus } from '../../../core/batch-api';
import { NO_ITEMS } from '../../../core/batch-progress';
import type { ItemProgress } from '../../../core/batch-state';
import type { BranchChecked } from '../../../core/batch-transitions';
import { UserError } from '../../../core/errors';
import {
  type BrokenCheck,
  type Check,
  hasEnded,
  type ItemOutcome,
  type ItemRecord,
  type KeptWork,
} from '../../../core/item-record';
import { advanceItem, mergedAs } from '../../../core/item-transitions';
import { oneLine, some } from '../../../core/text';
import type { LoggedCommit } from '../../../platform/checkouts/repository';
import type { Journal } from '../../../platform/store/journal';
import {
  checkIdOf,
  checksOf,
  distinctChecks,
  type FailedCheck,
  finalCheckOf,
  type JobChecks,
  verifyOf,
} from '../checks/job-checks';
import { itemJobOf, progressOf } from '../item/steps';
import { batchTrailerOf, itemOf } from '../job/commit-message';
import { type Batch, existingTipOf, isIsolated, type IsolatedBatch, keepWork } from '../state/batches';
import { batchKeys } from '../state/journal-keys';
import { itemName, mergeName } from '../state/ledger';
import { land } from './merge-queue';

/** `problems` are checks that fail, though no item's commit is at fault. */
type BranchVerdict = BranchChecked & { readonly problems: string[] };

/** `index` is its item's, unless it is someone else's commit. */
type BranchCommit = LoggedCommit & { readonly index?: number };
type Culprit = BranchCommit & FailedCheck;

/** In time for repairs. */
export async function checkBranch(batch: Batch, term: number, signal: AbortSignal): Promise<BranchChecked> {
  if (!isIsolated(batch)) throw new UserError('A batch without isolation has no branch.');
  const { counts, repairs } = await new BranchCheck(batch, { term, mayRepair: true }, signal).run();
  return { counts, repairs };
}

/** The ledger is written first and the branch follows it, so this can be cut short anywhere and run again. */
export class BranchCheck {
  private readonly items = new Map<number, { seq: number; record: ItemRecord }>();
  private readonly checks: JobChecks;
  private readonly journal: Journal;

  constructor(
    private readonly batch: IsolatedBatch,
    private readonly options: { readonly term: number; readonly mayRepair: boolean },
    signal: AbortSignal,
  ) {
    this.checks = checksOf(batch, signal);
    this.journal = new SessionStore(batch.host, mergeName(batch.ledger.batchId, options.term)).journal;
  }

  async run(): Promise<BranchVerdict> {
    const { plan, ledger, remote } = this.batch;
    if (this.options.term > 0) await remote?.lead(this.options.term, plan.base);
    for (const index of plan.items.keys()) {
      const { seq, record } = await ledger.latestOf(index);
      // A long batch's answers and diffs together may not fit in memory.
      if (record)
        this.items.set(index, {
          seq,
          record: { ...record, answer: undefined, diff: undefined, files: undefined, tries: undefined, log: undefined },
        });
    }

    await this.batch.repository.pool.lendAllToChecks();
    // Once a commit is off, only the checks that failed are asked again. All are asked when those hold.
    for (let suspects: Set<string> | undefined; ;) {
      const commits = await this.followLedger();
      const tip = commits.at(-1)?.id ?? plan.base;
      const soFar = this.result([]);
      if (!suspects && soFar.repairs.length > 0) return soFar;
      const known = await this.journal.read(batchKeys.branchProblems(tip));
      if (known) return this.result(known);
      const asked = this.allChecks().filter((check) => suspects?.has(checkIdOf(check)) ?? true);
      const failing = await this.checks.failingOn(tip, asked, 'final');
      const problems = await this.blame(failing, commits);
      if (problems && !suspects) return this.result(await this.journal.write(batchKeys.branchProblems(tip), problems));
      suspects = problems ? undefined : new Set(failing.map(({ check }) => checkIdOf(check)));
    }
  }

  /** Takes off the first culprit. If there is none, it gives the failures for which no item is to blame. */
  private async blame(failing: readonly FailedCheck[], commits: BranchCommit[]): Promise<string[] | undefined> {
    const problems: string[] = [];
    for (const suspect of failing) {
      const failed = await this.checks.confirmed(commits.at(-1)?.id ?? this.batch.plan.base, [suspect], 'final');
      if (!failed) continue;
      const { check, failure } = failed;
      const culprit = await this.bisect(failed, commits);
      if (culprit?.index !== undefined) {
        const reason = `${culprit.failure.reason} The check was \`${oneLine(check.text, 200)}\`.`;
        await this.takeOff(culprit, culprit.index, { failure: { ...culprit.failure, reason }, check });
        return undefined;
      }
      const since = culprit ? ` It has since ${culprit.id.slice(0, 12)}, which is no item's commit.` : '';
      problems.push(`${failure.reason}${since}\n${failure.log ?? ''}`.trimEnd());
    }
    return problems;
  }

  /** The first commit at which a check fails. One that failed from the start has none: the work is just not finished. */
  private async bisect(failed: FailedCheck, commits: BranchCommit[]): Promise<Culprit | undefined> {
    const { check } = failed;
    const owner = commits.findIndex(({ index }) => {
      const own = index === undefined ? undefined : this.checkOf(index);
      return own && checkIdOf(own) === checkIdOf(check);
    });
    if (owner < 0 && (await this.checks.firstFailureOn(this.batch.plan.base, [check], 'final'))) return undefined;
    let [good, bad, first] = [Math.max(owner, 0) - 1, commits.length - 1, failed];
    while (bad - good > 1) {
      const middle = Math.floor((good + bad) / 2);
      const found = await this.checks.firstFailureOn(commits[middle]?.id ?? '', [check], 'final');
      if (found) [bad, first] = [middle, found];
      else good = middle;
    }
    const commit = commits[bad];
    return commit && { ...commit, ...first };
  }

  private async takeOff({ id, parent }: LoggedCommit, index: number, why: BrokenCheck): Promise<void> {
    const { plan, ledger, remote, repository } = this.batch;
    if (!remote) await repository.assertMovable(plan.branch);
    const name = itemName(ledger.batchId, index, this.items.get(index)?.record.moves?.length);
    const kept = await keepWork(this.batch, name, { base: parent, commit: id });
    await this.advance(index, { kind: 'taken_off', ...why, mayRepair: this.options.mayRepair }, kept);
  }

  /** Rewrites the branch without the commits of items that are no longer merged, and gives its commits. */
  private async followLedger(): Promise<BranchCommit[]> {
    const { batch } = this;
    const { plan, repository } = batch;
    const tip = await existingTipOf(batch);
    const commits = (await repository.log({ base: plan.base, commit: tip })).map((commit) => this.identified(commit));
    const isOff = ({ index }: BranchCommit): boolean => index !== undefined && !this.isMerged(index);
    const first = commits.find(isOff);
    if (!first) {
      for (const { index, id } of commits) {
        if (index !== undefined && this.items.get(index)?.record.reason !== mergedAs(id))
          await this.advance(index, { kind: 'merged', commit: id });
      }
      return commits;
    }

    let top = first.parent;
    for (const commit of commits.slice(commits.indexOf(first)).filter((one) => !isOff(one))) {
      const { index, parent, id } = commit;
      if (index === undefined) {
        const [bad, theirs] = [first.id.slice(0, 12), id.slice(0, 12)];
        throw new UserError(
          `The commit ${bad} breaks a check, and must come off ${plan.branch}. Someone else's commit ${theirs} is above it, which Longhaul does not rewrite. Drop ${bad} with \`git rebase\`.`,
        );
      }
      const landing = await land(batch, this.checks, { index, work: { base: parent, commit: id } }, top);
      if ('commit' in landing) top = landing.commit;
      else {
        const where = 'conflicts' in landing ? `, in ${some(landing.conflicts)}` : '';
        await this.takeOff(commit, index, { failure: { reason: `it built on a commit that broke a check${where}.` } });
      }
    }
    const signed = await repository.signed({ base: first.parent, commit: top });
    await (batch.remote ?? repository).moveBranch(plan.branch, tip, signed.at(-1) ?? top, this.options.term);
    return this.followLedger();
  }

  /** The commits of release 0.1.0 do not name their item. */
  private identified(commit: LoggedCommit): BranchCommit {
    const { id, message } = commit;
    const isOurs = message.includes(`${batchTrailerOf(this.batch.ledger.batchId)}\n`);
    const index = itemOf(commit, this.batch.plan.runId);
    if (index !== undefined || !isOurs) return { ...commit, index };
    const isIts = ({ reason, work }: ItemRecord): boolean => reason === mergedAs(id) || work?.commit === id;
    return { ...commit, index: [...this.items].find(([, { record }]) => isIts(record))?.[0] };
  }

  private async advance(index: number, outcome: ItemOutcome, kept?: KeptWork): Promise<void> {
    const { ledger, plan } = this.batch;
    const { seq = 0 } = this.items.get(index) ?? {};
    const before = await ledger.read({ index, seq });
    if (!before) return;
    const { record } = advanceItem({ ...before, ...kept }, outcome, itemJobOf(plan, index));
    this.items.set(index, { seq: seq + 1, record: await ledger.write({ index, seq: seq + 1 }, record) });
  }

  private allChecks(): Check[] {
    const { job, items, earlier } = this.batch.plan;
    const own = items.map((_, index) => (this.isMerged(index) ? this.checkOf(index) : undefined));
    return distinctChecks([...own, ...(earlier?.checks ?? []), finalCheckOf(job)]);
  }

  private checkOf(index: number): Check | undefined {
    return verifyOf(this.batch.plan.job, this.batch.plan.items[index]?.fields ?? {});
  }

  private isMerged(index: number): boolean {
    return this.items.get(index)?.record.standing === 'merged';
  }

  private result(problems: string[]): BranchVerdict {
    const statuses: ItemStatus[] = [];
    const repairs: ItemProgress[] = [];
    for (const [index, { seq, record }] of this.items) {
      if (hasEnded(record)) statuses.push(record.standing);
      else if (record.standing === 'repair') repairs.push(progressOf(this.batch.plan, { index, seq }, record));
    }
    return { counts: countsOf(statuses), repairs, problems };
  }
}

export function countsOf(statuses: readonly ItemStatus[]): Counts {
  const counts = { ...NO_ITEMS };
  for (const status of statuses) counts[status] += 1;
  return counts;
}
