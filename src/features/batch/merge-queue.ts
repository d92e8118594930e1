import { UserError } from '../../core/errors';
import { digest } from '../../store/digest';
import type { Journal } from '../../store/journal';
import type { Repository, Work } from '../../platform/git/repository';
import { slug } from '../../platform/git/slug';
import type { Worktree } from '../../platform/git/worktree';

export interface Candidate {
  work: Work;
  message: string;
}

export type MergeOutcome<Failure> =
  | { kind: 'merged'; commit: string }
  | { kind: 'empty' }
  | { kind: 'conflict'; paths: string[] }
  | { kind: 'failed'; failure: Failure };

export type Target = Pick<Repository, 'tipOf' | 'land' | 'moveBranch'>;

export interface Group<Failure> {
  repository: Target;
  worktree: Worktree;
  branch: string;
  key: string;
  journal: Journal;
  candidates: Candidate[];
  /** Runs the checks of those candidates in the worktree, once for each key. */
  check: (key: string, positions: number[]) => Promise<Failure | undefined>;
  signal?: AbortSignal;
}

/** Some candidates, landed one on another from the branch's tip. */
interface Trial {
  tip: string;
  top: string;
  /** What becomes of each if `top` passes. */
  outcomes: MergeOutcome<never>[];
  /** Every candidate in `top`. Those merged earlier count, or one could break another's check and still get in. */
  positions: number[];
}

/** Puts one commit on the branch for each candidate that passes, and says what became of them all, in order. */
export async function mergeGroup<Failure>(group: Group<Failure>): Promise<MergeOutcome<Failure>[]> {
  const queue = new MergeQueue(group);
  await queue.settle(group.candidates);
  return queue.outcomes;
}

/** Whatever a step learns from outside is journalled, so a retry takes the same path up to where the last one died. */
class MergeQueue<Failure> {
  /** Candidates are settled strictly in order, so the length of this is the position of the next. */
  readonly outcomes: MergeOutcome<Failure>[] = [];
  private trials = 0;

  constructor(private readonly group: Group<Failure>) {}

  async settle(candidates: Candidate[]): Promise<void> {
    if (candidates.length === 0) return;
    const { repository, worktree, branch } = this.group;
    const step = this.keyOf(`trial-${this.trials++}`);
    const trial = await worktree.alone(() => this.once(step, () => this.prepare(candidates)));
    if (trial.top !== trial.tip) {
      const failure = await this.judge(trial);
      if (failure !== undefined) return this.bisect(candidates, failure);
      const moved = await this.once(`${step}-move`, () => repository.moveBranch(branch, trial.tip, trial.top));
      if (!moved) return this.settle(candidates);
    }
    this.outcomes.push(...trial.outcomes);
  }

  private async bisect(candidates: Candidate[], failure: Failure): Promise<void> {
    if (candidates.length === 1) {
      this.outcomes.push({ kind: 'failed', failure });
      return;
    }
    const half = Math.ceil(candidates.length / 2);
    await this.settle(candidates.slice(0, half));
    await this.settle(candidates.slice(half));
  }

  /** The reset is part of this step: once a check can have begun, the step is on record and is not run again. */
  private async prepare(candidates: Candidate[]): Promise<Trial> {
    const { repository, worktree, branch, journal, signal } = this.group;
    const tip = await repository.tipOf(branch);
    if (!tip) throw new UserError(`The branch ${branch} is gone, so nothing can be merged into it. Create it again.`);
    let top = tip;
    const outcomes: Trial['outcomes'] = [];
    for (const { work, message } of candidates) {
      signal?.throwIfAborted();
      const landing = await repository.land(work, top, message);
      if ('commit' in landing) {
        top = landing.commit;
        outcomes.push({ kind: 'merged', commit: top });
      } else outcomes.push('conflicts' in landing ? { kind: 'conflict', paths: landing.conflicts } : { kind: 'empty' });
    }
    const positions = [...this.outcomes, ...outcomes].flatMap(({ kind }, at) => (kind === 'merged' ? [at] : []));
    const trial = { tip, top, outcomes, positions };
    if (top !== tip && !(await journal.has(this.verdictKey(trial)))) await worktree.reset(top);
    return trial;
  }

  private async judge(trial: Trial): Promise<Failure | undefined> {
    const key = this.verdictKey(trial);
    const verdict = await this.once(key, async () => ({
      failure: await this.group.check(`${key}-check`, trial.positions),
    }));
    return verdict.failure;
  }

  /** When the first half of a failed trial passes, the second lands as the same commit, whose verdict is known. */
  private verdictKey({ top, positions }: Trial): string {
    return this.keyOf(digest([top, positions]));
  }

  private keyOf(step: string): string {
    return `${slug(this.group.key)}-${step}`;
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
