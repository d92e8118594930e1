import type Anthropic from '@anthropic-ai/sdk';
import type { CompactionLayer } from '../../core/context-plan';
import type { CatalogRef, Effect, ToolState } from '../../core/effects';
import type { Budget } from '../../core/limits';
import type { CallRef, Position } from '../../core/ports';
import type { PermissionDenial } from '../../core/session-api';
import type { SessionOptions } from '../../core/session-input';
import type { Spend } from '../../core/spend';
import type { CallStatus } from '../../core/tool-calls';
import type { AgentFile, ConfigLocations } from '../../engines/extensions/definitions';
import type { Hook } from '../../engines/hooks/hook';
import type { McpServer } from '../../engines/mcp/config';
import type { Answer } from '../../engines/model/model';
import type { ModelProfile } from '../../engines/model/profiles';
import type { Policy } from '../../engines/permissions/policy';
import type { FrozenLayer } from '../../platform/configuration/layer';
import type { Media } from '../../platform/files/media';
import type { Sandbox } from '../../platform/sandbox/sandbox';
import type { Settings } from '../settings/settings';

/** A session's place in its tree. */
export interface Lineage {
  /** The session or batch that the user started. Approvals are shown there. */
  readonly rootId: string;
  readonly rootRunId: string;
  /** The user's own folder, even where the session works in a worktree. */
  readonly projectRoot: string;
  readonly depth: number;
  /** Set for a subagent. */
  readonly agentType?: string;
  /** The call that started it, or that started its batch. */
  readonly caller?: { readonly sessionId: string; readonly runId: string; readonly toolUseId?: string };
  /** The head from which it was forked. Its siblings begin with the same request. */
  readonly forkedAt?: string;
}

/** What is fixed when a session starts, so that neither an upgrade nor an edited file can change it underfoot. */
export interface SessionSetup {
  readonly runId: string;
  /** The queue of the host that has `root`. */
  readonly host?: string;
  readonly root: string;
  readonly system: { readonly shared: string; readonly session: string };
  readonly tools: Anthropic.Tool[];
  /** The tools that it was given but is not shown, since no call of them could succeed. One that comes anyway is told why. */
  readonly unusableTools?: readonly string[];
  readonly model: ModelProfile;
  readonly fallbackModel?: ModelProfile;
  readonly cheapModel: ModelProfile;
  readonly options: SessionOptions;
  readonly settings: Settings;
  /** What the run began with. Unset for a child, which spends its parent's. */
  readonly maxBudgetUsd?: Budget;
  readonly environmentId?: string;
  /** The secret variables that its commands get. */
  readonly passEnv?: readonly string[];
  readonly lineage: Lineage;
  readonly layers: readonly FrozenLayer[];
  readonly policy: Policy;
  readonly hooks: readonly Hook[];
  readonly sandbox?: Sandbox;
  readonly places: ConfigLocations;
  /** As it was at the start. The tools' state has the current one. */
  readonly catalog?: CatalogRef;
  readonly agent?: AgentFile;
  /** The `tools` of its own agent file and of its ancestors'. A tool must be on every one. */
  readonly allowlists: readonly (readonly string[])[];
  readonly mcpServers: readonly McpServer[];
  /** What SessionStart hooks set for later commands. */
  readonly variables?: Readonly<Record<string, string>>;
}

/** A call's result, as the journal and the transcript keep it. */
export interface CallResult {
  readonly toolUseId: string;
  readonly status: CallStatus;
  readonly text: string;
  readonly media?: readonly Media[];
  /** Release 0.1.0 stored this in place of `media`. */
  readonly image?: Anthropic.Base64ImageSource;
  /** The deferred tools that it loads. */
  readonly tools?: readonly Anthropic.Tool[];
  /** Follows the round's results, as parts of its own. */
  readonly prose?: readonly NewText[];
  readonly effects: readonly Effect[];
  /** How the tool can undo the call, in words for the user. */
  readonly compensation?: string;
  /** Why a hook wants the session to end. */
  readonly stop?: string;
  /** For the user: why the call was denied, and what would allow it. */
  readonly denial?: string;
  /** Whether the denial is the user's own. */
  readonly isUsersDenial?: boolean;
}

