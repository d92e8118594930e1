import fs from 'node:fs/promises';
import path from 'node:path';
import { BRIEF_KEY, type ChildSpec, type InheritedConfig } from '../../agent/state/child-specs';
import { SessionStore } from '../../agent/state/session-store';
import type { Stored } from '../../agent/state/transcript';
import { ignoring, messageOf, UserError } from '../../core/errors';
import { Journal } from '../../platform/store/journal';
import { FileRecords } from '../../platform/store/records';
import type { Storage } from '../../platform/store/storage';
import { type BatchPlan, checksName, itemName, mergeName } from '../batch/ledger';
import { changedAt, pathsIn } from './trash';

/** What the running workflows name, by their ids and their inputs. A new one has stored nothing else yet. */
export interface Running {
  readonly sessionIds: readonly string[];
  readonly environmentIds: readonly string[];
}

/** Whoever knows what is running. Both questions throw if there is no sure answer. */
export interface Witness {
  /** May be a moment out of date. */
  running(): Promise<Running>;
  /** Those of `ids` that are running. It is never out of date. */
  runningAmong(ids: readonly string[]): Promise<string[]>;
}

/** The sessions of one home, and which of them are in use. What was seen in use once stays so. */
export class Census {
  private readonly byFolder = new Map<string, Holding>();
  private readonly named = new Set<string>();
  private readonly namedEnvironments = new Set<string>();

  constructor(
    private readonly storage: Storage,
    private readonly witness: Witness,
  ) {}

  get holdings(): Holding[] {
    return [...this.byFolder.values()];
  }

  /** Temporal is asked before the store is read, so a workflow that ends in between has left its records. */
  async update(): Promise<void> {
    const { storage, witness, byFolder } = this;
    const { home } = storage;
    const { sessionIds, environmentIds } = await witness.running();
    for (const folder of await sessionFolders(home)) {
      const touchedAt = await lastTouched(folder);
      if (byFolder.get(folder)?.touchedAt !== touchedAt)
        byFolder.set(folder, await readHolding(storage, folder, touchedAt));
    }
    const roots = await witness.runningAmong([...new Set(this.holdings.flatMap(({ rootIds }) => [...rootIds]))]);
    for (const id of [...sessionIds, ...roots]) this.named.add(folderOf(home, id));
    for (const id of environmentIds) this.namedEnvironments.add(id);
  }

  /** All that must stay for the sake of the live sessions and of `wanted`. */
  keptWith(wanted: readonly Holding[]): Set<Holding> {
    return this.reach([...this.named, ...wanted.map(({ folder }) => folder)], ({ needs }) => needs);
  }

  isLive({ folder }: Holding): boolean {
    return [...this.live()].some((holding) => holding.folder === folder);
  }

  environmentsInUse(): Set<string> {
    return new Set([
      ...this.namedEnvironments,
      ...[...this.live()].flatMap(({ environmentIds }) => [...environmentIds]),
    ]);
  }

  /** The running sessions, with the rest of their trees. */
  private live(): Set<Holding> {
    return this.reach(this.named, () => []);
  }

  /** Follows kinship both ways, and `also` one way. */
  private reach(from: Iterable<string>, also: (holding: Holding) => Iterable<string>): Set<Holding> {
    const claimants = new Map<string, Set<string>>();
    for (const { folder, kin } of this.holdings) {
      for (const other of kin) claimants.set(other, (claimants.get(other) ?? new Set<string>()).add(folder));
    }
    const folders = new Set(from);
    const reached = new Set<Holding>();
    for (const folder of folders) {
      const holding = this.byFolder.get(folder);
      if (holding) reached.add(holding);
      const next = [...(claimants.get(folder) ?? []), ...(holding ? [...holding.kin, ...also(holding)] : [])];
      for (const other of next) folders.add(other);
    }
    return reached;
  }
}

/** One folder under `sessions/`, and what its records point to. Folders stand for sessions, as an id may be too long. */
export interface Holding {
  readonly folder: string;
  readonly touchedAt: number;
  /** Folders that it reads from: the sessions that it resumes, and those that hold its catalog or its outputs. */
  readonly needs: Set<string>;
  /** Folders that stay or go with it: a tree's root and its children, a batch and its items, and a batch's retry. */
  readonly kin: Set<string>;
  /** The ids of the workflows at the top of its runs. */
  readonly rootIds: Set<string>;
  readonly environmentIds: Set<string>;
  /** The names of the checkouts and pools that it may have opened. */
  readonly worktrees: Set<string>;
  /** The folders in which it has worked, other than a worktree of its own. */
  readonly workspaces: Set<string>;
}

