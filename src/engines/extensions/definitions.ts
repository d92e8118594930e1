import type { Mode } from '../../core/session-api';
import type { SessionOptions } from '../../core/session-input';
import type { SettingsLayer, SettingsScope } from '../../platform/configuration/layer';

/** Where instructions, skills and agents are looked for. */
export interface ConfigLocations {
  /** The workspace's real path. */
  readonly root: string;
  readonly userHome: string;
  readonly managedFolder: string;
  /** Whether the workspace is. */
  readonly isTrusted: boolean;
  /** Set if it was trusted, but these files have changed since. */
  readonly lapse?: { readonly files: readonly string[]; readonly concernsHooks: boolean };
  /** Digests of what the session's `trust` option was given for. */
  readonly trustedByFlag?: readonly TrustItem[];
  /** Only the managed folder is read. */
  readonly isBare: boolean;
  /** Settled when the session starts, so that no install or update changes them under it. */
  readonly plugins?: readonly Plugin[];
  /** For the user: the plugins, and the parts of plugins, that were skipped. */
  readonly pluginNotices?: readonly string[];
}

export const PLUGIN_MANIFEST = '.claude-plugin/plugin.json';

/** A folder that brings skills, commands, agents, hooks and MCP servers under one name. Its paths are absolute. */
export interface Plugin extends Pick<SettingsLayer, 'isTrusted' | 'hasTrustedHooks'> {
  readonly name: string;
  /** `name@marketplace`, as `enabledPlugins` has it. */
  readonly id: string;
  /** A real path. */
  readonly root: string;
  readonly version?: string;
  readonly scope: 'managed' | 'user';
  /** `CLAUDE_PLUGIN_ROOT` and the like. */
  readonly variables: Readonly<Record<string, string>>;
  readonly skills: readonly string[];
  readonly commands: readonly string[];
  readonly agents: readonly string[];
  readonly hooks: readonly PluginPart[];
  readonly mcpServers: readonly PluginPart[];
}

/** What one file of a plugin declares: hooks by event, or servers by name. */
export interface PluginPart {
  readonly source: string;
  readonly declared: Readonly<Record<string, unknown>>;
}

export interface Found<T> {
  readonly found: T[];
  /** For the user: what was skipped, and why. */
  readonly notices: string[];
}

/** What a skill and an agent have in common. All of it is plain JSON. */
export interface Definition {
  readonly name: string;
  /** By which the model chooses it. */
  readonly description: string;
  readonly body: string;
  readonly file: string;
  readonly scope: SettingsScope;
  /** If not, nothing in it runs a command or grants a right. */
  readonly isTrusted: boolean;
  /** Deny rules. */
  readonly disallowedTools: readonly string[];
  /** An id. Aliases have been resolved, and `inherit` is left out. */
  readonly model?: string;
  readonly effort?: SessionOptions['effort'];
  /** As in a settings file. */
  readonly hooks?: unknown;
  /** The one that brings it. Its name then begins with the plugin's and a colon. */
  readonly plugin?: Pick<Plugin, 'name' | 'variables'>;
}

/** What a plugin brings also goes by its bare name, if nothing else has that. */
export function named<T extends Pick<Definition, 'name' | 'plugin'>>(all: readonly T[], name: string): T | undefined {
  const bare = all.filter((one) => one.plugin && one.name === `${one.plugin.name}:${name}`);
  return all.find((one) => one.name === name) ?? (bare.length === 1 ? bare[0] : undefined);
}

/** A skill, or a command, which is a skill without a folder of its own. */
export interface Skill extends Definition {
  /** Holds its `references/` and `scripts/`. */
  readonly folder?: string;
  readonly argumentHint?: string;
  readonly argumentNames: readonly string[];
  readonly isForModel: boolean;
  readonly isForUser: boolean;
  /** Allow rules, for the user turn in which it is loaded. */
  readonly allowedTools: readonly string[];
  readonly requiredEnv: readonly string[];
  /** One of each list must be on the PATH. */
  readonly requiredPrograms?: readonly (readonly string[])[];
  /** Globs. The model hears of the skill only once it has read or written such a file. */
  readonly paths?: readonly string[];
  /** The type of subagent that carries it out, if the session does not. */
  readonly runsIn?: string;
}

export interface AgentFile extends Definition {
  /** Names and patterns, as in rules. Left out: all of its parent's. */
  readonly tools?: readonly string[];
  /** It may only lead a session, or only be delegated to. Left out: both. */
  readonly type?: 'main' | 'sub';
  readonly permissionMode?: Mode;
  readonly maxTurns?: number;
  readonly maxToolCalls?: number;
  /** Loaded from its start. */
  readonly skills: readonly string[];
  /** Servers of its own, as in .mcp.json. */
  readonly mcpServers?: Readonly<Record<string, unknown>>;
  readonly isBackground: boolean;
  readonly isIsolated: boolean;
  /** Comes before the user's prompt, if it is the main agent. */
  readonly initialPrompt?: string;
  /** How long an answer of its may be given again. */
  readonly cacheMs?: number;
}

export interface Instruction {
  readonly file: string;
  /** With what it imports. */
  readonly text: string;
}

/** One key of one file, or a script. */
export interface TrustItem {
  /** From the workspace. */
  readonly file: string;
  readonly key: string;
  readonly lines: readonly string[];
}
