// Which files of the check the work has changed, and a copy of the workspace in which they are as they were.
import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, succeeds } from '../../core/errors';
import { isCheckFile, type Original, originalsOf, withScripts } from '../../engines/checks/check-files';
import { ignoredCheckFiles } from '../../engines/checks/check-snapshot';
import { putBack } from '../../engines/checks/put-back';
import { copyWorkspace } from '../../platform/checkouts/workspace-copy';
import { removeLargeTree } from '../../platform/files/file-programs';
import { smallFile } from '../../platform/files/regular-file';
import { isStoreFault } from '../../platform/store/full-disk';
import { checkpointsOf } from '../session/host-git';
import { inheritedRights } from '../session/rights';
import type { StepScope } from '../session/step-scope';
import { inheritedConfigOf } from '../state/child-specs';
import { mayEditIn, type WorkspaceSnapshot } from './check-start';
import type { Place } from './verify-command';

const MAX_MANIFEST_BYTES = 1_000_000;

export class NoSnapshot extends Error {}
export class NoCopy extends Error {}

export interface ChangedCheckFiles {
  readonly originals: Original[];
  readonly edited: string[];
}

/** It is taken whatever the `checkpoints` setting says, and holds the files of the check even if they are ignored. */
export function snapshotWorkspace(work: StepScope): Promise<WorkspaceSnapshot> {
  return failingAs(NoSnapshot, work, async () => {
    const { root, options } = work.conversation.setup;
    const { signal } = work.attempt;
    const checkpoints = await checkpointsOf(work.session, root);
    const tree = await checkpoints.take(signal);
    // The names are those of every snapshot that gave this tree, and some may be gone.
    const names = await checkpoints.leftOut(tree);
    const exist = await Promise.all(names.map((name) => succeeds(fs.lstat(path.join(root, name)))));
    const leftOut = names.filter((_, i) => exist[i]);
    const commands = await withScripts(options.verify ?? '', (_, file) => manifestAt(root, file));
    const also = await ignoredCheckFiles(root, leftOut, commands);
    return { tree: also.length > 0 ? await checkpoints.take(signal, also) : tree, leftOut };
  });
}

export async function changedCheckFiles(
  work: StepScope,
  before: WorkspaceSnapshot,
  command: string,
): Promise<ChangedCheckFiles> {
  const { session, conversation, key } = work;
  const { journal } = session.store;
  const { root } = conversation.setup;
  // A retry must not see what the check has written since.
  const after =
    (await journal.resultOf<WorkspaceSnapshot>(`${key}-snapshot`)) ??
    (await journal.finish(`${key}-snapshot`, await snapshotWorkspace(work)));

  return failingAs(NoSnapshot, work, async () => {
    const checkpoints = await checkpointsOf(session, root);
    const wasLeftOut = coveredBy(before.leftOut ?? (await checkpoints.leftOut(before.tree)));
    const changes = await checkpoints.changes(before.tree, after.tree);
    const wasTakenIn = async (folder: string): Promise<boolean> =>
      wasLeftOut(folder) && isCheckFile(`${folder}/`, command) && checkpoints.holds(before.tree, folder);
    const changed = new Set<string>();
    for (const { kind, path: file } of changes) {
      // It only seems new if it was ignored, unless the first snapshot took in the files beside it.
      const mayBeOld = kind === 'added' && wasLeftOut(file);
      if (!mayBeOld || (isCheckFile(file, command) && (await wasTakenIn(path.dirname(file))))) changed.add(file);
    }
    // A file that the work added counts even if it is ignored. Of the new folders, most are installs and builds.
    for (const name of (after.leftOut ?? []).filter((one) => !wasLeftOut(one))) {
      const isSearched = isCheckFile(`${name}/`, command) || changes.some((one) => one.path.startsWith(`${name}/`));
      for (const file of isSearched ? await filesAt(root, name) : [name]) if (!wasLeftOut(file)) changed.add(file);
    }
    async function read(side: 'before' | 'after', file: string): Promise<Buffer | undefined> {
      const stored = await checkpoints.read({ before, after }[side].tree, file);
      if (stored || side === 'before') return stored?.content;
      return manifestAt(root, file);
    }
    return originalsOf([...changed], read, { command, mayEdit: mayEditIn(conversation.setup) });
  });
}

/** A copy of the workspace with `originals` put back, and the session's sandbox made anew for it. */
export function copyWith(work: StepScope, originals: readonly Original[], { tree }: WorkspaceSnapshot): Promise<Place> {
  const { session, conversation, attempt } = work;
  const { setup, toolState } = conversation;
  return failingAs(NoCopy, work, async () => {
    const { top, cwd, env } = await copyWorkspace(
      setup.root,
      copyFolder(work),
      await session.environment(conversation),
      setup.options.verify,
    );
    const checkpoints = await checkpointsOf(session, setup.root);
    for (const { path: name, content } of originals) {
      attempt.signal.throwIfAborted();
      await putBack(cwd, name, content ? { content, mode: '100644' } : await checkpoints.read(tree, name));
    }
    if (!setup.sandbox) return { cwd, env };
    const { sandbox } = await inheritedRights(session, inheritedConfigOf(setup, toolState), cwd, []);
    // The copy is in LONGHAUL_HOME, which is hidden, and a command may read the repository around its folder.
    return { cwd, env, sandbox: sandbox && { ...sandbox, readable: [...sandbox.readable, top] } };
  });
}

/** A failure to clean up changes no verdict. What is left goes with the session's folder. */
export async function removeCopy(work: StepScope): Promise<void> {
  await removeLargeTree(copyFolder(work)).catch((error: unknown) => {
    work.session.notify(`The copy that the check ran in could not be removed: ${messageOf(error)}`);
  });
}

const manifestAt = (root: string, file: string): Promise<Buffer | undefined> =>
  smallFile(path.join(root, file), MAX_MANIFEST_BYTES).catch(() => undefined);

const copyFolder = ({ session }: StepScope): string => path.join(session.store.folder, 'check-copy');

/** A folder stands for all that is in it. */
function coveredBy(names: readonly string[]): (file: string) => boolean {
  const known = new Set(names);
  const covers = (file: string): boolean => file !== '.' && (known.has(file) || covers(path.dirname(file)));
  return covers;
}

async function filesAt(root: string, name: string): Promise<string[]> {
  const stats = await fs.lstat(path.join(root, name)).catch(() => undefined);
  if (!stats?.isDirectory()) return [name];
  const inner = (await fs.readdir(path.join(root, name))).filter((one) => !/^(\.git|node_modules)$/.test(one));
  return (await Promise.all(inner.map((one) => filesAt(root, `${name}/${one}`)))).flat();
}

/** A full disk is no verdict on the work. The step is tried again, and meanwhile no half copy takes up the room. */
async function failingAs<T>(Failure: typeof NoCopy, work: StepScope, act: () => Promise<T>): Promise<T> {
  try {
    return await act();
  } catch (error) {
    work.attempt.signal.throwIfAborted();
    if (!isStoreFault(error)) throw new Failure(messageOf(error), { cause: error });
    if (Failure === NoCopy) await removeCopy(work);
    throw error;
  }
}
