import { type ChildProcess, fork } from 'node:child_process';
import type { CommandJob } from './command-job';
import { Slots } from './slots';

/** A worker's line to its supervisor, which is started again if it dies. */
export class SupervisorLink {
  private child: ChildProcess | undefined;
  private readonly waiting = new Map<string, (() => void)[]>();

  /** `program` is the built supervisor.js. */
  constructor(
    private readonly program: string,
    readonly slots = new Slots(),
  ) {}

  /** Spares the first command the wait for it. */
  warmUp(): void {
    this.child ??= this.start();
  }

  /** Settles when the supervisor is done with the job, or dead. Only the journal tells which. */
  submit(job: CommandJob): Promise<void> {
    return new Promise((resolve) => {
      this.waiting.set(job.tag, [...(this.waiting.get(job.tag) ?? []), resolve]);
      (this.child ??= this.start()).send(job, (error) => error && this.wake(job.tag));
    });
  }

  /** The supervisor finishes the commands that it has, and exits. */
  [Symbol.dispose](): void {
    if (this.child?.connected) this.child.disconnect();
  }

  private start(): ChildProcess {
    // Commands can read their parent's environment, so it gets none.
    const child = fork(this.program, {
      cwd: '/',
      env: {},
      execArgv: [],
      detached: true,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    const onGone = (): void => {
      if (this.child === child) this.child = undefined;
      for (const tag of this.waiting.keys()) this.wake(tag);
    };
    child.on('message', (tag: string) => this.wake(tag));
    child.once('disconnect', onGone).on('error', onGone).unref();
    return child;
  }

  private wake(tag: string): void {
    for (const resolve of this.waiting.get(tag) ?? []) resolve();
    this.waiting.delete(tag);
  }
}