export function folderOf(home: string, sessionId: string): string {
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

export async function readHolding(storage: Storage, folder: string, touchedAt: number): Promise<Holding> {
  const reader = new HoldingReader(storage, folder, touchedAt);
  await reader.read().catch((error: unknown) => {
    throw new UserError(
      `There is no telling what ${folder} needs, so no session was removed: ${messageOf(error)}\nMend or delete that folder.`,
    );
  });
  return reader.holding;
}

class HoldingReader {
  readonly holding: Holding;

  constructor(
    private readonly storage: Storage,
    private readonly folder: string,
    touchedAt: number,
  ) {
    this.holding = {
      folder,
      touchedAt,
      needs: new Set(),
      kin: new Set(),
      rootIds: new Set(),
      environmentIds: new Set(),
      worktrees: new Set(),
      workspaces: new Set(),
    };
  }

  async read(): Promise<void> {
    const { holding, folder } = this;
    const { cipher } = this.storage;
    const journal = new Journal(new FileRecords(path.join(folder, 'journal'), cipher));
    const [brief, heir, plan] = await Promise.all([
      journal.resultOf<ChildSpec>(BRIEF_KEY),
      journal.claimOf<string>('batch.retried'),
      new FileRecords(folder, cipher).read<BatchPlan>('plan'),
    ]);
    if (brief) {
      this.inherits(brief.heritage);
      this.needs(brief.resume, brief.fork?.sessionId);
      this.isKinOf(brief.heritage.lineage.rootId);
      if (brief.isolation) holding.worktrees.add(brief.isolation.name);
    }
    if (heir !== undefined) this.isKinOf(heir);
    if (plan) await this.runs(plan);

    // Every start counts, and not only those behind the head, since a rewind can be undone.
    const transcript = new FileRecords(path.join(folder, 'transcript'), cipher);
    for (const key of await transcript.keys('')) {
      const entry = await transcript.read<Stored>(key);
      if (entry?.kind !== 'epoch' || entry.change.cause !== 'start') continue;
      const { setup, toolState } = entry.snapshot;
      this.inherits(setup);
      this.needs(entry.change.from?.sessionId, toolState.catalog?.sessionId);
      if (!brief) holding.workspaces.add(setup.root);
    }
  }

  private inherits(from: Pick<InheritedConfig, 'lineage' | 'policy' | 'catalog' | 'environmentId'>): void {
    const { holding, folder } = this;
    holding.rootIds.add(from.lineage.rootId);
    if (from.environmentId) holding.environmentIds.add(from.environmentId);
    this.needs(from.catalog?.sessionId);
    // By name, since the worker may have reached the home by another path.
    for (const outputs of from.policy.outputFolders)
      holding.needs.add(path.join(path.dirname(folder), path.basename(path.dirname(outputs))));
  }

  private async runs({ brief, items }: BatchPlan): Promise<void> {
    this.inherits(brief.heritage);
    const batchId = await this.ownId(brief.heritage.lineage.rootId);
    if (batchId === undefined) return;
    // One more than there are items, for the gathering stage.
    const places = Array.from({ length: items.length + 1 }, (_, index) => itemName(batchId, index));
    for (const name of [...places, mergeName(batchId), checksName(batchId), batchId]) {
      this.isKinOf(name);
      this.holding.worktrees.add(name);
    }
  }

  /** A batch that a session started is named only in the journal of its root, where each child takes a place. */
  private async ownId(rootId: string): Promise<string | undefined> {
    const records = new FileRecords(new SessionStore(this.storage, rootId).journalFolder, this.storage.cipher);
    const places = (await records.keys('')).filter((key) => /\.child-\d+\.claim$/.test(key));
    const children = await Promise.all(places.map((key) => records.read<string>(key)));
    return [rootId, ...children].find((id) => id !== undefined && folderOf(this.storage.home, id) === this.folder);
  }

  private needs(...ids: (string | undefined)[]): void {
    for (const id of ids) if (id !== undefined) this.holding.needs.add(folderOf(this.storage.home, id));
  }

  private isKinOf(id: string): void {
    this.holding.kin.add(folderOf(this.storage.home, id));
  }
}
