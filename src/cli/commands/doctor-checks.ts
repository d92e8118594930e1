import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import { hostname } from 'node:os';
import path from 'node:path';
import type { Client } from '@temporalio/client';
import { tsToMs } from '@temporalio/common';
import { defaultSettings, loadSettings } from '../../agent/settings/settings';
import { queryServer } from '../../client/connection';
import type { Environment } from '../../core/environment';
import { messageOf, succeeds } from '../../core/errors';
import { SHARED_TASK_QUEUE } from '../../core/session-api';
import { formatBytes } from '../../core/text';
import { idToSend, isOpenAi, pinned } from '../../engines/model/model-ids';
import { ModelRouter } from '../../engines/model/model-router';
import { hasCredentials, PROVIDER_NAMES, providerOf } from '../../platform/configuration/provider';
import { ADVICE_FOR_OWN_SERVER, adviceFor, type TemporalTarget } from '../../platform/configuration/temporal';
import { longhaulHome } from '../../platform/configuration/variables';
import { Git } from '../../platform/git/git';
import { OLDEST_GIT } from '../../platform/git/layout';
import { identify } from '../../platform/processes/process-table';
import { frozenWorkers } from '../../platform/processes/worker-leases';
import { howToInstall, installedBubblewrap } from '../../platform/programs/bubblewrap';
import { workingPrograms } from '../../platform/sandbox/probe';
import { Cipher } from '../../platform/store/cipher';
import { hostQueue } from '../../platform/store/host-queue';
import { AtLogin } from '../services/at-login';
import { workerEnvironment } from '../services/environment';
import { type ServerInfo, ServiceRegistry } from '../services/service-registry';
import { CERTIFICATE_LOST, isGated, lostPorts, namedServer, ownServer, UNGATED } from '../services/services';
import { installedTemporalCli } from '../services/temporal-cli';

/** What one of the doctor's checks found. Only `fail` keeps sessions from working. */
export type Diagnosis =
  | { readonly status: 'ok'; readonly detail: string }
  | { readonly status: 'warn' | 'fail'; readonly detail: string; readonly mend: string };

export const ok = (detail: string): Diagnosis => ({ status: 'ok', detail });
export const warn = (detail: string, mend: string): Diagnosis => ({ status: 'warn', detail, mend });
export const fail = (detail: string, mend: string): Diagnosis => ({ status: 'fail', detail, mend });

const OLDEST_NODE = '20.20';
const LOW_DISK_BYTES = 1e9;
const SET_API_KEY = 'Set ANTHROPIC_API_KEY to a key from the Anthropic Console, or OPENAI_API_KEY for openai/ models.';
const ANSWER_LIMIT_MS = 5000;
/** A worker renews each poll after a minute at most. */
const LONGEST_SILENCE_MS = 90_000;

export function checkNode(): Diagnosis {
  const { node } = process.versions;
  return isOlder(node, OLDEST_NODE) ? fail(`${node} is too old.`, `Install Node ${OLDEST_NODE} or later.`) : ok(node);
}

export async function checkHome(env: Environment): Promise<Diagnosis> {
  const home = longhaulHome(env);
  let nearest = home;
  while (!existsSync(nearest)) nearest = path.dirname(nearest);
  const [stats, disk] = await Promise.all([fs.stat(nearest), fs.statfs(nearest)]);
  if (!stats.isDirectory() || !(await succeeds(fs.access(nearest, fs.constants.W_OK))))
    return fail(`${nearest} is not a folder that you can write.`, 'Make it one, or set LONGHAUL_HOME to another.');

  const free = disk.bavail * disk.bsize;
  const detail = `${home}${nearest === home ? '' : ' (not made yet)'}, with ${formatBytes(free)} free`;
  return free < LOW_DISK_BYTES ? warn(detail, 'Make room, as with `longhaul gc --older-than 30d`.') : ok(detail);
}

export async function checkGit(env: Environment): Promise<Diagnosis> {
  // The background worker does not get this shell's PATH.
  const { PATH = '' } = env.TEMPORAL_ADDRESS ? env : workerEnvironment(env);
  const said = await Git.isolated({ PATH }, '/')
    .run(['version'])
    .then(String, () => '');
  const [version] = /\d+(\.\d+)+/.exec(said) ?? [];
  const mend = `Install git ${OLDEST_GIT} or later, in one of ${PATH}.`;
  if (!version) return fail("There is no working git on the worker's PATH, so no checkpoints or worktrees.", mend);
  return isOlder(version, OLDEST_GIT) ? warn(`${version} is too old for worktrees.`, mend) : ok(version);
}

