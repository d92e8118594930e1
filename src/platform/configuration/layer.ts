import type { z } from 'zod';

/** In order of precedence. */
export type Scope = 'managed' | 'flags' | 'local' | 'project' | 'user';

/** One settings file in Claude Code's format, or the flags. Each part of Longhaul reads its own keys from it. */
export interface Layer {
  readonly scope: Scope;
  /** The file's path, or a word for the flags. Decisions and errors name it. */
  readonly source: string;
  /** The folder from which its relative paths start. */
  readonly base: string;
  /** False for the project's and the local file until the workspace is trusted. It may then only take rights away. */
  readonly isTrusted: boolean;
  /** Set if the trust has lapsed. Hooks are often guards, so they go on running unless it lapsed over them. */
  readonly hasTrustedHooks?: boolean;
  /** Its content, as far as `schema` describes it. Throws a UserError that names the file and the line. */
  readonly read: <T>(schema: z.ZodType<T>) => T;
}
