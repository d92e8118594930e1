import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { repositoryAt } from '../../agent/session/host';
import { rightsOf } from '../../agent/session/rights';
import { loadLayers, placesOf } from '../../agent/settings/layers';
import { loadSettings } from '../../agent/settings/settings';
import { SessionStore } from '../../agent/state/session-store';
import { messageOf, UserError } from '../../core/errors';
import {
  assertJobFits,
  DEFAULT_ROUNDS,
  type Job,
  jobSchema,
  allowedSilencingsOf,
  stagesOf,
  surveyOf,
} from '../../core/job';
import { oneLine, plural, some } from '../../core/text';
import { fillText } from '../../engines/templates/template';
import { findingLines } from '../../features/batch/campaign/groups';
import type { CommandHost, Confinement } from '../../features/batch/checks/job-commands';
import { type AcceptedJob, acceptJob, type JobSubmission } from '../../features/batch/planning/acceptance';
import { Rehearsals } from '../../features/batch/rehearsal/rehearsals';
import { checkOutClone, refusingRemote } from '../../features/batch/state/clones';
import { previewSplit, type PullPreview } from '../../features/delivery/split-preview';
import { SupervisorLink } from '../../platform/commands/commands';
import { Environments } from '../../platform/commands/environment';
import { longhaulHome } from '../../platform/configuration/variables';
import { removeTree } from '../../platform/files/file-programs';
import { print, printJson, say } from '../view/terminal';

/** For the JSON output. */
interface JobPreview {
  readonly items: readonly object[];
  readonly findings?: number | undefined;
  readonly warnings: readonly string[];
  readonly pull_requests?: readonly object[] | undefined;
}

interface TriedJob extends AcceptedJob {
  readonly pulls?: readonly PullPreview[] | undefined;
}

export class DryRunStopped extends UserError {}

export async function dryRunOf(job: Job, format: 'text' | 'json'): Promise<void> {
  if (!job.repos) {
    const shown = show(job, await tryOut(job), format);
    return format === 'json' ? printJson(shown) : undefined;
  }
  const repos: { repo: string; problem?: string }[] = [];
  const shown: JobPreview[] = [];
  for (const repo of job.repos) {
    if (format === 'text') print(`${repo}:`);
    const own = { ...job, repos: undefined, repo };
    try {
      shown.push(show(own, await tryOut(own), format));
      repos.push({ repo });
    } catch (error) {
      if (!(error instanceof UserError) || error instanceof DryRunStopped) throw error;
      say(`${repo}: ${error.message}`);
      repos.push({ repo, problem: error.message });
      process.exitCode = 1;
    }
  }
  if (format === 'json')
    await printJson({
      items: shown.flatMap(({ items }) => items),
      warnings: shown.flatMap(({ warnings }) => warnings),
      pull_requests: job.deliver && shown.flatMap(({ pull_requests: pulls = [] }) => pulls),
      repos,
    });
}

/** Does all that a batch does before its first request. It needs neither Temporal nor a key, and leaves nothing behind. */
export function tryOut(job: Job): Promise<TriedJob> {
  assertJobFits(job);
  return withSubmission(job, async (submission) => {
    const { host, root, batchId, clone } = submission;
    // The real run goes on where its rehearsal worked, so that branch is not in the way.
    const isRehearsed =
      job.branch !== undefined && (await new Rehearsals(process.env, await fs.realpath('.')).find(job, ''));
    const accepted = await acceptJob(isRehearsed ? { ...submission, job: { ...job, branch: undefined } } : submission);
    if (!accepted.branch) return accepted;
    const repository = clone?.repository ?? (await repositoryAt(host, { root }, batchId));
    if (!clone) await repository.pool.remove();
    return { ...accepted, pulls: job.deliver && (await previewSplit(job, accepted, repository, process.env)) };
  });
}

/** Settings of the user's give way to a job that asks for the sandbox, but a manager's may keep it off. */
export async function assertSandboxWorks(): Promise<void> {
  const job = jobSchema.parse({ prompt: 'None', items: [], sandbox: true });
  const refusal = (why: string): UserError => new UserError(`An agent's job is tried only in the sandbox. ${why}`);
  const isSandboxed = await withSubmission(job, async ({ confinement }) => confinement.isSandboxed).catch(
    (error: unknown) => {
      // Here there is no way to do without.
      const [first = ''] = messageOf(error).split('\nTo run commands unconfined');
      throw error instanceof UserError && first.startsWith('The sandbox') ? refusal(first) : error;
    },
  );
  if (!isSandboxed) throw refusal('The managed settings keep it off.');
}

