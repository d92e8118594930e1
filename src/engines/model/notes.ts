import type { Transition } from '../../core/state';

export const GO_ON = 'Go on.';

const NOTES: Partial<Record<Transition['reason'], string>> = {
  max_output_tokens_recovery:
    'Your last answer hit the output limit, and none of its calls was run. If it was text, go on from the very character where it stopped. If it was a call, do the work in smaller pieces: write the start of a file, then add to it with Edit.',
  pause_turn: 'Your last answer was paused, and none of its calls was run. Go on.',
  token_budget_continuation:
    'The user gave this task much more room than you have used. Look for what is still undone or unchecked, and do it. Either way, end with your whole final answer again.',
  todo_reminder:
    'Your todo list still has unfinished steps. Do them now, or update the list and say why they are left. Then give your final answer again.',
  stuck_nudge:
    'You have made the same calls several times and got the same results. More of them will end the session. Work out why, and try something else.',
  interrupted: 'The user interrupted you here.',
};

/** What the model is told about the transition that leads to its next turn. */
export function noteFor({ reason }: Transition): string | undefined {
  return NOTES[reason];
}
