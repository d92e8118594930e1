import path from 'node:path';
import { z } from 'zod';
import { contextSettingsSchema } from '../../core/context-plan';
import { UserError } from '../../core/errors';
import { isLooser, type Mode, MODES } from '../../core/session-api';
import { budgetSchema, passEnvSchema } from '../../core/session-input';
import { mcpSettingsSchema } from '../../engines/mcp/entry';
import { memorySettingsSchema } from '../../engines/memory/settings';
import { modelOverrideSchema } from '../../engines/model/profiles';
import { openJsonFile } from '../../platform/configuration/json-file';
import { HONOURED_KEYS, PLUGIN_KEYS } from '../../platform/configuration/layer';
import { absolutePath, isInside } from '../../platform/files/paths';

/** What a worker's operator lets any session ask for. Strict, because a misspelt cap would be no cap. */
export const capsSchema = z.strictObject({
  workspaceRoots: z.array(z.string().startsWith('/', 'must be an absolute path')).optional(),
  maxPermissionMode: z.enum(MODES).optional(),
  requireSandbox: z.boolean().optional(),
});

export const settingsSchema = z.strictObject({
  model: z.string().min(1).default('claude-opus-5-6'),
  /** For summaries, the judge and the classifier. */
  cheapModel: z.string().min(1).default('claude-haiku-5-5'),
  models: z.record(z.string(), modelOverrideSchema).default({}),
  /** For a session that is given no budget, and the least for such a batch. */
  maxBudgetUsd: budgetSchema.default(50),
  /** For a batch that is given no budget. */
  maxBudgetUsdPerItem: z.number().nonnegative().default(5),
  /** A stream that delivers nothing for this long is dropped and asked for again. Pings do not count. */
  streamStallSeconds: z.number().positive().max(3600).default(300),
  /** A session that has sent nothing for this long moves its context to the one-hour cache. With 0, none does. */
  cacheRefreshSeconds: z.number().nonnegative().lt(300).default(270),
  /** A model call that has been failing for this long ends the session. */
  outageMinutes: z.number().nonnegative().default(90),
  verifyTimeoutMinutes: z.number().positive().default(60),
  /** The secret variables that the commands of every session get. */
  passEnv: passEnvSchema.optional(),
  checkpoints: z.boolean().default(true),
  /** The depth and the count are for a whole tree of subagents, and the tool calls for each. */
  agents: z
    .strictObject({
      maxDepth: z.int().nonnegative().default(3),
      maxCount: z.int().nonnegative().max(2000).default(200),
      maxToolCalls: z.int().positive().default(1000),
    })
    .prefault({}),
  /** Files of custom tools, by their paths from Longhaul's home. A worker loads them as it starts. */
  toolModules: z.array(z.string().min(1)).default([]),
  mcp: mcpSettingsSchema.prefault({}),
  memory: memorySettingsSchema.prefault({}),
  caps: capsSchema.default({}),
  context: contextSettingsSchema.prefault({}),
});
export type Settings = z.infer<typeof settingsSchema>;

const CLAUDE_CODES_KEYS = [...HONOURED_KEYS, ...PLUGIN_KEYS, 'env', 'disabledMcpjsonServers'];
export const SERVERS_BELONG = "servers belong in ~/.claude.json or in a project's .mcp.json";

/** Longhaul's own settings, from settings.json in its home. */
export async function loadSettings(home: string): Promise<Settings> {
  const file = path.join(home, 'settings.json');
  const read = await openJsonFile(file);
  const unknown = Object.keys(read?.(z.looseObject({})) ?? {}).filter(
    (key) => !Object.hasOwn(settingsSchema.shape, key),
  );
  const misplaced = unknown.filter((key) => CLAUDE_CODES_KEYS.includes(key)).join(', ');
  if (misplaced)
    throw new UserError(
      `${file} is for Longhaul's own settings. Move ${misplaced} to ~/.claude/settings.json, or to a project's .claude/settings.json.`,
    );
  if (unknown.includes('mcpServers')) throw new UserError(`${file} has mcpServers, but ${SERVERS_BELONG}.`);
  return read?.(settingsSchema) ?? defaultSettings();
}

export function defaultSettings(): Settings {
  return settingsSchema.parse({});
}

/** Settings that do not parse stop each new session with the reason, but never a worker. */
export function toolModulesIn(home: string): Promise<string[]> {
  return loadSettings(home).then(
    ({ toolModules }) => toolModules,
    () => [],
  );
}

export type Caps = z.infer<typeof capsSchema>;

export interface RequestedRights {
  readonly root: string;
  readonly extraRoots: readonly string[];
  readonly mode: Mode;
  readonly isSandboxed: boolean;
  /** The input itself asks that the workspace be trusted. */
  readonly trust?: boolean;
  /** The input itself names MCP servers. */
  readonly mcpConfig?: readonly string[];
  /** The input itself names plugins. */
  readonly pluginDir?: readonly string[];
}

export async function enforceCaps(caps: Caps, wanted: RequestedRights): Promise<void> {
  const { root, extraRoots, mode, isSandboxed, trust, mcpConfig, pluginDir = [] } = wanted;
  const { workspaceRoots, maxPermissionMode, requireSandbox } = caps;
  for (const folder of [root, ...extraRoots, ...pluginDir.map((one) => absolutePath(root, one))]) {
    if (workspaceRoots && !(await isInside(workspaceRoots, root, folder))) {
      refuse('workspaceRoots', `${folder} is not in ${workspaceRoots.join(' or ') || 'any permitted folder'}`);
    }
  }
  if (maxPermissionMode && isLooser(mode, maxPermissionMode)) {
    refuse('maxPermissionMode', `the mode ${mode} permits more than ${maxPermissionMode}`);
  }
  if (requireSandbox && !isSandboxed)
    refuse('requireSandbox', 'it would run without the sandbox, so leave out --no-sandbox');
  if (requireSandbox && trust)
    refuse('requireSandbox', '--trust would run hooks outside the sandbox; use `longhaul trust`');
  if (requireSandbox && mcpConfig?.length)
    refuse('requireSandbox', '--mcp-config would run servers outside the sandbox; use a trusted .mcp.json');
  if (requireSandbox && pluginDir.length > 0)
    refuse('requireSandbox', '--plugin-dir would run hooks and servers outside the sandbox; install the plugin');
}

function refuse(cap: keyof Caps, why: string): never {
  throw new UserError(`This worker's cap ${cap} refuses the session: ${why}. Only its operator can change the cap.`);
}
