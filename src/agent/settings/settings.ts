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
  workspaceRoots: z
    .array(z.string().startsWith('/', 'must be an absolute path'))
    .optional()
    .describe('Absolute folders in which every workspace and added folder must lie.'),
  maxPermissionMode: z
    .enum(MODES)
    .optional()
    .describe(`The loosest mode, in the order ${MODES.map((mode) => `\`${mode}\``).join(', ')}.`),
  requireSandbox: z
    .boolean()
    .optional()
    .describe(
      'If true, nothing leaves the sandbox, and `--no-sandbox`, `--trust`, `--plugin-dir` and `--mcp-config` are refused.',
    ),
});

export const settingsSchema = z.strictObject({
  model: z.string().min(1).default('claude-opus-5-6').describe('The model of a session that names none.'),
  cheapModel: z
    .string()
    .min(1)
    .default('claude-haiku-5-5')
    .describe('The model for summaries, labels, the judge, the classifier and Explore.'),
  maxBudgetUsd: budgetSchema
    .default(50)
    .describe("A session's budget in dollars, or `none`. A batch gets at least as much."),
  maxBudgetUsdPerItem: z.number().nonnegative().default(5).describe("A batch's budget for each item."),
  verifyTimeoutMinutes: z
    .number()
    .positive()
    .default(60)
    .describe('The timeout of `--verify`, and of each command of a job.'),
  streamStallSeconds: z
    .number()
    .positive()
    .max(3600)
    .default(300)
    .describe('An answer that is silent for this long is requested again.'),
  outageMinutes: z
    .number()
    .nonnegative()
    .default(90)
    .describe('A model call that keeps failing for this long ends the session.'),
  cacheRefreshSeconds: z
    .number()
    .nonnegative()
    .lt(300)
    .default(270)
    .describe('Unless it is 0, a session that waits this long moves its context to the one-hour cache.'),
  passEnv: passEnvSchema.optional().describe("The secret variables that every session's commands get."),
  checkpoints: z.boolean().default(true).describe('Whether to snapshot the workspace, for `diff` and `rewind`.'),
  toolModules: z
    .array(z.string().min(1))
    .default([])
    .describe('Files of custom tools, relative to `LONGHAUL_HOME`, which a worker loads as it starts.'),
  models: z
    .record(z.string(), modelOverrideSchema)
    .default({})
    .describe('Overrides, by model id, what Longhaul has built in or learns from the Models API.'),
  agents: z
    .strictObject({
      maxDepth: z.int().nonnegative().default(3).describe('Levels of subagents.'),
      maxCount: z.int().nonnegative().max(2000).default(200).describe('Subagents in one run.'),
      maxToolCalls: z.int().positive().default(1000).describe('Tool calls for each subagent.'),
    })
    .prefault({}),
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
