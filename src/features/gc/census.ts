import type { Storage } from '../../platform/store/storage';
import { folderOf, type Holding, lastTouched, readHolding, sessionFolders } from './holding';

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
