import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { succeeds } from '../../src/core/errors';
import { sendSignal } from '../../src/platform/processes/process-table';
import { until } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import type { FaultyApi } from './api';
import { isDelivered } from './deliveries';
import type { FaultyForge } from './forge';
import { childrenOf, commandLineOf, descendantsOf, isSupervisor, runsCommand } from './processes';
import type { SeededRandom } from './random';
import type { Faults } from './scheduler';
import { fill } from './small-disk';
import type { WorkerPool, WorkerProcess } from './workers';

/** How long a fault waits for the kind of work that it is aimed at. */
const BUSY_WAIT_MS = 3000;
/** For what a worker had already sent to reach the server. */
const SETTLE_MS = 300;
const TAKEOVER_LIMIT_MS = 30_000;
const RESUME_EVERY_MS = 1000;

/** A time in which a worker, or without one the server, was dead or stalled. */
export interface Outage {
  readonly worker?: string;
  /** Whether the worker died, and took what it had not stored with it. */
  readonly isDeath: boolean;
  readonly from: number;
  to: number;
}

export class FaultInjector implements Faults {
  readonly outages: Outage[] = [];
  /** When each was killed, by its pid. */
  readonly killedSupervisors = new Map<number, number>();

  constructor(
    private readonly rig: Rig,
    private readonly pool: WorkerPool,
    private readonly api: FaultyApi,
    private readonly forge: FaultyForge,
    private readonly random: SeededRandom,
  ) {}

  async kill(nth: number): Promise<boolean> {
    const { rig, pool } = this;
    const victim = await this.pickBusyWorker(nth, 'killed');
    await this.outage([victim], () => pool.kill(victim));
    const [held] = await Promise.all([runningActivities(rig.temporal), pool.start()]);
    return held.some(({ pid }) => pid === victim.pid);
  }

  async stall(nth: number): Promise<boolean> {
    const { rig, random } = this;
    const victim = await this.pickBusyWorker(nth, 'stalled');
    return this.outage([victim], async () => {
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

  /** Nobody can take over, and with the longer ones a stream's own timeout runs out too. */
  async freeze(nth: number): Promise<boolean> {
    const { pool, api, random } = this;
    const victims = pool.running;
    await until('an answer', () => victims.some(({ name }) => api.isStreamingTo(name)), Infinity);
    return this.outage(victims, async () => {
      for (const { pid } of victims) sendSignal(pid, 'SIGSTOP');
      await sleep(nth === 0 ? 4000 : random.pick(`freeze ${nth}`, [4000, 7000, 10_000]));
      for (const { pid } of victims) sendSignal(pid, 'SIGCONT');
      return true;
    });
  }

  async reboot(nth: number): Promise<boolean> {
    const { rig, pool } = this;
    const victims = pool.running;
    await this.pickBusyWorker(nth, 'killed');
    for (const victim of victims) victim.state = 'killed';
    await this.outage([...victims, undefined], async () => {
      await pool.stopAll();
      for (const pid of await pool.liveSupervisors()) this.killedSupervisors.set(pid, Date.now());
      await pool.killAll();
      await rig.server.ended;
      await Promise.all([rig.startServer(), ...victims.map(() => pool.start())]);
    });
    return true;
  }

  /** What holds would go on by itself after some minutes. This does as an owner does who has heard of it. */
  async dryAccount(nth: number): Promise<boolean> {
    const { rig, api, random } = this;
    const hasHit = await api.runDry(random.between(`dry ${nth}`, 1000, 3000));
    for (; api.refusedPayers.length > 0; await sleep(RESUME_EVERY_MS))
      for (const id of api.refusedPayers) await succeeds(rig.client.attach(id).signal('resume', undefined));
    return hasHit;
  }

  async server(nth: number): Promise<boolean> {
    const { rig, random } = this;
    if ((await runningActivities(rig.temporal)).length === 0) return false;
    await this.outage([undefined], async () => {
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

  lostReply(nth: number): Promise<boolean> {
    return this.forge.loseReply(nth, async () => true);
  }

  /** The forge has done the write, and the worker that sent it dies before it hears of that. */
  async killAtWrite(nth: number): Promise<boolean> {
    const { rig, pool, forge, random } = this;
    const hasHit = await forge.loseReply(nth + random.between('first write', 0, 2), async () => {
      const held = (await runningActivities(rig.temporal)).find(
        ({ workflowId: id }) => isDelivered(id) && !id.includes('-'),
      );
      const victim = pool.running.find(({ pid }) => pid === held?.pid);
      if (!victim) return false;
      victim.state = 'killed';
      await this.outage([victim], () => pool.kill(victim));
      return true;
    });
    if (hasHit) await pool.start();
    return hasHit;
  }

  forgeLimit(): Promise<boolean> {
    return this.forge.limit().then(() => true);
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

  /** Undefined stands for the server. */
  private async outage<T>(victims: readonly (WorkerProcess | undefined)[], during: () => Promise<T>): Promise<T> {
    const from = Date.now();
    const outages = victims.map((one) => ({ worker: one?.name, isDeath: one?.state === 'killed', from, to: Infinity }));
    this.outages.push(...outages);
    return during().finally(() => outages.forEach((outage) => (outage.to = Date.now())));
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
