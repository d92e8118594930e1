import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../files/digest';
import { inTurn } from '../files/in-turn';
import { ProxyBridge } from './bridge';
import { Namespaces } from './namespaces';
import { Placeholders } from './placeholders';
import type { Sandbox } from './sandbox';

/** Making the namespaces again costs little beside a wait as long as this. */
const IDLE_MS = 60_000;
const [FIRST_POLL_MS, LAST_POLL_MS] = [1, 500];

const open = new Map<string, SharedSandbox>();

/** What this process keeps for the commands of one sandbox, from the first until a while after the last process. */
export class SharedSandbox {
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
