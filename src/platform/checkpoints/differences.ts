import { type Name, splitNames } from '../files/raw-names';
import type { ObjectStore } from './object-store';

export type ChangeKind = 'added' | 'modified' | 'deleted';

export interface Difference {
  name: Name;
  kind: ChangeKind;
  /** Git's mode and object id on the later side. */
  mode: string;
  blob: string;
  /** Both on the earlier side, with a space between. */
  old: string;
}

export async function differences(store: ObjectStore, from: string, to: string): Promise<Difference[]> {
  const fields = splitNames(await store.git.run(store.folder, ['diff-tree', '-r', '-z', '--no-renames', from, to]));
  return Array.from({ length: fields.length / 2 }, (_, at) => {
    const [header = '', name = ''] = fields.slice(at * 2, at * 2 + 2);
    const [oldMode, mode = '', oldBlob, blob = '', status] = header.slice(1).split(' ');
    const kind = status === 'A' ? 'added' : status === 'D' ? 'deleted' : 'modified';
    return { name, mode, blob, old: `${oldMode} ${oldBlob}`, kind };
  });
}
