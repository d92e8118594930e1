import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { hashOf } from '../../platform/files/regular-file';
import { syncFolder } from '../../platform/store/files';

/** Puts `bytes` on disk beside `target`, under a name of their own, with the owner and mode of the file they replace. */
export async function stage(target: string, key: string, bytes: Buffer, like: Stats | undefined): Promise<string> {
  const folder = path.dirname(target);
  const staged = path.join(folder, `${prefixOf(target, key)}${randomUUID()}`);
  const firstMade = await fs.mkdir(folder, { recursive: true });
  const handle = await fs.open(staged, 'wx', like ? 0o600 : 0o666);
  try {
    await handle.writeFile(bytes);
    if (like) {
      // Anyone may keep a group of their own, and only root another's ownership. Either change clears setuid.
      await handle.chown(-1, like.gid).catch(ignoring('EPERM', 'EINVAL'));
      await handle.chown(like.uid, -1).catch(ignoring('EPERM', 'EINVAL'));
      await handle.chmod(like.mode & 0o7777);
    }
    await handle.sync();
  } finally {
    await handle.close();
  }
  await syncFolder(folder, firstMade);
  return staged;
}

/** Removes what any attempt staged under `key`, except for the files whose path begins with `kept`. */
export async function sweep(target: string, key: string, kept: string | undefined): Promise<void> {
  const folder = path.dirname(target);
  const prefix = prefixOf(target, key);
  for (const name of await fs.readdir(folder)) {
    const file = path.join(folder, name);
    if (name.startsWith(prefix) && !(kept && file.startsWith(kept))) await fs.rm(file, { force: true });
  }
}

function prefixOf(target: string, key: string): string {
  return `.longhaul-${hashOf(`${key}\0${target}`).slice(0, 16)}-`;
}
