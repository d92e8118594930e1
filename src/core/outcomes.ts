import type { CompactionLayer } from './context-plan';
import type { CacheLifetime, Spend } from './spend';
import type { Head } from './state';
import type { CallFacts, CallReport } from './tool-calls';

interface StepResult {
  /** Where the conversation stands now. */
  readonly head: Head;
  /** What this step cost, failed attempts included. */
  readonly spend: Spend;
}

export interface ToolCalls extends StepResult {
  readonly kind: 'tool_calls';
  readonly cache?: CacheLifetime;
  readonly preview: string;
  readonly calls: readonly CallFacts[];
  /** The window is nearly due for a collapse, whose summaries could be written meanwhile. */
  readonly shouldStage: boolean;
  /** The round is to get a label once its calls have run. */
  readonly shouldLabel?: boolean;
}

/** The model answered without a call. */
export interface Finished extends StepResult {
  readonly kind: 'finished';
  readonly cache?: CacheLifetime;
  readonly preview: string;
  readonly todos: 'none' | 'open' | 'done';
  /** A background task has ended, and the model does not know yet. */
  readonly hasNews: boolean;
  /** The ids of the children whose end the model has not been told of. */
  readonly children?: readonly string[];
  /** A call of its last round failed, and it has neither made another nor said so. */
  readonly hasIgnoredFailure?: boolean;
  readonly needsCheck: boolean;
}

/** A model call that gave nothing to act on. Transient faults are not here: they are retried. */
export type NoAnswer = StepResult &
  (
    | { readonly kind: 'truncated'; readonly canEscalate?: boolean }
    /** Nothing was sent, because the context is due for compaction. */
    | { readonly kind: 'context_full' }
    /** Nothing was sent, because the context is too full and no layer can help. */
    | { readonly kind: 'no_room'; readonly why: string }
    | { readonly kind: 'overflowed' | 'discarded' | 'refused' | 'failed'; readonly why: string }
    | { readonly kind: 'fell_back' | 'repaired' | 'paused' | 'abandoned' }
  );

export type ModelOutcome = ToolCalls | Finished | NoAnswer;

export interface Compacted extends StepResult {
  readonly kind: 'compacted';
  readonly layers: readonly CompactionLayer[];
  readonly freedTokens: number;
  /** What took up the window, in words. */
  readonly filler: string;
  /** Why a summary could not be had. */
  readonly failure?: string;
}

/** The final check. The model has been told of an objection in full, unless it is that the judge gave no verdict. */
export interface Checked extends StepResult {
  readonly kind: 'checked';
  readonly objection?: { readonly by: 'check' | 'hook' | 'hook_stop' | 'judge' | 'no_verdict'; readonly why: string };
}

/** The check has run before any work. */
export interface BaselineTaken {
  readonly kind: 'baseline_taken';
  /** Why no work could pass it. */
  readonly refusal?: string;
}

interface ToolsRan extends StepResult {
  readonly kind: 'tools_ran';
  readonly reports: readonly CallReport[];
}

/** The account refused a request. Nothing was recorded of that, so the same work can be tried again as it is. */
export interface AccountRefusal {
  readonly kind: 'account_refused';
  readonly why: string;
  /** Made at a step so far. */
  readonly attempts?: number;
}

export function isAccountRefusal(result: object): result is AccountRefusal {
  return 'kind' in result && result.kind === 'account_refused';
}

/** What one iteration of the loop came to. */
export type Outcome = ToolsRan | Finished | NoAnswer | Compacted | Checked;
