import type { StopCause } from '../../core/tool-calls';
import type { Sandbox } from '../sandbox/sandbox';
import type { CarriedVariables, LeftVariables } from './shell-variables';

/**
 * Runs the shell commands of one session or batch. Each runs at most once for its key, however often and by whichever
 * worker it is asked for. Its output is in the store's outputs under that key.
 */
export interface CommandRunner {
  /** Starts the command or attaches to it, and waits for its exit. */
  run(key: string, command: Command, watcher: CommandWatcher): Promise<Exit>;
  /** Starts the command, unless it has been started, and leaves it running. */
  start(key: string, command: Command, signal: AbortSignal): Promise<void>;
  /** Waits for the exit of a command that has been started. */
  awaitExit(key: string, signal: AbortSignal): Promise<Exit>;
  /** Asks for the command to be ended, or never to start. Whoever is attached gets the exit. */
  stop(key: string, cause: StopCause): Promise<void>;
}

export interface Command {
  readonly script: string;
  readonly cwd: string;
  readonly timeoutMs: number;
  readonly stdin?: string;
  /** Added to the session's environment. */
  readonly env?: Readonly<Record<string, string>>;
  /** What earlier commands exported. */
  readonly carried?: CarriedVariables | undefined;
  /** Exit codes that may be an answer, and so are no reason to name the withheld variables. */
  readonly answerCodes?: readonly number[];
  /** Stderr is then stored under `stderrKey(key)`, with a cap of its own. */
  readonly keepsStderrApart?: true;
  readonly maxOutputBytes?: number;
  /** Output past `maxOutputBytes` ends the command. Otherwise it is only dropped. */
  readonly stopsAtLimit?: true;
  readonly sandbox?: Sandbox | undefined;
  readonly isReadOnly?: boolean;
  /** Its stdout is data that masks would spoil. Whoever asks for this removes the file. */
  readonly isUnmasked?: true;
  /** A check or a set-up, whose log is read by itself. So each of its failures names the withheld variables. */
  readonly isUsers?: true;
}

export interface CommandWatcher {
  /** Aborting only detaches from the command, since a later attempt may be attached to it. */
  readonly signal: AbortSignal;
  readonly progress: (text: string) => void;
}

export type Exit =
  | {
      readonly kind: 'exited';
      readonly code: number;
      readonly cwd: string | undefined;
      /** If its code is among the `answerCodes`: the last command that failed at the end of its pipeline or list. */
      readonly failed?: string;
      readonly variables?: LeftVariables;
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

export const stderrKey = (key: string): string => `${key}.stderr`;
