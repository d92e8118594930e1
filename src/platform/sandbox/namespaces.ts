// The namespaces that the commands of one sandbox share: its loopback, its processes and the overlays on its caches.
// Nothing of Longhaul's runs in them but a shell that waits, for each supervisor, until that one closes its pipe.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs/promises';
import { Server, type Socket } from 'node:net';
import path from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { withLock } from '../processes/lock';
import { identify, isRunning } from '../processes/process-table';
import { launch } from '../processes/program';
import { makePlainCaches } from './caches';
import { blankOf, devicesOf, initFileOf, initOf, type InitProcess, overlaysOf, type Sandbox, stateOf } from './sandbox';

const [KEEP_FD, INFO_FD] = [3, 4];
const SYSTEM_NSENTER = '/usr/bin/nsenter';

// As root of its own namespace it may mount. Commands run in a further one, from which they cannot reach into this.
// Not --die-with-parent, which would end what commands leave running.
const ISOLATION = [
  ['--unshare-user', '--unshare-net', '--unshare-pid', '--unshare-ipc', '--new-session'],
  ['--uid', '0', '--gid', '0', '--cap-add', 'ALL', '--dev-bind', '/', '/', '--proc', '/proc'],
].flat();

// Relative paths, since a comma or a colon in one would be read as syntax. `volatile` spares the sync of the whole
// disk that unmounting brings, and leaves folders that nobody may enter.
const MOUNT_OVERLAYS = `for name in "\${@:2}"; do
  (cd "$1/$name" && rm -rf work && mkdir work &&
    mount -nt overlay -o userxattr,volatile,lowerdir=lower,upperdir=upper,workdir=work overlay merged &&
    printf '%s ' "$name"; chmod -R u+rwx work) 2>/dev/null
done`;
const WAIT = `exec -a longhaul-sandbox "$BASH" --norc -c 'echo >&${KEEP_FD}; read -u ${KEEP_FD}' >/dev/null 2>&1`;

export const PROXY_PORT = 61_080;

// A port is taken if an earlier supervisor still serves it. The proxy then gets another.
const LISTEN = `const listen = (port, at) => new Promise((done) => {
  const server = require('net').createServer().listen(at, '127.0.0.1', () => process.send(port, server, done));
  server.on('error', () => done(at === ${PROXY_PORT} && listen(port, 0)));
});
Promise.all(process.argv.slice(1).map(Number).map((port) => listen(port, port))).then(() => process.send('done'));
process.on('disconnect', () => process.exit());`;

export interface Namespaces {
  readonly init: InitProcess;
  /** One supervisor's hold on them. They end when every such pipe is closed and no process is left. */
  readonly hold: Socket;
}

/** Joins them, or makes them if they are not there. Throws with what bubblewrap printed. */
export function openNamespaces(sandbox: Sandbox): Promise<Namespaces> {
  const open = async (): Promise<Namespaces> => {
    const init = await initOf(sandbox);
    // They may end at this very moment.
    return (init && (await join(sandbox, init).catch(() => undefined))) ?? create(sandbox);
  };
  return withLock(path.join(stateOf(sandbox), 'lock'), () => undefined, open);
}

async function create(sandbox: Sandbox): Promise<Namespaces> {
  const [names] = await Promise.all([
    makeLayers(sandbox),
    makePlainCaches(sandbox),
    fs.writeFile(blankOf(sandbox), ''),
    fs.mkdir(devicesOf(sandbox), { recursive: true }),
  ]);
  const script = `${MOUNT_OVERLAYS} >&${KEEP_FD}; ${WAIT}`;
  const shell = [sandbox.bash, '--norc', '-c', script, 'bash', overlaysOf(sandbox), ...names];
  const options = [...ISOLATION, '--dev', devicesOf(sandbox), '--info-fd', `${INFO_FD}`];
  const child = start(sandbox, [sandbox.program, ...options, '--', ...shell]);
  const info = text(child.stdio[INFO_FD] as Readable).catch(() => '');
  const { hold, said } = await ready(child);
  const first = await identify(Number(/"child-pid": *(\d+)/.exec(await info)?.[1]));
  if (!first) throw new Error('its first process ended at once');
  const init = { ...first, overlaid: said.split(/\s/).filter(Boolean) };
  await fs.writeFile(initFileOf(sandbox), JSON.stringify(init)).catch((error: unknown) => {
    hold.destroy();
    throw error;
  });
  return { init, hold };
}

