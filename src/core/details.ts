// The "current details" of a workflow in the Web UI, as Markdown.
import { type PendingApproval, warningsAbout } from './approvals';
import type { BatchStatus } from './batch-api';
import { endedIn } from './batch-progress';
import { type DeliveryProgress, deliveryTotalsOf, PULL_STATES } from './delivery';
import { capOf, type Limits } from './limits';
import type { Phase, SessionStatus } from './session-api';
import { dollars, INVISIBLE, oneLine, paragraphs, plural, unicodeEscape, visible } from './text';

const MAX_LISTED_APPROVALS = 5;
/** The Web UI sends the whole panel to its server in a URL. No further call is listed past this. */
const MAX_LISTED_CHARS = 40_000;
/** What a narrow window shows of a line of code. The Web UI does not wrap one. */
const PANEL_COLUMNS = 80;
const TAB = ' '.repeat(8);

const MAX_SPAN_CHARS = 2000;
const MIN_FENCE = 3;
/** The Web UI replaces `{namespace}`, `{workflowId}` and `{runId}` with their values, even in code. */
const PLACEHOLDER_BRACE = /\{(?=(?:namespace|workflowId|runId)\})/g;
const WORD_JOINER = '\u2060';

export const PHASE_LABELS: Record<Phase, string> = {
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

export function sessionDetails(status: SessionStatus, limits: Limits, sessionId: string, isPausing = false): string {
  const { phase, why, turn, recentTransitions, children, pendingApprovals } = status;
  const doing = pendingApprovals.length > 0 ? 'Waiting for approval' : why ? 'On hold' : PHASE_LABELS[phase];
  return paragraphs(
    [
      `**${doing}**`,
      phase === 'model' || phase === 'tools' ? `turn ${turn + 1}` : `after ${plural(turn, 'turn')}`,
      ...spending(status, limits),
    ].join(' · '),
    why !== undefined && `Why: ${codeSpan(why)} Signal \`resume\` to try now.`,
    isPausing && phase !== 'paused' && '**Pausing:** it stops once this step has ended. Signal `resume` to go on.',
    ...refusals(status.refusedSignals),
    ...waitingCalls(pendingApprovals, sessionId),
    children.length > 0 && `Running beside it: ${plural(children.length, 'subagent')}`,
    recentTransitions.length > 0 && `Latest transitions: ${recentTransitions.map((one) => `\`${one}\``).join(' → ')}`,
  );
}

/** For the first run of a session that has moved to its host. The Web UI fills the link in. */
export function movedDetails(task = ''): string {
  const link = '[Follow it there](/namespaces/{namespace}/workflows/{workflowId})';
  return paragraphs(`**The session has begun, and goes on in its next run.** ${link}.`, `Task: ${codeSpan(task)}`);
}

export function batchDetails(status: BatchStatus, limits: Limits): string {
  const { phase, why, pausing, isHeld, total, counts, working, merging, hosts, delivery, pendingApprovals } = status;
  const { rounds = [], remaining } = status;
  const byState = Object.entries({ ...counts, working, merging }).filter(([, count]) => count > 0);
  const doing = isHeld ? 'on hold' : pausing ? 'pausing' : phase;
  const advice = isHeld ? 'Signal `resume` to try now.' : 'Signal `resume`, or `setLimits` to raise a limit.';
  return paragraphs(
    [`**${endedIn(counts)} of ${plural(total, 'item')} ended**`, doing, ...spending(status, limits)].join(' · '),
    remaining !== undefined &&
      `**${plural(remaining, 'finding')} left**${rounds.length > 0 ? `, in round ${rounds.length}. The rounds began with ${rounds.map(({ findings }) => findings).join(', ')}` : ''}.`,
    byState.map(([name, count]) => `${count} ${name}`).join(', '),
    hosts !== undefined && (hosts > 0 ? `On ${plural(hosts, 'host')}.` : 'Every host was lost. It waits for another.'),
    why !== undefined && `Why: ${codeSpan(why)} ${advice}`,
    pausing !== undefined &&
      `**It starts nothing more, and pauses once the running items end.** Why: ${codeSpan(pausing)} ${advice}`,
    ...(delivery ? pullRequests(delivery) : []),
    ...refusals(status.refusedSignals),
    ...waitingCalls(pendingApprovals),
  );
}

/** One line for each state. A forge gave the address, so it is a link only if Markdown can take it as it is. */
function pullRequests(delivery: DeliveryProgress): string[] {
  const { urlPrefix = '', pulls, counts } = delivery;
  const isPlain = /^https?:\/\/[\w.:/%~-]+$/.test(urlPrefix) && urlPrefix.length * pulls.length < MAX_LISTED_CHARS / 2;
  const lines = PULL_STATES.flatMap((state) => {
    const numbers = pulls.flatMap(([number, its]) => (its === state ? number : []));
    const named = numbers.map((number) => (isPlain ? `[#${number}](${urlPrefix}${number})` : `#${number}`));
    const others = (counts[state] ?? 0) - named.length;
    return named.length > 0 ? `- ${state}: ${named.join(', ')}${others > 0 ? ` and ${others} more` : ''}` : [];
  });
  return [`**${deliveryTotalsOf(delivery)}**`, lines.join('\n')];
}

