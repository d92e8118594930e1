import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchHandle, SessionHandle } from '../../client/run-handle';
import { UserError } from '../../core/errors';
import { say } from '../view/terminal';
import { stillRunning, StallDetector } from './stall-detector';

const POLL_MS = 2000;
export const PLANNING =
  'Waiting for the job to be accepted. Its items are listed and its commands are tried on a sample, which can take minutes.';
const WAITING_FOR = { session: 'Waiting for the session to open.', batch: PLANNING };
/** A run that was refused passes through some of these too. */
const UNDECIDED = new Set(['starting', 'planning', 'finishing', 'closing', 'closed']);

/** Waits until a worker has accepted a run, so that exit code 0 means that it is under way. Throws why it was refused. */
export async function untilAccepted(kind: 'session' | 'batch', run: SessionHandle | BatchHandle): Promise<void> {
  process.once('SIGINT', () => {
    say(stillRunning(kind, run.id));
    process.exit(130);
  });
  using _stalls = new StallDetector(run, say);
  const over = new AbortController();
  await Promise.race([untilStartEvent(run), untilAtWork(run, WAITING_FOR[kind], over.signal)]).finally(() =>
    over.abort(),
  );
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
