import { existsSync } from 'node:fs';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { hasCredentials, NO_CREDENTIALS } from '../../engines/model/credentials';
import type { TemporalTarget } from '../../platform/configuration/temporal';
import { ServiceRegistry } from '../services/service-registry';
import { down, namedServer, ownServer, ownTarget, runningServices, up } from '../services/services';
import { signingIn } from '../services/web-ui';
import type { Wiring } from '../services/wiring';
import { print, say } from '../view/terminal';

/** A worker without a key could do nothing but end the sessions that are waiting for one. */
async function assertCanStart(env: Environment): Promise<void> {
  if (hasCredentials(env)) return;
  const { keeper, worker } = new ServiceRegistry(env);
  if (!(await keeper.running()) && !(await worker.running()))
    throw new UserError(`Longhaul's services are down, and are not started without a key. ${NO_CREDENTIALS}`);
}

/** The server that TEMPORAL_ADDRESS names, or else Longhaul's own, which is started if need be. */
export async function reachTemporal({ env, entry }: Wiring, { startsWork = true } = {}): Promise<TemporalTarget> {
  if (env.TEMPORAL_ADDRESS) return namedServer(env.TEMPORAL_ADDRESS, env);
  const running = startsWork ? undefined : await runningServices(env);
  if (running?.workerPid) return ownTarget(env, running.address);
  await assertCanStart(env);
  return ownTarget(env, (await up({ env, entry, notify: say })).address);
}

export async function worker(wiring: Wiring): Promise<void> {
  const { env } = wiring;
  const target = await (env.TEMPORAL_ADDRESS ? namedServer(env.TEMPORAL_ADDRESS, env) : ownServer(env));
  if (!target)
    throw new UserError("A worker needs a server. Set TEMPORAL_ADDRESS, or start Longhaul's own with `longhaul up`.");
  return wiring.runWorker(target);
}

export interface UpFlags {
  atLogin?: boolean;
  /** How the unit that `atLogin` installs passes on the key. */
  savedEnvironment?: string;
}

export async function start({ atLogin, savedEnvironment: file }: UpFlags, wiring: Wiring): Promise<void> {
  const { AtLogin, savedEnvironment } = await import('../services/at-login.js');
  const login = atLogin ? new AtLogin(wiring) : undefined;
  login?.assertPossible();
  const env = file === undefined ? wiring.env : await savedEnvironment(file);
  if (existsSync(new ServiceRegistry(env).database)) await assertCanStart(env);
  const { address, uiUrl } = await up({ env, entry: wiring.entry, notify: say });
  // At login, the output goes to the system's log.
  print(`Temporal: ${address}\nWeb UI:   ${file === undefined ? signingIn(`${uiUrl}/`, env) : uiUrl}`);
  if (!login) return;

  await login.install();
  print(`At login: ${login.unit.file}\n`);
  print(`Your API key is now on disk, in ${login.environmentFile}, which only you can read.`);
  print(`\`longhaul down --at-login\` removes both files. ${login.unit.caveat}`);
}

export async function stop({ atLogin }: { atLogin?: boolean }, wiring: Wiring): Promise<void> {
  const login = new (await import('../services/at-login.js')).AtLogin(wiring);
  const wasRemoved = atLogin && (await login.uninstall());
  print((await down(wiring.env, say)) ? 'Stopped the server and the worker.' : 'Nothing was running.');
  if (atLogin) print(wasRemoved ? 'Removed the login unit and the saved key.' : 'Nothing was set to start at login.');
  else if (login.isInstalled) print('They start again at your next login, unless you run `longhaul down --at-login`.');
}
