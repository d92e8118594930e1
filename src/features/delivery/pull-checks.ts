// Puts some of a branch's commits on another commit, and says whether they hold there by themselves.
import type { Check, Failure } from '../../core/item-record';
import { surveyOf } from '../../core/job';
import { some } from '../../core/text';
import type { CommitRange } from '../../platform/git/commits';
import { surveyObjection } from '../batch/campaign/verdict';
import { distinctChecks, finalCheckOf, JobChecks, verifyOf } from '../batch/checks/job-checks';
import { commandsOf } from '../batch/checks/job-commands';
import { land } from '../batch/merging/merge-queue';
import { checksName } from '../batch/state/ledger';
import type { CommitSource } from './branch-commits';
import type { DeliveredBranch, Pull } from './delivery';
import type { DeliveredCommit } from './delivery-store';

export type Applied = { readonly commit: string } | { readonly conflicts: readonly string[] };

/** `checks` are the commands that it passed. */
export type PullVerdict = { readonly commit: string; readonly checks: string[] } | { readonly failure: Failure };

/** The checks of one pull request's items. */
export class PullChecks {
  private constructor(
    private readonly branch: DeliveredBranch,
    private readonly sources: readonly CommitSource[],
    /** A failure is remembered only under the same key. */
    private readonly key: string,
    private readonly signal: AbortSignal,
    /** The batch's branch, if the pull request is all of that. */
    private readonly whole?: CommitRange,
  ) {}

  static async of(
    branch: DeliveredBranch,
    commits: readonly DeliveredCommit[],
    signal: AbortSignal,
    whole?: CommitRange,
  ): Promise<PullChecks> {
    const key = `deliver-${commits[0]?.id.slice(0, 12)}-${branch.runId}`;
    return new PullChecks(branch, await branch.sources.allOf(commits), key, signal, whole);
  }

  static ofPull({ delivery, planned: { commits }, signal }: Pull): Promise<PullChecks> {
    const { pulls, earlier, start } = delivery.plan;
    const whole = { base: start, commit: commits.at(-1)?.id ?? start };
    return PullChecks.of(delivery, commits, signal, pulls.length === 1 && earlier.length === 0 ? whole : undefined);
  }

  /** One on another. A commit whose change is there already is left out, and generated files are made again. */
  async apply(commits: readonly DeliveredCommit[], onto: string): Promise<Applied> {
    const { batch } = this.branch;
    let top = onto;
    for (const { id, parent, message, source } of commits) {
      const work = { base: parent, commit: id };
      let landing = await batch.repository.land(work, top, message);
      if ('conflicts' in landing && batch.plan.job.regenerate) {
        const index = source?.batchId === batch.ledger.batchId ? source.index : 0;
        landing = await land(batch, this.against(onto), { index, work }, top);
        if ('commit' in landing)
          landing = await batch.repository.land({ base: top, commit: landing.commit }, top, message);
      }
      if ('conflicts' in landing) return { conflicts: landing.conflicts };
      if ('commit' in landing) top = landing.commit;
    }
    return { commit: top };
  }

  private async verdictOn(work: CommitRange): Promise<PullVerdict> {
    const { base, commit } = work;
    const checks = await this.checksOn(base);
    const failed = await this.against(base).firstFailureOn(commit, checks, this.key);
    const { batch } = this.branch;
    const failure = failed?.failure ?? (await surveyObjection(batch, work, this.signal));
    this.signal.throwIfAborted();
    const survey = surveyOf(batch.plan.job)?.survey;
    const passed = [...checks.map(({ text }) => text), ...(survey ? [`${survey} (no new findings)`] : [])];
    return failure ? { failure } : { commit, checks: passed };
  }

  /** The commit is `onto` itself if that has all their changes. */
  async trial(commits: readonly DeliveredCommit[], onto: string): Promise<PullVerdict> {
    const applied = await this.apply(commits, onto);
    if ('conflicts' in applied) return { failure: { reason: `It conflicts in ${some(applied.conflicts)}.` } };
    return applied.commit === onto ? { commit: onto, checks: [] } : this.verdictOn({ base: onto, ...applied });
  }

  async checksOn(base: string): Promise<Check[]> {
    const final = finalCheckOf(this.branch.batch.plan.job);
    return distinctChecks([
      ...this.sources.map(({ job, item }) => verifyOf(job, item.fields)),
      final && (await this.answersFor(final, base)) ? final : undefined,
    ]);
  }

  /** A final check that only the whole job has made pass can be asked of that, but of no part of it. */
  private async answersFor(final: Check, base: string): Promise<boolean> {
    const { whole } = this;
    const passes = async (commit: string, since = commit): Promise<boolean> =>
      (await this.against(since).failingOn(commit, [final], this.key)).length === 0;
    if (await passes(base)) return true;
    return whole !== undefined && !(await passes(whole.base)) && passes(whole.commit, whole.base);
  }

  private against(base: string): JobChecks {
    const { batch } = this.branch;
    const { repository, plan, ledger } = batch;
    const items = this.sources.map(({ item }) => item);
    const commands = commandsOf(batch, checksName(ledger.batchId), this.signal);
    return new JobChecks(repository, { ...plan, items, base, inherited: undefined }, commands, (text) =>
      ledger.warn(text),
    );
  }
}
