import fs from 'node:fs/promises';
import type { LonghaulClient } from '../../client/client';
import type { BatchInput } from '../../core/batch-ports';
import { UserError } from '../../core/errors';
import type { Job } from '../../core/job';
import { readJobFile } from '../../features/batch/job/job-file';
import { Rehearsals } from '../../features/batch/rehearsal/rehearsals';
import { batchKeys } from '../../features/batch/state/journal-keys';
import { Ledger } from '../../features/batch/state/ledger';
import { storageIn } from '../../platform/store/storage';
import { printedLink } from '../services/services';
import { hasTerminal } from '../view/prompt';
import { say } from '../view/terminal';
import { connect } from './connect';
import { renewTrust } from './trust';

/** Every other flag overrides the job's field of the same name. */
interface BatchFlags {
  outputFormat: 'text' | 'json';
  batchId?: string;
  detach?: boolean;
  dryRun?: boolean;
  retry?: string;
  guidance?: string;
  rehearse?: number;
  fresh?: boolean;
  model?: string;
  passEnv?: string[];
}

export async function batch(file: string | undefined, flags: BatchFlags): Promise<void> {
  const { retry, guidance, rehearse } = flags;
  if (file === undefined && retry === undefined) throw new UserError('Give a job file, --retry ID, or both.');
  if (guidance && !retry) throw new UserError("--guidance goes with --retry. Put it in the job's prompt instead.");
  if (rehearse === 0) throw new UserError('--rehearse takes at least 1 item.');
  await runBatch(file, file === undefined ? undefined : await readJobFile(file), flags);
}

/** `more` is added to the JSON result. */
export async function runBatch(
  file: string | undefined,
  written: Job | undefined,
  flags: BatchFlags,
  more?: object,
): Promise<void> {
  const { outputFormat, batchId, detach, dryRun, retry, guidance, rehearse, fresh, ...overrides } = flags;
  if (overrides.passEnv) overrides.passEnv.unshift(...(written?.passEnv ?? []));
  const job = written && { ...written, ...overrides, ...(overrides.model && { models: undefined }) };
  if (!job?.repo && !job?.repos) await renewTrust(job ?? {});
  if (job && dryRun) return (await import('./dry-run.js')).dryRunOf(job, outputFormat);

  await using client = await connect({ startsWork: true });
  const rehearsals = new Rehearsals(process.env, await fs.realpath(process.cwd()));
  const rehearsal = job && file !== undefined && retry === undefined ? await rehearsals.find(job, file) : undefined;
  async function inputOf(): Promise<object> {
    if (retry !== undefined) {
      await assertEnded(client, new Ledger(storageIn(process.env), retry));
      return { retry, job: written, guidance, ...overrides };
    }
    if (job && rehearsal && !fresh) {
      await assertEnded(client, rehearsal);
      const isKept = await rehearsals.takeUp(rehearsal, job);
      say(
        isKept
          ? await goingOnFrom(rehearsal)
          : `The work of the rehearsal ${rehearsal.batchId} is gone, so this starts over.`,
      );
      if (isKept) return { retry: rehearsal.batchId, job };
    }
    if (rehearsal) await rehearsals.forget(rehearsal.batchId);
    return { ...job, cwd: process.cwd() };
  }
  const unattended = detach || hasTerminal() || job?.approvalTimeout ? {} : { approvalTimeout: '0s' };
  const handle = await client.batch({ ...unattended, ...(await inputOf()), rehearse } as BatchInput, batchId);
  if (rehearse) await rehearsals.note(handle.id, file);
  if (outputFormat === 'text')
    say([`Batch ${handle.id}`, (await printedLink(handle.id, process.env)) ?? []].flat().join(': '));
  // The batch need not wait for what shows it.
  if (detach) return await (await import('../follow/detach.js')).detachFrom('batch', handle, outputFormat);
  const ledger = new Ledger(storageIn(process.env), handle.id);
  const { followBatch } = await import('../follow/follow-batch.js');
  await followBatch(handle, outputFormat, async () => {
    const isRehearsal = (await ledger.plan()).rehearsal !== undefined;
    return {
      ...more,
      ...(isRehearsal && (await (await import('./rehearsal.js')).showRehearsal(ledger, outputFormat))),
    };
  });
}

/** One that follows its pull requests stays open for days after its items have ended. */
async function assertEnded(client: LonghaulClient, { batchId, store }: Ledger): Promise<void> {
  if ((await client.isRunning(batchId)) && !(await store.journal.exists(batchKeys.ending)))
    throw new UserError(`The batch ${batchId} is still running. Resume it, or cancel it first.`);
}

async function goingOnFrom(rehearsal: Ledger): Promise<string> {
  const { branch } = await rehearsal.plan();
  const wayOut = branch ? `delete the branch ${branch} first` : 'pass --fresh';
  return `Going on from the rehearsal ${rehearsal.batchId}. Its items that succeeded stay as they are; to redo them, ${wayOut}.`;
}
