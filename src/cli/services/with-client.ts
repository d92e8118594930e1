import { LonghaulClient } from '../../client/client';
import { reachTemporal } from './commands';
import type { Wiring } from './wiring';

/** Only a command that starts work has a say in what the background worker is like. */
export async function withClient(
  wiring: Wiring,
  act: (client: LonghaulClient) => Promise<void>,
  { startsWork = false } = {},
): Promise<void> {
  await using client = await LonghaulClient.connect(await reachTemporal(wiring, { startsWork }), wiring.env);
  await act(client);
}
