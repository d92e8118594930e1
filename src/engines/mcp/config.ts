import { existsSync } from 'node:fs';
import path from 'node:path';
import { z } from 'zod';
import { messageOf, UserError } from '../../core/errors';
import { parseOrExplain } from '../../core/parse';
import { droppedKeys, ignoredIn } from '../../platform/configuration/ignored-keys';
import { openJson, openJsonFile } from '../../platform/configuration/json-file';
import { type SettingsLayer, withVariables } from '../../platform/configuration/layer';
import { isPlaceholder } from '../../platform/sandbox/placeholders';
import type { ConfigLocations, Found, Plugin } from '../extensions/definitions';
import { type ServerEntry, entrySchema } from './entry';
import { serverNameFor } from './names';

/** Plain JSON, since the transcript keeps it. */
export interface McpServer {
  /** As in the names of its tools. */
  readonly name: string;
  readonly source: string;
  /** Its variables are not expanded. */
  readonly entry: ServerEntry;
}

type JsonReader = SettingsLayer['read'];

const INLINE = 'The JSON given to --mcp-config';

/** Each is a process or a connection. */
const MAX_SERVERS = 200;
/** Claude Code keeps its history in that file too. */
const MAX_CLAUDE_JSON_MB = 64;

const listSchema = z
  .record(z.string(), z.unknown())
  .refine((servers) => Object.keys(servers).length <= MAX_SERVERS, `has over ${MAX_SERVERS} servers`);
const givenSchema = z.object({ mcpServers: listSchema.pipe(z.record(z.string(), entrySchema)) });
const disabledSchema = z.array(z.string());

/** A name's first entry wins: the flag's, from last to first, then the local, the project's, the user's and the plugins'. */
export async function findServers(
  places: ConfigLocations,
  layers: readonly SettingsLayer[],
  given: readonly string[],
): Promise<Found<McpServer>> {
  const notices: string[] = [];
  const flagged = await Promise.all(given.toReversed().map((value) => givenServers(value, places.root, notices)));
  const discovered = places.isBare ? [] : await discover(places, layers, notices);
  const disabled = disabledIn(layers).map(serverNameFor);
  const ofPlugins = (places.plugins ?? [])
    .flatMap((plugin) => (plugin.isTrusted ? pluginsServers(plugin, places.root, notices) : []))
    .filter(({ name }) => !disabled.includes(serverNameFor(name)));
  return firstOfEachName([...flagged.flat(), ...discovered, ...ofPlugins], notices);
}

function pluginsServers(plugin: Plugin, root: string, notices: string[]): McpServer[] {
  const variables = { ...plugin.variables, CLAUDE_PROJECT_DIR: root };
  return plugin.mcpServers.flatMap(({ source, declared }) => {
    const read: JsonReader = (schema) => parseOrExplain(schema, { mcpServers: declared }, source);
    notices.push(...ignoredIn(source, ignoredKeys(declared)));
    return listedIn(read, ['mcpServers'], source, notices).map(({ name, entry }) => {
      const filled = withTexts(entry, (text) => withVariables(text, variables));
      const own = filled.type === 'stdio' ? { ...filled, env: { ...variables, ...filled.env } } : filled;
      return { name: `plugin:${plugin.name}:${name}`, source, entry: own };
    });
  });
}

function withTexts(entry: ServerEntry, change: (text: string) => string): ServerEntry {
  const reviver = (_: string, value: unknown): unknown => (typeof value === 'string' ? change(value) : value);
  return JSON.parse(JSON.stringify(entry), reviver) as ServerEntry;
}

function disabledIn(layers: readonly SettingsLayer[]): string[] {
  return layers.flatMap((layer) => layer.read(at(['disabledMcpjsonServers'], disabledSchema)) ?? []);
}

export function serversIn(entries: Readonly<Record<string, unknown>>, source: string): Found<McpServer> {
  const notices: string[] = [];
  const read: JsonReader = (schema) => parseOrExplain(schema, { mcpServers: entries }, source);
  const servers = listedIn(read, ['mcpServers'], source, notices);
  notices.push(...ignoredIn(source, ignoredKeys(entries)));
  return firstOfEachName(servers, notices);
}

async function givenServers(value: string, root: string, notices: string[]): Promise<McpServer[]> {
  const isInline = value.trimStart().startsWith('{');
  const source = isInline ? '--mcp-config' : path.resolve(root, value);
  const read = isInline ? openJson(value, INLINE) : await openJsonFile(source);
  if (!read) throw new UserError(`--mcp-config names ${source}, which does not exist. Give it a file, or JSON.`);
  const { mcpServers } = read(givenSchema);
  notices.push(...ignoredIn(source, ignoredInFile(read)));
  return Object.entries(mcpServers).map(([name, entry]) => ({ name, source, entry }));
}

