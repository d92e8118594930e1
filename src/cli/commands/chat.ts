import { assertIdIsFresh } from '../../agent/state/session-store';
import type { LonghaulClient } from '../../client/client';
import type { RunEvent, SessionHandle } from '../../client/run-handle';
import { messageOf, UserError } from '../../core/errors';
import { parseOrExplain } from '../../core/parse';
import { sessionInputSchema } from '../../core/session-input';
import { dollars, plural, shellWord } from '../../core/text';
import { isChatCommand, unknownCommand } from '../../engines/extensions/unknown-command';
import { Review } from '../../features/review/review';
import { storageIn } from '../../platform/store/storage';
import { type Backlog, backlogOf } from '../follow/approvals';
import { eventsWithPrompts } from '../follow/follow';
import { completionsOf } from '../view/completion';
import { Editor } from '../view/editor';
import { hasTerminal } from '../view/prompt';
import { Renderer } from '../view/render';
import { painterFor, printable } from '../view/terminal';
import { ChatInput } from './chat-input';
import { connect } from './connect';
import { rewind } from './review';
import { continued, inputOf, type SessionFlags } from './session-flags';
import { runUsersCommand } from './shell-escape';
import { renewTrust } from './trust';

const IDLE_TIMEOUT = '24h';
/** Of the user's own commands, the model is told of this many, the last ones. */
const MAX_UNSENT = 5;

const HELP = `@path                    attach a file; Tab completes
!command                 run it yourself; its output goes with your next message
/clear                   start a new conversation
/compact [what to keep]  summarise the context
/cost                    what this chat has cost
/mode [MODE]             show or change the permission mode; Shift+Tab goes to the next
/model [NAME]            show or change the model
/rewind TURN             undo the session's changes and its conversation after a turn; 0 is the start
/exit, or Ctrl-D         end the session, once it has finished its work
/NAME                    a skill; Tab completes
Esc or Ctrl-C interrupts. You can type while it works. End a line with \\ to go on in the next.`;

