import type { RunEvent, SessionHandle } from '../client/run-handle';
import type { PendingApproval, Question, UserDecision } from '../core/approvals';
import { messageOf } from '../core/errors';
import { answersTo } from './approvals';
import { printable, printableIn, shellWord } from './terminal';
import type { Screen } from './view/screen';
import { paintDiffLine, painterFor } from './view/style';

type Reply = Omit<UserDecision, 'toolUseId'> | undefined;

/** Puts a session's questions to whoever follows it, one at a time, and drops one that is answered elsewhere. */
export class Asker {
  private readonly open = new Map<string, AbortController>();
  private readonly unasked: { approval: PendingApproval; settled: AbortSignal }[] = [];
  private queue = Promise.resolve();

  constructor(
    private readonly session: SessionHandle,
    private readonly screen: Screen,
    private readonly backlog: number,
  ) {}

  see(event: RunEvent): void {
    const isDecided = event.type === 'tool_end' || (event.type === 'permission' && event.behaviour !== 'ask');
    if (isDecided || event.type === 'approval_needed') this.open.get(event.toolUseId)?.abort();
    if (event.type === 'approval_needed') {
      const settled = new AbortController();
      this.open.set(event.toolUseId, settled);
      this.unasked.push({ approval: event, settled: settled.signal });
    }
    if (event.offset < this.backlog) return;
    for (const { approval, settled } of this.unasked.splice(0)) {
      this.queue = this.queue
        .then(() => this.ask(approval, settled))
        .catch((error: unknown) => this.screen.print(printable(messageOf(error))));
    }
  }

  [Symbol.dispose](): void {
    for (const settled of this.open.values()) settled.abort();
  }

  private async ask(approval: PendingApproval, settled: AbortSignal): Promise<void> {
    if (settled.aborted) return;
    const { session, screen } = this;
    const { sessionId, toolUseId, questions } = approval;
    screen.print(describe(printableIn(approval)));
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

function describe({ summary, detail, why }: PendingApproval): string {
  const paint = painterFor(process.stderr);
  const lines = summary.endsWith(` ${detail}`) ? [] : detail.trimEnd().split('\n');
  const shown = detail.startsWith('--- ') ? lines.map((line) => paintDiffLine(line, paint)) : lines;
  return ['', paint('bold', `? ${summary}`), ...shown, why].join('\n');
}
