// Which stored sessions are in use, and which others each of them needs.
import fs from 'node:fs/promises';
import path from 'node:path';
import { sessionKeys } from '../../agent/state/journal-keys';
import { PLAN_KEY, SessionStore } from '../../agent/state/session-store';
import type { Stored } from '../../agent/state/transcript';
import { ignoring, messageOf, UserError } from '../../core/errors';
import { Journal } from '../../platform/store/journal';
import { FileRecords } from '../../platform/store/records';
import type { Storage } from '../../platform/store/storage';
import type { BatchPlan } from '../batch/state/batch-plan';
import { batchKeys } from '../batch/state/journal-keys';
import { checksName, itemName, mergeName } from '../batch/state/ledger';
import { changedAt, pathsIn } from './trash';

/** Asks Temporal what is running. Both questions throw if there is no sure answer. */
export interface WorkflowLookup {
  /** What their ids and inputs name, since a new one has stored nothing else yet. May be a moment out of date. */
  running(): Promise<{ sessionIds: readonly string[]; environmentIds: readonly string[] }>;
  /** Those of `ids` that are running. It is never out of date. */
  runningAmong(ids: readonly string[]): Promise<string[]>;
}

/** One folder under `sessions/`, and what its records point to. Folders stand for sessions, as an id may be too long. */
export interface StoredSession {
  readonly folder: string;
  readonly touchedAt: number;
  /** Folders that it reads from: the sessions that it resumes, and those that hold its catalog or its outputs. */
  readonly needs: string[];
  /** Folders that stay or go with it: a tree's root and its children, a batch and its items, and a batch's retry. */
  readonly relatives: string[];
  /** The ids of the workflows at the top of its runs. */
  readonly rootIds: string[];
  readonly environmentIds: string[];
  /** The names of the plugins' copies that it started with. */
  readonly plugins: string[];
  /** The names of the checkouts and pools that it may have opened. */
  readonly worktrees: string[];
  /** The folders in which it has worked, other than a worktree of its own. */
  readonly workspaces: string[];
}

/** The sessions of one home, and which of them are in use. What was seen in use once stays so. */
export class SessionGraph {
  private readonly byFolder = new Map<string, StoredSession>();
  private readonly named = new Set<string>();
  private readonly namedEnvironments = new Set<string>();
  private live = new Set<string>();

  constructor(
    private readonly storage: Storage,
    private readonly workflows: WorkflowLookup,
  ) {}

  get sessions(): StoredSession[] {
    return [...this.byFolder.values()];
  }

  /** Temporal is asked before the store is read, so a workflow that ends in between has left its records. */
  async update(): Promise<void> {
    const { storage, workflows, byFolder } = this;
    const { home } = storage;
    const { sessionIds, environmentIds } = await workflows.running();
    for (const folder of await sessionFolders(home)) {
      const touchedAt = await lastTouched(folder);
      if (byFolder.get(folder)?.touchedAt === touchedAt) continue;
      const session = await readSession(storage, folder, touchedAt).catch((error: unknown) => {
        throw new UserError(
          `There is no telling what ${folder} needs, so no session was removed: ${messageOf(error)}\nMend or delete that folder.`,
        );
      });
      byFolder.set(folder, session);
    }
    const roots = await workflows.runningAmong([...new Set(this.sessions.flatMap(({ rootIds }) => rootIds))]);
    for (const id of [...sessionIds, ...roots]) this.named.add(folderOf(home, id));
    for (const id of environmentIds) this.namedEnvironments.add(id);
    this.live = this.reach(this.named, false);
  }

  /** Those that must stay neither for the sake of the live sessions nor for that of `wanted`. */
  unneededBy(wanted: readonly StoredSession[]): StoredSession[] {
    const kept = this.reach([...this.named, ...wanted.map(({ folder }) => folder)], true);
    return this.sessions.filter(({ folder }) => !kept.has(folder));
  }

  /** It is running, or in the tree of one that is. */
  isLive({ folder }: StoredSession): boolean {
    return this.live.has(folder);
  }

  environmentsInUse(): Set<string> {
    const stored = this.sessions.flatMap((session) => (this.isLive(session) ? session.environmentIds : []));
    return new Set([...this.namedEnvironments, ...stored]);
  }

  pluginsInUse(): Set<string> {
    return new Set(this.sessions.flatMap((session) => (this.isLive(session) ? session.plugins : [])));
  }

