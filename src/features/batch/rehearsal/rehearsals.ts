// Finds the rehearsal that a job can go on from, so that what it paid for is not paid for again.
import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Environment } from '../../../core/environment';
import { UserError } from '../../../core/errors';
import { type Job, taskOf } from '../../../core/job';
import { some } from '../../../core/text';
import type { Repository } from '../../../platform/checkouts/repository';
import { Environments } from '../../../platform/commands/environment';
import { digest } from '../../../platform/files/digest';
import { bytesUpTo } from '../../../platform/files/regular-file';
import { FileRecords } from '../../../platform/store/records';
import { type Storage, storageIn } from '../../../platform/store/storage';
import { BATCH_TRAILER, batchTrailerOf } from '../job/commit-message';
import type { BatchPlan } from '../state/batch-plan';
import { itemResults } from '../state/item-results';
import { batchKeys } from '../state/journal-keys';
import { Ledger } from '../state/ledger';

interface RehearsalNote {
  readonly batchId: string;
  /** The job file. */
  readonly file?: string | undefined;
  readonly at: number;
}

/** Those that were started in one folder of this host, and that no batch has gone on from yet. */
export class Rehearsals {
  private readonly storage: Storage;
  private readonly notes: FileRecords;

  constructor(
    private readonly env: Environment,
    private readonly root: string,
  ) {
    this.storage = storageIn(env);
    this.notes = new FileRecords(path.join(this.storage.home, 'rehearsals'), this.storage.cipher);
  }

  async note(batchId: string, file: string | undefined): Promise<void> {
    const note: RehearsalNote = { batchId, file: file && path.resolve(file), at: Date.now() };
    await this.notes.create(this.keyOf(batchId), note);
  }

  forget(batchId: string): Promise<void> {
    return this.notes.remove(this.keyOf(batchId));
  }

  /** The latest of this job, or of an earlier version of it. */
  async find(job: Job, file: string): Promise<Ledger | undefined> {
    let latest: RehearsalNote | undefined;
    for (const key of await this.notes.keys(digest(this.root))) {
      const note = await this.notes.read<RehearsalNote>(key);
      if (!note) continue;
      const ledger = new Ledger(this.storage, note.batchId);
      const plan = await ledger.findPlan();
      if (await ledger.store.journal.exists(batchKeys.retriedAs)) await this.notes.remove(key);
      else if (plan && isOfJob(plan, job, note.file === path.resolve(file)) && note.at > (latest?.at ?? 0))
        latest = note;
    }
    return latest && new Ledger(this.storage, latest.batchId);
  }

  /** Readies a rehearsal's branch for the real run. False if the user has thrown its work away. */
  async takeUp(ledger: Ledger, job: Job): Promise<boolean> {
    const { batchId } = ledger;
    const plan = await ledger.plan();
    const { branch, runId } = plan;
    if (branch === null) return !plan.brief.originalTree || hasChanges(ledger, this.env);
    const host = { home: this.storage.home, environments: new Environments(this.storage.home, this.env) };
    // These are slow to load, and most batches have had no rehearsal.
    if (job.repo !== undefined) {
      const { cloneOf, refusingRemote } = await import('../state/clones.js');
      const { remote, repository } = await refusingRemote(cloneOf(host, job.repo, { runId, batchId }));
      return (await refusingRemote(remote.tipOf(branch)).finally(() => repository.pool.remove())) !== undefined;
    }
    const { repositoryAt } = await import('../../../agent/session/host.js');
    const repository = await repositoryAt(host, { root: this.root }, `rehearsal-${randomUUID()}`);
    return catchUp(repository, ledger, branch, job.base).finally(() => repository.pool.remove());
  }

  private keyOf(batchId: string): string {
    return `${digest(this.root)}-${digest(batchId)}`;
  }
}

async function ownItemsMerged(ledger: Ledger): Promise<boolean> {
  return (await itemResults(ledger, 'ended')).some(({ status }) => status === 'merged');
}

/** Only a job with a check has a checkpoint of its folder to compare with. */
async function hasChanges(ledger: Ledger, env: Environment): Promise<boolean> {
  const { batchDiff } = await import('../report/diff.js');
  return (await bytesUpTo(batchDiff(ledger, env, { stat: true }), 0)) === undefined;
}

/** A job file may be used again for other work, so its name alone does not do. */
function isOfJob({ rehearsal, branch }: BatchPlan, job: Job, isSameFile: boolean): boolean {
  const before = rehearsal?.job;
  if (!before || before.isolation !== job.isolation || before.repo !== job.repo || job.repos) return false;
  if (job.branch !== undefined) return job.branch === branch;
  const hasSameItems = isDeepStrictEqual(before.items, job.items);
  const hasSameTask = taskOf(before) === taskOf(job) && before.codemod === job.codemod;
  return isSameFile ? hasSameItems || hasSameTask : hasSameItems && hasSameTask;
}

/** Between the two runs, people commit the job file, and mend what the rehearsal showed. The real run needs those commits. */
async function catchUp(
  repository: Repository,
  ledger: Ledger,
  branch: string,
  base: string | undefined,
): Promise<boolean> {
  const { batchId } = ledger;
  const { baseRef } = await ledger.plan();
  const [tip, start] = await Promise.all([repository.tipOf(branch), repository.commitOf(base ?? 'HEAD')]);
  if (!start) throw new UserError(`base: the repository has no branch, tag or commit ${base}.`);
  // The branch may have been reset, or deleted because it was merged.
  const trailer = batchTrailerOf(batchId);
  const log = await repository.layout.git.text(['log', '--format=%B', '-F', `--grep=${trailer}`, tip ?? start, '--']);
  const hasCommits = log.split('\n').includes(trailer);
  if (!tip) return hasCommits;
  if (!hasCommits && (await ownItemsMerged(ledger))) return false;
  await repository.assertMovable(branch);
  const refusal = (why: string): UserError =>
    new UserError(`The rehearsal ${batchId} ${why}, or delete the branch ${branch} to start over.`);
  const from = base === undefined || base === 'HEAD' ? await repository.currentBranch() : base;
  if (baseRef !== undefined && !/^HEAD\b/.test(baseRef) && from !== baseRef)
    throw refusal(`started from ${baseRef}. Go on from there`);
  if ((await repository.divergence(tip, start)).behind === 0) return true;

  const commits = await repository.log({ base: start, commit: tip });
  // The user's own commits are not ours to rewrite. The batch says at its end how far behind the branch is.
  if (commits.some(({ message }) => !message.includes(`\n${BATCH_TRAILER}`))) return true;
  let top = start;
  for (const { id, parent, message } of commits) {
    const landing = await repository.land({ base: parent, commit: id }, top, message);
    if ('conflicts' in landing)
      throw refusal(`conflicts with later commits, in ${some(landing.conflicts)}. Rebase its branch yourself`);
    if ('commit' in landing) top = landing.commit;
  }
  const signed = (await repository.signed({ base: start, commit: top })).at(-1) ?? start;
  if (!(await repository.moveBranch(branch, tip, signed))) throw refusal('is being changed by someone else. Try again');
  return true;
}
