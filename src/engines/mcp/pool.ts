import { LRUCache } from 'lru-cache';
import { digest } from '../../platform/files/digest';
import type { McpServer } from './config';
import type { Connection, Target } from './connection';
import { McpFailure, unlessAborted } from './failure';
import { Reaper } from './reaper';
import type { McpSettings } from './settings';

export interface Borrower {
  readonly settings: McpSettings;
  readonly signal?: AbortSignal;
  /** Called when the server says that its tools have changed, until another borrower comes. */
  onToolsChanged(connection: Connection): void;
}

interface Slot {
  readonly key: string;
  readonly made: Promise<Connection>;
  readonly opened: Promise<Connection>;
  borrower: Borrower;
  /** Once it is open. */
  connection?: Connection;
  users: number;
  idleTimer?: NodeJS.Timeout;
}

/** The connections of one worker. Sessions share one when nothing that the server can see differs between them. */
export class McpPool implements AsyncDisposable {
  readonly register = new Register();
  private readonly reaper = new Reaper();
  private readonly current = new Map<string, Slot>();
  /** These include the broken ones that someone still uses, and those that are closing. */
  private readonly all = new Set<Slot>();
  private isDisposed = false;

  constructor(private readonly home: string) {}

  /** If the server turns out to have forgotten the connection, `work` is run once more on a new one. */
  async use<T>(target: Target, borrower: Borrower, work: (connection: Connection) => Promise<T>): Promise<T> {
    try {
      return await this.lend(target, borrower, work);
    } catch (error) {
      if (!(error instanceof McpFailure && error.fate === 'stale')) throw error;
      return this.lend(target, borrower, work);
    }
  }

  /** The open connection, if there is one. This starts nothing. */
  peek(target: Target): Connection | undefined {
    return this.current.get(keyOf(target))?.connection;
  }

  /** Closes the connection, unless it is in use. */
  async release(target: Target): Promise<void> {
    const slot = this.current.get(keyOf(target));
    if (slot?.users === 0) await this.close(slot);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.isDisposed = true;
    await Promise.all([...this.all].map((slot) => this.close(slot)));
    this.reaper.close();
  }

  private async lend<T>(target: Target, borrower: Borrower, work: (connection: Connection) => Promise<T>): Promise<T> {
    if (this.isDisposed) throw new McpFailure('The worker is stopping.', 'unsent');
    const slot = this.current.get(keyOf(target)) ?? this.open(target, borrower);
    clearTimeout(slot.idleTimer);
    slot.borrower = borrower;
    slot.users += 1;
    try {
      return await work(await unlessAborted(slot.opened, borrower.signal));
    } finally {
      slot.users -= 1;
      this.settle(slot);
    }
  }

  private open(target: Target, borrower: Borrower): Slot {
    const onBroken = (): void => {
      this.withdraw(slot);
      this.settle(slot);
    };
    // The SDK takes long to load, and most workers never need it.
    const made = import('./connection.js').then(
      ({ Connection }) =>
        new Connection(target, {
          home: this.home,
          reaper: this.reaper,
          connectSeconds: borrower.settings.connectSeconds,
          onToolsChanged: () => slot.connection && slot.borrower.onToolsChanged(slot.connection),
          onBroken,
        }),
    );
    const opened = made.then(async (connection) => {
      await connection.open();
      return (slot.connection = connection);
    });
    opened.catch(onBroken);
    const slot: Slot = { key: keyOf(target), made, opened, borrower, users: 0 };
    this.current.set(slot.key, slot);
    this.all.add(slot);
    return slot;
  }

  private settle(slot: Slot): void {
    if (slot.users > 0) return;
    if (this.current.get(slot.key) !== slot) return void this.close(slot);
    slot.idleTimer = setTimeout(() => void this.close(slot), slot.borrower.settings.idleSeconds * 1000).unref();
  }

  private withdraw(slot: Slot): void {
    clearTimeout(slot.idleTimer);
    if (this.current.get(slot.key) === slot) this.current.delete(slot.key);
  }

  private async close(slot: Slot): Promise<void> {
    this.withdraw(slot);
    await (await slot.made.catch(() => undefined))?.close();
    this.all.delete(slot);
  }
}

function keyOf({ name, entry, cwd, env }: Target): string {
  return digest([name, entry, cwd, Object.entries(env).sort(([a], [b]) => (a < b ? -1 : 1))]);
}

/** Each worktree adds its own entries, so the oldest must go. */
const MAX_ENTRIES = 2000;

/** The names of a server's tools, or that it has never given them. */
export type Known = readonly string[] | 'failed';

/** What a worker last knew of each server. It outlasts the connections, and can be read without waiting. */
export class Register {
  private readonly entries = new LRUCache<string, Known>({ max: MAX_ENTRIES });

  get(server: McpServer, cwd: string): Known | undefined {
    return this.entries.get(digest([server, cwd]));
  }

  /** A new worktree goes by what the server listed in another folder, and so need not start it to learn the names. */
  guess(server: McpServer, cwd: string): Known | undefined {
    return this.get(server, cwd) ?? this.entries.get(digest(server));
  }

  set(server: McpServer, cwd: string, known: Known): void {
    this.entries.set(digest([server, cwd]), known);
    if (known !== 'failed') this.entries.set(digest(server), known);
  }
}
