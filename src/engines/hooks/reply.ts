import type { Environment } from '../../core/environment';
import type { Commands, CommandStore } from '../../platform/commands/commands';
import type { Secrets } from '../../platform/secrets/redaction';

/** Enough for a rewritten Write. */
export const MAX_REPLY_BYTES = 2 * 1024 * 1024;

/** What came back from one hook. An HTTP success counts as exit code 0. */
export type Reply =
  | { readonly kind: 'exited'; readonly code: number; readonly stdout: string; readonly stderr: string }
  | { readonly kind: 'failed'; readonly why: string }
  | { readonly kind: 'interrupted' }
  /** It runs in the background, and nobody waits for it. */
  | { readonly kind: 'started' };

/** Where hooks run. */
export interface Site {
  readonly cwd: string;
  /** The folder in which the session started. */
  readonly root: string;
  readonly commands: Commands;
  readonly store: Pick<CommandStore, 'folder' | 'journal' | 'outputs'>;
  /** The caller's environment with its secrets, from which HTTP headers may take values. */
  readonly env: Environment;
  readonly knownSecrets: () => Promise<Secrets>;
  /** Fires when nobody waits for this attempt any more. Commands go on, for a later attempt to attach to. */
  readonly signal: AbortSignal;
}

/** One hook's run for one event. */
export interface Run {
  readonly key: string;
  /** The event, as JSON. */
  readonly input: string;
  readonly timeoutMs: number;
}

export function timedOut({ timeoutMs }: Run): Reply {
  return { kind: 'failed', why: `it did not finish within ${timeoutMs / 1000} s` };
}
