// Says what state a batch is in, why, and what its user can do about it.
import type { BatchStatus } from '../../../core/batch-api';
import { oneLine, plural, shellWord, visible } from '../../../core/text';
import { plainText } from '../../../platform/commands/plain-output';
import { markup, type Markup } from './markup';

const CALLS_IN_VIEW = 10;
const CALL_CHARS = 300;

/** What Temporal says of a batch's workflow. */
export type WorkflowState =
  | { readonly kind: 'open'; readonly status: BatchStatus }
  /** It is open, but only a worker could say more. */
  | { readonly kind: 'no_worker' }
  | { readonly kind: 'no_server' }
  /** `how` is Temporal's word for it. It is unset once Temporal has forgotten the workflow. */
  | { readonly kind: 'closed'; readonly how?: string; readonly why?: string };

export interface StateNotice {
  readonly label: string;
  readonly tone: 'pending' | 'warning' | 'failed';
  readonly text: Markup;
}

export function command(...words: string[]): Markup {
  return markup`<code>longhaul ${words.map(shellWord).join(' ')}</code>`;
}

/** Nothing for a batch that has ended in good order, whose results speak for it. */
export function noticeOf(id: string, state: WorkflowState, hasEnded: boolean): StateNotice | undefined {
  if (state.kind === 'open') return whileOpen(id, state.status, hasEnded);
  if (hasEnded) return undefined;
  switch (state.kind) {
    case 'no_worker': {
      const text = markup`The batch is open, but no worker answers, so nothing is being done and it cannot say whether it is also paused. Start one with ${command('up')}.`;
      return { label: 'Waiting for a worker', tone: 'warning', text };
    }
    case 'no_server': {
      const text = markup`The batch has not ended, and no Temporal server answered. So this page cannot tell whether it is open, paused or terminated. Run ${command('up')}, and an open batch goes on.`;
      return { label: 'State unknown', tone: 'warning', text };
    }
    case 'closed': {
      const { how, why } = state;
      const what = how
        ? `Its workflow ended as ${how} before`
        : 'Temporal no longer has its workflow, which stopped before';
      const text = markup`${what} the batch could finish, so the result as a whole was never checked. ${why && markup`The reason given: ${plainText(why)}\n`}To go on with what is left, run ${command('batch', '--retry', id)}.`;
      return { label: how === 'terminated' ? 'Terminated' : 'Stopped', tone: 'failed', text };
    }
  }
}

function whileOpen(id: string, status: BatchStatus, hasEnded: boolean): StateNotice | undefined {
  const { why, pausing, isHeld, working, merging, pendingApprovals, phase } = status;
  const goOn = markup`Go on with ${command('resume', id)}, or raise a limit with ${command('limits', id)}.`;
  const calls = waitingCalls(id, status);
  const notice = (label: string, text: Markup): StateNotice => ({
    label,
    tone: 'warning',
    text: markup`${text}${calls}`,
  });
  if (why && isHeld)
    return notice('On hold', markup`${why} Once the account is mended, ${command('resume', id)} tries at once.`);
  if (why) return notice('Paused', markup`${plainText(why)} ${goOn}`);
  if (pausing)
    return notice(
      'Pausing',
      markup`${plainText(pausing)} It starts nothing more, and still has ${plural(working + merging, 'item')} under way. ${goOn}`,
    );
  if (calls)
    return notice(
      'Waiting for approval',
      markup`${plural(pendingApprovals.length, 'call')} cannot run until you answer.`,
    );
  if (hasEnded) return undefined;
  const doing =
    phase === 'finishing' ? 'It is checking the result.' : `It has ${plural(working + merging, 'item')} under way.`;
  return { label: 'Running', tone: 'pending', text: markup`${doing} Follow it with ${command('attach', id)}.` };
}

/** A line is too little to approve a call by, so this leads to where each is shown whole. */
function waitingCalls(id: string, { pendingApprovals }: BatchStatus): Markup | undefined {
  if (pendingApprovals.length === 0) return undefined;
  const lines = pendingApprovals
    .slice(0, CALLS_IN_VIEW)
    .map(({ summary }) => markup`\n  <code>${oneLine(visible(summary), CALL_CHARS)}</code>`);
  const more = pendingApprovals.length - lines.length;
  return markup`\nTo read each waiting call in full and answer it, run ${command('attach', id)}.${lines}${more > 0 && `\n  and ${more} more`}`;
}
