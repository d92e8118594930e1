import type { Session } from '../../session/session';
import { inheritedRights } from '../../session/rights';
import type { Heritage } from '../../store/briefs';
import { howItEnded } from '../../tools/task-reports';
import type { Commands } from '../../workspace/commands';
import type { Sandbox } from '../../workspace/sandbox/sandbox';

const LOG_CHARS = 6000;

export interface Script {
  readonly script: string;
  readonly env?: Readonly<Record<string, string>>;
}

export interface Failure {
  readonly reason: string;
  readonly log: string;
}

/** Runs a job's commands in one folder, each once for its key. They run agents' code, so the sandbox applies. */
export class Bench {
  private readonly commands: Commands;
  private sandbox: Promise<Sandbox | undefined> | undefined;

  constructor(
    private readonly session: Session,
    private readonly heritage: Heritage,
    readonly cwd: string,
    private readonly signal: AbortSignal,
  ) {
    this.commands = session.commands({ setup: heritage, toolState: heritage });
  }

  /** Undefined if it passed. `name` is the job's field, such as `setup`. */
  async run(name: string, key: string, script: Script): Promise<Failure | undefined> {
    const { session, heritage, cwd, signal } = this;
    if (heritage.isSandboxed)
      this.sandbox ??= inheritedRights(session, heritage, cwd, []).then(({ sandbox }) => sandbox);
    const command = {
      ...script,
      cwd,
      sandbox: await this.sandbox,
      timeoutMs: heritage.settings.verifyTimeoutMinutes * 60_000,
    };
    const exit = await this.commands.run(key, command, { signal, progress: () => undefined });
    if (exit.kind === 'exited' && exit.code === 0) return undefined;
    return { reason: `${name} ${howItEnded(exit)}.`, log: await this.logOf(key) };
  }

  async logOf(key: string): Promise<string> {
    const { outputs } = this.session.store;
    return outputs.ending(key, await outputs.sizeOf(key), LOG_CHARS);
  }

  /** Ends whatever the commands left running. */
  clear(): Promise<void> {
    return this.commands.endAll();
  }
}
