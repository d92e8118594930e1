import { hasTerminal, prompt } from './prompt';

/** Where a session is shown. Whoever gives it text has made that printable. */
export interface Screen {
  /** Whether it shows the lines given to `setLive`. */
  readonly isLive: boolean;
  /** Lines that stay. */
  print(text: string): void;
  /** The lines at the bottom, which the next ones replace. */
  setLive(lines: readonly string[]): void;
  /** Undefined if nobody is there to answer, or `signal` fires first. An answer that `isFreeText` may look like a command. */
  ask(question: string, signal: AbortSignal, options?: { isFreeText: boolean }): Promise<string | undefined>;
}

const [NO_WRAP, WRAP, ERASE_DOWN] = ['\x1b[?7l', '\x1b[?7h', '\x1b[J'];

export class StderrScreen implements Screen {
  readonly isLive = process.stderr.isTTY && process.env.TERM !== 'dumb';
  private live: readonly string[] = [];
  private drawnRows = 0;
  private isAsking = false;

  print(text: string): void {
    this.draw(`${text}\n`);
  }

  setLive(lines: readonly string[]): void {
    if (!this.isLive || lines.join('\n') === this.live.join('\n')) return;
    this.live = lines;
    this.draw('');
  }

  async ask(question: string, signal: AbortSignal): Promise<string | undefined> {
    if (!hasTerminal()) return undefined;
    this.isAsking = true;
    this.draw('');
    const line = await prompt(question, signal);
    this.isAsking = false;
    this.draw(line === undefined ? '\n' : '');
    return line;
  }

  /** Live lines are cut at the edge, so that each is one row however wide its characters are. */
  private draw(lasting: string): void {
    const rows = this.isAsking ? [] : this.live.slice(1 - (process.stderr.rows || 24));
    const erase = this.drawnRows > 0 ? `\r\x1b[${this.drawnRows}A${ERASE_DOWN}` : '';
    this.drawnRows = rows.length;
    process.stderr.write(erase + lasting + (rows.length > 0 ? `${NO_WRAP}${rows.join('\n')}${WRAP}\n` : ''));
  }
}
