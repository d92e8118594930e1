// The marketplaces and plugins that the user has added, in `$LONGHAUL_HOME/plugins/`:
//
//   installed       the one record of both
//   marketplaces/   a checkout of each marketplace that is a repository
//   copies/         each plugin as it was installed; a copy never changes, and only `gc` removes one
//   data/           what each plugin's hooks and servers keep
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { withLock } from '../../platform/processes/lock';
import { overwrite } from '../../platform/store/files';
import { asRecord, valueIn } from '../../platform/store/format';
import type { GitSource, MarketplaceEntry } from './marketplace';

export interface AddedMarketplace {
  readonly name: string;
  /** The user's own folder, or the checkout of `repository`. */
  readonly folder: string;
  readonly repository?: GitSource;
}

export interface InstalledPlugin {
  readonly id: string;
  readonly folder: string;
  readonly entry: MarketplaceEntry;
  /** Unless it came from a folder that is in no repository. */
  readonly commit?: string;
}

export interface PluginInventory {
  readonly marketplaces: readonly AddedMarketplace[];
  readonly plugins: readonly InstalledPlugin[];
}

export class PluginStore {
  readonly folder: string;
  readonly copies: string;
  private readonly file: string;

  constructor(readonly home: string) {
    this.folder = path.join(home, 'plugins');
    this.copies = path.join(this.folder, 'copies');
    this.file = path.join(this.folder, 'installed');
  }

  async read(): Promise<PluginInventory> {
    const record = await fs.readFile(this.file).catch(ignoring('ENOENT', 'ENOTDIR'));
    return record ? valueIn<PluginInventory>(record, this.file) : { marketplaces: [], plugins: [] };
  }

  /** Returns what was there before. */
  change(changed: (before: PluginInventory) => Partial<PluginInventory>): Promise<PluginInventory> {
    return withLock(
      `${this.file}.lock`,
      () => undefined,
      async () => {
        const before = await this.read();
        const after = { ...before, ...changed(before) };
        // A session may be starting with a copy that is dropped here, and `gc` spares what has changed lately.
        for (const { folder } of before.plugins.filter((one) => !after.plugins.includes(one)))
          await fs.utimes(folder, new Date(), new Date()).catch(ignoring('ENOENT'));
        await overwrite(this.file, asRecord(after), true);
        return before;
      },
    );
  }

  async newFolder(kind: 'marketplaces' | 'copies', name: string): Promise<string> {
    await fs.mkdir(path.join(this.folder, kind), { recursive: true, mode: 0o700 });
    return fs.realpath(await fs.mkdtemp(path.join(this.folder, kind, `${name}-`)));
  }
}
