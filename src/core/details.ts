// The "current details" of a workflow in the Web UI, as Markdown.
import type { PendingApproval } from './approvals';
import type { BatchStatus } from './batch-api';
import type { Limits } from './limits';
import type { Phase, SessionStatus } from './session-api';
import { dollars, plural } from './text';
import { asMarkdown } from './visibility';

const MAX_LISTED_APPROVALS = 5;

const DOING: Record<Phase, string> = {
  starting: 'Starting',
  model: 'Asking the model',
  tools: 'Running tools',
  compacting: 'Compacting the context',
  checking: 'Checking the work',
  waiting: 'Waiting for its subagents',
  idle: 'Finished, and waiting for a `message` signal',
  paused: 'Paused until a `resume` signal',
  interrupted: 'Interrupted, and waiting for a `message` signal',
  closing: 'Closing',
  closed: 'Closed',
};

export function sessionDetails(status: SessionStatus, limits: Limits): string {
  const { phase, turn, costUsd, recentTransitions, children, pendingApprovals } = status;
  const doing = pendingApprovals.length > 0 ? 'Waiting for approval' : DOING[phase];
  return paragraphs(
    [`**${doing}**`, `${plural(turn, 'turn')} so far`, ...spending(costUsd, limits)].join(' · '),
    ...waitingCalls(pendingApprovals),
    children.length > 0 && `Running beside it: ${plural(children.length, 'subagent')}`,
    recentTransitions.length > 0 && `Latest transitions: ${recentTransitions.map((one) => `\`${one}\``).join(' → ')}`,
  );
}

export function batchDetails(status: BatchStatus, limits: Limits): string {
  const { phase, why, total, counts, working, merging, costUsd, pendingApprovals } = status;
  const ended = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const standings = Object.entries({ ...counts, working, merging }).filter(([, count]) => count > 0);
  return paragraphs(
    [`**${ended} of ${plural(total, 'item')} ended**`, phase, ...spending(costUsd, limits)].join(' · '),
    standings.map(([name, count]) => `${count} ${name}`).join(', '),
    why !== undefined && `${asMarkdown(why, 500)} Signal \`resume\`, or \`setLimits\` to raise a limit.`,
    ...waitingCalls(pendingApprovals),
  );
}

function spending(costUsd: number, { maxBudgetUsd, deadlineAt }: Limits): string[] {
  return [
    maxBudgetUsd === undefined ? dollars(costUsd) : `${dollars(costUsd)} of ${dollars(maxBudgetUsd)}`,
    ...(deadlineAt === undefined ? [] : [`until ${new Date(deadlineAt).toISOString()}`]),
  ];
}

function waitingCalls(approvals: readonly PendingApproval[]): (string | false)[] {
  const unlisted = approvals.length - MAX_LISTED_APPROVALS;
  return [
    ...approvals
      .slice(0, MAX_LISTED_APPROVALS)
      .map(
        ({ summary, why, toolUseId }) =>
          `- **${asMarkdown(summary)}**: ${asMarkdown(why, 300)} Signal \`decide\` with \`{"toolUseId": "${toolUseId}", "decision": "allow"}\``,
      ),
    unlisted > 0 && `and ${unlisted} more`,
  ];
}

function paragraphs(...parts: (string | false)[]): string {
  return parts.filter(Boolean).join('\n\n');
}
