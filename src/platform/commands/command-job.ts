// What passes between a worker and its supervisor. One of an earlier release may still be writing these records.
import type { Environment } from '../../core/environment';
import type { StopCause } from '../../core/tool-calls';
import type { ProcessIdentity } from '../processes/process-table';
import type { Egress } from '../proxy/egress';
import type { Sandbox } from '../sandbox/sandbox';
import type { Secrets } from '../secrets/redaction';
import { claimKey, resultKey } from '../store/journal';
import type { Command, Exit } from './command-runner';

/** What a worker asks of the supervisor. The answer comes through the journal, where any later worker finds it too. */
export interface CommandJob extends Omit<Command, 'env' | 'keepsStderrApart'> {
  readonly journalFolder: string;
  readonly key: string;
  readonly tag: string;
  readonly env: Environment;
  /** They are masked in the output before it is written, and so is whatever has the shape of a secret. */
  readonly secrets?: Secrets;
  /** The caller's variables that `env` lacks. The output says so if the command seems to have needed one. */
  readonly withheld?: readonly string[];
  readonly egress?: Egress | undefined;
  readonly outputFile: string;
  /** Without it, stderr is part of the output. */
  readonly stderrFile?: string | undefined;
  readonly maxOutputBytes: number;
}

/** Asks only that a sandbox be started, for commands that are yet to come. */
export interface SandboxJob {
  readonly tag: string;
  readonly starts: Sandbox;
}

export interface CommandClaim {
  readonly supervisor: ProcessIdentity;
  /** Tells one request to run the command from another. */
  readonly ticket: string;
}

export const commandKeys = {
  claim: (key: string) => claimKey<CommandClaim>(key),
  stop: (key: string) => claimKey<StopCause>(`${key}.stop`),
  exit: (key: string) => resultKey<Exit>(`${key}.exit`),
  /** In a shared store: the command went to a supervisor, whose claim another host cannot see. */
  sent: (key: string) => claimKey<true>(`${key}.sent`),
  /** Written before a session's first command. Searching all processes is too slow to do for a session that had none. */
  used: claimKey<true>('commands.used'),
  /** A failure has named the withheld variables. */
  reminded: claimKey<true>('commands.reminded'),
};
