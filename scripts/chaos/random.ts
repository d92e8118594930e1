import { digest } from '../../src/platform/files/digest';

/** Choices that follow from a seed and a label, and so do not depend on the order in which they are asked for. */
export class SeededRandom {
  constructor(private readonly seed: number) {}

  between(label: string, least: number, most: number): number {
    return least + (parseInt(digest([this.seed, label]).slice(0, 8), 16) % (most - least + 1));
  }

  pick<T>(label: string, choices: readonly [T, ...T[]]): T {
    return choices[this.between(label, 0, choices.length - 1)] ?? choices[0];
  }

  shuffled<T>(label: string, things: readonly T[]): T[] {
    return things
      .map((thing, at) => ({ thing, rank: this.between(`${label} ${at}`, 0, 1e9) }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ thing }) => thing);
  }
}
