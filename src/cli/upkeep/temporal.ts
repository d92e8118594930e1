import { Client, Connection } from '@temporalio/client';
import type { Environment } from '../../settings/home';
import { type TemporalTarget, temporalTarget } from '../../settings/temporal';
import { runningServices } from '../embedded/services';

/** Longhaul's own server, if it is running. */
export async function ownServer(env: Environment): Promise<TemporalTarget | undefined> {
  const services = await runningServices(env);
  return services && temporalTarget(services.address, {});
}

/** Puts questions to a server. Unlike a session's client, it does not wait for one that is down to come back. */
export async function asking<T>(
  { connection: options, namespace }: TemporalTarget,
  limitMs: number,
  ask: (client: Client) => Promise<T>,
): Promise<T> {
  // gRPC would send even loopback traffic to a proxy that the environment names.
  const channelArgs = /^(127\.|localhost:)/.test(options.address) ? { 'grpc.enable_http_proxy': 0 } : {};
  const connection = Connection.lazy({ ...options, channelArgs, interceptors: [] });
  return connection
    .withDeadline(Date.now() + limitMs, () => ask(new Client({ connection, namespace })))
    .finally(() => connection.close());
}
