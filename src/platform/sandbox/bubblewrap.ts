import { type ChildProcess, spawn } from 'node:child_process';
import fs from 'node:fs';
import path, { dirname } from 'node:path';
import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../files/digest';
import { inTurn } from '../files/in-turn';
import { linkText, statsOf, trace, type Trace } from '../files/real-paths';
import { TAG_VARIABLE } from '../processes/process-table';
import type { Egress } from '../proxy/egress';
import { withCaches } from './caches';
import { explainFailures } from './explanations';
import { Namespaces, ProxyBridge } from './namespaces';
import { accessAt, exposedLinks, foldersToPin, type PathRule, rulesOf, TMP } from './path-rules';
import { Placeholders, watchForRepair } from './placeholders';
import { devicesOf, overlaysOf, type Sandbox, type SandboxBackend, type SpawnRequest } from './sandbox';

const ARGS_FD = 4;

/** Making the namespaces again costs little beside a wait as long as this. */
const IDLE_MS = 60_000;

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

const [FIRST_POLL_MS, LAST_POLL_MS] = [1, 500];

const open = new Map<string, SharedSandbox>();

/** What this process keeps for the commands of one sandbox, from the first until a while after the last process. */
class SharedSandbox {
  readonly placeholders = new Placeholders();
  /** Run once more when the last process has ended. */
  readonly repairs = new Map<string, () => unknown>();
  /** For each command that runs: what the proxy has refused meanwhile. It cannot tell which of them asked. */
  private readonly running = new Set<Set<string>>();
  /** Counts commands, since one may come and go while the processes are being listed. */
  private entries = 0;
  private isWatching = false;
  private idle: NodeJS.Timeout | undefined;

  private constructor(
    private readonly key: string,
    readonly namespaces: Namespaces,
    readonly bridge: ProxyBridge,
  ) {
    bridge.proxy.onRefusal = (refusal) => this.running.forEach((refusals) => refusals.add(refusal));
  }

  /** For a command that is about to start. The caller must `leave` with the same `refusals`. */
  static enter(sandbox: Sandbox, refusals: Set<string>): Promise<SharedSandbox> {
    const key = digest([sandbox.scratch, sandbox.allowedDomains, sandbox.deniedDomains, sandbox.registries]);
    return inTurn(key, async () => {
      let shared = open.get(key);
      shared?.begin(refusals);
      if (shared && !(await shared.namespaces.isUsable())) {
        shared.leave(refusals);
        shared = undefined;
      }
      shared ??= new SharedSandbox(key, await Namespaces.open(sandbox), new ProxyBridge(sandbox));
      shared.begin(refusals);
      open.set(key, shared);
      try {
        await shared.bridge.connect(shared.namespaces);
      } catch (error) {
        shared.leave(refusals);
        throw error;
      }
      return shared;
    });
  }

  leave(refusals: Set<string>): void {
    this.running.delete(refusals);
    if (this.running.size === 0 && !this.isWatching) void this.watch();
  }

  begin(refusals: Set<string>): void {
    clearTimeout(this.idle);
    this.running.add(refusals);
    this.entries += 1;
  }

  /** Its timer also keeps the supervisor, and so the proxy, alive for what commands have left running. */
  private async watch(): Promise<void> {
    this.isWatching = true;
    for (let wait = FIRST_POLL_MS; ; wait = Math.min(wait * 2, LAST_POLL_MS)) {
      const { entries } = this;
      const isQuiet = this.running.size === 0 && !(await this.namespaces.hasProcesses());
      if (isQuiet && entries === this.entries) break;
      await sleep(wait);
    }
    this.isWatching = false;
    this.idle = setTimeout(() => this.close(), IDLE_MS).unref();
    for (const repair of this.repairs.values()) repair();
    this.repairs.clear();
    await this.placeholders.release();
  }

  private close(): void {
    if (open.get(this.key) === this) open.delete(this.key);
    this.bridge.proxy.close();
    this.namespaces.close();
  }
}
