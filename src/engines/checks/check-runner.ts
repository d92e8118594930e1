import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import { Superseded } from '../../core/errors';
import type { Check, Failure, JobScript } from '../../core/item-record';
import type { Checkout } from '../../platform/checkouts/checkout';
import type { Repository } from '../../platform/checkouts/repository';
import { digest } from '../../platform/files/digest';
import { inTurn } from '../../platform/files/in-turn';
import { absolutePath, isInside } from '../../platform/files/paths';
import { nameOf, statOf } from '../../platform/files/raw-names';
import type { TreeChange, TreeEntry, CommitRange } from '../../platform/git/commits';
import { claimKey, resultKey } from '../../platform/store/journal';
import { CleanRuns, type CommandOutcome, type JobCommands, type PrepareRequest } from './clean-runs';
import { copyHooks } from './git-hooks';
import { readTests, removeReport } from './test-report';
import type { CheckRun } from './verdict';

export interface TreeRun extends CheckRun {
  /** The failure is that of the setup, and the check was not run. */
  readonly isSetupAtFault?: true;
  /** On the tree from before any work, or if files are watched: what the check added that git does not ignore. */
  readonly byProducts?: readonly string[];
  /** The watched files that it wrote. */
  readonly rewritten?: readonly string[];
  /** What git hooks that passed have staged. */
  readonly staged?: readonly TreeChange[];
}

export interface TreeRunOptions {
  /** A scratch checkout that nothing else uses meanwhile. */
  readonly checkout: Checkout;
  /** A pass holds for good. A failure holds only for those who ask under the same key. */
  readonly key: string;
  readonly watched?: readonly string[];
}

/** The records of checks in a batch's journal. The names are stored, so none of them may change. */
const checkKeys = {
  /** `id` stands for a tree and a command. */
  passed: (id: string) => resultKey<TreeRun>(id),
  hasFailed: (id: string) => claimKey<true>(id),
  failure: (user: string) => resultKey<TreeRun>(user),
  reportsTests: (runId: string, { name }: Check) => claimKey<true>(`${digest([runId, name])}-reports`),
};

/**
 * A check is a function of a tree. It runs on a clean checkout, what it writes is thrown away, and its result is kept by
 * tree and command. A worker that takes over attaches to a run that is under way, and starts a lost one again.
 */
export class CheckRunner {
  private readonly runs: CleanRuns;

  constructor(
    readonly repository: Repository,
    private readonly commands: JobCommands,
    private readonly scope: {
      /** Keeps apart the results of two batches. */
      readonly runId: string;
      /** The commit from before any work. */
      readonly base: string;
      /** The checkouts get the user's installs, since the job has no `setup`. */
      readonly hasInstalls: boolean;
      readonly onFlaky: (check: Check) => Promise<void>;
    },
  ) {
    this.runs = new CleanRuns(commands, scope);
  }

  async run(check: Check, commit: string, { checkout, key, watched }: TreeRunOptions): Promise<TreeRun> {
    const { journal } = this.commands;
    const { command, setup, report } = check;
    const id = digest([this.scope.runId, await this.repository.treeOf(commit), command, setup, report]);
    const user = `${id}-${digest(key)}`;
    const recorded = async (): Promise<TreeRun | undefined> =>
      (await journal.read(checkKeys.passed(id))) ?? journal.read(checkKeys.failure(user));
    const assertDue = async (): Promise<void> => {
      if (await recorded()) throw new Superseded();
    };
    return inTurn(id, async () => {
      const known = await recorded();
      if (known) return known;
      const run = await this.execute(check, { checkout, commit, setup, user, assertDue }, watched);
      const hasFailed = run.failure !== undefined || run.tests?.some(({ status }) => status === 'failed');
      if (run.tests && !(await this.reportsTests(check)))
        await journal.write(checkKeys.reportsTests(this.scope.runId, check), true);
      if (hasFailed) await journal.write(checkKeys.hasFailed(id), true);
      else if (await journal.exists(checkKeys.hasFailed(id))) await this.scope.onFlaky(check);
      return journal.write(hasFailed ? checkKeys.failure(user) : checkKeys.passed(id), run);
    });
  }

  /**
   * Runs a command whose result is too large for the journal. `read` takes it from the output, or from the file `report`,
   * while the checkout is as the command left it.
   */
  async observe<T>(
    { command, setup, report }: Pick<Check, 'command' | 'setup' | 'report'>,
    place: Pick<PrepareRequest, 'checkout' | 'commit' | 'user'>,
    read: (outcome: CommandOutcome, report: string | undefined) => Promise<T>,
  ): Promise<{ read: T | Failure; outputFile?: string }> {
    const { checkout } = place;
    const request = { ...place, setup, assertDue: async () => undefined };
    let file: string | undefined;
    const ran = await this.runs.runUntilKnown(request, async (use) => {
      const { outcome, report: named } = await this.runs.runCheck(request, use, { command, report }, async (old) => {
        // One that was committed would pass for the new one. What is outside the checkout and the sandbox's /tmp is the user's.
        const stale = old && absolutePath(checkout.cwd, old);
        if (stale && (old !== report || (await isInside([checkout.root], checkout.cwd, stale))))
          await fs.rm(stale, { force: true });
        return {};
      });
      file = named && absolutePath(checkout.cwd, named);
      return outcome;
    });
    if (ran && !ran.isSetup) return { read: await read(ran, file), outputFile: ran.outputFile };
    return { read: { reason: `setup ${ran?.failure}.`, log: ran?.log } };
  }

