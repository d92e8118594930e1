import { type ChildProcess, spawn } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import type { Writable } from 'node:stream';
import { linkText, statsOf, trace, type Trace } from '../files/real-paths';
import { TAG_VARIABLE } from '../processes/process-tree';
import type { Egress } from '../proxy/egress';
import { withCaches } from './caches';
import { explainFailures } from './explanations';
import { mountsOf, withoutHostSockets } from './mounts';
import { watchForRepair } from './repairs';
import { accessAt, exposedLinks, type PathRule, rulesOf, TMP } from './rules';
import type { SandboxBackend, SpawnRequest, Sandbox } from './sandbox';
import { devicesOf, overlaysOf } from './scratch';
import { SharedSandbox } from './shared';

const ARGS_FD = 4;

/** Inside the namespaces that it shares, each command gets mounts of its own, made for the files of that moment. */
export async function bubblewrap(sandbox: Sandbox, egress?: Egress): Promise<SandboxBackend> {
  fs.mkdirSync(sandbox.scratch, { recursive: true, mode: 0o700 });
  const refusals = new Set<string>();
  const shared = await SharedSandbox.enter(sandbox, refusals);
  const { namespaces, bridge, placeholders, repairs } = shared;
  bridge.proxy.use(egress);
  const { overlaid } = namespaces.init;
  let inspect: SandboxBackend['inspect'] = () => [];

  function start({ argv, cwd, env, stdin }: SpawnRequest): ChildProcess {
    const traced = new Map<string, Trace>();
    const rules = rulesOf(withoutHostSockets(sandbox), overlaysIn(sandbox, overlaid), traced);
    const links = exposedLinks(sandbox, rules, traced);
    const absent = sandbox.absent.filter((file) => accessAt(file, rules) === 'write');
    const [repair, repaired] = [watchForRepair(links, absent), JSON.stringify([links, absent])];
    if (!repairs.has(repaired)) repairs.set(repaired, repair);
    inspect = (output) => [...repair(), ...refusals, ...explainFailures(output, { sandbox, rules, cwd })];
    for (const rule of rules) if (rule.isReserved) placeholders.hold(rule.path, namespaces.init);
    const hasOwnTmp = rules.some((rule) => rule.path === TMP && rule.standIn);
    if (hasOwnTmp) makeMountPoints(sandbox, rules);

    const own = bridge.withProxy({ ...env, ...sandbox.variables, TMPDIR: hasOwnTmp ? TMP : sandbox.scratch });
    const variables = environmentOf(withCaches(own, sandbox, overlaid));
    const present = rules.filter((rule) => rule.access !== 'none' || trace(rule.path, traced).exists);
    const options = [...isolation(), ...mountsOf(present, links, devicesOf(sandbox)), '--chdir', cwd, ...variables];
    if (options.some((option) => option.includes('\0'))) throw new Error('a path or a variable holds a NUL character');
    const [program, ...args] = namespaces.entering('all');

    // Bubblewrap itself runs unconfined, so the session's variables, such as LD_PRELOAD, apply only after it.
    const child = spawn(program, [...args, sandbox.program, '--args', `${ARGS_FD}`, '--', ...argv], {
      cwd: '/',
      env: { [TAG_VARIABLE]: env[TAG_VARIABLE] },
      detached: true,
      stdio: [stdin, ...Array<'pipe'>(ARGS_FD).fill('pipe')],
    });
    return child.once('spawn', () => {
      (child.stdio.at(ARGS_FD) as Writable).on('error', () => undefined).end(`${options.join('\0')}\0`);
    });
  }

  return { spawn: start, inspect: (output) => inspect(output), release: async () => shared.leave(refusals) };
}

function isolation(): string[] {
  const user = ['--uid', `${process.getuid?.()}`, '--gid', `${process.getgid?.()}`];
  return ['--unshare-user', ...user, '--unshare-uts', '--unshare-cgroup-try', '--cap-drop', 'ALL', '--new-session'];
}

function overlaysIn(sandbox: Sandbox, overlaid: readonly string[]): { path: string; source: string }[] {
  return (sandbox.caches ?? []).flatMap(({ name, path: users }) =>
    users && overlaid.includes(name) ? { path: users, source: path.join(overlaysOf(sandbox), name, 'merged') } : [],
  );
}

/** Bubblewrap would follow a link that an earlier command put where something of the host's /tmp is now to be shown. */
function makeMountPoints({ scratch }: Sandbox, rules: readonly PathRule[]): void {
  for (const rule of rules.filter((one) => path.dirname(one.path) === TMP)) {
    const point = path.join(scratch, path.basename(rule.path));
    if (linkText(point) !== undefined) fs.unlinkSync(point);
    if (statsOf(rule.path)?.isDirectory()) fs.mkdirSync(point, { recursive: true });
  }
}

function environmentOf(env: SpawnRequest['env']): string[] {
  return Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : ['--setenv', name, value]));
}
