// Which plugins a session has: those of `--plugin-dir`, those that Longhaul installed, and those that settings enable.
import path from 'node:path';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { oneLine } from '../../core/text';
import type { SettingsLayer } from '../../platform/configuration/layer';
import { absolutePath, withHome } from '../../platform/files/paths';
import type { ConfigLocations, Found, Plugin } from '../extensions/definitions';
import { claudeCodesFolder, installedByClaudeCode, marketplacesOfClaudeCode } from './claude-code';
import { describeSource, folderIn, type Marketplace, readMarketplace } from './marketplace';
import { optionSchema, type PluginLocation, pluginNameSchema, readPlugin } from './plugin';
import { PluginStore } from './plugin-store';

const sourceSchema = z.object({
  source: z.string(),
  path: z.string().optional(),
  repo: z.string().optional(),
  url: z.string().optional(),
});

export const pluginSettingsSchema = z.object({
  enabledPlugins: z
    .record(z.string(), z.union([z.boolean(), z.array(z.string())], 'must be true or false'))
    .default({}),
  extraKnownMarketplaces: z.record(z.string(), z.object({ source: sourceSchema })).default({}),
  pluginConfigs: z.record(z.string(), z.object({ options: z.record(z.string(), optionSchema).optional() })).default({}),
});

type PluginSettings = SettingsLayer & z.infer<typeof pluginSettingsSchema>;

export interface PluginSources {
  /** LONGHAUL_HOME. */
  readonly home: string;
  readonly env: Environment;
  /** The folders of `--plugin-dir`. */
  readonly given: readonly string[];
}

const isProjects = ({ scope }: SettingsLayer): boolean => scope === 'project' || scope === 'local';
const settingsOf = (layer: SettingsLayer): PluginSettings => ({ ...layer, ...layer.read(pluginSettingsSchema) });

/** Of two with one name the first wins, so a plugin under development takes the place of the installed one. */
export async function findPlugins(
  places: ConfigLocations,
  layers: readonly SettingsLayer[],
  { home, env, given }: PluginSources,
): Promise<Found<Plugin>> {
  const files = layers.map(settingsOf);
  // Once trust has lapsed, a plugin that guards the session must go on doing so, or be missed.
  const counted = files.filter(({ isTrusted, hasTrustedHooks }) => isTrusted || hasTrustedHooks !== undefined);
  const notices = files
    .filter(({ isTrusted, enabledPlugins }) => !isTrusted && Object.keys(enabledPlugins).length > 0)
    .map(({ source, enabledPlugins }) => {
      const ids = oneLine(Object.keys(enabledPlugins).join(', '), Infinity);
      return `enabledPlugins in ${source} (${ids}) is ignored until you run \`longhaul trust\` or pass --trust.`;
    });
  const found: Plugin[] = [];
  const optionsOf = (id: string): PluginLocation['options'] =>
    files.find((file) => !isProjects(file) && file.pluginConfigs[id])?.pluginConfigs[id]?.options;

  async function add(location: PluginLocation, decider?: SettingsLayer): Promise<void> {
    const id = location.id ?? (await readPlugin(location, home)).plugin.id;
    const { plugin, isOnByDefault, notices: own } = await readPlugin({ ...location, id, options: optionsOf(id) }, home);
    if (location.id && !decider && !isOnByDefault)
      return void notices.push(`The plugin ${id} is off until enabledPlugins in your settings turns it on.`);
    const other = found.find(({ name }) => name === plugin.name);
    if (other) return void notices.push(`Skipped the plugin ${id}, since ${other.root} has the same name.`);
    const { scope, isTrusted = true, hasTrustedHooks } = decider ?? {};
    found.push({ ...plugin, scope: scope === 'managed' ? scope : 'user', isTrusted, hasTrustedHooks });
    notices.push(...own);
  }

  for (const folder of given) {
    await add({ folder: absolutePath(places.root, folder) }).catch((error: unknown) => {
      throw new UserError(`--plugin-dir: ${messageOf(error)}`);
    });
  }
  const installed = places.isBare ? [] : (await new PluginStore(home).read()).plugins;
  const namedIn = (some: readonly PluginSettings[]): string[] =>
    some.flatMap((file) => Object.keys(file.enabledPlugins));
  // A project's come last, so that none takes the name of one of the user's.
  const ids = new Set([
    ...namedIn(files.filter((file) => !isProjects(file))),
    ...installed.map(({ id }) => id),
    ...namedIn(counted),
  ]);
  const finder = new PluginFinder(places, counted);
  for (const id of ids) {
    const own = installed.find((one) => one.id === id);
    const trusted = counted.find((file) => file.isTrusted && id in file.enabledPlugins);
    // A file that is not trusted turns nothing off, since a plugin's hooks may be guards.
    const isOnAnyway = trusted ? trusted.enabledPlugins[id] : own;
    const decider = isOnAnyway ? trusted : counted.find((file) => id in file.enabledPlugins);
    if (!isOnAnyway && !decider?.enabledPlugins[id]) continue;
    try {
      await add(own ?? (await finder.locate(id, claudeCodesFolder(places.userHome, env), decider)), decider);
    } catch (error) {
      notices.push(`Skipped the plugin ${oneLine(id)}. ${messageOf(error)}`);
    }
  }
  return { found, notices };
}

