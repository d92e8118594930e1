// No key of a user's file is dropped in silence, and no file gets more than one line for it.
import { isMap } from '../../core/parse';
import { namesUpTo, oneLine } from '../../core/text';

const MAX_NAMED_KEYS = 50;
const MAX_NAMED_FILES = 2;

/** The paths of the keys that parsing has dropped, at any depth. The entries of a list share its path. */
export function droppedKeys(written: unknown, parsed: unknown, prefix = ''): string[] {
  if (Array.isArray(written) && Array.isArray(parsed))
    return written.flatMap((entry, at) => droppedKeys(entry, parsed[at], prefix));
  if (!isMap(written) || !isMap(parsed) || written === parsed) return [];
  return Object.entries(written).flatMap(([key, value]) => {
    if (Object.hasOwn(parsed, key)) return droppedKeys(value, parsed[key], `${prefix}${key}.`);
    // It is for editors.
    return key === '$schema' ? [] : [prefix + key];
  });
}

export function ignoredIn(source: string, keys: readonly string[], explained = (key: string): string => key): string[] {
  return keys.length > 0
    ? [`Longhaul ignores these keys of ${source}: ${listOf(keys.map((key) => explained(oneLine(key))))}.`]
    : [];
}

/** For files of one kind. A hundred skills with a `license` get one line. */
export class IgnoredKeys {
  private readonly files = new Map<string, string[]>();

  constructor(private readonly kind: string) {}

  add(file: string, keys: readonly string[]): void {
    for (const key of new Set(keys)) {
      const files = this.files.get(key) ?? [];
      files.push(file);
      this.files.set(key, files);
    }
  }

  get notices(): string[] {
    const entries = [...this.files].map(
      ([key, files]) => `${oneLine(key)} (in ${namesUpTo(files.toSorted(), MAX_NAMED_FILES)})`,
    );
    return entries.length > 0 ? [`Longhaul ignores these keys of ${this.kind}: ${listOf(entries.sort())}.`] : [];
  }
}

function listOf(entries: readonly string[]): string {
  return namesUpTo([...new Set(entries)], MAX_NAMED_KEYS);
}
