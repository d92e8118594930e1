// A walk goes through the shell blocks of one page in order, as its reader would, in a repository of its own.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { createBrokenRepository } from '../support/rig/broken-repository';
import { LONGHAUL, Program } from '../support/rig/program';
import type { Rig } from '../support/rig/rig';
import { bash, type Script, text } from '../support/rig/script';
import { scratch } from '../support/scratch';
import { blocksOf, ROOT } from './pages';

export type OpenPage = ReturnType<typeof openPage>;

export interface Walk {
  /** Without it, `fixesTheTest`. */
  readonly model?: Script;
  /** Blocks that cannot run here, by a part of their text, each with the test file that covers it instead. */
  readonly elsewhere?: Record<string, string>;
  /** For blocks that need something to act on, or show something that can be checked. Without it, each must exit with 0. */
  readonly run?: (page: OpenPage) => Promise<void>;
}

/** By the page's path from the root of the repository. */
export type Walks = Record<string, Walk>;

const FIX = "sed -i.old 's/(numbers.length + 1)/numbers.length/' average.js && rm average.js.old";

/** Mends the page's repository if it is asked to "Fix the failing test", and otherwise only says that it is done. */
export const fixesTheTest: Script = ({ round, shown }) =>
  round === 0 && shown.includes('Fix the failing test') ? [bash(FIX)] : [text('Done.')];

export function openPage(rig: Rig, page: string, walk: Walk) {
  const { model = fixesTheTest, elsewhere = {} } = walk;
  rig.model.play(model);
  const folder = scratch({ 'bin/longhaul': `#!/bin/sh\nexec '${process.execPath}' '${LONGHAUL}' "$@"\n` });
  fs.chmodSync(folder.path('bin/longhaul'), 0o755);
  fs.symlinkSync(process.env.TEMPORAL_CLI_PATH, folder.path('bin/temporal'));
  const cwd = createBrokenRepository(folder.dir);
  fs.writeFileSync(path.join(cwd, 'package.json'), '{ "scripts": { "test": "node test.js" } }');
  const author = { GIT_AUTHOR_NAME: 'User', GIT_COMMITTER_NAME: 'User', EMAIL: 'user@example.com' };
  const env = { ...rig.env, ...author, PATH: `${folder.path('bin')}:${process.env.PATH}` };
  const unrun = blocksOf(page, 'sh').filter((block) => !Object.keys(elsewhere).some((part) => block.includes(part)));

  /** Runs the next block with `variables` added to its environment, and gives its stdout. */
  async function next(variables = {}) {
    const block = unrun.shift().replaceAll('/tmp/', `${folder.dir}/`).replaceAll('/srv/app', cwd);
    const script = block.replace('cp -r docs/', `cp -r '${ROOT}'/docs/`);
    const shell = new Program('bash', ['-eo', 'pipefail', '-c', script], { cwd, env: { ...env, ...variables } });
    const { code, stdout, stderr } = await shell.ended;
    if (code !== 0) throw new Error(`${block}\nended with ${code}:\n${stdout}${stderr}`);
    return stdout;
  }
  const git = (...args: string[]) => execFileSync('git', args, { cwd, env, encoding: 'utf8' });
  return { rig, cwd, unrun, next, git };
}
