import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { endProcesses } from '../../platform/processes/process-table';

/**
 * Ends the servers of a worker that was killed, which not all of them do when their input closes. A shell waits on a
 * pipe from the worker, and runs this file when the pipe breaks.
 */
export class Reaper {
  private readonly prefix = `mcp.${randomUUID()}.`;
  private shell: ChildProcess | undefined;

  /** A tag for the processes of one server. */
  newTag(): string {
    this.shell ??= this.start();
    return `${this.prefix}${randomUUID()}`;
  }

  close(): void {
    this.shell?.stdin?.destroy();
  }

  private start(): ChildProcess {
    const shell = spawn('/bin/sh', ['-c', 'read -r _; exec "$@"', 'sh', process.execPath, __filename, this.prefix], {
      cwd: '/',
      env: {},
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    const onGone = (): void => void (this.shell = undefined);
    shell.once('exit', onGone).once('error', onGone).unref();
    return shell;
  }
}

if (require.main === module && process.argv[2]) void endProcesses(process.argv[2]);
