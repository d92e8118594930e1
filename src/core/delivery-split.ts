// Which items go into which pull request, and which of those wait for which.
import type { DeliverOptions } from './delivery';

/** An item, with all its commits. */
export interface SplitItem {
  readonly name: string;
  /** From the top of the repository. */
  readonly files: readonly string[];
  readonly owners: readonly string[];
}

/** The first item does not work without the second. Both are positions. */
export type ItemNeed = readonly [item: number, needed: number];

export interface PullGroup {
  /** What its items have in common. It is empty if the branch is split by nothing. */
  readonly label: string;
  readonly items: readonly number[];
  /** The groups that must be merged first. Each stands before this one. */
  readonly after: readonly number[];
}

type LooseGroup = Omit<PullGroup, 'after'>;

/**
 * Groups that need each other become one. A group that needs another waits for it, unless nobody will be there to see
 * that merged: without `follow` the two go together, if they fit.
 */
export function splitItems(
  items: readonly SplitItem[],
  needs: readonly ItemNeed[],
  { splitBy = 'none', maxFiles = Infinity, follow }: DeliverOptions,
): PullGroup[] {
  const groupOf = groupedBy(labellerOf(splitBy, items), items, maxFiles);
  const at = (item: number): LooseGroup => groupOf[item] ?? { label: '', items: [] };
  function join(groups: readonly LooseGroup[]): void {
    const label = [...new Set(groups.map((group) => group.label))].join(', ');
    const joined = { label, items: groups.flatMap((group) => group.items).sort((a, b) => a - b) };
    for (const item of joined.items) groupOf[item] = joined;
  }

  for (const [item, needed] of follow === undefined ? needs : []) {
    const pair = [at(needed), at(item)];
    const files = new Set(pair.flatMap((group) => group.items).flatMap((one) => items[one]?.files ?? []));
    if (pair[0] !== pair[1] && files.size <= maxFiles) join(pair);
  }
  for (;;) {
    const needed = new Map([...new Set(groupOf)].map((group) => [group, new Set<LooseGroup>()]));
    for (const [item, other] of needs) if (at(item) !== at(other)) needed.get(at(item))?.add(at(other));
    const { order, cycle } = sortedBy(needed);
    if (cycle) join(cycle);
    else {
      const positions = new Map(order.map((group, position) => [group, position]));
      return order.map((group) => ({
        ...group,
        after: [...(needed.get(group) ?? [])].flatMap((other) => positions.get(other) ?? []),
      }));
    }
  }
}

/** By item, its group. An item with more than `maxFiles` stays whole. */
function groupedBy(labelOf: (item: SplitItem) => string, items: readonly SplitItem[], maxFiles: number): LooseGroup[] {
  const filling = new Map<string, { label: string; items: number[]; files: Set<string> }>();
  return items.map((item, position) => {
    const label = labelOf(item);
    const last = filling.get(label);
    const fits = last && last.files.size + item.files.filter((file) => !last.files.has(file)).length <= maxFiles;
    const group = fits ? last : { label, items: [], files: new Set<string>() };
    filling.set(label, group);
    group.items.push(position);
    for (const file of item.files) group.files.add(file);
    return group;
  });
}

function labellerOf(splitBy: NonNullable<DeliverOptions['splitBy']>, all: readonly SplitItem[]) {
  const listed = (names: readonly string[]): string => [...new Set(names)].sort().join(', ');
  const depth = splitBy === 'folder' ? sharedDepth(all.flatMap(({ files }) => files)) + 1 : 0;
  return ({ name, files, owners }: SplitItem): string => {
    switch (splitBy) {
      case 'none':
        return '';
      case 'item':
        return name;
      case 'folder':
        return listed(files.map((file) => foldersOf(file).slice(0, depth).join('/') || '.'));
      case 'codeowners':
        return listed(owners.map((owner) => owner.replace(/^@/, ''))) || 'no owner';
    }
  };
}

const foldersOf = (file: string): string[] => file.split('/').slice(0, -1);

/** How many folders down the files first part ways. A lock file at the top must not make one group of all of `src`. */
function sharedDepth(files: readonly string[]): number {
  const paths = files.map(foldersOf);
  let depth = 0;
  while (new Set(paths.flatMap((folders) => folders[depth] ?? [])).size === 1) depth += 1;
  return depth;
}

/** Each after those that it needs, and otherwise in the given order. It stops at the first cycle. */
function sortedBy<Node>(needed: ReadonlyMap<Node, ReadonlySet<Node>>): { order: Node[]; cycle?: Node[] } {
  const placed = new Set<Node>();
  for (const first of needed.keys()) {
    const path = [first];
    for (let node; (node = path.at(-1)) !== undefined;) {
      const next = [...(needed.get(node) ?? [])].find((other) => !placed.has(other));
      if (next === undefined) placed.add(path.pop() as Node);
      else if (path.includes(next)) return { order: [], cycle: path.slice(path.indexOf(next)) };
      else path.push(next);
    }
  }
  return { order: [...placed] };
}
