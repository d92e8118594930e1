// The namespaces that the commands of one sandbox share: its loopback, its processes and the overlays on its caches.
// Nothing of Longhaul's runs in them but a shell that waits, for each supervisor, until that one closes its pipe.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs/promises';
import { type AddressInfo, Server, type Socket } from 'node:net';
import path from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { withLock } from '../processes/lock';
import { identify, isRunning } from '../processes/process-table';
import { launch } from '../processes/program';
import { type Domains, type HostPort, loopbackServers } from '../proxy/destinations';
import { NetworkProxy, proxyVariables } from '../proxy/proxy';
import { makePlainCaches } from './caches';
import { blankOf, devicesOf, initOf, type InitProcess, overlaysOf, recordInit, type Sandbox, stateOf } from './sandbox';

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

/** One supervisor's hold on them. They end when nobody holds them and no process is left. */
export class Namespaces {
  private constructor(
    private readonly sandbox: Sandbox,
    readonly init: InitProcess,
    private readonly hold: Socket,
  ) {
    hold.resume().unref();
  }

  /** Joins them, or makes them if they are not there. Throws with what bubblewrap printed. */
  static open(sandbox: Sandbox): Promise<Namespaces> {
    return withLock(
      path.join(stateOf(sandbox), 'lock'),
      () => undefined,
      async () => {
        const init = await initOf(sandbox);
        // They may end at this very moment.
        return (init && (await Namespaces.join(sandbox, init).catch(() => undefined))) ?? Namespaces.create(sandbox);
      },
    );
  }

  private static async create(sandbox: Sandbox): Promise<Namespaces> {
    const overlays = overlaysOf(sandbox);
    const [names] = await Promise.all([
      makeLayers(sandbox, overlays),
      makePlainCaches(sandbox),
      fs.writeFile(blankOf(sandbox), ''),
      fs.mkdir(devicesOf(sandbox), { recursive: true }),
    ]);
    const script = `${MOUNT_OVERLAYS} >&${KEEP_FD}; ${WAIT}`;
    const shell = [sandbox.bash, '--norc', '-c', script, 'bash', overlays, ...names];
    const child = start(sandbox, [
      sandbox.program,
      ...ISOLATION,
      '--dev',
      devicesOf(sandbox),
      '--info-fd',
      `${INFO_FD}`,
      '--',
      ...shell,
    ]);
    const info = text(child.stdio[INFO_FD] as Readable).catch(() => '');
    const { hold, said } = await ready(child);
    const first = await identify(Number(/"child-pid": *(\d+)/.exec(await info)?.[1]));
    if (!first) throw new Error('its first process ended at once');
    const init = { ...first, overlaid: said.split(/\s/).filter(Boolean) };
    await recordInit(sandbox, init).catch((error: unknown) => {
      hold.destroy();
      throw error;
    });
    return new Namespaces(sandbox, init, hold);
  }

  private static async join(sandbox: Sandbox, init: InitProcess): Promise<Namespaces> {
    // The first process waits only for its own children, and adopts one that is left in the background.
    const shell = [sandbox.bash, '--norc', '-c', `${WAIT} &`];
    const child = start(sandbox, [...entering(sandbox, init, ['-m', '-p']), ...shell]);
    child.stdio[INFO_FD]?.destroy();
    return new Namespaces(sandbox, init, (await ready(child)).hold);
  }

  /** False once the shell that waits has been killed, or their folder has been deleted, and its mounts with it. */
  async isUsable(): Promise<boolean> {
    return (await initOf(this.sandbox))?.pid === this.init.pid && this.hold.readable;
  }

  /** What to put before a program, to run it in all of them or only on their loopback. */
  entering(which: 'all' | 'network'): [string, ...string[]] {
    return entering(this.sandbox, this.init, which === 'all' ? ['-m', '-p', '-i'] : []);
  }

  /** Whether a command has left a process. One that vanishes while it is looked at may have left a child, and counts. */
  async hasProcesses(): Promise<boolean> {
    const proc = `/proc/${this.init.pid}/root/proc`;
    const pids = (await fs.readdir(proc).catch(() => [])).filter((name) => /^\d+$/.test(name));
    const owners = await Promise.all(pids.map((pid) => fs.readlink(`${proc}/${pid}/ns/user`).catch(() => pid)));
    return new Set(owners).size > 1 && isRunning(this.init);
  }

