// One call of an MCP tool, through the questions that its server may ask. It has a leg for each time that something is
// sent to the server. Each leg is claimed before it is sent, and each question and reply is journalled, so an attempt
// walks through what has happened and sends nothing twice.
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Effect, ElicitationAnswer } from '../../core/effects';
import { oneLine } from '../../core/text';
import { outputOf } from '../../engines/mcp/content';
import {
  acceptance,
  type CallStep,
  describeElicitation,
  type Elicitation,
  type InputNeeded,
  questionsOf,
} from '../../engines/mcp/elicitation';
import { McpFailure } from '../../engines/mcp/failure';
import { serverOf } from '../../engines/mcp/names';
import type { McpInput } from '../../engines/mcp/tools';
import { digest } from '../../platform/files/digest';
import { redacted } from '../../platform/secrets/redaction';
import { sessionKeys } from '../state/journal-keys';
import type { ToolOutput } from './define-tool';
import { OUTCOME_UNKNOWN } from './result-texts';
import type { ContextWith } from './tool-context';

export type McpService = 'mcp' | 'outputs' | 'journal' | 'knownSecrets' | 'askUser';

const MAX_LEGS = 20;
/** For a server that only wants to be asked again. */
const RETRY_PAUSE_MS = 250;
const QUOTED_CHARS = 300;

const MAY_HAVE_RUN =
  'Outcome unknown: the call may have done all, part or none of its work, and it was not run again. Check before you repeat it.';
const LOST = 'The connection to the server was lost while the call waited for the user.';
const KEPT =
  'The user has answered, but the server had stopped waiting. If you make the same call again and it asks the same, it gets that answer at once.';
const UNANSWERED = {
  deny: 'The user declined.',
  timeout: 'Nobody answered in time.',
  nobody: 'That was declined, since nobody can be asked in this session.',
};

export const openCallId = ({ sessionId, toolUseId }: ContextWith<never>): string => `${sessionId}/${toolUseId}`;

export class McpCall {
  /** For the model, after the server's result. */
  private readonly notes: string[] = [];
  private readonly effects: Effect[] = [];

  constructor(
    private readonly name: string,
    private readonly input: McpInput,
    private readonly context: ContextWith<McpService>,
  ) {}

  async run(): Promise<ToolOutput> {
    const output = await this.walk();
    const notes = this.notes.map((note) => `[${note}]`);
    return { ...output, text: [output.text, ...notes].filter(Boolean).join('\n'), effects: this.effects };
  }

  private async walk(): Promise<ToolOutput> {
    const { journal, toolUseId, outputs } = this.context;
    let send = (): Promise<CallStep> => this.request();
    for (let leg = 0; leg < MAX_LEGS; leg += 1) {
      const key = sessionKeys.inputNeeded(toolUseId, leg);
      let needed = await journal.read(key);
      if (!needed) {
        const claim = leg === 0 ? sessionKeys.callClaim(toolUseId) : sessionKeys.legClaim(toolUseId, leg);
        if (!(await journal.create(claim, { tool: this.name })).created)
          return { text: OUTCOME_UNKNOWN, isError: true };
        const step = await send().catch((error: unknown) =>
          error instanceof McpFailure ? error : Promise.reject(error),
        );
        if (step instanceof McpFailure) {
          const mayHaveRun = step.outcome === 'unknown' || leg > 0;
          return { text: mayHaveRun ? `${MAY_HAVE_RUN}\n${step.message}` : `Not run: ${step.message}`, isError: true };
        }
        if (!('elicitations' in step)) return outputOf(step, path.join(outputs.folder, toolUseId));
        needed = await journal.write(key, await this.masked(step));
      }
      send = await this.answered(needed);
    }
    this.context.mcp.openCall(openCallId(this.context))?.cancel();
    return {
      text: `${MAY_HAVE_RUN}\nThe server asked for more input ${MAX_LEGS} times, and was given up.`,
      isError: true,
    };
  }

  private request(retry?: InputNeeded['retry']): Promise<CallStep> {
    return this.context.mcp.call(this.name, this.input, { ...this.follower, id: openCallId(this.context), retry });
  }

  /** Gets the user's answers, and gives the way to send them. */
  private async answered({ elicitations, retry }: InputNeeded): Promise<() => Promise<CallStep>> {
    const answers: { key: string; request: Elicitation; answer: ElicitationAnswer }[] = [];
    for (const [key, request] of Object.entries(elicitations))
      answers.push({ key, request, answer: await this.answerTo(request) });
    const [first] = answers;
    if (first && !retry) return () => this.rejoin(first.request, first.answer);
    const given = Object.fromEntries(answers.map(({ key, answer }) => [key, answer]));
    return async () => {
      if (!first) await sleep(RETRY_PAUSE_MS);
      return this.request({ ...retry, inputResponses: { ...retry?.inputResponses, ...given } });
    };
  }

  /** Whether the call may be made a second time is for the model and the rules to say. The user need not answer twice. */
  private async rejoin(request: Elicitation, answer: ElicitationAnswer): Promise<CallStep> {
    const open = this.context.mcp.openCall(openCallId(this.context));
    if (!open?.answer(answer) && answer.action === 'accept') {
      this.effects.push({ kind: 'unsent_answer', unsent: { to: this.digestOf(request), answer } });
      this.notes.push(KEPT);
    }
    if (!open) throw new McpFailure(LOST, 'unknown');
    return open.next(this.follower);
  }

  private async answerTo(request: Elicitation): Promise<ElicitationAnswer> {
    const { state, askUser } = this.context;
    if (state.unsentAnswer?.to === this.digestOf(request) && this.effects.length === 0) {
      this.effects.push({ kind: 'unsent_answer' });
      return state.unsentAnswer.answer;
    }
    const question = {
      askedBy: serverOf(this.name) ?? '',
      detail: describeElicitation(request),
      questions: questionsOf(request),
    };
    for (let problem: string | undefined; ;) {
      const reply = await askUser({ ...question, problem });
      if (reply?.decision !== 'allow') {
        const outcome = UNANSWERED[reply?.decision ?? 'nobody'];
        this.notes.push(
          `The server asked the user: "${oneLine(request.message, QUOTED_CHARS)}" ${outcome} ${reply?.reason ?? ''}`.trim(),
        );
        return { action: reply?.decision === 'timeout' ? 'cancel' : 'decline' };
      }
      const accepted = acceptance(request, reply.answers);
      if (typeof accepted !== 'string') return accepted;
      problem = accepted;
    }
  }

  /** The questions are stored, and travel through history. */
  private async masked(step: InputNeeded): Promise<InputNeeded> {
    const secrets = await this.context.knownSecrets();
    const mask = (_: string, value: unknown): unknown =>
      typeof value === 'string' ? redacted(value, secrets).toWellFormed() : value;
    return {
      ...step,
      elicitations: JSON.parse(JSON.stringify(step.elicitations), mask) as InputNeeded['elicitations'],
    };
  }

  private digestOf(request: Elicitation): string {
    return digest([this.name, this.input, request]);
  }

  private get follower(): { signal: AbortSignal; progress: (text: string) => void } {
    const { signal, progress } = this.context;
    return { signal, progress: (text) => progress(`${oneLine(text)}\n`) };
  }
}
