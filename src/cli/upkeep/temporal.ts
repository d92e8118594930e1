import type { Environment } from '../../settings/home';
import { type TemporalTarget, temporalTarget } from '../../settings/temporal';
import { runningServices } from '../embedded/services';

/** Longhaul's own server, if it is running. */
export async function ownServer(env: Environment): Promise<TemporalTarget | undefined> {
  const services = await runningServices(env);
  return services && temporalTarget(services.address, {});
}
