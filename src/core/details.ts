// The "current details" of a workflow in the Web UI, as Markdown.
import type { PendingApproval } from './approvals';
import type { BatchStatus } from './batch-api';
import { endedIn } from './batch-state';
import { capOf, type Limits } from './limits';
import type { Phase, SessionStatus } from './session-api';
import { dollars, oneLine, plural } from './text';

const MAX_LISTED_APPROVALS = 5;
const MAX_CODE_CHARS = 500;

export const DOING: Record<Phase, string> = {
  starting: 'Starting',
  model: 'Asking the model',
  tools: 'Running tools',
  compacting: 'Compacting the context',
  checking: 'Checking the work',
  waiting: 'Waiting for its subagents',
  idle: 'Finished, and waiting for a message',
  paused: 'Paused, and waiting for a resume signal',
  interrupted: 'Interrupted, and waiting for a message',
  closing: 'Closing',
  closed: 'Closed',
};

export function sessionDetails(status: SessionStatus, limits: Limits): string {
  const { phase, turn, costUsd, recentTransitions, children, pendingApprovals } = status;
  const doing = pendingApprovals.length > 0 ? 'Waiting for approval' : DOING[phase];
  return paragraphs(
    [
      `**${doing}**`,
      phase === 'model' || phase === 'tools' ? `turn ${turn + 1}` : `after ${plural(turn, 'turn')}`,
      ...spending(costUsd, limits),
    ].join(' · '),
    ...waitingCalls(pendingApprovals),
    children.length > 0 && `Running beside it: ${plural(children.length, 'subagent')}`,
    recentTransitions.length > 0 && `Latest transitions: ${recentTransitions.map((one) => `\`${one}\``).join(' → ')}`,
  );
}

export function batchDetails(status: BatchStatus, limits: Limits): string {
  const { phase, why, total, counts, working, merging, hosts, costUsd, pendingApprovals } = status;
  const ended = endedIn(counts);
  const standings = Object.entries({ ...counts, working, merging }).filter(([, count]) => count > 0);
  return paragraphs(
    [`**${ended} of ${plural(total, 'item')} ended**`, phase, ...spending(costUsd, limits)].join(' · '),
    standings.map(([name, count]) => `${count} ${name}`).join(', '),
    hosts !== undefined && (hosts > 0 ? `On ${plural(hosts, 'host')}.` : 'Every host was lost. It waits for another.'),
    why !== undefined && `${code(why)} Signal \`resume\`, or \`setLimits\` to raise a limit.`,
    ...waitingCalls(pendingApprovals),
  );
}

function spending(costUsd: number, limits: Limits): string[] {
  const { deadlineAt, grant } = limits;
  const cap = capOf(limits);
  return [
    code(grant || cap === Infinity ? dollars(costUsd) : `${dollars(costUsd)} of ${dollars(cap)}`),
    ...(deadlineAt === undefined ? [] : [`until ${new Date(deadlineAt).toISOString()}`]),
  ];
}

function waitingCalls(approvals: readonly PendingApproval[]): (string | false)[] {
  const unlisted = approvals.length - MAX_LISTED_APPROVALS;
  return [
    ...approvals
      .slice(0, MAX_LISTED_APPROVALS)
      .map(
        ({ summary, toolUseId }) =>
          `${code(summary)}  \nTo allow it, signal \`decide\` with ${code(`{"toolUseId": "${toolUseId}", "decision": "allow"}`)}`,
      ),
    unlisted > 0 && `and ${unlisted} more`,
  ];
}

/** Outside a code span, the Web UI would make a dash of `--` and a formula of two dollar signs. */
function code(text: string): string {
  const line = oneLine(text, MAX_CODE_CHARS);
  const fence = '`'.repeat(1 + Math.max(0, ...(line.match(/`+/g) ?? []).map(({ length }) => length)));
  return `${fence} ${line} ${fence}`;
}

function paragraphs(...parts: (string | false)[]): string {
  return parts.filter(Boolean).join('\n\n');
}
