import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path, { dirname } from 'node:path';
import type { Writable } from 'node:stream';
import type { Environment } from '../../core/environment';
import { linkText, statsOf, trace, type Trace } from '../files/paths';
import { sendSignal, TAG_VARIABLE } from '../processes/process-table';
import { withCaches } from './caches';
import { explainFailures } from './explanations';
import { accessAt, exposedLinks, foldersToPin, type PathRule, rulesOf, TMP } from './path-rules';
import { watchForRepair } from './placeholders';
import { devicesOf, type Sandbox, type SpawnRequest, type StartedProcess } from './sandbox';
import { SharedSandbox } from './shared-sandbox';

const ARGS_FD = 4;

/** Inside the namespaces that it shares, each command gets mounts of its own, made for the files of that moment. */
export async function bubblewrap(sandbox: Sandbox, request: SpawnRequest): Promise<StartedProcess> {
  const { argv, cwd, env, stdin, egress } = request;
  fs.mkdirSync(sandbox.scratch, { recursive: true, mode: 0o700 });
  const refusals = new Set<string>();
  const shared = await SharedSandbox.enter(sandbox, refusals);
  const { namespaces, proxy, placeholders, repairs } = shared;
  const { overlaid } = namespaces.init;
  const [program, ...args] = shared.nsenter;
  let child: ChildProcess | undefined;
  try {
    // It loads while its options are worked out, and runs nothing until it has read them. Bubblewrap itself is
    // unconfined, so the session's variables, such as LD_PRELOAD, apply only after it.
    child = spawn(program, [...args, sandbox.program, '--args', `${ARGS_FD}`, '--', ...argv], {
      cwd: '/',
      env: { [TAG_VARIABLE]: env[TAG_VARIABLE] },
      detached: true,
      stdio: [stdin, ...Array<'pipe'>(ARGS_FD).fill('pipe')],
    });
    await once(child, 'spawn');
    const traced = new Map<string, Trace>();
    const rules = rulesOf(withoutHostSockets(sandbox), overlaid, traced);
    const links = exposedLinks(sandbox, rules, traced);
    const absent = sandbox.absent.filter((file) => accessAt(file, rules) === 'write');

    const [repair, repaired] = [watchForRepair(links, absent), JSON.stringify([links, absent])];
    if (!repairs.has(repaired)) repairs.set(repaired, repair);
    for (const rule of rules) if (rule.isReserved) placeholders.hold(rule.path, namespaces.init);
    const hasOwnTmp = rules.some((rule) => rule.path === TMP && rule.standIn);
    if (hasOwnTmp) makeMountPoints(sandbox, rules);

    proxy.use(egress);
    const added = { ...sandbox.variables, TMPDIR: hasOwnTmp ? TMP : sandbox.scratch };
    const confined = (base: Environment): Environment =>
      withCaches(proxy.withVariables({ ...base, ...added }), sandbox, overlaid);
    const inside = confined(env);
    const variables = Object.entries(inside).flatMap(([name, value]) =>
      value === undefined ? [] : ['--setenv', name, value],
    );
    const present = rules.filter((rule) => rule.access !== 'none' || trace(rule.path, traced).exists);
    const options = [...isolation(), ...mountsOf(present, links, devicesOf(sandbox)), '--chdir', cwd, ...variables];
    if (options.some((option) => option.includes('\0'))) throw new Error('a path or a variable holds a NUL character');

    (child.stdio.at(ARGS_FD) as Writable).on('error', () => undefined).end(`${options.join('\0')}\0`);

    const finish = (output: string): string[] => {
      const notes = [...repair(), ...refusals, ...explainFailures(output, sandbox, rules, cwd)];
      shared.leave(refusals);
      return notes;
    };
    return { child, finish, env: inside, own: Object.keys(confined({})) };
  } catch (error) {
    if (child?.pid) sendSignal(-child.pid, 'SIGKILL');
    shared.leave(refusals);
    throw error;
  }
}

function isolation(): string[] {
  const user = ['--uid', `${process.getuid?.()}`, '--gid', `${process.getgid?.()}`];
  return ['--unshare-user', ...user, '--unshare-uts', '--unshare-cgroup-try', '--cap-drop', 'ALL', '--new-session'];
}

/** Bubblewrap would follow a link that an earlier command put where something of the host's /tmp is now to be shown. */
function makeMountPoints({ scratch }: Sandbox, rules: readonly PathRule[]): void {
  for (const rule of rules.filter((one) => path.dirname(one.path) === TMP)) {
    const point = path.join(scratch, path.basename(rule.path));
    if (linkText(point) !== undefined) fs.unlinkSync(point);
    if (statsOf(rule.path)?.isDirectory()) fs.mkdirSync(point, { recursive: true });
  }
}

/** A read-only mount does not stop `connect`, so the host's sockets have to be out of sight. */
function withoutHostSockets(sandbox: Sandbox): Sandbox {
  const listening = [...fs.readFileSync('/proc/net/unix', 'utf8').matchAll(/^(?:\S+ +){7}(\/.*)$/gm)];
  const sockets = new Set(listening.map(([, file = '']) => file).filter((file) => statsOf(file)?.isSocket()));
  const closed = [...sockets].filter((file) => !sandbox.readable.includes(trace(file).target));
  return { ...sandbox, hidden: [...sandbox.hidden, '/run', '/var/run', ...closed] };
}

/** Bubblewrap's arguments for the file system. `links` are kept in their folders. */
function mountsOf(rules: readonly PathRule[], links: readonly string[], devices: string): string[] {
  const present = rules.filter(({ path }) => statsOf(path)?.isSymbolicLink() === false && isReachable(path));
  const emptied = present.filter(
    ({ path, access, standIn }) => access === 'none' && !standIn && statsOf(path)?.isDirectory(),
  );
  const mount = (rule: PathRule): string[] => {
    if (rule.standIn) return [rule.standIn.isWritable ? '--bind' : '--ro-bind', rule.standIn.source, rule.path];
    if (rule.access === 'write') return ['--bind', rule.path, rule.path];
    if (rule.access === 'read') return [rule.isReserved ? '--ro-bind' : '--ro-bind-try', rule.path, rule.path];
    return emptied.includes(rule) ? ['--tmpfs', rule.path] : ['--ro-bind', '/dev/null', rule.path];
  };
  return [
    // With it comes the /proc of the shared processes. Root needs no capability to write to /proc/sys.
    ['--ro-bind', '/', '/'],
    // A folder cannot be renamed while anything is mounted on it, even under a later mount. Covering these again keeps
    // the workspace one mount, within which `rename` and `link` work.
    ...foldersToPin([...present.map(({ path }) => path), ...links], rules).map((dir) => ['--ro-bind', dir, dir]),
    ['--dev-bind', devices, '/dev'],
    ...present.map(mount),
    // NixOS keeps its programs here.
    ['--ro-bind-try', '/run/current-system', '/run/current-system'],
    ...emptied.map(({ path }) => ['--remount-ro', path]),
  ].flat();
}

/** Root gives up its power over other users' folders, and so can neither use nor cover what is in a closed one. */
function isReachable(file: string): boolean {
  if (file === '/' || process.getuid?.() !== 0) return true;
  const { uid, gid, mode = 0 } = statsOf(dirname(file)) ?? {};
  const isMember = process.getgroups?.().some((group) => group === gid);
  const mayEnter = uid === 0 || (mode & (isMember ? 0o010 : 0o001)) !== 0;
  return mayEnter && isReachable(dirname(file));
}
