import fs from 'node:fs';
import path from 'node:path';
import { type Flags, loadLayers } from '../../../src/agent/settings/layers';
import { decidePermission, type CallSituation } from '../../../src/engines/permissions/decide';
import { type Policy, policyOf } from '../../../src/engines/permissions/policy';
import type { Access, Request } from '../../../src/engines/permissions/request';
import { loadShellParser, type ShellParser } from '../../../src/platform/shell/parser';
import { scratch } from '../../support/scratch';

let parser: ShellParser;
beforeAll(async () => {
  parser = await loadShellParser();
});

export const call = (tool: string, access: Access, input: unknown = {}): Request => ({ tool, input, access });
export const bash = (command: string, input = {}) =>
  call('Bash', { kind: 'shell', command, script: parser.parse(command) }, { command, ...input });
export const read = (file: string) => call('Read', { kind: 'read', paths: [file] });
export const grep = (folder: string) => call('Grep', { kind: 'read', paths: [folder], search: 'filtered' });
export const write = (file: string) => call('Write', { kind: 'edit', paths: [file] });
export const fetchOf = (url: string) => call('WebFetch', { kind: 'url', url });
export const unknown = (tool: string, input = {}) => call(tool, { kind: 'unknown' }, input);

export interface Setting {
  /** The `permissions` of each settings file. */
  user?: object;
  project?: object;
  local?: object;
  managed?: object;
  flags?: Flags;
  /** These paths start at a folder that holds `repo`, `home` and `outside`. */
  files?: Record<string, string>;
  links?: Record<string, string>;
  root?: string;
}

/** A workspace, a home folder and their settings on disk, with the policy that a session there would get. */
export async function permissionFixture({
  user,
  project,
  local,
  managed,
  flags = {},
  files,
  links = {},
  root = 'repo',
}: Setting = {}) {
  const disk = scratch({ [`${root}/a.txt`]: 'a', 'home/notes.txt': 'n', 'outside/b.txt': 'b', ...files });
  const settings = {
    'home/.claude/settings.json': user,
    [`${root}/.claude/settings.local.json`]: local,
    'managed/managed-settings.json': managed,
    ...(project && { [`${root}/.claude/settings.json`]: project }),
  };
  for (const [file, permissions] of Object.entries(settings)) {
    if (permissions) disk.write(file, JSON.stringify({ permissions }).replaceAll('<dir>', disk.dir));
  }
  for (const [link, target] of Object.entries(links)) {
    fs.mkdirSync(path.dirname(disk.path(link)), { recursive: true });
    fs.symlinkSync(disk.path(target), disk.path(link));
  }

  const [cwd, userHome, home] = [disk.path(root), disk.path('home'), disk.path('home/.longhaul')];
  const layers = await loadLayers({
    root: cwd,
    env: { HOME: userHome },
    home,
    flags,
    managedFolder: disk.path('managed'),
  });
  const made = await policyOf(layers, {
    root: cwd,
    userHome,
    home,
    outputFolders: [`${home}/sessions/s/outputs`],
    isTrusted: flags.trust,
  });
  const policy = JSON.parse(JSON.stringify(made.policy)) as Policy;

  const decide = (request: Request | string, situation: Partial<CallSituation> = {}) =>
    decidePermission(typeof request === 'string' ? bash(request) : request, policy, {
      cwd,
      mode: policy.mode,
      ...situation,
    });
  const verdict = async (request: Request | string, situation?: Partial<CallSituation>) =>
    (await decide(request, situation)).behaviour;
  const verdicts = (requests: (Request | string)[], situation?: Partial<CallSituation>) =>
    Promise.all(requests.map((request) => verdict(request, situation)));
  return { ...disk, cwd, policy, notices: made.notices, decide, verdict, verdicts };
}
