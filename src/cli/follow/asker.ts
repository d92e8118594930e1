import type { RunEvent, SessionHandle } from '../../client/run-handle';
import type { PendingApproval, Question, UserDecision } from '../../core/approvals';
import { messageOf } from '../../core/errors';
import { describeApproval } from '../view/approval';
import type { Screen } from '../view/screen';
import { printable, shellWord } from '../view/terminal';
import { answersTo } from './approvals';
import { type Backlog, callSettledBy } from './backlog';

type Reply = Omit<UserDecision, 'toolUseId'> | undefined;

/** Puts a session's questions to whoever follows it, one at a time, and drops one that is answered elsewhere. */
export class Asker {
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
    const { sessionId, toolUseId, questions } = approval;
    screen.print(describeApproval(approval, session.id));
    const reply = await (questions ? this.askQuestions(questions, settled) : this.askPermission(settled));
    if (reply) await session.decide({ sessionId, toolUseId, ...reply });
    else if (!settled.aborted)
      screen.print(printable(`Answer with: longhaul approve ${shellWord(session.id)} ${toolUseId} (or deny)`));
  }

  private async askPermission(settled: AbortSignal): Promise<Reply> {
    const line = await this.screen.ask('Allow this call? [y, or n and a reason] ', settled);
    if (line === undefined) return undefined;
    if (/^y(es)?$/i.test(line)) return { decision: 'allow' };
    return { decision: 'deny', reason: line.replace(/^no?\b\W*/i, '') || undefined };
  }

  private async askQuestions(questions: readonly Question[], settled: AbortSignal): Promise<Reply> {
    const lines: string[] = [];
    for (const { question } of questions) {
      const line = await this.screen.ask(printable(`${question} [a number, or your own words] `), settled);
      if (line === undefined) return undefined;
      lines.push(line);
    }
    return { decision: 'allow', answers: answersTo(questions, lines) };
  }
}