  /** Follows relatives both ways, and needs one way. */
  private reach(from: Iterable<string>, followsNeeds: boolean): Set<string> {
    const namedBy = new Map<string, Set<string>>();
    for (const { folder, relatives } of this.sessions)
      for (const other of relatives) namedBy.set(other, (namedBy.get(other) ?? new Set<string>()).add(folder));
    const folders = new Set(from);
    for (const folder of folders) {
      const { relatives = [], needs = [] } = this.byFolder.get(folder) ?? {};
      const next = [...(namedBy.get(folder) ?? []), ...relatives, ...(followsNeeds ? needs : [])];
      for (const other of next) folders.add(other);
    }
    return folders;
  }
}

function folderOf(home: string, sessionId: string): string {
  return new SessionStore({ home, bucket: undefined, cipher: undefined }, sessionId).folder;
}

export async function sessionFolders(home: string): Promise<string[]> {
  const parent = path.join(home, 'sessions');
  const entries = (await fs.readdir(parent, { withFileTypes: true }).catch(ignoring('ENOENT'))) ?? [];
  return entries.filter((entry) => !entry.isFile()).map(({ name }) => path.join(parent, name));
}

/** The folder's own time is left out, since a collection changes it. */
export async function lastTouched(folder: string): Promise<number> {
  const parts = await pathsIn(folder);
  return Math.max(...(await Promise.all((parts.length > 0 ? parts : [folder]).map(changedAt))));
}

async function readSession(storage: Storage, folder: string, touchedAt: number): Promise<StoredSession> {
  const { home, cipher } = storage;
  const journal = new Journal(new FileRecords(path.join(folder, 'journal'), cipher));
  const [spec, retriedAs, plan] = await Promise.all([
    journal.read(sessionKeys.childSpec),
    journal.read(batchKeys.retriedAs),
    new FileRecords(folder, cipher).read<BatchPlan>(PLAN_KEY),
  ]);
  const names = plan ? await namesInBatch(storage, folder, plan) : [];
  const needs = [spec?.resume, spec?.fork?.sessionId];
  const setups = [];
  // Every start counts, and not only those behind the head, since a rewind can be undone.
  const transcript = new FileRecords(path.join(folder, 'transcript'), cipher);
  for (const key of await transcript.keys('')) {
    const entry = await transcript.read<Stored>(key);
    if (entry?.kind !== 'epoch' || entry.change.cause !== 'start') continue;
    setups.push(entry.snapshot.setup);
    needs.push(entry.change.from?.sessionId, entry.snapshot.toolState.catalog?.sessionId);
  }

  const configs = [spec?.heritage, plan?.brief.heritage, ...setups].filter((config) => config !== undefined);
  const foldersOf = (ids: (string | undefined)[]): string[] => ids.flatMap((id) => (id ? folderOf(home, id) : []));
  // By name, since the worker may have reached the home by another path.
  const owners = configs.flatMap(({ policy }) => policy.outputFolders.map((one) => path.basename(path.dirname(one))));
  return {
    folder,
    touchedAt,
    needs: [
      ...foldersOf([...needs, ...configs.map(({ catalog }) => catalog?.sessionId)]),
      ...owners.map((name) => path.join(path.dirname(folder), name)),
    ],
    relatives: foldersOf([spec?.heritage.lineage.rootId, retriedAs, plan?.partOf, ...names]),
    rootIds: configs.map(({ lineage }) => lineage.rootId),
    environmentIds: configs.flatMap(({ environmentId }) => environmentId ?? []),
    plugins: configs.flatMap(({ policy }) => policy.pluginFolders ?? []).map((one) => path.basename(one)),
    worktrees: spec?.isolation ? [spec.isolation.name, ...names] : names,
    workspaces: spec ? [] : setups.map(({ root }) => root),
  };
}

/** Those of the stores and checkouts of the batch whose plan is in `folder`. */
async function namesInBatch(storage: Storage, folder: string, plan: BatchPlan): Promise<string[]> {
  // A batch that a session started is named only in the journal of its root, where each child takes a place.
  const { rootId } = plan.brief.heritage.lineage;
  const records = new FileRecords(new SessionStore(storage, rootId).journalFolder, storage.cipher);
  const places = (await records.keys('')).filter((key) => /\.child-\d+\.claim$/.test(key));
  const children = await Promise.all(places.map((key) => records.read<string>(key)));
  const batchId = [rootId, ...children].find((id) => id !== undefined && folderOf(storage.home, id) === folder);
  if (batchId === undefined) return [];
  // One more than there are items, for the gathering stage.
  const items = Array.from({ length: plan.items.length + 1 }, (_, index) => itemName(batchId, index));
  return [...items, mergeName(batchId), checksName(batchId), batchId];
}
