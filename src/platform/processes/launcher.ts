/**
 * The launcher: a small process that starts git for a worker. Node forks to start a program, which stops a process of a
 * worker's size for 20 ms each time. Unlike the supervisor, it keeps no records, and ends with its worker, as
 * do its programs.
 */
import { codeOf, messageOf } from '../../core/errors';
import { type Completed, type LaunchReply, type LaunchRequest, runProgram } from './program';

const running = new Map<number, AbortController>();

async function handle({ id, invocation }: LaunchRequest): Promise<void> {
  if (!invocation) return running.get(id)?.abort();
  const stop = new AbortController();
  running.set(id, stop);
  const completed = await runProgram(invocation, stop.signal).catch((error: unknown): Completed => ({
    status: null,
    output: Buffer.alloc(0),
    complaint: messageOf(error),
    fault: codeOf(error),
  }));
  running.delete(id);
  process.send?.({ id, completed } satisfies LaunchReply, () => undefined);
}

process.title = 'longhaul-launcher';
process.on('message', (request: LaunchRequest) => void handle(request));
process.on('disconnect', () => {
  process.kill(-process.pid, 'SIGTERM');
  process.exit();
});
// A service manager may send it to every process, and a worker that drains still needs git.
process.on('SIGTERM', () => undefined);
