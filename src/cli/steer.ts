import { LonghaulClient } from '../client/client';
import type { SessionHandle } from '../client/run-handle';
import type { Wiring } from './program';
import { reachTemporal } from './services';

/** Only a command that starts work has a say in what the background worker is like. */
export async function withClient(
  wiring: Wiring,
  act: (client: LonghaulClient) => Promise<void>,
  { startsWork = false } = {},
): Promise<void> {
  await using client = await LonghaulClient.connect(await reachTemporal(wiring, { startsWork }), wiring.env);
  await act(client);
}

/** Does one thing to a session that is running. */
export function steer(id: string, wiring: Wiring, act: (session: SessionHandle) => Promise<void>): Promise<void> {
  return withClient(wiring, (client) => act(client.attach(id)));
}
