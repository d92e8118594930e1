import { type ChildProcess, fork } from 'node:child_process';
import { StoreError } from '../../core/errors';
import type { LaunchRequest, LaunchReply } from './launcher';
import { sendSignal } from './process-tree';
import { type Completed, type Invocation, runProgram } from './program';

/** A line to the launcher, which is started again if it dies. */
class LauncherLink {
  private child: ChildProcess | undefined;
  private readonly waiting = new Map<number, (completed?: Completed) => void>();
  private requests = 0;

  constructor(private readonly program: string) {
    this.child = this.start();
  }

  async run(invocation: Invocation, signal?: AbortSignal): Promise<Completed> {
    const id = ++this.requests;
    const child = (this.child ??= this.start());
    const send = (request: LaunchRequest): unknown => child.send(request, (error) => error && this.waiting.get(id)?.());
    const stop = (): unknown => send({ id });
    const replied = new Promise<Completed | undefined>((resolve) => this.waiting.set(id, resolve));
    signal?.addEventListener('abort', stop);
    child.channel?.ref();
    send({ id, invocation });
    const completed = await replied.finally(() => {
      signal?.removeEventListener('abort', stop);
      this.waiting.delete(id);
      if (this.waiting.size === 0) child.channel?.unref();
    });
    // That is no verdict of git's, so the step is tried again, as it is when the worker dies.
    if (!completed) throw new StoreError(`The launcher ended while ${invocation.program} ran.`);
    return completed;
  }

  private start(): ChildProcess {
    const child = fork(this.program, {
      cwd: '/',
      env: {},
      // It leads a group, by which its programs are ended with it.
      detached: true,
      // It hardly computes, and each page that it has makes a fork slower.
      execArgv: ['--max-semi-space-size=1', '--no-opt'],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    const onGone = (): void => {
      if (this.child !== child) return;
      this.child = undefined;
      // Left running, they would write beside the next attempt.
      if (child.pid) sendSignal(-child.pid, 'SIGTERM');
      for (const resolve of this.waiting.values()) resolve();
    };
    child.on('message', ({ id, completed }: LaunchReply) => this.waiting.get(id)?.(completed));
    child.once('disconnect', onGone).on('error', onGone).unref();
    child.channel?.unref();
    return child;
  }
}

let link: LauncherLink | undefined;

/** From now on, `launch` goes through the launcher. `program` is the built launcher.js. */
export function useLauncher(program: string): void {
  link ??= new LauncherLink(program);
}

/** Runs a program to its end, in whichever way is cheaper for this process. */
export function launch(invocation: Invocation, signal?: AbortSignal): Promise<Completed> {
  return link ? link.run(invocation, signal) : runProgram(invocation, signal);
}
