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
import { changedAt, pathsIn } from './bin';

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
