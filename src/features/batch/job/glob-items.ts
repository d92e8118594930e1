import { existsSync } from 'node:fs';
import path from 'node:path';
import { ripgrep } from '../../../agent/tools/ripgrep';
import { UserError } from '../../../core/errors';
import { MAX_ITEMS } from '../../../core/job';
import { anchor, globMatcher } from '../../../platform/files/glob-pattern';

const HIDDEN = /(?:^|[/{,])\.(?![./])/;

/** Folders are known by the files in them, so as in git an empty or wholly ignored one does not exist. */
export async function globItems(pattern: string, cwd: string, signal: AbortSignal): Promise<string[]> {
  const wantsFolders = pattern.endsWith('/');
  const { folder, glob } = anchor(cwd, (path.isAbsolute(pattern) ? '' : './') + pattern.replace(/\/+$/, ''));
  if (!existsSync(folder)) return [];
  const matches = globMatcher(folder, glob);
  const inside = path.join(folder, '/');
  // As in a shell, `packages/*` does not mean `packages/.gitkeep`.
  const isShown = (entry: string): boolean => HIDDEN.test(glob) || !`/${entry.slice(inside.length)}`.includes('/.');

  const found = new Set<string>();
  const seen = new Set<string>();
  const take = (file: string): boolean => {
    for (let entry = file; entry.startsWith(inside) && !seen.has(entry); entry = path.dirname(entry)) {
      if (entry !== file) seen.add(entry);
      if (!(wantsFolders && entry === file) && isShown(entry) && matches(entry)) found.add(path.relative(cwd, entry));
    }
    return found.size <= MAX_ITEMS;
  };
  const search = (within: string): Promise<string | undefined> =>
    ripgrep({ flags: ['--files', '--no-ignore-dot'], within, separator: '\0', signal }, take);
  // ripgrep searches the folder that it is given even if git ignores it, so the search starts above. Trouble there
  // counts only if it lies in the folder too.
  const isSettled = inside.startsWith(path.join(cwd, '/')) && (await search(cwd)) === undefined;
  const doubt = isSettled ? undefined : await search(folder);
  if (doubt) throw new UserError(`items.glob: the list for ${pattern} would not be complete. ${doubt}`);
  // A command would take `-x` for an option.
  return [...found].sort().map((item) => (item.startsWith('-') ? `./${item}` : item));
}
