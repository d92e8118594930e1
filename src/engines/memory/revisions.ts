import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { digest } from '../../platform/files/digest';
import { loadFile } from '../../platform/files/regular-file';
import { syncFolder } from '../../platform/store/files';
import { FileRecords } from '../../platform/store/records';

const NUMBERED = 'revision-';

/** From a file's bytes, if there is a file, to its new bytes. Undefined leaves it alone. */
type Revise = (current: Buffer | undefined) => Promise<Buffer | undefined>;

interface Revision {
  readonly key: string;
  /** The name of the file that holds the new content until it is renamed into place, or '' if nothing changes. */
  readonly staged: string;
  /** The hash of the content that it was made from. */
  readonly before: string | undefined;
}

/**
 * Changes `target` at most once for `key`, and returns false if there was nothing to change. `folder` holds its
 * revisions, in order. There is no lock for a dead or stalled worker to hold: a writer stages the new content and claims
 * the next number, and whoever comes next first completes the revision before its own.
 */
export async function reviseOnce(folder: string, target: string, key: string, revise: Revise): Promise<boolean> {
  const records = new FileRecords(folder);
  for (;;) {
    const latest = await completeLatest(records, target);
    const outcome = await records.read<boolean>(outcomeOf(key));
    if (outcome !== undefined) return outcome;

    const current = await loadFile(target);
    const bytes = await revise(current?.bytes).catch(async (error: unknown) => {
      // What was read may be the work of another attempt at this very change.
      if ((await completeLatest(records, target)) === latest) throw error;
      return null;
    });
    if (bytes === null) continue;
    const staged = bytes ? `${randomUUID()}.staged` : '';
    if (bytes) {
      for (const one of [folder, path.dirname(target)]) await fs.mkdir(one, { recursive: true, mode: 0o700 });
      await fs.writeFile(path.join(folder, staged), bytes, { mode: 0o600, flush: true });
    }
    const revision: Revision = { key, staged, before: current?.hash };
    const { created } = await records.create(`${NUMBERED}${latest + 1}`, revision);
    if (!created && staged) await fs.rm(path.join(folder, staged));
  }
}

/** The staged file is consumed by exactly one rename: into place, or aside if that fails or the user has edited the file. */
async function completeLatest(records: FileRecords, target: string): Promise<number> {
  const latest = (await records.keys(NUMBERED)).length;
  const revision = await records.read<Revision>(`${NUMBERED}${latest}`);
  if (!revision || (await records.read(outcomeOf(revision.key))) !== undefined) return latest;
  const { key, staged, before } = revision;
  if (staged !== '') {
    const from = path.join(records.folder, staged);
    const aside = `${from}.withdrawn`;
    try {
      if ((await loadFile(target))?.hash === before) await fs.rename(from, target).catch(ignoring('ENOENT'));
    } finally {
      await fs.rename(from, aside).catch(ignoring('ENOENT'));
    }
    if (await fs.stat(aside).catch(ignoring('ENOENT'))) return latest;
    await syncFolder(path.dirname(target)).catch(ignoring('ENOENT'));
  }
  await records.create(outcomeOf(key), staged !== '');
  return latest;
}

function outcomeOf(key: string): string {
  return `outcome-${digest(key)}`;
}
