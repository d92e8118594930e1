// The dependencies that are installed in a checkout, and how commands in a copy of it come to use that copy.
import { existsSync, lstatSync, statSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { longhaulHome } from '../configuration/variables';
import { findInAll } from '../files/file-programs';
import { contains } from '../files/paths';
import { isInOwnFolder } from '../git/checkout-folders';
import { submodulesInIndex } from '../git/commits';
import type { Git } from '../git/git';
import { launch } from '../processes/program';
import { mayHoldPaths, realPathOf, Relocation } from './relocation';

const INSTALL_NAMES =
  /(^|\/)(node_modules|\.yarn|\.pnp\.(cjs|js|loader\.mjs|data\.json)|[^/]+\.egg-info|__pypackages__|\.pixi|\.direnv|\.bundle|vendor\/bundle)(\/|$)/;
/** What an editable install builds among the sources. Unless git ignores it, it is the user's own new file. */
const BUILT_IN_PLACE = /(\.(cpython-[^/]+|pypy[^/]+|abi3)\.so|(^|\/)(_version|__version__|version)\.py)$/;
const ENVIRONMENT_MARKERS = ['pyvenv.cfg', 'conda-meta'];
/** Composer's, Go's and Bundler's. */
const VENDOR_MARKERS = ['autoload.php', 'modules.txt', 'bundle'];

/** As in `/opt/env/bin/pytest` and `. /opt/env/bin/activate`. */
const NAMED_BIN = /(?<![\w./-])\/[^\s'"]*\/bin(?=\/(python|pytest|activate|coverage|tox|mypy))/g;

/** These say where the user or the shell is, not where the code is. */
const FIXED_VARIABLES = /^(HOME|PWD|OLDPWD|_|TMPDIR|XDG_\w+|LONGHAUL_\w+)$/;

const PROBE_TIMEOUT_MS = 30_000;

// With -I and -S, Python runs no .pth file and no sitecustomize.py, but then it may not notice its virtual environment.
const PRINT_SITE_FOLDERS = `
import os, site, sys
venv = os.path.dirname(os.path.dirname(sys.executable))
print(*site.getsitepackages([venv, sys.prefix]), site.getusersitepackages(), sep="\\n")`;

const siteFolders = new Map<string, Promise<string[]>>();

/** The ignored or untracked entries that are installed dependencies, from the top of git's checkout, in submodules too. */
export async function findInstalls(git: Git): Promise<string[]> {
  const top = git.folder;
  const [untracked, ignored, submodules] = await Promise.all([
    listUntracked(git),
    listIgnored(git).then((entries) => new Set(entries)),
    existsSync(path.join(top, '.gitmodules')) ? submodulesInIndex(git) : [],
  ]);
  const installs: string[] = [];
  const search = async (entry: string): Promise<void> => {
    const isIgnored = ignored.has(entry);
    if (isInstall(top, entry) || (isIgnored && BUILT_IN_PLACE.test(entry))) installs.push(entry);
    else if (!isIgnored && lstatSync(path.join(top, entry), { throwIfNoEntry: false })?.isDirectory())
      for (const name of (await fs.readdir(path.join(top, entry)).catch(ignoring('ENOENT', 'EACCES'))) ?? [])
        if (name !== '.git') await search(`${entry}/${name}`);
  };
  for (const entry of untracked) await search(entry);
  for (const submodule of submodules.filter((name) => existsSync(path.join(top, name, '.git')))) {
    const inner = await findInstalls(git.inRepository(path.join(top, submodule)));
    installs.push(...inner.map((entry) => `${submodule}/${entry}`));
  }
  return installs.sort();
}

/** A folder of which all is ignored is one entry. */
export function listIgnored(git: Git): Promise<string[]> {
  return listUntracked(git, '--ignored', '--exclude-standard');
}

/** A folder of which nothing is tracked is one entry. */
export async function listUntracked(git: Git, ...flags: string[]): Promise<string[]> {
  const listed = await git.text(['ls-files', '-z', '--others', '--directory', ...flags]);
  return listed.split('\0').flatMap((entry) => (entry ? [entry.replace(/\/$/, '')] : []));
}

function isInstall(top: string, entry: string): boolean {
  const holds = (folder: string, markers: string[]): boolean =>
    markers.some((marker) => existsSync(path.join(top, folder, marker)));
  // A tracked file in vendor/ makes git list its neighbours one by one.
  const vendor = /^(.*\/)?vendor(?=\/[^/]+$|$)/.exec(entry)?.[0];
  return INSTALL_NAMES.test(entry) || (vendor ? holds(vendor, VENDOR_MARKERS) : holds(entry, ENVIRONMENT_MARKERS));
}

/**
 * The variables that make commands in `to` use `to` where they would have used `from`.
 *
 * A folder is relocated even if `to` lacks it: a set-up may yet make it, and a missing program is better than a check
 * of the wrong code, or a `pip install` into the user's environment. A file that `to` lacks, such as a key, stays.
 * `command` may name a Python that is not on the PATH.
 */
export async function relocatedEnvironment(
  env: Environment,
  from: string,
  to: string,
  installs: readonly string[],
  command = '',
): Promise<Record<string, string>> {
  const relocation = await Relocation.of(from, to, installs);
  const home = longhaulHome(env);
  // In a repository of dotfiles, every tool that the user has is under `from`.
  const holdsTools = env.HOME !== undefined && contains(from, env.HOME);
  const shouldMove = (old: string, moved: string): boolean => {
    if (isInOwnFolder(home, old) && !isInOwnFolder(home, from)) return false;
    if (existsSync(moved) || installs.some((entry) => contains(path.join(to, entry), moved))) return true;
    return !holdsTools && !(existsSync(old) && statSync(old).isFile());
  };
  const added: Record<string, string> = {};
  for (const [name, value = ''] of Object.entries(env)) {
    const moved = FIXED_VARIABLES.test(name) ? value : relocation.text(value, shouldMove);
    if (moved !== value) added[name] = moved;
  }
  // Until the environment is there, `pip` is the next one on the PATH, and would install for the whole machine.
  if (added.VIRTUAL_ENV) added.PIP_REQUIRE_VIRTUALENV = 'true';

  // A Python inside either folder may be anybody's program, and its installs are relocated with it.
  const outside = (env.PATH ?? '').split(':').filter((folder) => path.isAbsolute(folder) && !relocation.path(folder));
  const sources = await editableSourceFolders({ ...env, PATH: outside.join(':') || '/usr/bin' }, from);
  for (const [folder] of command.replaceAll(/~(?=\/)|\$HOME\b/g, env.HOME ?? '').matchAll(NAMED_BIN))
    if (!relocation.path(folder)) sources.push(...(await editableSourceFolders({ ...env, PATH: folder }, from)));
  const moved = sources.flatMap((folder) => relocation.path(folder) ?? []);
  const given = (added.PYTHONPATH ?? env.PYTHONPATH)?.split(':').filter(Boolean) ?? [];
  if (moved.length > 0) added.PYTHONPATH = [...new Set([...given, ...moved])].join(':');
  return added;
}

/** The virtual environment that the user has activated, if it is outside their checkout. `pip install` would change it. */
export function outsideEnvironment({ VIRTUAL_ENV }: Environment, top: string): string | undefined {
  const isOutside = VIRTUAL_ENV && !contains(top, VIRTUAL_ENV) && existsSync(path.join(VIRTUAL_ENV, 'pyvenv.cfg'));
  return isOutside ? VIRTUAL_ENV : undefined;
}

/** Those entries of `to` that are links to the same install in `from`, or copies of it that still lead back there. */
export async function linksInto(from: string, to: string, candidates: readonly string[]): Promise<string[]> {
  const found: string[] = [];
  for (const entry of candidates) {
    if (!isInstall(from, entry)) continue;
    const [original, copy] = await Promise.all([realPathOf(path.join(from, entry)), realPathOf(path.join(to, entry))]);
    if (original && copy && (original === copy || (await leadsBack(from, to, entry)))) found.push(entry);
  }
  return found;
}

async function leadsBack(from: string, to: string, entry: string): Promise<boolean> {
  const realTo = await fs.realpath(to);
  const relocation = await Relocation.of(from, realTo, [entry]);
  const root = path.join(realTo, entry);
  for (const link of (await findInAll([root], ['-type', 'l'])).paths) {
    const real = await realPathOf(link);
    if (real && (relocation.path(real) ?? real) !== real) return true;
  }
  for (const file of (await findInAll([root], ['-type', 'f'])).paths)
    if (mayHoldPaths(file.slice(realTo.length + 1)) && relocation.content(await fs.readFile(file))) return true;
  return false;
}

/** The folders from which the Pythons on `env.PATH` import their editable installs, when run in `cwd`. */
async function editableSourceFolders(env: Environment, cwd: string): Promise<string[]> {
  const { PATH, HOME, PYENV_ROOT, PYENV_VERSION, PYTHONUSERBASE } = env;
  const probeEnv = { PATH, HOME, PYENV_ROOT, PYENV_VERSION, PYTHONUSERBASE, PYENV_DIR: cwd };
  const key = JSON.stringify(probeEnv);
  const probing = siteFolders.get(key) ?? probe(probeEnv);
  siteFolders.set(key, probing);
  probing.catch(() => siteFolders.delete(key));
  return (await Promise.all((await probing).map(sourceFoldersIn))).flat();
}

async function probe(env: Environment): Promise<string[]> {
  const args = ['-I', '-S', '-c', PRINT_SITE_FOLDERS];
  const answers = await Promise.all(
    ['python', 'python3'].map((program) => launch({ program, args, env }, AbortSignal.timeout(PROBE_TIMEOUT_MS))),
  );
  return [...new Set(answers.flatMap(({ output }) => output.toString().match(/^\/.*/gm) ?? []))];
}

async function sourceFoldersIn(site: string): Promise<string[]> {
  const folders: string[] = [];
  const read = async (name: string): Promise<string> =>
    (await fs.readFile(path.join(site, name), 'utf8').catch(ignoring('ENOENT', 'EACCES', 'EISDIR'))) ?? '';
  for (const name of (await fs.readdir(site).catch(ignoring('ENOENT', 'ENOTDIR', 'EACCES'))) ?? []) {
    if (name.endsWith('.pth')) folders.push(...((await read(name)).match(/^\/.*\S/gm) ?? []));
    if (!/^_.*editable.*\.py$/.test(name)) continue;
    // setuptools and hatch map each module to its place: 'a.b': '/src/a/b', or ('a', '/src/a/__init__.py').
    for (const [, module = '', place = ''] of (await read(name)).matchAll(/'([\w.]+)'[:,] '(\/[^']+)'/g)) {
      const ending = `/${module.replaceAll('.', '/')}`;
      const stem = place.replace(/(\/__init__)?\.py$/, '');
      if (stem.endsWith(ending)) folders.push(stem.slice(0, -ending.length));
    }
  }
  return folders;
}
