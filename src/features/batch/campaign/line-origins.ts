import type { Repository } from '../../../platform/checkouts/repository';
import { ABSENT, type CommitRange, SUBMODULE, type TreeChange } from '../../../platform/git/commits';

/** Finding a diff takes quadratic time at worst, and it blocks the worker. */
const DIFF_TIMEOUT_MS = 1000;

/** Tells the lines that a change wrote from those that it only moved. */
export class LineOrigins {
  private readonly byFile = new Map<string, Promise<(number | undefined)[]>>();

  private constructor(
    private readonly repository: Repository,
    private readonly changes: ReadonlyMap<string, TreeChange>,
  ) {}

  static async of(repository: Repository, range: CommitRange): Promise<LineOrigins> {
    return new LineOrigins(repository, new Map((await repository.changes(range)).map((one) => [one.path, one])));
  }

  hasChanged(file: string): boolean {
    return this.changes.has(file);
  }

  /** The number that a line had before the change. Undefined if the change wrote it. Line 0 stands for a whole file. */
  async before(file: string, line = 0): Promise<number | undefined> {
    const change = this.changes.get(file);
    if (!change) return line;
    const origins = this.byFile.get(file) ?? this.originsIn(change);
    this.byFile.set(file, origins);
    return (await origins)[line - 1];
  }

  private async originsIn({ before, after }: TreeChange): Promise<(number | undefined)[]> {
    if ([before, after].some(({ mode }) => mode === ABSENT || mode === SUBMODULE)) return [];
    const { diffArrays } = await import('diff');
    const linesOf = async (id: string): Promise<string[]> => String(await this.repository.readBlob(id)).split('\n');
    const [old, now] = [await linesOf(before.id), await linesOf(after.id)];
    // Of two equal lines a diff may keep either. Where no line has shifted, each is taken to be where it was.
    const isInPlace = old.length === now.length;
    const inPlace = now.map((text, at) => (text === old[at] ? at + 1 : undefined));
    const parts = diffArrays(old, now, { timeout: DIFF_TIMEOUT_MS }) ?? [];
    let oldLine = 0;
    const byDiff = parts.flatMap(({ added, removed, value }) => {
      const numbers = value.map(() => (added ? undefined : (oldLine += 1)));
      return removed ? [] : numbers;
    });
    const kept = (origins: readonly unknown[]): number => origins.filter(Boolean).length;
    return isInPlace && kept(inPlace) >= kept(byDiff) ? inPlace : byDiff;
  }
}
