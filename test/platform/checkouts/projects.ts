// Small projects, installed by the real package managers without a network.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { findInstalls } from '../../../src/platform/checkouts/installs';
import { mirror } from '../../../src/platform/checkouts/mirror';
import { Git } from '../../../src/platform/git/git';
import { scratch } from '../../support/scratch';
import { startGitFromLauncher } from '../git/launcher';

const PNPM = path.join(__dirname, '../../../node_modules/pnpm/bin/pnpm.cjs');

startGitFromLauncher();

/** The user's repository is `repo`, and an item's checkout is `slot/tree`. */
export function project(files: Record<string, string>, name = 'repo') {
  const folder = scratch(Object.fromEntries(Object.entries(files).map(([file, text]) => [`${name}/${file}`, text])));
  folder.write('tools/pnpm', `#!/bin/sh\nexec node "${PNPM}" "$@"\n`);
  fs.chmodSync(folder.path('tools/pnpm'), 0o755);
  folder.write('home/.gitconfig', '[user]\nname = T\nemail = t@example.com\n[protocol "file"]\nallow = always\n');
  const env = {
    PATH: `${folder.path('tools')}:${process.env.PATH}`,
    HOME: folder.path('home'),
    PYENV_ROOT: process.env.PYENV_ROOT,
    LONGHAUL_HOME: folder.path('home/.longhaul'),
    npm_config_offline: 'true',
    npm_config_update_notifier: 'false',
    PIP_NO_INDEX: '1',
    PIP_DISABLE_PIP_VERSION_CHECK: '1',
  };
  const sh = (cwd: string, command: string, more: object = {}) =>
    execFileSync('sh', ['-ec', command], { cwd, env: { ...env, ...more }, encoding: 'utf8', stdio: 'pipe' }).trim();
  const from = folder.path(name);
  sh(from, 'git init -q; git add -A; git commit -qm First');
  const git = Git.isolated(env, from);
  return {
    ...folder,
    from,
    env,
    git,
    sh,
    checkOut(slot = 'slot') {
      sh(folder.dir, 'git clone -q "$FROM" "$TO"', { FROM: from, TO: `${slot}/tree` });
      return folder.path(`${slot}/tree`);
    },
    mirrorInto: async (slot = 'slot', entries?: string[]) => {
      const [to, stateFolder] = [folder.path(`${slot}/tree`), folder.path(`${slot}/state`)];
      await mirror({ from, to, stateFolder, entries: entries ?? (await findInstalls(git)) });
    },
  };
}

/** Every name, mode, link and byte under a folder. */
export function contentsOf(folder: string, within = ''): Record<string, string> {
  const contents: Record<string, string> = {};
  for (const name of fs.readdirSync(path.join(folder, within))) {
    const [key, file] = [path.join(within, name), path.join(folder, within, name)];
    const stats = fs.lstatSync(file);
    const bytes = stats.isFile() ? fs.readFileSync(file) : '';
    const held = stats.isSymbolicLink() ? fs.readlinkSync(file) : createHash('sha1').update(bytes).digest('hex');
    Object.assign(contents, { [key]: `${stats.mode} ${held}` }, stats.isDirectory() && contentsOf(folder, key));
  }
  return contents;
}

/** `app` imports `lib` by name, and runs its program. */
export function workspaces(version: string) {
  return {
    '.gitignore': 'node_modules\ndist\n',
    'package.json': JSON.stringify({ private: true, workspaces: ['packages/*'] }),
    'pnpm-workspace.yaml': 'packages: [packages/*]\nverifyDepsBeforeRun: error\n',
    'packages/lib/package.json': JSON.stringify({ name: 'lib', version: '1.0.0', bin: { say: 'say.js' } }),
    'packages/lib/index.js': 'module.exports = "old";',
    'packages/lib/say.js': '#!/usr/bin/env node\nconsole.log(require("./index"));',
    'packages/app/package.json': JSON.stringify({
      name: 'app',
      version: '1.0.0',
      dependencies: { lib: version },
      scripts: { test: 'node -p "require(\'lib\')" && say' },
    }),
  };
}

// Newer Pythons bring no setuptools, so this backend writes what the real ones do: a path, or setuptools' finder.
const BACKEND = `
import os, zipfile
NAME = os.path.basename(os.environ.get("PACKAGE", "calc"))
FINDER = """
import importlib.util, sys
MAPPING: dict[str, str] = %r
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder)
"""
def build_editable(folder, config_settings=None, metadata_directory=None):
    info, source, finder = f"{NAME}-1.dist-info", os.path.abspath("src"), f"__editable___{NAME}_1_finder"
    files = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\\nName: {NAME}\\nVersion: 1\\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
        f"{info}/entry_points.txt": f"[console_scripts]\\n{NAME} = calc:main\\n",
        f"{info}/RECORD": "",
        f"{NAME}.pth": source,
    }
    if os.environ.get("STYLE") == "finder":
        files.update({f"{NAME}.pth": f"import {finder}", f"{finder}.py": FINDER % {NAME: f"{source}/{NAME}"}})
    with zipfile.ZipFile(os.path.join(folder, f"{NAME}-1-py3-none-any.whl"), "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return f"{NAME}-1-py3-none-any.whl"
`;

export const calcSaying = (word: string) => `def main():\n    print("${word}")\n`;

export const PYTHON_PROJECT = {
  '.gitignore': '.venv\n__pycache__\n',
  'pyproject.toml': '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
  'backend.py': BACKEND,
  'src/calc/__init__.py': calcSaying('old'),
};

/** The environment borrows the machine's pip, since installing one of its own takes many seconds. */
export const makeVenv = (venv: string) => `python3 -m venv --without-pip --system-site-packages ${venv}`;

export const PIP_INSTALL = '-m pip install -q --no-build-isolation -e .';

export const installEditable = (venv: string) =>
  `${makeVenv(venv)}; ${venv}/bin/python ${PIP_INSTALL}; ${venv}/bin/calc`;
