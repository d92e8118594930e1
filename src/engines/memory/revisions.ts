import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { digest } from '../../platform/files/digest';
import { load } from '../../platform/files/regular-file';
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
 * The changes to one file, in order. There is no lock for a dead or stalled worker to hold: a writer stages the new
 * content and claims the next number, and whoever comes next first completes the revision before its own.
 */
export class Revisions {
  private readonly records: FileRecords;

  constructor(
    private readonly folder: string,
    private readonly target: string,
  ) {
    this.records = new FileRecords(folder);
  }

  /** Makes the change at most once for `key`. False if there was nothing to change. */
  async make(key: string, revise: Revise): Promise<boolean> {
    for (;;) {
      const latest = await this.completeLatest();
      const outcome = await this.records.read<boolean>(outcomeOf(key));
      if (outcome !== undefined) return outcome;

      const current = await load(this.target);
      const bytes = await revise(current?.bytes).catch(async (error: unknown) => {
        // What was read may be the work of another attempt at this very change.
        if ((await this.completeLatest()) === latest) throw error;
        return null;
      });
      if (bytes === null) continue;
      const staged = bytes && (await this.stage(bytes));
      const revision: Revision = { key, staged: staged ?? '', before: current?.hash };
      const { created } = await this.records.create(`${NUMBERED}${latest + 1}`, revision);
      if (!created && staged) await fs.rm(path.join(this.folder, staged));
    }
  }

  private async stage(bytes: Buffer): Promise<string> {
    const name = `${randomUUID()}.staged`;
    for (const folder of [this.folder, path.dirname(this.target)]) {
      await fs.mkdir(folder, { recursive: true, mode: 0o700 });
    }
    await fs.writeFile(path.join(this.folder, name), bytes, { mode: 0o600, flush: true });
    return name;
  }

  private async completeLatest(): Promise<number> {
    const latest = (await this.records.keys(NUMBERED)).length;
    const revision = await this.records.read<Revision>(`${NUMBERED}${latest}`);
    if (revision && (await this.records.read(outcomeOf(revision.key))) === undefined) await this.complete(revision);
    return latest;
  }

  /** The staged file is consumed by exactly one rename: into place, or aside if that fails or the user has edited the file. */
  private async complete({ key, staged, before }: Revision): Promise<void> {
    if (staged !== '') {
      const from = path.join(this.folder, staged);
      const aside = `${from}.withdrawn`;
      try {
        if ((await load(this.target))?.hash === before) await fs.rename(from, this.target).catch(ignoring('ENOENT'));
      } finally {
        await fs.rename(from, aside).catch(ignoring('ENOENT'));
      }
      if (await fs.stat(aside).catch(ignoring('ENOENT'))) return;
      await syncFolder(path.dirname(this.target)).catch(ignoring('ENOENT'));
    }
    await this.records.create(outcomeOf(key), staged !== '');
  }
}

function outcomeOf(key: string): string {
  return `outcome-${digest(key)}`;
}
