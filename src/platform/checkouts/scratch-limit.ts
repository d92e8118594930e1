import { availableParallelism } from 'node:os';

/** Besides its fill, a further checkout has to be read once more by git, and removed. */
const FILLS_A_CHECKOUT = 3;

/**
 * Bounds the scratch checkouts that are in use at once. Where a check is over sooner than a checkout is filled, it is
 * quicker to wait for one, and a check for each core keeps the machine busy. Where checks take longer, the bound rises by
 * one each time that none has ended for as long as a further checkout would cost.
 */
export class ScratchLimit {
  private fillMs = 0;
  private readonly inUse = new Set<string>();
  private readonly line: { readonly folder: string; readonly admit: () => void }[] = [];
  private patience: NodeJS.Timeout | undefined;

  constructor(private limit = availableParallelism()) {}

  /** First come, first served. */
  enter(folder: string, fillMs: number): Promise<void> {
    this.fillMs = fillMs;
    return new Promise((admit) => {
      this.line.push({ folder, admit });
      this.advance();
    });
  }

  leave(folder: string): void {
    if (this.inUse.delete(folder)) this.advance();
  }

  raiseTo(limit: number): void {
    this.limit = Math.max(this.limit, limit);
    this.advance();
  }

  private advance(): void {
    for (let next; this.inUse.size < this.limit && (next = this.line.shift());) {
      clearTimeout(this.patience);
      this.patience = undefined;
      this.inUse.add(next.folder);
      next.admit();
    }
    if (this.line.length > 0)
      this.patience ??= setTimeout(() => this.raiseTo(this.limit + 1), FILLS_A_CHECKOUT * this.fillMs);
  }
}
