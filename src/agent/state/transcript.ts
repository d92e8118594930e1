import { UserError } from '../../core/errors';
import type { Head } from '../../core/state';
import { wellFormed } from '../../core/text';
import { digest } from '../../platform/files/digest';
import type { Records } from '../../platform/store/records';
import type { Entry } from './entries';

export type Stored<E extends Entry = Entry> = E & { readonly id: Head; readonly parent: Head | null };

/**
 * A tree of immutable entries, each naming its parent. An entry's id follows from its parent and a name that the
 * workflow chose, so a retry finds what an earlier attempt stored. Only the workflow's head says which entries count.
 */
export class Transcript {
  constructor(private readonly records: Records) {}

  idOf(parent: Head | null, name: string): Head {
    return digest([parent, name]);
  }

  find<E extends Entry>(parent: Head | null, name: string): Promise<Stored<E> | undefined> {
    return this.read<E>(this.idOf(parent, name));
  }

  read<E extends Entry>(id: Head): Promise<Stored<E> | undefined> {
    return this.records.read<Stored<E>>(id);
  }

  /** Returns the entry that counts, which is an earlier one if there was one. */
  async append<E extends Entry>(parent: Head | null, name: string, entry: E): Promise<Stored<E>> {
    const id = this.idOf(parent, name);
    return (await this.records.create(id, wellFormed({ ...entry, id, parent }))).value;
  }

  async get(id: Head): Promise<Stored> {
    const entry = await this.read(id);
    if (!entry) throw new UserError(`The transcript entry ${id} is missing. Was LONGHAUL_HOME changed or emptied?`);
    return entry;
  }
}
