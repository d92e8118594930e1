import {
  ActivityFailure,
  type ActivityOptions,
  CancellationScope,
  condition,
  TimeoutFailure,
} from '@temporalio/workflow';
import type { PlanFacts } from '../src/core/batch-state';
import type { Activities, Dismissals } from '../src/core/ports';
import { activity, every, interruptible } from './activities';
import { ANSWER_TIMEOUT } from './runs';

const NEVER = Number.MAX_SAFE_INTEGER;
const MAX_POLL_MS = 60_000;

export interface FleetState {
  /** The first is the lead, which merges. */
  readonly hosts: readonly string[];
  /** Counts the changes of lead. Git refuses a merge of an earlier term. */
  readonly term: number;
  readonly dismissed: Dismissals;
}

/** How often a host is looked for, and publishes its items' progress. */
export function hostPollMs(hostTimeoutMs: number): number {
  return Math.ceil(Math.min(hostTimeoutMs / 10, MAX_POLL_MS));
}

/** The hosts of a batch. Without a `timeoutMs` there is one, and it is waited for however long it is away. */
export class Fleet {
  private readonly joining = new Set<string>();
  private discovery: CancellationScope | undefined;
  private timeoutMs: number | undefined;

  constructor(
    private readonly batchId: string,
    private readonly onLost: (host: string) => void,
    public state: FleetState = { hosts: [], term: 0, dismissed: {} },
  ) {}

  /** Watches the hosts, and takes on those that are `known` now and those that come later. */
  open({ taskQueue, hostTimeoutMs: timeoutMs }: PlanFacts, known: readonly string[] = []): void {
    // The host that made the plan is the first lead.
    if (this.state.term === 0 && this.state.hosts.length === 0) this.state = { ...this.state, hosts: [taskQueue] };
    const { state } = this;
    this.timeoutMs = timeoutMs;
    if (timeoutMs === undefined) return;
    void CancellationScope.nonCancellable(() => {
      for (const host of state.hosts) void this.watch(host, timeoutMs);
      for (const host of known) if (!state.hosts.includes(host)) void this.join(host, timeoutMs);
      return this.discoverHosts(timeoutMs);
    });
  }

  /** The host with the least to do. A share of the slots is left for each that is still cloning. */
  withRoom(busyHosts: readonly (string | undefined)[], concurrency: number): string | undefined {
    const { hosts } = this.state;
    const loadOf = (host: string): number => busyHosts.filter((busy) => busy === host).length;
    const [host] = hosts.toSorted((a, b) => loadOf(a) - loadOf(b));
    const shares = hosts.length + this.joining.size;
    return host !== undefined && (shares === 1 || loadOf(host) < concurrency / shares) ? host : undefined;
  }

  /** If the lead is lost meanwhile, the next one does the work. */
  async onLead<T>(summary: string, work: (lead: Activities, term: number) => Promise<T>): Promise<T> {
    for (;;) {
      await condition(() => this.state.hosts.length > 0);
      const [lead = ''] = this.state.hosts;
      try {
        return await work(interruptible(summary, this.on(lead)), this.state.term);
      } catch (error) {
        if (!isTimeout(error)) throw error;
        this.lose(lead);
      }
    }
  }

  /** Has each host but the lead do something that need not succeed. */
  async onOthers(summary: string, work: (host: Activities, queue: string) => Promise<unknown>): Promise<void> {
    const others = this.state.hosts.slice(1);
    await Promise.allSettled(others.map((host) => work(activity(summary, this.on(host)), host)));
  }

  private on(taskQueue: string): ActivityOptions {
    return { taskQueue, scheduleToStartTimeout: this.timeoutMs };
  }

  private async watch(host: string, timeoutMs: number): Promise<void> {
    const watched = activity(`Watch ${host}`, { ...this.on(host), ...every(hostPollMs(timeoutMs)) });
    await watched.attend().catch(() => this.lose(host));
  }

  private async discoverHosts(timeoutMs: number): Promise<never> {
    for (;;) {
      const { hosts, dismissed } = this.state;
      const present = Object.fromEntries([...hosts, ...this.joining].map((host) => [host, NEVER]));
      const finder = activity('Watch for more hosts', every(hostPollMs(timeoutMs)));
      this.discovery = new CancellationScope();
      const found = await this.discovery.run(() => finder.newHosts({ ...dismissed, ...present })).catch(() => []);
      for (const host of found) void this.join(host, timeoutMs);
    }
  }

  private async join(host: string, timeoutMs: number): Promise<void> {
    this.joining.add(host);
    const joiner = activity(`Have ${host} clone`, { taskQueue: host, scheduleToStartTimeout: ANSWER_TIMEOUT });
    try {
      await joiner.joinBatch({ batchId: this.batchId });
      this.state = { ...this.state, hosts: [...this.state.hosts, host] };
      void this.watch(host, timeoutMs);
    } catch (error) {
      this.dismiss(host, isTimeout(error) ? Date.now() : NEVER);
    }
    this.joining.delete(host);
  }

  private lose(host: string): void {
    const { hosts, term } = this.state;
    if (!hosts.includes(host)) return;
    this.state = { ...this.state, hosts: hosts.filter((one) => one !== host), term: term + Number(hosts[0] === host) };
    this.dismiss(host, Date.now());
    this.onLost(host);
  }

  private dismiss(host: string, until: number): void {
    this.state = { ...this.state, dismissed: { ...this.state.dismissed, [host]: until } };
    this.discovery?.cancel();
  }
}

/** The limit applies to each attempt, so a host is lost only if none of its workers has been back for that long. */
function isTimeout(error: unknown): boolean {
  return error instanceof ActivityFailure && error.cause instanceof TimeoutFailure;
}
