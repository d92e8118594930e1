import { ApplicationFailure, condition } from '@temporalio/workflow';
import type { Need, Offer } from '../src/core/host-ports';
import { plural } from '../src/core/text';
import { activity, lookUp } from './activities';

/** A host whose worker has died is listed for minutes more. */
export const ANSWER_TIMEOUT = '15s';

/** The queue of a host that has the workspace, and if possible of the caller's own. */
export async function findHost({ cwd, resume, retry, environmentId }: Need): Promise<string> {
  const need = { cwd, resume, retry, environmentId };
  const nearest = await lookUp('Find the host').offer(need);
  if (nearest.isBest) return nearest.queue;
  const others = (await activity('List the hosts').listHosts()).filter((queue) => queue !== nearest.queue);
  // Alone, it will say for itself what is wrong.
  if (others.length === 0) return nearest.queue;

  const offers: Offer[] = [nearest];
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
  throw ApplicationFailure.nonRetryable(`No host has ${wanted} (${asked}). Start a worker where it is.`, 'UserError');
}
