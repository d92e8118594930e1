import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { nameOf, textOf } from '../files/raw-names';
import { ABSENT, diffTrees, FOLDER, listTree, readBlob, type TreeChange } from '../git/commits';
import { ignoringGitFailure } from '../git/git';
import type { CheckpointSpan, WorkspaceState } from './checkpoint-log';
import { LIMITS, type SnapshotLimits } from './limits';
import type { SnapshotContext } from './listing';
import { ObjectStore, pinNameOf } from './object-store';
import { restore } from './restore';
import { editsIn, revert, type Reverted } from './revert';
import { snapshot, type TreeSnapshot } from './snapshot';
import { leftOutChanges, recordLeftOut, reflogBytes } from './unrecorded';

const TREE_ID = /^[0-9a-f]{40}$/;

export interface CheckpointsOptions {
  /** LONGHAUL_HOME. */
  home: string;
  /** The workspace's real path. */
  root: string;
  sessionFolder: string;
  env: Environment;
  limits?: Partial<SnapshotLimits>;
}

interface FileChange {
  /** From the workspace's root. For showing: bytes that are not UTF-8 become U+FFFD. */
  path: string;
  kind: 'added' | 'modified' | 'deleted';
}

/** A tree to go back to whole, or the spans whose changes to take out of the workspace, oldest first. */
export type RestoreTarget = string | readonly CheckpointSpan[];

/** How a goal would be reached from the workspace as it is. While there is a collision, nothing is restored. */
export interface RestorePlan extends Reverted {
  /** The workspace's tree before. */
  undo: string;
  changes: FileChange[];
}

/** Snapshots of a workspace, as git trees in a repository of Longhaul's own. */
export class Checkpoints {
  private readonly context: SnapshotContext;
  private readonly store: ObjectStore;

  constructor({ home, root, sessionFolder, env, limits }: CheckpointsOptions) {
    this.store = ObjectStore.of(home, root, env);
    const session = pinNameOf(sessionFolder);
    this.context = { home, root, env, store: this.store, session, limits: { ...LIMITS, ...limits } };
  }

  /**
   * The same files give the same id. It takes in `also` even if they are ignored. Throws `CheckpointsUnavailable` if the
   * workspace is past a limit.
   */
  async take(signal?: AbortSignal, also: readonly string[] = []): Promise<string> {
    return (await snapshot(this.context, also.map(nameOf), signal)).tree;
  }

  /** A snapshot with enough beside it for `leftOutChanges` and `movesOfHead`. */
  async takeState(signal?: AbortSignal): Promise<WorkspaceState> {
    const moment = { takenAt: Date.now(), reflogBytes: reflogBytes(this.context.root) };
    const { tree, leftOut } = await snapshot(this.context, [], signal);
    return { tree, ...moment, leftOut: await recordLeftOut(this.context, leftOut) };
  }

  /** What changed during the spans that no snapshot holds, such as ignored files. */
  async leftOutChanges(spans: readonly CheckpointSpan[]): Promise<string[]> {
    return (await leftOutChanges(this.context, spans)).map(textOf);
  }

  /** The tree as it would be without the spans' changes. */
  async without(tree: string, spans: readonly CheckpointSpan[]): Promise<string> {
    await this.expect(tree);
    return (await revert(this.context, spans, tree)).tree;
  }

  async changes(from: string, to: string): Promise<FileChange[]> {
    await this.expect(from, to);
    return (await diffTrees(this.store.git, from, to)).map(changeOf);
  }

  async *diff(from: string, to: string, { stat = false } = {}): AsyncGenerator<Buffer> {
    await this.expect(from, to);
    const format = [stat ? '--stat' : '--patch', '--find-renames', '--no-ext-diff', '--no-textconv'];
    yield* this.store.git.stream(['diff-tree', '-r', ...format, from, to]);
  }

  /** A file as a checkpoint holds it, with git's mode. The content of a symbolic link is its target. */
  async read(tree: string, path: string): Promise<{ content: Buffer; mode: string } | undefined> {
    await this.expect(tree);
    if (path.split('/').some((part) => ['', '.', '..'].includes(part))) return undefined;
    const [entry] = await listTree(this.store.git, tree, [], path);
    if (entry?.path !== nameOf(path) || entry.mode === FOLDER) return undefined;
    return { content: await readBlob(this.store.git, entry.id), mode: entry.mode };
  }

  /** Whether a checkpoint has this file, or anything in this folder. */
  async holds(tree: string, path: string): Promise<boolean> {
    return (await listTree(this.store.git, tree, [], path)).length > 0;
  }

  /** What was there when a checkpoint was taken, but ignored or not covered. A folder stands for all that is in it. */
  async leftOut(tree: string): Promise<string[]> {
    await this.expect(tree);
    return [...(await this.store.noted(`left-out/${tree}`))].map(textOf);
  }

  async plan(goal: RestoreTarget): Promise<RestorePlan> {
    return (await this.prepare(goal)).plan;
  }

  /**
   * Gives the plan as it was carried out. `beforeWriting` is the moment to record `undo`: after a crash, a second try
   * sees a half-restored workspace.
   */
  async restore(goal: RestoreTarget, beforeWriting?: (plan: RestorePlan) => Promise<unknown>): Promise<RestorePlan> {
    const { plan, current } = await this.prepare(goal);
    if (plan.collisions.length > 0) return { ...plan, changes: [] };
    await beforeWriting?.(plan);
    const steps = await restore(this.context, current, plan.tree);
    const skipped = steps.flatMap((step) => (step.skipped ? [{ ...changeOf(step), reason: step.skipped }] : []));
    const changes = steps.filter((step) => !step.skipped).map(changeOf);
    return { ...plan, changes, skipped: [...plan.skipped, ...skipped] };
  }

  /** A file that has become ignored may be overwritten only if the undo holds it, so the snapshot takes those in. */
  private async prepare(goal: RestoreTarget): Promise<{ plan: RestorePlan; current: TreeSnapshot }> {
    const { git } = this.store;
    const isTree = typeof goal === 'string';
    await this.expect(...(isTree ? [goal] : goal.slice(0, 1).map(({ from }) => from.tree)));
    const also = isTree
      ? (await listTree(git, goal, ['-r'])).map(({ path }) => path)
      : (await editsIn(git, goal)).keys();
    const current = await snapshot(this.context, [...also]);
    const end = isTree ? { tree: goal, skipped: [], collisions: [] } : await revert(this.context, goal, current.tree);
    const changes = (await diffTrees(git, current.tree, end.tree)).map(changeOf);
    return { current, plan: { undo: current.tree, changes, ...end } };
  }

  private async expect(...trees: string[]): Promise<void> {
    const { git, folder } = this.store;
    for (const tree of trees) {
      if (!TREE_ID.test(tree) || !(await git.run(['cat-file', '-e', `${tree}^{tree}`]).catch(ignoringGitFailure)))
        throw new UserError(`${this.context.root} has no checkpoint ${tree}. Was ${folder} deleted?`);
    }
  }
}

function changeOf({ path, before, after }: TreeChange): FileChange {
  const kind = before.mode === ABSENT ? 'added' : after.mode === ABSENT ? 'deleted' : 'modified';
  return { path: textOf(path), kind };
}
