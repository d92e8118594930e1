import { LRUCache } from 'lru-cache';
import { digest } from '../../platform/files/digest';
import type { McpServer } from './config';
import type { Connection, ResolvedServer } from './connection';
import type { McpSettings } from './entry';
import { hasOutcome, McpFailure, unlessAborted } from './failure';
import type { OpenCall } from './open-call';
import { Reaper } from './reaper';

interface PoolClient {
  readonly settings: McpSettings;
  readonly signal?: AbortSignal;
  /** Called when the server says that its tools have changed, until another client comes. */
  onToolsChanged(connection: Connection): void;
}

interface PooledConnection {
  readonly key: string;
  readonly connection: Connection;
  readonly opened: Promise<void>;
  client: PoolClient;
  users: number;
  idleTimer?: NodeJS.Timeout;
}

/** The connections of one worker. Sessions share one when nothing that the server can see differs between them. */
export class McpPool implements AsyncDisposable {
  readonly toolNames = new ToolNameCache();
  /** By an id of the caller's: those that are under way, or wait for the user. */
  readonly calls = new Map<string, OpenCall>();
  private readonly reaper = new Reaper();
  private readonly current = new Map<string, PooledConnection>();
  /** These include the broken ones that someone still uses, and those that are closing. */
  private readonly all = new Set<PooledConnection>();
  private isDisposed = false;

  constructor(private readonly home: string) {}

  /** If the server turns out to have forgotten the connection, `work` is run once more on a new one. */
  async use<T>(target: ResolvedServer, client: PoolClient, work: (connection: Connection) => Promise<T>): Promise<T> {
    // The SDK takes long to load, and most workers never need it.
    const { Connection } = await import('./connection.js');
    const lend = async (): Promise<T> => {
      if (this.isDisposed) throw new McpFailure('The worker is stopping.', 'unsent');
      const pooled = this.current.get(keyOf(target)) ?? this.open(Connection, target, client);
      clearTimeout(pooled.idleTimer);
      pooled.client = client;
      pooled.users += 1;
      try {
        await unlessAborted(pooled.opened, client.signal);
        return await work(pooled.connection);
      } finally {
        pooled.users -= 1;
        this.closeWhenIdle(pooled);
      }
    };
    return lend().catch((error: unknown) => (hasOutcome(error, 'stale') ? lend() : Promise.reject(error)));
  }

  /** The connection, if there is one. This starts nothing. */
  peek(target: ResolvedServer): Connection | undefined {
    return this.current.get(keyOf(target))?.connection;
  }

  /** Closes the connection, unless it is in use. */
  async release(target: ResolvedServer): Promise<void> {
    const pooled = this.current.get(keyOf(target));
    if (pooled?.users === 0) await this.close(pooled);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.isDisposed = true;
    await Promise.all([...this.all].map((pooled) => this.close(pooled)));
    this.reaper.close();
  }

  private open(ConnectionClass: typeof Connection, target: ResolvedServer, client: PoolClient): PooledConnection {
    const onBroken = (): void => {
      this.withdraw(pooled);
      this.closeWhenIdle(pooled);
    };
    const connection: Connection = new ConnectionClass(target, {
      home: this.home,
      reaper: this.reaper,
      connectSeconds: client.settings.connectSeconds,
      onToolsChanged: () => pooled.client.onToolsChanged(connection),
      onBroken,
    });
    const pooled: PooledConnection = { key: keyOf(target), connection, opened: connection.open(), client, users: 0 };
    pooled.opened.catch(onBroken);
    this.current.set(pooled.key, pooled);
    this.all.add(pooled);
    return pooled;
  }

  private closeWhenIdle(pooled: PooledConnection): void {
    if (pooled.users > 0) return;
    if (this.current.get(pooled.key) !== pooled) return void this.close(pooled);
    pooled.idleTimer = setTimeout(() => void this.close(pooled), pooled.client.settings.idleSeconds * 1000).unref();
  }

  private withdraw(pooled: PooledConnection): void {
    clearTimeout(pooled.idleTimer);
    if (this.current.get(pooled.key) === pooled) this.current.delete(pooled.key);
  }

  private async close(pooled: PooledConnection): Promise<void> {
    this.withdraw(pooled);
    await pooled.connection.close();
    this.all.delete(pooled);
  }
}

function keyOf({ name, entry, cwd, env, roots }: ResolvedServer): string {
  return digest([name, entry, cwd, roots, Object.entries(env).sort(([a], [b]) => (a < b ? -1 : 1))]);
}

/** Each worktree adds its own entries, so the oldest must go. */
const MAX_ENTRIES = 2000;

/** The names of a server's tools, or that it has never given them. */
export type KnownTools = readonly string[] | 'failed';

/** What a worker last knew of each server. It outlasts the connections, and can be read without waiting. */
class ToolNameCache {
  private readonly entries = new LRUCache<string, KnownTools>({ max: MAX_ENTRIES });

  get(server: McpServer, cwd: string): KnownTools | undefined {
    return this.entries.get(digest([server, cwd]));
  }

  /** A new worktree goes by what the server listed in another folder, and so need not start it to learn the names. */
  guess(server: McpServer, cwd: string): KnownTools | undefined {
    return this.get(server, cwd) ?? this.entries.get(digest(server));
  }

  set(server: McpServer, cwd: string, known: KnownTools): void {
    this.entries.set(digest([server, cwd]), known);
    if (known !== 'failed') this.entries.set(digest(server), known);
  }
}
