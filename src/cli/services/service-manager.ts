// The program that keeps the server and the worker running: `node service-manager.js TEMPORAL_CLI ENTRY [BUBBLEWRAP]`.
// It handles no signal. However it is killed, both go on, and the next keeper adopts them.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../core/errors';
import { workerSettings } from '../../platform/configuration/worker';
import { isRunning, type ProcessIdentity } from '../../platform/processes/process-identity';
import { workerEnvironment } from './environment';
import { endpointsOf } from './ports';
import { checkWorker, prepareSealing, prepareServer } from './readiness';
import { launchServer } from './server-launch';
import {
  end,
  type Entry,
  type Launched,
  type Patiently,
  type Post,
  type Progress,
  ServiceRegistry,
} from './service-registry';

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
const STEADY_AFTER_MS = 10_000;
const START_LIMIT_MS = 60_000;
const READY_POLL_MS = 50;
const WATCH_MS = 500;

interface Service<Facts extends Progress> {
  post: Post<Facts>;
  launch(progress: Progress): Promise<Launched<Facts>>;
  /** Throws until the process is fit for use. */
  prepare(entry: Entry<Facts>): Promise<void>;
}

const charges = new Map<string, ProcessIdentity>();
let dismissed = false;

async function main(temporalCli: string, entry: string, bubblewrap: string | undefined): Promise<void> {
  const registry = new ServiceRegistry(process.env);
  const { keeper, server, worker, database, credentials } = registry;
  const self = await keeper.running();
  if (self?.pid !== process.pid) throw new Error('Only `longhaul up` can start the keeper.');

  const patiently: Patiently = async (busyWith, work) => {
    await keeper.record({ ...self, busyWith });
    try {
      return await work();
    } finally {
      if ((await keeper.latest())?.pid === self.pid) await keeper.record(self);
    }
  };

  void keep({
    post: server,
    launch: (progress) => launchServer(registry, { temporalCli, bubblewrap }, progress, patiently),
    async prepare({ ports, certificate }) {
      const { address } = endpointsOf(ports);
      await prepareServer(address, database, credentials.tls);
      await prepareSealing(address, credentials.sealKeyFile, credentials.tls, patiently);
      const current = await worker.running();
      if (current && (current.address !== address || current.certificate !== certificate)) await worker.stop();
    },
  });

  void keep({
    post: worker,
    async launch(progress) {
      let host = await server.running();
      for (; !host?.ready || !registry.hasCertificateOf(host); host = await server.running())
        await sleep(READY_POLL_MS);
      const { address } = endpointsOf(host.ports);
      const env = workerEnvironment(process.env);
      const { graceMs } = workerSettings(env);
      return worker.launch([process.execPath, entry, 'worker'], env, {
        ...progress,
        profile: self.profile,
        address,
        certificate: host.certificate,
        graceMs,
      });
    },
    prepare: ({ address, pid }) => checkWorker(address, pid, credentials.tls),
  });

  while ((await keeper.latest().catch(() => self))?.pid === self.pid) {
    await Promise.allSettled([keeper, server, worker].map(({ log }) => log.trim()));
    await sleep(WATCH_MS);
    await endIfCertificateLost(registry, self.profile.hasKey).catch((error: unknown) =>
      console.error(messageOf(error)),
    );
  }
  // LONGHAUL_HOME has been deleted, and with it the pid files by which `down` could have found these processes.
  dismissed = true;
  await Promise.all([...charges.values()].map(end));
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

async function keep<Facts extends Progress>(service: Service<Facts>): Promise<void> {
  let attempt = 1;
  for (let backoffMs = FIRST_BACKOFF_MS; !dismissed; backoffMs = Math.min(2 * backoffMs, LONGEST_BACKOFF_MS)) {
    const began = Date.now();
    // A fault of the keeper's own, such as a full disk, may pass, so it counts as one more failed start.
    const served = await serveOnce(service, attempt).catch((error: unknown) =>
      service.post.log.note(messageOf(error)).catch(() => console.error(messageOf(error))),
    );
    attempt = served ? 1 : attempt + 1;
    if (Date.now() - began > STEADY_AFTER_MS) backoffMs = FIRST_BACKOFF_MS;
    await sleep(backoffMs);
  }
}

/** Sees one process through to its end. False if it never became ready. */
async function serveOnce<Facts extends Progress>(service: Service<Facts>, attempt: number): Promise<boolean> {
  const { post } = service;
  const adopted = await post.running();
  const { entry, ended } = adopted
    ? { entry: adopted, ended: endOf(adopted) }
    : await service.launch({ ready: false, attempt });
  charges.set(post.name, entry);
  // Nobody can reach a server whose gate has ended.
  if (entry.companion) void endOf(entry.companion).then(() => end(entry));
  const served = entry.ready || (await becomesReady(service, entry));
  await post.log.note(`The ${post.name} ended (${await ended}).`);
  return served;
}

async function becomesReady<Facts extends Progress>(service: Service<Facts>, entry: Entry<Facts>): Promise<boolean> {
  const { post } = service;
  for (const deadline = Date.now() + START_LIMIT_MS; await isRunning(entry); await sleep(READY_POLL_MS)) {
    try {
      await service.prepare(entry);
      await post.record({ ...entry, ready: true });
      return true;
    } catch (error) {
      if (Date.now() < deadline) continue;
      await post.log.note(`The ${post.name} is not ready after ${START_LIMIT_MS / 1000} s: ${messageOf(error)}`);
      await end(entry);
    }
  }
  return false;
}

async function endOf(adopted: ProcessIdentity): Promise<string> {
  while (await isRunning(adopted)) await sleep(WATCH_MS);
  return 'status unknown';
}

const [temporalCli = '', entry = '', bubblewrap] = process.argv.slice(2);
void main(temporalCli, entry, bubblewrap);
