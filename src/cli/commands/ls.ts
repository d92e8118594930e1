import type { Listed, LonghaulClient } from '../../client/client';
import { dollars, oneLine } from '../../core/text';
import { columns, print, printJson, say } from '../view/terminal';
import { connect } from './connect';

const STATUS_LIMIT_MS = 3000;
const TASK_CHARS = 60;

interface LsFlags {
  outputFormat: 'text' | 'json';
  limit: number;
  running?: boolean;
  here?: boolean;
}

/** With the reason, if it is paused for one. */
type ListedNow = Listed & { readonly why?: string };

export async function ls({ outputFormat, limit, running, here }: LsFlags): Promise<void> {
  await using client = await connect();
  const found: Listed[] = [];
  for await (const listed of client.list({ isRunning: running })) {
    if (found.length >= limit) break;
    if (!here || listed.cwd === process.cwd()) found.push(listed);
  }
  const runs = await Promise.all(found.map((listed) => upToDate(client, listed)));
  if (outputFormat === 'json') return printJson(runs);
  if (runs.length === 0) return say('There are none. Start one with `longhaul run`.');
  print(columns([['ID', 'STATUS', 'COST', 'STARTED', 'TASK'], ...runs.map(rowOf)]).join('\n'));
  for (const { id, why } of runs) if (why) print(oneLine(`${id} is paused. ${why}`, 1000));
}

/** Only its worker knows what a running one is doing, and what it has cost. */
async function upToDate(client: LonghaulClient, listed: Listed): Promise<ListedNow> {
  if (listed.status !== 'running') return listed;
  const status = await client
    .attach(listed.id)
    .status({ limitMs: STATUS_LIMIT_MS })
    .catch(() => undefined);
  if (!status) return { ...listed, status: 'no_worker' };
  const { phase, why, costUsd, isEstimate, pendingApprovals } = status;
  const doing = ['idle', 'paused', 'interrupted'].includes(phase) ? phase : 'running';
  return { ...listed, costUsd, isEstimate, why, status: pendingApprovals.length > 0 ? 'needs_approval' : doing };
}

function rowOf({ id, kind, status, costUsd, isEstimate, startedAt, task = '' }: Listed): string[] {
  const started = new Date(startedAt).toLocaleString('sv').slice(0, -3);
  const cost = costUsd === undefined ? '' : dollars(costUsd, isEstimate);
  return [oneLine(id, 1000), status, cost, started, oneLine(kind === 'batch' ? `Batch: ${task}` : task, TASK_CHARS)];
}
