// The checks that a job asks for, and who may change their files.
import { availableParallelism } from 'node:os';
import path from 'node:path';
import type { BrokenCheck, Check, Failure, ItemRecord, JobScript } from '../../../core/item-record';
import { type Job, surveyOf } from '../../../core/job';
import { oneLine, some } from '../../../core/text';
import { CheckRunner, type TreeRun } from '../../../engines/checks/check-runner';
import type { JobCommands } from '../../../engines/checks/clean-runs';
import { CommitChecker } from '../../../engines/checks/commit-check';
import { installsDependencies } from '../../../engines/checks/dependencies';
import { type GitHook, HOOKS, hooksCheck } from '../../../engines/checks/git-hooks';
import { protectedBy } from '../../../engines/checks/protect-patterns';
import { type Fields, fillGlob, fillShell, fillText, placeholdersIn } from '../../../engines/templates/template';
import { outsideEnvironment } from '../../../platform/checkouts/installs';
import type { Repository } from '../../../platform/checkouts/repository';
import { digest } from '../../../platform/files/digest';
import { ABSENT, type CommitRange, type TreeChange, type TreeEntry } from '../../../platform/git/commits';
import { BATCH_TRAILER } from '../job/commit-message';
import type { BatchPlan } from '../state/batch-plan';
import type { IsolatedBatch } from '../state/batches';
import { checksName } from '../state/ledger';
import { commandsOf } from './job-commands';
import { silencingFailure } from './silencing';

type CheckedPlan = Pick<BatchPlan, 'runId' | 'job' | 'items' | 'skipsHooks' | 'inherited' | 'rounds'> & {
  readonly base: string;
};

export const GIVE_A_SETUP = 'Give the job a setup that installs them, such as `npm ci`.';

/** `name` is that of the scratch checkout. A failure is remembered only for those who ask under the same `key`. */
interface ItemRun {
  readonly name: string;
  readonly key: string;
  readonly fields: Fields;
}

export interface WorkVerdict {
  readonly failure?: Failure;
  readonly log?: string;
}

export type FailedCheck = Required<BrokenCheck>;
type Regenerated = { work: CommitRange } | { failure: Failure };

export function setupOf({ setup }: Job, fields: Fields): JobScript | undefined {
  return setup === undefined ? undefined : fillShell(setup, fields);
}

export function verifyOf(job: Job, fields: Fields): Check | undefined {
  const { verify, testReport } = job;
  if (verify === undefined) return undefined;
  return {
    name: 'verify',
    text: fillText(verify, fields),
    command: fillShell(verify, fields),
    setup: setupOf(job, fields),
    report: testReport && fillText(testReport, fields),
  };
}

/** A setup that names an item does not apply to the whole branch. */
export function commonSetupOf(job: Job): JobScript | undefined {
  return placeholdersIn(job.setup ?? '').length === 0 ? setupOf(job, {}) : undefined;
}

export function finalCheckOf(job: Job): Check | undefined {
  const { finalCheck: text } = job;
  if (text === undefined) return undefined;
  return { name: 'finalCheck', text, command: fillShell(text, {}), setup: commonSetupOf(job) };
}

export const checkIdOf = ({ command, setup }: Check): string => digest([command, setup]);

export function distinctChecks(checks: readonly (Check | undefined)[]): Check[] {
  return [...new Map(checks.flatMap((check) => (check ? [[checkIdOf(check), check] as const] : []))).values()];
}

/** Whether the globs, filled for an item, cover a path from `cwd`. */
export function coveredBy(cwd: string, globs: readonly string[] = [], fields: Fields = {}): (file: string) => boolean {
  const filled = globs.map((glob) => fillGlob(glob, fields));
  const covers = protectedBy(cwd, filled);
  return (file) => covers(path.join(cwd, file));
}

export function checksOf(batch: IsolatedBatch, signal: AbortSignal): JobChecks {
  const { repository, plan, ledger } = batch;
  const commands = commandsOf(batch, checksName(ledger.batchId), signal);
  return new JobChecks(repository, plan, commands, (text) => ledger.warn(text));
}

/** Runs a job's checks on commits. */
export class JobChecks {
  readonly runner: CheckRunner;
  readonly checker: CommitChecker;
  /** The user's folder, from which globs start. */
  readonly cwd: string;
  private editors: ((file: string) => boolean)[] | undefined;
  private readonly editable = new Map<string, boolean>();

  constructor(
    private readonly repository: Repository,
    private readonly plan: CheckedPlan,
    commands: JobCommands,
    warn: (text: string) => Promise<void>,
  ) {
    const { runId, job, base } = plan;
    const onFlaky = ({ text }: Check): Promise<void> =>
      warn(`The check \`${oneLine(text, 200)}\` is flaky: it both failed and passed on the same files.`);
    this.runner = new CheckRunner(repository, commands, { runId, base, hasInstalls: job.setup === undefined, onFlaky });
    this.checker = new CommitChecker(this.runner, base, plan.inherited);
    this.cwd = path.join(repository.layout.top, repository.layout.prefix);
  }

