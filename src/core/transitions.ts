import { afterCheck, afterFinish, unlessStayingOpen } from './finishing';
import { limitReached, type Outside } from './limits';
import type { Outcome } from './outcomes';
import { afterCompaction, afterSetback } from './recovery';
import { afterRound } from './repetition';
import { addSpend } from './spend';
import { FRESH, goOn, isTerminal, type Move, type State } from './state';

const RECENT_TRANSITIONS = 10;
const TURNS: ReadonlySet<Outcome['kind']> = new Set(['tools_ran', 'finished']);

/** The state machine: from a state and what its iteration came to, the next state, which names its transition. */
export function advance(before: State, outcome: Outcome, outside: Outside): State {
  const state: State = {
    ...before,
    head: outcome.head,
    step: before.step + 1,
    turns: before.turns + (TURNS.has(outcome.kind) ? 1 : 0),
    toolCalls: before.toolCalls + (outcome.kind === 'tools_ran' ? outcome.reports.length : 0),
    spend: addSpend(before.spend, outcome.spend),
  };
  // What is done while the session is idle only makes its context ready, and is no reason to ask the model.
  if (before.transition.reason === 'awaiting_user') return { ...state, ...afterChore(state, outcome) };
  const move = unlessStayingOpen(state, moveAfter(state, outcome, outside), outside);
  const limit = isTerminal(move.transition) ? undefined : limitReached({ ...state, ...move }, outside);
  return enter(state, limit ?? move);
}

function moveAfter(state: State, outcome: Outcome, outside: Outside): Move {
  switch (outcome.kind) {
    case 'tools_ran':
      return afterRound(state, outcome.reports, outside);
    case 'finished':
      return afterFinish(state, outcome, outside);
    case 'checked':
      return afterCheck(state, outcome, outside);
    case 'compacted':
      return afterCompaction(state, outcome);
    default:
      return afterSetback(state, outcome);
  }
}

function afterChore(state: State, outcome: Outcome): Move {
  return { ...(outcome.kind === 'compacted' && afterCompaction(state, outcome)), ...goOn('awaiting_user') };
}

/** The user has spoken between two iterations, where no transition would see it. A recovery goes on as it was. */
export function hear(state: State): State {
  return { ...state, finishing: FRESH.finishing, repetition: FRESH.repetition };
}

/** A message arrived while the session was closing, so it has not completed after all. */
export function reopen(state: State): State {
  const { completed: _, ...counts } = state.counts;
  const before = { ...state, counts, recent: state.recent.slice(0, -1) };
  return enter(before, { ...FRESH, transition: { reason: 'user_message' } });
}

export function enter(state: State, move: Move): State {
  const { reason } = move.transition;
  return {
    ...state,
    ...move,
    recent: [...state.recent, reason].slice(-RECENT_TRANSITIONS),
    counts: { ...state.counts, [reason]: (state.counts[reason] ?? 0) + 1 },
  };
}