  close(): void {
    this.hold.destroy();
  }
}

/** An overlay remembers that a name was missing, even once a command outside the sandbox has made it. */
export async function refreshOverlays(sandbox: Sandbox): Promise<void> {
  const init = await initOf(sandbox);
  if (!init) return;
  for (const name of init.overlaid) {
    const [program, ...args] = entering(sandbox, init, ['-m']);
    const remount = ['mount', '-no', 'remount', 'overlay', path.join(overlaysOf(sandbox), name, 'merged')];
    await launch({ program, args: [...args, ...remount], env: systemEnvironment(sandbox) });
  }
}

function systemEnvironment({ nsenter = SYSTEM_NSENTER }: Sandbox): Environment {
  return { PATH: `/usr/bin:/bin:${path.dirname(nsenter)}` };
}

function entering({ nsenter = SYSTEM_NSENTER }: Sandbox, { pid }: InitProcess, more: string[]): [string, ...string[]] {
  return [nsenter, '-t', `${pid}`, '-U', '-n', ...more, '--preserve-credentials'];
}

/** Gives the names of the caches that have something to lay an overlay on. */
async function makeLayers({ caches = [] }: Sandbox, overlays: string): Promise<string[]> {
  const made = caches.map(async ({ name, path: users }) => {
    if (!users) return [];
    const folder = path.join(overlays, name);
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
  return { hold, said };
}

const PROXY_PORT = 61_080;
const FIRST_UNPRIVILEGED_PORT = 1024;

// A port is taken if an earlier supervisor still serves it. The proxy then gets another.
const LISTEN = `const listen = (port, at) => new Promise((done) => {
  const server = require('net').createServer().listen(at, '127.0.0.1', () => process.send(port, server, done));
  server.on('error', () => done(at === ${PROXY_PORT} && listen(port, 0)));
});
Promise.all(process.argv.slice(1).map(Number).map((port) => listen(port, port))).then(() => process.send('done'));
process.on('disconnect', () => process.exit());`;

/**
 * Joins a network namespace to the proxy. A short program listens on the sandbox's own loopback, hands the listening
 * sockets to the supervisor, and exits before the command starts. No relay stays inside and no socket file leads out.
 */
export class ProxyBridge {
  readonly proxy: NetworkProxy;
  /** By port. The proxy's own has no destination. */
  private readonly unserved = new Map<number, HostPort | undefined>();
  private port: number | undefined;

  constructor(private readonly domains: Domains) {
    this.proxy = new NetworkProxy(domains);
    for (const server of loopbackServers(domains))
      if (server.port >= FIRST_UNPRIVILEGED_PORT) this.unserved.set(server.port, server);
    if (domains.allowedDomains.length > 0 || domains.registries?.length) this.unserved.set(PROXY_PORT, undefined);
  }

  /** Listens on the ports that it does not have yet. */
  async connect(namespaces: Namespaces): Promise<void> {
    if (this.unserved.size === 0) return;
    const [program, ...args] = namespaces.entering('network');
    const ports = [...this.unserved.keys()].map(String);
    const child = spawn(program, [...args, process.execPath, '-e', LISTEN, ...ports], {
      cwd: '/',
      env: {},
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    child.on('message', (port, listener) => {
      if (listener instanceof Server) this.serve(Number(port), listener.unref());
      else child.disconnect();
    });
    await once(child, 'exit');
    if (this.unserved.has(PROXY_PORT)) throw new Error('its proxy could not listen');
  }

  /** `env`, with what makes programs use the proxy. */
  withProxy(env: Environment): Environment {
    return this.port === undefined ? env : { ...env, ...proxyVariables(this.port, this.domains, env) };
  }

  private serve(port: number, listener: Server): void {
    const destination = this.unserved.get(port);
    this.unserved.delete(port);
    if (destination) return this.proxy.forward(listener, destination);
    this.proxy.serve(listener);
    this.port = (listener.address() as AddressInfo).port;
  }
}