  /** The user's git hooks as a check, if there are any. */
  async hooksOn(parent: string, message: string, fields: Fields, only?: GitHook): Promise<Check | undefined> {
    const wanted = this.plan.skipsHooks ? [] : only ? [only] : HOOKS;
    const check = await hooksCheck(this.repository, wanted, { parent, message });
    return check && { ...check, setup: setupOf(this.plan.job, fields) };
  }

  /** An item's files as the commit that is to be merged, and what its checks say of that. */
  async onItem(
    captured: CommitRange,
    unstaged: readonly string[],
    { repair, alsoPasses = [] }: ItemRecord,
    message: string,
    run: ItemRun,
  ): Promise<WorkVerdict & { work?: CommitRange }> {
    const { fields } = run;
    const own = await this.withoutByProducts(captured, unstaged, run);
    const made = (await this.regenerate(own, repair?.conflicts ?? [], fields)) ?? { work: own };
    if ('failure' in made) return made;
    const hooks = made.work.commit === own.base ? undefined : await this.hooksOn(own.base, message, fields);
    const work = hooks ? await this.afterHooks(made.work, hooks, run) : made.work;
    const checks = distinctChecks([verifyOf(this.plan.job, fields), ...alsoPasses, hooks]);
    return { work, ...(await this.onWork(work, checks, run)) };
  }

  /** The work with what the user's hooks stage, as a formatter does. */
  private async afterHooks(work: CommitRange, hooks: Check, { name, key }: ItemRun): Promise<CommitRange> {
    const { runner, repository } = this;
    const ran = await runner.withCheckout(name, (checkout) => runner.run(hooks, work.commit, { checkout, key }));
    const versions = ran.staged?.map(({ path: file, after }) => ({ path: file, ...after })) ?? [];
    return versions.length > 0 ? repository.amend(work, versions) : work;
  }

  /** An agent runs the check too. What that writes in a clean tree is not its work, unless it has added it to git. */
  private async withoutByProducts(work: CommitRange, unstaged: readonly string[], run: ItemRun): Promise<CommitRange> {
    const { name, key, fields } = run;
    const { runner, repository } = this;
    const verify = verifyOf(this.plan.job, fields);
    if (!verify || unstaged.length === 0) return work;
    const madeBy = ({ byProducts = [] }: TreeRun): string[] =>
      unstaged.filter((file) => byProducts.some((made) => `${file}/`.startsWith(`${made}/`)));
    const absent = (file: string): TreeEntry => ({ path: file, mode: ABSENT, id: '0'.repeat(work.base.length) });
    const without = async (files: readonly string[]): Promise<CommitRange> =>
      files.length > 0 ? repository.amend(work, files.map(absent)) : work;
    return runner.withCheckout(name, async (checkout) => {
      const baseline = await this.checker.baseline(verify, { checkout });
      const known = madeBy(baseline);
      const rest = await without(known);
      if (baseline.failure === undefined) return rest;
      // A check that failed may not have come to write anything. A formatter rewrites files too, but makes none.
      const { rewritten = [] } = await runner.run(verify, rest.commit, { checkout, key, watched: unstaged });
      if (rewritten.length === 0) return rest;
      const trial = await without([...known, ...rewritten]);
      return without([...known, ...madeBy(await runner.run(verify, trial.commit, { checkout, key, watched: [] }))]);
    });
  }

  /** An item's own work. It may change the check files that its own globs cover, and keep what other items were allowed. */
  private async onWork(
    work: CommitRange,
    checks: readonly Check[],
    { name, key, fields }: ItemRun,
  ): Promise<WorkVerdict> {
    const { job } = this.plan;
    const lists = await this.outdatingInstalls(work);
    if (lists.length > 0) {
      const reason = `It changed dependencies in ${some(lists)}, and can be checked only with those that you have installed. ${GIVE_A_SETUP}`;
      return { failure: { reason, log: 'If the task needs that change, keep it and say so. Otherwise undo it.' } };
    }
    const isOwn = coveredBy(this.cwd, job.mayEditChecks, fields);
    const changes = await this.repository.changes(work);
    const silencing = await silencingFailure(this.repository, this.plan, { base: work.base, changes, mayEdit: isOwn });
    if (silencing) return { failure: silencing };
    const changed = new Set(changes.map((one) => one.path));
    const mayEdit = (file: string): boolean => isOwn(file) || (!changed.has(file) && this.mayAnyEdit(file));
    const sinceTip = new CommitChecker(this.runner, work.base);
    const touched = (await sinceTip.checkFilesChangedIn(work.commit)).filter((file) => !isOwn(file));

    // The other item's check would take this for that item's own, allowed change.
    const others = placeholdersIn(job.verify ?? '').length > 0 ? touched.filter((file) => this.mayAnyEdit(file)) : [];
    if (others.length > 0)
      return { failure: { reason: `It changed ${some(others)}, which mayEditChecks leaves to another item.` } };
    // A test that an earlier item has added or changed is guarded too.
    const earlier = touched.length > 0 ? await this.checker.checkFilesChangedIn(work.base) : [];
    const checkers = touched.some((file) => earlier.includes(file)) ? [this.checker, sinceTip] : [this.checker];

    return this.runner.withCheckout(name, async (checkout) => {
      let log: string | undefined;
      for (const check of checks) {
        for (const checker of checkers) {
          const verdict = await checker.verdictOn(work.commit, check, { checkout, key, mayEdit });
          if (verdict.failure) return verdict;
          log ??= verdict.log;
        }
      }
      return { log };
    });
  }

