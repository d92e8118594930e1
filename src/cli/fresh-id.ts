import { UserError } from '../core/errors';
import type { Environment } from '../settings/home';
import { SessionStore } from '../store/session-store';
import { storageIn } from '../store/storage';
import { shellWord } from './terminal';

/** A new session under an old id would take the old one's place in `show`, `diff` and `rewind`. */
export async function assertIdIsFresh(
  id: string | undefined,
  resume: string | undefined,
  env: Environment,
): Promise<void> {
  if (id === undefined || id === resume || !(await new SessionStore(storageIn(env), id).latest.get())) return;
  throw new UserError(
    `There already is a session ${id}. Choose another id, or continue it with --resume ${shellWord(id)}.`,
  );
}
