// Adds marketplaces, and copies plugins out of them. Nothing of a plugin runs here.
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import { removeTree } from '../../platform/files/file-programs';
import { contains } from '../../platform/files/paths';
import { Git } from '../../platform/git/git';
import { marketplacesOfClaudeCode } from './claude-code';
import {
  describeSource,
  fetchCommit,
  folderIn,
  type GitSource,
  isOnThisMachine,
  type Marketplace,
  type MarketplaceEntry,
  readMarketplace,
  repositoryOf,
} from './marketplace';
import { pathWithin } from './plugin';
import type { AddedMarketplace, InstalledPlugin, PluginStore } from './plugin-store';

/** Links to folders can multiply a small repository. */
const MAX_PLUGIN_FILES = 50_000;

export interface PluginOffer {
  readonly id: string;
  readonly entry: MarketplaceEntry;
  readonly marketplace: Marketplace;
  readonly added: AddedMarketplace;
}

export class PluginInstaller {
  constructor(
    readonly store: PluginStore,
    private readonly env: Environment,
    private readonly claudeCodesFolder: string,
    private readonly notify: (text: string) => void,
  ) {}

  /** Longhaul's own, and then those that Claude Code has checked out. */
  async marketplaces(): Promise<AddedMarketplace[]> {
    const own = (await this.store.read()).marketplaces;
    const others = await marketplacesOfClaudeCode(this.claudeCodesFolder);
    return [...own, ...others.filter((other) => !own.some(({ name }) => name === other.name))];
  }

  /** Adds one, or fetches it again. A marketplace names itself, so it must not take the name of another. */
  async addMarketplace(source: { readonly folder: string } | GitSource): Promise<Marketplace> {
    const repository = 'url' in source ? source : undefined;
    const folder = 'url' in source ? await this.store.newFolder('marketplaces', 'checkout') : source.folder;
    try {
      if (repository) await fetchCommit(repository, folder, this.env);
      const marketplace = await readMarketplace(folder);
      const added = { name: marketplace.name, folder: marketplace.root, repository };
      const before = await this.store.change(({ marketplaces }) => {
        const other = marketplaces.find(({ name }) => name === added.name);
        if (other && (other.repository?.url ?? other.folder) !== (repository?.url ?? added.folder))
          throw new UserError(
            `There already is a marketplace ${other.name}, from ${originOf(other)}. Remove that first.`,
          );
        return { marketplaces: [...marketplaces.filter((one) => one !== other), added] };
      });
      await discardCheckout(before.marketplaces.find(({ name }) => name === added.name));
      return marketplace;
    } catch (error) {
      if (repository) await removeTree(folder);
      throw error;
    }
  }

  /** Returns the ids of the plugins that went with it. */
  async removeMarketplace(name: string): Promise<string[]> {
    const isIts = ({ id }: InstalledPlugin): boolean => id.endsWith(`@${name}`);
    const before = await this.store.change(({ marketplaces, plugins }) => {
      if (!marketplaces.some((one) => one.name === name))
        throw new UserError(`Longhaul has added no marketplace ${name}.`);
      return {
        marketplaces: marketplaces.filter((one) => one.name !== name),
        plugins: plugins.filter((one) => !isIts(one)),
      };
    });
    await discardCheckout(before.marketplaces.find((one) => one.name === name));
    return before.plugins.filter(isIts).map(({ id }) => id);
  }

  /** A marketplace that cannot be read costs no other. */
  async offers(marketplaceName?: string): Promise<{ offers: PluginOffer[]; marketplaces: Marketplace[] }> {
    const all = (await this.marketplaces()).filter(({ name }) => (marketplaceName ?? name) === name);
    const [offers, marketplaces]: [PluginOffer[], Marketplace[]] = [[], []];
    for (const added of all) {
      try {
        const marketplace = await readMarketplace(added.folder);
        marketplaces.push(marketplace);
        for (const entry of marketplace.entries)
          offers.push({ id: `${entry.name}@${added.name}`, entry, marketplace, added });
      } catch (error) {
        if (marketplaceName || !(error instanceof UserError)) throw error;
        this.notify(`Skipped the marketplace ${added.name}. ${error.message}`);
      }
    }
    return { offers, marketplaces };
  }

