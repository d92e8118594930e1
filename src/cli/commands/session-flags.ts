// The flags of `run` and `chat` that are not simply the session's input of the same name.
import { statSync } from 'node:fs';
import path from 'node:path';
import type { LonghaulClient } from '../../client/client';
import { tryOrUndefined, UserError } from '../../core/errors';
import type { SessionInput } from '../../core/session-input';

export interface SessionFlags extends SessionInput {
  sessionId?: string;
  continue?: boolean;
  dangerouslySkipPermissions?: boolean;
}

/** The input, but for the session that `--continue` stands for, which takes a client to find. */
export function inputOf(flags: SessionFlags): SessionInput {
  const { sessionId: _, continue: __, dangerouslySkipPermissions, file, ...input } = flags;
  const { permissionMode = 'bypassPermissions' } = input;
  if (dangerouslySkipPermissions && permissionMode !== 'bypassPermissions')
    throw new UserError(
      `--dangerously-skip-permissions is the mode bypassPermissions, so leave out --permission-mode ${permissionMode}.`,
    );
  return {
    ...input,
    ...(dangerouslySkipPermissions && { permissionMode }),
    ...(file && { file: file.map(attachable) }),
    cwd: process.cwd(),
  };
}

export async function continued(flags: SessionFlags, client: LonghaulClient): Promise<Pick<SessionInput, 'resume'>> {
  if (!flags.continue) return {};
  const { latestSessionHere } = await import('./ids.js');
  return { resume: await latestSessionHere(client.list()) };
}

/** Absolute, since a session that is resumed may work in another folder. */
function attachable(written: string): string {
  const stats = tryOrUndefined(() => statSync(written));
  if (stats?.isFile()) return path.resolve(written);
  const what = stats?.isDirectory() ? 'is a folder. Name the files in it' : 'is not a regular file';
  throw new UserError(`--file: ${written} ${stats ? what : 'does not exist'}.`);
}
