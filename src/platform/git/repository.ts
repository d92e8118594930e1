import { UserError } from '../../core/errors';
import { clip } from '../../core/text';
import { mergeTrees, MOVED_ASIDE, readCommit, resolve, type Work, writeCommit } from './commits';
import { readConfig, withoutFilters } from './config';
import { filteredIn } from './filters';
import { configured } from './folder-git';
import { assertNotCheckedOut, assertUsableName, branchTips, swapBranch, updateRef } from './refs';
import { findSite, fromCwd, type Site, type Surroundings } from './site';
import { slug } from './slug';
import { Worktree } from './worktree';

export type { Work, Worktree };

export type Landing = { commit: string } | { conflicts: string[] } | { isEmpty: true };

const MOST_BYTES_A_CHARACTER = 4;

/** The user's repository. Only its objects, the refs that are named here and Longhaul's own worktrees are written. */
export class Repository {
  private constructor(private readonly site: Site) {}

  static async at(cwd: string, surroundings: Surroundings): Promise<Repository> {
    const repository = new Repository(await findSite(cwd, surroundings));
    await repository.head();
    return repository;
  }

  async head(): Promise<string> {
    const head = await this.site.checkout.ask(['rev-parse', '--quiet', '--verify', 'HEAD^{commit}']);
    if (!head) throw new UserError(`The repository ${this.site.common} has no commit to start from. Make one first.`);
    return head;
  }

  /** Whether the checkout has anything that `head` lacks, untracked files included. */
  async isDirty(): Promise<boolean> {
    const { checkout } = this.site;
    const git = checkout.with(configured(withoutFilters(await readConfig(checkout))));
    return (await git.text(['status', '--porcelain', '--untracked-files=normal', '--ignore-submodules=dirty'])) !== '';
  }

  async tipOf(branch: string): Promise<string | undefined> {
    return (await branchTips(this.site)).get(branch);
  }

  async assertMovable(branch: string): Promise<void> {
    await assertUsableName(this.site, branch);
    await assertNotCheckedOut(this.site, branch, 'all');
  }

  async createBranch(branch: string, commit: string): Promise<void> {
    await assertUsableName(this.site, branch);
    const id = await resolve(this.site, commit);
    await swapBranch(this.site, branch, '', id);
    if ((await this.tipOf(branch)) !== id)
      throw new UserError(`There is already a branch ${branch}, at another commit. Delete it, or choose another name.`);
  }

  /** Moves a branch if it is still at `from`. False if someone else moved it first, and true on a retry. */
  moveBranch(branch: string, from: string, to: string): Promise<boolean> {
    return swapBranch(this.site, branch, from, to);
  }

  worktree(name: string): Worktree {
    return new Worktree(this.site, name);
  }

  async changedPaths(work: Work, options: string[] = []): Promise<string[]> {
    const listing = await this.site.objects.text(await this.comparing(work, ['-r', '-z', '--name-only', ...options]));
    return listing
      .split('\0')
      .filter(Boolean)
      .map((file) => fromCwd(this.site, file));
  }

  /** The files that `work` writes, and that the user's git would pass through a filter before it stored them. */
  async filteredPaths(work: Work): Promise<string[]> {
    const written = await this.changedPaths(work, ['--diff-filter=d']);
    if (written.length === 0) return [];
    // The base counts too, since taking a line out of .gitattributes does not make a secret public.
    const commits = written.some((file) => file.endsWith('.gitattributes')) ? [work.base, work.commit] : [work.base];
    const found = await Promise.all(commits.map((commit) => filteredIn(this.site, commit, written)));
    return [...new Set(found.flat())];
  }

  /** A patch with paths from the top of the repository. It ends in an ellipsis if it was cut. */
  async diff(work: Work, maxChars: number): Promise<string> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const args = ['-c', 'core.quotePath=false', ...(await this.comparing(work, ['--patch', '--find-renames']))];
    for await (const chunk of this.site.objects.stream(args)) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > maxChars * MOST_BYTES_A_CHARACTER) break;
    }
    return maxChars > 0 ? clip(Buffer.concat(chunks).toString(), maxChars) : '';
  }

  async keep(refName: string, commit: string): Promise<string> {
    const ref = keptRef(refName);
    await updateRef(this.site, ref, [ref, await resolve(this.site, commit)]);
    return ref;
  }

  async drop(refName: string): Promise<void> {
    const ref = keptRef(refName);
    await updateRef(this.site, ref, ['-d', ref]);
  }

  async land(work: Work, onto: string, message: string): Promise<Landing> {
    const { site } = this;
    const [base, changed, parent] = await Promise.all([
      readCommit(site, work.base),
      readCommit(site, work.commit),
      readCommit(site, onto),
    ]);
    const { tree, conflicts } = await mergeTrees(site.objects, base.tree, changed.tree, parent.tree);
    if (conflicts)
      return { conflicts: [...new Set(conflicts.map((file) => fromCwd(site, file.replace(MOVED_ASIDE, ''))))] };
    if (tree === parent.tree) return { isEmpty: true };
    const { date } = parseInt(changed.date) > parseInt(parent.date) ? changed : parent;
    return { commit: await writeCommit(site.objects, { tree, date }, parent.id, message) };
  }

  private async comparing({ base, commit }: Work, options: string[]): Promise<string[]> {
    return ['diff-tree', ...options, await resolve(this.site, base), await resolve(this.site, commit), '--'];
  }
}

function keptRef(refName: string): string {
  return `refs/longhaul/${slug(refName)}`;
}
