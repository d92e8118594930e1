/** Kept free for the closing notices. */
const NOTICE_CHARS = 400;

/** One page of a search's results, bounded by count and by size. */
export class Listing {
  private readonly rows: string[] = [];
  private readonly offset: number;
  private readonly limit: number;
  private room: number;
  private offered = 0;
  private isCut = false;

  constructor(bounds: { offset?: number; limit: number; maxChars: number }) {
    this.offset = bounds.offset ?? 0;
    this.limit = bounds.limit;
    this.room = bounds.maxChars - NOTICE_CHARS;
  }

  /** False once the page is full. */
  add(row: string): boolean {
    if (this.offered++ < this.offset) return true;
    this.room -= row.length + 1;
    this.isCut = this.rows.length === this.limit || this.room < 0;
    if (!this.isCut) this.rows.push(row);
    return !this.isCut;
  }

  render(words: { none: string; cut: (shown: number) => string; warning: string | undefined }): string {
    const empty = this.offered > 0 ? `The results end at offset ${this.offered}. Use a lower offset.` : words.none;
    const notices = [this.isCut && words.cut(this.rows.length), words.warning].filter(Boolean);
    return [this.rows.join('\n') || empty, ...notices.map((notice) => `[${notice}]`)].join('\n\n');
  }
}
