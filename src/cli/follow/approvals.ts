// Answering the calls that wait for the user: by a command, or at the terminal that follows the session.
import { SessionStore } from '../../agent/state/session-store';
import type { RunEvent, SessionHandle } from '../../client/run-handle';
import type { PendingApproval, Question, UserDecision } from '../../core/approvals';
import { messageOf, UserError } from '../../core/errors';
import type { SessionEvent } from '../../core/events';
import { shellWord, visible } from '../../core/text';
import { storageIn } from '../../platform/store/storage';
import { describeApproval, ruleList } from '../view/approval';
import { isYes } from '../view/prompt';
import type { Screen } from '../view/screen';
import { print, printable } from '../view/terminal';

export interface DecideFlags {
  reason?: string;
  answer?: string[];
  all?: boolean;
  always?: boolean;
  tool?: string;
}

/** `longhaul approve` and `deny`. The id may be left out if only one call is waiting. */
export async function decide(
  session: SessionHandle,
  toolUseId: string | undefined,
  decision: UserDecision['decision'],
  { reason, answer = [], all, always, tool }: DecideFlags,
): Promise<void> {
  const { pendingApprovals } = await session.status();
  async function send(call: PendingApproval, answers?: UserDecision['answers']): Promise<void> {
    const { sessionId, toolUseId, rules } = call;
    await session.signal('decide', { sessionId, toolUseId, decision, reason, answers, always });
    print(`${decision === 'allow' ? 'Approved' : 'Denied'}: ${visible(call.summary)}`);
    if (always)
      print(
        rules
          ? `Always allowed in this project: ${ruleList(rules)}`
          : 'Only this once, since no rule is offered for it.',
      );
  }
  if (all || tool) {
    // A question needs answers of its own.
    const meant = pendingApprovals.filter(
      (one) => (tool ?? one.tool) === one.tool && !(one.questions && decision === 'allow'),
    );
    if (meant.length === 0) throw new UserError(`No such call of ${session.id} is waiting.`);
    for (const one of meant) await send(one);
    return;
  }

  const fitting = toolUseId === '' ? [] : pendingApprovals.filter((one) => one.toolUseId.startsWith(toolUseId ?? ''));
  const approval = fitting.length === 1 ? fitting[0] : fitting.find((one) => one.toolUseId === toolUseId);
  if (!approval) {
    for (const pending of pendingApprovals)
      process.stderr.write(`${describeApproval(pending, session.id)}\nIts id: ${visible(pending.toolUseId)}\n`);
    if (pendingApprovals.length === 0) throw new UserError(`No call of ${session.id} is waiting.`);
    throw new UserError(
      fitting.length > 1 ? 'Several calls wait. Name one.' : `${toolUseId} is not waiting. Those above are.`,
    );
  }
  const { detail, questions = [] } = approval;
  const needed = questions.filter(({ isOptional }) => !isOptional).length;
  if (decision === 'allow' && (answer.length < needed || answer.length > questions.length))
    throw new UserError(`${visible(detail)}\nGive one --answer for each question. It has ${questions.length}.`);
  await send(approval, answersTo(questions, answer));
}

/** A number stands for that option, and so does each in a list of numbers. */
function answersTo(questions: readonly Question[], lines: readonly string[]): Record<string, string> {
  const answered = questions.map(({ question, options }, index) => {
    const line = lines[index] ?? '';
    const labels = line
      .split(/[\s,]+/)
      .map((word) => (/^\d+$/.test(word) ? options[Number(word) - 1]?.label : undefined));
    return [question, labels.every(Boolean) ? labels.join(', ') : line] as const;
  });
  return Object.fromEntries(answered.filter(([, answer]) => answer !== ''));
}

type UserAnswer = Omit<UserDecision, 'toolUseId'> | undefined;

/** Puts a session's questions to whoever follows it, one at a time, and drops one that is answered elsewhere. */
export class ApprovalPrompter {
  private readonly open = new Map<string, AbortController>();
  private queue = Promise.resolve();