  /** `wanted` is NAME or NAME@MARKETPLACE. */
  async find(wanted: string): Promise<PluginOffer> {
    const [name = '', market] = wanted.split('@');
    const { offers, marketplaces } = await this.offers(market);
    if (marketplaces.length === 0)
      throw new UserError(
        `There is no marketplace ${market ?? 'yet'}. Add it with \`longhaul plugin marketplace add\`.`,
      );
    const [offer, ...others] = offers.filter(({ entry }) => entry.name === name);
    if (offer && others.length === 0) return offer;
    if (offer) throw new UserError(`Say which you mean: ${[offer, ...others].map(({ id }) => id).join(' or ')}.`);
    const renamed = marketplaces.map(({ renames }) => renames[name]).find((one) => typeof one === 'string');
    const skipped = marketplaces.flatMap(({ notices }) => notices).find((one) => one.startsWith(`Skipped ${name}. `));
    const hint = renamed ? `It is now called ${oneLine(renamed)}.` : '`longhaul plugin list --available` lists them.';
    throw new UserError(skipped ?? `No marketplace has a plugin ${wanted}. ${hint}`);
  }

  /** Makes a copy, which no session sees until `keep`. */
  async copy({ id, entry, marketplace, added }: PluginOffer): Promise<InstalledPlugin> {
    const folder = await this.store.newFolder('copies', entry.name);
    const checkout = `${folder}.checkout`;
    try {
      if (typeof entry.source === 'string') {
        await this.copyTree(await folderIn(marketplace, entry.source), folder, marketplace.root);
        const head = Git.withUserConfig(this.env, marketplace.root).text(['rev-parse', '--verify', 'HEAD']);
        return { id, folder, entry, commit: await head.catch(() => undefined) };
      }
      const repository = repositoryOf(entry);
      if (isOnThisMachine(repository) && added.repository && !isOnThisMachine(added.repository))
        throw new UserError(`${id} names a repository on this machine, which a marketplace from elsewhere may not.`);
      const commit = await fetchCommit(repository, checkout, this.env);
      await this.copyTree(await pathWithin(checkout, repository.path ?? '.'), folder, checkout);
      return { id, folder, entry, commit };
    } catch (error) {
      await removeTree(folder);
      throw error;
    } finally {
      await removeTree(checkout);
    }
  }

  async keep(plugin: InstalledPlugin): Promise<void> {
    await this.store.change(({ plugins }) => ({ plugins: [...plugins.filter(({ id }) => id !== plugin.id), plugin] }));
  }

  /** Its copy stays, for the sessions that have it. */
  async uninstall(id: string): Promise<void> {
    await this.store.change(({ plugins }) => ({ plugins: plugins.filter((one) => one.id !== id) }));
  }

  /** A link within the plugin stays one, a link to elsewhere in `bounds` becomes a copy, and any other is left out. */
  private async copyTree(root: string, target: string, bounds: string): Promise<void> {
    let count = 0;
    const isOwn = (real: string): boolean => path.basename(real) !== '.git' && real !== this.store.home;
    const visit = async (from: string, to: string, around: readonly string[]): Promise<void> => {
      if ((count += 1) > MAX_PLUGIN_FILES) throw new UserError(`${root} has over ${plural(MAX_PLUGIN_FILES, 'file')}.`);
      const real = await fs.realpath(from).catch(() => undefined);
      if (real && !isOwn(real)) return;
      if (real && real !== from && contains(root, real))
        return fs.symlink(path.relative(path.dirname(to), path.join(target, path.relative(root, real))) || '.', to);
      if (!real || !contains(bounds, real) || around.some((one) => contains(real, one)))
        return this.notify(
          `Left out the link ${path.relative(bounds, from)}: it leads out of the marketplace, or nowhere.`,
        );
      const stats = await fs.stat(real);
      if (stats.isFile()) return fs.copyFile(real, to);
      if (!stats.isDirectory()) return;
      await fs.mkdir(to, { recursive: true });
      for (const name of await fs.readdir(real))
        await visit(path.join(real, name), path.join(to, name), [...around, real]);
    };
    if (!(await fs.stat(root)).isDirectory()) throw new UserError(`${root} is not a folder.`);
    await visit(root, target, []);
  }
}

export function originOf({ folder, repository }: AddedMarketplace): string {
  return repository ? describeSource(repository) : folder;
}

async function discardCheckout(marketplace: AddedMarketplace | undefined): Promise<void> {
  if (marketplace?.repository) await removeTree(marketplace.folder);
}
