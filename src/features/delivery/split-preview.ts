// The split that a job's items would give, before any of them has been worked on.
import path from 'node:path';
import { splitItems } from '../../core/delivery-split';
import type { Environment } from '../../core/environment';
import type { Job } from '../../core/job';
import { forgeRepositoryOf } from '../../engines/forges/address';
import { type Codeowners, readCodeowners } from '../../engines/forges/codeowners';
import type { Repository } from '../../platform/checkouts/repository';
import { textOf } from '../../platform/files/raw-names';
import { listTree } from '../../platform/git/commits';
import type { AcceptedJob } from '../batch/planning/acceptance';
import { remoteUrlOf } from './destination';

export interface PullPreview {
  readonly items: readonly string[];
  readonly owners: readonly string[];
  /** The positions of those that must be merged first. */
  readonly after: readonly number[];
}

/**
 * It takes an item to change one file, at the path that it names, or else the files of its findings. Undefined if the
 * split goes by files and an item has neither.
 */
export async function previewSplit(
  job: Job,
  { items: planned, findings, base = 'HEAD' }: Pick<AcceptedJob, 'items' | 'findings' | 'base'>,
  repository: Repository,
  env: Environment,
): Promise<PullPreview[] | undefined> {
  const { deliver = {} } = job;
  const { git, prefix } = repository.layout;
  const kind = deliver.forge ?? forgeRepositoryOf(await remoteUrlOf(job, deliver, repository), undefined, env).kind;
  const fromTop = (name: string): string => path.posix.join(prefix, name).replace(/\/$/, '');
  const places = planned.map(({ item }, at) =>
    [...new Set(findings?.[at]?.map(({ file }) => file) ?? [item])].map(fromTop),
  );
  const tracked = (await listTree(git, base, ['-r'])).map((entry) => textOf(entry.path));
  const owners = ownersAt(new Set(places.flat()), tracked, await readCodeowners(git, base, kind));
  const goesByFiles = deliver.splitBy === 'folder' || deliver.splitBy === 'codeowners';
  if (goesByFiles && places.some((own) => !own.some((place) => owners.has(place)))) return undefined;

  const files = new Set(tracked);
  const items = planned.map(({ item: name }, at) => ({
    name,
    files: (places[at] ?? []).map((place) => (files.has(place) ? place : `${place}/*`)),
    owners: (places[at] ?? []).flatMap((place) => [...(owners.get(place) ?? [])]),
  }));
  const needs = planned.flatMap(({ dependsOn }, at) => dependsOn.map((needed) => [at, needed] as const));
  return splitItems(items, needs, deliver).map(({ items: positions, after }) => {
    const own = positions.flatMap((position) => items[position] ?? []);
    return { items: own.map(({ name }) => name), owners: [...new Set(own.flatMap((one) => one.owners))], after };
  });
}

/** For each of the `places` that exists, the owners of the files at it or under it. */
function ownersAt(
  places: ReadonlySet<string>,
  files: readonly string[],
  ownersOf: Codeowners,
): Map<string, Set<string>> {
  const owners = new Map<string, Set<string>>();
  for (const file of files)
    for (let place = file; place !== '.'; place = path.posix.dirname(place))
      if (places.has(place)) owners.set(place, new Set([...(owners.get(place) ?? []), ...ownersOf(file)]));
  return owners;
}
