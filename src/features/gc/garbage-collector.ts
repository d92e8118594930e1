import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { ignoring, messageOf } from '../../core/errors';
import { PluginStore } from '../../engines/plugins/plugin-store';
import { pinNameOf, storesIn } from '../../platform/checkpoints/object-store';
import { pruneStore } from '../../platform/checkpoints/pruning';
import { longhaulHome } from '../../platform/configuration/variables';
import { storageIn } from '../../platform/store/storage';
import { type OldWorktree, reasonToKeep, removeWorktree, worktreesOf } from './old-worktrees';
import { lastTouched, sessionFolders, SessionGraph, type StoredSession, type WorkflowLookup } from './session-graph';
import { pathsIn, Trash } from './trash';

/** Whoever wrote a draft, or handed over an environment, may still be about to use it until then. */
const GRACE_MS = 3_600_000;
/** For a workflow that has just started to be listed, and for a fork that is under way to be written. */
const SETTLE_MS = 2000;

const HEAD = 'head';
const WITHDRAWN_HEAD = 'head.withdrawn';
const DRAFT = /^\.[0-9a-f-]{36}\.draft$/;
const FLAT_FOLDERS = ['.', 'answers', 'environments', 'services', 'trusted'];

/** One run of the garbage collector over one home. Only one may run at a time, and it may be killed at any point. */
export class GarbageCollector {
  readonly trash: Trash;
  /** The names of the folders that went from `sessions/`. */
  readonly sessions: string[] = [];
  /** What was left in place, and why. */
  readonly notes: string[] = [];
  private readonly home: string;
  private readonly startedAt = Date.now();

  constructor(
    private readonly env: Environment,
    isDryRun: boolean,
  ) {
    this.home = longhaulHome(env);
    this.trash = new Trash(this.home, isDryRun);
  }

  /** Removes what ended sessions left behind and, given `olderThanMs`, the sessions that are as old and not needed. */
  async sweepSessions(workflows: WorkflowLookup, olderThanMs = Infinity, signal?: AbortSignal): Promise<void> {
    const { home, trash } = this;
    const cutoff = this.startedAt - olderThanMs;
    const graph = new SessionGraph(storageIn(this.env), workflows);
    // Before the sessions are read, since one that starts later has only these.
    const plugins = new PluginStore(home);
    const installed = (await plugins.read()).plugins.map(({ folder }) => path.basename(folder));
    await graph.update();
    const removable = await this.removableWorktrees(graph);
    const environments = await recordsIn(path.join(home, 'environments'));
    const old = await this.unneeded(graph, cutoff, removable);

    try {
      // A resume or a fork begins by reading the head. So each either finds no session, or is seen by the second look.
      if (!trash.isDryRun && old.length + removable.length + environments.length > 0) {
        for (const { folder } of old) await withdrawHead(folder);
        await sleep(SETTLE_MS, undefined, { signal });
        await graph.update();
      }
      const idle = removable.filter(({ owner }) => !graph.isLive(owner));
      for (const worktree of idle) await removeWorktree(worktree, trash);
      const stillOld = new Set(await this.unneeded(graph, cutoff, idle));
      const expired = old.filter((session) => stillOld.has(session));
      await this.removeSessions(expired, signal);
    } finally {
      // These include any that a collection withdrew before it was killed.
      if (!trash.isDryRun) for (const { folder } of graph.sessions) await reinstateHead(folder);
    }

    const inUse = graph.environmentsInUse();
    const unused = environments.filter((file) => !inUse.has(path.basename(file, '.json')));
    await trash.takeOld('environment', unused, this.startedAt - GRACE_MS);
    const wanted = new Set([...installed, ...graph.pluginsInUse()]);
    const copies = (await pathsIn(plugins.copies)).filter((folder) => !wanted.has(path.basename(folder)));
    await trash.takeOld('old plugin', copies, this.startedAt - GRACE_MS);
    await trash.takeOld('cached answer', await recordsIn(path.join(home, 'answers')), cutoff);
  }

