import { existsSync } from 'node:fs';
import { UserError } from '../../core/errors';
import { AtLogin, savedEnvironment } from '../services/at-login';
import { ServiceRegistry } from '../services/service-registry';
import { assertCanStart, down, namedServer, ownServer, signingIn, up } from '../services/services';
import { print, say } from '../view/terminal';

export async function worker(): Promise<void> {
  const { env } = process;
  const target = await (env.TEMPORAL_ADDRESS ? namedServer(env.TEMPORAL_ADDRESS, env) : ownServer(env));
  if (!target)
    throw new UserError("A worker needs a server. Set TEMPORAL_ADDRESS, or start Longhaul's own with `longhaul up`.");
  await (await import('../../../worker/standalone.js')).runStandalone(target, env);
}

interface UpFlags {
  atLogin?: boolean;
  /** How the unit that `atLogin` installs passes on the key. */
  savedEnvironment?: string;
}

export async function start({ atLogin, savedEnvironment: file }: UpFlags): Promise<void> {
  const login = atLogin ? new AtLogin(process.env) : undefined;
  login?.assertPossible();
  const env = file === undefined ? process.env : await savedEnvironment(file);
  if (existsSync(new ServiceRegistry(env).database)) await assertCanStart(env);
  const { address, uiUrl } = await up(env, say);
  // At login, the output goes to the system's log.
  print(`Temporal: ${address}\nWeb UI:   ${file === undefined ? signingIn(`${uiUrl}/`, env) : uiUrl}`);
  if (!login) return;

  await login.install(say);
  print(`At login: ${login.unit.file}\n`);
  print(`Your API key is now on disk, in ${login.environmentFile}, which only you can read.`);
  print(`\`longhaul down --at-login\` removes both files. ${login.unit.caveat}`);
}

export async function stop({ atLogin }: { atLogin?: boolean }): Promise<void> {
  const login = new AtLogin(process.env);
  const wasRemoved = atLogin && (await login.uninstall());
  print((await down(process.env, say)) ? 'Stopped the server and the worker.' : 'Nothing was running.');
  if (atLogin) print(wasRemoved ? 'Removed the login unit and the saved key.' : 'Nothing was set to start at login.');
  else if (login.isInstalled) print('They start again at your next login, unless you run `longhaul down --at-login`.');
}
