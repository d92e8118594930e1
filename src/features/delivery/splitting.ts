// Splits a branch into pull requests, and finds out by trial which of them cannot stand alone.
import { type PullGroup, type ItemNeed, type SplitItem, splitItems } from '../../core/delivery-split';
import { oneLine, plural } from '../../core/text';
import { readCodeowners } from '../../engines/forges/codeowners';
import type { ForgeKind } from '../../engines/forges/forge';
import { digest } from '../../platform/files/digest';
import { commitMessageOf } from '../batch/job/commit-message';
import { type CommitSource, filesOf } from './branch-commits';
import { type DeliveredBranch, maskerOf } from './delivery';
import type { DeliveredCommit, PlannedPull } from './delivery-store';
import { PullChecks } from './pull-checks';

const MAX_LABEL_CHARS = 60;
const MAX_SLUG_CHARS = 24;

interface BranchItem extends SplitItem {
  readonly commits: readonly DeliveredCommit[];
  readonly sources: readonly CommitSource[];
}

export class BranchSplit {
  private readonly needs: ItemNeed[];

  private constructor(
    private readonly branch: DeliveredBranch,
    private readonly commits: readonly DeliveredCommit[],
    private readonly items: readonly BranchItem[],
  ) {
    const positions = new Map(items.map(({ name }, position) => [name, position]));
    this.needs = items.flatMap(({ sources }, position) =>
      sources
        .flatMap(({ dependsOn }) => dependsOn.flatMap((name) => positions.get(name) ?? []))
        .map((needed): ItemNeed => [position, needed]),
    );
  }

  /** The owners are those that the commit `base` names. An item's commits of several rounds stay together. */
  static async of(
    branch: DeliveredBranch,
    commits: readonly DeliveredCommit[],
    base: string,
    kind: ForgeKind,
  ): Promise<BranchSplit> {
    const { repository } = branch.batch;
    const ownersOf = await readCodeowners(repository.layout.git, base, kind);
    const items = new Map<string, BranchItem>();
    for (const commit of commits) {
      const source = await branch.sources.of(commit);
      const name = source?.item.item ?? subjectOf(commit);
      const known = items.get(name);
      const files = [...new Set([...(known?.files ?? []), ...(await filesOf(repository, commit))])];
      items.set(name, {
        name,
        files,
        owners: [...new Set(files.flatMap((file) => ownersOf(file)))],
        commits: [...(known?.commits ?? []), commit],
        sources: [...(known?.sources ?? []), ...(source ? [source] : [])],
      });
    }
    return new BranchSplit(branch, commits, [...items.values()]);
  }

  /** Checks each group on `base`, with those that it waits for. One that fails for want of another's work needs that. */
  async findNeeds(base: string, signal: AbortSignal): Promise<void> {
    const tried = new Set<string>();
    for (let isSettled = false; !isSettled;) {
      const groups = this.groups();
      isSettled = true;
      for (const group of groups.length > 1 ? groups : []) {
        const present = itemsUpTo(group, groups);
        const key = digest([group.items, present]);
        const needed = tried.has(key) ? undefined : await this.firstNeed(group, present, base, signal);
        tried.add(key);
        if (needed === undefined) continue;
        this.needs.push([group.items[0] ?? 0, needed]);
        isSettled = false;
        break;
      }
    }
  }

  async pulls(): Promise<PlannedPull[]> {
    const { plan } = this.branch.batch;
    const masked = await maskerOf(this.branch.batch);
    const groups = this.groups();
    const byLabel = new Map(groups.map(({ label }): [string, PullGroup[]] => [label, []]));
    for (const group of groups) byLabel.get(group.label)?.push(group);
    return groups.map((group) => {
      const items = group.items.flatMap((position) => this.items[position] ?? []);
      const commits = this.commitsOf(group.items);
      const alike = byLabel.get(group.label) ?? [];
      const label = masked(group.label);
      const part = alike.length > 1 ? `${alike.indexOf(group) + 1} of ${alike.length}` : '';
      const subject = masked(this.branch.options.title ?? this.subjectFor(items, commits));
      const notes = [groups.length > 1 && !subject.includes(label) && oneLine(label, MAX_LABEL_CHARS), part];
      const note = notes.filter(Boolean).join(', ');
      const slug = label.replace(/\W+/g, '-').slice(0, MAX_SLUG_CHARS).replace(/^-|-$/g, '');
      // No other batch can have used the name, so a pull request from it is this one.
      const mark = digest([plan.runId, commits[0]?.id]).slice(0, 8);
      return {
        branch: [plan.branch, slug, mark].filter(Boolean).join('-'),
        title: oneLine(note ? `${subject} (${note})` : subject, Infinity),
        items: items.map(({ name }) => name),
        commits,
        files: [...new Set(items.flatMap(({ files }) => files))],
        owners: [...new Set(items.flatMap(({ owners }) => owners))],
        after: group.after,
      };
    });
  }

  private groups(): PullGroup[] {
    return splitItems(this.items, this.needs, this.branch.options);
  }

  /** The search is made where the work was, so that what has happened to the base since is not blamed on an item. */
  private async firstNeed(
    group: PullGroup,
    present: readonly number[],
    base: string,
    signal: AbortSignal,
  ): Promise<number | undefined> {
    const checks = await PullChecks.of(this.branch, this.commitsOf(group.items), signal);
    const others = [...this.items.keys()].filter((position) => !present.includes(position));
    const holds = async (count: number, onto = this.commits[0]?.parent ?? base): Promise<boolean> =>
      'commit' in (await checks.trial(this.commitsOf([...present, ...others.slice(0, count)]), onto));
    if ((await holds(0, base)) || (await holds(0)) || !(await holds(others.length))) return undefined;
    let [tooFew, enough] = [0, others.length];
    while (enough - tooFew > 1) {
      const middle = Math.floor((tooFew + enough) / 2);
      if (await holds(middle)) enough = middle;
      else tooFew = middle;
    }
    return others[enough - 1];
  }

  /** In the order of the branch. */
  private commitsOf(positions: readonly number[]): DeliveredCommit[] {
    const wanted = new Set(positions.flatMap((position) => this.items[position]?.commits ?? []));
    return this.commits.filter((commit) => wanted.has(commit));
  }

  /** That of its one item's commit, or what the commits would be called if they were one. */
  private subjectFor(items: readonly BranchItem[], [first]: readonly DeliveredCommit[]): string {
    const [source, ...others] = items.flatMap(({ sources }) => sources);
    if (items.length === 1 || !source) return first ? subjectOf(first) : '';
    const count = plural(items.length, 'item');
    const fields = Object.entries(source.item.fields).map(([name, value]): [string, string] => {
      const isShared = others.every(({ item }) => item.fields[name] === value);
      return [name, isShared ? value : value === source.item.item || name === 'name' ? count : '…'];
    });
    return subjectOf({ message: commitMessageOf(source.job, Object.fromEntries(fields)) });
  }
}

const subjectOf = ({ message }: { message: string }): string => message.split('\n', 1)[0] ?? '';

/** Its own, and those of the groups that are merged before it. */
function itemsUpTo(group: PullGroup, all: readonly PullGroup[]): number[] {
  const groups = new Set([group]);
  for (const { after } of groups) for (const position of after) groups.add(all[position] ?? group);
  return [...groups].flatMap(({ items }) => items);
}
