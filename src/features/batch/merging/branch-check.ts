// At the end, every check holds on the branch. A commit that breaks one is found, and taken off.
import { SessionStore } from '../../../agent/state/session-store';
import type { Counts, ItemStatus } from '../../../core/batch-api';
import { type BranchChecked, type ItemProgress, NO_ITEMS } from '../../../core/batch-state';
import { UserError } from '../../../core/errors';
import { type Check, hasEnded, type ItemRecord } from '../../../core/item-record';
import { advanceItem, type ItemOutcome, mergedAs } from '../../../core/item-transitions';
import { oneLine, some } from '../../../core/text';
import type { LoggedCommit } from '../../../platform/checkouts/repository';
import type { Journal } from '../../../platform/store/journal';
import {
  checksOf,
  distinct,
  type FailedCheck,
  finalCheckOf,
  identityOf,
  type JobChecks,
  verifyOf,
} from '../checks/job-checks';
import { itemJobOf, progressOf } from '../item/steps';
import { itemOf } from '../job/commit-message';
import { type Batch, existingTipOf, isIsolated, type IsolatedBatch, keepWork, moveBranch } from '../state/batches';
import { batchKeys } from '../state/journal-keys';
import { mergeName, placeName } from '../state/ledger';
import { land } from './merge-queue';

interface BranchVerdict extends BranchChecked {
  /** Checks that fail, though no item's commit is at fault. */
  readonly problems: string[];
}

