import type { Mode } from '../../core/session-api';
import type { SessionOptions } from '../../core/session-input';
import type { SettingsScope } from '../../platform/configuration/layer';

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
  /** The type of subagent that carries it out, if the session does not. */
  readonly runsIn?: string;
}

export interface AgentFile extends Definition {
  /** Names and patterns, as in rules. Left out: all of its parent's. */
  readonly tools?: readonly string[];
  readonly effort?: SessionOptions['effort'];
  readonly permissionMode?: Mode;
  readonly maxTurns?: number;
  readonly maxToolCalls?: number;
  /** Loaded from its start. */
  readonly skills: readonly string[];
  /** As in a settings file. */
  readonly hooks?: unknown;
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
