// The program that keeps the server and the worker running: `node service-manager.js TEMPORAL_CLI [BUBBLEWRAP]`.
// It handles no signal. However it is killed, both go on, and the next service manager adopts them.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../core/errors';
import { workerSettings } from '../../platform/configuration/worker';
import { isRunning, type ProcessIdentity } from '../../platform/processes/process-table';
import { COMMAND_LINE, workerEnvironment } from './environment';
import { endpointsOf } from './ports';
import { checkWorker, prepareSealing, prepareServer } from './readiness';
import { launchServer } from './server-launch';
import {
  end,
  type Launched,
  type PidRecord,
  type Service,
  ServiceRegistry,
  type StartState,
  type WithoutTimeLimit,
} from './service-registry';

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
const STEADY_AFTER_MS = 10_000;
const START_LIMIT_MS = 60_000;
const READY_POLL_MS = 50;
const WATCH_MS = 500;

interface ServiceSpec<Info extends StartState> {
  service: Service<Info>;
  launch(start: StartState): Promise<Launched<Info>>;
  /** Throws until the process is fit for use. */
  prepare(record: PidRecord<Info>): Promise<void>;
}

const supervised = new Map<string, ProcessIdentity>();
let isShuttingDown = false;

async function main(temporalCli: string, bubblewrap: string | undefined): Promise<void> {
  const registry = new ServiceRegistry(process.env);
  const { manager, server, worker, database, credentials } = registry;
  const self = await manager.running();
  if (self?.pid !== process.pid) throw new Error('Only `longhaul up` can start the service manager.');

  const withoutTimeLimit: WithoutTimeLimit = async (busyWith, work) => {
    await manager.record({ ...self, busyWith });
    try {
      return await work();
    } finally {
      if ((await manager.latest())?.pid === self.pid) await manager.record(self);
    }
  };

  void supervise({
    service: server,
    launch: (start) => launchServer(registry, { temporalCli, bubblewrap }, start, withoutTimeLimit),
    async prepare({ ports, certificate }) {
      const { address } = endpointsOf(ports);
      await prepareServer(address, database, credentials.tls);
      await prepareSealing(address, credentials.sealKeyFile, credentials.tls, withoutTimeLimit);
      const current = await worker.running();
      if (current && (current.address !== address || current.certificate !== certificate)) await worker.stop();
    },
  });

  void supervise({
    service: worker,
    async launch(start) {
      let current = await server.running();
      for (; !current?.ready || !registry.hasCertificateOf(current); current = await server.running())
        await sleep(READY_POLL_MS);
      const { address } = endpointsOf(current.ports);
      const env = workerEnvironment(process.env);
      const { graceMs } = workerSettings(env);
      return worker.launch([process.execPath, COMMAND_LINE, 'worker'], env, {
        ...start,
        profile: self.profile,
        address,
        certificate: current.certificate,
        graceMs,
      });
    },
    prepare: ({ address, pid }) => checkWorker(address, pid, credentials.tls),
  });

  while ((await manager.latest().catch(() => self))?.pid === self.pid) {
    await Promise.allSettled([manager, server, worker].map(({ log }) => log.trim()));
    await sleep(WATCH_MS);
    await endIfCertificateLost(registry, self.profile.hasKey).catch((error: unknown) =>
      console.error(messageOf(error)),
    );
  }
  // LONGHAUL_HOME has been deleted, and with it the pid files by which `down` could have found these processes.
  isShuttingDown = true;
  await Promise.all([...supervised.values()].map(end));
  process.exit();
}

/** The worker goes first, so that it has a server to report to. It stays if its successor would lack its key. */
async function endIfCertificateLost(registry: ServiceRegistry, hasKey: boolean): Promise<void> {
  const latest = await registry.server.latest();
  if (!latest || registry.hasCertificateOf(latest) || !(await isRunning(latest))) return;
  const worker = await registry.worker.running();
  if (worker?.profile.hasKey && !hasKey) return;
  await registry.server.log.note("The gate's certificate is missing or has changed, so the server is replaced.");
  if (worker) await end(worker);
  await end(latest);
}

async function supervise<Info extends StartState>(spec: ServiceSpec<Info>): Promise<void> {
  let attempt = 1;
  for (let backoffMs = FIRST_BACKOFF_MS; !isShuttingDown; backoffMs = Math.min(2 * backoffMs, LONGEST_BACKOFF_MS)) {
    const began = Date.now();
    // A fault of the service manager's own, such as a full disk, may pass, so it counts as one more failed start.
    const served = await serveOnce(spec, attempt).catch((error: unknown) => spec.service.log.note(messageOf(error)));
    attempt = served ? 1 : attempt + 1;
    if (Date.now() - began > STEADY_AFTER_MS) backoffMs = FIRST_BACKOFF_MS;
    await sleep(backoffMs);
  }
}

/** Sees one process through to its end. False if it never became ready. */
async function serveOnce<Info extends StartState>(spec: ServiceSpec<Info>, attempt: number): Promise<boolean> {
  const { service } = spec;
  const adopted = await service.running();
  const { record, ended } = adopted
    ? { record: adopted, ended: endOf(adopted) }
    : await spec.launch({ ready: false, attempt });
  supervised.set(service.name, record);
  // Nobody can reach a server whose gate has ended.
  if (record.companion) void endOf(record.companion).then(() => end(record));
  const served = record.ready || (await becomesReady(spec, record));
  await service.log.note(`The ${service.name} ended (${await ended}).`);
  return served;
}

async function becomesReady<Info extends StartState>(
  spec: ServiceSpec<Info>,
  record: PidRecord<Info>,
): Promise<boolean> {
  const { service } = spec;
  for (const deadline = Date.now() + START_LIMIT_MS; await isRunning(record); await sleep(READY_POLL_MS)) {
    try {
      await spec.prepare(record);
      await service.record({ ...record, ready: true });
      return true;
    } catch (error) {
      if (Date.now() < deadline) continue;
      await service.log.note(`The ${service.name} is not ready after ${START_LIMIT_MS / 1000} s: ${messageOf(error)}`);
      await end(record);
    }
  }
  return false;
}

async function endOf(adopted: ProcessIdentity): Promise<string> {
  while (await isRunning(adopted)) await sleep(WATCH_MS);
  return 'status unknown';
}

// It is a file, and the disk may be full.
process.stderr.on('error', () => undefined);
const [temporalCli = '', bubblewrap] = process.argv.slice(2);
void main(temporalCli, bubblewrap);
