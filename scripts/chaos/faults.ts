import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import { heldActivities, isTakenOver } from './activities';
import type { Api } from './api';
import { type Crew, killProcess, type Worker } from './workers';
import type { Dice } from './random';
import { childrenOf, commandLineOf, descendantsOf, isSupervisor, runsCommand } from './processes';
import { fill } from './small-disk';

export const FAULTS = {
  kill: 'workers killed',
  stall: 'workers stalled and taken over',
  server: 'servers killed',
  supervisor: 'supervisors killed',
  disk: 'full disks',
  stream: 'streams broken',
  rateLimit: 'answers of 429',
} as const;
export type Kind = keyof typeof FAULTS;

/** How long a fault waits for the kind of work that it is aimed at. */
const AIM_MS = 3000;
/** For what a worker had already sent to reach the server. */
const SETTLE_MS = 300;
const TAKEOVER_LIMIT_MS = 30_000;

/** A time in which a worker, or without one the server, was dead or stalled. */
export interface Outage {
  readonly worker?: string;
  readonly from: number;
  to: number;
}

interface Stage {
  readonly rig: Rig;
  readonly crew: Crew;
  readonly api: Api;
  readonly dice: Dice;
}

/** Each fault mends what it broke, and says whether it hit any work. `nth` counts the tries of its kind from 0. */
export class Faults implements Record<Kind, (nth: number) => Promise<boolean>> {
  readonly outages: Outage[] = [];
  /** When each was killed, by its pid. */
  readonly killedSupervisors = new Map<number, number>();

  constructor(private readonly stage: Stage) {}

  async kill(nth: number): Promise<boolean> {
    const { rig, crew } = this.stage;
    const victim = await this.aim(nth, 'killed');
    await this.outage(victim, () => crew.kill(victim));
    const [held] = await Promise.all([heldActivities(rig.temporal), crew.hire()]);
    return held.some(({ pid }) => pid === victim.pid);
  }

  async stall(nth: number): Promise<boolean> {
    const { rig, dice } = this.stage;
    const victim = await this.aim(nth, 'stalled');
    return this.outage(victim, async () => {
      victim.program.child.kill('SIGSTOP');
      try {
        await sleep(SETTLE_MS);
        const held = (await heldActivities(rig.temporal)).find(({ pid }) => pid === victim.pid);
        if (!held) return false;
        for (const limit = Date.now() + TAKEOVER_LIMIT_MS; !(await isTakenOver(rig.temporal, held)); await sleep(500))
          if (Date.now() > limit) return false;
        // The longer it sleeps, the further the work has moved on when it wakes.
        await sleep(dice.pick(`stall ${nth}`, [0, 500, 1500, 3000, 8000]));
        return true;
      } finally {
        victim.program.child.kill('SIGCONT');
        victim.state = 'running';
      }
    });
  }

  async server(nth: number): Promise<boolean> {
    const { rig, dice } = this.stage;
    if ((await heldActivities(rig.temporal)).length === 0) return false;
    await this.outage(undefined, async () => {
      await rig.server.kill();
      await sleep(dice.between(`server ${nth}`, 0, 2000));
      await rig.startServer();
    });
    return true;
  }

  async supervisor(): Promise<boolean> {
    const victim = (await this.stage.crew.liveSupervisors()).find(runsCommand);
    if (victim === undefined) return false;
    const commands = childrenOf(victim);
    this.killedSupervisors.set(victim, Date.now());
    killProcess(victim);
    return commands.some((pid) => commandLineOf(pid) !== '');
  }

  async disk(nth: number): Promise<boolean> {
    const { rig, crew, dice } = this.stage;
    const logs = crew.running.map(({ program: { output } }) => ({ output, from: output.stderr.length }));
    await fill(rig.home, dice.between(`disk ${nth}`, 200, 2500));
    return logs.some(({ output, from }) => /store failed.*ENOSPC/.test(output.stderr.slice(from)));
  }

  async stream(nth: number): Promise<boolean> {
    const { api, dice } = this.stage;
    const quick = ['reset', 'close', 'overloaded'] as const;
    return this.isAlive(await api.spoil(dice.pick(`stream ${nth}`, [...quick, ...quick, 'silence', 'pings'])));
  }

  async rateLimit(): Promise<boolean> {
    return this.isAlive(await this.stage.api.spoil('rate_limit'));
  }

  private isAlive(worker: string): boolean {
    return this.stage.crew.running.some(({ name }) => name === worker);
  }

  /** Takes a worker that is in a command, in git on a checkout, or in an answer, by turns. */
  private async aim(nth: number, state: Worker['state']): Promise<Worker> {
    const { crew, api } = this.stage;
    const aims = [
      ({ pid }: Worker) => childrenOf(pid).filter(isSupervisor).some(runsCommand),
      ({ pid }: Worker) =>
        descendantsOf(pid).some((child) => /^git .*\/(worktrees|pools)\//.test(commandLineOf(child))),
      ({ name }: Worker) => api.isStreamingTo(name),
    ];
    const anyAfter = Date.now() + AIM_MS;
    return until(
      'a busy worker',
      () => {
        const wanted = aims.filter((_, at) => at === nth % aims.length || (nth > 0 && Date.now() > anyAfter));
        const victim = crew.running.find((worker) => wanted.some((isAt) => isAt(worker)));
        if (victim) victim.state = state;
        return victim;
      },
      Infinity,
    );
  }

  private async outage<T>(worker: Worker | undefined, during: () => Promise<T>): Promise<T> {
    const outage = { worker: worker?.name, from: Date.now(), to: Infinity };
    this.outages.push(outage);
    return during().finally(() => (outage.to = Date.now()));
  }
}
