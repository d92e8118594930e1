// The checks that a job asks for, and who may change their files.
import { availableParallelism } from 'node:os';
import path from 'node:path';
import type { Check, Failure, Script } from '../../core/item-record';
import type { Job } from '../../core/job';
import { oneLine } from '../../core/text';
import { CheckRunner, type JobCommands } from '../../engines/checks/check-runner';
import { CommitChecker } from '../../engines/checks/commit-check';
import { protectedBy } from '../../engines/checks/protect-patterns';
import type { Work } from '../../platform/git/commits';
import type { Repository } from '../../platform/git/repository';
import { digest } from '../../store/digest';
import { type Fields, placeholdersIn } from './job/placeholders';
import { fillGlob, fillShell, fillText } from './job/template';
import type { BatchPlan } from './ledger';

export const HOOKS = ['pre-commit', 'commit-msg'] as const;

const HOOK_CALLS = {
  'pre-commit': 'hook pre-commit',
  'commit-msg': 'hook commit-msg -- "$message"',
};

/** The hooks find the change staged on its parent, as they would in `git commit`. */
const BEFORE_HOOKS = `set -e
git reset --quiet --soft "$LONGHAUL_PARENT"
message=$(git rev-parse --path-format=absolute --git-path COMMIT_EDITMSG)
printf '%s\\n' "$LONGHAUL_MESSAGE" >"$message"
hook() { git -c core.hooksPath="$LONGHAUL_HOOKS" hook run "$@"; }`;

type Plan = Pick<BatchPlan, 'runId' | 'job' | 'items' | 'skipsHooks'> & { readonly base: string };

export interface FailedCheck {
  readonly check: Check;
  readonly failure: Failure;
}

export function setupOf({ setup }: Job, fields: Fields): Script | undefined {
  return setup === undefined ? undefined : fillShell(setup, fields);
}

export function verifyOf(job: Job, fields: Fields): Check | undefined {
  const { verify, testReport } = job;
  if (verify === undefined) return undefined;
  const report = testReport && fillText(testReport, fields);
  return {
    name: 'verify',
    text: fillText(verify, fields),
    command: fillShell(verify, fields),
    setup: setupOf(job, fields),
    report,
  };
}

/** A setup that names an item does not apply to the whole branch. */
export function finalCheckOf(job: Job): Check | undefined {
  const { finalCheck: text, setup = '' } = job;
  const own = placeholdersIn(setup).length === 0 ? setupOf(job, {}) : undefined;
  return text === undefined ? undefined : { name: 'finalCheck', text, command: fillShell(text, {}), setup: own };
}

export const identityOf = ({ command, setup }: Check): string => digest([command, setup]);

export function distinct(checks: readonly (Check | undefined)[]): Check[] {
  return [...new Map(checks.flatMap((check) => (check ? [[identityOf(check), check] as const] : []))).values()];
}

/** Whether the globs, filled for an item, cover a path from `cwd`. */
export function coveredBy(cwd: string, globs: readonly string[] = [], fields: Fields = {}): (file: string) => boolean {
  const covers = protectedBy(
    cwd,
    globs.map((glob) => fillGlob(glob, fields)),
  );
  return (file) => covers(path.join(cwd, file));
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
    private readonly plan: Plan,
    commands: JobCommands,
    warn: (text: string) => Promise<void>,
  ) {
    const { runId, job, base } = plan;
    const onFlaky = ({ text }: Check): Promise<void> =>
      warn(`The check \`${oneLine(text, 200)}\` is flaky: it both failed and passed on the same files.`);
    this.runner = new CheckRunner(repository, commands, { runId, base, hasInstalls: job.setup === undefined, onFlaky });
    this.checker = new CommitChecker(this.runner, base);
    this.cwd = path.join(repository.layout.top, repository.layout.prefix);
  }

  /** Those of `wanted` that the user has. */
  async hooksOn(
    parent: string,
    message: string,
    fields: Fields,
    wanted: readonly (typeof HOOKS)[number][] = HOOKS,
  ): Promise<Check | undefined> {
    const { folder, names } = await this.repository.hooks(this.plan.skipsHooks ? [] : wanted);
    if (names.length === 0) return undefined;
    const script = [BEFORE_HOOKS, ...names.map((name) => HOOK_CALLS[name])].join('\n');
    const env = { LONGHAUL_PARENT: parent, LONGHAUL_MESSAGE: message, LONGHAUL_HOOKS: folder };
    const name = `The git hook ${names.join(' or ')}`;
    return {
      name,
      text: names.join(' and '),
      command: { script, env },
      setup: setupOf(this.plan.job, fields),
      isHook: true,
    };
  }

  /** An item's own work. It may change the check files that its own globs cover, and keep what other items were allowed. */
  async onWork(
    work: Work,
    checks: readonly Check[],
    fields: Fields,
    { name, key }: { name: string; key: string },
  ): Promise<{ failure?: Failure; log?: string }> {
    const isOwn = coveredBy(this.cwd, this.plan.job.mayEditChecks, fields);
    const changed = new Set(
      this.plan.job.mayEditChecks ? (await this.repository.changes(work)).map((one) => one.path) : [],
    );
    const mayEdit = (file: string): boolean => isOwn(file) || (!changed.has(file) && this.mayAnyEdit(file));
    return this.runner.withCheckout(name, async (checkout) => {
      let log: string | undefined;
      for (const check of checks) {
        const verdict = await this.checker.verdictOn(work.commit, check, { checkout, key, mayEdit });
        if (verdict.failure) return verdict;
        log ??= verdict.log;
      }
      return { log };
    });
  }

  /** Those that fail on a commit, in their order. They run side by side, in checkouts that are named after `key`. */
  async failingOn(commit: string, checks: readonly Check[], key: string): Promise<FailedCheck[]> {
    const lanes = Math.min(checks.length, this.plan.job.concurrency, 2 * availableParallelism());
    const failures = new Map<Check, Failure | undefined>();
    const mayEdit = (file: string): boolean => this.mayAnyEdit(file);
    const runs = Array.from({ length: lanes }, (_, lane) =>
      this.runner.withCheckout(`${key}-${lane}`, async (checkout) => {
        for (const check of checks.filter((__, at) => at % lanes === lane))
          failures.set(check, (await this.checker.verdictOn(commit, check, { checkout, key, mayEdit })).failure);
      }),
    );
    // A lane that went on after the attempt had failed would meet the next attempt in its checkout.
    await Promise.allSettled(runs);
    await Promise.all(runs);
    return checks.flatMap((check) => {
      const failure = failures.get(check);
      return failure ? { check, failure } : [];
    });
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
  async regenerate(
    work: Work,
    conflicts: readonly string[],
    fields: Fields,
  ): Promise<Awaited<ReturnType<CheckRunner['regenerate']>> | undefined> {
    const steps = this.generators().filter(({ makes }) => conflicts.some(makes));
    return steps.length > 0 ? this.runner.regenerate(work, setupOf(this.plan.job, fields), steps) : undefined;
  }

  isGenerated(file: string): boolean {
    return this.generators().some(({ makes }) => makes(file));
  }

  private generators(): { command: Script; makes: (file: string) => boolean }[] {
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
