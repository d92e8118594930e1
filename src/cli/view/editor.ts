import { clearScreenDown, createInterface, type Interface, type Key, moveCursor } from 'node:readline';
import type { Completions } from './completion';
import { untilKeysRest } from './prompt';
import type { Screen } from './screen';

const PROMPT = '> ';
const QUESTION_WAITS = 'A question waits. Send your message first, or clear it with Ctrl-C.';
/** A key that follows Esc within this time is read as part of one sequence. */
const ESCAPE_MS = 50;
/** With this on, a terminal marks pasted text, so that its line breaks need not send it. */
const [MARK_PASTES, UNMARK_PASTES] = ['\x1b[?2004h', '\x1b[?2004l'];

interface EditorListener {
  line(text: string): void;
  /** The first key of a message. */
  typing(): void;
  escape(): void;
  /** Ctrl-C, with nothing typed. */
  interrupt(): void;
  /** Ctrl-D. */
  end(): void;
  /** Shift+Tab. */
  backTab(): void;
  complete(line: string): Promise<Completions>;
  /** Such a line does not answer a question. */
  isCommand(text: string, mayBeFreeText: boolean): boolean;
}

/** A line that can be edited at any time, under the session's output. The live lines are part of its prompt. */
export class Editor implements Screen {
  readonly isLive = true;
  private lines: Interface | undefined;
  private history: string[] = [];
  private live: readonly string[] = [];
  private question: { text: string; isFreeText: boolean; answer(line: string): void } | undefined;
  /** The earlier lines of the message: pasted, or ended with a backslash. */
  private begun: string[] = [];
  private isPasting = false;
  private isQuestionHeld = false;
  private isMuted = false;
  private wasEmpty = true;

  constructor(private readonly listener: EditorListener) {}

  open(): void {
    const { listener, history } = this;
    const completer = (line: string, done: (error: null, found: Completions) => void): void =>
      void listener
        .complete(line)
        .catch((): Completions => [[], line])
        .then((found) => done(null, found));
    const lines = createInterface({
      input: process.stdin,
      output: process.stderr,
      history,
      completer,
      escapeCodeTimeout: ESCAPE_MS,
    });
    this.lines = lines;
    lines.on('history', (entries) => (this.history = entries));
    lines.on('line', (line) => this.enter(line));
    lines.on('SIGINT', () => (lines.line || this.begun.splice(0).length > 0 ? this.clearLine() : listener.interrupt()));
    lines.on('close', () => this.lines && listener.end());
    process.stdin.on('keypress', this.onKey);
    process.stderr.write(MARK_PASTES);
    this.draw();
  }

  close(): void {
    const { lines } = this;
    if (!lines) return;
    this.erase(lines);
    this.lines = undefined;
    process.stdin.off('keypress', this.onKey);
    process.stderr.write(UNMARK_PASTES);
    lines.close();
  }

  /** The user has left. What the session still does is not shown. */
  mute(): void {
    this.isMuted = true;
  }

  print(text: string): void {
    if (this.isMuted) return;
    const rows = this.lines ? this.erase(this.lines) : 0;
    // Readline goes back up as far as it last came down.
    process.stderr.write(`${text}\n${'\n'.repeat(rows)}`);
    this.draw();
  }

  setLive(lines: readonly string[]): void {
    if (lines.join('\n') === this.live.join('\n')) return;
    this.live = lines;
    this.draw();
  }

  /** The question waits for a message that is being typed, so that no part of that is taken for the answer. */
  async ask(text: string, signal: AbortSignal, { isFreeText = false } = {}): Promise<string | undefined> {
    do {
      this.holdQuestion(this.hasDraft);
      await untilKeysRest(signal);
    } while (this.hasDraft && !signal.aborted);
    this.holdQuestion(false);
    if (signal.aborted || !this.lines) return undefined;
    return new Promise((resolve) => {
      // Half an answer to a question that is dropped stays as a draft, and so holds back the next one.
      const answer = (line?: string): void => {
        signal.removeEventListener('abort', drop);
        this.question = undefined;
        this.draw();
        resolve(line);
      };
      const drop = (): void => answer();
      signal.addEventListener('abort', drop);
      this.question = { text, isFreeText, answer };
      this.draw();
    });
  }

  private holdQuestion(isHeld: boolean): void {
    if (isHeld === this.isQuestionHeld) return;
    this.isQuestionHeld = isHeld;
    this.draw();
  }

  private readonly onKey = (_: unknown, { name, shift }: Key): void => {
    if (name === 'paste-start' || name === 'paste-end') this.isPasting = name === 'paste-start';
    if (name === 'escape') this.listener.escape();
    if (name === 'tab' && shift) this.listener.backTab();
    // A command must not buy a compaction.
    const isEmpty = /^(\/\S*|\/(compact|rewind|model?) .*|!.*)?$/.test(this.lines?.line ?? '');
    if (this.wasEmpty && !isEmpty && !this.question) this.listener.typing();
    this.wasEmpty = isEmpty;
  };

  private enter(line: string): void {
    // Enter has left the prompt on the screen, with the live lines in it.
    const rows = this.lines?.getCursorPos().rows ?? 0;
    const prompt = this.promptLine;
    const lineRows = Math.ceil((prompt.length + line.length + 1) / (process.stderr.columns || 80));
    moveCursor(process.stderr, 0, -rows - lineRows);
    clearScreenDown(process.stderr);
    process.stderr.write(`${prompt}${line}\n`);
    const goesOn = this.isPasting || line.endsWith('\\');
    if (goesOn) this.begun.push(this.isPasting ? line : line.slice(0, -1));
    this.draw();
    if (goesOn) return;
    const text = [...this.begun.splice(0), line].join('\n').trim();
    if (this.question && !this.listener.isCommand(text, this.question.isFreeText)) this.question.answer(text);
    else this.listener.line(text);
  }

  private clearLine(): void {
    this.lines?.write(null, { ctrl: true, name: 'e' });
    this.lines?.write(null, { ctrl: true, name: 'u' });
  }

  private get hasDraft(): boolean {
    return this.lines !== undefined && (this.lines.line !== '' || this.begun.length > 0 || this.isPasting);
  }

  private get promptLine(): string {
    return this.question?.text ?? PROMPT;
  }

  private erase(lines: Interface): number {
    const { rows } = lines.getCursorPos();
    process.stderr.write('\r');
    moveCursor(process.stderr, 0, -rows);
    clearScreenDown(process.stderr);
    return rows;
  }

  private draw(): void {
    const live = this.question ? [] : this.live.slice(-Math.floor((process.stderr.rows || 24) / 3));
    this.lines?.setPrompt([...live, ...(this.isQuestionHeld ? [QUESTION_WAITS] : []), this.promptLine].join('\n'));
    this.lines?.prompt(true);
  }
}