/** The plugins that a project both enables and holds, whether or not it is trusted. Nobody installed them, so trust covers them. */
export async function projectsOwnPlugins(places: ConfigLocations, layers: readonly SettingsLayer[]): Promise<Plugin[]> {
  const files = layers.filter(isProjects).map(settingsOf);
  const finder = new PluginFinder(places, files);
  const plugins: Plugin[] = [];
  for (const id of new Set(files.flatMap(({ enabledPlugins }) => Object.keys(enabledPlugins)))) {
    // What cannot be read runs nothing. Whoever loads it says why.
    const reading = await finder
      .inDeclaredFolder(id, files[0])
      .then((location) => location && readPlugin(location, '/'))
      .catch(() => undefined);
    if (reading) plugins.push(reading.plugin);
  }
  return plugins;
}

/** Finds the plugins that settings enable and Longhaul has not installed. It fetches nothing. */
class PluginFinder {
  private readonly marketplaces = new Map<string, Promise<Marketplace>>();

  constructor(
    private readonly places: ConfigLocations,
    private readonly files: readonly PluginSettings[],
  ) {}

  async locate(id: string, claudeCodes: string, decider: SettingsLayer | undefined): Promise<PluginLocation> {
    const [name, market] = partsOf(id);
    const install = await installedByClaudeCode(claudeCodes, id, this.places);
    if (install) {
      const known = (await marketplacesOfClaudeCode(claudeCodes)).find((one) => one.name === market);
      // Most plugins are whole without their entry.
      const listing = known && (await this.marketplace(known.folder).catch(() => undefined));
      return { id, folder: install, entry: listing?.entries.find((entry) => entry.name === name) };
    }
    const inPlace = await this.inDeclaredFolder(id, decider);
    if (inPlace) return inPlace;
    const { repo, url, path: folder } = this.declarer(market, decider)?.extraKnownMarketplaces[market]?.source ?? {};
    const source = repo ?? (url && describeSource({ url })) ?? folder;
    const first = source
      ? `Add the marketplace ${oneLine(source)} with \`longhaul plugin marketplace add\`, and run`
      : 'Run';
    throw new UserError(`It is enabled, but not installed. ${first} \`longhaul plugin install ${id}\`.`);
  }

  async inDeclaredFolder(id: string, decider: SettingsLayer | undefined): Promise<PluginLocation | undefined> {
    const [name, market] = partsOf(id);
    const file = this.declarer(market, decider);
    const { source: kind = '', path: written } = file?.extraKnownMarketplaces[market]?.source ?? {};
    if (!file || !written || !['directory', 'file'].includes(kind)) return undefined;
    const named = path.resolve(file.base, withHome(this.places.userHome, written));
    const marketplace = await this.marketplace(kind === 'file' ? path.resolve(named, '../..') : named);
    const entry = marketplace.entries.find((one) => one.name === name);
    if (!entry) throw new UserError(`The marketplace in ${marketplace.root} has no such plugin.`);
    return typeof entry.source === 'string'
      ? { id, entry, folder: await folderIn(marketplace, entry.source) }
      : undefined;
  }

  /** A project says where only its own plugins come from, so it cannot take the place of one of the user's. */
  private declarer(market: string, decider: SettingsLayer | undefined): PluginSettings | undefined {
    const isForProject = decider !== undefined && isProjects(decider);
    return this.files.find((file) => file.extraKnownMarketplaces[market] && (isForProject || !isProjects(file)));
  }

  private marketplace(folder: string): Promise<Marketplace> {
    const reading = this.marketplaces.get(folder) ?? readMarketplace(folder);
    this.marketplaces.set(folder, reading);
    return reading;
  }
}

function partsOf(id: string): [name: string, marketplace: string] {
  const parts = z.tuple([pluginNameSchema, pluginNameSchema]).safeParse(id.split('@')).data;
  if (!parts) throw new UserError('Its id must be NAME@MARKETPLACE.');
  return parts;
}
