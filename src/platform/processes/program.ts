import { type ChildProcess, fork, spawn } from 'node:child_process';
import type { Environment } from '../../core/environment';
import { codeOf, StoreError } from '../../core/errors';
import { sendSignal } from './process-table';

const COMPLAINT_CHARS = 2000;

export interface Invocation {
  readonly program: string;
  readonly args: readonly string[];
  readonly env: Environment;
  readonly input?: Buffer;
}

export interface ProgramExit {
  /** Null if it was killed, or did not start. */
  readonly status: number | null;
  /** The end of its stderr. */
  readonly complaint: string;
  /** The error code, if it did not start. */
  readonly fault?: string;
}

export type Completed = ProgramExit & { readonly output: Buffer };

/** Yields a program's output, and returns how it ended. It is killed if the reader leaves early. */
export async function* streamProgram(
  { program, args, env, input }: Invocation,
  signal?: AbortSignal,
): AsyncGenerator<Buffer, ProgramExit> {
  const child = spawn(program, args, { env, signal });
  let fault: string | undefined;
  let complaint = '';
  const closed = new Promise((resolve) => child.on('error', (error) => (fault = codeOf(error))).on('close', resolve));
  child.stderr.on('data', (chunk) => (complaint = `${complaint}${chunk}`.slice(-COMPLAINT_CHARS)));
  // A broken pipe says less than the exit that caused it.
  child.stdin.on('error', () => undefined).end(input);
  try {
    yield* child.stdout as AsyncIterable<Buffer>;
    await closed;
  } finally {
    child.kill();
  }
  return { status: child.exitCode, complaint, fault };
}

export async function runProgram(invocation: Invocation, signal?: AbortSignal): Promise<Completed> {
  const chunks: Buffer[] = [];
  for (const stream = streamProgram(invocation, signal); ;) {
    const next = await stream.next();
    if (next.done) return { ...next.value, output: Buffer.concat(chunks) };
    chunks.push(next.value);
  }
}

/** Without an invocation, it asks to end the one that has that id. */
export interface LaunchRequest {
  readonly id: number;
  readonly invocation?: Invocation;
}

export interface LaunchReply {
  readonly id: number;
  readonly completed: Completed;
}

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