const COMMAND = /^\/(\S+)\s*([^]*)$/;
/** Not a Markdown image. */
const SHELL_ESCAPE = /^!(?!\[)/;

export async function chat(prompt: string | undefined, flags: SessionFlags): Promise<void> {
  if (!hasTerminal())
    throw new UserError('A chat needs a terminal. In a script, use `longhaul run` and `longhaul send`.');
  const { sessionId } = flags;
  const given = { idleTimeout: IDLE_TIMEOUT, ...inputOf(flags) };
  parseOrExplain(sessionInputSchema, { ...given, prompt: prompt ?? '-' }, 'The command line');
  if (sessionId !== undefined && sessionId !== given.resume) await assertIdIsFresh(storageIn(process.env), sessionId);
  await renewTrust(given);
  await using client = await connect({ startsWork: true });
  await new Chat(client, new ChatInput({ ...given, ...(await continued(flags, client)) }, sessionId)).run(prompt);
}

/** The session is the chat, and this only its window. One that has closed is resumed by the next message. */
class Chat {
  private readonly editor = new Editor({
    line: (text) =>
      this.enqueue(() => (SHELL_ESCAPE.test(text) ? this.runCommand(text.slice(1).trim()) : this.handleLine(text))),
    typing: () => this.prepare(),
    escape: () => this.interrupt(),
    interrupt: () => this.interrupt() || this.leave(),
    end: () => this.enqueue(() => this.exit()),
    backTab: () => this.enqueue(async () => this.tellOfChange(await this.input.nextMode())),
    complete: (line) => completionsOf(line, this.input.cwd, () => this.input.commands()),
    isCommand: (text, mayBeFreeText) => {
      const name = COMMAND.exec(text)?.[1] ?? '';
      return mayBeFreeText ? isChatCommand(name) : SHELL_ESCAPE.test(text) || unknownCommand(name, []) !== undefined;
    },
  });
  private readonly renderer = new Renderer(this.editor);
  /** Set once this message's context has been asked for: the time that the worker spent on it, and need not again. */
  private preparedMs: number | undefined;
  private savedMs = 0;
  private open: { session: SessionHandle; followed: Promise<void>; endsQuietly?: boolean } | undefined;
  private usersCommand: AbortController | undefined;
  /** What the user's own commands have printed since the last message. */
  private unsent: string[] = [];
  private closedRunsUsd = 0;
  private queue = Promise.resolve();
  private onLeft = (): void => undefined;

  constructor(
    private readonly client: LonghaulClient,
    private readonly input: ChatInput,
  ) {}

  async run(prompt: string | undefined): Promise<void> {
    const { client, input } = this;
    const { id } = input;
    if (id !== undefined && input.hasBegun && (await client.isRunning(id))) {
      const session = client.attach(id);
      await session.signal('setLimits', input.limitsForOpenSession());
      this.follow(session, await backlogOf(id));
    } else if (input.resumed !== undefined) await Review.of(input.resumed, process.env);
    await input.findWorkspace();
    this.tell(`${id === undefined ? '' : `Session ${id}. `}/help lists the commands.`);
    this.editor.open();
    if (prompt !== undefined) {
      this.editor.print(printable(`> ${prompt}`));
      this.enqueue(() => this.handleLine(prompt.trim()));
    }
    await new Promise<void>((resolve) => (this.onLeft = resolve));
  }

  private async handleLine(line: string): Promise<void> {
    const [, command = '', rest = ''] = COMMAND.exec(line === '/' || line === '/?' ? '/help' : line) ?? [];
    if (!isChatCommand(command)) return line === '' ? undefined : this.send(line);
    switch (command) {
      case 'help':
        return this.tell(HELP);
      case 'cost':
        return this.tell(this.costs());
      case 'clear':
        return this.clear();
      case 'model':
        return this.tellOfChange(await this.input.model(rest));
      case 'mode':
        return this.tellOfChange(await this.input.mode(rest));
      case 'compact':
        if (!this.open) throw new UserError('The session is not open. Send a message first.');
        return this.open.session.signal('compact', { instructions: rest || undefined });
      case 'rewind':
        return this.rewind(rest);
      case 'exit':
      case 'quit':
        return this.exit();
    }
  }

  private async send(typed: string): Promise<void> {
    const isCommand = /^\/[^\s/]+(\s|$)/.test(typed);
    if (isCommand) await this.input.assertKnown(typed);
    // A preparation that is still under way counts for nothing.
    if (this.preparedMs) this.tell(`Its context was prepared while you typed, which saved ${this.preparedMs} ms.`);
    this.savedMs += this.preparedMs ?? 0;
    this.preparedMs = undefined;
    // What follows a skill's name would be taken for its arguments.
    const text = [typed, ...(isCommand ? [] : this.unsent.splice(0))].join('\n\n');
    if (this.input.hasChanges && !this.isAtWork) await this.closeQuietly();
    if (this.open) {
      const { id } = this.open.session;
      try {
        // A worker may take a while to say so, and Esc and /exit must not take the session for idle meanwhile.
        if (this.renderer.phase !== 'paused') this.renderer.phase = undefined;
        return await this.open.session.send(text);
      } catch (error) {
        if (await this.client.isRunning(id)) throw error;
        await this.open?.followed;
      }
    }
    const isNew = this.input.id === undefined;
    const session = await this.input.start(this.client, text);
    if (isNew) this.tell(`Session ${session.id}.`);
    this.follow(session);
  }

  private async runCommand(command: string): Promise<void> {
    if (command === '') throw new UserError('Put a command after the !, as in !git status.');
    const { signal } = (this.usersCommand = new AbortController());
    const report = runUsersCommand(command, this.input.cwd, this.editor, signal);
    this.unsent = [...this.unsent, await report.finally(() => (this.usersCommand = undefined))].slice(-MAX_UNSENT);
  }

  private tellOfChange(text: string): void {
    const isLate = this.input.hasChanges && this.isAtWork;
    this.tell(isLate ? `${text} The work in hand goes on as it was, until it ends or you interrupt it.` : text);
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
      return this.open?.endsQuietly ? undefined : this.renderer.finish(event.result);
    }
    if (event.type === 'started') this.input.hasOpened();
    if (event.type === 'prepared' && this.preparedMs !== undefined) this.preparedMs = event.ms;
    this.renderer.showsPrompts = event.offset <= backlog;
    this.renderer.show(event);
  }

  private prepare(): void {
    if (this.renderer.phase !== 'idle' || this.preparedMs !== undefined || this.input.hasChanges) return;
    this.preparedMs = 0;
    this.open?.session.signal('prepare', undefined).catch(() => undefined);
  }

  private get isAtWork(): boolean {
    return this.open !== undefined && [undefined, 'waiting'].includes(this.renderer.phase);
  }

  /** False if there was nothing to interrupt. With no worker to take it up, a second Ctrl-C must still get out. */
  private interrupt(): boolean {
    if (this.usersCommand && !this.usersCommand.signal.aborted) {
      this.usersCommand.abort(new UserError('The command was stopped.'));
      return true;
    }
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
    const { id, hasBegun } = this.input;
    if (id === undefined || !hasBegun) throw new UserError('There is nothing to rewind yet.');
    if (this.isAtWork) throw new UserError('It is still at work. Interrupt it first.');
    const { timeline } = await Review.of(id, process.env);
    if (!/^\d+$/.test(turn)) throw new UserError(`Say where to: /rewind TURN, from 0 to ${timeline.lastTurn}.`);
    timeline.endOf(Number(turn));
    await this.closeQuietly();
    this.editor.close();
    await rewind(id, { to: Number(turn) }).finally(() => this.editor.open());
  }

  private async clear(): Promise<void> {
    if (this.isAtWork) throw new UserError('It is still at work. Interrupt it first.');
    await this.closeQuietly();
    const earlier = this.howToGoOn;
    await this.input.startOver();
    this.unsent = [];
    this.renderer.turn = 0;
    this.tell(`The next message starts a new conversation.${earlier && ` To go back: ${earlier}`}`);
  }

  /** For a chat that goes on, in another run. */
  private async closeQuietly(): Promise<void> {
    const { open } = this;
    if (!open) return;
    open.endsQuietly = true;
    // It may have closed by itself just now.
    await this.close().catch(async (error: unknown) => {
      if (await this.client.isRunning(open.session.id)) throw error;
    });
    await open.followed;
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
    this.editor.close();
    if (this.howToGoOn) this.tell(`${how} To go on: ${this.howToGoOn}`);
    this.editor.mute();
    this.onLeft();
  }

  private get howToGoOn(): string {
    const { id, hasBegun } = this.input;
    return id !== undefined && (hasBegun || this.open) ? `longhaul chat --resume ${shellWord(id)}` : '';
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
