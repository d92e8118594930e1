// A session on hold may wait for days, and a script that follows it has to know.
import { setTimeout as sleep } from 'node:timers/promises';
import type { SessionHandle } from '../../client/run-handle';
import type { SessionStatus } from '../../core/session-api';
import { NO_SPEND } from '../../core/spend';
import { shellWord } from '../../core/text';
import type { JsonRenderer } from '../view/json-output';
import { hasTerminal } from '../view/prompt';
import { printJson, say } from '../view/terminal';

/** The event is logged before a query can see what it tells of, and an old one may tell of a hold that is over. */
const SETTLE_MS = 300;
const RETRY_MS = 2000;

/**
 * For a session that has said that it is paused. If that is a hold, and there is no terminal, says why and ends the
 * process. The session stays open. Without `json`, the output is text.
 */
export async function exitIfHeld(session: SessionHandle, json?: JsonRenderer): Promise<void> {
  if (hasTerminal()) return;
  const { why, turn: turns, costUsd, isEstimate } = await statusOf(session);
  if (why === undefined) return;
  const id = shellWord(session.id);
  say(
    `The session is on hold, and stays open.\n  To go on:  longhaul resume ${id}\n  To end it: longhaul cancel ${id}`,
  );
  if (json) {
    const ending = { ...NO_SPEND, reason: null, result: why, turns, costUsd, isEstimate, permissionDenials: [] };
    // Only a session that has ended reports these two.
    await printJson({ ...json.result(ending), usage: undefined, permission_denials: undefined, paused: why });
  }
  // The wait for the result would keep the process alive.
  process.stdout.write('', () => process.exit(1));
}

/** No worker may be there to answer just now. */
async function statusOf(session: SessionHandle): Promise<SessionStatus> {
  for (let waitMs = SETTLE_MS; ; waitMs = RETRY_MS) {
    await sleep(waitMs, undefined, { ref: false });
    const status = await session.status().catch(() => undefined);
    if (status) return status;
  }
}
