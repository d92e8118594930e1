import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchHandle, SessionHandle } from '../../client/run-handle';
import { UserError } from '../../core/errors';
import { print, printJson, say } from '../view/terminal';
import { exitOnInterrupt, StallDetector } from './stall-detector';

const POLL_MS = 2000;
export const PLANNING =
  'Waiting for the job to be accepted. Its items are listed and its commands are tried on a sample, which can take minutes.';
const WAITING_FOR = { session: 'Waiting for the session to open.', batch: PLANNING };
/** A run that was refused passes through some of these too. */
const UNDECIDED = new Set(['starting', 'planning', 'finishing', 'closing', 'closed']);

/** Prints a run's id once a worker has accepted it, so that exit code 0 means that it is under way. Throws a refusal. */
export async function detachFrom(
  kind: 'session' | 'batch',
  run: SessionHandle | BatchHandle,
  format: string,
): Promise<void> {
  exitOnInterrupt(kind, run.id, say);
  using _stalls = new StallDetector(run, say);
  const over = new AbortController();
  const signs = [untilStartEvent(run), untilAtWork(run, WAITING_FOR[kind], over.signal)];
  await Promise.race(signs).finally(() => over.abort());
  if (format === 'text') print(run.id);
  else await printJson({ [`${kind}_id`]: run.id });
}

async function untilStartEvent(run: SessionHandle | BatchHandle): Promise<void> {
  for await (const event of run.events()) {
    if (event.type === 'notice') say(event.text);
    if (event.type === 'started' || event.type === 'batch_started') return;
  }
  const result = await run.result();
  if ('reason' in result && result.reason !== 'completed') throw new UserError(result.result);
  if ('isSuccess' in result && !result.isSuccess) throw new UserError(result.problem ?? `The batch ${run.id} failed.`);
}

/** The events of a run on a host that shares no store with this one never come here. */
async function untilAtWork(run: SessionHandle | BatchHandle, waitingFor: string, over: AbortSignal): Promise<void> {
  await sleep(POLL_MS, undefined, { signal: over });
  say(waitingFor);
  for (; ; await sleep(POLL_MS, undefined, { signal: over })) {
    const status = await run.status().catch(() => undefined);
    if (status && !UNDECIDED.has(status.phase)) return;
  }
}
