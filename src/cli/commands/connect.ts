import { LonghaulClient } from '../../client/client';
import type { Wiring } from '../services/wiring';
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
