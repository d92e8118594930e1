import path from 'node:path';
import { realPath } from '../permissions/paths';
import { digest } from '../store/digest';
import { FileRecords } from '../store/records';

/** Trust is for this folder alone: what is later cloned into it has not earned any. */
export async function trustWorkspace(home: string, root: string): Promise<void> {
  const { records, key, real } = await entryOf(home, root);
  await records.create(key, real);
}

export async function distrustWorkspace(home: string, root: string): Promise<void> {
  const { records, key } = await entryOf(home, root);
  await records.remove(key);
}

export async function isWorkspaceTrusted(home: string, root: string): Promise<boolean> {
  const { records, key, real } = await entryOf(home, root);
  return (await records.read<string>(key)) === real;
}

async function entryOf(home: string, root: string): Promise<{ records: FileRecords; key: string; real: string }> {
  const real = await realPath(path.resolve(root));
  return { records: new FileRecords(path.join(home, 'trusted')), key: digest(real), real };
}
