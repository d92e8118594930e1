import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { SessionStore } from '../../../src/agent/state/session-store';
import type { SupervisorLink } from '../../../src/platform/commands/commands';
import type { SettingsLayer, SettingsScope } from '../../../src/platform/configuration/layer';
import { sandboxOf, type SandboxRequest } from '../../../src/platform/sandbox/policy';
import { scratch } from '../../support/scratch';
import { ownSupervisor, shellIn } from '../commands/shell';

/** The tests of a running sandbox describe bubblewrap. */
export const onLinux = process.platform === 'linux' ? describe : describe.skip;

export function layer(scope: SettingsScope, sandbox: object, more: Partial<SettingsLayer> = {}): SettingsLayer {
  const read: SettingsLayer['read'] = (schema) => schema.parse({ sandbox });
  return { scope, source: `${scope}.json`, base: '/', isTrusted: true, read, ...more };
}

/** A user's home with Longhaul's state in it, and beside it the repository `repo`, in which `files` are committed. */
export function machine(files: Record<string, string> = {}) {
  const folder = scratch({
    'home/.gitconfig': '[user]\nname = T\nemail = t@example.com\n',
    'repo/a.txt': 'a\n',
    ...files,
  });
  const env = { PATH: process.env.PATH ?? '', HOME: folder.path('home'), LC_ALL: 'C' };
  const home = folder.path('home/.longhaul');
  const store = new SessionStore({ home }, 'test');
  /** Unconfined, as the user. */
  const sh = (script: string, cwd = 'repo') =>
    execFileSync('sh', ['-ec', script], { cwd: folder.path(cwd), env, encoding: 'utf8', stdio: 'pipe' }).trimEnd();
  sh('git init -q; git add .; git commit -qm first');

  const request: SandboxRequest = {
    root: folder.path('repo'),
    extraRoots: [],
    userHome: env.HOME,
    home,
    scratchFolder: `${store.folder}/scratch`,
    outputFolders: [store.outputs.folder],
    flag: true,
    denyRead: [],
    denyWrite: [],
    allowedDomains: [],
    deniedDomains: [],
    env,
  };
  const decide = (more: Partial<SandboxRequest> = {}, layers: SettingsLayer[] = []) =>
    sandboxOf(layers, { ...request, ...more });

  async function confine(more: Partial<SandboxRequest> = {}, layers: SettingsLayer[] = [], link?: SupervisorLink) {
    const sandbox = JSON.parse(JSON.stringify((await decide(more, layers)).sandbox));
    const shell = shellIn(home, { cwd: more.root ?? request.root, sandbox }, { ...env, ...more.env }, link);
    /** Those of `scripts` that succeed. They run in order in one command, each in a subshell. */
    async function possible(...scripts: string[]) {
      const tries = scripts.map((script, at) => `( ${script}\n) >/dev/null 2>&1 && echo "possible ${at}."`);
      const exit = await shell.run([...tries, 'true'].join('\n'));
      if (exit.kind !== 'exited' || exit.code !== 0) throw new Error(`It did not run: ${JSON.stringify(exit)}`);
      return scripts.filter((_, at) => exit.output.includes(`possible ${at}.`));
    }
    return { ...shell, possible };
  }

  /** Under a supervisor of its own. */
  const confineApart = (more: Partial<SandboxRequest> = {}) => confine(more, [], ownSupervisor());
  const list = (name = 'repo') => fs.readdirSync(folder.path(name)).sort();
  return { ...folder, request, sh, list, decide, confine, confineApart };
}

export const awaitFile = (name: string) => `until [ -e ${name} ]; do sleep 0.02; done`;
