import { UserError } from '../core/errors';
import { type Environment, longhaulHome } from '../settings/home';
import { SessionStore } from '../store/session-store';
import { shellWord } from './terminal';

/** A new session under an old id would take the old one's place in `show`, `diff` and `rewind`. */
export async function assertIdIsFresh(
  id: string | undefined,
  resume: string | undefined,
  env: Environment,
): Promise<void> {
  if (id === undefined || id === resume || !(await new SessionStore(longhaulHome(env), id).latest.get())) return;
  throw new UserError(
    `There already is a session ${id}. Choose another id, or continue it with --resume ${shellWord(id)}.`,
  );
}
