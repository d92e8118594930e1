import type { LonghaulClient } from '../../client/client';
import type { SessionHandle } from '../../client/run-handle';
import { UserError } from '../../core/errors';
import { type Mode, MODES } from '../../core/session-api';
import type { SessionInput, SignalInput } from '../../core/session-input';
import { CHAT_COMMANDS } from '../../engines/extensions/unknown-command';
import type * as Facts from './session-facts';

type ChatChanges = Pick<SessionInput, 'model' | 'permissionMode'>;

/** Those that Shift+Tab goes through. A slip of the hand must not reach the others. */
const CYCLE: readonly Mode[] = ['default', 'acceptEdits', 'plan'];

/** It reads settings and skills, which a chat that only talks need not load. */
const sessionFacts = (): Promise<typeof Facts> => import('./session-facts.js');

/**
 * The input with which a chat starts its session's next run. A run keeps the model and the mode that it started with, so
 * the chat changes them by closing it and resuming the session.
 */
export class ChatInput {
  id: string | undefined;
  cwd = process.cwd();
  private input: SessionInput;
  private files: SessionInput['file'];
  /** For one run only. Later ones inherit them, and must not go back to plan mode once a plan is approved. */
  private changes: ChatChanges;
  private sent: ChatChanges | undefined;

  constructor(
    private readonly given: SessionInput,
    sessionId: string | undefined,
  ) {
    const { model, permissionMode, file, ...input } = given;
    this.id = sessionId ?? given.resume;
    this.input = input;
    this.files = file;
    this.changes = { model, permissionMode };
  }

  /** Whether the store has the session. */
  get hasBegun(): boolean {
    return this.id !== undefined && this.input.resume === this.id;
  }

  get hasChanges(): boolean {
    return this.changes !== this.sent && Object.values(this.changes).some((value) => value !== undefined);
  }

  get resumed(): string | undefined {
    return this.input.resume;
  }

  /** A session that is resumed keeps its folder, wherever the chat is. */
  async findWorkspace(): Promise<void> {
    if (this.resumed !== undefined) this.cwd = (await this.facts()).input.cwd ?? this.cwd;
  }

  limitsForOpenSession(): SignalInput<'setLimits'> {
    const { resume: _, cwd: __, idleTimeout, maxBudgetUsd, deadline, ...fixed } = this.given;
    if (Object.keys(fixed).length === 0) return { idleTimeout, maxBudgetUsd, deadline };
    throw new UserError(
      `The session ${this.id} is still open, so ${Object.keys(fixed).join(' and ')} cannot change. End it first, or leave that out.`,
    );
  }

  async start(client: LonghaulClient, prompt: string): Promise<SessionHandle> {
    const session = await client.start({ labelRounds: true, ...this.next, prompt, file: this.files }, this.id);
    [this.id, this.sent, this.files] = [session.id, this.changes, undefined];
    return session;
  }

  hasOpened(): void {
    this.input = { ...this.input, resume: this.id };
    if (this.changes === this.sent) this.changes = {};
  }

  /** The next run is of a new session, with the options that this one has come to. */
  async startOver(): Promise<void> {
    const {
      model,
      permissionMode,
      resume: _,
      ...input
    } = { ...(await this.facts()).input, ...this.next, cwd: this.cwd };
    [this.id, this.sent, this.input, this.changes] = [undefined, undefined, input, { model, permissionMode }];
  }

  /** Changes it if a name is given, and returns what to tell the user. */
  async model(name: string): Promise<string> {
    if (/\s/.test(name)) throw new UserError('Give one name, as in /model sonnet.');
    if (name === '') return `The model is ${this.changes.model ?? (await this.facts()).model}. /model NAME changes it.`;
    this.changes = { ...this.changes, model: name };
    return `From your next message on, the model is ${name}.`;
  }

  async mode(name: string): Promise<string> {
    const mode = MODES.find((one) => one.toLowerCase() === name.toLowerCase());
    const modes = `/mode takes ${MODES.join(', ')}.`;
    if (name === '') return `The permission mode is ${await this.currentMode()}. ${modes}`;
    if (!mode) throw new UserError(`There is no mode ${name}. ${modes}`);
    const isBack = this.hasBegun && this.sent !== this.changes && mode === (await this.facts()).permissionMode;
    this.changes = { ...this.changes, permissionMode: isBack ? undefined : mode };
    return `From your next message on, the permission mode is ${mode}.`;
  }

  async nextMode(): Promise<string> {
    const current = await this.currentMode();
    return this.mode(CYCLE[CYCLE.findIndex((mode) => mode === current) + 1] ?? 'default');
  }

  async commands(): Promise<string[]> {
    const { skills } = await (await this.facts()).catalog();
    return [...CHAT_COMMANDS, ...skills.map(({ name }) => name)];
  }

  async assertKnown(command: string): Promise<void> {
    await (await sessionFacts()).assertKnownCommand(command, this.input.resume, this.input);
  }

  private async currentMode(): Promise<string> {
    return this.changes.permissionMode ?? (await this.facts()).permissionMode;
  }

  private async facts(): Promise<Facts.SessionFacts> {
    return (await sessionFacts()).factsOf(this.input.resume, this.input);
  }

  /** A field that is there but undefined would hide what a resumed session inherits. */
  private get next(): SessionInput {
    const { model, permissionMode } = this.changes;
    return { ...this.input, ...(model && { model }), ...(permissionMode && { permissionMode }) };
  }
}
