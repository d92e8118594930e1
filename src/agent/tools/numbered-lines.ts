import { head, plural } from '../../core/text';
import { MAX_RESULT_CHARS } from './define-tool';

export const MAX_LINE_CHARS = 2000;
/** Kept free for a line's number and cut mark, and for the closing notice. */
const NOTICE_CHARS = 300;

/** Lines and columns count from 1. `column` applies to the first line only. */
interface LineWindow {
  offset: number;
  limit: number;
  column: number;
}

/** The numbered lines of a window on a text. The text streams through, and only what will be shown is kept. */
export class NumberedLines {
  private readonly rows: string[] = [];
  private readonly width: number;
  private room = MAX_RESULT_CHARS - NOTICE_CHARS;
  private line = 1;
  /** How long the current line is so far, and the part of it that may be shown. */
  private length = 0;
  private kept = '';

  constructor(private readonly window: LineWindow) {
    this.width = window.limit === 1 ? this.room - NOTICE_CHARS : MAX_LINE_CHARS;
  }

  /** Whatever comes now is only counted. */
  get isFull(): boolean {
    return this.line >= this.window.offset && !this.isShown;
  }

  add(text: string): void {
    let start = 0;
    for (let end = text.indexOf('\n'); end !== -1; end = text.indexOf('\n', start)) {
      this.extendLine(text, start, end);
      this.endLine();
      start = end + 1;
    }
    this.extendLine(text, start, text.length);
  }

  finish(name: string): string {
    if (this.length > 0) this.endLine();
    const total = this.line - 1;
    const { offset } = this.window;
    if (total === 0) return `${name} is empty.`;
    if (offset > total) throw new Error(`${name} has only ${plural(total, 'line')}. Use an offset from 1 to ${total}.`);
    const last = offset + this.rows.length - 1;
    const notice = last < total ? `\n\n[Lines ${offset}-${last} of ${total}. Read on with offset=${last + 1}.]` : '';
    return this.rows.join('\n') + notice;
  }

  response(filePath: string): object {
    const content = this.rows.map((row) => row.slice(row.indexOf('\t') + 1)).join('\n');
    const lines = { numLines: this.rows.length, startLine: this.window.offset, totalLines: this.line - 1 };
    return { type: 'text', file: { filePath, content, ...lines } };
  }

  private get isShown(): boolean {
    return this.line === this.window.offset + this.rows.length && this.rows.length < this.window.limit;
  }

  private get skipped(): number {
    return this.line === this.window.offset ? this.window.column - 1 : 0;
  }

  private extendLine(text: string, start: number, end: number): void {
    // Two characters more than fit tell a line that is too long from one that merely ends in a carriage return.
    const wanted = this.isShown ? this.width + 2 - this.kept.length : 0;
    if (wanted > 0) {
      const from = start + Math.max(0, this.skipped - this.length);
      this.kept += text.slice(from, Math.min(end, from + wanted));
    }
    this.length += end - start;
  }

  private endLine(): void {
    if (this.isShown) {
      const row = `${this.line}\t${this.render()}`;
      this.room -= row.length + 1;
      if (this.room >= 0) this.rows.push(row);
    }
    this.line++;
    this.length = 0;
    this.kept = '';
  }

  private render(): string {
    const text = this.kept.replace(/\r$/, '').toWellFormed();
    if (text.length <= this.width) return text;
    const part = head(text, this.width);
    const next = `offset=${this.line}, limit=1, column=${this.skipped + part.length + 1}`;
    return `${part}… [Cut: the line has ${plural(this.length, 'character')}. Read on with ${next}.]`;
  }
}
