import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { checkOut, refusingRemote } from '../features/batch/clones';
import { assertJobFits } from '../features/batch/job/job-size';
import { LISTING_TIMEOUT_MS, planItems } from '../features/batch/job/plan';
import { fillText } from '../features/batch/job/template';
import { assertBranchIsFree, assertBranchIsNew, assertSchemasCompile } from '../features/batch/preflight';
import { messageOf, UserError } from '../core/errors';
import { type Job, stagesOf } from '../core/job';
import { oneLine, plural } from '../core/text';
import { longhaulHome } from '../settings/home';
import { Environments } from '../workspace/environment';
import { Repository } from '../platform/git/repository';
import type { Wiring } from './program';
import { printJson, say } from './terminal';

const MAX_LISTING_BYTES = 64 * 1024 * 1024;

type Format = 'text' | 'json';

export async function dryRunOf(job: Job, format: Format, { env }: Wiring): Promise<void> {
  const home = longhaulHome(env);
  assertJobFits(job);
  await assertSchemasCompile(job);
  if (job.repo) {
    const host = { home, environments: new Environments(home, env) };
    const { remote, cwd, remove } = await refusingRemote(checkOut(host, job.repo, randomUUID(), { isDryRun: true }));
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

async function showPlan(job: Job, cwd: string, format: Format): Promise<void> {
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