async function join(sandbox: Sandbox, init: InitProcess): Promise<Namespaces> {
  // The first process waits only for its own children, and adopts one that is left in the background.
  const child = start(sandbox, [...entering(sandbox, init, '-m', '-p'), sandbox.bash, '--norc', '-c', `${WAIT} &`]);
  child.stdio[INFO_FD]?.destroy();
  return { init, hold: (await ready(child)).hold };
}

/** Whether a command has left a process. One that vanishes while it is looked at may have left a child, and counts. */
export async function hasProcesses(init: InitProcess): Promise<boolean> {
  const proc = `/proc/${init.pid}/root/proc`;
  const pids = (await fs.readdir(proc).catch(() => [])).filter((name) => /^\d+$/.test(name));
  const owners = await Promise.all(pids.map((pid) => fs.readlink(`${proc}/${pid}/ns/user`).catch(() => pid)));
  return new Set(owners).size > 1 && isRunning(init);
}

/**
 * A short program listens on their loopback, hands the listening sockets to this process, and exits before the command
 * starts. No relay stays inside and no socket file leads out.
 */
export async function listenInside(
  sandbox: Sandbox,
  init: InitProcess,
  ports: readonly number[],
  serve: (port: number, listener: Server) => void,
): Promise<void> {
  const [program, ...args] = [...entering(sandbox, init), process.execPath, '-e', LISTEN, ...ports.map(String)];
  const child = spawn(program, args, { cwd: '/', env: {}, stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
  child.on('message', (port, listener) => {
    if (listener instanceof Server) serve(Number(port), listener.unref());
    else child.disconnect();
  });
  await once(child, 'exit');
}

/** An overlay remembers that a name was missing, even once a command outside the sandbox has made it. */
export async function refreshOverlays(sandbox: Sandbox): Promise<void> {
  const init = await initOf(sandbox);
  if (!init) return;
  for (const name of init.overlaid) {
    const [program, ...args] = entering(sandbox, init, '-m');
    const remount = ['mount', '-no', 'remount', 'overlay', path.join(overlaysOf(sandbox), name, 'merged')];
    await launch({ program, args: [...args, ...remount], env: systemEnvironment(sandbox) });
  }
}

function systemEnvironment({ nsenter = SYSTEM_NSENTER }: Sandbox): Environment {
  return { PATH: `/usr/bin:/bin:${path.dirname(nsenter)}` };
}

/** What to put before a program, to run it on their loopback and in the namespaces that `flags` name. */
export function entering(sandbox: Sandbox, { pid }: InitProcess, ...flags: string[]): [string, ...string[]] {
  return [sandbox.nsenter ?? SYSTEM_NSENTER, '-t', `${pid}`, '-U', '-n', ...flags, '--preserve-credentials'];
}

/** Gives the names of the caches that have something to lay an overlay on. */
async function makeLayers(sandbox: Sandbox): Promise<string[]> {
  const made = (sandbox.caches ?? []).map(async ({ name, path: users }) => {
    if (!users) return [];
    const folder = path.join(overlaysOf(sandbox), name);
    for (const layer of ['upper', 'merged']) await fs.mkdir(path.join(folder, layer), { recursive: true });
    await fs.symlink(users, path.join(folder, 'lower')).catch(ignoring('EEXIST'));
    return [name];
  });
  return (await Promise.all(made)).flat();
}

function start(sandbox: Sandbox, [program, ...args]: [string, ...string[]]): ChildProcess {
  const env = systemEnvironment(sandbox);
  return spawn(program, args, { cwd: '/', env, detached: true, stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe'] });
}

/** Waits for the line that the waiting shell writes first. */
async function ready(child: ChildProcess): Promise<{ hold: Socket; said: string }> {
  await once(child, 'spawn');
  const [hold, stderr] = [child.stdio[KEEP_FD] as Socket, child.stderr as Socket];
  const complaint = text(stderr).catch(() => '');
  let said = '';
  const isReady = await new Promise<boolean>((resolve) => {
    hold.on('data', (chunk) => (said += String(chunk)).endsWith('\n') && resolve(true));
    hold.on('error', () => undefined).on('close', () => resolve(false));
  });
  if (!isReady) throw new Error((await complaint).trim() || `${child.spawnfile} ended without a word`);
  stderr.destroy();
  child.unref();
  hold.unref();
  return { hold, said };
}
