import { existsSync } from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { type TemporalTarget, temporalTarget } from '../../platform/configuration/temporal';
import { workerSettings } from '../../platform/configuration/worker';
import { withLock } from '../../platform/processes/lock';
import { isRunning } from '../../platform/processes/process-identity';
import { Wish, workerEnvironment } from './environment';
import { findIsolation } from './isolation';
import { endpointsOf, isLoopbackPort } from './ports';
import { type Entry, GATE_VERSION, type Post, ServiceRegistry, type ServerFacts } from './service-registry';
import { findTemporalCli } from './temporal-cli';

const KEEPER = path.join(__dirname, 'service-manager.js');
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
  'give it a task or read one, but they can list and stop sessions. See "Without a namespace" in docs/services.md.';

/** A warning for each port that the server wanted and did not get. */
export function lostPorts({ ports, wanted = ports }: ServerFacts): string[] {
  const { address, uiUrl } = endpointsOf(ports);
  const advice = {
    port: `Give Temporal's own CLI \`--address ${address}\`, or it talks to that program.`,
    uiPort: `The Web UI is at ${uiUrl}.`,
  };
  return (['port', 'uiPort'] as const)
    .filter((name) => ports[name] !== wanted[name])
    .map((name) => `Another program has port ${wanted[name]}, or had it when the server started. ${advice[name]}`);
}

export interface Endpoints {
  address: string;
  uiUrl: string;
}

export interface UpOptions {
  env: Environment;
  /** The JavaScript file of the command line, which the keeper runs as `node ENTRY worker`. */
  entry: string;
  notify: (line: string) => void;
}

/** Makes sure that a server and a worker that suits this caller run in the background, and are ready. */
export async function up(options: UpOptions): Promise<Endpoints> {
  const registry = new ServiceRegistry(options.env);
  const wish = await Wish.of(options.env, options.entry);
  // Here the user reads of a bad value, and the worker that runs is not replaced by one that cannot start.
  workerSettings(options.env);
  const running = (await registry.worker.running()) ?? (await registry.keeper.running());
  if (running) wish.assertCanShareWith(running.profile);
  const repair = async (): Promise<ServerFacts> => (await serving(registry, wish)) ?? bringUp(registry, wish, options);
  const server = (await serving(registry, wish)) ?? (await withLock(registry.lock, options.notify, repair));
  if (!server.bubblewrap) options.notify(WITHOUT_NAMESPACE);
  for (const warning of lostPorts(server)) options.notify(warning);
  return endpointsOf(server.ports);
}

