import { randomUUID } from 'node:crypto';
import { assertIdIsFresh } from '../../agent/state/session-store';
import type { LonghaulClient } from '../../client/client';
import type { RunEvent, SessionHandle } from '../../client/run-handle';
import { messageOf, UserError } from '../../core/errors';
import { parseOrExplain } from '../../core/parse';
import { type SessionInput, sessionInputSchema } from '../../core/session-input';
import { dollars, plural } from '../../core/text';
import { Review } from '../../features/review/review';
import { storageIn } from '../../platform/store/storage';
import { type Backlog, backlogOf } from '../follow/approvals';
import { eventsWithPrompts } from '../follow/follow';
import { Editor } from '../view/editor';
import { hasTerminal } from '../view/prompt';
import { Renderer } from '../view/render';
import { painterFor, printable, shellWord } from '../view/terminal';
import { connect } from './connect';
import { rewind } from './review';
import { renewTrust } from './trust';

const IDLE_TIMEOUT = '24h';

const HELP = `/compact [what to keep]  summarise the context
/cost                    what this chat has cost
/rewind TURN             undo the session's changes and its conversation after a turn; 0 is the start
/exit, or Ctrl-D         end the session, once it has finished its work
/NAME                    a skill; Tab completes
Esc or Ctrl-C interrupts. You can type while it works. End a line with \\ to go on in the next.`;

export async function chat({ sessionId, ...options }: SessionInput & { sessionId?: string }): Promise<void> {
  if (!hasTerminal())
    throw new UserError('A chat needs a terminal. In a script, use `longhaul run` and `longhaul send`.');
  const given = { idleTimeout: IDLE_TIMEOUT, ...options, cwd: process.cwd() };
  parseOrExplain(sessionInputSchema, { ...given, prompt: '-' }, 'The command line');
  const id = sessionId ?? given.resume ?? randomUUID();
  if (id !== given.resume) await assertIdIsFresh(storageIn(process.env), id);
  await renewTrust(given);
  await using client = await connect({ startsWork: true });
  await new Chat(client, id, given).run();
}

/** The session is the chat, and this only its window. One that has closed is resumed by the next message. */
class Chat {
  private readonly editor = new Editor({
    line: (text) => this.enqueue(() => this.handleLine(text)),
    typing: () => this.prepare(),
    escape: () => this.interrupt(),
    interrupt: () => this.interrupt() || this.leave(),
    end: () => this.enqueue(() => this.exit()),
    commands: () => ['compact', 'cost', 'exit', 'help', 'rewind', ...this.skills].map((name) => `/${name}`),
  });
  private readonly renderer = new Renderer(this.editor);
  /** Set once this message's context has been asked for: the time that the worker spent on it, and need not again. */
  private preparedMs: number | undefined;
  private savedMs = 0;
  private open: { session: SessionHandle; followed: Promise<void> } | undefined;
  private skills: readonly string[] = [];
  private closedRunsUsd = 0;
  private queue = Promise.resolve();
  private onLeft = (): void => undefined;

  constructor(
    private readonly client: LonghaulClient,
    private readonly id: string,
    private input: SessionInput,
  ) {}

  async run(): Promise<void> {
    const { client, id, input } = this;
    if (input.resume === id && (await client.isRunning(id))) {
      const { resume: _, cwd: __, idleTimeout, maxBudgetUsd, deadline, ...fixed } = input;
      if (Object.keys(fixed).length > 0) {
        throw new UserError(
          `The session ${id} is still open, so ${Object.keys(fixed).join(' and ')} cannot change. End it first, or leave that out.`,
        );
      }
      const session = client.attach(id);
      await session.signal('setLimits', { idleTimeout, maxBudgetUsd, deadline });
      this.follow(session, await backlogOf(id));
    } else if (input.resume !== undefined) await Review.of(input.resume, process.env);
    this.tell(`Session ${id}. /help lists the commands.`);
    this.editor.open();
    await new Promise<void>((resolve) => (this.onLeft = resolve));
  }

  private async handleLine(line: string): Promise<void> {
    const [, command, rest = ''] = /^\/(\w+)(?:\s+([^]*))?$/.exec(line) ?? [];
    switch (command) {
      case 'help':
        return this.tell(HELP);
      case 'cost':
        return this.tell(this.costs());
      case 'compact':
        if (!this.open) throw new UserError('The session is not open. Send a message first.');
        return this.open.session.signal('compact', { instructions: rest || undefined });
      case 'rewind':
        return this.rewind(rest);
      case 'exit':
      case 'quit':
        return this.exit();
      default:
        return line === '' ? undefined : this.send(line);
    }
  }

