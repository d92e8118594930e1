// cp, find and du, which are many times faster on a large tree than the same calls made from Node.
import fs from 'node:fs/promises';
import { ignoring } from '../../core/errors';
import { launch } from '../../workspace/launcher-link';
import type { Completed } from '../../workspace/program';

const PATHS_PER_COMMAND = 200;
// The system's own come first, since the flags are chosen by platform.
const ENV = { PATH: `/usr/bin:/bin:${process.env.PATH ?? '/usr/local/bin'}`, LC_ALL: 'C' };

function run(program: string, args: readonly string[]): Promise<Completed> {
  return launch({ program, args, env: ENV });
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

/** As `findInAll`, for one folder, to which the paths are relative. */
export async function findPaths(
  root: string,
  test: readonly string[],
  skipped: readonly string[] = [],
): ReturnType<typeof findInAll> {
  const { paths, isComplete } = await findInAll(
    [root],
    test,
    skipped.map((name) => `${root}/${name}`),
  );
  return { paths: paths.map((file) => file.slice(root.length + 1)), isComplete };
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
  const remove = (): Promise<void> => fs.rm(file, { recursive: true, force: true });
  await remove().catch(async (error: unknown) => {
    ignoring('EACCES', 'EPERM', 'ENOTEMPTY')(error);
    await run('find', [file.toString(), '-type', 'd', '!', '-perm', '-700', '-exec', 'chmod', 'u+rwx', '{}', ';']);
    await remove();
  });
}
