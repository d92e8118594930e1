// Snapshots of a workspace that tell which files of the check the work has changed.
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Checkpoints } from '../../platform/checkpoints/checkpoints';
import { isAmong, nameOf, statOf } from '../../platform/files/raw-names';
import { readSmallFile } from '../../platform/files/regular-file';
import { type ChangedCheckFiles, isCheckFile, originalsOf, withScripts, wordsOf } from './check-files';

/** For one ignored file or folder. A larger one is data or output, and is left out whole. */
const MAX_FILES = 2000;
const MAX_BYTES = 20_000_000;
const MAX_MANIFEST_BYTES = 1_000_000;

/** An old build that was put back would test the old code. */
const BUILD_FOLDER =
  /(^|\/)(obj|build|dist|out|target|tmp|coverage|test-results|[^/]*generated[^/]*|\.?venv|\.cache|node_modules|\.git)\/|Tests?\/bin\//;
/** No snapshot may hold these. */
const CREDENTIALS = /(^|\/)(\.env[^/]*|[^/]*\.(env|pem|key)|\.(npm|yarn)rc[^/]*|\.cargo\/[^/]*)$/;

interface CheckSnapshot {
  readonly tree: string;
  /** What was ignored or too large for the tree. Left out if that is not on record. */
  readonly leftOut?: string[];
}

/** Git may ignore a file of the check, such as a local test or script. This snapshot holds those too. */
export async function snapshotForCheck(
  checkpoints: Checkpoints,
  root: string,
  command: string,
  signal: AbortSignal,
): Promise<CheckSnapshot> {
  const tree = await checkpoints.take(signal);
  // The names are those of every snapshot that gave this tree, and some may be gone.
  const leftOut = (await checkpoints.leftOut(tree)).filter((name) => statOf(root, nameOf(name)));
  const commands = await withScripts(command, (_, file) => manifestAt(root, file));
  const also = await ignoredCheckFiles(root, leftOut, commands);
  return { tree: also.length > 0 ? await checkpoints.take(signal, also) : tree, leftOut };
}

export async function changedBetween(
  checkpoints: Checkpoints,
  root: string,
  { before, after }: Record<'before' | 'after', CheckSnapshot>,
  { command, mayEdit }: { command: string; mayEdit: (file: string) => boolean },
): Promise<ChangedCheckFiles> {
  const leftOut = new Set(before.leftOut ?? (await checkpoints.leftOut(before.tree)));
  const wasLeftOut = (file: string): boolean => isAmong(leftOut, file);
  const changes = await checkpoints.changes(before.tree, after.tree);
  const wasTakenIn = async (folder: string): Promise<boolean> =>
    wasLeftOut(folder) && isCheckFile(`${folder}/`, command) && checkpoints.holds(before.tree, folder);
  const changed = new Set<string>();
  for (const { kind, path: file } of changes) {
    // It only seems new if it was ignored, unless the first snapshot took in the files beside it.
    const mayBeOld = kind === 'added' && wasLeftOut(file);
    if (!mayBeOld || (isCheckFile(file, command) && (await wasTakenIn(path.dirname(file))))) changed.add(file);
  }
  // A file that the work added counts even if it is ignored. Of the new folders, most are installs and builds.
  for (const name of (after.leftOut ?? []).filter((one) => !wasLeftOut(one))) {
    const isSearched = isCheckFile(`${name}/`, command) || changes.some((one) => one.path.startsWith(`${name}/`));
    for (const file of isSearched ? await filesAt(root, name) : [name]) if (!wasLeftOut(file)) changed.add(file);
  }
  async function read(side: 'before' | 'after', file: string): Promise<Buffer | undefined> {
    const stored = await checkpoints.read({ before, after }[side].tree, file);
    if (stored || side === 'before') return stored?.content;
    return manifestAt(root, file);
  }
  return originalsOf([...changed], read, { command, mayEdit });
}

/** The text files of the check that are among the `ignored` files and folders. `commands` has the scripts that it runs. */
async function ignoredCheckFiles(root: string, ignored: readonly string[], commands: string): Promise<string[]> {
  const named = wordsOf(commands).map((word) => path.normalize(word));
  const found = new Set<string>();
  for (const entry of ignored) {
    const isWhole = isCheckFile(entry, commands) || isCheckFile(`${entry}/`, commands);
    const starts = isWhole ? [entry] : named.filter((word) => word.startsWith(`${entry}/`));
    for (const start of starts) for (const file of await textFilesAt(root, start)) found.add(file);
  }
  return [...found].filter((file) => isCheckFile(file, commands));
}

async function textFilesAt(root: string, start: string): Promise<string[]> {
  const names = [start.replace(/\/$/, '')];
  const files: string[] = [];
  let bytes = 0;
  for (const name of names) {
    const file = path.join(root, name);
    const stats = await fs.lstat(file).catch(() => undefined);
    if (!stats || CREDENTIALS.test(name) || BUILD_FOLDER.test(stats.isDirectory() ? `${name}/` : name)) continue;
    if (stats.isDirectory()) for (const child of await fs.readdir(file).catch(() => [])) names.push(`${name}/${child}`);
    if (names.length > MAX_FILES || (bytes += stats.size) > MAX_BYTES) return [];
    const content = stats.isFile() ? await readSmallFile(file, MAX_BYTES).catch(() => undefined) : undefined;
    if (content?.includes(0) === false) files.push(name);
  }
  return files;
}

const manifestAt = (root: string, file: string): Promise<Buffer | undefined> =>
  readSmallFile(path.join(root, file), MAX_MANIFEST_BYTES).catch(() => undefined);

async function filesAt(root: string, name: string): Promise<string[]> {
  const stats = await fs.lstat(path.join(root, name)).catch(() => undefined);
  if (!stats?.isDirectory()) return [name];
  const inner = (await fs.readdir(path.join(root, name))).filter((one) => !/^(\.git|node_modules)$/.test(one));
  return (await Promise.all(inner.map((one) => filesAt(root, `${name}/${one}`)))).flat();
}
