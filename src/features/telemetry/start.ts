import type { Host } from '../../agent/session/host';
import type { Environment } from '../../core/environment';
import { destinationsIn, type Warn } from './destinations';

/** Exports the events of this worker's sessions, until it is disposed of. Without an exporter it loads nothing. */
export async function startTelemetry(host: Host, env: Environment, warn: Warn): Promise<AsyncDisposable | undefined> {
  const destinations = destinationsIn(env, warn);
  if (!Object.values(destinations).some(Boolean)) return undefined;
  const { subscribe } = await import('./subscriber.js');
  return subscribe(host, env, destinations, warn);
}
