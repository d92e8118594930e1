import { UserError } from '../../../core/errors';
import type { Job } from '../../../core/job';
import { oneLine } from '../../../core/text';
import type { Cell } from './row';

const MAX_NAMED = 12;

export interface ListedItem {
  readonly where: string;
  readonly item: string;
  readonly fields: Record<string, string>;
  /** Its `dependsOn` column. */
  readonly after: Cell;
}

export interface PlannedItem {
  readonly item: string;
  /** `item`, `name` and each column. */
  readonly fields: Record<string, string>;
  /** Positions in the plan, each lower than this item's own. */
  readonly dependsOn: number[];
  // The rest is set only in a campaign.
  /** From 1. */
  readonly round?: number;
  /** Of its findings. */
  readonly digest?: string;
  /** The position of the item of the same name in an earlier round. */
  readonly supersedes?: number;
  /** In how many rounds before it has failed with the same findings. */
  readonly failedRounds?: number;
}

interface Vertex extends ListedItem {
  readonly needs: Set<Vertex>;
  readonly neededBy: Vertex[];
  readonly given: number;
  needsPlaced: number;
}

/** Orders by dependency level, and otherwise as given. Refuses duplicates, unknown dependencies and cycles. */
export function ordered(entries: readonly ListedItem[], dependsOn: Job['dependsOn'] = {}): PlannedItem[] {
  const vertices = entries.map((one, given): Vertex => ({
    ...one,
    given,
    needs: new Set(),
    neededBy: [],
    needsPlaced: 0,
  }));
  link(vertices, dependsOn);

  const positions = new Map<Vertex, number>();
  for (let level = vertices.filter(({ needs }) => needs.size === 0); level.length > 0;) {
    for (const vertex of level) positions.set(vertex, positions.size);
    const next = level.flatMap(({ neededBy }) => neededBy.filter((one) => ++one.needsPlaced === one.needs.size));
    level = next.sort((a, b) => a.given - b.given);
  }
  // Each item without a place needs another such, so following them leads round.
  const trail = new Set<Vertex>();
  const unplaced = (among: Iterable<Vertex>): Vertex | undefined => [...among].find((one) => !positions.has(one));
  for (let vertex = unplaced(vertices); vertex; vertex = unplaced(vertex.needs)) {
    if (trail.has(vertex)) {
      const cycle = [...[...trail].slice([...trail].indexOf(vertex)), vertex];
      throw new UserError(`dependsOn has a cycle: ${listed(cycle, ' → ')}. Remove one of these links.`);
    }
    trail.add(vertex);
  }
  return [...positions.keys()].map(({ item, fields, needs }) => {
    const earlier = [...needs].flatMap((needed) => positions.get(needed) ?? []);
    return { item, fields, dependsOn: earlier.sort((a, b) => a - b) };
  });
}

function link(vertices: readonly Vertex[], dependsOn: NonNullable<Job['dependsOn']>): void {
  const matching = indexOf(vertices);
  const find = (name: string, where: string): Vertex => {
    const found = matching(name);
    if (!found[0]) throw new UserError(`${where}: the dependency "${oneLine(name)}" is not among the items.`);
    if (found.length === 1) return found[0];
    throw new UserError(`${where}: "${oneLine(name)}" could be ${listed(found, ' or ')}. Write the item in full.`);
  };
  for (const vertex of vertices) {
    const { after, where } = vertex;
    const names = typeof after !== 'string' ? after : matching(after)[0] ? [after] : after.split(/[,;|\n]/);
    for (const name of names) if (name.trim()) vertex.needs.add(find(name, where));
  }
  for (const [item, names] of Object.entries(dependsOn)) {
    const { needs } = find(item, 'dependsOn');
    for (const name of names) needs.add(find(String(name), `dependsOn.${oneLine(item)}`));
  }
  for (const vertex of vertices) for (const needed of vertex.needs) needed.neededBy.push(vertex);
}

/** Finds the item that is written so, or else all that have this name. */
function indexOf(vertices: readonly Vertex[]): (text: string) => Vertex[] {
  const byItem = new Map<string, Vertex[]>();
  const byName = new Map<string, Vertex[]>();
  for (const vertex of vertices) {
    const [twin] = byItem.get(identityOfItem(vertex.item)) ?? [];
    if (twin)
      throw new UserError(`${vertex.where}: "${oneLine(vertex.item)}" is a duplicate of ${twin.where}. Remove one.`);
    byItem.set(identityOfItem(vertex.item), [vertex]);
    const name = identityOfItem(vertex.fields.name ?? '');
    if (!byName.get(name)?.push(vertex)) byName.set(name, [vertex]);
  }
  return (text) => byItem.get(identityOfItem(text)) ?? byName.get(identityOfItem(text)) ?? [];
}

/** `a`, `./a` and `a/` are the same work. */
export function identityOfItem(item: string): string {
  return item
    .trim()
    .normalize()
    .replace(/^\.\/(?=.)|(?<=.)\/$/g, '');
}

function listed(vertices: readonly Vertex[], separator: string): string {
  const names = vertices.slice(0, MAX_NAMED).map(({ item }) => oneLine(item));
  return [...names, ...(vertices.length > MAX_NAMED ? ['…'] : [])].join(separator);
}
