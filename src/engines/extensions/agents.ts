import path from 'node:path';
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';
import { isMap, parseOrExplain } from '../../core/parse';
import { isLooser, MODES } from '../../core/session-api';
import { EFFORTS } from '../../core/session-input';
import { oneLine } from '../../core/text';
import { durationMs } from '../../core/time';
import { droppedKeys, IgnoredKeys } from '../../platform/configuration/ignored-keys';
import { withVariables } from '../../platform/configuration/layer';
import { ignoredHookKeys } from '../hooks/settings';
import type { AgentFile, Found, ConfigLocations } from './definitions';
import {
  type ClaudeFolder,
  claudeFoldersIn,
  markdownUnder,
  pluginPathsIn,
  readEach,
  readMarkdown,
  together,
  TRUST_IT,
} from './discovery';
import * as field from './fields';

const required = z.unknown().refine((value) => value !== undefined, 'is missing, and an agent needs one');
const count = field.text.transform(Number).pipe(z.int('must be a whole number').positive('must be 1 or more'));
const servers = z.record(z.string(), z.unknown());

/** A bare name stands for one of the session's servers, which the agent has anyway. */
const serverList = z
  .array(z.union([z.string(), servers]))
  .transform((all) => Object.fromEntries(all.flatMap((one) => (typeof one === 'string' ? [] : Object.entries(one)))));

export const agentKeysSchema = z.object({
  name: required.pipe(field.name).refine((name) => name !== 'fork', 'fork is built in, so choose another'),
  description: required.pipe(field.prose),
  // Some collections have a key of this name for a category.
  type: z
    .string()
    .toLowerCase()
    .pipe(z.enum(['main', 'sub']))
    .optional()
    .catch(undefined),
  tools: field.rules.optional(),
  disallowedTools: field.denyRules.default([]),
  'disallowed-tools': field.denyRules.default([]),
  model: field.model.optional(),
  effort: z.enum(EFFORTS).optional(),
  permissionMode: z
    .enum([...MODES, 'manual'])
    .transform((mode) => (mode === 'manual' ? 'default' : mode))
    .optional(),
  maxTurns: count.optional(),
  maxToolCalls: count.optional(),
  skills: field.words.default([]),
  hooks: z.unknown().optional(),
  mcpServers: z
    .union([servers, serverList, z.string().transform(() => ({}))], 'must be a map or a list of servers')
    .transform((all) => (Object.keys(all).length > 0 ? all : undefined))
    .optional(),
  background: field.flag.default(false),
  isolation: z.enum(['worktree', 'none']).optional(),
  initialPrompt: field.prose.optional(),
  cache: field.text.transform(durationMs).pipe(z.number('must be a duration, such as 1h')).optional(),
});

export async function findAgents(places: ConfigLocations): Promise<Found<AgentFile>> {
  const [managed, user, project] = await claudeFoldersIn(places);
  const own = [managed, project, user]
    .filter((source) => source !== undefined)
    .map((source) => ({ source, tops: [path.join(source.folder, 'agents')] }));
  const ignored = new IgnoredKeys('agent files');
  const groups: Found<AgentFile>[] = [];
  for (const { source, tops } of [...own, ...pluginPathsIn(places, 'agents')]) {
    const agentsIn = async (top: string): Promise<Found<AgentFile>> =>
      readEach(await markdownUnder(top, source), (file) => readAgent(file, top, source, ignored));
    groups.push(together(await Promise.all(tops.map(agentsIn))));
  }
  const { found, notices } = field.firstOfEachName(groups);
  return { found, notices: [...notices, ...ignored.notices] };
}

async function readAgent(
  file: string,
  top: string,
  source: ClaudeFolder,
  ignored: IgnoredKeys,
): Promise<Found<AgentFile>> {
  const { plugin } = source;
  const { fields, body } = await readMarkdown(file, source);
  if (!fields && /^readme\b/i.test(path.basename(file))) return { found: [], notices: [] };
  const keys = field.parse(agentKeysSchema, {
    name: plugin && path.parse(file).name,
    description: undefined,
    ...fields,
  });
  const isTrusted = source.confinedTo === undefined;
  // They are read as deny rules are, which may have a wildcard anywhere.
  const { found: tools, notices } = field.wellFormedRules(keys.tools ?? [], 'deny', file);
  // Hooks that are malformed stop the agent when it starts, with the reason.
  const inHooks =
    isMap(keys.hooks) &&
    tryOrUndefined(() =>
      ignoredHookKeys({ source: file, read: (schema) => parseOrExplain(schema, { hooks: keys.hooks }, file) }),
    );
  ignored.add(file, [
    ...droppedKeys(fields, keys),
    ...(inHooks || []),
    ...(fields?.type !== undefined && !keys.type ? ['type'] : []),
  ]);

  function ifTrusted<T>(key: string, value: T | undefined): T | undefined {
    if ((isTrusted && !plugin) || value === undefined) return value;
    notices.push(`The ${key} key of ${file} is ignored. ${plugin ? "A plugin's agent cannot have it." : TRUST_IT}`);
    return undefined;
  }

  const mode = keys.permissionMode;
  const subfolders = path.relative(top, file).split('/').slice(0, -1);
  const agent: AgentFile = {
    name: plugin ? [plugin.name, ...subfolders, keys.name].join(':') : keys.name,
    type: keys.type,
    plugin,
    description: oneLine(keys.description.replaceAll('\\n', ' '), field.MAX_DESCRIPTION_CHARS),
    body: withVariables(body, plugin?.variables),
    file,
    scope: source.scope,
    isTrusted,
    tools: keys.tools && !tools.includes('*') ? tools : undefined,
    disallowedTools: [...keys.disallowedTools, ...keys['disallowed-tools']],
    model: keys.model,
    effort: keys.effort,
    permissionMode: mode && isLooser(mode, 'dontAsk') ? ifTrusted('permissionMode', mode) : mode,
    maxTurns: keys.maxTurns,
    maxToolCalls: keys.maxToolCalls,
    skills: keys.skills,
    hooks: ifTrusted('hooks', keys.hooks),
    mcpServers: ifTrusted('mcpServers', keys.mcpServers),
    isBackground: keys.background,
    isIsolated: keys.isolation === 'worktree',
    initialPrompt: keys.initialPrompt,
    cacheMs: keys.cache,
  };
  return { found: [agent], notices };
}
