// A rewind leaves the user's repository alone. Its log of HEAD is enough to say what the session did there.
import fs from 'node:fs';
import path from 'node:path';
import { isFileOnDisk, repositoryFrom } from '../git/configured-programs';
import type { CheckpointSpan } from './checkpoint-log';

const ENTRY = /^(\w+) (\w+) .*> (\d+) [+-]\d+\t(.*)$/gm;
const SHORT_ID = 8;

/** How long the log is now. It is read for every snapshot, so it starts no git. */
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
    return [...log.subarray(from.reflogBytes, to.reflogBytes).toString().matchAll(ENTRY)]
      .filter(([, , , at]) => Number(at) >= since && Number(at) <= until)
      .map(([, , id = '', , what]) => `${id.slice(0, SHORT_ID)} ${what}`);
  });
}

function withReflog<T>(root: string, read: (file: string) => T): T | undefined {
  const repository = repositoryFrom(root, isFileOnDisk);
  if (!repository || repository.isBare) return undefined;
  const dotGit = path.join(repository.top, '.git');
  try {
    const linked = fs.statSync(dotGit).isFile() && /^gitdir: (.*)/.exec(fs.readFileSync(dotGit, 'utf8'))?.[1];
    const file = path.resolve(repository.top, linked || dotGit, 'logs/HEAD');
    return fs.statSync(file, { throwIfNoEntry: false })?.isFile() === false ? undefined : read(file);
  } catch {
    return undefined;
  }
}
