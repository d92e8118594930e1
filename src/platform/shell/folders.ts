import path from 'node:path';
import { type Folders, literalValue, literalValues, type Word } from './script';

/** Each `cd` that may fail doubles the possibilities. */
const MAX_FOLDERS = 32;
const UNPREDICTABLE_MOVES = new Set(['pushd', 'popd', 'source', '.']);

/** Follows `cd` through a script in source order, keeping every folder that the shell may be in. */
export class FolderTracker {
  #visited: readonly string[] = ['.'];
  #current: readonly string[] = ['.'];
  #hasMoved = false;
  #isLost = false;
  #isOrderUnknown = false;

  get current(): Folders {
    return this.#isLost ? undefined : this.#current;
  }

  /** Whether a later `cd` may undo even the answers already given, through a loop or a function. */
  get isUnreliable(): boolean {
    return this.#isOrderUnknown && this.#hasMoved;
  }

  /** Notes a command. If it `gatesTheRest`, nothing runs before the next `branch()` unless it ran and succeeded. */
  follow([first, ...words]: readonly Word[], { gatesTheRest, mayRepeat }: Placement): void {
    const name = literalValue(first) ?? '';
    if (name !== 'cd' && !UNPREDICTABLE_MOVES.has(name)) return;
    this.#hasMoved = true;
    this.#isOrderUnknown ||= mayRepeat;
    const target = name === 'cd' ? cdTarget(words) : undefined;
    this.#isLost ||= target === undefined || this.#visited.length > MAX_FOLDERS;
    if (target === undefined || this.#isLost) return;

    // `cd link/..` goes back to where the link is, and failing that to the parent of what it points to.
    const reached = this.#current.map((from) => within(from, target)).flatMap((to) => [to, path.posix.normalize(to)]);
    this.#visited = [...new Set([...this.#visited, ...reached])];
    this.#current = gatesTheRest ? [...new Set(reached)] : this.#visited;
  }

  /** Notes a point that is reached whether or not the commands before it succeeded. */
  branch(): void {
    this.#current = this.#visited;
  }

  /** Notes code that runs later than where it is written. */
  defer(): void {
    this.#isOrderUnknown = true;
  }
}

interface Placement {
  readonly gatesTheRest: boolean;
  readonly mayRepeat: boolean;
}

/** Where `cd` goes with these arguments, if they say. */
export function cdTarget(words: readonly Word[]): string | undefined {
  const [target, ...others] = literalValues(words) ?? [];
  return target && !target.startsWith('-') && others.length === 0 ? target : undefined;
}

/** Joins without resolving `..`, which only the file system can do where there are symbolic links. */
export function within(folder: string, target: string): string {
  if (folder === '.' || target.startsWith('/')) return target;
  if (target === '.') return folder;
  return folder.endsWith('/') ? folder + target : `${folder}/${target}`;
}
