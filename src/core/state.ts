import { NO_SPEND, type Spend } from './spend';

/** The id of a transcript entry. It stands for the whole conversation up to there. */
export type Head = string;

/** Why the loop goes on. The reason also says what the next iteration does. */
export type Continue =
  | { readonly reason: 'max_output_tokens_recovery' | 'token_budget_continuation'; readonly attempt: number }
  | { readonly reason: 'awaiting_children'; readonly children: readonly string[] }
  | { readonly reason: PlainContinue };

type PlainContinue =
  | 'start'
  | 'next_turn'
  // The context
  | 'context_full'
  | 'compacted'
  | 'compaction_failed'
  | 'collapse_drain_retry'
  | 'reactive_compact_retry'
  // An answer that could not be used
  | 'max_output_tokens_escalate'
  | 'model_fallback'
  | 'request_repaired'
  | 'answer_discarded'
  | 'pause_turn'
  // The model has finished, or should have
  | 'final_check'
  | 'verification_retry'
  | 'stop_hook_blocking'
  | 'judge_objection'
  | 'todo_reminder'
  | 'failure_reminder'
  | 'stuck_nudge'
  // News from outside
  | 'awaiting_user'
  | 'user_message'
  | 'task_notification'
  | 'interrupted';

export type TerminalReason =
  | 'completed'
  | 'max_turns'
  | 'max_budget'
  | 'deadline'
  | 'prompt_too_long'
  | 'max_output_tokens'
  | 'stop_hook_prevented'
  | 'verification_failed'
  | 'stuck'
  | 'refusal'
  | 'model_error'
  | 'cancelled';

export type Terminal =
  | { readonly reason: 'completed'; readonly terminal: true }
  | { readonly reason: Exclude<TerminalReason, 'completed'>; readonly terminal: true; readonly why: string };

export type Transition = Continue | Terminal;

export type TransitionCounts = Partial<Record<Transition['reason'], number>>;

/** The counters as they are at the start, and again whenever the user speaks. */
export const FRESH = {
  /** What has been tried since the last normal turn, which is one whose tools ran. */
  recovery: { hasDrained: false, hasCompactedReactively: false, isEscalated: false, truncations: 0, discards: 0 },
  /** How often the model was sent back to work. */
  finishing: {
    wasRemindedOfTodos: false,
    wasRemindedOfFailure: false,
    failedChecks: 0,
    hookBlocks: 0,
    judgeObjections: 0,
    /** The session's output tokens at each prompt to go on towards the token target, the latest three. */
    outputAtContinuations: [] as readonly number[],
  },
  /** The fingerprints of the latest rounds, and how many rounds in a row were among them. */
  repetition: { seen: [] as readonly string[], repeats: 0 },
};

type ResetByUser = { readonly [Name in keyof typeof FRESH]: Readonly<(typeof FRESH)[Name]> };

/** All that the workflow remembers between turns. It is replaced whole, never changed. */
export interface State extends ResetByUser {
  readonly head: Head;
  /** Answers from the model that were acted on. Nothing resets it. */
  readonly turns: number;
  /** Iterations of the loop. It keys each model call, so that a retry finds the answer that was already paid for. */
  readonly step: number;
  readonly toolCalls: number;
  readonly spend: Spend;
  readonly compaction: {
    /** Summaries that failed in a row. */
    readonly failures: number;
    /** How often in a row the window was full again straight after an autocompact. */
    readonly refills: number;
    readonly lastAutocompactTurn?: number;
  };
  /** How the last iteration ended. */
  readonly transition: Transition;
  readonly recent: readonly Transition['reason'][];
  readonly counts: TransitionCounts;
}

export function initialState(head: Head): State {
  return {
    ...FRESH,
    head,
    turns: 0,
    step: 0,
    toolCalls: 0,
    spend: NO_SPEND,
    compaction: { failures: 0, refills: 0 },
    transition: { reason: 'start' },
    recent: [],
    counts: {},
  };
}

export function isTerminal(transition: Transition): transition is Terminal {
  return 'terminal' in transition;
}

/** A transition, with the counters that it changes. Whatever it leaves out is kept. */
export type StateChange = Pick<State, 'transition'> & Partial<ResetByUser & Pick<State, 'compaction'>>;

export function goOn(reason: PlainContinue, counters?: Omit<StateChange, 'transition'>): StateChange {
  return { ...counters, transition: { reason } };
}

export function stop(reason: Exclude<TerminalReason, 'completed'>, why: string): StateChange {
  return { transition: { reason, terminal: true, why } };
}
