// cp, find and du, which are many times faster on a large tree than the same calls made from Node.
import { lstatSync, readdirSync, rmdirSync, unlinkSync } from 'node:fs';
import fs from 'node:fs/promises';
import { ignoringCodes, tryOrUndefined } from '../../core/errors';
import { type Completed, launch } from '../processes/program';

const PATHS_PER_COMMAND = 200;
const SMALL_TREE = { entries: 100, bytes: 8_000_000 };
const SLASH = Buffer.from('/');
// The system's own come first, since the flags are chosen by platform.
export const PROGRAM_ENV = { PATH: `/usr/bin:/bin:${process.env.PATH ?? '/usr/local/bin'}`, LC_ALL: 'C' };

function run(program: string, args: readonly string[]): Promise<Completed> {
  return launch({ program, args, env: PROGRAM_ENV });
}

function inGroups(paths: readonly string[]): string[][] {
  return Array.from({ length: Math.ceil(paths.length / PATHS_PER_COMMAND) }, (_, at) =>
    paths.slice(at * PATHS_PER_COMMAND, (at + 1) * PATHS_PER_COMMAND),
  );
}

/** Keeps links, modes and times, and shares blocks where the file system can. */
export async function copyInto(folder: string, sources: readonly string[]): Promise<void> {
  const isMac = process.platform === 'darwin';
  for (const group of inGroups(sources)) {
    let ended = await run('cp', ['-RPp', isMac ? '-c' : '--reflink=auto', ...group, folder]);
    // Before macOS 14, -c fails where it cannot clone.
    if (isMac && ended.status !== 0) ended = await run('cp', ['-RPpf', ...group, folder]);
    if (ended.status !== 0) throw new Error(`Could not copy into ${folder}: ${ended.fault ?? ended.complaint.trim()}`);
  }
}

/** The paths under `roots` that pass find's `test`. `isComplete` is false if it could not see them all. */
export async function findInAll(
  roots: readonly string[],
  test: readonly string[],
  skipped: readonly string[] = [],
): Promise<{ paths: string[]; isComplete: boolean }> {
  const patterns = skipped.flatMap((folder) => ['-o', '-path', folder.replace(/[\\*?[]/g, '\\$&')]);
  const prune = skipped.length > 0 ? ['-type', 'd', '(', ...patterns.slice(1), ')', '-prune', '-o'] : [];
  const runs = await Promise.all(inGroups(roots).map((group) => run('find', [...group, ...prune, ...test, '-print0'])));
  return {
    paths: runs.flatMap(({ output }) => output.toString().split('\0').slice(0, -1)),
    isComplete: runs.every(({ status }) => status === 0),
  };
}

/** In bytes. What cannot be read in full counts as infinite. */
export async function sizesOf(paths: readonly string[]): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  for (const group of inGroups(paths)) {
    const { status, output } = await run('du', ['-skl', ...group]);
    for (const [, kilobytes, file = ''] of output.toString().matchAll(/^(\d+)\t(.*)$/gm))
      sizes.set(file, Number(kilobytes) * 1024);
    if (status === 0) continue;
    for (const file of group) if ((await run('du', ['-sk', file])).status !== 0) sizes.set(file, Infinity);
  }
  return sizes;
}

/** Removes a link, and not what it leads to. Folders that were made read-only go too. */
export async function removeTree(file: string | Buffer): Promise<void> {
  if (removeIfSmall(file)) return;
  await despiteModes(file.toString(), () => fs.rm(file, { recursive: true, force: true, maxRetries: 3 }));
}

/** The same for a folder that may hold a whole repository, which would keep Node busy for many seconds. */
export async function removeLargeTree(folder: string): Promise<void> {
  if (removeIfSmall(folder)) return;
  if (await isFolder(folder)) await run('rm', ['-rf', '--', folder]);
  await removeTree(folder);
}

/** Without the thread pool or a process, either of which costs more than a few files do. False if it has left some. */
function removeIfSmall(top: string | Buffer): boolean {
  const left = { ...SMALL_TREE };
  function remove(file: Buffer): boolean {
    const stats = lstatSync(file, { throwIfNoEntry: false });
    if (!stats) return true;
    if ((left.entries -= 1) < 0 || (left.bytes -= stats.size) < 0) return false;
    if (!stats.isDirectory()) unlinkSync(file);
    else if (readdirSync(file, 'buffer').every((name) => remove(Buffer.concat([file, SLASH, name])))) rmdirSync(file);
    else return false;
    return true;
  }
  return tryOrUndefined(() => remove(Buffer.from(top))) ?? false;
}

/** Tries again with the owner's rights restored, since tools leave read-only folders, as Go does in its cache. */
export async function despiteModes<T>(root: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch {
    const lacking = (type: string, mode: string, rights: string): string[] =>
      `-type ${type} ! -perm -${mode} -exec chmod u+${rights} {} ;`.split(' ');
    await run('find', [root, ...lacking('d', '700', 'rwx'), '-o', ...lacking('f', '400', 'r')]);
    return work();
  }
}

/** A link to a folder is not one: it may lead to the user's checkout. */
export async function isFolder(file: string): Promise<boolean> {
  return ignoringCodes(['ENOTDIR'], () => lstatSync(file, { throwIfNoEntry: false }))?.isDirectory() ?? false;
}
