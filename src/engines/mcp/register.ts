import { LRUCache } from 'lru-cache';
import { digest } from '../../platform/files/digest';
import type { McpServer } from './config';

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
