import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { nameOf, splitNames, textOf } from '../files/raw-names';
import { Git, GitFailed } from '../git/git';
import type { Span, WorkspaceState } from './checkpoint-log';
import { type ChangeKind, type Difference, differences } from './differences';
import { keepLeftOut, leftOutChanges } from './left-out';
import { LIMITS, type Limits } from './limits';
import { usersGit } from './listing';
import { ObjectStore, pinNameOf } from './object-store';
import { reflogBytes } from './reflog';
import { Restoration, type SkipReason } from './restore';
import { Reversal } from './revert';
import { type Snapshot, snapshot, type Subject } from './snapshot';

const TREE_ID = /^[0-9a-f]{40}$/;

export interface CheckpointsOptions {
  /** LONGHAUL_HOME. */
  home: string;
  /** The workspace's real path. */
  root: string;
  sessionFolder: string;
  env: Environment;
  limits?: Partial<Limits>;
}

export interface Change {
  /** From the workspace's root. For showing: bytes that are not UTF-8 become U+FFFD. */
  path: string;
  kind: ChangeKind;
}

/** A tree to go back to whole, or the spans whose changes to take out of the workspace, oldest first. */
export type Goal = string | readonly Span[];

export interface Skipped {
  path: string;
  reason: SkipReason;
}

/** How a goal would be reached from the workspace as it is. */
export interface Plan {
  /** The workspace's tree before, and after. */
  undo: string;
  tree: string;
  changes: Change[];
  /** The files that are known beforehand to stay as they are. */
  skipped: Skipped[];
  /** The files in which the spans' changes cannot be told apart from later ones. While there is one, nothing is restored. */
  collisions: string[];
}

/** Snapshots of a workspace, as git trees in a repository of Longhaul's own. */
export class Checkpoints {
  private readonly subject: Subject;
  private readonly store: ObjectStore;

  constructor({ home, root, sessionFolder, env, limits }: CheckpointsOptions) {
    const git = Git.on(env);
    this.store = ObjectStore.of(home, root, git);
    this.subject = {
      home,
      root,
      store: this.store,
      session: pinNameOf(sessionFolder),
      usersGit: usersGit(git, env),
      limits: { ...LIMITS, ...limits },
    };
  }

  /**
   * The same files give the same id. It takes in `also` even if they are ignored. Throws `CheckpointsUnavailable` if the
   * workspace is past a limit.
   */
  async take(signal?: AbortSignal, also: readonly string[] = []): Promise<string> {
    return (await snapshot(this.subject, { signal, also: also.map(nameOf) })).tree;
  }

  /** A snapshot with enough beside it for `leftOutChanges` and `movesOfHead`. */
  async takeState(signal?: AbortSignal): Promise<WorkspaceState> {
    const { root } = this.subject;
    const moment = { takenAt: Date.now(), reflogBytes: reflogBytes(root) };
    const { tree, leftOut } = await snapshot(this.subject, { signal });
    return { tree, ...moment, leftOut: await keepLeftOut(this.store, root, leftOut) };
  }

  /** What changed during the spans that no snapshot holds, such as ignored files. */
  async leftOutChanges(spans: readonly Span[]): Promise<string[]> {
    return (await leftOutChanges(this.store, this.subject.root, spans)).map(textOf);
  }

  /** The tree as it would be without the spans' changes. */
  async without(tree: string, spans: readonly Span[]): Promise<string> {
    await this.expect(tree);
    return (await (await Reversal.of(this.subject, spans)).outOf(tree)).tree;
  }

  async changes(from: string, to: string): Promise<Change[]> {
    await this.expect(from, to);
    return (await differences(this.store, from, to)).map(changeOf);
  }

  async *diff(from: string, to: string, { stat = false } = {}): AsyncGenerator<Buffer> {
    await this.expect(from, to);
    const format = [stat ? '--stat' : '--patch', '--find-renames', '--no-ext-diff', '--no-textconv'];
    yield* this.store.git.stream(this.store.folder, ['diff-tree', '-r', ...format, from, to]);
  }

