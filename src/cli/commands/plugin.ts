import { layersOfPlugin, userHomeOf } from '../../agent/settings/layers';
import { HOOK_SCRIPT, itemsOfPlugin, SERVER_SCRIPT } from '../../agent/settings/trust-items';
import { changesBetween, type TrustChange } from '../../agent/settings/trust-scope';
import { ignoredKeyNotices } from '../../agent/settings/unused-keys';
import { UserError } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import { scan } from '../../engines/extensions/catalog';
import type { TrustItem } from '../../engines/extensions/definitions';
import { hooksOf } from '../../engines/hooks/settings';
import { findServers } from '../../engines/mcp/config';
import { claudeCodesFolder } from '../../engines/plugins/claude-code';
import { originOf, PluginInstaller, type PluginOffer } from '../../engines/plugins/installer';
import { type Marketplace, marketplaceSourceOf } from '../../engines/plugins/marketplace';
import { readPlugin } from '../../engines/plugins/plugin';
import { type InstalledPlugin, PluginStore } from '../../engines/plugins/plugin-store';
import { longhaulHome } from '../../platform/configuration/variables';
import { removeTree } from '../../platform/files/file-programs';
import { confirms, hasTerminal } from '../view/prompt';
import { columns, print, printJson, say } from '../view/terminal';
import { describeChanges, placesHere } from './trust';
import { loadWorkspace } from './workspace';

const SHORT_COMMIT_CHARS = 12;

function installerHere(): PluginInstaller {
  const { env } = process;
  return new PluginInstaller(new PluginStore(longhaulHome(env)), env, claudeCodesFolder(userHomeOf(env), env), say);
}

export async function install(name: string, flags: { yes?: boolean }): Promise<void> {
  const installer = installerHere();
  const offer = await installer.find(name);
  const { plugins } = await installer.store.read();
  if (plugins.some(({ id }) => id === offer.id))
    return print(`${offer.id} is already installed. \`longhaul plugin update ${offer.id}\` gets its latest version.`);
  await review(installer, offer, undefined, flags);
}

export async function update(name: string, flags: { yes?: boolean }): Promise<void> {
  const installer = installerHere();
  const installed = await installedAs(installer, name);
  const { marketplaces } = await installer.store.read();
  const { repository } = marketplaces.find((one) => installed.id.endsWith(`@${one.name}`)) ?? {};
  if (repository) await installer.addMarketplace(repository);
  await review(installer, await installer.find(installed.id), installed, flags);
}

export async function uninstall(name: string): Promise<void> {
  const installer = installerHere();
  const { id } = await installedAs(installer, name);
  await installer.uninstall(id);
  print(`Uninstalled ${id}. Sessions that are under way keep it.`);
}

async function installedAs({ store }: PluginInstaller, name: string): Promise<InstalledPlugin> {
  const matches = (await store.read()).plugins.filter(({ id, entry }) => id === name || entry.name === name);
  const [plugin] = matches;
  if (matches.length > 1) throw new UserError(`Say which you mean: ${matches.map(({ id }) => id).join(' or ')}.`);
  if (plugin) return plugin;
  throw new UserError(
    `Longhaul has installed no plugin ${name}. To turn off one of Claude Code's, set it to false under enabledPlugins.`,
  );
}

/** What is shown is the very copy that sessions will use. */
async function review(
  installer: PluginInstaller,
  offer: PluginOffer,
  earlier: InstalledPlugin | undefined,
  { yes = false },
): Promise<void> {
  const copy = await installer.copy(offer);
  try {
    const { items, summary, notices } = await inspect(copy, installer.store.home);
    const before = earlier && (await inspect(earlier, installer.store.home).catch(() => undefined));
    const changes = changesBetween(before?.items ?? [], items).map(withoutNewScript);
    for (const notice of notices) say(notice);
    print(`${summary}\nIts files are in ${copy.folder}.\n`);
    const nothing = before ? 'It runs and allows nothing new.' : 'It runs nothing by itself, and allows nothing.';
    print(
      changes.length > 0
        ? `${await describeChanges(changes)}\nHooks and MCP servers run outside the sandbox.`
        : nothing,
    );
    const needsConsent = changes.length > 0 && !yes && hasTerminal();
    if (needsConsent && !(await confirms(`Install ${copy.id}?`))) throw new UserError('Nothing was installed.');
  } catch (error) {
    await removeTree(copy.folder);
    throw error;
  }
  await installer.keep(copy);
  const isFetched = offer.added.repository !== undefined || typeof offer.entry.source !== 'string';
  const asItIs = `as it is now in ${offer.marketplace.root}${copy.commit ? `, whose HEAD is ${copy.commit}` : ''}`;
  print(`Installed ${copy.id}, pinned ${isFetched ? `at commit ${copy.commit}` : asItIs}.`);
}

