import { LonghaulClient } from '../../client/client';
import { reachTemporal } from '../services/services';
import { say } from '../view/terminal';

/** Only a command that starts work has a say in what the background worker is like. */
export async function connect({ startsWork = false } = {}): Promise<LonghaulClient> {
  return LonghaulClient.connect(await reachTemporal(process.env, say, { startsWork }), process.env, say);
}
