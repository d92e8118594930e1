import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { ignoring, messageOf } from '../../core/errors';
import { pinNameOf, storesIn } from '../../platform/checkpoints/object-store';
import { pruneStore } from '../../platform/checkpoints/pruning';
import { longhaulHome } from '../../platform/configuration/home';
import { Git } from '../../platform/git/git';
import { storageIn } from '../../platform/store/storage';
import { Census, type Holding, lastTouched, sessionFolders, type Witness } from './census';
import { type OldWorktree, reasonToKeep, removeWorktree, worktreesOf } from './old-worktrees';
import { Bin, changedAt, type Kind, pathsIn } from './trash';

/** Whoever wrote a draft, or handed over an environment, may still be about to use it until then. */
const GRACE_MS = 3_600_000;
/** For a workflow that has just started to be listed, and for a fork that is under way to be written. */
const SETTLE_MS = 2000;

const HEAD = 'head';
const WITHDRAWN_HEAD = 'head.withdrawn';

/** One run of the garbage collector over one home. Only one may run at a time, and it may be killed at any point. */
export class Collection {
  readonly bin: Bin;
  /** The names of the folders that went from `sessions/`. */
  readonly sessions: string[] = [];
  /** What was left in place, and why. */
  readonly notes: string[] = [];
  private readonly home: string;
  private readonly startedAt = Date.now();
  private readonly gone = new Set<string>();

  constructor(
    private readonly env: Environment,
    isDryRun: boolean,
  ) {
    this.home = longhaulHome(env);
    this.bin = new Bin(this.home, isDryRun);
  }

  /** Removes what ended sessions left behind and, given `olderThanMs`, the sessions that are as old and not needed. */
  async sweepSessions(witness: Witness, olderThanMs = Infinity, signal?: AbortSignal): Promise<void> {
    const { home, bin } = this;
    const cutoff = this.startedAt - olderThanMs;
    const census = new Census(storageIn(this.env), witness);
    await census.update();
    const spare = await this.spareWorktrees(census);
    const environments = await recordsIn(path.join(home, 'environments'));
    const old = await this.unneeded(census, cutoff, spare);

    try {
      // A resume or a fork begins by reading the head. So each either finds no session, or is seen by the second look.
      if (!bin.isDryRun && old.length + spare.length + environments.length > 0) {
        for (const { folder } of old) await withdrawHead(folder);
        await sleep(SETTLE_MS, undefined, { signal });
        await census.update();
      }
      const idle = spare.filter(({ owner }) => !census.isLive(owner));
      for (const worktree of idle) await removeWorktree(worktree, bin);
      const stillOld = new Set(await this.unneeded(census, cutoff, idle));
      await this.removeSessions(
        old.filter((holding) => stillOld.has(holding)),
        signal,
      );
    } finally {
      // These include any that a collection withdrew before it was killed.
      if (!bin.isDryRun) for (const { folder } of census.holdings) await reinstateHead(folder);
    }

    const inUse = census.environmentsInUse();
    const unused = environments.filter((file) => !inUse.has(path.basename(file, '.json')));
    await removeOld('environment', unused, this.startedAt - GRACE_MS, bin);
    await removeOld('cached answer', await recordsIn(path.join(home, 'answers')), cutoff, bin);
  }

  /** Removes what is garbage whatever is running. */
  async sweepFiles(): Promise<void> {
    const { home, bin } = this;
    await bin.empty();
    await removeDrafts(home, this.startedAt - GRACE_MS, bin);
    const pinners = async (): Promise<Set<string>> =>
      new Set((await sessionFolders(home)).filter((one) => !this.gone.has(one)).map(pinNameOf));
    const discard = (folder: string): Promise<void> => bin.take('checkpoint store', folder);
    for (const store of await storesIn(home, Git.on(this.env))) {
      try {
        const freed = await pruneStore(store, { pinners, discard, isDryRun: bin.isDryRun });
        if (freed) bin.count('checkpoint object', freed);
        else this.notes.push(`Left ${store.folder} for another time: a checkpoint is being taken.`);
      } catch (error) {
        this.notes.push(`Left ${store.folder}: ${messageOf(error)}`);
      }
    }
  }

  private async spareWorktrees(census: Census): Promise<OldWorktree[]> {
    const spare: OldWorktree[] = [];
    for (const worktree of await worktreesOf(this.home, census.holdings)) {
      if (census.isLive(worktree.owner)) continue;
      const reason = await reasonToKeep(worktree, census.holdings, { home: this.home, env: this.env });
      if (reason) this.notes.push(`Kept the worktree ${worktree.folder}, and its session: ${reason}.`);
      else spare.push(worktree);
    }
    return spare;
  }

  private async unneeded(census: Census, cutoff: number, spare: readonly OldWorktree[]): Promise<Holding[]> {
    const { holdings } = census;
    const staying = (await worktreesOf(this.home, holdings)).filter(
      (worktree) => !spare.some(({ folder }) => folder === worktree.folder),
    );
    const recent = holdings.filter(({ touchedAt }) => touchedAt >= cutoff);
    const kept = census.keptWith([...recent, ...staying.map(({ owner }) => owner)]);
    return holdings.filter((holding) => !kept.has(holding));
  }

  private async removeSessions(holdings: readonly Holding[], signal: AbortSignal | undefined): Promise<void> {
    // The newest go first, since they point to the older, and a collection that is killed should leave nothing broken.
    for (const { folder, touchedAt } of holdings.toSorted((a, b) => b.touchedAt - a.touchedAt)) {
      signal?.throwIfAborted();
      // A new session may just have taken its id.
      if ((await lastTouched(folder)) !== touchedAt) continue;
      await this.bin.take('session', folder);
      this.gone.add(folder);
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

const DRAFT = /^\.[0-9a-f-]{36}\.draft$/;
const FLAT_FOLDERS = ['.', 'answers', 'environments', 'services', 'trusted'];

/** Removes the drafts of writers that were killed. */
export async function removeDrafts(home: string, before: number, bin: Bin): Promise<void> {
  const folders = FLAT_FOLDERS.map((name) => path.join(home, name));
  for (const session of await sessionFolders(home)) {
    // What is in `scratch` was written by commands.
    folders.push(session, ...(await pathsIn(session)).filter((part) => path.basename(part) !== 'scratch'));
  }
  for (const folder of folders) {
    const drafts = (await pathsIn(folder)).filter((file) => DRAFT.test(path.basename(file)));
    const stats = drafts.length > 0 ? await fs.stat(folder).catch(ignoring('ENOENT')) : undefined;
    await removeOld('leftover file', drafts, before, bin);
    // The age of a session is read off its folders.
    if (stats && !bin.isDryRun) await fs.utimes(folder, stats.atime, stats.mtime);
  }
}

export async function removeOld(kind: Kind, files: readonly string[], before: number, bin: Bin): Promise<void> {
  for (const file of files) if ((await changedAt(file)) < before) await bin.take(kind, file);
}

export async function recordsIn(folder: string): Promise<string[]> {
  return (await pathsIn(folder)).filter((file) => file.endsWith('.json'));
}