async function withSubmission<T>(job: Job, use: (submission: JobSubmission) => Promise<T>): Promise<T> {
  const { env } = process;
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
  const abort = (): void => stop.abort(new DryRunStopped('The dry run was stopped.'));
  process.once('SIGINT', abort);
  try {
    const confinement = await confinementOf(host, store, job, { root, runId: run.runId });
    return await use({ ...run, host, store, job, confinement, root, clone, signal: stop.signal });
  } finally {
    process.off('SIGINT', abort);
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

function show(job: Job, accepted: TriedJob, format: 'text' | 'json'): JobPreview {
  const { items: planned, warnings, findings, rounds } = accepted;
  const [stage] = stagesOf(job).each;
  const items = planned.map(({ item, fields, dependsOn }, at) => ({
    item,
    repo: job.repo,
    after: dependsOn.map((index) => planned[index]?.item),
    findings: findings?.[at]?.length,
    prompt:
      stage && fillText(stage.prompt, { ...fields, ...(findings && { findings: findingLines(findings[at] ?? []) }) }),
  }));
  for (const warning of warnings) say(warning);
  const pulls = accepted.pulls?.map((pull) => ({ ...pull, repo: job.repo, after: pull.after.map((at) => at + 1) }));
  const preview = { items, findings: rounds?.[0]?.findings, warnings, pull_requests: pulls };
  if (format === 'json') return preview;

  for (const { item, after, findings: count } of items) {
    const note = count ? plural(count, 'finding') : after.length > 0 && `after ${after.join(', ')}`;
    print(oneLine(note ? `${item}  (${note})` : item, 500));
  }
  say(`\n${describeJob(job, accepted).join('\n')}`);
  if (job.deliver && !pulls) say('Its items name no files, so the split is known only once the work is done.');
  if (pulls?.length)
    say("The split below is a guess from the items' paths. The real one goes by the files that change.");
  for (const [at, { items: names, owners, after }] of pulls?.entries() ?? []) {
    const facts = [
      some(names),
      owners.length > 0 && `for ${some(owners)}`,
      after.length > 0 && `after ${after.join(', ')}`,
    ];
    print(oneLine(`Pull request ${at + 1}: ${facts.filter(Boolean).join('; ')}`, 500));
  }
  if (items[0]?.prompt) say(`The first prompt:\n${items[0].prompt}`);
  return preview;
}

/** What the batch would do, in a few sentences. */
export function describeJob(job: Job, { items, findings, rounds }: AcceptedJob): string[] {
  const { verify, models, playbook, deliver } = job;
  const survey = surveyOf(job);
  const found = rounds?.[0]?.findings ?? 0;
  if (survey && found === 0) return ['The survey finds nothing, so there is nothing to do.'];
  const where =
    job.isolation === 'none'
      ? 'in this folder'
      : `in checkouts of their own, merged onto ${job.branch ?? 'a new branch'}`;
  const unverified = survey
    ? 'Each is checked by the survey alone.'
    : "The job has no verify, so the agents' word is all there is.";
  const silencings = allowedSilencingsOf(job);
  const grantsNothing = stagesOf(job).each.length > 0 && !job.allowedTools && !job.permissionMode;
  return [
    survey &&
      `The survey has ${plural(found, 'finding')}, grouped by ${survey.groupBy ?? 'file'}: ${commonKinds(findings)}.`,
    `${plural(items.length, 'item')}, ${job.concurrency} at a time, ${where}.`,
    survey && `It goes on until nothing is left, for at most ${plural(job.rounds ?? DEFAULT_ROUNDS, 'round')}.`,
    verify ? `Each is checked by: ${verify}` : unverified,
    silencings.length > 0 && `Findings may be silenced by: ${silencings.join(', ')}.`,
    grantsNothing &&
      'The job has no allowedTools, so edits and commands need approval unless your settings allow them.',
    models && `The models, in turn: ${models.join(', ')}.`,
    playbook && `It starts with the lessons in ${playbook}.`,
    deliver &&
      `It is delivered as ${(deliver.splitBy ?? 'none') === 'none' && !deliver.maxFiles ? 'one pull request' : `pull requests, split by ${deliver.splitBy ?? 'size'}`}.`,
  ].filter((line) => typeof line === 'string');
}

function commonKinds(findings: AcceptedJob['findings'] = []): string {
  const counts = new Map<string, number>();
  for (const { kind } of findings.flat()) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  return some([...counts].sort((a, b) => b[1] - a[1]).map(([kind, count]) => `${count} ${kind}`));
}