/** Ends the background processes and waits for that. False if none ran. */
export async function down(env: Environment, notify: (line: string) => void = () => {}): Promise<boolean> {
  const { lock, keeper, worker, server } = new ServiceRegistry(env);
  if (!existsSync(path.dirname(lock))) return false;
  // In this order nothing is restarted, and the worker has a server to report to while it drains.
  return withLock(lock, notify, async () =>
    [await keeper.stop(), await worker.stop(notify), await server.stop()].includes(true),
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

export function ownTarget(env: Environment, address: string): TemporalTarget {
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

/** False for a server that an earlier release left running. */
export function isGated(server: Entry<ServerFacts>): boolean {
  return server.gateVersion === GATE_VERSION;
}

async function serving(registry: ServiceRegistry, wish: Wish): Promise<ServerFacts | undefined> {
  const [keeper, server, worker] = await Promise.all([
    registry.keeper.running(),
    registry.server.running(),
    registry.worker.running(),
  ]);
  if (!keeper || !server?.ready || !worker?.ready || !registry.hasCertificateOf(server)) return undefined;
  if (!isGated(server) || !server.companion || !(await isRunning(server.companion))) return undefined;
  return wish.accepts(keeper.profile) && wish.accepts(worker.profile) ? server : undefined;
}

/** Whatever is amiss, the cure is a new keeper, which adopts what still runs and starts the rest. */
async function bringUp(registry: ServiceRegistry, wish: Wish, { env, entry, notify }: UpOptions): Promise<ServerFacts> {
  const [keeper, last] = await Promise.all([registry.keeper.running(), registry.server.latest()]);
  const earlier = last && !isGated(last) && (keeper ?? (await registry.worker.running()));
  if (earlier && wish.defersTo(earlier.profile)) throw new UserError(UNGATED);
  if (keeper && wish.defersTo(keeper.profile)) return untilServing(registry, wish, notify);
  // A new keeper would begin the long work again.
  if (keeper?.busyWith && wish.accepts(keeper.profile)) return untilServing(registry, wish, notify);
  const stranded = last && !registry.hasCertificateOf(last) && (await registry.worker.running());
  if (stranded && wish.defersTo(stranded.profile)) throw new UserError(CERTIFICATE_LOST);

  const temporalCli = await findTemporalCli(env, notify);
  const isolation = await findIsolation(env, notify, last?.bubblewrap);
  await registry.keeper.stop();
  await stopUngated(registry, notify);
  const [server, worker] = await Promise.all([registry.server.running(), registry.worker.running()]);
  if (!server) notify('Starting a Temporal server and a worker in the background. `longhaul down` stops them.');
  if (!server && isolation.bubblewrap === undefined)
    notify(`A network namespace cannot be made (${isolation.whyNot}).`);
  if (worker && !wish.accepts(worker.profile)) {
    notify('Replacing the background worker: the key, the endpoint, the telemetry or the version has changed.');
    await registry.worker.stop(notify);
  }

  const command = [process.execPath, KEEPER, temporalCli, path.resolve(entry), isolation.bubblewrap ?? []].flat();
  await registry.keeper.launch(command, workerEnvironment(env), { profile: wish.profile() });
  try {
    return await untilServing(registry, wish, notify);
  } catch (error) {
    await registry.keeper.stop();
    if (!worker) await registry.worker.stop();
    if (!server) await registry.server.stop();
    throw error;
  }
}

/** The worker goes first, so that it has a server to report to while it drains. */
async function stopUngated({ server, worker }: ServiceRegistry, notify: (line: string) => void): Promise<void> {
  const last = await server.latest();
  if (!last || isGated(last)) return;
  if (await isRunning(last)) notify('Replacing the background server of an earlier release. Sessions go on.');
  await worker.stop(notify);
  await server.stop();
}

async function untilServing(
  registry: ServiceRegistry,
  wish: Wish,
  notify: (line: string) => void,
): Promise<ServerFacts> {
  const services = [registry.server, registry.worker];
  const earlier = await Promise.all(services.map(async (post) => (await post.latest())?.pid));
  const speakAt = Date.now() + QUIET_WAIT_MS;
  const said = new Set<string>();
  for (let deadline = Date.now() + UP_LIMIT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const server = await serving(registry, wish);
    if (server) return server;
    const keeper = await registry.keeper.running();
    if (!keeper) throw await startFailure(registry.keeper);
    if (keeper.busyWith) deadline = Date.now() + UP_LIMIT_MS;
    if (keeper.busyWith && !said.has(keeper.busyWith) && Date.now() > speakAt) {
      said.add(keeper.busyWith);
      notify(keeper.busyWith);
    }
    for (const post of services) {
      const entry = await post.latest();
      if (!entry || entry.ready || entry.attempt < START_ATTEMPTS || earlier.includes(entry.pid)) continue;
      if (!(await isRunning(entry))) throw await startFailure(post);
    }
  }
  throw await startFailure((await registry.server.running())?.ready ? registry.worker : registry.server);
}

async function startFailure({ name, log }: Pick<Post<object>, 'name' | 'log'>): Promise<UserError> {
  const cause = (await log.lastWords()).map((line) => `  ${line}\n`).join('');
  return new UserError(
    `Longhaul's background ${name} could not start.\n${cause}Its log is ${log.file}. Mend the cause and run \`longhaul up\`.`,
  );
}