async function inspect(
  copy: InstalledPlugin,
  home: string,
): Promise<{ items: TrustItem[]; summary: string; notices: string[] }> {
  const { plugin, notices, isOnByDefault } = await readPlugin(copy, home);
  const places = { ...(await placesHere()), isBare: true, plugins: [plugin] };
  const [catalog, servers] = await Promise.all([scan(places), findServers(places, [], [])]);
  const brought = [
    plural(catalog.skills.filter((one) => one.plugin).length, 'skill'),
    plural(catalog.agents.filter((one) => one.plugin).length, 'agent'),
    plural(hooksOf(layersOfPlugin(plugin)).hooks.length, 'hook'),
    plural(servers.found.length, 'MCP server'),
  ];
  const off = isOnByDefault ? [] : [`It stays off until enabledPlugins in your settings sets ${copy.id} to true.`];
  return {
    items: await itemsOfPlugin(plugin, places),
    summary: `${[copy.id, plugin.version].filter(Boolean).join(' ')} brings ${brought.join(', ')}.`,
    notices: [...notices, ...catalog.notices, ...servers.notices, ...ignoredKeyNotices(layersOfPlugin(plugin)), ...off],
  };
}

/** The text of a plugin's scripts would bury the commands that run them. A change to one is shown. */
function withoutNewScript(change: TrustChange): TrustChange {
  const isNewScript = [HOOK_SCRIPT, SERVER_SCRIPT].includes(change.key) && change.before.length === 0;
  return isNewScript ? { ...change, after: [`(${plural(change.after.length, 'line')})`] } : change;
}

export async function list({ available, outputFormat }: { available?: boolean; outputFormat: string }): Promise<void> {
  const rows = available ? await offered() : await loaded();
  if (outputFormat === 'json') return printJson(rows);
  if (rows.length === 0) return say(available ? 'No marketplace offers a plugin.' : 'No plugin would load here.');
  const cells = rows.map(({ id, version = '', commit = '', description = '', folder = '' }) =>
    available ? [id, oneLine(description)] : [id, version, commit.slice(0, SHORT_COMMIT_CHARS), folder],
  );
  print(columns(cells.map((row) => row.map((cell) => oneLine(cell, Infinity)))).join('\n'));
}

type PluginRow = Partial<Record<'version' | 'commit' | 'description' | 'folder', string>> & { readonly id: string };

async function offered(): Promise<PluginRow[]> {
  const { offers, marketplaces } = await installerHere().offers();
  for (const notice of marketplaces.flatMap(({ notices }) => notices)) say(notice);
  return offers.map(({ id, entry }) => ({ id, description: entry.description }));
}

async function loaded(): Promise<PluginRow[]> {
  const { home, places } = await loadWorkspace();
  const installed = (await new PluginStore(home).read()).plugins;
  const plugins = places.plugins?.filter(({ isTrusted }) => isTrusted) ?? [];
  for (const notice of places.pluginNotices ?? []) say(notice);
  for (const { id } of installed) if (!plugins.some((one) => one.id === id)) say(`${id} is installed, but off here.`);
  return plugins.map(({ id, version, root }) => {
    return { id, version, commit: installed.find((one) => one.id === id)?.commit, folder: root };
  });
}

export async function addMarketplace(source: string): Promise<void> {
  report('Added', await installerHere().addMarketplace(marketplaceSourceOf(source, process.cwd())));
}

export async function updateMarketplaces(name?: string): Promise<void> {
  const installer = installerHere();
  const wanted = (await installer.store.read()).marketplaces.filter((one) => (name ?? one.name) === one.name);
  if (wanted.length === 0) throw new UserError(`Longhaul has added no marketplace ${name ?? 'yet'}.`);
  for (const { repository, folder } of wanted)
    report('Updated', await installer.addMarketplace(repository ?? { folder }));
}

function report(verb: string, { name, entries, notices }: Marketplace): void {
  for (const notice of notices) say(notice);
  print(`${verb} the marketplace ${name}, with ${plural(entries.length, 'plugin')}.`);
}

export async function listMarketplaces(): Promise<void> {
  const all = await installerHere().marketplaces();
  if (all.length === 0) return say('There is no marketplace yet. Add one with `longhaul plugin marketplace add`.');
  print(columns(all.map((one) => [oneLine(one.name), originOf(one)])).join('\n'));
}

export async function removeMarketplace(name: string): Promise<void> {
  const gone = await installerHere().removeMarketplace(name);
  print(`Removed the marketplace ${name}${gone.length > 0 ? `, and uninstalled ${gone.join(', ')}` : ''}.`);
}
