import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import type { Readable, Writable } from 'node:stream';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { TAG_VARIABLE } from '../processes/process-tree';
import { backendFor } from '../sandbox/backend';
import type { Exit, CommandJob } from './command-job';

/** How long output may still arrive after the shell has exited, if a child that it left keeps the pipe open. */
const DRAIN_MS = 250;
const MAX_REPORT_CHARS = 16_384;
/** How much of the end of its output is searched for what the sandbox stopped. */
const INSPECTED_BYTES = 32_768;
const MAX_NOTES = 8;

// Node's pipes are sockets, on which `> /dev/stderr` fails. `cat` puts a real pipe in between. It outlasts
// SIGTERM, to pass on what a command says as it is stopped.
const PIPED_STDIN = '< <(exec cat <&0 2>/dev/null 3>&-)';
const PIPED_TOGETHER = `> >(trap '' TERM; exec cat 3>&-) 2>&1`;
const PIPED_APART = `2> >(trap '' TERM; exec cat >&2 3>&-) > >(trap '' TERM; exec cat 3>&-)`;

// The script arrives on a descriptor, so it has no length limit and `pkill -f` cannot match its own shell by it.
// The same descriptor, moved out of the script's way, says that the shell has started, and carries the last
// working directory back.
const INNER = [
  `IFS= read -r -d '' -u 3 __script`,
  'exec 97>&3 3>&-',
  `printf '\\0' >&97`,
  `trap '{ { builtin printf "\\0"; builtin pwd -P; } >&97; } 2>/dev/null' EXIT`,
  'eval "$__script"',
].join('; ');

type Script = Pick<CommandJob, 'script' | 'cwd' | 'env' | 'tag' | 'stdin' | 'sandbox' | 'egress' | 'isReadOnly'>;

export type Sinks = Readonly<Record<'stdout' | 'stderr', { write(chunk: Buffer): void }>>;

export interface RunningShell {
  readonly pid: number | undefined;
  /** Settles once the shell has exited and its output is in. Rejects if it could not be started. */
  readonly ended: Promise<Omit<Extract<Exit, { kind: 'exited' }>, 'kind'>>;
}

/** Runs a script in a session of its own, with no terminal. */
export async function startShell(job: Script, { stdout, stderr }: Sinks): Promise<RunningShell> {
  const { script, cwd, env, tag, stdin } = job;
  const pipes = [stdin === undefined ? '' : PIPED_STDIN, stdout === stderr ? PIPED_TOGETHER : PIPED_APART];
  const backend = await backendFor(job.sandbox, job.egress);
  let child: ChildProcess;
  try {
    child = backend.spawn({
      // With a socket for its input, bash takes itself for a remote shell and would read ~/.bashrc.
      argv: ['bash', '--norc', '-c', `exec "$BASH" -c "$0" bash ${pipes.join(' ')}`, INNER],
      cwd,
      env: { ...env, PWD: cwd, [TAG_VARIABLE]: tag },
      stdin: stdin === undefined ? 'ignore' : 'pipe',
    });
    await once(child, 'spawn');
  } catch (error) {
    await backend.release();
    throw error;
  }

  const control = child.stdio[3] as Readable & Writable;
  let report = '';
  control.setEncoding('utf8').on('data', (text: string) => (report = (report + text).slice(-MAX_REPORT_CHARS)));
  control.on('error', () => undefined).write(`${script}\0`);
  child.stdin?.on('error', () => undefined).end(stdin);
  let ending = Buffer.alloc(0);
  const keep = (chunk: Buffer): unknown => (ending = Buffer.concat([ending, chunk]).subarray(-INSPECTED_BYTES));
  if (job.sandbox) for (const stream of [child.stdout, child.stderr]) stream?.on('data', keep);
  const drained = Promise.all([drain(child.stdout, stdout), drain(child.stderr, stderr)]);
  const exited = once(child, 'exit') as Promise<[number | null, NodeJS.Signals]>;

  async function ended(): Promise<Awaited<RunningShell['ended']>> {
    const [code, signal] = await exited;
    await Promise.race([drained, sleep(DRAIN_MS)]);
    await setImmediate();
    // What such a command prints is the content of files, even if it reads like an error.
    const errors = job.isReadOnly && code === 0 ? '' : ending.toString();
    const notes = backend.inspect(errors).slice(0, MAX_NOTES);
    void backend.release().catch(() => undefined);
    for (const line of notes) stderr.write(Buffer.from(`\n[${line}]\n`));
    if (job.sandbox && report === '' && code !== null) throw new Error('the sandbox could not be set up');
    return {
      code: code ?? 128 + constants.signals[signal],
      cwd: report.split('\0').at(-1)?.slice(0, -1) || undefined,
      ...(notes.length > 0 && { sandboxNotes: notes }),
    };
  }

  return { pid: child.pid, ended: ended() };
}

function drain(stream: Readable | null, sink: Sinks['stdout']): Promise<unknown> {
  return new Promise((resolve) =>
    stream
      ?.on('data', (chunk: Buffer) => sink.write(chunk))
      .on('error', resolve)
      .on('close', resolve),
  );
}
