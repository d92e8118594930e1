import { UserError } from '../../core/errors';
import { type FolderGit, isNo } from './folder-git';
import type { Site } from './site';

const OBJECT_ID = /^[0-9a-f]{40}(?:[0-9a-f]{24})?$/;
const LONG_AGO = '1000000000 +0000';

/** Git adds this to the name of a file that it moves out of the way of a folder or a link. */
export const MOVED_ASIDE = /~[0-9a-f]{40,64}$/;

/** The change is exactly what differs between the two commits, however they are related. */
export interface Work {
  base: string;
  commit: string;
}

export interface Commit {
  id: string;
  tree: string;
  /** Seconds and a time zone, as git stores them. */
  date: string;
}

export interface Merge {
  /** With markers in the files that conflict. */
  tree: string;
  /** Absent if the merge is clean. It can be empty, since not every conflict belongs to a file. */
  conflicts?: string[];
}

export async function resolve({ checkout }: Site, revision: string): Promise<string> {
  if (OBJECT_ID.test(revision)) return revision;
  const id = await checkout.ask(['rev-parse', '--quiet', '--verify', '--end-of-options', `${revision}^{commit}`]);
  if (!id) throw new UserError(`The repository has no commit called ${JSON.stringify(revision)}.`);
  return id;
}

export async function readCommit(site: Site, revision: string): Promise<Commit> {
  const id = await resolve(site, revision);
  const text = await site.objects.text(['cat-file', 'commit', id]);
  return {
    id,
    tree: /^tree (\w+)/.exec(text)?.[1] ?? '',
    date: /^committer .*> (\d+ [+-]\d{4})$/m.exec(text)?.[1] ?? LONG_AGO,
  };
}

/** The clock plays no part, so the same arguments give the same commit. */
export function writeCommit(
  git: FolderGit,
  { tree, date }: Omit<Commit, 'id'>,
  parent: string | undefined,
  message: string,
): Promise<string> {
  const dated = git.with({ GIT_AUTHOR_DATE: `@${date}`, GIT_COMMITTER_DATE: `@${date}` });
  const text = Buffer.from(`${message.replaceAll('\0', '').trim()}\n`);
  return dated.text(['commit-tree', ...(parent ? ['-p', parent] : []), tree], text);
}

/** Applies to the tree `onto` what changed between the trees `base` and `changed`. */
export async function mergeTrees(git: FolderGit, base: string, changed: string, onto: string): Promise<Merge> {
  if (base === onto) return { tree: changed };
  if (base === changed) return { tree: onto };
  // Before 2.40, git cannot be told the base of a merge, so it is given a history that has no other.
  const standIn = (tree: string, parent?: string): Promise<string> =>
    writeCommit(git, { tree, date: LONG_AGO }, parent, 'Merge');
  const root = await standIn(base);
  const sides = await Promise.all([standIn(onto, root), standIn(changed, root)]);

  const chunks: Buffer[] = [];
  let isClean = true;
  try {
    for await (const chunk of git.stream([
      'merge-tree',
      '--write-tree',
      '--name-only',
      '--no-messages',
      '-z',
      ...sides,
    ]))
      chunks.push(chunk);
  } catch (error) {
    if (!isNo(error) || chunks.length === 0) throw error;
    isClean = false;
  }
  const [tree = '', ...conflicts] = Buffer.concat(chunks).toString().split('\0').filter(Boolean);
  return isClean ? { tree } : { tree, conflicts };
}