  constructor(
    private readonly session: SessionHandle,
    private readonly screen: Screen,
    private readonly backlog: Backlog | undefined,
  ) {
    if (backlog?.isSkipped) for (const approval of backlog.waiting) this.put(approval);
  }

  see(event: RunEvent): void {
    if (event.type === 'result') return;
    const { end = 0, waiting = [] } = this.backlog ?? {};
    if (event.offset === end) for (const approval of waiting) this.put(approval);
    if (event.offset <= end) return;
    if (event.type === 'approval_needed') this.put(event);
    else this.open.get(callSettledBy(event) ?? '')?.abort();
  }

  [Symbol.dispose](): void {
    for (const settled of this.open.values()) settled.abort();
  }

  private put(approval: PendingApproval): void {
    const settled = new AbortController();
    this.open.get(approval.toolUseId)?.abort();
    this.open.set(approval.toolUseId, settled);
    this.queue = this.queue
      .then(() => this.ask(approval, settled.signal))
      .catch((error: unknown) => this.screen.print(printable(messageOf(error))));
  }

  private async ask(approval: PendingApproval, settled: AbortSignal): Promise<void> {
    if (settled.aborted) return;
    const { session, screen } = this;
    const { sessionId, toolUseId, questions, askedBy, rules } = approval;
    screen.print(describeApproval(approval, session.id));
    const reply = await (questions
      ? this.askQuestions(questions, askedBy, settled)
      : this.askPermission(rules, settled));
    if (reply) await session.decide({ sessionId, toolUseId, ...reply });
    else if (!settled.aborted)
      screen.print(printable(`Answer with: longhaul approve ${shellWord(session.id)} ${toolUseId} (or deny)`));
  }

  private async askPermission(rules: PendingApproval['rules'], settled: AbortSignal): Promise<UserAnswer> {
    const line = await this.screen.ask(
      `Allow this call? [y, ${rules ? 'a for always, ' : ''}or n and a reason] `,
      settled,
    );
    if (line === undefined) return undefined;
    if (/^a(lways)?$/i.test(line)) {
      if (rules) return { decision: 'allow', always: true };
      this.screen.print('This call can only be allowed once.');
      return this.askPermission(rules, settled);
    }
    if (isYes(line)) return { decision: 'allow' };
    return { decision: 'deny', reason: line.replace(/^no?\b\W*/i, '') || undefined };
  }

  private async askQuestions(
    questions: readonly Question[],
    askedBy: string | undefined,
    settled: AbortSignal,
  ): Promise<UserAnswer> {
    if (askedBy !== undefined) {
      const line = await this.screen.ask(printable(`Answer ${askedBy}? [y, or n to decline] `), settled);
      if (line === undefined) return undefined;
      if (!isYes(line)) return { decision: 'deny' };
    }
    const lines: string[] = [];
    for (const { question, options } of questions) {
      const hint = options.length > 0 ? '[a number, or your own words] ' : '';
      const line = await this.screen.ask(printable(`${question} ${hint}`), settled, { isFreeText: true });
      if (line === undefined) return undefined;
      lines.push(line);
    }
    return { decision: 'allow', answers: answersTo(questions, lines) };
  }
}

/** What had happened before somebody began to follow a session. */
export interface Backlog {
  /** The offset after its last event. */
  readonly end: number;
  /** Whether the follower skips all of it. */
  readonly isSkipped: boolean;
  readonly waiting: readonly PendingApproval[];
}

export async function backlogOf(sessionId: string, from = 0): Promise<Backlog> {
  const waiting = new Map<string, PendingApproval>();
  let end = 0;
  for await (const event of new SessionStore(storageIn(process.env), sessionId).events.read()) {
    end = event.offset;
    if (event.type === 'approval_needed') waiting.set(event.toolUseId, event);
    else waiting.delete(callSettledBy(event) ?? '');
  }
  return { end, isSkipped: from >= end, waiting: [...waiting.values()] };
}

function callSettledBy(event: SessionEvent): string | undefined {
  const isDecided = event.type === 'tool_end' || (event.type === 'permission' && event.behaviour !== 'ask');
  return isDecided ? event.toolUseId : undefined;
}