export async function checkSandbox(env: Environment, isNeeded: boolean): Promise<Diagnosis> {
  if (!isNeeded) return warn('The settings turn it off, so commands have all your rights.', 'Remove sandbox.enabled.');
  const writable = [process.cwd()].filter((folder) => folder !== '/');
  if (process.platform === 'linux' && !(await installedBubblewrap(env, writable)))
    return warn('There is no bubblewrap yet. The first session installs it.', howToInstall());
  try {
    return ok(`${(await workingPrograms(env, writable)).program} confines commands`);
  } catch (error) {
    return fail(`It does not work here: ${messageOf(error)}`, 'Until it does, a session needs --no-sandbox.');
  }
}

function isOlder(version: string, than: string): boolean {
  return version.localeCompare(than, 'en', { numeric: true }) < 0;
}

/** Asks about the default model, in a way that costs nothing. */
export async function checkKey(env: Environment): Promise<Diagnosis> {
  if (!hasCredentials(env)) return withoutKey(env);
  const model = pinned((await loadSettings(longhaulHome(env)).catch(defaultSettings)).model, env);
  const api = new ModelRouter(env);
  const provider = isOpenAi(model) ? 'openai' : providerOf(env);
  if (!api.reaches(model) && provider === 'anthropic')
    return warn(
      `There is one only for openai/ models, and the default model is ${model}.`,
      'Set `model` in settings.json to openai/NAME, or pass that as --model.',
    );
  const who = PROVIDER_NAMES[provider];
  const failure = await api.check(model);
  switch (failure?.kind) {
    case undefined:
      return ok(`${who} accepts it, and knows ${idToSend(model, env)}`);
    case 'cannot_count':
      return warn(
        `${who} answers, but would not count tokens, so the model was not tried. ${failure.why}`,
        'That is harmless if only counting is not offered or not allowed. Try `longhaul run`.',
      );
    case 'not_listed':
      return warn(
        `It is set, but the API does not list ${model}.`,
        'A gateway may list no models, which is harmless. Otherwise correct `model` in settings.json.',
      );
    case 'unreachable':
      return fail(
        `${who} did not answer: ${failure.why}`,
        'Check the network, HTTPS_PROXY and the base URL, or try later.',
      );
    case 'refused':
      if (provider !== 'anthropic') return fail(failure.why, 'See docs/guides/models.md.');
      return fail(failure.why, `${SET_API_KEY} If ANTHROPIC_BASE_URL is set, check that too.`);
  }
}

async function withoutKey(env: Environment): Promise<Diagnosis> {
  if (env.TEMPORAL_ADDRESS)
    return warn('This shell has none, and only a worker needs one.', `Where \`longhaul worker\` runs: ${SET_API_KEY}`);
  const worker = await new ServiceRegistry(env).worker.running();
  if (worker?.profile.hasKey) return ok('The background worker has one, which was not tried, as this shell has none');
  return fail('There is none.', SET_API_KEY);
}

type ServiceDiagnoses = Record<'server' | 'worker', Diagnosis>;

export async function checkServices(env: Environment): Promise<ServiceDiagnoses> {
  if (env.TEMPORAL_ADDRESS) {
    let target: TemporalTarget;
    try {
      target = await namedServer(env.TEMPORAL_ADDRESS, env);
    } catch (error) {
      return withoutServer(messageOf(error), 'Correct the TEMPORAL_ variables.');
    }
    return checkRunning(target, env, {
      server: target.own
        ? ADVICE_FOR_OWN_SERVER
        : "Start it, correct the TEMPORAL_ variables, or unset TEMPORAL_ADDRESS to use Longhaul's own.",
      worker: 'Run `longhaul worker` on this host, with this LONGHAUL_HOME and these TEMPORAL_ variables.',
    });
  }
  const registry = new ServiceRegistry(env);
  const restart = ({ file }: { file: string }): string =>
    `Run \`longhaul down\` and \`longhaul up\`. Its log is ${file}.`;
  const mends = { server: restart(registry.server.log), worker: restart(registry.worker.log) };
  const target = await ownServer(env);
  const running = await registry.server.running();
  if (running && !isGated(running)) return withoutServer('It has no gate.', UNGATED);
  if (running && !registry.hasCertificateOf(running)) return withoutServer('No client can get in.', CERTIFICATE_LOST);
  if (target) {
    const found = await checkRunning(target, env, mends);
    return found.server.status === 'ok' && running ? { ...found, server: withWarnings(found.server, running) } : found;
  }
  if (await registry.manager.running()) return withoutServer('It has not become ready.', mends.server);

  const mend = '`longhaul up` starts it, as does `longhaul run`.';
  const server = await installedTemporalCli(env).then(
    (cli) =>
      cli
        ? warn('It is not running, so sessions wait.', mend)
        : warn('The Temporal CLI, which runs it, is not installed.', `\`longhaul init\` fetches it. ${mend}`),
    (error: unknown) => fail('It cannot be started.', messageOf(error)),
  );
  return { server, worker: warn('It has no server to work for.', mend) };
}

