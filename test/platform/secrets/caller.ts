import { LonghaulClient } from '../../../src/client/client';
import type { SessionEvent } from '../../../src/core/events';
import type { SessionInput } from '../../../src/core/session-input';
import { temporalTarget } from '../../../src/platform/configuration/temporal';
import { ROOT } from '../../agent/subagents/cast';
import type { Rig } from '../../support/rig/rig';
import { afterTest } from '../../support/scratch';

/** Runs a session to its end for a user who has the variables `env`, which the worker lacks. */
export async function runAsCaller(rig: Rig, env: Record<string, string>, input: Partial<SessionInput>) {
  const client = await LonghaulClient.connect(temporalTarget(rig.address, {}), { ...rig.env, ...env });
  afterTest(() => client.close());
  const session = await client.start({ prompt: ROOT, allowedTools: ['Bash'], approvalTimeout: '0s', ...input });
  const events: SessionEvent[] = [];
  for await (const event of session.events()) events.push(event);
  return { events, result: await session.result() };
}
