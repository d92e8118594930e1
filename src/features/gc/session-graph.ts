// Which stored sessions are in use, and which others each of them needs.
import fs from 'node:fs/promises';
import path from 'node:path';
import type { InheritedConfig } from '../../agent/state/child-specs';
import { sessionKeys } from '../../agent/state/journal-keys';
import { PLAN_KEY, SessionStore } from '../../agent/state/session-store';
import type { Stored } from '../../agent/state/transcript';
import { ignoring, messageOf, UserError } from '../../core/errors';
import { Journal } from '../../platform/store/journal';
import { FileRecords } from '../../platform/store/records';
import type { Storage } from '../../platform/store/storage';
import { batchKeys } from '../batch/state/journal-keys';
import { type BatchPlan, checksName, itemName, mergeName } from '../batch/state/ledger';
import { changedAt, pathsIn } from './trash';

/** What the running workflows name, by their ids and their inputs. A new one has stored nothing else yet. */
export interface RunningWorkflows {
  readonly sessionIds: readonly string[];
  readonly environmentIds: readonly string[];
}

/** Asks Temporal what is running. Both questions throw if there is no sure answer. */
export interface WorkflowLookup {
  /** May be a moment out of date. */
  running(): Promise<RunningWorkflows>;
  /** Those of `ids` that are running. It is never out of date. */
  runningAmong(ids: readonly string[]): Promise<string[]>;
}

/** One folder under `sessions/`, and what its records point to. Folders stand for sessions, as an id may be too long. */
export interface StoredSession {
  readonly folder: string;
  readonly touchedAt: number;
  /** Folders that it reads from: the sessions that it resumes, and those that hold its catalog or its outputs. */
  readonly needs: Set<string>;
  /** Folders that stay or go with it: a tree's root and its children, a batch and its items, and a batch's retry. */
  readonly relatives: Set<string>;
  /** The ids of the workflows at the top of its runs. */
  readonly rootIds: Set<string>;
  readonly environmentIds: Set<string>;
  /** The names of the checkouts and pools that it may have opened. */
  readonly worktrees: Set<string>;
  /** The folders in which it has worked, other than a worktree of its own. */
  readonly workspaces: Set<string>;
}

/** The sessions of one home, and which of them are in use. What was seen in use once stays so. */
export class SessionGraph {
  private readonly byFolder = new Map<string, StoredSession>();
  private readonly named = new Set<string>();
  private readonly namedEnvironments = new Set<string>();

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
    const roots = await workflows.runningAmong([...new Set(this.sessions.flatMap(({ rootIds }) => [...rootIds]))]);
    for (const id of [...sessionIds, ...roots]) this.named.add(folderOf(home, id));
    for (const id of environmentIds) this.namedEnvironments.add(id);
  }

  /** All that must stay for the sake of the live sessions and of `wanted`. */
  keptWith(wanted: readonly StoredSession[]): Set<StoredSession> {
    return this.reach([...this.named, ...wanted.map(({ folder }) => folder)], ({ needs }) => needs);
  }

  isLive({ folder }: StoredSession): boolean {
    return [...this.live()].some((session) => session.folder === folder);
  }

  environmentsInUse(): Set<string> {
    const stored = [...this.live()].flatMap(({ environmentIds }) => [...environmentIds]);
    return new Set([...this.namedEnvironments, ...stored]);
  }

  /** The running sessions, with the rest of their trees. */
  private live(): Set<StoredSession> {
    return this.reach(this.named, () => []);
  }

  /** Follows relatives both ways, and `also` one way. */
  private reach(from: Iterable<string>, also: (session: StoredSession) => Iterable<string>): Set<StoredSession> {
    const namedBy = new Map<string, Set<string>>();
    for (const { folder, relatives } of this.sessions) {
      for (const other of relatives) namedBy.set(other, (namedBy.get(other) ?? new Set<string>()).add(folder));
    }
    const folders = new Set(from);
    const reached = new Set<StoredSession>();
    for (const folder of folders) {
      const session = this.byFolder.get(folder);
      if (session) reached.add(session);
      const next = [...(namedBy.get(folder) ?? []), ...(session ? [...session.relatives, ...also(session)] : [])];
      for (const other of next) folders.add(other);
    }
    return reached;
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
  const session: StoredSession = {
    folder,
    touchedAt,
    needs: new Set(),
    relatives: new Set(),
    rootIds: new Set(),
    environmentIds: new Set(),
    worktrees: new Set(),
    workspaces: new Set(),
  };
  function link(links: 'needs' | 'relatives', ...ids: (string | undefined)[]): void {
    for (const id of ids) if (id !== undefined) session[links].add(folderOf(home, id));
  }
  function inherit(from: Pick<InheritedConfig, 'lineage' | 'policy' | 'catalog' | 'environmentId'>): void {
    session.rootIds.add(from.lineage.rootId);
    if (from.environmentId) session.environmentIds.add(from.environmentId);
    link('needs', from.catalog?.sessionId);
    // By name, since the worker may have reached the home by another path.
    for (const outputs of from.policy.outputFolders)
      session.needs.add(path.join(path.dirname(folder), path.basename(path.dirname(outputs))));
  }

  const journal = new Journal(new FileRecords(path.join(folder, 'journal'), cipher));
  const [spec, retriedAs, plan] = await Promise.all([
    journal.read(sessionKeys.childSpec),
    journal.read(batchKeys.retriedAs),
    new FileRecords(folder, cipher).read<BatchPlan>(PLAN_KEY),
  ]);
  link('needs', spec?.resume, spec?.fork?.sessionId);
  link('relatives', spec?.heritage.lineage.rootId, retriedAs);
  if (spec) inherit(spec.heritage);
  if (spec?.isolation) session.worktrees.add(spec.isolation.name);
  if (plan) inherit(plan.brief.heritage);
  for (const name of plan ? await namesInBatch(storage, folder, plan) : []) {
    link('relatives', name);
    session.worktrees.add(name);
  }

  // Every start counts, and not only those behind the head, since a rewind can be undone.
  const transcript = new FileRecords(path.join(folder, 'transcript'), cipher);
  for (const key of await transcript.keys('')) {
    const entry = await transcript.read<Stored>(key);
    if (entry?.kind !== 'epoch' || entry.change.cause !== 'start') continue;
    const { setup, toolState } = entry.snapshot;
    inherit(setup);
    link('needs', entry.change.from?.sessionId, toolState.catalog?.sessionId);
    if (!spec) session.workspaces.add(setup.root);
  }
  return session;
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
