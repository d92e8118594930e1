// A cache that commands could write would hand their files to every later build, outside any sandbox. So they get a
// private copy: an overlay on the user's own where the kernel allows one, and otherwise a folder that starts empty.
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import type { Environment } from '../../settings/home';
import { isWithin, statsOf, trace } from './rules';
import type { Cache, Sandbox } from './sandbox';
import { plainCachesOf } from './scratch';

interface KnownCache {
  /** Tells the tool where it is. */
  readonly variable: string;
  /** From the user's home. */
  readonly usual?: string;
  /** The part of that folder which is a cache, if not all of it is. */
  readonly part?: string;
  /** What a folder that starts empty links to, since it is no mere download. */
  readonly kept?: readonly string[];
}

const KNOWN: Readonly<Record<string, KnownCache>> = {
  xdg: { variable: 'XDG_CACHE_HOME', usual: '.cache', kept: ['ms-playwright', 'puppeteer', 'Cypress'] },
  npm: { variable: 'npm_config_cache', usual: '.npm' },
  yarn: { variable: 'YARN_GLOBAL_FOLDER', usual: '.yarn/berry' },
  pnpm: { variable: 'PNPM_HOME', usual: '.local/share/pnpm' },
  bun: { variable: 'BUN_INSTALL_CACHE_DIR', usual: '.bun/install/cache' },
  cargo: { variable: 'CARGO_HOME', usual: '.cargo', kept: ['bin', 'config.toml', 'config', 'credentials.toml'] },
  maven: { variable: 'MAVEN_USER_HOME', usual: '.m2' },
  gradle: { variable: 'GRADLE_USER_HOME', usual: '.gradle', kept: ['gradle.properties', 'init.d', 'init.gradle'] },
  go: { variable: 'GOPATH', usual: 'go', part: 'pkg' },
  nuget: { variable: 'NUGET_PACKAGES', usual: '.nuget/packages' },
  // It does not start without a folder to write, and the user's holds their logins.
  chrome: { variable: 'CHROME_CONFIG_HOME' },
};

/** Those that the user has not opened to commands as they are. */
export function cachesOf(userHome: string, env: Environment, writable: readonly string[]): Cache[] {
  return Object.entries(KNOWN).flatMap(([name, { variable, usual, part = '' }]) => {
    if (usual === undefined) return [{ name }];
    const [chosen] = (env[variable] ?? env[variable.toUpperCase()])?.split(path.delimiter) ?? [];
    if (chosen && !path.isAbsolute(chosen)) return [];
    const { target } = trace(path.join(chosen || path.join(userHome, usual), part));
    if (writable.some((folder) => isWithin(target, folder))) return [];
    return [statsOf(target)?.isDirectory() ? { name, path: target } : { name }];
  });
}

/** Only before any command has run, since commands may put links in there. */
export async function makePlainCaches(sandbox: Sandbox): Promise<void> {
  const folder = plainCachesOf(sandbox);
  if ((await fs.mkdir(folder, { recursive: true, mode: 0o700 })) === undefined) return;
  for (const { name, path: users } of sandbox.caches ?? []) {
    const kept = (KNOWN[name]?.kept ?? []).filter((entry) => users && statsOf(path.join(users, entry)));
    if (!users || kept.length === 0) continue;
    await fs.mkdir(path.join(folder, name), { recursive: true });
    for (const entry of kept)
      await fs.symlink(path.join(users, entry), path.join(folder, name, entry)).catch(ignoring('EEXIST'));
  }
}

/** `env`, with each tool sent to its private copy. A variable also overrules another place in the tool's own files. */
export function withCaches(env: Environment, sandbox: Sandbox, overlaid: readonly string[]): Environment {
  const variables: Record<string, string | undefined> = { ...env };
  for (const { name, path: users } of sandbox.caches ?? []) {
    const folder = (overlaid.includes(name) && users) || path.join(plainCachesOf(sandbox), name);
    const { variable, part } = KNOWN[name] ?? {};
    if (variable && !(part && folder === users))
      Object.assign(variables, { [variable.toUpperCase()]: undefined, [variable]: folder });
    // Maven's script splits this at spaces, and has no other way to be told.
    if (name === 'maven' && !/\s/.test(folder))
      variables.MAVEN_OPTS = `-Dmaven.repo.local=${folder}/repository ${env.MAVEN_OPTS ?? ''}`.trimEnd();
    if (name === 'xdg' && sandbox.kind === 'seatbelt') variables.GOCACHE = path.join(folder, 'go-build');
  }
  return variables;
}
