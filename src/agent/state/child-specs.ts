import type { ToolState } from '../../core/effects';
import type { Denial } from '../../core/item-record';
import type { Position } from '../../core/ports';
import type { SessionOptions } from '../../core/session-input';
import type { TerminalReason } from '../../core/state';
import type { AgentFile } from '../../engines/extensions/definitions';
import type { InheritedTools } from '../../platform/registries/discovery';
import type { SessionSetup } from './entries';

/** What a child's rights are worked out from. */
export interface ParentRights extends Pick<
  SessionSetup,
  'root' | 'layers' | 'policy' | 'settings' | 'environmentId' | 'passEnv'
> {
  readonly mode: ToolState['mode'];
  readonly isSandboxed: boolean;
  /** That of the parent's sandbox. */
  readonly scratch?: string;
  readonly toolConfig?: InheritedTools;
}

export type InheritedConfig = ParentRights &
  InheritedState &
  Pick<SessionSetup, 'variables' | 'lineage' | 'places' | 'allowlists' | 'mcpServers'>;

type InheritedState = Pick<ToolState, 'mode' | 'catalog' | 'skills'>;

/** A child's task. It is stored with the child, so neither it nor the rights travel through history. */
export interface ChildSpec {
  readonly heritage: InheritedConfig;
  readonly root: string;
  readonly prompt?: string;
  /** The prompt without what it quotes from tools, models and other people. Unset if all of it speaks for the user. */
  readonly usersWords?: string;
  /** The part of the prompt that the user began with a slash command. */
  readonly command?: string;
  /** Told before the prompt, and not as the user's words: they grant nothing. */
  readonly notes?: readonly string[];
  readonly options: SessionOptions;
  readonly agent?: AgentFile;
  /** Under which its answer is cached. */
  readonly cacheKey?: string;
  /** The names of its tools. */
  readonly tools: readonly string[];
  /** A session whose conversation it continues. */
  readonly resume?: string;
  /** The answer that forked it. */
  readonly fork?: Position;
  /** The step of a batch's item that it works for. The batch then checks its work, on a clean tree. */
  readonly item?: { readonly batchId: string; readonly index: number; readonly seq: number };
  /** For an item that works in the user's folder: the snapshot of it from before the batch. */
  readonly originalTree?: string;
  /** Its changes since `base` come back as `branch`. */
  readonly isolation?: { readonly name: string; readonly base: string; readonly branch: string };
}

/** How a child ended. */
export interface Conclusion {
  readonly reason: TerminalReason;
  readonly text: string;
  readonly denial?: Denial;
}

export function inheritedConfigOf(setup: SessionSetup, { mode, catalog, skills }: InheritedState): InheritedConfig {
  const { root, layers, policy, settings, environmentId, passEnv, variables, sandbox } = setup;
  const { lineage, places, allowlists, mcpServers } = setup;
  const rights = { root, layers, policy, settings, environmentId, passEnv, mode };
  const confinement = {
    isSandboxed: sandbox !== undefined,
    scratch: sandbox?.scratch,
    toolConfig: sandbox?.toolConfig,
  };
  return { ...rights, ...confinement, variables, lineage, places, allowlists, mcpServers, catalog, skills };
}
