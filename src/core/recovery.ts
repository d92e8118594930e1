import type { Compacted, NoAnswer } from './outcomes';
import { goOn, type StateChange, type State, stop } from './state';

const MAX_TRUNCATIONS = 3;
/** It bounds pauses. `callModel` gives up on unusable answers sooner, but the histories of 0.1.0 reach this with those too. */
const MAX_DISCARDS = 3;
/** After this many failures in a row, no summary is asked for unless the user or an overflow demands one. */
export const MAX_SUMMARY_FAILURES = 3;
const REFILL_TURNS = 2;
const MAX_REFILLS = 3;

/** The next thing to try when a model call gave nothing to act on. The user hears of it only when none is left. */
export function afterNoAnswer(state: State, noAnswer: NoAnswer): StateChange {
  const { recovery } = state;
  const retry = { recovery: { ...recovery, discards: recovery.discards + 1 } };
  const mayRetry = recovery.discards < MAX_DISCARDS;
  switch (noAnswer.kind) {
    case 'context_full':
      return goOn('context_full');
    case 'no_room':
      return stop('prompt_too_long', noAnswer.why);
    case 'overflowed':
      return afterOverflow(state, noAnswer.why);
    case 'truncated':
      return afterTruncation(state, noAnswer.canEscalate ?? false);
    case 'fell_back':
      return goOn('model_fallback');
    case 'repaired':
      return goOn('request_repaired');
    case 'paused':
      return mayRetry ? goOn('pause_turn', retry) : stop('model_error', 'The API kept pausing the same answer.');
    case 'discarded':
      return mayRetry ? goOn('answer_discarded', retry) : stop('model_error', noAnswer.why);
    case 'refused':
      return stop('refusal', noAnswer.why);
    case 'failed':
      return stop('model_error', noAnswer.why);
    case 'abandoned':
      return afterInterruption(state);
  }
}

export function afterCompaction(state: State, { layers, filler, failure }: Compacted): StateChange {
  const { turns, compaction, transition } = state;
  const isSummarised = layers.includes('collapse') || layers.includes('autocompact');
  const failures = failure ? compaction.failures + 1 : isSummarised ? 0 : compaction.failures;
  const counted = { compaction: { ...compaction, failures } };

  const wasOverflow = transition.reason === 'collapse_drain_retry' || transition.reason === 'reactive_compact_retry';
  if (wasOverflow && layers.length === 0) {
    const why = `The API finds the prompt too long, and compaction freed nothing. ${failure ?? ''} ${filler}`;
    return { ...counted, ...afterOverflow(state, why.replace('  ', ' ')) };
  }
  // Nothing has changed, not even what the next try may use, so it would be asked for again without end.
  if (transition.reason === 'context_full' && layers.length === 0 && (!failure || failures > MAX_SUMMARY_FAILURES)) {
    const why = `The context is due for compaction, which frees nothing. ${filler}`;
    return { ...counted, ...stop('prompt_too_long', why) };
  }
  if (transition.reason !== 'context_full' || !layers.includes('autocompact')) {
    return goOn(failure ? 'compaction_failed' : 'compacted', counted);
  }

  const isRefill = turns - (compaction.lastAutocompactTurn ?? -Infinity) <= REFILL_TURNS;
  const refills = isRefill ? compaction.refills + 1 : 0;
  return refills < MAX_REFILLS
    ? goOn('compacted', { compaction: { failures, refills, lastAutocompactTurn: turns } })
    : stop('prompt_too_long', `The window was full again straight after each of ${refills} compactions. ${filler}`);
}

/** A compaction that was interrupted has not been tried. */
function afterInterruption({ recovery, transition: { reason } }: State): StateChange {
  const hasDrained = recovery.hasDrained && reason !== 'collapse_drain_retry';
  const hasCompactedReactively = recovery.hasCompactedReactively && reason !== 'reactive_compact_retry';
  return goOn('interrupted', { recovery: { ...recovery, hasDrained, hasCompactedReactively } });
}

function afterOverflow({ recovery }: State, why: string): StateChange {
  if (!recovery.hasDrained) return goOn('collapse_drain_retry', { recovery: { ...recovery, hasDrained: true } });
  if (recovery.hasCompactedReactively) return stop('prompt_too_long', why);
  return goOn('reactive_compact_retry', { recovery: { ...recovery, hasCompactedReactively: true } });
}

function afterTruncation({ recovery }: State, canEscalate: boolean): StateChange {
  if (canEscalate && !recovery.isEscalated) {
    return goOn('max_output_tokens_escalate', { recovery: { ...recovery, isEscalated: true } });
  }
  const attempt = recovery.truncations + 1;
  return attempt <= MAX_TRUNCATIONS
    ? { transition: { reason: 'max_output_tokens_recovery', attempt }, recovery: { ...recovery, truncations: attempt } }
    : stop('max_output_tokens', `The output limit cut off ${attempt} answers in a row. None of their calls was run.`);
}
