import { capOf, limitReached, type LoopConditions } from './limits';
import type { Checked, Finished } from './outcomes';
import { FRESH, goOn, type StateChange, type State, stop } from './state';
import { plural } from './text';

export const DEFAULT_VERIFY_ATTEMPTS = 5;
const MAX_HOOK_BLOCKS = 8;
const MAX_JUDGE_OBJECTIONS = 2;
/** The share of the token target that counts as reaching it. */
const NEAR_TARGET = 0.9;
/** Two prompts to go on that each yield less than this show that there is nothing more to do. */
const MEAGRE_TOKENS = 500;

const COMPLETED: StateChange = { transition: { reason: 'completed', terminal: true } };

/** The model says that it has finished. That is only the start of being done. */
export function afterFinish(state: State, answer: Finished, conditions: LoopConditions): StateChange {
  if (conditions.hasMessages) return goOn('user_message', FRESH);
  // Finishing would cancel them.
  if (answer.children?.length) return { transition: { reason: 'awaiting_children', children: answer.children } };
  // A prompt that cannot be answered would turn finished work into a failure.
  const prompt = limitReached(state, conditions) ? undefined : promptToGoOn(state, answer, conditions);
  // The flags against overflow stay, or compacting and being sent back could alternate for ever.
  const recovery = { ...state.recovery, isEscalated: false, truncations: 0, discards: 0 };
  return { recovery, ...(prompt ?? (answer.needsCheck ? goOn('final_check') : COMPLETED)) };
}

export function afterCheck(state: State, { objection }: Checked, conditions: LoopConditions): StateChange {
  const { finishing } = state;
  if (conditions.hasMessages && objection?.by !== 'hook_stop') return goOn('user_message', FRESH);
  switch (objection?.by) {
    case undefined:
      return COMPLETED;
    case 'hook_stop':
      return stop('stop_hook_prevented', objection.why);
    case 'hook':
      return finishing.hookBlocks < MAX_HOOK_BLOCKS
        ? goOn('stop_hook_blocking', { finishing: { ...finishing, hookBlocks: finishing.hookBlocks + 1 } })
        : stop('stop_hook_prevented', `The agent was sent back ${MAX_HOOK_BLOCKS} times. ${objection.why}`);
    case 'judge':
      return finishing.judgeObjections < MAX_JUDGE_OBJECTIONS
        ? goOn('judge_objection', { finishing: { ...finishing, judgeObjections: finishing.judgeObjections + 1 } })
        : stop('verification_failed', `The judge failed the work ${MAX_JUDGE_OBJECTIONS + 1} times. ${objection.why}`);
    case 'no_verdict': {
      const isSpent = state.spend.costUsd >= capOf(conditions.limits);
      return stop(isSpent ? 'max_budget' : 'verification_failed', objection.why);
    }
    case 'check': {
      const failedChecks = finishing.failedChecks + 1;
      return failedChecks < (conditions.limits.verifyAttempts ?? DEFAULT_VERIFY_ATTEMPTS)
        ? goOn('verification_retry', { finishing: { ...finishing, failedChecks } })
        : stop('verification_failed', `The check failed ${plural(failedChecks, 'time')}. ${objection.why}`);
    }
  }
}

/** A session that was told to stay open completes only once the user has nothing more to say. */
export function awaitUserIfOpen(state: State, move: StateChange, conditions: LoopConditions): StateChange {
  const staysOpen = move.transition.reason === 'completed' && Boolean(conditions.limits.idleTimeoutMs);
  const open = { ...move, ...goOn('awaiting_user') };
  return staysOpen && !limitReached({ ...state, ...open }, conditions) ? open : move;
}

/** The wait for the user is over. The work was done and checked before it began, so only a cancellation undoes that. */
export function afterIdle({ hasMessages, isCancelled }: LoopConditions): StateChange {
  if (isCancelled) return stop('cancelled', 'The session was cancelled.');
  return hasMessages ? goOn('user_message', FRESH) : COMPLETED;
}

function promptToGoOn(state: State, answer: Finished, { limits }: LoopConditions): StateChange | undefined {
  const { todos, hasNews, hasIgnoredFailure } = answer;
  const { finishing, spend, counts } = state;
  if (hasNews) return goOn('task_notification');
  if (hasIgnoredFailure && !finishing.wasRemindedOfFailure) {
    return goOn('failure_reminder', { finishing: { ...finishing, wasRemindedOfFailure: true } });
  }
  if (todos === 'open' && !finishing.wasRemindedOfTodos) {
    return goOn('todo_reminder', { finishing: { ...finishing, wasRemindedOfTodos: true } });
  }

  const output = spend.usage.output_tokens;
  const outputAtContinuations = [...finishing.outputAtContinuations, output].slice(-3);
  const [first = 0, second = Infinity, third = Infinity] = outputAtContinuations;
  const hasDiminished = second - first < MEAGRE_TOKENS && third - second < MEAGRE_TOKENS;
  if (todos === 'done' || hasDiminished || output >= (limits.tokenTarget ?? 0) * NEAR_TARGET) return undefined;
  return {
    transition: { reason: 'token_budget_continuation', attempt: (counts.token_budget_continuation ?? 0) + 1 },
    finishing: { ...finishing, outputAtContinuations },
  };
}
