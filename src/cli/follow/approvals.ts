import type { SessionHandle } from '../../client/run-handle';
import type { PendingApproval, Question, UserDecision } from '../../core/approvals';
import { UserError } from '../../core/errors';
import { visible } from '../../core/text';
import { describeApproval } from '../view/approval';
import { print } from '../view/terminal';

export interface DecideFlags {
  reason?: string;
  answer?: string[];
  all?: boolean;
  tool?: string;
}

/** `longhaul approve` and `deny`. The id may be left out if only one call is waiting. */
export async function decide(
  session: SessionHandle,
  toolUseId: string | undefined,
  decision: UserDecision['decision'],
  { reason, answer = [], all, tool }: DecideFlags,
): Promise<void> {
  const { pendingApprovals } = await session.status();
  const send = async (
    { sessionId, toolUseId: id, summary }: PendingApproval,
    answers?: UserDecision['answers'],
  ): Promise<void> => {
    await session.signal('decide', { sessionId, toolUseId: id, decision, reason, answers });
    print(`${decision === 'allow' ? 'Approved' : 'Denied'}: ${visible(summary)}`);
  };
  if (all || tool) {
    // A question needs answers of its own.
    const meant = pendingApprovals.filter(
      (one) => (tool ?? one.tool) === one.tool && !(one.questions && decision === 'allow'),
    );
    if (meant.length === 0) throw new UserError(`No such call of ${session.id} is waiting.`);
    for (const one of meant) await send(one);
    return;
  }

  const approval =
    toolUseId === undefined && pendingApprovals.length === 1
      ? pendingApprovals[0]
      : pendingApprovals.find((one) => one.toolUseId === toolUseId);
  if (!approval) {
    for (const pending of pendingApprovals)
      process.stderr.write(`${describeApproval(pending, session.id)}\nIts id: ${visible(pending.toolUseId)}\n`);
    if (pendingApprovals.length === 0) throw new UserError(`No call of ${session.id} is waiting.`);
    throw new UserError(toolUseId ? `${toolUseId} is not waiting. Those above are.` : 'Several calls wait. Name one.');
  }
  const { questions = [] } = approval;
  if (decision === 'allow' && answer.length !== questions.length) {
    throw new UserError(
      `${visible(approval.detail)}\nGive one --answer for each question. It has ${questions.length}.`,
    );
  }
  await send(approval, answersTo(questions, answer));
}

/** A number stands for that option, and so does each in a list of numbers. */
export function answersTo(questions: readonly Question[], lines: readonly string[]): Record<string, string> {
  const answered = questions.map(({ question, options }, index) => {
    const line = lines[index] ?? '';
    const labels = line
      .split(/[\s,]+/)
      .map((word) => (/^\d$/.test(word) ? options[Number(word) - 1]?.label : undefined));
    return [question, labels.every(Boolean) ? labels.join(', ') : line] as const;
  });
  return Object.fromEntries(answered.filter(([, answer]) => answer !== ''));
}
