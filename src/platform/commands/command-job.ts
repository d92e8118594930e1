import type { Environment } from '../../core/environment';
import type { StopCause } from '../../core/tool-calls';
import type { ProcessIdentity } from '../processes/process-table';
import type { Egress } from '../proxy/egress';
import type { Sandbox } from '../sandbox/sandbox';
import type { Secrets } from '../secrets/redaction';

/** What a worker asks of the supervisor. The answer comes through the journal, where any later worker finds it too. */
export interface CommandJob {
  readonly journalFolder: string;
  readonly key: string;
  readonly tag: string;
  readonly script: string;
  readonly cwd: string;
  readonly env: Environment;
  /** They are masked in the output before it is written, and so is whatever has the shape of a secret. */
  readonly secrets?: Secrets;
  /** Its stdout is data that masks would spoil. Whoever asks for this removes the file. */
  readonly isUnmasked?: true;
  /** The caller's variables that `env` lacks. The output says so if the command seems to have needed one. */
  readonly withheld?: readonly string[];
  /** A check or a set-up, whose log is read by itself. Each failure names `withheld`, and not only a session's first. */
  readonly isUsers?: true;
  readonly timeoutMs: number;
  readonly stdin?: string | undefined;
  readonly sandbox?: Sandbox | undefined;
  readonly isReadOnly?: boolean;
  readonly egress?: Egress | undefined;
  readonly outputFile: string;
  /** Without it, stderr is part of the output. */
  readonly stderrFile?: string | undefined;
  readonly maxOutputBytes: number;
  readonly stopsAtLimit?: true;
}

export interface CommandClaim {
  readonly supervisor: ProcessIdentity;
  /** Tells one request to run the command from another. */
  readonly ticket: string;
}

export type Exit =
  | {
      readonly kind: 'exited';
      readonly code: number;
      readonly cwd: string | undefined;
      /** What the sandbox stopped or undid. The output ends with these too. */
      readonly sandboxNotes?: readonly string[];
      /** The withheld variables that it seems to have needed. */
      readonly missed?: readonly string[];
    }
  | { readonly kind: 'timed_out' }
  /** Only if it `stopsAtLimit`. */
  | { readonly kind: 'over_limit' }
  | { readonly kind: 'stopped'; readonly cause: StopCause }
  | { readonly kind: 'not_started'; readonly why: string }
  /** The supervisor died before it recorded an exit. */
  | { readonly kind: 'unknown' };

/** In a shared store: the command went to a supervisor, whose claim another host cannot see. */
export const sentKey = (key: string): string => `${key}.sent`;

export const exitKey = (key: string): string => `${key}.exit`;
export const stderrKey = (key: string): string => `${key}.stderr`;
export const stopKey = (key: string): string => `${key}.stop`;
