// What CI says of a commit: statuses on both forges, check runs on GitHub, and the logs of either's Actions.
import { z } from 'zod';
import { oneLine } from '../../core/text';
import { plainText } from '../../platform/commands/plain-output';
import { abridged } from '../../platform/store/failure-lines';
import { type ForgeClient, ignoringRefusal } from './client';
import type { CiFailure, CiVerdict } from './forge';

const MAX_FAILURES = 20;
const MAX_LOGS = 4;
const LOG_CHARS = 6000;
const DESCRIPTION_CHARS = 1000;
const TIMESTAMP = /^\uFEFF?\d{4}-\d\d-\d\dT[\d:.]+Z /gm;

/** One that is `stopped` was cancelled or waits for a person, which no change to the code would mend. */
export interface CiCheck extends CiFailure {
  readonly state: 'running' | 'stopped' | 'passed' | 'failed';
  readonly details?: () => Promise<string>;
}

const statusSchema = z.object({
  context: z.string(),
  state: z.string().optional(),
  /** Gitea's name for `state`. */
  status: z.string().optional(),
  description: z.string().nullish(),
  target_url: z.string().nullish(),
});
const statusesSchema = z
  .object({ statuses: z.array(statusSchema).nullish() })
  .nullish()
  .transform((reply) => reply?.statuses ?? []);
const STATUS_STATES: Readonly<Record<string, CiCheck['state']>> = {
  pending: 'running',
  failure: 'failed',
  error: 'failed',
};

const runSchema = z.object({ id: z.number(), head_sha: z.string(), conclusion: z.string().nullish() });
const runsSchema = z.object({ workflow_runs: z.array(runSchema).nullish() });
const jobSchema = runSchema.extend({ name: z.string() });
const jobsSchema = z.object({ jobs: z.array(jobSchema).nullish() }).transform(({ jobs }) => jobs ?? []);

export const hasFailed = (conclusion: string | null | undefined): boolean =>
  ['failure', 'timed_out', 'startup_failure'].includes(conclusion ?? '');

/** The latest of each context. */
export async function statusesOf(client: ForgeClient, commit: string): Promise<CiCheck[]> {
  const statuses = await client.all(`commits/${commit}/status`, statusesSchema);
  return statuses.map(({ context, status, state = status ?? '', description, target_url: url }) => ({
    name: client.masked(context),
    state: STATUS_STATES[state] ?? 'passed',
    description: client.masked(description ?? ''),
    url: url ? client.masked(url) : undefined,
  }));
}

export function verdictOf(checks: readonly CiCheck[]): CiVerdict {
  const has = (wanted: CiCheck['state']): boolean => checks.some(({ state }) => state === wanted);
  const unfailed = has('running') || has('stopped') ? 'pending' : has('passed') ? 'passed' : 'none';
  const failures = failuresIn(checks).map(({ name, description, url }) => ({
    name: oneLine(name),
    description: oneLine(description, DESCRIPTION_CHARS),
    url,
  }));
  return { state: has('failed') ? 'failed' : unfailed, failures, isRunning: has('running') };
}

/** The link of a status is never followed: whoever posted it chose where it leads. */
export async function logOf(client: ForgeClient, commit: string, checks: readonly CiCheck[]): Promise<string> {
  const failures = failuresIn(checks);
  const shown = (text: string): string => abridged(client.masked(plainText(text)), LOG_CHARS).trim();
  const parts: string[] = [];
  for (const [at, { name, description, url, details }] of failures.entries()) {
    const more = at < MAX_LOGS && details ? shown(await details()) : '';
    parts.push(
      [`${oneLine(name)} failed.`, oneLine(description, DESCRIPTION_CHARS), url, more].filter(Boolean).join('\n'),
    );
  }
  const jobs = failures.length > 0 ? await failedJobs(client, commit).catch(ignoringRefusal(403, 404)) : [];
  // A later run of the same job may have passed.
  const current = (jobs ?? []).filter((job) => failures.some(({ name }) => name.includes(job.name)));
  for (const { id, name } of current.slice(0, MAX_LOGS)) {
    const log = await client.log(`actions/jobs/${id}/logs`);
    if (log) parts.push(`The log of ${oneLine(name)}:\n${shown(log.replace(TIMESTAMP, ''))}`);
  }
  return parts.join('\n\n');
}

const failuresIn = (checks: readonly CiCheck[]): CiCheck[] =>
  checks.filter(({ state }) => state === 'failed').slice(0, MAX_FAILURES);

async function failedJobs(client: ForgeClient, commit: string): Promise<z.infer<typeof jobSchema>[]> {
  const { workflow_runs: runs } = await client.get(`actions/runs?head_sha=${commit}`, runsSchema);
  const jobs = [];
  // A run that is still under way may have a job that has failed.
  for (const { id, head_sha: sha, conclusion } of runs ?? [])
    if (sha === commit && conclusion !== 'success')
      jobs.push(...(await client.all(`actions/runs/${id}/jobs`, jobsSchema)));
  return jobs.filter(({ conclusion }) => hasFailed(conclusion));
}
