import path from 'node:path';
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';
import { isMap, parseOrExplain } from '../../core/parse';
import { isLooser, MODES } from '../../core/session-api';
import { EFFORTS } from '../../core/session-input';
import { oneLine } from '../../core/text';
import { durationMs } from '../../core/time';
import { droppedKeys, IgnoredKeys } from '../../platform/configuration/ignored-keys';
import { ignoredHookKeys } from '../hooks/settings';
import type { AgentFile, Found, ConfigLocations } from './definitions';
import { type ClaudeFolder, claudeFoldersIn, markdownUnder, readEach, readMarkdown, TRUST_IT } from './discovery';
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
  const sources = [managed, project, user].filter((source) => source !== undefined);
  const ignored = new IgnoredKeys('agent files');
  const groups = sources.map(async (source) => {
    const files = await markdownUnder(path.join(source.folder, 'agents'), source.confinedTo);
    return readEach(files, (file) => readAgent(file, source, ignored));
  });
  const { found, notices } = field.firstOfEachName(await Promise.all(groups));
  return { found, notices: [...notices, ...ignored.notices] };
}

async function readAgent(file: string, source: ClaudeFolder, ignored: IgnoredKeys): Promise<Found<AgentFile>> {
  const { fields, body } = await readMarkdown(file, source);
  if (!fields && /^readme\b/i.test(path.basename(file))) return { found: [], notices: [] };
  const keys = field.parse(agentKeysSchema, { name: undefined, description: undefined, ...fields });
  const isTrusted = source.confinedTo === undefined;
  // They are read as deny rules are, which may have a wildcard anywhere.
  const { found: tools, notices } = field.wellFormedRules(keys.tools ?? [], 'deny', file);
  // Hooks that are malformed stop the agent when it starts, with the reason.
  const inHooks =
    isMap(keys.hooks) &&
    tryOrUndefined(() =>
      ignoredHookKeys({ source: file, read: (schema) => parseOrExplain(schema, { hooks: keys.hooks }, file) }),
    );
  ignored.add(file, [...droppedKeys(fields, keys), ...(inHooks || [])]);

  function ifTrusted<T>(key: string, value: T | undefined): T | undefined {
    if (isTrusted || value === undefined) return value;
    notices.push(`The ${key} key of ${file} is ignored. ${TRUST_IT}`);
    return undefined;
  }

  const mode = keys.permissionMode;
  const agent: AgentFile = {
    name: keys.name,
    description: oneLine(keys.description.replaceAll('\\n', ' '), field.MAX_DESCRIPTION_CHARS),
    body,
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
