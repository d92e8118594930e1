// All that is settled about a job before its first request. A dry run does the same, and keeps none of it.
import fs from 'node:fs/promises';
import path from 'node:path';
import { assertRunsNoProgram, checkpointsOf, repositoryAt } from '../../../agent/session/host';
import type { SessionStore } from '../../../agent/state/session-store';
import { howItEnded } from '../../../agent/tools/result-texts';
import { messageOf, UserError } from '../../../core/errors';
import { type Job, surveyOf } from '../../../core/job';
import { some } from '../../../core/text';
import { compileSchema } from '../../../engines/checks/answer-schema';
import { HOOKS } from '../../../engines/checks/git-hooks';
import type { Finding } from '../../../engines/survey/findings';
import type { Repository } from '../../../platform/checkouts/repository';
import { stderrKey } from '../../../platform/commands/command-runner';
import { digest } from '../../../platform/files/digest';
import { removeLargeTree } from '../../../platform/files/file-programs';
import type { Storage } from '../../../platform/store/storage';
import { firstRound } from '../campaign/rounds';
import { Surveys } from '../campaign/surveys';
import { GIVE_A_SETUP, JobChecks } from '../checks/job-checks';
import { type CommandHost, type Confinement, JobCommandRunner } from '../checks/job-commands';
import { messageFor } from '../job/commit-message';
import type { PlannedItem } from '../job/order';
import { planItems } from '../job/plan';
import { LIST_TOO_LONG, MAX_LIST_BYTES } from '../job/sources';
import type { BatchPlan } from '../state/batch-plan';
import type { BatchRun, CheckedOutClone } from '../state/clones';
import { sampleOfCommit, sampleOfFolder, tryHooks, tryJob } from './preflight';
import type { Retry } from './retry';

const STDERR_CHARS = 2000;
const LISTING_TIMEOUT_MS = 600_000;

/** Refuses a job whose pull requests could not be opened. */
export type AssertDeliverable = (job: Job, repository: Repository) => Promise<void>;

export interface JobSubmission extends BatchRun, Pick<BatchPlan, 'skipsHooks'> {
  readonly host: CommandHost & Partial<Pick<Storage, 'cipher'>>;
  /** For the commands that are tried. */
  readonly store: SessionStore;
  readonly job: Job;
  readonly confinement: Confinement;
  /** The folder that the job was started in. */
  readonly root: string;
  /** With a `repo`. */
  readonly clone?: CheckedOutClone;
  readonly retry?: Retry;
  readonly assertDeliverable?: AssertDeliverable;
  /** Unlike in a dry run, items will follow. */
  readonly isForReal?: boolean;
  readonly signal: AbortSignal;
}

export type AcceptedJob = Pick<
  BatchPlan,
  'items' | 'branch' | 'base' | 'baseRef' | 'skipsHooks' | 'inherited' | 'rounds'
> & {
  /** Of a survey, by item. */
  readonly findings?: readonly (readonly Finding[])[];
  readonly warnings: string[];
  readonly originalTree?: string;
};

/** Throws a UserError for a job that cannot work. */
export async function acceptJob(submission: JobSubmission): Promise<AcceptedJob> {
  const { host, store, job, confinement, root, batchId, clone, signal } = submission;
  for (const { outputSchema } of job.stages ?? [job]) if (outputSchema) await compileSchema(outputSchema);
  const commands = new JobCommandRunner(host, store, confinement, signal);
  if (job.isolation === 'none') return acceptInPlace(submission, commands);

  const repository = clone?.repository ?? (await repositoryAt(host, { ...confinement, root }, batchId));
  return acceptIsolated(submission, commands, repository).catch(async (error: unknown) => {
    if (error instanceof UserError || isCancellation(signal)) await commands.end().then(() => repository.pool.remove());
    throw error;
  });
}

async function acceptInPlace(submission: JobSubmission, commands: JobCommandRunner): Promise<AcceptedJob> {
  const { store, job, root, signal } = submission;
  const items = await itemsOf(submission, commands, root);
  const folder = path.join(store.folder, 'sample');
  const warnings = await tryJob(job, items, sampleOfFolder(root, folder, commands)).finally(() =>
    commands.end('sample-').then(() => removeLargeTree(folder)),
  );
  const isGuarded = (job.verify ?? job.finalCheck) !== undefined && !job.mayEditChecks?.includes('**');
  const checkpoints = isGuarded ? await checkpointsOf(submission.host, submission.store.folder, root) : undefined;
  return { items, branch: null, originalTree: await checkpoints?.take(signal).catch(noSnapshot), warnings };
}

