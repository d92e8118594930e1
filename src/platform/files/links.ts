// The symbolic links under a folder. `find` looks for them, since a walk in JavaScript holds up the whole worker.
import { execFile } from 'node:child_process';
import fs from 'node:fs/promises';
import path from 'node:path';
import { MB } from './regular-file';
import { type IgnoreRules, isIgnored, readGitignore, rulesAbove, rulesIn } from './walk';

const TIME_LIMIT_MS = 2000;
const MAX_LISTING_BYTES = 4 * MB;
const MAX_PRUNED_FOLDERS = 200;

export interface FoundLinks {
  readonly links: string[];
  readonly isComplete: boolean;
}

interface LinkSearch {
  /** The workspace. */
  readonly root: string;
  readonly signal: AbortSignal;
  readonly maxBytes?: number;
}

/** Those that git does not ignore, in order. No link is followed. */
export async function linksBelow(top: string, search: LinkSearch): Promise<FoundLinks> {
  const entries = await fs.readdir(top, { withFileTypes: true }).catch(() => []);
  if (entries.length === 0) return { links: [], isComplete: true };
  const source = { root: search.root, gitignoreOf: readGitignore };
  const atTop = await rulesIn(top, await rulesAbove(top, source), source);
  const known = new Map<string, IgnoreRules | 'ignored'>([[path.resolve(top), atTop]]);

  async function rulesOf(folder: string): Promise<IgnoreRules | 'ignored'> {
    let rules = known.get(folder);
    if (rules) return rules;
    const outer = await rulesOf(path.dirname(folder));
    rules = outer === 'ignored' || isIgnored(folder, true, outer) ? 'ignored' : await rulesIn(folder, outer, source);
    known.set(folder, rules);
    return rules;
  }

  const pruned = entries.filter((one) => one.isDirectory() && isIgnored(path.join(top, one.name), true, atTop));
  const found = await findLinks(top, pruned.map(({ name }) => name).slice(0, MAX_PRUNED_FOLDERS), search);
  const links: string[] = [];
  for (const link of found.links.toSorted()) {
    const rules = await rulesOf(path.dirname(link));
    if (rules !== 'ignored' && !isIgnored(link, false, rules)) links.push(link);
  }
  return { ...found, links };
}

function findLinks(top: string, pruned: readonly string[], search: LinkSearch): Promise<FoundLinks> {
  const { signal, maxBytes = MAX_LISTING_BYTES } = search;
  const others = pruned.flatMap((name) => ['-o', '-path', `./${name.replaceAll(/[*?[\\]/g, '\\$&')}`]);
  const skipped = ['-type', 'd', '(', '-name', '.git', '-o', '-name', 'node_modules', ...others, ')', '-prune'];
  // It runs outside the sandbox, so it is never looked for where a command could have put one.
  const env = { PATH: '/usr/bin:/bin:/run/current-system/sw/bin', LC_ALL: 'C' };
  const options = { cwd: top, env, signal, timeout: TIME_LIMIT_MS, maxBuffer: maxBytes };
  return new Promise((resolve, reject) => {
    execFile('find', ['.', ...skipped, '-o', '-type', 'l', '-print0'], options, (error, listing) => {
      if (signal.aborted) return reject(signal.reason);
      const names = listing.split('\0').slice(0, -1);
      // With 1, it has passed over a folder that it could not read, as ripgrep does.
      resolve({ links: names.map((name) => path.resolve(top, name)), isComplete: !error || error.code === 1 });
    });
  });
}
