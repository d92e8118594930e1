import { existsSync } from 'node:fs';
import path from 'node:path';
import { UserError } from '../../../core/errors';
import { plural } from '../../../core/text';
import { durationMs } from '../../../core/time';
import { Collection } from '../../../features/gc/collection';
import { formatBytes } from '../../../features/gc/sizes';
import { longhaulHome } from '../../../platform/configuration/home';
import { withLock } from '../../../platform/processes/lock';
import type { Wiring } from '../../services/wiring';
import { print, printJson, say } from '../../view/terminal';
import { NoWitness, TemporalWitness } from './witness';

const MAX_NAMED_SESSIONS = 20;

export interface GcFlags {
  olderThan?: string;
  dryRun?: boolean;
  outputFormat: 'text' | 'json';
}

export async function gc({ olderThan, dryRun = false, outputFormat }: GcFlags, { env }: Wiring): Promise<void> {
  const olderThanMs = olderThan === undefined ? undefined : durationMs(olderThan);
  if (Number.isNaN(olderThanMs))
    throw new UserError(`--older-than needs a duration, such as 30d or 12h, and not ${JSON.stringify(olderThan)}.`);

  const home = longhaulHome(env);
  const collection = new Collection(env, dryRun);
  async function collect(): Promise<void> {
    // Ctrl-C must not leave sessions without their heads.
    const interrupted = new AbortController();
    const interrupt = (): void => interrupted.abort();
    process.once('SIGINT', interrupt);
    await collection
      .sweepSessions(new TemporalWitness(env), olderThanMs, interrupted.signal)
      .catch((error: unknown) => {
        if (interrupted.signal.aborted) return;
        if (!(error instanceof NoWitness)) throw error;
        if (olderThan !== undefined) throw new UserError(`Nothing was removed. ${error.message}`);
        collection.notes.push(`Worktrees and environments were left alone. ${error.message}`);
      });
    process.off('SIGINT', interrupt);
    if (interrupted.signal.aborted) throw new UserError('Interrupted. Every session is whole or gone.');
    await collection.sweepFiles();
  }
  if (existsSync(home)) await (dryRun ? collect() : withLock(path.join(home, 'gc', 'lock'), say, collect));

  const { bin, sessions, notes } = collection;
  const removed = [...bin.tallies].map(([kind, tally]) => ({ kind, ...tally }));
  const bytes = removed.reduce((sum, tally) => sum + tally.bytes, 0);
  if (outputFormat === 'json') return printJson({ dry_run: dryRun, bytes, removed, sessions, notes });

  for (const note of notes) say(note);
  for (const tally of removed) {
    print(`${formatBytes(tally.bytes).padStart(9)}  ${plural(tally.count, tally.kind)}`);
    if (tally.kind === 'session') print(namesOf(sessions));
  }
  print(removed.length === 0 ? 'Nothing to remove.' : `${dryRun ? 'Would free' : 'Freed'} ${formatBytes(bytes)}.`);
}

/** The shortest come first, since a child's name extends its parent's. */
function namesOf(sessions: readonly string[]): string {
  const named = sessions.toSorted((a, b) => a.length - b.length).slice(0, MAX_NAMED_SESSIONS);
  const others = sessions.length > named.length ? [`and ${sessions.length - named.length} more`] : [];
  return [...named, ...others].map((name) => `${' '.repeat(13)}${name}`).join('\n');
}
