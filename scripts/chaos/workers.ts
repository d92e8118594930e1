import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../src/core/environment';
import { identify, isRunning, type ProcessIdentity, sendSignal } from '../../src/platform/processes/process-table';
import { type Program, until } from '../../test/support/rig/program';
import type { Rig } from '../../test/support/rig/rig';
import { childrenOf, commandLineOf, descendantsOf, isSupervisor, processesNaming } from './processes';

export const WORKER_HEADER = 'x-worker';

const START_LIMIT_MS = 180_000;
const EXIT_LIMIT_MS = 60_000;

export interface WorkerProcess {
  readonly name: string;
  readonly pid: number;
  readonly program: Program;
  state: 'running' | 'stalled' | 'killed';
}

/** The SDK then tells the API which worker asks. */
export const workerEnvironment = (index: number): Environment => ({
  ANTHROPIC_CUSTOM_HEADERS: `${WORKER_HEADER}: ${index}`,
});

/** Every worker that the home has had, and the processes that came of them. */
export class WorkerPool {
  readonly workers: WorkerProcess[] = [];
  /** A supervisor has no environment to be found by, and outlives its worker. */
  private readonly supervisors = new Map<number, ProcessIdentity>();

  constructor(
    private readonly rig: Rig,
    private readonly scratch: string,
  ) {
    this.register(rig.worker);
  }

  get running(): WorkerProcess[] {
    return this.workers.filter(({ state }) => state === 'running');
  }

  get crashed(): WorkerProcess[] {
    return this.running.filter(hasExited);
  }

  /** It goes by the log, since the server may be away. */
  async start(): Promise<void> {
    const program = this.rig.longhaul(['worker'], { env: workerEnvironment(this.workers.length) });
    this.register(program);
    await until('a new worker', () => program.output.stderr.includes('RUNNING'), START_LIMIT_MS);
  }

  async kill(worker: WorkerProcess): Promise<void> {
    worker.state = 'killed';
    // Stopped first, so that it cannot start a supervisor that nobody has seen.
    worker.program.child.kill('SIGSTOP');
    await this.liveSupervisors();
    await worker.program.kill();
  }

  async liveSupervisors(): Promise<number[]> {
    const parents = this.workers.filter((worker) => !hasExited(worker));
    for (const pid of parents.flatMap(({ pid }) => childrenOf(pid)).filter(isSupervisor)) {
      const identity = await identify(pid);
      if (identity) this.supervisors.set(pid, identity);
    }
    for (const [pid, identity] of this.supervisors) if (!(await isRunning(identity))) this.supervisors.delete(pid);
    return [...this.supervisors.keys()];
  }

  /** Asks the workers to go, and says what is wrong with how they and their processes did. */
  async shutDown(): Promise<string[]> {
    const crashes = this.crashed.map(
      ({ name, program }) => `Worker ${name} crashed: ${program.output.stderr.slice(-2000)}`,
    );
    await this.liveSupervisors();
    for (const { program } of this.running) program.child.kill('SIGTERM');
    const left = async (): Promise<number[]> => (await this.all()).filter((pid) => pid !== this.rig.server.child.pid);
    await until('the processes to end', async () => (await left()).length === 0, EXIT_LIMIT_MS).catch(() => undefined);
    return [...crashes, ...(await left()).map((pid) => `Process ${pid} was left behind: ${commandLineOf(pid)}`)];
  }

  /** Freezes whatever this run has started, so that none of it sees another die. Returns the pids. */
  async stopAll(): Promise<number[]> {
    const stopped = new Set<number>();
    for (let before = -1; stopped.size > before;) {
      before = stopped.size;
      for (const pid of (await this.all()).flatMap((one) => [one, ...descendantsOf(one)])) {
        sendSignal(pid, 'SIGSTOP');
        stopped.add(pid);
      }
    }
    return [...stopped];
  }

  /** Ends whatever this run has started. */
  async killAll(): Promise<void> {
    for (let pids; (pids = await this.stopAll()).length > 0; await sleep(100))
      for (const pid of pids) sendSignal(pid, 'SIGKILL');
  }

  private async all(): Promise<number[]> {
    return [...(await this.liveSupervisors()), ...processesNaming(this.scratch)];
  }

  private register(program: Program): void {
    this.workers.push({ name: String(this.workers.length), pid: program.child.pid ?? NaN, program, state: 'running' });
  }
}

function hasExited({ program: { child } }: WorkerProcess): boolean {
  return (child.exitCode ?? child.signalCode) !== null;
}
