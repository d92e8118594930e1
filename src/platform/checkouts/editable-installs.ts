import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { launch } from '../processes/launcher-link';

const PROBE_TIMEOUT_MS = 30_000;

// With -I and -S, Python runs no .pth file and no sitecustomize.py, but then it may not notice its virtual environment.
const PRINT_SITE_FOLDERS = `
import os, site, sys
venv = os.path.dirname(os.path.dirname(sys.executable))
print(*site.getsitepackages([venv, sys.prefix]), site.getusersitepackages(), sep="\\n")`;

const siteFolders = new Map<string, Promise<string[]>>();

/** The folders from which the Pythons on `env.PATH` import their editable installs, when run in `cwd`. */
export async function editableSourceFolders(env: Environment, cwd: string): Promise<string[]> {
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
  return [...new Set(answers.flatMap(({ output }) => output.toString().split('\n')))].filter((line) =>
    path.isAbsolute(line),
  );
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