async function acceptIsolated(
  submission: JobSubmission,
  commands: JobCommandRunner,
  repository: Repository,
): Promise<AcceptedJob> {
  const { job, root, runId, batchId, clone, retry, skipsHooks } = submission;
  if (!clone) await assertTrustedEnough(submission, repository);
  const branch = retry?.plan.branch ?? job.branch ?? `longhaul/batch-${digest(runId).slice(0, 8)}`;
  const tip = await (clone?.remote ?? repository).tipOf(branch);
  if (tip && !retry)
    throw new UserError(`The branch ${branch} exists. Name another, or add to it with \`batch --retry\`.`);
  if (!clone) await repository.assertMovable(branch);
  const base = tip ?? clone?.base ?? (await repository.commitOf(job.base ?? 'HEAD'));
  if (!base) throw new UserError(`base: the repository has no branch, tag or commit ${job.base}.`);
  const isHead = job.base === undefined || job.base === 'HEAD';
  const isUsersHead = isHead && !clone && !retry;
  const baseRef = isUsersHead ? await repository.currentBranch() : retry ? retry.plan.baseRef : (job.base ?? 'HEAD');
  await repository.assertCanSign(base);
  if (job.deliver) await submission.assertDeliverable?.(job, repository);

  const warnings: string[] = [];
  const uncommitted = isUsersHead ? await repository.uncommittedPaths() : [];
  if (uncommitted.length > 0)
    warnings.push(`The items start from the last commit, without your uncommitted changes to ${some(uncommitted)}.`);
  // The user's folder may be on another branch, with other files.
  const readsFiles = 'glob' in job.items || 'command' in job.items;
  const listed = readsFiles && !isHead && !clone ? repository.scratchCheckout('listing') : undefined;
  await listed?.reset(base, { hasInstalls: job.setup === undefined });
  const given = surveyOf(job) ? [] : await itemsOf(submission, commands, listed?.cwd ?? root);
  await listed?.release();

  const warn = async (text: string): Promise<void> => void warnings.push(text);
  const earlierBase = retry?.plan.base && (await repository.commitOf(retry.plan.base));
  const earlier = earlierBase && new JobChecks(repository, { ...retry.plan, base: earlierBase }, commands, warn);
  const inherited = earlier ? await earlier.unallowedChangesUpTo(base) : undefined;
  const unsurveyed = { runId, job, items: given, base, skipsHooks, inherited };
  const early = new JobChecks(repository, unsurveyed, commands, warn);
  const lists = clone ? [] : await early.outdatingInstalls({ base: await repository.head(), commit: base });
  if (lists.length > 0)
    throw new UserError(
      `The batch starts with other dependencies than you have checked out and installed, in ${some(lists)}. ${GIVE_A_SETUP}`,
    );
  const survey = surveyOf(job);
  const surveys = survey && new Surveys(survey, unsurveyed, early.runner, commands, submission.host.cipher);
  const surveyed = surveys && (await firstRound(job, await surveys.of(base), base));
  const plan = { ...unsurveyed, ...surveyed };
  const { items } = plan;
  const checks = new JobChecks(repository, plan, commands, warn);
  const sample = sampleOfCommit(repository, checks, base);
  const trial = tryJob(job, items, sample);
  // The trial has a checkout of its own, which then serves an item too.
  const spares = submission.isForReal ? Math.min(job.concurrency, items.length - 1) : 0;
  repository.stockPoolDuring(trial, spares, base, { hasInstalls: job.setup === undefined });
  warnings.push(...(await trial));
  if (items[0]) warnings.push(...(await tryHooks(checks, base, messageFor(plan, batchId, 0), items[0], sample)));
  if (skipsHooks && (await repository.hooks(HOOKS)).names.length > 0)
    warnings.push('Your git hooks are not run, since the session that started this batch gave it no command to run.');
  return { items, branch, base, baseRef, skipsHooks, inherited, warnings, ...surveyed };
}

/** In the sandbox, a repository's hooks can do no more than its tests, and need no trust. */
async function assertTrustedEnough({ confinement, skipsHooks }: JobSubmission, repository: Repository): Promise<void> {
  if (confinement.policy.isTrusted) return;
  const { folder, names, isGlobal } = await repository.hooks(confinement.isSandboxed || skipsHooks ? [] : HOOKS);
  await assertRunsNoProgram(repository, isGlobal ? undefined : names.map((name) => path.join(folder, name))[0]);
}

function itemsOf(submission: JobSubmission, commands: JobCommandRunner, cwd: string): Promise<PlannedItem[]> {
  const { job, runId, store, retry, signal } = submission;
  const key = `${runId}-items`;
  async function runCommand(script: string): Promise<string> {
    const limits = { timeoutMs: LISTING_TIMEOUT_MS, maxOutputBytes: MAX_LIST_BYTES, stopsAtLimit: true } as const;
    const exit = await commands.exitOf({ cwd }, key, { script }, { ...limits, keepsStderrApart: true });
    if (exit.kind === 'exited' && exit.code === 0) return fs.readFile(store.outputs.fileOf(key), 'utf8');
    if (exit.kind === 'over_limit') throw new UserError(LIST_TOO_LONG);
    const stderr = await store.outputs.excerpt(stderrKey(key), STDERR_CHARS);
    throw new UserError(`items.command ${howItEnded(exit)}.\n${stderr}`);
  }
  const list = (): Promise<PlannedItem[]> => planItems(job, { cwd, runCommand, signal });
  return retry ? retry.choose(list) : list();
}

/** Not a worker's shutdown or a timeout, after which another attempt takes the commands up. */
const isCancellation = ({ aborted, reason }: AbortSignal): boolean => aborted && messageOf(reason) === 'CANCELLED';

function noSnapshot(error: unknown): never {
  if (!(error instanceof UserError)) throw error;
  throw new UserError(
    `A check needs a snapshot of the folder, to notice changes to its own files. ${error.message} To go without, set mayEditChecks to '**'.`,
  );
}
