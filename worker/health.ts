import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import { messageOf, UserError } from '../src/core/errors';
import type { Address } from '../src/platform/configuration/worker';
import { isFromForeignPage, namesLoopback, openSocketTables, peerUserFrom } from '../src/platform/network/caller';
import type { WorkerLifecycle } from './lifecycle';

const SCRAPE_LIMIT_MS = 5000;

const GAUGES = [
  ['limit', 'How many may run at once.'],
  ['used', 'How many are running.'],
  ['waiting', 'How many wait in this worker for a slot.'],
] as const;

/**
 * `exporter` is where Temporal's SDK serves its metrics, which it can do only on a listener of its own that is open to
 * all. A worker that answers only its owner has none.
 */
export async function serveHealth(
  { host, port }: Address,
  { exporter, isPrivate }: { exporter?: string; isPrivate: boolean },
  worker: () => WorkerLifecycle | undefined,
): Promise<Disposable> {
  const peerUser = isPrivate ? peerUserFrom(openSocketTables()) : undefined;

  async function isRefused({ headers, socket }: IncomingMessage): Promise<boolean> {
    if (!peerUser) return false;
    return !namesLoopback(headers) || isFromForeignPage(headers) || (await peerUser(socket)) !== process.getuid?.();
  }

  async function answer(request: IncomingMessage): Promise<[status: number, text: string]> {
    if (await isRefused(request)) return [403, 'This worker answers only its owner, at 127.0.0.1 or localhost.\n'];
    const path = request.url?.split('?')[0];
    const health = worker();
    if (path === '/livez') return [200, 'alive\n'];
    if (path === '/metrics') return [200, health ? gaugesOf(health) + (exporter ? await scrape(exporter) : '') : ''];
    if (path !== '/readyz') return [404, 'There are /livez, /readyz and /metrics.\n'];
    const why = health ? await health.whyNotReady() : 'starting';
    return why ? [503, `${why}\n`] : [200, 'ready\n'];
  }

  const server = createServer((request, response) => {
    void answer(request)
      .catch((error: unknown) => [500, `${messageOf(error)}\n`] as const)
      .then(([status, text]) =>
        response.writeHead(status, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }).end(text),
      );
  });
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw new UserError(`LONGHAUL_HEALTH_ADDRESS cannot be listened on: ${messageOf(error)}`);
  });
  return { [Symbol.dispose]: () => server.close().closeAllConnections() };
}

async function scrape(exporter: string): Promise<string> {
  return (await fetch(`http://${exporter}/metrics`, { signal: AbortSignal.timeout(SCRAPE_LIMIT_MS) })).text();
}

function gaugesOf({ slots }: WorkerLifecycle): string {
  const lines = GAUGES.flatMap(([field, help]) => [
    `# HELP longhaul_slots_${field} ${help}`,
    `# TYPE longhaul_slots_${field} gauge`,
    ...Object.entries(slots).map(([kind, ofKind]) => `longhaul_slots_${field}{kind="${kind}"} ${ofKind[field]}`),
  ]);
  return `${lines.join('\n')}\n`;
}
