import fs from 'node:fs/promises';
import path from 'node:path';
import { removeTree } from '../files/file-programs';
import { mayHoldPaths, realPathOf, Relocation } from './relocation';
import { syncTrees, type TreeSync } from './sync-tree';

/** What tools have worked out from the original's code, and the compiled form of files that are rewritten. */
const CACHES =
  /(^|\/)node_modules\/\.(cache|vite|vite-temp|vitest|tmp|astro)$|\/site-packages\/__pycache__\/_[^/]*editable[^/]*$/;

export interface Mirror {
  readonly from: string;
  readonly to: string;
  /** Relative to both. */
  readonly entries: readonly string[];
  /** It belongs to this `to`, and may be moved along with it. */
  readonly stateFolder: string;
  /** By other folders that the entries lead into, the copies of those. */
  readonly alsoMoved?: Readonly<Record<string, string>>;
}

/**
 * Makes each entry of `to` a private copy of the install in `from`, in which what led back into `from` leads into `to`.
 * A later call puts back only what has changed, on either side.
 */
export async function mirror({ from, to, entries, stateFolder, alsoMoved }: Mirror): Promise<void> {
  const realTo = path.join(await fs.realpath(path.dirname(to)), path.basename(to));
  const trees = new Map<string, TreeSync>();
  for (const entry of entries.map((name) => path.normalize(name).replace(/\/$/, ''))) {
    if (/^(\/|\.\.?(\/|$))/.test(entry)) throw new Error(`Cannot copy ${entry}, which is not a path inside ${from}.`);
    const target = path.join(realTo, entry);
    // With the slash, only a folder resolves.
    if ((await realPathOf(`${path.dirname(target)}/`)) !== path.dirname(target)) continue;
    const source = await realPathOf(path.join(from, entry));
    if (!source) {
      await removeTree(target);
      continue;
    }
    trees.set(entry, {
      source,
      target,
      relocation: (await Relocation.of(from, realTo, [entry])).and(alsoMoved),
      isExcluded: (file) => CACHES.test(`${entry}/${file}`),
      holdsPaths: (file) => mayHoldPaths(file ? `${entry}/${file}` : entry),
    });
  }
  if (trees.size > 0) await syncTrees(trees, stateFolder);
}
