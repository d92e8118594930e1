import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { sendSignal } from '../../src/platform/processes/process-table';
import { until } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import type { FaultyApi } from './api';
import { childrenOf, commandLineOf, descendantsOf, isSupervisor, runsCommand } from './processes';
import type { SeededRandom } from './random';
import { fill } from './small-disk';
import type { WorkerPool, WorkerProcess } from './workers';

export const FAULTS = {
  kill: 'workers killed',
  stall: 'workers stalled and taken over',
  server: 'servers killed',
  supervisor: 'supervisors killed',
  disk: 'full disks',
  stream: 'streams broken',
  rateLimit: 'answers of 429',
} as const;
export type FaultKind = keyof typeof FAULTS;

/** The mix, dealt again and again. A run of fewer faults takes it from the top. */
// prettier-ignore
const FAULT_MIX: readonly FaultKind[] = [
  'kill', 'stall', 'stream', 'rateLimit', 'supervisor', 'disk', 'server', 'stream', 'rateLimit', 'disk',
  'kill', 'stall', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream', 'rateLimit', 'stream', 'rateLimit',
  'stall', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream',
  'rateLimit', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream', 'rateLimit', 'stream', 'rateLimit', 'disk',
];

const MOST_AT_ONCE = 10;
const MOST_GAP_MS = 600;
const RETRY_MS = 100;

/** Deals faults in an order that follows from the seed. Those of one kind take turns, and different kinds overlap. */
export class FaultScheduler {
  readonly hits = new Map<FaultKind, number>();
  lastHitAt = Date.now();
  private readonly tries = new Map<FaultKind, number>();

  constructor(
    private readonly faults: FaultInjector,
    private readonly random: SeededRandom,
    private readonly signal: AbortSignal,
  ) {}

  get total(): number {
    return [...this.hits.values()].reduce((a, b) => a + b, 0);
  }

  async run(count: number, isPossible: (kind: FaultKind) => boolean): Promise<void> {
    const queues = new Map<FaultKind, Promise<void>>();
    const underWay = new Set<Promise<void>>();
    for (const [at, kind] of this.deal(count, FAULT_MIX.filter(isPossible)).entries()) {
      while (underWay.size >= MOST_AT_ONCE) await Promise.race(underWay);
      await sleep(this.random.between(`gap ${at}`, 0, MOST_GAP_MS));
      const fault: Promise<void> = (queues.get(kind) ?? Promise.resolve())
        .then(() => this.injectUntilHit(kind))
        .then(() => void underWay.delete(fault));
      // One that fails stays under way, where the next wait finds it.
      fault.catch(() => undefined);
      queues.set(kind, fault);
      underWay.add(fault);
    }
    await Promise.all(underWay);
  }

  private deal(count: number, deck: readonly FaultKind[]): FaultKind[] {
    const dealt: FaultKind[] = [];
    while (dealt.length < count)
      dealt.push(...this.random.shuffled(`deck ${dealt.length}`, deck.slice(0, count - dealt.length)));
    return dealt;
  }

  /** A fault that hit nothing is not counted, and is tried again. */
  private async injectUntilHit(kind: FaultKind): Promise<void> {
    for (let hasHit = false; !hasHit; await sleep(RETRY_MS, undefined, { signal: this.signal })) {
      const nth = this.tries.get(kind) ?? 0;
      this.tries.set(kind, nth + 1);
      hasHit = await this.faults[kind](nth);
    }
    this.hits.set(kind, (this.hits.get(kind) ?? 0) + 1);
    this.lastHitAt = Date.now();
  }
}

/** How long a fault waits for the kind of work that it is aimed at. */
const BUSY_WAIT_MS = 3000;
/** For what a worker had already sent to reach the server. */
const SETTLE_MS = 300;
const TAKEOVER_LIMIT_MS = 30_000;

/** A time in which a worker, or without one the server, was dead or stalled. */
export interface Outage {
  readonly worker?: string;
  readonly from: number;
  to: number;
}

/** Each fault mends what it broke, and says whether it hit any work. `nth` counts the tries of its kind from 0. */
export class FaultInjector implements Record<FaultKind, (nth: number) => Promise<boolean>> {
  readonly outages: Outage[] = [];
  /** When each was killed, by its pid. */
  readonly killedSupervisors = new Map<number, number>();

  constructor(
    private readonly rig: Rig,
    private readonly pool: WorkerPool,
    private readonly api: FaultyApi,
    private readonly random: SeededRandom,
  ) {}

  async kill(nth: number): Promise<boolean> {
    const { rig, pool } = this;
    const victim = await this.pickBusyWorker(nth, 'killed');
    await this.outage(victim, () => pool.kill(victim));
    const [held] = await Promise.all([runningActivities(rig.temporal), pool.start()]);
    return held.some(({ pid }) => pid === victim.pid);
  }

