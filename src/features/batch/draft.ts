import fs from 'node:fs/promises';
import type { BatchBrief } from '../../agents/delegation';
import { UserError } from '../../core/errors';
import type { BatchInput, Job } from '../../core/job';
import { inheritedRights } from '../../session/rights';
import type { Session } from '../../session/session';
import { BRIEF_KEY, type Brief } from '../../store/briefs';
import { digest } from '../../store/digest';
import { howItEnded } from '../../tools/task-reports';
import { stderrKey } from '../../workspace/command-job';
import { repositoryAt } from '../../session/host-git';
import { briefFor, forItems } from './common-brief';
import { LISTING_TIMEOUT_MS, planItems } from './job/plan';
import type { BatchPlan } from './ledger';
import { assertBranchIsFree, assertBranchIsNew, assertSchemasCompile } from './preflight';
import { checkOut } from './clones';

const COMPLAINT_CHARS = 2000;

export async function draftForUser(
  session: Session,
  runId: string,
  input: BatchInput,
  signal: AbortSignal,
): Promise<BatchPlan> {
  const { cwd = '', environmentId: _, ...job } = input;
  if (job.repo === undefined)
    return draft(session, { runId, job, brief: await briefFor(session, runId, { ...input, cwd }, signal) }, signal);

  const checkout = await checkOut(session.host, job.repo, runId);
  try {
    if (job.branch) await assertBranchIsNew(checkout.remote, job.branch);
    const brief = await briefFor(session, runId, { ...job, cwd: checkout.cwd }, signal);
    return { ...(await draft(session, { runId, job, brief }, signal)), base: checkout.base };
  } catch (error) {
    if (error instanceof UserError) await checkout.remove();
    throw error;
  }
}

/** The Batch tool has left the job, with the rights of the session that called it. */
export async function draftForSession(session: Session, runId: string, signal: AbortSignal): Promise<BatchPlan> {
  const left = await session.store.journal.resultOf<BatchBrief>(BRIEF_KEY);
  if (!left) throw new UserError('The input is missing.');
  const { job, ...brief } = left;
  return draft(session, { runId, job, brief: forItems(session, brief) }, signal);
}

async function draft(
  session: Session,
  { runId, job, brief }: Pick<BatchPlan, 'runId' | 'job' | 'brief'>,
  signal: AbortSignal,
): Promise<BatchPlan> {
  await assertSchemasCompile(job);
  const branch = job.isolation === 'none' ? null : await freeBranch(session, runId, job, brief);
  const runCommand = (script: string): Promise<string> => outputOf(session, brief, `${runId}-items`, script, signal);
  const items = await planItems(job, { cwd: brief.root, runCommand, signal });
  return { runId, job, brief, branch, items, host: session.host.queue };
}

async function freeBranch(session: Session, runId: string, job: Job, { root }: Brief): Promise<string> {
  const branch = job.branch ?? `longhaul/batch-${digest(runId).slice(0, 8)}`;
  if (job.repo) return branch;
  const repository = await repositoryAt(session.host, root);
  await assertBranchIsFree(repository, branch);
  if (await repository.isDirty())
    session.notify('The items start from the last commit, without your uncommitted changes.');
  return branch;
}

async function outputOf(
  session: Session,
  { heritage, root }: Brief,
  key: string,
  script: string,
  signal: AbortSignal,
): Promise<string> {
  const { outputs } = session.store;
  const { sandbox } = await inheritedRights(session, heritage, root, []);
  const command = { script, cwd: root, sandbox, timeoutMs: LISTING_TIMEOUT_MS, keepsStderrApart: true } as const;
  const exit = await session.commands({ setup: heritage }).run(key, command, { signal, progress: () => undefined });
  if (exit.kind === 'exited' && exit.code === 0) return fs.readFile(outputs.fileOf(key), 'utf8');
  throw new UserError(`items.command ${howItEnded(exit)}.\n${await outputs.excerpt(stderrKey(key), COMPLAINT_CHARS)}`);
}