function spending({ costUsd, isEstimate }: SessionStatus | BatchStatus, limits: Limits): string[] {
  const { deadlineAt, grant } = limits;
  const [cap, cost] = [capOf(limits), dollars(costUsd, isEstimate)];
  return [
    codeSpan(grant || cap === Infinity ? cost : `${cost} of ${dollars(cap)}`),
    ...(deadlineAt === undefined ? [] : [`until ${new Date(deadlineAt).toISOString()}`]),
  ];
}

function refusals(refused: readonly string[]): string[] {
  return refused.map((why) => `**A signal was refused, and did nothing:** ${codeSpan(why)}`);
}

function waitingCalls(approvals: readonly PendingApproval[], ownId?: string): string[] {
  const listed: string[] = [];
  for (const approval of approvals.slice(0, MAX_LISTED_APPROVALS))
    if (listed.join('').length < MAX_LISTED_CHARS) listed.push(waitingCall(approval, approval.sessionId === ownId));
  const unlisted = approvals.length - listed.length;
  if (unlisted === 0) return listed;
  return [...listed, `**⚠ NOT SHOWN: ${plural(unlisted, 'more waiting call')}.** Answer these to see the next.`];
}

function waitingCall(approval: PendingApproval, isOwn: boolean): string {
  const { sessionId, toolUseId, tool, why, detail, questions } = approval;
  const signal = (decision: string, more?: object): string =>
    jsonBlock({ toolUseId, decision, ...more, sessionId: isOwn ? undefined : sessionId });
  const answers =
    questions && Object.fromEntries(questions.map(({ question, options }) => [question, options[0]?.label ?? '']));
  return paragraphs(
    '---',
    `**${questions ? 'A question' : 'A call'} waits:** ${codeSpan(tool)}${isOwn ? '' : ` in ${codeSpan(sessionId)}`}`,
    ...warningsAbout(approval).map(({ text, subject }) => `**⚠ ${text}**${subject ? ` ${codeSpan(subject)}` : ''}`),
    codeBlock(detail),
    ...wideLines(detail),
    `Why it asks: ${codeSpan(why)}`,
    questions
      ? 'To answer, signal `decide` with this. Put the option that you choose, or your own words, for each answer:'
      : 'To allow it, signal `decide` with:',
    signal('allow', { answers }),
    'To deny it, with a reason for the model if you like:',
    signal('deny', { reason: '' }),
  );
}

/** The block above stays exact, for a break that was added to it could pass for one of the command's own. */
function wideLines(detail: string): string[] {
  const row = new RegExp(`.{1,${PANEL_COLUMNS}}`, 'gu');
  const wrapped = visible(detail)
    .split('\n')
    .flatMap((line, index) => {
      const rows = line.replaceAll('\t', TAB).match(row) ?? [];
      return rows.length > 1 ? `Line ${index + 1}:\n  ${rows.join('\n  ')}` : [];
    });
  if (wrapped.length === 0) return [];
  return ['**⚠ WIDE LINES: these may run past the right edge above. In full:**', codeBlock(wrapped.join('\n'))];
}

// The rest keeps text from a model or a user from being read as Markdown.

/**
 * Outside a code span, the Web UI would make a dash of `--` and a formula of two dollar signs. Do not begin a line
 * with one, where three backticks would open a block.
 */
function codeSpan(text: string): string {
  const line = literal(oneLine(visible(text), MAX_SPAN_CHARS));
  const fence = fenceFor(line, 1);
  return `${fence} ${line} ${fence}`;
}

function codeBlock(text: string): string {
  const fence = fenceFor(text, MIN_FENCE);
  return `${fence}\n${literal(visible(text)).replace(/\n$/, '')}\n${fence}`;
}

/** JSON on one line, which means the same once it has been copied off the page. */
function jsonBlock(value: object): string {
  const json = JSON.stringify(value, null, 1).replace(/(,?)\n */g, (_, comma: string) => comma && ', ');
  const escaped = (chars: string): string => chars.split('').map(unicodeEscape).join('');
  return codeBlock(json.replace(INVISIBLE, escaped).replace(PLACEHOLDER_BRACE, escaped));
}

function literal(text: string): string {
  return text.replace(PLACEHOLDER_BRACE, `{${WORD_JOINER}`);
}

function fenceFor(text: string, least: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length + 1), least));
}
