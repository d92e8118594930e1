// What a rewind cannot put back, and can only name. No snapshot holds an ignored file, but its time of change says whether
// the session wrote it. The user's repository is left alone, and its log of HEAD says what the session did there.
import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined, ignoringCodes } from '../../core/errors';
import { locate, type RawPath, statOf } from '../files/raw-names';
import { checkoutAround } from '../git/configured-programs';
import type { CheckpointSpan } from './checkpoint-log';
import type { SnapshotContext } from './listing';

/** Past this, a snapshot keeps only the names, and a later change to a file hides the session's. */
const MAX_TIMED_NAMES = 2000;
/** A folder with more changes than this is named in their place. */
const MAX_NAMED_IN_FOLDER = 10;
const REFLOG_ENTRY = /^(\w+) (\w+) .*> (\d+) [+-]\d+\t(.*)$/gm;
const SHORT_ID = 8;

type Period = readonly [since: number, until: number];

/** Stores the names with their times of change, and gives the list's key. */
export async function recordLeftOut({ store, root }: SnapshotContext, names: RawPath[]): Promise<string | undefined> {
  if (names.length === 0) return undefined;
  const timeOf = (name: RawPath): number => (names.length > MAX_TIMED_NAMES ? 0 : (statOf(root, name)?.ctimeMs ?? 0));
  return store.keepList(names.map((name) => `${Math.floor(timeOf(name))} ${name}`));
}

/** What was made, changed or deleted during the spans, and is in none of their trees. A folder's name ends in a slash. */
export async function leftOutChanges(
  { store, root }: SnapshotContext,
  spans: readonly CheckpointSpan[],
): Promise<RawPath[]> {
  const lists = new Map<string, Map<RawPath, number>>();
  const listAt = async (key = ''): Promise<Map<RawPath, number>> => {
    const list = lists.get(key) ?? new Map((key ? await store.list(key) : []).map(timed));
    lists.set(key, list);
    return list;
  };
  const periods: Period[] = [];
  const [seen, made, touched, deleted] = [
    new Set<RawPath>(),
    new Set<RawPath>(),
    new Set<RawPath>(),
    new Set<RawPath>(),
  ];
  for (const { from, to, isUnattributed } of spans) {
    if (isUnattributed || from.takenAt === undefined || to?.takenAt === undefined) continue;
    periods.push([from.takenAt, to.takenAt]);
    const [before, after] = [await listAt(from.leftOut), await listAt(to.leftOut)];
    for (const [name, changedAt] of after) {
      if (!before.has(name) && !seen.has(name)) made.add(name);
      if (changedAt !== before.get(name) && changedAt >= from.takenAt) touched.add(name);
      seen.add(name);
    }
    for (const name of before.keys()) if (!after.has(name) && !made.has(name)) deleted.add(name);
  }

  const names = [...deleted].filter((name) => !statOf(root, name));
  for (const name of seen) {
    const stats = statOf(root, name);
    if (!stats) continue;
    const found = changedUnder(root, name, periods);
    const isWhole = found.length > MAX_NAMED_IN_FOLDER || (found.length === 0 && touched.has(name));
    names.push(...(isWhole ? [stats.isDirectory() ? `${name}/` : name] : found));
  }
  return [...new Set(names)].sort();
}

function timed(line: string): [RawPath, number] {
  const space = line.indexOf(' ');
  return [line.slice(space + 1), Number(line.slice(0, space))];
}

/** It stops once there are too many to name. A folder that has changed with nothing new in it has lost a file. */
function changedUnder(root: string, name: RawPath, periods: readonly Period[]): RawPath[] {
  const stats = statOf(root, name);
  if (!stats) return [];
  const changedAt = Math.floor(stats.ctimeMs);
  const hasChanged = periods.some(([since, until]) => changedAt >= since && changedAt <= until);
  if (!stats.isDirectory()) return hasChanged ? [name] : [];
  const found: RawPath[] = [];
  for (const child of ignoringCodes(['EACCES', 'EPERM', 'ENOENT'], () =>
    fs.readdirSync(locate(root, name), 'latin1'),
  ) ?? []) {
    found.push(...changedUnder(root, `${name}/${child}`, periods));
    if (found.length > MAX_NAMED_IN_FOLDER) break;
  }
  return found.length === 0 && hasChanged ? [`${name}/`] : found;
}

/** How long the log of HEAD is now. It is read for every snapshot, so it starts no git. */
export function reflogBytes(root: string): number | undefined {
  return withReflog(root, (file) => fs.statSync(file, { throwIfNoEntry: false })?.size ?? 0);
}

/** The commits, resets and switches of branch during the spans, each as git describes it. */
export function movesOfHead(root: string, spans: readonly CheckpointSpan[]): string[] {
  const log = withReflog(root, (file) => fs.readFileSync(file));
  return spans.flatMap(({ from, to, isUnattributed }) => {
    if (!log || isUnattributed || from.reflogBytes === undefined || to?.reflogBytes === undefined) return [];
    // The log may have been shortened since, and then holds other entries at this place.
    const [since, until] = [Math.floor((from.takenAt ?? 0) / 1000), Math.ceil((to.takenAt ?? 0) / 1000)];
    return [...log.subarray(from.reflogBytes, to.reflogBytes).toString().matchAll(REFLOG_ENTRY)]
      .filter(([, , , at]) => Number(at) >= since && Number(at) <= until)
      .map(([, , id = '', , what]) => `${id.slice(0, SHORT_ID)} ${what}`);
  });
}

function withReflog<T>(root: string, read: (file: string) => T): T | undefined {
  const top = checkoutAround(root);
  if (!top) return undefined;
  const dotGit = path.join(top, '.git');
  return tryOrUndefined(() => {
    const linked = fs.statSync(dotGit).isFile() && /^gitdir: (.*)/.exec(fs.readFileSync(dotGit, 'utf8'))?.[1];
    const file = path.resolve(top, linked || dotGit, 'logs/HEAD');
    return fs.statSync(file, { throwIfNoEntry: false })?.isFile() === false ? undefined : read(file);
  });
}
