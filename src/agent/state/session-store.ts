import path from 'node:path';
import type { CatalogRef } from '../../core/effects';
import { UserError } from '../../core/errors';
import type { SessionEvent } from '../../core/events';
import type { Budget } from '../../core/limits';
import type { BudgetChange } from '../../core/ports';
import type { Head } from '../../core/state';
import type { Catalog } from '../../engines/extensions/catalog';
import { RequestLog } from '../../engines/model/request-log';
import { CheckpointLog } from '../../platform/checkpoints/checkpoint-log';
import { digest } from '../../platform/files/digest';
import { ChunkLog, FileLog } from '../../platform/store/append-log';
import type { BlobStore } from '../../platform/store/blob-store';
import { EventLog } from '../../platform/store/event-log';
import { asRecord, valueIn } from '../../platform/store/format';
import { Journal } from '../../platform/store/journal';
import { Outputs } from '../../platform/store/outputs';
import { FileRecords, type Records } from '../../platform/store/records';
import { blobStoreIn, recordsIn, type Storage } from '../../platform/store/storage';
import type { Lineage } from './entries';
import { sessionKeys } from './journal-keys';
import { Transcript } from './transcript';

/** The record that a batch's store has, and a session's lacks. */
export const PLAN_KEY = 'plan';

/** Everything that is kept of one session. With a bucket, only its outputs and its commands' records stay on the host. */
export class SessionStore {
  /** On this host. */
  readonly folder: string;
  readonly journalFolder: string;
  readonly isShared: boolean;
  readonly transcript: Transcript;
  readonly journal: Journal;
  /** The part of the journal in `journalFolder`. The supervisor writes there, and has no key and no bucket. */
  readonly commandJournal: Journal;
  /** What each request to the model cost, whether or not it gave an answer. */
  readonly attempts: RequestLog;
  readonly budgets: BudgetLog;
  readonly checkpoints: CheckpointLog;
  readonly latest: Latest;
  readonly outputs: Outputs;
  readonly events: EventLog;
  private readonly name: string;
  private readonly noticed = new Set<string>();

  constructor(
    private readonly storage: Storage,
    readonly id: string,
  ) {
    const { home, bucket, cipher } = storage;
    this.name = `sessions/${folderName(id)}`;
    this.folder = path.join(home, this.name);
    this.journalFolder = path.join(this.folder, 'journal');
    this.isShared = bucket !== undefined;
    this.transcript = new Transcript(this.records('transcript'));
    const commands = new FileRecords(this.journalFolder);
    this.commandJournal = new Journal(commands);
    this.journal = new Journal(this.records('journal'), bucket && commands);
    this.attempts = new RequestLog(this.records('attempts'));
    this.budgets = new BudgetLog(this.records('budgets'));
    this.checkpoints = new CheckpointLog(this.records('checkpoints'));
    this.latest = new Latest(blobStoreIn(storage, this.name));
    this.outputs = new Outputs(path.join(this.folder, 'outputs'));
    const appendLog = bucket
      ? new ChunkLog(this.records('events'), `${bucket.address}/${this.name}`)
      : new FileLog(path.join(this.folder, 'events.jsonl'), cipher);
    this.events = new EventLog(appendLog, id, this.folder);
  }

  records(part = ''): Records {
    return recordsIn(this.storage, path.posix.join(this.name, part));
  }

  /** The store of another session, such as a child or the root of the tree. */
  of(id: string): SessionStore {
    return id === this.id ? this : new SessionStore(this.storage, id);
  }

  /** A catalog may take megabytes, so it is stored once, and snapshots and child specs only point to it. */
  async keepCatalog(catalog: Catalog, earlier: CatalogRef | undefined): Promise<CatalogRef | undefined> {
    const { skills, agents } = catalog;
    if (!earlier && skills.length + agents.length === 0) return undefined;
    const key = `catalog-${digest(catalog)}`;
    await this.journal.once(sessionKeys.catalog(key), async () => catalog);
    // A secret stays one when the skill that declared it is gone.
    const secretNames = new Set([...(earlier?.secretNames ?? []), ...skills.flatMap(({ requiredEnv }) => requiredEnv)]);
    return { sessionId: this.id, key, secretNames: [...secretNames] };
  }

  async catalog(ref: CatalogRef | undefined): Promise<Catalog> {
    const stored = ref && (await this.of(ref.sessionId).journal.read(sessionKeys.catalog(ref.key)));
    return stored ?? { skills: [], agents: [], notices: [] };
  }

  /** Whoever follows the root of the tree sees it too. */
  emitUp({ rootId }: Lineage, event: SessionEvent): void {
    this.events.emit(event);
    if (rootId !== this.id) this.of(rootId).events.echo(event);
  }

  readonly notify = (text: string): void => this.events.emit({ type: 'notice', text });

  /** For what is found again each time that files are looked at. Says whether it was new. */
  readonly notifyOnce = (text: string): boolean => {
    const isNew = !this.noticed.has(text);
    if (isNew) this.notify(text);
    this.noticed.add(text);
    return isNew;
  };
}

/** A session id is any text. One that is not a safe name on every file system gets a digest to keep it apart. */
function folderName(sessionId: string): string {
  const plain = sessionId.toLowerCase().replace(/[^a-z0-9_-]/g, '_');
  return /^[a-z0-9_-]{1,80}$/.test(sessionId) ? plain : `${plain.slice(0, 40)}.${digest(sessionId)}`;
}

/** Where a session stands, for whoever comes after its workflow. A running workflow never goes by it. */
class Latest {
  constructor(private readonly blobs: BlobStore) {}

  async get(): Promise<Head | undefined> {
    const record = await this.blobs.current('head');
    return record && valueIn<Head>(record, `${this.blobs.place}/head`);
  }

  set(head: Head, { flush = false } = {}): Promise<void> {
    return this.blobs.replace('head', asRecord(head), flush);
  }
}

/** The budgets that a session's runs were given while they ran, so that a resume keeps the last. */
class BudgetLog {
  constructor(private readonly records: Records) {}

  async note(runId: string, change: BudgetChange): Promise<void> {
    const key = `${runId}.${change.number}`;
    if (!(await this.records.read(key))) await this.records.create(key, change);
  }

  /** Undefined if the run kept the budget that it started with. */
  async latest(runId: string): Promise<Budget | undefined> {
    const keys = await this.records.keys(`${runId}.`);
    const changes = await Promise.all(keys.map((key) => this.records.read<BudgetChange>(key)));
    return changes
      .filter((change) => change !== undefined)
      .toSorted((a, b) => a.number - b.number)
      .at(-1)?.maxBudgetUsd;
  }
}

/** Whatever began under an old id would take the old one's place in `show`, `diff` and `rewind`. */
export async function assertIdIsFresh(storage: Storage, id: string): Promise<void> {
  await assertNoSessionHas(storage, id);
  if (await new SessionStore(storage, id).records().read(PLAN_KEY))
    throw new UserError(`There already is a batch ${id}. Choose another id.`);
}

export async function assertNoSessionHas(storage: Storage, id: string): Promise<void> {
  if (await new SessionStore(storage, id).latest.get())
    throw new UserError(`There already is a session ${id}. Choose another id, or continue that one with --resume.`);
}
