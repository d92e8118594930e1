// A cache that commands could write would hand their files to every later build, outside any sandbox. So they get a
// private copy: an overlay on the user's own where the kernel allows one, and otherwise a folder that starts empty.
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { contains, statsOf, trace } from '../files/paths';
import { type Cache, plainCachesOf, type Sandbox } from './sandbox';

interface KnownCache {
  /** Tells the tool where its folder is. */
  readonly variable: string;
  /** From the user's home. */
  readonly usual?: string;
  /** The part of that folder which is a cache, if not all of it is. */
  readonly part?: string;
  /** What the plain folder links to in the user's, since it is no mere download. */
  readonly kept?: readonly string[];
  /** Sends the tool to its private copy, if setting `variable` to that does not. */
  readonly variables?: (folders: CacheFolders, env: Environment) => Environment;
}

interface CacheFolders {
  /** The user's own path, if that has an overlay. */
  readonly overlay: string | undefined;
  readonly plain: string;
}

const KNOWN: Readonly<Record<string, KnownCache>> = {
  xdg: { variable: 'XDG_CACHE_HOME', usual: '.cache', kept: ['ms-playwright', 'puppeteer', 'Cypress'] },
  npm: { variable: 'npm_config_cache', usual: '.npm' },
  yarn: { variable: 'YARN_GLOBAL_FOLDER', usual: '.yarn/berry' },
  pnpm: { variable: 'PNPM_HOME', usual: '.local/share/pnpm' },
  bun: { variable: 'BUN_INSTALL_CACHE_DIR', usual: '.bun/install/cache' },
  cargo: { variable: 'CARGO_HOME', usual: '.cargo', kept: ['bin', 'config.toml', 'config', 'credentials.toml'] },
  gradle: { variable: 'GRADLE_USER_HOME', usual: '.gradle', kept: ['gradle.properties', 'init.d', 'init.gradle'] },
  nuget: { variable: 'NUGET_PACKAGES', usual: '.nuget/packages' },
  maven: {
    variable: 'MAVEN_USER_HOME',
    usual: '.m2',
    variables: ({ overlay, plain }, { MAVEN_OPTS = '' }) => {
      const folder = overlay ?? plain;
      // Maven's script splits this at spaces, and has no other way to be told.
      const local = /\s/.test(folder) ? '' : `-Dmaven.repo.local=${folder}/repository`;
      return { MAVEN_USER_HOME: folder, MAVEN_OPTS: `${local} ${MAVEN_OPTS}`.trim() };
    },
  },
  go: {
    variable: 'GOPATH',
    usual: 'go',
    part: 'pkg',
    variables: ({ overlay, plain }) => (overlay ? {} : { GOPATH: plain, GOCACHE: path.join(plain, 'build') }),
  },
  // Outside a virtual environment, pip finds the system's packages read-only and installs here.
  python: {
    variable: 'PYTHONUSERBASE',
    usual: '.local',
    part: 'lib',
    kept: ['lib'],
    variables: ({ plain }, { PATH }) =>
      process.platform === 'linux' ? { PYTHONUSERBASE: plain, PATH: PATH && `${PATH}:${plain}/bin` } : {},
  },
  // Its `pip` fails unless it can write them.
  pyenv: { variable: 'PYENV_ROOT', usual: '.pyenv', part: 'shims', variables: () => ({}) },
  venv: { variable: 'VIRTUAL_ENV', variables: () => ({}) },
  conda: { variable: 'CONDA_PREFIX', variables: () => ({}) },
  // It does not start without a folder to write, and the user's holds their logins.
  chrome: { variable: 'CHROME_CONFIG_HOME' },
};

/** Those that the user has not opened to commands as they are. */
export function cachesOf(userHome: string, env: Environment, writable: readonly string[]): Cache[] {
  return Object.entries(KNOWN).flatMap(([name, { variable, usual, part = '' }]) => {
    const [chosen] = (env[variable] ?? env[variable.toUpperCase()])?.split(path.delimiter) ?? [];
    if (chosen && !path.isAbsolute(chosen)) return [];
    const own = chosen || (usual && path.join(userHome, usual));
    if (!own) return [{ name }];
    const { target } = trace(path.join(own, part));
    if (writable.some((folder) => contains(folder, target))) return [];
    return [statsOf(target)?.isDirectory() ? { name, path: target } : { name }];
  });
}

/** Only before any command has run, since commands may put links in there. */
export async function makePlainCaches(sandbox: Sandbox): Promise<void> {
  const folder = plainCachesOf(sandbox);
  if ((await fs.mkdir(folder, { recursive: true, mode: 0o700 })) === undefined) return;
  for (const { name, path: users } of sandbox.caches ?? []) {
    const { part, kept = [] } = KNOWN[name] ?? {};
    const own = users && (part ? path.dirname(users) : users);
    for (const file of own ? kept.map((entry) => path.join(own, entry)).filter(statsOf) : []) {
      await fs.mkdir(path.join(folder, name), { recursive: true });
      await fs.symlink(file, path.join(folder, name, path.basename(file))).catch(ignoring('EEXIST'));
    }
  }
}

/** `env`, with each tool sent to its private copy. A variable also overrules another place in the tool's own files. */
export function withCaches(env: Environment, sandbox: Sandbox, overlaid: readonly string[]): Environment {
  return (sandbox.caches ?? []).reduce((before, { name, path: users }) => {
    const folders = {
      overlay: overlaid.includes(name) ? users : undefined,
      plain: path.join(plainCachesOf(sandbox), name),
    };
    const { variable, variables } = KNOWN[name] ?? {};
    if (variable === undefined) return before;
    if (variables) return { ...before, ...variables(folders, before) };
    return { ...before, [variable.toUpperCase()]: undefined, [variable]: folders.overlay ?? folders.plain };
  }, env);
}
