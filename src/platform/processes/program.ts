import { spawn } from 'node:child_process';
import type { Environment } from '../../core/environment';
import { codeOf } from '../../core/errors';

const COMPLAINT_CHARS = 2000;

export interface Invocation {
  readonly program: string;
  readonly args: readonly string[];
  readonly env: Environment;
  readonly input?: Buffer;
}

export interface Ending {
  /** Null if it was killed, or did not start. */
  readonly status: number | null;
  /** The end of its stderr. */
  readonly complaint: string;
  /** The error code, if it did not start. */
  readonly fault?: string;
}

export type Completed = Ending & { readonly output: Buffer };

/** Yields a program's output, and returns how it ended. It is killed if the reader leaves early. */
export async function* streamProgram(
  { program, args, env, input }: Invocation,
  signal?: AbortSignal,
): AsyncGenerator<Buffer, Ending> {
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
