import { hostname } from 'node:os';
import type { Client } from '@temporalio/client';
import { tsToMs } from '@temporalio/common';
import { asking } from '../../../client/connection';
import type { Environment } from '../../../core/environment';
import { messageOf } from '../../../core/errors';
import { SHARED_TASK_QUEUE } from '../../../core/session-api';
import { longhaulHome } from '../../../platform/configuration/home';
import { CURE_FOR_OWN, cureFor, type TemporalTarget } from '../../../platform/configuration/temporal';
import { identify } from '../../../platform/processes/process-identity';
import { Cipher } from '../../../platform/store/cipher';
import { hostQueue } from '../../../platform/store/host';
import { AtLogin } from '../../services/at-login';
import { type ServerFacts, ServiceRegistry } from '../../services/service-registry';
import { CERTIFICATE_LOST, isGated, lostPorts, namedServer, ownServer, UNGATED } from '../../services/services';
import { installedTemporalCli } from '../../services/temporal-cli';
import type { Wiring } from '../../services/wiring';
import { fail, type Finding, ok, warn } from './finding';

const ANSWER_LIMIT_MS = 5000;
/** A worker renews each poll after a minute at most. */
const LONGEST_SILENCE_MS = 90_000;

type Services = Record<'server' | 'worker', Finding>;

export async function checkServices(env: Environment): Promise<Services> {
  if (env.TEMPORAL_ADDRESS) {
    let target: TemporalTarget;
    try {
      target = await namedServer(env.TEMPORAL_ADDRESS, env);
    } catch (error) {
      return withoutServer(messageOf(error), 'Correct the TEMPORAL_ variables.');
    }
    return checkRunning(target, env, {
      server: target.own
        ? CURE_FOR_OWN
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
  if (await registry.keeper.running()) return withoutServer('It has not become ready.', mends.server);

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

export async function checkCipher(env: Environment): Promise<Finding | undefined> {
  try {
    const cipher = Cipher.from(env);
    return cipher && ok(`Encrypts with key ${cipher.keyId}, and reads ${cipher.keyIds.join(', ')}`);
  } catch (error) {
    return fail(messageOf(error), 'Correct it. Nothing starts until then.');
  }
}

export async function checkAtLogin(wiring: Wiring): Promise<Finding | undefined> {
  const atLogin = new AtLogin(wiring);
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
  mends: Record<keyof Services, string>,
): Promise<Services> {
  const where = `${target.connection.address}, namespace ${target.namespace}`;
  const queue = (await hostQueue(longhaulHome(env))) ?? SHARED_TASK_QUEUE;
  try {
    const workers = await asking(target, env, ANSWER_LIMIT_MS, (client) => livePollers(client, queue));
    return {
      server: ok(where),
      worker:
        workers.length > 0
          ? ok(`${workers.join(', ')} on the queue ${queue}`)
          : fail(`None is asking for work on the queue ${queue}.`, mends.worker),
    };
  } catch (error) {
    const cause = messageOf(error);
    return withoutServer(
      `No answer from ${where}: ${cause}`,
      `${(target.own ? undefined : cureFor(cause)) ?? ''} ${mends.server}`.trim(),
    );
  }
}

function withWarnings(found: Finding, server: ServerFacts): Finding {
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

function withoutServer(detail: string, mend: string): Services {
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