  async stall(nth: number): Promise<boolean> {
    const { rig, random } = this;
    const victim = await this.pickBusyWorker(nth, 'stalled');
    return this.outage(victim, async () => {
      victim.program.child.kill('SIGSTOP');
      try {
        await sleep(SETTLE_MS);
        const held = (await runningActivities(rig.temporal)).find(({ pid }) => pid === victim.pid);
        if (!held) return false;
        for (const limit = Date.now() + TAKEOVER_LIMIT_MS; !(await isTakenOver(rig.temporal, held)); await sleep(500))
          if (Date.now() > limit) return false;
        // The longer it sleeps, the further the work has moved on when it wakes.
        await sleep(random.pick(`stall ${nth}`, [0, 500, 1500, 3000, 8000]));
        return true;
      } finally {
        victim.program.child.kill('SIGCONT');
        victim.state = 'running';
      }
    });
  }

  async server(nth: number): Promise<boolean> {
    const { rig, random } = this;
    if ((await runningActivities(rig.temporal)).length === 0) return false;
    await this.outage(undefined, async () => {
      await rig.server.kill();
      await sleep(random.between(`server ${nth}`, 0, 2000));
      await rig.startServer();
    });
    return true;
  }

  async supervisor(): Promise<boolean> {
    const victim = (await this.pool.liveSupervisors()).find(runsCommand);
    if (victim === undefined) return false;
    const commands = childrenOf(victim);
    this.killedSupervisors.set(victim, Date.now());
    sendSignal(victim, 'SIGKILL');
    return commands.some((pid) => commandLineOf(pid) !== '');
  }

  async disk(nth: number): Promise<boolean> {
    const { rig, pool, random } = this;
    const logs = pool.running.map(({ program: { output } }) => ({ output, from: output.stderr.length }));
    await fill(rig.home, random.between(`disk ${nth}`, 200, 2500));
    return logs.some(({ output, from }) => /store failed.*ENOSPC/.test(output.stderr.slice(from)));
  }

  async stream(nth: number): Promise<boolean> {
    const { api, random } = this;
    const quick = ['reset', 'close', 'overloaded'] as const;
    return this.isAlive(await api.inject(random.pick(`stream ${nth}`, [...quick, ...quick, 'silence', 'pings'])));
  }

  async rateLimit(): Promise<boolean> {
    return this.isAlive(await this.api.inject('rate_limit'));
  }

  private isAlive(worker: string): boolean {
    return this.pool.running.some(({ name }) => name === worker);
  }

  /** Takes a worker that is in a command, in git on a checkout, or in an answer, by turns. */
  private async pickBusyWorker(nth: number, state: WorkerProcess['state']): Promise<WorkerProcess> {
    const { pool, api } = this;
    const busyTests = [
      ({ pid }: WorkerProcess) => childrenOf(pid).filter(isSupervisor).some(runsCommand),
      ({ pid }: WorkerProcess) =>
        descendantsOf(pid).some((child) => /^git .*\/(worktrees|pools)\//.test(commandLineOf(child))),
      ({ name }: WorkerProcess) => api.isStreamingTo(name),
    ];
    const anyAfter = Date.now() + BUSY_WAIT_MS;
    return until(
      'a busy worker',
      () => {
        const wanted = busyTests.filter((_, at) => at === nth % busyTests.length || (nth > 0 && Date.now() > anyAfter));
        const victim = pool.running.find((worker) => wanted.some((isAt) => isAt(worker)));
        if (victim) victim.state = state;
        return victim;
      },
      Infinity,
    );
  }

  private async outage<T>(worker: WorkerProcess | undefined, during: () => Promise<T>): Promise<T> {
    const outage = { worker: worker?.name, from: Date.now(), to: Infinity };
    this.outages.push(outage);
    return during().finally(() => (outage.to = Date.now()));
  }
}

const STARTED = 2;
const CALL_LIMIT_MS = 3000;

/** An activity that, as far as the server knows, a worker is running. */
export interface RunningActivity {
  readonly workflowId: string;
  readonly activityId: string;
  readonly pid: number;
}

/** Empty if the server does not answer. */
export function runningActivities(temporal: Client): Promise<RunningActivity[]> {
  const asking = temporal.withDeadline(Date.now() + CALL_LIMIT_MS, async () => {
    const ids: string[] = [];
    for await (const { workflowId } of temporal.workflow.list({ query: 'ExecutionStatus = "Running"' }))
      ids.push(workflowId);
    return (await Promise.all(ids.map((id) => pendingIn(temporal, id)))).flat().filter(({ pid }) => pid > 0);
  });
  return asking.catch(() => []);
}

/** Whether another worker has begun the activity, or has finished it. */
export function isTakenOver(temporal: Client, { workflowId, activityId, pid }: RunningActivity): Promise<boolean> {
  const isElsewhere = (now: RunningActivity): boolean =>
    now.activityId !== activityId || (now.pid > 0 && now.pid !== pid);
  return temporal
    .withDeadline(Date.now() + CALL_LIMIT_MS, () => pendingIn(temporal, workflowId))
    .then(
      (pending) => pending.every(isElsewhere),
      () => false,
    );
}

/** The pid is 0 for one that waits for a worker. */
async function pendingIn(temporal: Client, workflowId: string): Promise<RunningActivity[]> {
  const { raw } = await temporal.workflow.getHandle(workflowId).describe();
  return (raw.pendingActivities ?? []).map(({ activityId, state, lastWorkerIdentity }) => ({
    workflowId,
    activityId: activityId ?? '',
    pid: Number(state) === STARTED ? parseInt(lastWorkerIdentity ?? '') : 0,
  }));
}