  /** A file as a checkpoint holds it, with git's mode. The content of a symbolic link is its target. */
  async read(tree: string, path: string): Promise<{ content: Buffer; mode: string } | undefined> {
    await this.expect(tree);
    if (path.split('/').some((part) => ['', '.', '..'].includes(part))) return undefined;
    const { git, folder } = this.store;
    const [entry = ''] = splitNames(await git.run(folder, ['--literal-pathspecs', 'ls-tree', '-z', tree, '--', path]));
    const [, mode, blob, name] = /^(\d+) blob (\w+)\t(.*)$/s.exec(entry) ?? [];
    if (!mode || !blob || name !== nameOf(path)) return undefined;
    return { content: await git.run(folder, ['cat-file', 'blob', blob]), mode };
  }

  /** Whether a checkpoint has this file, or anything in this folder. */
  async holds(tree: string, path: string): Promise<boolean> {
    const { git, folder } = this.store;
    return (await git.run(folder, ['--literal-pathspecs', 'ls-tree', '-z', tree, '--', path])).length > 0;
  }

  /** What was there when a checkpoint was taken, but ignored or not covered. A folder stands for all that is in it. */
  async leftOut(tree: string): Promise<string[]> {
    await this.expect(tree);
    return [...(await this.store.noted(`left-out/${tree}`))].map(textOf);
  }

  async plan(goal: Goal): Promise<Plan> {
    return (await this.prepare(goal)).plan;
  }

  /**
   * Gives the plan as it was carried out. `beforeWriting` is the moment to record `undo`: after a crash, a second try
   * sees a half-restored workspace.
   */
  async restore(goal: Goal, beforeWriting?: (plan: Plan) => Promise<unknown>): Promise<Plan> {
    const { plan, current } = await this.prepare(goal);
    if (plan.collisions.length > 0) return { ...plan, changes: [] };
    await beforeWriting?.(plan);
    const steps = await new Restoration(this.subject.root, this.store, current).to(plan.tree);
    const skipped = steps.flatMap((step) => (step.skipped ? [{ ...changeOf(step), reason: step.skipped }] : []));
    return {
      ...plan,
      changes: steps.filter((step) => !step.skipped).map(changeOf),
      skipped: [...plan.skipped, ...skipped],
    };
  }

  /** A file that has become ignored may be overwritten only if the undo holds it, so the snapshot takes those in. */
  private async prepare(goal: Goal): Promise<{ plan: Plan; current: Snapshot }> {
    if (typeof goal === 'string') {
      await this.expect(goal);
      const also = splitNames(
        await this.store.git.run(this.store.folder, ['ls-tree', '-r', '-z', '--name-only', goal]),
      );
      const current = await snapshot(this.subject, { also });
      const changes = await this.changes(current.tree, goal);
      return { current, plan: { undo: current.tree, tree: goal, changes, skipped: [], collisions: [] } };
    }
    await this.expect(...goal.slice(0, 1).map(({ from }) => from.tree));
    const reversal = await Reversal.of(this.subject, goal);
    const current = await snapshot(this.subject, { also: reversal.names });
    const { tree, collisions, notCovered, unattributed } = await reversal.outOf(current.tree);
    const skipped = [
      ...notCovered.map((name): Skipped => ({ path: textOf(name), reason: 'not_covered' })),
      ...unattributed.map((name): Skipped => ({ path: textOf(name), reason: 'unattributed' })),
    ];
    const changes = await this.changes(current.tree, tree);
    return { current, plan: { undo: current.tree, tree, changes, skipped, collisions: collisions.map(textOf) } };
  }

  private async expect(...trees: string[]): Promise<void> {
    const { git, folder } = this.store;
    for (const tree of trees) {
      const missing = new UserError(`${this.subject.root} has no checkpoint ${tree}. Was ${folder} deleted?`);
      if (!TREE_ID.test(tree)) throw missing;
      await git.run(folder, ['cat-file', '-e', `${tree}^{tree}`]).catch((error: unknown) => {
        throw error instanceof GitFailed ? missing : error;
      });
    }
  }
}

function changeOf({ name, kind }: Difference): Change {
  return { path: textOf(name), kind };
}
