import { UserError } from '../../core/errors';
import type { Storage } from '../../platform/store/storage';
import { PLAN_KEY, SessionStore } from './session-store';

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