/** `index` is its item's, unless it is someone else's commit. */
type BranchCommit = LoggedCommit & { readonly index?: number };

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
        this.items.set(index, { seq, record: { ...record, answer: undefined, diff: undefined, log: undefined } });
    }

    // Once a commit is off, only the checks that failed are asked again. All are asked when those hold.
    for (let suspects: Set<string> | undefined; ;) {
      const commits = await this.followLedger();
      const tip = commits.at(-1)?.id ?? plan.base;
      if (!suspects && this.repairs().length > 0) return this.result([]);
      const known = await this.journal.read(batchKeys.branchProblems(tip));
      if (known) return this.result(known);
      const asked = this.allChecks().filter((check) => suspects?.has(identityOf(check)) ?? true);
      const failing = await this.checks.failingOn(tip, asked, 'final');
      const problems = await this.takeOffFirstCulprit(failing, commits);
      if (problems && !suspects) return this.result(await this.journal.write(batchKeys.branchProblems(tip), problems));
      suspects = problems ? undefined : new Set(failing.map(({ check }) => identityOf(check)));
    }
  }

  /** Undefined if it found one. Otherwise it gives the failures for which no item is to blame. */
  private async takeOffFirstCulprit(
    failing: readonly FailedCheck[],
    commits: readonly BranchCommit[],
  ): Promise<string[] | undefined> {
    const problems: string[] = [];
    for (const suspect of failing) {
      const failed = await this.checks.confirmed(commits.at(-1)?.id ?? this.batch.plan.base, [suspect], 'final');
      if (!failed) continue;
      const { check, failure } = failed;
      const blame = await this.bisect(failed, commits);
      if (blame?.commit.index !== undefined) {
        const reason = `${blame.failure.reason} The check was \`${oneLine(check.text, 200)}\`.`;
        await this.takeOff(blame.commit, blame.commit.index, { failure: { ...blame.failure, reason }, check });
        return undefined;
      }
      const since = blame ? ` It has since ${blame.commit.id.slice(0, 12)}, which is no item's commit.` : '';
      problems.push(`${failure.reason}${since}\n${failure.log ?? ''}`.trimEnd());
    }
    return problems;
  }

  /** The first commit at which a check fails. One that failed from the start has none: the work is just not finished. */
  private async bisect(
    failed: FailedCheck,
    commits: readonly BranchCommit[],
  ): Promise<{ commit: BranchCommit; failure: FailedCheck['failure'] } | undefined> {
    const { check } = failed;
    const failureOn = (commit: string): Promise<FailedCheck | undefined> =>
      this.checks.firstFailureOn(commit, [check], 'final');
    const owner = commits.findIndex(({ index }) => index !== undefined && this.isCheckOf(index, check));
    if (owner < 0 && (await failureOn(this.batch.plan.base))) return undefined;
    let [good, bad, { failure }] = [Math.max(owner, 0) - 1, commits.length - 1, failed];
    while (bad - good > 1) {
      const middle = Math.floor((good + bad) / 2);
      const found = await failureOn(commits[middle]?.id ?? '');
      if (found) [bad, failure] = [middle, found.failure];
      else good = middle;
    }
    const commit = commits[bad];
    return commit && { commit, failure };
  }

  private async takeOff(
    { id, parent }: LoggedCommit,
    index: number,
    why: Pick<Extract<ItemOutcome, { kind: 'taken_off' }>, 'failure' | 'check'>,
  ): Promise<void> {
    const { plan, ledger, remote, repository } = this.batch;
    if (!remote) await repository.assertMovable(plan.branch);
    const name = placeName(ledger.batchId, index, this.items.get(index)?.record ?? {});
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
      if (index === undefined) throw new UserError(blockedBy(plan.branch, first, commit));
      const landing = await land(batch, this.checks, { index, work: { base: parent, commit: id } }, top);
      if ('commit' in landing) top = landing.commit;
      else {
        const where = 'conflicts' in landing ? `, in ${some(landing.conflicts)}` : '';
        await this.takeOff(commit, index, { failure: { reason: `it built on a commit that broke a check${where}.` } });
      }
    }
    const signed = await repository.signed({ base: first.parent, commit: top });
    await moveBranch(batch, tip, signed.at(-1) ?? top, this.options.term);
    return this.followLedger();
  }

  /** The commits of release 0.1.0 do not name their item. */
  private identified(commit: LoggedCommit): BranchCommit {
    const isOurs = commit.message.includes(`Longhaul-Batch: ${oneLine(this.batch.ledger.batchId)}\n`);
    const byRecord = (): number | undefined =>
      [...this.items].find(
        ([, { record }]) => record.reason === mergedAs(commit.id) || record.work?.commit === commit.id,
      )?.[0];
    return { ...commit, index: itemOf(commit, this.batch.plan.runId) ?? (isOurs ? byRecord() : undefined) };
  }

  private async advance(index: number, outcome: ItemOutcome, kept?: Pick<ItemRecord, 'work' | 'ref'>): Promise<void> {
    const { ledger, plan } = this.batch;
    const { seq = 0 } = this.items.get(index) ?? {};
    const before = await ledger.read({ index, seq });
    if (!before) return;
    const { record } = advanceItem({ ...before, ...kept }, outcome, itemJobOf(plan, index));
    this.items.set(index, { seq: seq + 1, record: await ledger.write({ index, seq: seq + 1 }, record) });
  }

  private allChecks(): Check[] {
    const { job, items, earlier } = this.batch.plan;
    const own = items.map(({ fields }, index) => (this.isMerged(index) ? verifyOf(job, fields) : undefined));
    return distinct([...own, ...(earlier?.checks ?? []), finalCheckOf(job)]);
  }

  private isCheckOf(index: number, check: Check): boolean {
    const { job, items } = this.batch.plan;
    const own = verifyOf(job, items[index]?.fields ?? {});
    return own !== undefined && identityOf(own) === identityOf(check);
  }

  private isMerged(index: number): boolean {
    return this.items.get(index)?.record.standing === 'merged';
  }

  private repairs(): ItemProgress[] {
    return [...this.items].flatMap(([index, { seq, record }]) =>
      record.standing === 'repair'
        ? progressOf(this.batch.plan, { index, seq }, { ...record, standing: 'repair' })
        : [],
    );
  }

  private result(problems: string[]): BranchVerdict {
    const statuses = [...this.items.values()].flatMap(({ record }) => (hasEnded(record) ? record.standing : []));
    return { counts: countsOf(statuses), repairs: this.repairs(), problems };
  }
}

export function countsOf(statuses: readonly ItemStatus[]): Counts {
  const counts = { ...NO_ITEMS };
  for (const status of statuses) counts[status] += 1;
  return counts;
}

function blockedBy(branch: string, culprit: LoggedCommit, foreign: LoggedCommit): string {
  const [bad, theirs] = [culprit, foreign].map(({ id }) => id.slice(0, 12));
  return `The commit ${bad} breaks a check, and must come off ${branch}. Someone else's commit ${theirs} is above it, which Longhaul does not rewrite. Drop ${bad} with \`git rebase\`.`;
}