export async function checkCipher(env: Environment): Promise<Diagnosis | undefined> {
  try {
    const cipher = Cipher.from(env);
    return cipher && ok(`Encrypts with key ${cipher.keyId}, and reads ${cipher.keyIds.join(', ')}`);
  } catch (error) {
    return fail(messageOf(error), 'Correct it. Nothing starts until then.');
  }
}

export async function checkAtLogin(env: Environment): Promise<Diagnosis | undefined> {
  const atLogin = new AtLogin(env);
  if (!atLogin.isInstalled) return undefined;
  if (await atLogin.isCurrent()) return ok(`${atLogin.unit.file} starts the services`);
  return warn(
    'It was set up with another key, or for programs that are now elsewhere.',
    'Run `longhaul up --at-login` again, or `longhaul down --at-login`.',
  );
}

async function checkRunning(
  target: TemporalTarget,
  env: Environment,
  mends: Record<keyof ServiceDiagnoses, string>,
): Promise<ServiceDiagnoses> {
  const where = `${target.connection.address}, namespace ${target.namespace}`;
  const queue = (await hostQueue(longhaulHome(env))) ?? SHARED_TASK_QUEUE;
  try {
    const workers = await queryServer(target, env, ANSWER_LIMIT_MS, (client) => livePollers(client, queue));
    return { server: ok(where), worker: await checkWorkers(workers, queue, env, mends.worker) };
  } catch (error) {
    const cause = messageOf(error);
    const advice = !target.own && adviceFor(cause);
    return withoutServer(`No answer from ${where}: ${cause}`, advice ? `${advice} ${mends.server}` : mends.server);
  }
}

/** The server goes on listing a frozen worker, whose polls stay open. */
async function checkWorkers(workers: string[], queue: string, env: Environment, mend: string): Promise<Diagnosis> {
  const frozen = await frozenWorkers(longhaulHome(env), ANSWER_LIMIT_MS);
  const working = workers.filter((identity) => !frozen.includes(parseInt(identity)));
  if (frozen.length === 0) {
    return working.length > 0
      ? ok(`${working.join(', ')} on the queue ${queue}`)
      : fail(`None is asking for work on the queue ${queue}.`, mend);
  }
  const pids = frozen.join(' ');
  const next = env.TEMPORAL_ADDRESS ? 'and start another' : 'after which another starts';
  return (working.length > 0 ? warn : fail)(
    `Process ${pids} is frozen: it has shown no sign of life for ${ANSWER_LIMIT_MS / 1000} s.`,
    `If it was stopped, \`kill -CONT ${pids}\` wakes it. Otherwise end it with \`kill -9 ${pids}\`, ${next}. Sessions go on.`,
  );
}

function withWarnings(found: Diagnosis, server: ServerInfo): Diagnosis {
  const warnings = lostPorts(server);
  const mends = warnings.length > 0 ? ['Free the port.'] : [];
  if (!server.bubblewrap) {
    warnings.unshift('It has no network namespace, so other users of this machine can list and stop sessions.');
    mends.unshift('On Linux, get bubblewrap to work.');
  }
  if (warnings.length === 0) return found;
  return warn(
    `${found.detail}. ${warnings.join(' ')}`,
    `${mends.join(' ')} Then run \`longhaul down\` and \`longhaul up\`.`,
  );
}

function withoutServer(detail: string, mend: string): ServiceDiagnoses {
  return {
    server: fail(detail, mend),
    worker: warn('It cannot be checked without a server.', 'Mend the server first.'),
  };
}

/** The server lists a worker for five minutes after it has died. */
async function livePollers({ workflowService, options }: Client, name: string): Promise<string[]> {
  const { pollers } = await workflowService.describeTaskQueue({ namespace: options.namespace, taskQueue: { name } });
  const live: string[] = [];
  for (const { identity, lastAccessTime } of pollers) {
    if (!identity || Date.now() - tsToMs(lastAccessTime) > LONGEST_SILENCE_MS) continue;
    const [pid, host] = identity.split(/[@ ]/);
    if (host !== hostname() || (await identify(Number(pid)))) live.push(identity);
  }
  return live;
}
