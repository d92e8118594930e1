import fs from 'node:fs/promises';
import path from 'node:path';
import { globExcess } from '../../platform/files/glob-limits';
import { joined, realPath } from '../../platform/files/real-paths';
import { globTest } from './places';

/** A decision must not take as long as the search that it is about. */
const MAX_WALKED = 20_000;
export const MAX_MATCHES = 5_000;

/** One path that a call reads or changes. */
export interface PathUse {
  readonly use: 'read' | 'edit';
  /** Absolute, as the call spells it. */
  readonly named: string;
  readonly real: string;
  /** Whether all that is under it is touched too. */
  readonly isDeep: boolean;
}

export async function pathUseOf(use: PathUse['use'], cwd: string, target: string, isDeep = false): Promise<PathUse> {
  const file = joined(cwd, target);
  return { use, named: path.resolve(file), real: await realPath(file), isDeep };
}

export function spellingsOf({ named, real }: Pick<PathUse, 'named' | 'real'>): string[] {
  return named === real ? [real] : [real, named];
}

/** The paths that a shell would put for a pattern under `folder`, up to about `MAX_MATCHES`. */
export async function expandGlob(folder: string, pattern: string): Promise<string[]> {
  let found = [folder];
  for (const part of pattern.split('/').filter(Boolean)) {
    const matches = /[*?[]/.test(part) ? nameTest(part) : undefined;
    const next: string[] = [];
    for (const parent of found) {
      const names = matches ? (await fs.readdir(parent).catch(() => [])).filter(matches) : [part];
      next.push(...names.slice(0, MAX_MATCHES).map((name) => `${parent}/${name}`));
      if (next.length >= MAX_MATCHES) break;
    }
    found = next;
  }
  return found;
}

/** The shell expands even a pattern that is too much to match here, so that one is taken to match every name. */
function nameTest(pattern: string): (name: string) => boolean {
  return globExcess(pattern) ? () => true : globTest([pattern], {});
}

/** What is under a folder, nearest first, as paths relative to it. Links are not followed. */
export async function entriesUnder(folder: string): Promise<string[]> {
  const found: string[] = [];
  const folders = [''];
  for (const parent of folders) {
    for (const entry of await fs.readdir(path.join(folder, parent), { withFileTypes: true }).catch(() => [])) {
      if (found.push(parent + entry.name) >= MAX_WALKED) return found;
      if (entry.isDirectory()) folders.push(`${parent}${entry.name}/`);
    }
  }
  return found;
}
