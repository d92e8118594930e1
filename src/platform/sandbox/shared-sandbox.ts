import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../files/digest';
import { inTurn } from '../files/in-turn';
import { type HostPort, loopbackServers } from '../proxy/destinations';
import { NetworkProxy } from '../proxy/proxy';
import { entering, hasProcesses, listenInside, type Namespaces, openNamespaces, PROXY_PORT } from './namespaces';
import { Placeholders } from './placeholders';
import { initOf, type Sandbox } from './sandbox';

/** Making the namespaces again costs little beside a wait as long as this. */
const IDLE_MS = 60_000;
const [FIRST_POLL_MS, LAST_POLL_MS] = [1, 500];
const FIRST_UNPRIVILEGED_PORT = 1024;

const open = new Map<string, SharedSandbox>();

/** What this process keeps for the commands of one sandbox, from the first until a while after the last process. */
export class SharedSandbox {
  readonly placeholders = new Placeholders();
  /** Run once more when the last process has ended. */
  readonly repairs = new Map<string, () => unknown>();
  readonly proxy: NetworkProxy;
  /** Put before a program, it runs that in all the namespaces. */
  readonly nsenter: readonly [string, ...string[]];
  /** By port. The proxy's own has no destination. */
  private readonly unserved = new Map<number, HostPort | undefined>();
  /** For each command that runs: what the proxy has refused meanwhile. It cannot tell which of them asked. */
  private readonly running = new Set<Set<string>>();
  /** Counts commands, since one may come and go while the processes are being listed. */
  private entries = 0;
  private isWatching = false;
  private idle: NodeJS.Timeout | undefined;

  private constructor(
    private readonly key: string,
    private readonly sandbox: Sandbox,
    readonly namespaces: Namespaces,
  ) {
    this.proxy = new NetworkProxy(sandbox, (refusal) => this.running.forEach((refusals) => refusals.add(refusal)));
    this.nsenter = entering(sandbox, namespaces.init, '-m', '-p', '-i');
    for (const server of loopbackServers(sandbox))
      if (server.port >= FIRST_UNPRIVILEGED_PORT) this.unserved.set(server.port, server);
    if (sandbox.allowedDomains.length > 0 || sandbox.registries?.length) this.unserved.set(PROXY_PORT, undefined);
  }

  /** For a command that is about to start. The caller must `leave` with the same `refusals`. */
  static enter(sandbox: Sandbox, refusals: Set<string>): Promise<SharedSandbox> {
    const key = digest([sandbox.scratch, sandbox.allowedDomains, sandbox.deniedDomains, sandbox.registries]);
    return inTurn(key, async () => {
      let shared = open.get(key);
      shared?.begin(refusals);
      if (!shared || !(await shared.isUsable())) {
        shared?.leave(refusals);
        shared = new SharedSandbox(key, sandbox, await openNamespaces(sandbox));
        shared.begin(refusals);
        open.set(key, shared);
      }
      try {
        await shared.connect();
        return shared;
      } catch (error) {
        shared.leave(refusals);
        throw error;
      }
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

  /** False once the shell that waits has been killed, or their folder has been deleted, and its mounts with it. */
  async isUsable(): Promise<boolean> {
    return (await initOf(this.sandbox))?.pid === this.namespaces.init.pid && this.namespaces.hold.readable;
  }

  /** Has the proxy listen on those of its ports that it does not have yet. */
  async connect(): Promise<void> {
    const { unserved, proxy } = this;
    if (unserved.size === 0) return;
    await listenInside(this.sandbox, this.namespaces.init, [...unserved.keys()], (port, listener) => {
      const destination = unserved.get(port);
      unserved.delete(port);
      if (destination) proxy.forward(listener, destination);
      else proxy.serve(listener);
    });
    if (unserved.has(PROXY_PORT)) throw new Error('its proxy could not listen');
  }

  /** Its timer also keeps the supervisor, and so the proxy, alive for what commands have left running. */
  private async watch(): Promise<void> {
    this.isWatching = true;
    for (let wait = FIRST_POLL_MS; ; wait = Math.min(wait * 2, LAST_POLL_MS)) {
      const { entries } = this;
      const isQuiet = this.running.size === 0 && !(await hasProcesses(this.namespaces.init));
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
    this.proxy.close();
    this.namespaces.hold.destroy();
  }
}
