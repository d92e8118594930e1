import type { ElicitationAnswer } from '../../core/effects';
import type { CallOptions } from './connection';
import type { CallStep, Elicitation, InputNeeded } from './elicitation';
import { unlessAborted } from './failure';

/** As long as an approval waits by default. The answer may go to another worker, and then nobody comes back for it. */
const MAX_WAIT_MS = 24 * 3_600_000;

export type CallFollower = Pick<CallOptions, 'signal' | 'progress'>;

/**
 * A request that may outlast the activity which made it. Before 2026-07-28, a server asks its question while the request
 * is open, and the activity has to return for the workflow to wait.
 */
export class OpenCall {
  private readonly cancelled = new AbortController();
  private readonly ended: Promise<CallStep>;
  private follower: CallFollower = {};
  private onQuestion: ((step: InputNeeded) => void) | undefined;
  /** It came while nobody followed the call, as when the server gave up on one question and put another. */
  private unseen: InputNeeded | undefined;
  private reply: ((answer: ElicitationAnswer) => void) | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    send: (options: Omit<CallOptions, 'seconds'>) => Promise<CallStep>,
    private readonly onOver: () => void,
  ) {
    this.ended = send({
      signal: this.cancelled.signal,
      progress: (text) => this.follower.progress?.(text),
      elicit: (request, withdrawn) => this.ask(request, withdrawn),
    }).finally(() => (this.reply = undefined));
    this.ended.catch(() => undefined);
  }

  /** Waits for the result, or for the server's next question. */
  async next(follower: CallFollower): Promise<CallStep> {
    this.follower = follower;
    clearTimeout(this.timer);
    const asked = new Promise<InputNeeded>((resolve) => (this.onQuestion = resolve));
    if (this.unseen && this.reply) this.onQuestion?.(this.unseen);
    this.unseen = undefined;
    let isOpen = false;
    try {
      const step = await unlessAborted(Promise.race([this.ended, asked]), follower.signal);
      isOpen = 'elicitations' in step && !step.retry;
      return step;
    } finally {
      this.follower = {};
      this.onQuestion = undefined;
      if (isOpen) this.timer = setTimeout(() => this.cancel(), MAX_WAIT_MS).unref();
      else this.cancel();
    }
  }

  /** False if the server no longer waits for it. */
  answer(answer: ElicitationAnswer): boolean {
    return !this.unseen && this.settle(answer);
  }

  cancel(): void {
    clearTimeout(this.timer);
    this.settle({ action: 'cancel' });
    this.cancelled.abort();
    this.onOver();
  }

  private ask(request: Elicitation, withdrawn: AbortSignal): Promise<ElicitationAnswer> {
    return new Promise((resolve) => {
      this.reply = resolve;
      withdrawn.addEventListener('abort', () => this.reply === resolve && this.settle({ action: 'cancel' }));
      const step = { elicitations: { question: request } };
      if (this.onQuestion) this.onQuestion(step);
      else this.unseen = step;
    });
  }

  private settle(answer: ElicitationAnswer): boolean {
    const { reply } = this;
    this.reply = undefined;
    reply?.(answer);
    return reply !== undefined;
  }
}