  /** The files by whose change the checks would pass or fail with an install that is not the commit's. */
  async outdatingInstalls({ base, commit }: CommitRange): Promise<string[]> {
    const { setup, verify, finalCheck } = this.plan.job;
    const { pool, layout } = this.repository;
    if (
      setup !== undefined ||
      [verify, finalCheck, surveyOf(this.plan.job)?.survey].every((check) => !check || installsDependencies(check))
    )
      return [];
    if ((await pool.installs()).length === 0 && !outsideEnvironment(layout.env, layout.top)) return [];
    return new CommitChecker(this.runner, base).dependencyFilesChangedIn(commit);
  }

  /** The changes of items, up to `tip`, to check files that were there before and that no item was allowed to change. */
  async unallowedChangesUpTo(tip: string): Promise<TreeChange[]> {
    const { repository, plan } = this;
    const files = new Set((await this.checker.checkFilesChangedIn(tip)).filter((file) => !this.mayAnyEdit(file)));
    if (files.size === 0) return [];
    for (const { id, parent, message } of await repository.log({ base: plan.base, commit: tip })) {
      if (message.includes(`\n${BATCH_TRAILER}`)) continue;
      for (const change of await repository.changes({ base: parent, commit: id })) files.delete(change.path);
    }
    return (await this.checker.changesUpTo(tip)).filter((one) => files.has(one.path) && one.before.mode !== ABSENT);
  }

  /** Those that fail on a commit, in their order. They run side by side, in checkouts that are named after `key`. */
  async failingOn(commit: string, checks: readonly Check[], key: string): Promise<FailedCheck[]> {
    const lanes = Math.min(checks.length, this.plan.job.concurrency, 2 * availableParallelism());
    const failing: (FailedCheck | undefined)[] = [];
    const mayEdit = (file: string): boolean => this.mayAnyEdit(file);
    const runs = Array.from({ length: lanes }, (_, lane) =>
      this.runner.withCheckout(`${key}-${lane}`, async (checkout) => {
        for (const [at, check] of checks.entries()) {
          if (at % lanes !== lane) continue;
          const { failure } = await this.checker.verdictOn(commit, check, { checkout, key, mayEdit });
          failing[at] = failure && { check, failure };
        }
      }),
    );
    // A lane that went on after the attempt had failed would meet the next attempt in its checkout.
    await Promise.allSettled(runs);
    await Promise.all(runs);
    return failing.filter((one) => one !== undefined);
  }

  /** The first of `failing` that fails again, by itself. Each of these has passed before, so it may only be flaky. */
  async confirmed(commit: string, failing: readonly FailedCheck[], key: string): Promise<FailedCheck | undefined> {
    for (const { check } of failing) {
      const [again] = await this.failingOn(commit, [check], `${key}-again`);
      if (again) return again;
    }
    return undefined;
  }

  async firstFailureOn(commit: string, checks: readonly Check[], key: string): Promise<FailedCheck | undefined> {
    return this.confirmed(commit, await this.failingOn(commit, checks, key), key);
  }

  /** Makes again the generated files among `conflicts`. Undefined if the job says how for none of them. */
  async regenerate(work: CommitRange, conflicts: readonly string[], fields: Fields): Promise<Regenerated | undefined> {
    const steps = this.generators().filter(({ makes }) => conflicts.some(makes));
    return steps.length > 0 ? this.runner.regenerate(work, setupOf(this.plan.job, fields), steps) : undefined;
  }

  isGenerated(file: string): boolean {
    return this.generators().some(({ makes }) => makes(file));
  }

  private generators(): { command: JobScript; makes: (file: string) => boolean }[] {
    return Object.entries(this.plan.job.regenerate ?? {}).map(([glob, script]) => ({
      command: fillShell(script, {}),
      makes: coveredBy(this.cwd, [glob]),
    }));
  }

  mayAnyEdit(file: string): boolean {
    const { job, items } = this.plan;
    const globs = job.mayEditChecks ?? [];
    const differing = globs.some((glob) => placeholdersIn(glob).length > 0) ? items : items.slice(0, 1);
    this.editors ??= differing.map(({ fields }) => coveredBy(this.cwd, globs, fields));
    const isEditable = this.editable.get(file) ?? this.editors.some((covers) => covers(file));
    this.editable.set(file, isEditable);
    return isEditable;
  }
}
