import type { MergeOutcome } from '../../core/item-transitions';
import type { Landing } from '../../platform/checkouts/repository';
import type { Work } from '../../platform/git/commits';
import type { Journal } from '../../platform/store/journal';

export type Rejection = Omit<Extract<MergeOutcome, { kind: 'rejected' }>, 'kind' | 'tip'>;

export interface MergeGroup {
  readonly key: string;
  readonly journal: Journal;
  /** How many candidates there are. They are known by their positions. */
  readonly size: number;
  readonly signal?: AbortSignal;
  tip(): Promise<string>;
  land(position: number, onto: string): Promise<Landing>;
  /** Runs the checks of those candidates on the commit. */
  check(commit: string, positions: number[], key: string): Promise<Rejection | undefined>;
  /** The commits as they are to be on the branch, oldest first. */
  sign(commits: Work): Promise<string[]>;
  /** False if someone else has moved the branch. */
  move(from: string, to: string): Promise<boolean>;
}

/** Some candidates, landed one on another from the branch's tip. */
interface Trial {
  readonly tip: string;
  readonly top: string;
  /** What becomes of each if `top` passes. */
  readonly outcomes: MergeOutcome[];
}

/** Puts one commit on the branch for each candidate that passes, and says what became of them all, in order. */
export async function mergeGroup(group: MergeGroup): Promise<MergeOutcome[]> {
  const queue = new MergeQueue(group);
  await queue.settle(Array.from({ length: group.size }, (_, position) => position));
  return queue.outcomes;
}

/** Whatever a step learns from outside is journalled, so a retry takes the same path up to where the last one died. */
class MergeQueue {
  /** Candidates are settled strictly in order, so the length of this is the position of the next. */
  readonly outcomes: MergeOutcome[] = [];
  private trials = 0;

  constructor(private readonly group: MergeGroup) {}

  async settle(positions: number[]): Promise<void> {
    if (positions.length === 0) return;
    const { group } = this;
    const key = `${group.key}-trial-${this.trials++}`;
    const { tip, top, outcomes } = await this.once(key, () => this.land(positions));
    let commits: string[] = [];
    // Release 0.1.0 kept its verdicts elsewhere, and did not sign.
    const isSettled = !(await group.journal.has(`${key}-verdict`)) && (await group.journal.resultOf(`${key}-move`));
    if (top !== tip && !isSettled) {
      // Those merged earlier count, or one could break another's check and still get in.
      const included = [...this.outcomes, ...outcomes].flatMap(({ kind }, at) => (kind === 'merged' ? [at] : []));
      const verdict = await this.once(`${key}-verdict`, async () => {
        const rejection = await group.check(top, included, group.key);
        return rejection ? { rejection } : { commits: await group.sign({ base: tip, commit: top }) };
      });
      if (verdict.rejection) return this.bisect(positions, { kind: 'rejected', tip, ...verdict.rejection });
      commits = [...verdict.commits];
      if (!(await this.once(`${key}-move`, () => group.move(tip, commits.at(-1) ?? top))))
        return this.settle(positions);
    }
    this.outcomes.push(
      ...outcomes.map((one) => (one.kind === 'merged' ? { ...one, commit: commits.shift() ?? one.commit } : one)),
    );
  }

  private async bisect(positions: number[], rejection: MergeOutcome): Promise<void> {
    if (positions.length === 1) return void this.outcomes.push(rejection);
    const half = Math.ceil(positions.length / 2);
    await this.settle(positions.slice(0, half));
    await this.settle(positions.slice(half));
  }

  private async land(positions: number[]): Promise<Trial> {
    const tip = await this.group.tip();
    let top = tip;
    const outcomes: MergeOutcome[] = [];
    for (const position of positions) {
      this.group.signal?.throwIfAborted();
      const landing = await this.group.land(position, top);
      if ('commit' in landing) {
        top = landing.commit;
        outcomes.push({ kind: 'merged', commit: top });
      } else outcomes.push('conflicts' in landing ? { kind: 'conflict', paths: landing.conflicts } : { kind: 'empty' });
    }
    return { tip, top, outcomes };
  }

  private async once<T>(key: string, step: () => Promise<T>): Promise<T> {
    const { journal, signal } = this.group;
    const recorded = await journal.resultOf<T>(key);
    if (recorded !== undefined) return recorded;
    signal?.throwIfAborted();
    const result = await step();
    // A check that was cut short has not failed.
    signal?.throwIfAborted();
    return journal.finish(key, result);
  }
}
