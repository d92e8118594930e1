import type { Listed, LonghaulClient } from '../../client/client';
import type { BatchStatus } from '../../core/batch-api';
import { deliveryProgressOf, deliveryTotalsOf, type PullRequestResult } from '../../core/delivery';
import { dollars, firstOf, oneLine, plural } from '../../core/text';
import { Ledger } from '../../features/batch/state/ledger';
import { pullRequestsOf } from '../../features/delivery/delivery-store';
import { storageIn } from '../../platform/store/storage';
import { columns, print, printJson, say } from '../view/terminal';
import { connect } from './connect';

const STATUS_LIMIT_MS = 3000;
const TASK_CHARS = 60;
const LINE_CHARS = 1000;
const MAX_PULLS = 10;

interface LsFlags {
  outputFormat: 'text' | 'json';
  limit: number;
  running?: boolean;
  here?: boolean;
}

interface ListedNow extends Listed {
  /** The reason, if it is paused or pausing for one. */
  readonly why?: string;
  /** The findings that a running campaign has left. */
  readonly remaining?: number;
  readonly pull_requests?: readonly PullRequestResult[];
}

export async function ls({ outputFormat, limit, running, here }: LsFlags): Promise<void> {
  await using client = await connect();
  const found: Listed[] = [];
  for await (const listed of client.list({ isRunning: running })) {
    if (found.length >= limit) break;
    if (!here || listed.cwd === process.cwd()) found.push(listed);
  }
  const runs = await Promise.all(found.map((listed) => upToDate(client, listed).then(withPullRequests)));
  if (outputFormat === 'json') return printJson(runs);
  if (runs.length === 0) return say('There are none. Start one with `longhaul run`.');
  print(columns([['ID', 'STATUS', 'COST', 'STARTED', 'TASK'], ...runs.map(rowOf)]).join('\n'));
  for (const line of runs.flatMap(notesOn)) print(line);
}

function notesOn({ id, status, why, remaining, pull_requests: pulls = [] }: ListedNow): string[] {
  const pending = pulls.filter(({ state }) => state !== 'merged');
  const lines = pending.map(({ state, url, title }) => `${state}: ${oneLine(url ?? title, LINE_CHARS)}`);
  const notes = [
    why && `${id} is ${status === 'pausing' ? status : 'paused'}. ${why}`,
    remaining !== undefined && `${id} has ${plural(remaining, 'finding')} left.`,
    pulls.length > 0 && `${id} has ${deliveryTotalsOf(deliveryProgressOf(pulls))}.`,
  ];
  return [
    ...notes.flatMap((note) => (note ? oneLine(note, LINE_CHARS) : [])),
    ...firstOf(lines, MAX_PULLS).map((line) => `  ${line}`),
  ];
}

/** From the store, which has them after the workflow has ended too. */
async function withPullRequests(listed: ListedNow): Promise<ListedNow> {
  if (listed.kind !== 'batch') return listed;
  const storage = storageIn(process.env);
  const parts = (await new Ledger(storage, listed.id).findPlan())?.parts ?? [{ batchId: listed.id, repo: undefined }];
  const pulls: PullRequestResult[] = [];
  for (const { batchId, repo } of parts)
    for (const pull of (await pullRequestsOf(new Ledger(storage, batchId))) ?? []) pulls.push({ ...pull, repo });
  return pulls.length > 0 ? { ...listed, pull_requests: pulls } : listed;
}

/** Only its worker knows what a running one is doing, and what it has cost. */
async function upToDate(client: LonghaulClient, listed: Listed): Promise<ListedNow> {
  if (listed.status !== 'running') return listed;
  const handle = listed.kind === 'batch' ? client.attachBatch(listed.id) : client.attach(listed.id);
  const status = await handle.status({ limitMs: STATUS_LIMIT_MS }).catch(() => undefined);
  if (!status) return { ...listed, status: 'no_worker' };
  const { phase, why, costUsd, isEstimate, pendingApprovals } = status;
  const { pausing, remaining }: Partial<BatchStatus> = 'counts' in status ? status : {};
  const doing = pausing
    ? 'pausing'
    : ['idle', 'paused', 'interrupted', 'delivering'].includes(phase)
      ? phase
      : 'running';
  return {
    ...listed,
    costUsd,
    isEstimate,
    why: why ?? pausing,
    remaining,
    status: pendingApprovals.length > 0 ? 'needs_approval' : doing,
  };
}

function rowOf({ id, kind, status, costUsd, isEstimate, startedAt, task = '' }: Listed): string[] {
  const started = new Date(startedAt).toLocaleString('sv').slice(0, -3);
  const cost = costUsd === undefined ? '' : dollars(costUsd, isEstimate);
  return [oneLine(id, 1000), status, cost, started, oneLine(kind === 'batch' ? `Batch: ${task}` : task, TASK_CHARS)];
}