async function discover(
  places: ConfigLocations,
  layers: readonly SettingsLayer[],
  notices: string[],
): Promise<McpServer[]> {
  const { root, userHome, isTrusted } = places;
  const userFile = path.join(userHome, '.claude.json');
  const projectFile = path.join(root, '.mcp.json');
  const open = (file: string, maxMb?: number): Promise<JsonReader | undefined> =>
    openJsonFile(file, maxMb).catch(
      (error: unknown) => void notices.push(`${messageOf(error)} Its MCP servers are skipped.`),
    );

  // While another session's command runs, the sandbox keeps a free name taken.
  const hasProjectFile = existsSync(projectFile) && !isPlaceholder(projectFile);
  if (!isTrusted && hasProjectFile) {
    notices.push(`The MCP servers in ${projectFile} are skipped until you run \`longhaul trust\` or pass --trust.`);
  }
  const user = await open(userFile, MAX_CLAUDE_JSON_MB);
  const project = isTrusted && hasProjectFile ? await open(projectFile) : undefined;
  if (project && project(at(['mcpServers'], z.unknown()).catch(undefined)) === undefined) {
    notices.push(`${projectFile} has no "mcpServers" key, under which its servers belong.`);
  } else if (project) notices.push(...ignoredIn(projectFile, ignoredInFile(project)));
  // The rest of that file is Claude Code's state, which no user wrote.
  const usersLists = [['projects', root, 'mcpServers'], ['mcpServers']].map((keys) =>
    user?.(at(keys, z.unknown()).catch(undefined)),
  );
  notices.push(...ignoredIn(userFile, usersLists.flatMap(ignoredKeys)));
  const disabled = [
    ...disabledIn(layers),
    ...(user?.(at(['projects', root, 'disabledMcpjsonServers'], disabledSchema).catch([])) ?? []),
  ].map(serverNameFor);
  return [
    ...listedIn(user, ['projects', root, 'mcpServers'], userFile, notices),
    ...listedIn(project, ['mcpServers'], projectFile, notices, disabled),
    ...listedIn(user, ['mcpServers'], userFile, notices),
  ];
}

/** Each entry is read by itself, so that a broken one is named with its line and costs no other. */
function listedIn(
  read: JsonReader | undefined,
  keys: readonly string[],
  source: string,
  notices: string[],
  disabled: readonly string[] = [],
): McpServer[] {
  function attempt<T>(schema: z.ZodType<T>, what: string): T | undefined {
    try {
      return read?.(schema);
    } catch (error) {
      notices.push(`${what} skipped: ${messageOf(error)}`);
      return undefined;
    }
  }
  return Object.keys(attempt(at(keys, listSchema), 'Some MCP servers are') ?? {})
    .filter((name) => !disabled.includes(serverNameFor(name)))
    .flatMap((name) => {
      const entry = attempt(at([...keys, name], entrySchema), `The MCP server ${name} is`);
      return entry ? [{ name, source, entry }] : [];
    });
}

function ignoredInFile(read: JsonReader): string[] {
  const written = read(z.record(z.string(), z.unknown()));
  return [...droppedKeys(written, { mcpServers: written.mcpServers }), ...ignoredKeys(written.mcpServers)];
}

/** Those of the entries that are valid. Any other is skipped whole, and has a notice of its own. */
function ignoredKeys(entries: unknown): string[] {
  return Object.entries(listSchema.safeParse(entries).data ?? {}).flatMap(([name, entry]) =>
    droppedKeys(entry, entrySchema.safeParse(entry).data, `mcpServers.${name}.`),
  );
}

/** Reads the value under `keys`, if there is one. */
function at<T>([key, ...rest]: readonly string[], schema: z.ZodType<T>): z.ZodType<T | undefined> {
  if (key === undefined) return schema.optional();
  return z
    .object({ [key]: at(rest, schema) })
    .optional()
    .transform((value) => value?.[key]);
}

/** A server whose name collides is skipped, not renamed: under a new name it would escape the rules written for it. */
function firstOfEachName(servers: readonly McpServer[], notices: string[]): Found<McpServer> {
  const winners = new Map<string, McpServer>();
  for (const server of servers) {
    const name = serverNameFor(server.name);
    const winner = winners.get(name);
    if (!winner) winners.set(name, server);
    else if (winner.name !== server.name) {
      notices.push(
        `The MCP server ${server.name} in ${server.source} is skipped: the tools of ${winner.name} are named mcp__${name}__… too. Rename one of them.`,
      );
    }
  }
  const found = [...winners].map(([name, server]) => ({ ...server, name }));
  return { found: found.sort((a, b) => (a.name < b.name ? -1 : 1)), notices };
}
