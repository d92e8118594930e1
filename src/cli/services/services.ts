import { existsSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { hasCredentials } from '../../platform/configuration/provider';
import { type TemporalTarget, temporalTarget } from '../../platform/configuration/temporal';
import { workerSettings } from '../../platform/configuration/worker';
import { withLock } from '../../platform/processes/lock';
import { isRunning } from '../../platform/processes/process-table';
import { WantedWorker, workerEnvironment } from './environment';
import { endpointsOf, isLoopbackPort } from './ports';
import { findIsolation } from './server';
import {
  GATE_VERSION,
  type Notify,
  type PidRecord,
  type ServerInfo,
  type Service,
  ServiceRegistry,
} from './service-registry';
import { findTemporalCli } from './temporal-cli';

const SERVICE_MANAGER = path.join(__dirname, 'service-manager.js');
// More than one, since a server that loses the race for a port takes another on its next try.
const START_ATTEMPTS = 3;
const UP_LIMIT_MS = 90_000;
const QUIET_WAIT_MS = 2000;
const POLL_MS = 25;

export const UNGATED =
  'The background services are those of an earlier release, which other users can reach. ' +
  'Run `longhaul up` with the API key to replace them, or `longhaul down` to stop them.';

export const CERTIFICATE_LOST =
  "The gate's certificate is missing or has changed. Run `longhaul up` with the API key to replace the services.";

const WITHOUT_NAMESPACE =
  'The server has no network namespace. Its payloads are encrypted, so other users of this machine cannot ' +
  'give it a task or read one, but they can list and stop sessions. See "Without a namespace" in docs/topics/services.md.';

interface Endpoints {
  address: string;
  uiUrl: string;
}

/** The server that TEMPORAL_ADDRESS names, or else Longhaul's own, which is started if need be. */
export async function reachTemporal(
  env: Environment,
  notify: Notify,
  { startsWork = true } = {},
): Promise<TemporalTarget> {
  if (env.TEMPORAL_ADDRESS) return namedServer(env.TEMPORAL_ADDRESS, env);
  const running = startsWork ? undefined : await runningServices(env);
  if (running?.workerPid) return ownTarget(env, running.address);
  await assertCanStart(env);
  return ownTarget(env, (await up(env, notify)).address);
}

/** A worker without a key could do nothing but end the sessions that are waiting for one. */
export async function assertCanStart(env: Environment): Promise<void> {
  if (hasCredentials(env)) return;
  const { manager, worker } = new ServiceRegistry(env);
  if (!(await manager.running()) && !(await worker.running()))
    throw new UserError(
      'Longhaul needs an API key to start. Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN) in this shell, and run again.',
    );
}

/** Makes sure that a server and a worker that suits this caller run in the background, and are ready. */
export async function up(env: Environment, notify: Notify): Promise<Endpoints> {
  const registry = new ServiceRegistry(env);
  const wanted = await WantedWorker.of(env);
  // Here the user reads of a bad value, and the worker that runs is not replaced by one that cannot start.
  workerSettings(env);
  const running = (await registry.worker.running()) ?? (await registry.manager.running());
  if (running) wanted.assertCanShareWith(running.profile);
  const repair = async (): Promise<ServerInfo> =>
    (await serving(registry, wanted)) ?? bringUp(registry, wanted, env, notify);
  const server = (await serving(registry, wanted)) ?? (await withLock(registry.lock, notify, repair));
  if (!server.bubblewrap) notify(WITHOUT_NAMESPACE);
  for (const warning of lostPorts(server)) notify(warning);
  return endpointsOf(server.ports);
}

/** Ends the background processes and waits for that. False if none ran. */
export async function down(env: Environment, notify: Notify = () => {}): Promise<boolean> {
  const { lock, manager, worker, server } = new ServiceRegistry(env);
  if (!existsSync(path.dirname(lock))) return false;
  // In this order nothing is restarted, and the worker has a server to report to while it drains.
  return withLock(lock, notify, async () =>
    [await manager.stop(), await worker.stop(notify), await server.stop()].includes(true),
  );
}

export async function runningServices(
  env: Environment,
): Promise<(Endpoints & { workerPid: number | undefined }) | undefined> {
  const registry = new ServiceRegistry(env);
  const [server, worker] = await Promise.all([registry.server.running(), registry.worker.running()]);
  if (!server?.ready || !isGated(server) || !registry.hasCertificateOf(server)) return undefined;
  return { ...endpointsOf(server.ports), workerPid: worker?.pid };
}

/** Longhaul's own server, if it is running. */
export async function ownServer(env: Environment): Promise<TemporalTarget | undefined> {
  const services = await runningServices(env);
  return services && ownTarget(env, services.address);
}

function ownTarget(env: Environment, address: string): TemporalTarget {
  return new ServiceRegistry(env).credentials.target(address);
}

/**
 * The server at the address that TEMPORAL_ADDRESS gives, which may be Longhaul's own. While that is down, anyone can
 * take its port, so the address still stands for it unless the user says how to speak to another.
 */
export async function namedServer(address: string, env: Environment): Promise<TemporalTarget> {
  const named = temporalTarget(address, env);
  const last = await new ServiceRegistry(env).server.latest();
  if (!last || !isGated(last) || !isLoopbackPort(address, last.ports.port)) return named;
  if ((env.TEMPORAL_TLS || named.connection.tls) && !(await isRunning(last))) return named;
  return { ...ownTarget(env, endpointsOf(last.ports).address), namespace: named.namespace };
}

/** A warning for each port that the server wanted and did not get. */
export function lostPorts({ ports, wanted = ports }: ServerInfo): string[] {
  const { address, uiUrl } = endpointsOf(ports);
  const advice = {
    port: `Give Temporal's own CLI \`--address ${address}\`, or it talks to that program.`,
    uiPort: `The Web UI is at ${uiUrl}.`,
  };
  return (['port', 'uiPort'] as const)
    .filter((name) => ports[name] !== wanted[name])
    .map((name) => `Another program has port ${wanted[name]}, or had it when the server started. ${advice[name]}`);
}

/** False for a server that an earlier release left running. */
export function isGated(server: PidRecord<ServerInfo>): boolean {
  return server.gateVersion === GATE_VERSION;
}

async function serving(registry: ServiceRegistry, wanted: WantedWorker): Promise<ServerInfo | undefined> {
  const [manager, server, worker] = await Promise.all([
    registry.manager.running(),
    registry.server.running(),
    registry.worker.running(),
  ]);
  if (!manager || !server?.ready || !worker?.ready || !registry.hasCertificateOf(server)) return undefined;
  if (!isGated(server) || !server.companion || !(await isRunning(server.companion))) return undefined;
  return wanted.accepts(manager.profile) && wanted.accepts(worker.profile) ? server : undefined;
}

/** Whatever is amiss, the cure is a new service manager, which adopts what still runs and starts the rest. */
async function bringUp(
  registry: ServiceRegistry,
  wanted: WantedWorker,
  env: Environment,
  notify: Notify,
): Promise<ServerInfo> {
  const [manager, last] = await Promise.all([registry.manager.running(), registry.server.latest()]);
  const earlier = last && !isGated(last) && (manager ?? (await registry.worker.running()));
  if (earlier && wanted.defersTo(earlier.profile)) throw new UserError(UNGATED);
  if (manager && wanted.defersTo(manager.profile)) return untilServing(registry, wanted, notify);
  // A new service manager would begin the long work again.
  if (manager?.busyWith && wanted.accepts(manager.profile)) return untilServing(registry, wanted, notify);
  const stranded = last && !registry.hasCertificateOf(last) && (await registry.worker.running());
  if (stranded && wanted.defersTo(stranded.profile)) throw new UserError(CERTIFICATE_LOST);

  const temporalCli = await findTemporalCli(env, notify);
  const isolation = await findIsolation(env, notify, last?.bubblewrap);
  await registry.manager.stop();
  await stopUngated(registry, notify);
  const [server, worker] = await Promise.all([registry.server.running(), registry.worker.running()]);
  if (!server) notify('Starting a Temporal server and a worker in the background. `longhaul down` stops them.');
  if (!server && isolation.bubblewrap === undefined)
    notify(`A network namespace cannot be made (${isolation.whyNot}).`);
  if (worker && !wanted.accepts(worker.profile)) {
    notify(
      'Replacing the background worker: the key, the endpoint, the proxy, the telemetry or the version has changed.',
    );
    for (const key of wanted.keysLostFrom(worker.profile))
      notify(
        `The new worker lacks ${key}, which is not set here. If work under way needs it, set it and run \`longhaul up\`.`,
      );
    await registry.worker.stop(notify);
  }

  const command = [process.execPath, SERVICE_MANAGER, temporalCli, isolation.bubblewrap ?? []].flat();
  await registry.manager.launch(command, workerEnvironment(env), { profile: wanted.profile() });
  try {
    return await untilServing(registry, wanted, notify);
  } catch (error) {
    await registry.manager.stop();
    if (!worker) await registry.worker.stop();
    if (!server) await registry.server.stop();
    throw error;
  }
}

/** The worker goes first, so that it has a server to report to while it drains. */
async function stopUngated({ server, worker }: ServiceRegistry, notify: Notify): Promise<void> {
  const last = await server.latest();
  if (!last || isGated(last)) return;
  if (await isRunning(last)) notify('Replacing the background server of an earlier release. Sessions go on.');
  await worker.stop(notify);
  await server.stop();
}

async function untilServing(registry: ServiceRegistry, wanted: WantedWorker, notify: Notify): Promise<ServerInfo> {
  const services = [registry.server, registry.worker];
  const earlier = await Promise.all(services.map(async (service) => (await service.latest())?.pid));
  const speakAt = Date.now() + QUIET_WAIT_MS;
  const said = new Set<string>();
  for (let deadline = Date.now() + UP_LIMIT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const server = await serving(registry, wanted);
    if (server) return server;
    const manager = await registry.manager.running();
    if (!manager) throw await startFailure(registry.manager);
    if (manager.busyWith) deadline = Date.now() + UP_LIMIT_MS;
    if (manager.busyWith && !said.has(manager.busyWith) && Date.now() > speakAt) {
      said.add(manager.busyWith);
      notify(manager.busyWith);
    }
    for (const service of services) {
      const record = await service.latest();
      if (!record || record.ready || record.attempt < START_ATTEMPTS || earlier.includes(record.pid)) continue;
      if (!(await isRunning(record))) throw await startFailure(service);
    }
  }
  throw await startFailure((await registry.server.running())?.ready ? registry.worker : registry.server);
}

async function startFailure({ name, log }: Pick<Service<object>, 'name' | 'log'>): Promise<UserError> {
  const cause = (await log.lastOutput()).map((line) => `  ${line}\n`).join('');
  return new UserError(
    `Longhaul's background ${name} could not start.\n${cause}Its log is ${log.file}. Mend the cause and run \`longhaul up\`.`,
  );
}

/** Gives a workflow's page in Temporal's Web UI, if it is known where that is. The link holds no secret. */
export async function webUiLink(env: Environment): Promise<(workflowId: string) => string | undefined> {
  const uiUrl = env.TEMPORAL_ADDRESS ? env.TEMPORAL_UI_URL : (await runningServices(env))?.uiUrl;
  const namespace = encodeURIComponent((env.TEMPORAL_ADDRESS && env.TEMPORAL_NAMESPACE) || 'default');
  return (workflowId) => uiUrl && `${uiUrl}/namespaces/${namespace}/workflows/${encodeURIComponent(workflowId)}`;
}

/** A workflow's page, for the owner's terminal and for no file. */
export async function printedLink(workflowId: string, env: Environment): Promise<string | undefined> {
  const link = (await webUiLink(env))(workflowId);
  return link && !env.TEMPORAL_ADDRESS ? signingIn(link, env) : link;
}

/** A page of Longhaul's own Web UI, with the token that signs a browser in. */
export function signingIn(link: string, env: Environment): string {
  return `${link}?token=${new ServiceRegistry(env).credentials.token('link')}`;
}
