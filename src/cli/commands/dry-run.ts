import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { repositoryAt } from '../../agent/session/host';
import { rightsOf } from '../../agent/session/rights';
import { loadLayers, placesOf } from '../../agent/settings/layers';
import { loadSettings } from '../../agent/settings/settings';
import { SessionStore } from '../../agent/state/session-store';
import { UserError } from '../../core/errors';
import { assertJobFits, type Job, stagesOf } from '../../core/job';
import { oneLine, plural } from '../../core/text';
import { fillText } from '../../engines/templates/template';
import type { CommandHost, Confinement } from '../../features/batch/checks/job-commands';
import { type AcceptedJob, acceptJob } from '../../features/batch/planning/acceptance';
import { checkOutClone, refusingRemote } from '../../features/batch/state/clones';
import { SupervisorLink } from '../../platform/commands/commands';
import { Environments } from '../../platform/commands/environment';
import { longhaulHome } from '../../platform/configuration/variables';
import { removeTree } from '../../platform/files/file-programs';
import { printJson, say } from '../view/terminal';

/** Does all that a batch does before its first request. It needs neither Temporal nor a key, and leaves nothing behind. */
export async function dryRunOf(job: Job, format: 'text' | 'json'): Promise<void> {
  const { env } = process;
  assertJobFits(job);
  const home = longhaulHome(env);
  using supervisor = new SupervisorLink(path.join(__dirname, '../../platform/commands/supervisor.js'));
  const host = { home, environments: new Environments(home, env), supervisor };
  const run = { runId: randomUUID(), batchId: `dry-run-${randomUUID()}` };
  const store = new SessionStore({ home, bucket: undefined, cipher: undefined }, run.batchId);
  const clone = job.repo
    ? await refusingRemote(checkOutClone(host, job.repo, run, { from: job.base, isDryRun: true }))
    : undefined;
  const root = clone?.cwd ?? (await fs.realpath(process.cwd()));
  const stop = new AbortController();
  process.once('SIGINT', () => stop.abort(new UserError('The dry run was stopped.')));
  try {
    const confinement = await confinementOf(host, store, job, { root, runId: run.runId });
    const accepted = await acceptJob({ ...run, host, store, job, confinement, root, clone, signal: stop.signal });
    if (accepted.branch && !clone) await (await repositoryAt(host, { root }, run.batchId)).pool.remove();
    await show(job, accepted, format);
  } finally {
    await Promise.all([clone?.remove(), removeTree(store.folder), host.environments.discard(run.runId)]);
  }
}

async function confinementOf(
  host: CommandHost,
  store: SessionStore,
  job: Job,
  { root, runId }: { root: string; runId: string },
): Promise<Confinement> {
  const { home, environments } = host;
  const sources = { root, home, env: await environments.forCommands(undefined), flags: job };
  const places = await placesOf(sources);
  const [settings, files] = await Promise.all([loadSettings(home), loadLayers(sources, places)]);
  const grounds = {
    root,
    runId,
    layers: files,
    options: job,
    settings,
    outputFolders: [],
    isTrusted: places.isTrusted,
  };
  const { layers, policy, sandbox, passEnv, environmentId } = await rightsOf({ host, store }, grounds, say);
  return {
    root,
    layers,
    policy,
    settings,
    passEnv,
    environmentId,
    mode: policy.mode,
    isSandboxed: sandbox !== undefined,
    scratch: sandbox?.scratch,
  };
}

async function show(job: Job, { items: planned, warnings }: AcceptedJob, format: 'text' | 'json'): Promise<void> {
  const [stage] = stagesOf(job).each;
  const items = planned.map(({ item, fields, dependsOn }) => ({
    item,
    after: dependsOn.map((index) => planned[index]?.item),
    prompt: stage && fillText(stage.prompt, fields),
  }));
  for (const warning of warnings) say(warning);
  if (format === 'json') return printJson({ items, warnings });

  for (const { item, after } of items)
    console.log(oneLine(after.length > 0 ? `${item}  (after ${after.join(', ')})` : item, 500));
  const where =
    job.isolation === 'none'
      ? 'in this folder'
      : `in checkouts of their own, merged onto ${job.branch ?? 'a new branch'}`;
  say(`\n${plural(items.length, 'item')}, ${job.concurrency} at a time, ${where}.`);
  say(job.verify ? `Each is checked by: ${job.verify}` : "The job has no verify, so the agents' word is all there is.");
  if (items[0]?.prompt) say(`The first prompt:\n${items[0].prompt}`);
}
