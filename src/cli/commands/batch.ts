import fs from 'node:fs/promises';
import path from 'node:path';
import type { BatchInput } from '../../core/batch-ports';
import { messageOf, UserError } from '../../core/errors';
import { readJobFile } from '../../features/batch/job/job-file';
import { reportDataOf } from '../../features/batch/report/data';
import { reportPage } from '../../features/batch/report/page';
import { Ledger } from '../../features/batch/state/ledger';
import { storageIn } from '../../platform/store/storage';
import { detachFrom } from '../follow/detach';
import { followBatch } from '../follow/follow-batch';
import { printedLink, webUiLink } from '../services/services';
import { hasTerminal } from '../view/prompt';
import { print, say } from '../view/terminal';
import { connect } from './connect';
import { dryRunOf } from './dry-run';
import { renewTrust } from './trust';

/** Every other flag overrides the job's field of the same name. */
interface BatchFlags {
  outputFormat: 'text' | 'json';
  batchId?: string;
  detach?: boolean;
  dryRun?: boolean;
  retry?: string;
  guidance?: string;
  passEnv?: string[];
}

export async function batch(file: string | undefined, flags: BatchFlags): Promise<void> {
  const { outputFormat, batchId, detach, dryRun, retry, guidance, ...overrides } = flags;
  if (file === undefined && retry === undefined) throw new UserError('Give a job file, --retry ID, or both.');
  if (guidance && !retry) throw new UserError("--guidance goes with --retry. Put it in the job's prompt instead.");
  const job = file === undefined ? undefined : await readJobFile(file);
  if (overrides.passEnv) overrides.passEnv.unshift(...(job?.passEnv ?? []));
  if (job?.repo === undefined) await renewTrust(job ?? {});
  if (job && dryRun) return dryRunOf({ ...job, ...overrides }, outputFormat);

  const unattended = detach || hasTerminal() || job?.approvalTimeout ? {} : { approvalTimeout: '0s' };
  const input = {
    ...unattended,
    ...(retry === undefined ? { ...job, cwd: process.cwd() } : { retry, job, guidance }),
    ...overrides,
  } as BatchInput;
  await using client = await connect({ startsWork: true });
  if (retry && (await client.isRunning(retry)))
    throw new UserError(`The batch ${retry} is still running. Resume it, or cancel it first.`);
  const handle = await client.batch(input, batchId);
  if (outputFormat === 'text')
    say([`Batch ${handle.id}`, (await printedLink(handle.id, process.env)) ?? []].flat().join(': '));
  await (detach ? detachFrom('batch', handle, outputFormat) : followBatch(handle, outputFormat));
}

export async function report(id: string, { output }: { output?: string }): Promise<void> {
  const ledger = new Ledger(storageIn(process.env), id);
  const data = await reportDataOf(ledger, await webUiLink(process.env));
  const file = path.resolve(output ?? path.join(ledger.store.folder, 'report.html'));
  if (!output) await fs.mkdir(ledger.store.folder, { recursive: true, mode: 0o700 });
  await fs.writeFile(file, reportPage(data)).catch((error: unknown) => {
    throw new UserError(`The report could not be written: ${messageOf(error)}`);
  });
  print(file);
}
