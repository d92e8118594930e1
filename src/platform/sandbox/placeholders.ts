import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined, codeOf, ignoring, messageOf } from '../../core/errors';
import { linkText, statsOf } from '../files/paths';
import { isRunning, type ProcessIdentity } from '../processes/process-table';

/** The sticky bit tells a placeholder from a folder of the user's, and is set in the same call that makes it. */
const STICKY = 0o1000;
const LEASE = /^\.longhaul@(\d+)@(.+)@[^@]+$/;
const TRIES = 20;

/**
 * A mount needs something to cover, so a reserved name that is free gets a folder for as long as a sandbox needs it.
 *
 * Removing that folder would lift the mount in every sandbox. So each one keeps a lease in it, named after a process,
 * and `rmdir` succeeds only for the last to leave, whichever supervisor it belongs to.
 */
export class Placeholders {
  private readonly leases: string[] = [];

  hold(file: string, { pid, startedAt }: ProcessIdentity): void {
    if (this.leases.some((lease) => path.dirname(lease) === file && statsOf(lease))) return;
    for (let tries = 1; !statsOf(file) || isPlaceholder(file); tries++) {
      const lease = path.join(file, `.longhaul@${pid}@${startedAt}@${randomUUID()}`);
      try {
        fs.mkdirSync(lease, { recursive: true, mode: STICKY | 0o755 });
        this.leases.push(lease);
        // `git clean` and `git stash -u` would fail on the mount, but they pass over a folder with an ignored file.
        return fs.writeFileSync(path.join(lease, '.gitignore'), '*\n');
      } catch (error) {
        // What this user cannot create, a command cannot create either.
        if (codeOf(error) !== 'ENOENT' || tries === TRIES) return ignoring('EACCES', 'EROFS', 'ENOTDIR')(error);
      }
    }
  }

  async release(): Promise<void> {
    const leases = this.leases.splice(0);
    leases.forEach(removeLease);
    await clearPlaceholders(leases.map((lease) => path.dirname(lease)));
  }
}

/** Removes those of `files` that are placeholders which no running sandbox needs, as after a crash. */
export async function clearPlaceholders(files: readonly string[]): Promise<void> {
  for (const folder of files.filter(isPlaceholder)) {
    for (const name of tryOrUndefined(() => fs.readdirSync(folder)) ?? []) {
      const [, pid, startedAt] = LEASE.exec(name) ?? [];
      if (startedAt && !(await isRunning({ pid: Number(pid), startedAt }))) removeLease(path.join(folder, name));
    }
    tryOrUndefined(() => {
      for (let empty = folder; isPlaceholder(empty); empty = path.dirname(empty)) fs.rmdirSync(empty);
    });
  }
}

function removeLease(lease: string): void {
  tryOrUndefined(() => fs.rmSync(lease, { recursive: true, force: true }));
}

/** A shared folder such as /tmp is sticky too, but anyone may write in it. */
export function isPlaceholder(file: string): boolean {
  const stats = statsOf(file);
  return stats !== undefined && stats.isDirectory() && (stats.mode & (STICKY | 0o022)) === STICKY;
}

/**
 * No mount can cover a symbolic link or keep a name free. This notes how such paths are now, and returns a function
 * that puts them back and says what it did.
 */
export function watchForRepair(links: readonly string[], absent: readonly string[]): () => string[] {
  const expected = new Map(links.map((link) => [link, linkText(link)]));
  for (const file of absent) if (!expected.has(file)) expected.set(file, undefined);
  return () =>
    [...expected]
      .filter(([file, text]) => (text === undefined ? statsOf(file) : linkText(file) !== text))
      .map(([file, text]) => putBack(file, text));
}

function putBack(file: string, text: string | undefined): string {
  try {
    // Not deleted, since it may have been the user who put it there meanwhile.
    const aside = statsOf(file) && `${file}.refused-${randomUUID().slice(0, 8)}`;
    if (aside) fs.renameSync(file, aside);
    if (text !== undefined) fs.symlinkSync(text, file);
    return `The sandbox undid a change to ${file}.${aside ? ` What was there is now ${aside}.` : ''}`;
  } catch (error) {
    return `${file} is protected and was changed, and the sandbox could not undo that: ${messageOf(error)}`;
  }
}
