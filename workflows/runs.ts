import { ApplicationFailure, condition, type ContinueAsNewOptions, workflowInfo } from '@temporalio/workflow';
import { describeIssues, isMap, type Schema } from '../src/core/parse';
import type { HostRequirements, HostOffer } from '../src/core/ports';
import { WORKFLOW_TASK_TIMEOUT } from '../src/core/session-api';
import { plural } from '../src/core/text';
import { activity, lookUp } from './activities';

/** A history of this length replays in under a second. */
const MAX_HISTORY_EVENTS = 1500;

export function parseInput<T>(schema: Schema<T>, rawInput: unknown): T {
  const parsed = schema.safeParse(rawInput);
  if (parsed.success) return parsed.data;
  if (isMap(rawInput)) throw refusal(`The input is not valid. ${describeIssues(parsed.error)}`);
  const what = rawInput === undefined || rawInput === null || rawInput === '' ? 'is empty' : 'is not a JSON object';
  const items = workflowInfo().workflowType === 'agentSession' ? '' : ', "items": ["a", "b"]';
  throw refusal(`The input ${what}. Give one such as {"prompt": "Fix the failing test", "cwd": "/srv/app"${items}}.`);
}

/** The Web UI would show a stack, which says nothing of the user's mistake. */
function refusal(message: string): ApplicationFailure {
  return Object.assign(ApplicationFailure.nonRetryable(message, 'UserError'), { stack: '' });
}

/** What a run passes on to the next, besides its arguments. */
export function nextRun(): ContinueAsNewOptions {
  return { workflowTaskTimeout: WORKFLOW_TASK_TIMEOUT, memo: workflowInfo().memo };
}

/** Whether it is time to continue as new. */
export function isHistoryLong(): boolean {
  const { historyLength, continueAsNewSuggested } = workflowInfo();
  return historyLength >= MAX_HISTORY_EVENTS || continueAsNewSuggested;
}

/** A host whose worker has died is listed for minutes more. */
export const ANSWER_TIMEOUT = '15s';

/** The queue of a host that has the workspace, and if possible of the caller's own. */
export async function findHost({ cwd, resume, retry, environmentId }: HostRequirements): Promise<string> {
  const need = { cwd, resume, retry, environmentId };
  const nearest = await lookUp('Find the host').offer(need);
  if (nearest.isBest) return nearest.queue;
  const others = (await activity('List the hosts').listHosts()).filter((queue) => queue !== nearest.queue);
  // Alone, it will say for itself what is wrong.
  if (others.length === 0) return nearest.queue;

  const offers: HostOffer[] = [nearest];
  let silent = 0;
  for (const taskQueue of others) {
    const host = activity('Ask a host for the workspace', { taskQueue, scheduleToCloseTimeout: ANSWER_TIMEOUT });
    host.offer(need).then(
      (offer) => offers.push(offer),
      () => (silent += 1),
    );
  }
  await condition(() => offers.some(({ isBest }) => isBest) || offers.length + silent > others.length);
  const found = offers.find(({ isBest }) => isBest) ?? offers.find(({ hasWorkspace }) => hasWorkspace);
  if (found) return found.queue;

  const wanted = (resume ?? retry) ? `the workspace of ${resume ?? retry}` : `the folder ${cwd}`;
  const asked = `${plural(offers.length, 'host')} answered${silent > 0 ? `, and ${silent} did not` : ''}`;
  throw refusal(`No host has ${wanted} (${asked}). Start a worker where it is.`);
}
