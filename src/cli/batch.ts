import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import { checkOut, refusingRemote } from '../batch/clones';
import { readJobFile } from '../batch/job/job-file';
import { LISTING_TIMEOUT_MS, planItems } from '../batch/job/plan';
import { fillText } from '../batch/job/template';
import { Ledger } from '../batch/ledger';
import { assertBranchIsFree, assertBranchIsNew, assertSchemasCompile } from '../batch/preflight';
import { reportDataOf } from '../batch/report-source';
import { reportPage } from '../batch/report/page';
import type { LonghaulClient } from '../client/client';
import type { BatchInput } from '../core/batch-ports';
import { messageOf, UserError } from '../core/errors';
import { type Job, stagesOf } from '../core/job';
import { oneLine, plural } from '../core/text';
import { longhaulHome } from '../settings/home';
import { storageIn } from '../store/storage';
import { Environments } from '../workspace/environment';
import { Repository } from '../workspace/worktrees/repository';
import { followBatch } from './follow-batch';
import type { Wiring } from './program';
import { withClient } from './steer';
import { hasTerminal, printable, printJson, printLine, say } from './terminal';
import { webUiLink } from './web-ui';

const MAX_LISTING_BYTES = 64 * 1024 * 1024;

export interface BatchFlags {
  outputFormat: 'text' | 'json';
  batchId?: string;
  detach?: boolean;
  dryRun?: boolean;
  retry?: string;
  guidance?: string;
  model?: string;
  maxBudgetUsd?: number;
  deadline?: string;
  approvalTimeout?: string;
}

export async function batch(file: string | undefined, flags: BatchFlags, wiring: Wiring): Promise<void> {
  const { outputFormat, batchId, detach, dryRun, retry, guidance, ...overrides } = flags;
  if ((file === undefined) === (retry === undefined)) throw new UserError('Give either a job file or --retry ID.');
  if (guidance && !retry) throw new UserError("--guidance goes with --retry. Put it in the job's prompt instead.");
  const job = file === undefined ? undefined : await readJobFile(file);
  if (job && dryRun) return dryRunOf({ ...job, ...overrides }, outputFormat, wiring);

  const unattended = detach || hasTerminal() ? {} : { approvalTimeout: '0s' };
  const input = {
    ...unattended,
    ...(job ? { ...job, cwd: process.cwd() } : { retry, guidance }),
    ...overrides,
  } as BatchInput;
  async function start(client: LonghaulClient): Promise<void> {
    if (retry && (await client.isRunning(retry)))
      throw new UserError(`The batch ${retry} is still running. Resume it, or cancel it first.`);
    const handle = await client.batch(input, batchId);
    if (outputFormat === 'text')
      say([`Batch ${handle.id}`, (await webUiLink(wiring.env))(handle.id) ?? []].flat().join(': '));
    if (detach) await (outputFormat === 'json' ? printJson({ batch_id: handle.id }) : printLine(printable(handle.id)));
    else await followBatch(handle, new Ledger(storageIn(wiring.env), handle.id), outputFormat, wiring.env);
  }
  await withClient(wiring, start, { startsWork: true });
}

export async function report(id: string, { output }: { output?: string }, { env }: Wiring): Promise<void> {
  const ledger = new Ledger(storageIn(env), id);
  const data = await reportDataOf(ledger, await webUiLink(env));
  const file = path.resolve(output ?? path.join(ledger.store.folder, 'report.html'));
  if (!output) await fs.mkdir(ledger.store.folder, { recursive: true, mode: 0o700 });
  await fs.writeFile(file, reportPage(data)).catch((error: unknown) => {
    throw new UserError(`The report could not be written: ${messageOf(error)}`);
  });
  console.log(printable(file));
}

async function dryRunOf(job: Job, format: BatchFlags['outputFormat'], { env }: Wiring): Promise<void> {
  const home = longhaulHome(env);
  await assertSchemasCompile(job);
  if (job.repo) {
    const host = { home, environments: new Environments(home, env) };
    const { remote, cwd, remove } = await refusingRemote(checkOut(host, job.repo, randomUUID()));
    await using _checkout = { [Symbol.asyncDispose]: remove };
    if (job.branch) await assertBranchIsNew(remote, job.branch);
    return await showPlan(job, cwd, format);
  }
  if (job.isolation === 'worktree') {
    const repository = await Repository.at(process.cwd(), { home, env });
    if (job.branch) await assertBranchIsFree(repository, job.branch);
  }
  return showPlan(job, process.cwd(), format);
}

async function showPlan(job: Job, cwd: string, format: BatchFlags['outputFormat']): Promise<void> {
  const runCommand = (script: string): Promise<string> =>
    promisify(execFile)('bash', ['-c', script], {
      cwd,
      maxBuffer: MAX_LISTING_BYTES,
      timeout: LISTING_TIMEOUT_MS,
    }).then(
      ({ stdout }) => stdout,
      (error: unknown) => Promise.reject(new UserError(`items.command failed. ${messageOf(error)}`)),
    );
  const planned = await planItems(job, { cwd, runCommand, signal: new AbortController().signal });
  const [stage] = stagesOf(job).each;
  const items = planned.map(({ item, fields, dependsOn }) => ({
    item,
    after: dependsOn.map((index) => planned[index]?.item),
    prompt: stage && fillText(stage.prompt, fields),
  }));
  if (format === 'json') return printJson({ items });

  for (const { item, after } of items)
    console.log(oneLine(after.length > 0 ? `${item}  (after ${after.join(', ')})` : item, 500));
  const where =
    job.isolation === 'none' ? 'in this folder' : `in worktrees, merged onto ${job.branch ?? 'a new branch'}`;
  say(`\n${plural(items.length, 'item')}, ${job.concurrency} at a time, ${where}.`);
  say(job.verify ? `Each is checked by: ${job.verify}` : "The job has no verify, so the agents' word is all there is.");
  if (items[0]?.prompt) say(`The first prompt:\n${items[0].prompt}`);
}