  /** Whether checks of this name are known to. A run that reports none may then have lost them. */
  async reportsTests(check: Check): Promise<boolean> {
    return check.report !== undefined || this.commands.journal.exists(checkKeys.reportsTests(this.scope.runId, check));
  }

  /** Resets a checkout to `commit`, and runs `setup` there. What that leaves running stays until `end`. */
  async prepare(request: PrepareRequest): Promise<Failure | undefined> {
    const ran = await this.runs.runUntilKnown(request, async () => undefined);
    return ran?.failure === undefined ? undefined : { reason: `setup ${ran.failure}.`, log: ran.log };
  }

  /** Makes the generated files of `work` again, from the versions of its base. `steps` has the commands, and their files. */
  async regenerate(
    work: CommitRange,
    setup: JobScript | undefined,
    steps: readonly { readonly command: JobScript; readonly makes: (file: string) => boolean }[],
  ): Promise<{ work: CommitRange } | { failure: Failure }> {
    const { repository, commands, scope } = this;
    const generatedIn = async (one: CommitRange, side: 'before' | 'after'): Promise<TreeEntry[]> =>
      (await repository.changes(one))
        .filter((change) => steps.some(({ makes }) => makes(change.path)))
        .map((change) => ({ path: change.path, ...change[side] }));
    const rest = await repository.amend(work, await generatedIn(work, 'before'));
    return this.withCheckout(`regenerate-${randomUUID()}`, async (checkout) => {
      // The setup comes first, since `npm ci` and its like refuse a manifest that does not match its lock file.
      const request = { checkout, commit: work.base, setup, user: 'regenerate', assertDue: async () => undefined };
      let prepared: string | undefined;
      const ran = await this.runs.runUntilKnown(request, async ({ generation }) => {
        prepared = setup ? await checkout.markPrepared() : work.base;
        await checkout.overlay(rest, prepared);
        for (const [at, { command }] of steps.entries()) {
          const step = await commands.run(`${generation}-${at}`, command, { checkout, hasInstalls: scope.hasInstalls });
          if (step.failure !== undefined) return step;
        }
        return undefined;
      });
      if (ran) return { failure: { reason: `${ran.isSetup ? 'setup' : 'regenerate'} ${ran.failure}.`, log: ran.log } };
      const made = await generatedIn((await checkout.capture(prepared)).work, 'after');
      return { work: await repository.amend(rest, made) };
    });
  }

  /** Ends what was left running in a checkout. */
  end(checkout: Checkout): Promise<void> {
    return this.runs.end(checkout);
  }

  /** Lends a scratch checkout. If `work` is cut short it stays as it is, for the next attempt to find under its name. */
  async withCheckout<T>(name: string, work: (checkout: Checkout) => Promise<T>): Promise<T> {
    const checkout = this.repository.scratchCheckout(name);
    try {
      const result = await work(checkout);
      if (await checkout.noted('start')) await checkout.alone(() => this.end(checkout).then(() => checkout.release()));
      return result;
    } finally {
      this.repository.pool.setAside(checkout.folder);
    }
  }

  private async execute(check: Check, request: PrepareRequest, watched?: readonly string[]): Promise<TreeRun> {
    const { checkout, commit, setup } = request;
    const listsWrites = commit === this.scope.base || watched !== undefined;
    let found: Partial<TreeRun> | undefined;
    const ran = await this.runs.runUntilKnown(request, async (use) => {
      found = undefined;
      const run = await this.runs.runCheck(request, use, check, async (report) => {
        if (!setup && !use.isMessy) await checkout.restorePoint.markOnce({ isWhole: false });
        await removeReport(report, checkout.cwd);
        if (setup) await checkout.restorePoint.markOnce({ isWhole: true });
        if (check.hooks) await copyHooks(check.hooks, checkout.root);
        return {
          leftBySetup: setup && listsWrites ? await checkout.leftovers() : [],
          before: setup && check.hooks ? await checkout.markPrepared() : undefined,
          readyAt: watched && (await checkout.now()),
        };
      });
      const { outcome, report, leftBySetup = [], before, readyAt = 0 } = run;
      if (outcome.lost || !(await checkout.isOpen())) return outcome;
      const secrets = await this.commands.secrets.known([], checkout.cwd);
      const tests = await readTests({ outputFile: outcome.outputFile, report, cwd: checkout.cwd, secrets });
      const added = listsWrites ? await checkout.leftovers() : undefined;
      found = {
        tests,
        byProducts: added?.filter((file) => !leftBySetup.includes(file)),
        rewritten: watched?.filter((file) => (statOf(checkout.cwd, nameOf(file))?.ctimeMs ?? 0) > readyAt),
        staged: check.hooks && outcome.failure === undefined ? await this.stagedIn(checkout, before) : undefined,
      };
      return outcome;
    });
    const { failure, code, log = '' } = ran ?? {};
    if (ran?.isSetup) return { failure, code, log, isSetupAtFault: true };
    return { failure, code, log, ...found };
  }

  private async stagedIn(checkout: Checkout, before: string | undefined): Promise<TreeChange[]> {
    const { work, unstaged } = await checkout.capture(before);
    return (await this.repository.changes(work)).filter(({ path }) => !unstaged.includes(path));
  }
}