/** An answer together with the results of its calls. They are one value, so nothing can come between them. */
export interface Round {
  readonly kind: 'round';
  /** The id of the answer's entry. */
  readonly id: string;
  readonly turn: number;
  readonly content: readonly Anthropic.ContentBlockParam[];
  /** Empty until the round has been settled. */
  readonly results: readonly CallResult[];
  /** Its long results have been replaced by pointers. */
  readonly isCleared?: boolean;
}

/**
 * The user's words, or Longhaul's. A compaction replaces the `briefing` and the `marker` that the last one left. It
 * keeps the last `standing` part on each topic, and each `skill` of the current user turn.
 */
export interface TextPart {
  readonly kind: 'user' | 'note' | 'summary' | 'briefing' | 'marker' | 'standing' | 'skill';
  readonly topic?: string;
  /** The turn that it follows. */
  readonly turn: number;
  readonly text: string;
  /** Of a message that also quotes others: the part that speaks for the user. */
  readonly usersWords?: string;
  /** Of a file that the user attached. */
  readonly media?: readonly Media[];
}

export type NewText = Omit<TextPart, 'turn'>;

export type Part = TextPart | Round;

/** Turns an estimate into the API's own count: `estimate * density + offset`. */
export interface Calibration {
  readonly density: number;
  readonly offset: number;
}

/** All that a conversation amounts to, so that loading one never reads past the start of its epoch. */
export interface ContextSnapshot {
  readonly setup: SessionSetup;
  readonly turns: number;
  readonly parts: readonly Part[];
  readonly gauge: Calibration;
  /** The rounds up to which the last two microcompacts cleared. What comes before them is still in the cache. */
  readonly settledAt: readonly string[];
  /** The last few turns that found the context gone from the prompt cache. */
  readonly cacheLapses?: readonly number[];
  readonly toolState: Omit<ToolState, 'knownFiles'> & { readonly knownFiles: readonly [string, string][] };
  readonly denials: readonly PermissionDenial[];
  /** A call has succeeded since the last of `denials`. */
  readonly hasWorkedSinceDenial?: boolean;
}

export interface AppliedLayer {
  readonly layer: CompactionLayer;
  readonly freedTokens: number;
  readonly turns: readonly number[];
  /** The calls whose results were cleared. */
  readonly cleared?: readonly string[];
}

/** Why an epoch began. */
export type EpochCause =
  | { readonly cause: 'start'; readonly from?: Position }
  | { readonly cause: 'fallback' | 'repair' | 'overflow'; readonly why: string; readonly spend: Spend }
  | {
      readonly cause: 'compaction';
      readonly applied: readonly AppliedLayer[];
      readonly filler: string;
      readonly failure?: string;
    };

export type EpochEntry<C extends EpochCause = EpochCause> = {
  readonly kind: 'epoch';
  readonly change: C;
  readonly snapshot: ContextSnapshot;
};

export interface AnswerEntry {
  readonly kind: 'answer';
  readonly answer: Answer;
  readonly attempt: number;
}

export interface TurnInput {
  readonly prose: readonly NewText[];
  readonly effects: readonly Effect[];
}

/** What the model is told between two answers. */
export interface InputEntry extends TurnInput {
  readonly kind: 'input';
  readonly results: readonly CallResult[];
}

export type Entry = EpochEntry | AnswerEntry | InputEntry;

export type ToolUse = Pick<Anthropic.ToolUseBlockParam, 'id' | 'name' | 'input'>;

/** The outcome of a compensation that worked. Any other says what went wrong. */
export const COMPENSATED = 'Done.';

export interface Undoable {
  readonly call: CallRef;
  readonly description: string;
}

/** Of the calls in `answer`, those whose results in `entry` say how to undo them. */
export function undoableIn(entry: Entry, answer: Position): Undoable[] {
  return (entry.kind === 'input' ? entry.results : []).flatMap(({ toolUseId, compensation }) =>
    compensation === undefined ? [] : { call: { ...answer, toolUseId }, description: compensation },
  );
}