  /** Removes what is garbage whatever is running. */
  async sweepFiles(): Promise<void> {
    const { home, trash } = this;
    await trash.empty();
    await removeDrafts(home, this.startedAt - GRACE_MS, trash);
    const gone = new Set(this.sessions);
    const pinners = async (): Promise<Set<string>> =>
      new Set((await sessionFolders(home)).filter((one) => !gone.has(path.basename(one))).map(pinNameOf));
    const discard = (folder: string): Promise<void> => trash.take('checkpoint store', folder);
    for (const store of await storesIn(home, this.env)) {
      try {
        const freed = await pruneStore(store, { pinners, discard, isDryRun: trash.isDryRun });
        if (freed) trash.count('checkpoint object', freed);
        else this.notes.push(`Left ${store.folder} for another time: a checkpoint is being taken.`);
      } catch (error) {
        this.notes.push(`Left ${store.folder}: ${messageOf(error)}`);
      }
    }
  }

  private async removableWorktrees(graph: SessionGraph): Promise<OldWorktree[]> {
    const removable: OldWorktree[] = [];
    for (const worktree of await worktreesOf(this.home, graph.sessions)) {
      if (graph.isLive(worktree.owner)) continue;
      const reason = await reasonToKeep(worktree, graph.sessions, { home: this.home, env: this.env });
      if (reason) this.notes.push(`Kept the worktree ${worktree.folder}, and its session: ${reason}.`);
      else removable.push(worktree);
    }
    return removable;
  }

  private async unneeded(graph: SessionGraph, cutoff: number, removable: OldWorktree[]): Promise<StoredSession[]> {
    const going = new Set(removable.map(({ folder }) => folder));
    const staying = (await worktreesOf(this.home, graph.sessions)).filter(({ folder }) => !going.has(folder));
    const recent = graph.sessions.filter(({ touchedAt }) => touchedAt >= cutoff);
    return graph.unneededBy([...recent, ...staying.map(({ owner }) => owner)]);
  }

  private async removeSessions(sessions: readonly StoredSession[], signal: AbortSignal | undefined): Promise<void> {
    // The newest go first, since they point to the older, and a collection that is killed should leave nothing broken.
    for (const { folder, touchedAt } of sessions.toSorted((a, b) => b.touchedAt - a.touchedAt)) {
      signal?.throwIfAborted();
      // A new session may just have taken its id.
      if ((await lastTouched(folder)) !== touchedAt) continue;
      await this.trash.take('session', folder);
      this.sessions.push(path.basename(folder));
    }
  }
}

function withdrawHead(folder: string): Promise<void> {
  return fs.rename(path.join(folder, HEAD), path.join(folder, WITHDRAWN_HEAD)).catch(ignoring('ENOENT'));
}

/** A head that a running session has written since is the later one. */
async function reinstateHead(folder: string): Promise<void> {
  const withdrawn = path.join(folder, WITHDRAWN_HEAD);
  await fs.link(withdrawn, path.join(folder, HEAD)).catch(ignoring('ENOENT', 'EEXIST'));
  await fs.unlink(withdrawn).catch(ignoring('ENOENT'));
}

/** Removes the drafts of writers that were killed. */
async function removeDrafts(home: string, before: number, trash: Trash): Promise<void> {
  const folders = FLAT_FOLDERS.map((name) => path.join(home, name));
  for (const session of await sessionFolders(home)) {
    // What is in `scratch` was written by commands.
    folders.push(session, ...(await pathsIn(session)).filter((part) => path.basename(part) !== 'scratch'));
  }
  for (const folder of folders) {
    const drafts = (await pathsIn(folder)).filter((file) => DRAFT.test(path.basename(file)));
    const stats = drafts.length > 0 ? await fs.stat(folder).catch(ignoring('ENOENT')) : undefined;
    await trash.takeOld('leftover file', drafts, before);
    // The age of a session is read off its folders.
    if (stats && !trash.isDryRun) await fs.utimes(folder, stats.atime, stats.mtime);
  }
}

async function recordsIn(folder: string): Promise<string[]> {
  return (await pathsIn(folder)).filter((file) => file.endsWith('.json'));
}
