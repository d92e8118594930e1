import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import { Checkpoints, type CheckpointsOptions } from '../../../src/platform/checkpoints/checkpoints';
import { scratch } from '../../support/scratch';
import { startGitFromLauncher } from '../git/launcher';

const EMPTY_TREE = '4b825dc642cb6eb9a060e54bf8d69288fbee4904';
const GIT = execFileSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).trim();

export const COMMIT = 'git init -q && git add . && git commit -qm first';

startGitFromLauncher();

/** A folder holding `files`, with a home of its own outside it. */
export function workspace(files: Parameters<typeof scratch>[0] = {}) {
  const folder = scratch(files);
  const outside = scratch({ '.gitconfig': '[user]\nname = Test\nemail = test@example.com\n' });
  const env = { PATH: process.env.PATH, HOME: outside.dir };
  const home = outside.path('longhaul');
  const open = (options: Partial<CheckpointsOptions> = {}) =>
    new Checkpoints({ home, root: folder.dir, sessionFolder: `${home}/sessions/one`, env, ...options });
  return {
    ...folder,
    write: (name: string, content: string) => folder.write(name, content),
    outside,
    env,
    home,
    open,
    checkpoints: open(),
    store: () => `${home}/checkpoints/${fs.readdirSync(`${home}/checkpoints`)[0]}`,
    mode: (name: string) => fs.statSync(folder.path(name)).mode & 0o777,
    sh: (script: string) => execFileSync('sh', ['-ec', script], { cwd: folder.dir, env, stdio: 'pipe' }).toString(),
    /** Checkpoints whose git runs `script` once, ahead of the first command with `word` among its arguments. */
    interrupted: (word: string, script: string) => {
      const once = `case " $* " in *" ${word} "*) if mkdir "${outside.path('fired')}" 2>/dev/null; then ${script}; fi;; esac`;
      outside.write('bin/git', `#!/bin/sh\nGIT=${GIT}\ncd "${folder.dir}"\n${once}\nexec $GIT "$@"\n`);
      fs.chmodSync(outside.path('bin/git'), 0o755);
      return open({ env: { ...env, PATH: `${outside.path('bin')}:${env.PATH}` } });
    },
  };
}

/** Takes a checkpoint and names its files. */
export async function covered(checkpoints: Checkpoints) {
  return (await checkpoints.changes(EMPTY_TREE, await checkpoints.take())).map(({ path }) => path);
}

/** Takes a checkpoint and shows all of it as a patch. */
export async function contents(checkpoints: Checkpoints) {
  return text(checkpoints.diff(EMPTY_TREE, await checkpoints.take()));
}
