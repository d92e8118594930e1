import { UserError } from '../../core/errors';
import type { Environment } from '../../settings/home';
import { type ChangeKind, type Difference, differences } from './differences';
import { Git, GitFailed } from '../../platform/git/git';
import { LIMITS, type Limits } from './limits';
import { usersGit } from './listing';
import { nameOf, splitNames, textOf } from './names';
import { ObjectStore, pinNameOf } from './object-store';
import { Restoration, type SkipReason } from './restoration';
import { snapshot, type Subject } from './snapshot';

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

export interface Restored {
  undo: string;
  changes: Change[];
  /** The changes that were not made. */
  skipped: (Change & { reason: SkipReason })[];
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

  /** The same files give the same id. Throws `CheckpointsUnavailable` if the workspace is past a limit. */
  async take(signal?: AbortSignal): Promise<string> {
    return (await snapshot(this.subject, { signal })).tree;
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

  /** What was there when a checkpoint was taken, but ignored or not covered. A folder stands for all that is in it. */
  async leftOut(tree: string): Promise<string[]> {
    await this.expect(tree);
    return [...(await this.store.noted(`left-out/${tree}`))].map(textOf);
  }

  /** `beforeWriting` is the moment to record `undo`: after a crash, a second try sees a half-restored workspace. */
  async restore(tree: string, beforeWriting?: (undo: string) => Promise<unknown>): Promise<Restored> {
    await this.expect(tree);
    // A file that has become ignored may be overwritten only if the undo holds it.
    const also = splitNames(await this.store.git.run(this.store.folder, ['ls-tree', '-r', '-z', '--name-only', tree]));
    const current = await snapshot(this.subject, { also });
    await beforeWriting?.(current.tree);
    const steps = await new Restoration(this.subject.root, this.store, current).to(tree);
    return {
      undo: current.tree,
      changes: steps.filter((step) => !step.skipped).map(changeOf),
      skipped: steps.flatMap((step) => (step.skipped ? [{ ...changeOf(step), reason: step.skipped }] : [])),
    };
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