  private async send(text: string): Promise<void> {
    // A preparation that is still under way counts for nothing.
    if (this.preparedMs) this.tell(`Its context was prepared while you typed, which saved ${this.preparedMs} ms.`);
    this.savedMs += this.preparedMs ?? 0;
    this.preparedMs = undefined;
    if (this.open) {
      try {
        // A worker may take a while to say so, and Esc and /exit must not take the session for idle meanwhile.
        if (this.renderer.phase !== 'paused') this.renderer.phase = undefined;
        return await this.open.session.send(text);
      } catch (error) {
        if (await this.client.isRunning(this.id)) throw error;
        await this.open?.followed;
      }
    }
    this.follow(await this.client.start({ ...this.input, prompt: text }, this.id));
  }

  private follow(session: SessionHandle, backlog?: Backlog): void {
    const followed = (async () => {
      for await (const event of eventsWithPrompts(session, this.editor, backlog)) this.see(event, backlog?.end ?? 0);
      this.renderer.stop();
      await session.result();
    })();
    this.renderer.phase = undefined;
    this.open = { session, followed: followed.catch(this.showError).finally(() => (this.open = undefined)) };
  }

  private see(event: RunEvent, backlog: number): void {
    if (event.type === 'result') {
      this.preparedMs = undefined;
      this.closedRunsUsd += event.result.costUsd;
      return this.renderer.finish(event.result);
    }
    if (event.type === 'started') {
      this.skills = event.skills;
      this.input = { ...this.input, resume: this.id };
    }
    if (event.type === 'prepared' && this.preparedMs !== undefined) this.preparedMs = event.ms;
    this.renderer.showsPrompts = event.offset <= backlog;
    this.renderer.show(event);
  }

  private prepare(): void {
    if (this.renderer.phase !== 'idle' || this.preparedMs !== undefined) return;
    this.preparedMs = 0;
    this.open?.session.signal('prepare', undefined).catch(() => undefined);
  }

  private get isAtWork(): boolean {
    return this.open !== undefined && [undefined, 'waiting'].includes(this.renderer.phase);
  }

  /** False if there was nothing to interrupt. With no worker to take it up, a second Ctrl-C must still get out. */
  private interrupt(): boolean {
    if (!this.isAtWork) return false;
    this.renderer.phase = 'closing';
    this.open?.session.signal('interrupt', undefined).catch(this.showError);
    return true;
  }

  private costs(): string {
    const costUsd = this.closedRunsUsd + (this.open ? this.renderer.costUsd : 0);
    const saved = `Preparing while you typed has saved ${this.savedMs} ms.`;
    return `${dollars(costUsd, this.renderer.isEstimate)} after ${plural(this.renderer.turn, 'turn')}. ${saved}`;
  }

  private async rewind(turn: string): Promise<void> {
    if (this.input.resume !== this.id) throw new UserError('There is nothing to rewind yet.');
    if (this.isAtWork) throw new UserError('It is still at work. Interrupt it first.');
    const { timeline } = await Review.of(this.id, process.env);
    if (!/^\d+$/.test(turn)) throw new UserError(`Say where to: /rewind TURN, from 0 to ${timeline.lastTurn}.`);
    timeline.endOf(Number(turn));
    const { followed } = this.open ?? {};
    await this.close();
    await followed;
    this.editor.close();
    await rewind(this.id, { to: Number(turn) }).finally(() => this.editor.open());
  }

  /** An interrupted session would wait for ever. */
  private async close(): Promise<void> {
    const { session } = this.open ?? {};
    if (this.isAtWork || this.renderer.phase === 'idle') await session?.signal('setLimits', { idleTimeout: '0s' });
    else await session?.cancel();
  }

  private async exit(): Promise<void> {
    const { isAtWork } = this;
    await this.close().catch(this.showError);
    this.leave(isAtWork ? 'The session is still running, and closes when it has finished.' : 'The session has ended.');
  }

  private leave(how = this.open ? 'The session is still open.' : 'The session is not running.'): void {
    const word = shellWord(this.id);
    this.editor.close();
    if (this.input.resume === this.id || this.open) this.tell(`${how} To go on: longhaul chat --resume ${word}`);
    this.editor.mute();
    this.onLeft();
  }

  /** What the user says is done in order. */
  private enqueue(work: () => Promise<void>): void {
    this.queue = this.queue.then(work).catch(this.showError);
  }

  private readonly showError = (error: unknown): void => this.editor.print(printable(messageOf(error)));

  private tell(text: string): void {
    this.editor.print(painterFor(process.stderr)('dim', printable(text)));
  }
}
