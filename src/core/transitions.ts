import { afterCheck, afterFinish, awaitUserIfOpen } from './finishing';
import { limitReached, type LoopConditions } from './limits';
import type { Outcome } from './outcomes';
import { afterCompaction, afterNoAnswer } from './recovery';
import { addSpend } from './spend';
import { FRESH, goOn, isTerminal, type StateChange, type State, stop } from './state';
import type { CallReport } from './tool-calls';

const RECENT_TRANSITIONS = 10;
const TURNS: ReadonlySet<Outcome['kind']> = new Set(['tools_ran', 'finished']);

/** The longest cycle of rounds that is noticed. */
const REMEMBERED_ROUNDS = 6;
const NUDGE_AT_REPEATS = 3;
const STUCK_AT_REPEATS = 7;
const FINGERPRINT_CHARS = 400;

/** The state machine: from a state and what its iteration came to, the next state, which names its transition. */
export function advance(before: State, outcome: Outcome, conditions: LoopConditions): State {
  const state: State = {
    ...before,
    head: outcome.head,
    step: before.step + 1,
    turns: before.turns + (TURNS.has(outcome.kind) ? 1 : 0),
    toolCalls: before.toolCalls + (outcome.kind === 'tools_ran' ? outcome.reports.length : 0),
    spend: addSpend(before.spend, outcome.spend),
  };
  // What is done while the session is idle only makes its context ready, and is no reason to ask the model.
  if (before.transition.reason === 'awaiting_user') return { ...state, ...afterIdleWork(state, outcome) };
  const move = awaitUserIfOpen(state, moveAfter(state, outcome, conditions), conditions);
  const limit = isTerminal(move.transition) ? undefined : limitReached({ ...state, ...move }, conditions);
  return enter(state, limit ?? move);
}

function moveAfter(state: State, outcome: Outcome, conditions: LoopConditions): StateChange {
  switch (outcome.kind) {
    case 'tools_ran':
      return afterRound(state, outcome.reports, conditions);
    case 'finished':
      return afterFinish(state, outcome, conditions);
    case 'checked':
      return afterCheck(state, outcome, conditions);
    case 'compacted':
      return afterCompaction(state, outcome);
    default:
      return afterNoAnswer(state, outcome);
  }
}

/** A normal turn. It ends any recovery, and is a repeat if its calls and their results were all seen just before. */
function afterRound(
  { repetition }: State,
  reports: readonly CallReport[],
  { hasMessages }: LoopConditions,
): StateChange {
  const hookStop = reports.find((report) => report.stop !== undefined)?.stop;
  if (hookStop !== undefined) return stop('stop_hook_prevented', `A hook ended the session: ${hookStop}`);
  if (hasMessages) return goOn('next_turn', FRESH);
  const fingerprints = new Set(reports.map((report) => report.fingerprint));
  const fingerprint = [...fingerprints].toSorted().join('').slice(0, FINGERPRINT_CHARS);
  const repeats = repetition.seen.includes(fingerprint) ? repetition.repeats + 1 : 0;
  if (repeats >= STUCK_AT_REPEATS) {
    return stop('stuck', `For ${repeats} turns the model repeated calls whose results did not change.`);
  }
  const seen = [...repetition.seen, fingerprint].slice(-REMEMBERED_ROUNDS);
  const reason = repeats === NUDGE_AT_REPEATS ? 'stuck_nudge' : 'next_turn';
  return goOn(reason, { recovery: FRESH.recovery, repetition: { seen, repeats } });
}

function afterIdleWork(state: State, outcome: Outcome): StateChange {
  return { ...(outcome.kind === 'compacted' && afterCompaction(state, outcome)), ...goOn('awaiting_user') };
}

/** The user has spoken between two iterations, where no transition would see it. A recovery goes on as it was. */
export function resetAfterMessage(state: State): State {
  return { ...state, finishing: FRESH.finishing, repetition: FRESH.repetition };
}

/** A message arrived while the session was closing, so it has not completed after all. */
export function reopen(state: State): State {
  const { completed: _, ...counts } = state.counts;
  return enter({ ...state, counts, recent: state.recent.slice(0, -1) }, goOn('user_message', FRESH));
}

export function enter(state: State, move: StateChange): State {
  const { reason } = move.transition;
  return {
    ...state,
    ...move,
    recent: [...state.recent, reason].slice(-RECENT_TRANSITIONS),
    counts: { ...state.counts, [reason]: (state.counts[reason] ?? 0) + 1 },
  };
}
