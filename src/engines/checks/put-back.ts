import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { EXECUTABLE, SYMLINK } from '../../platform/git/commits';

interface StoredFile {
  /** A link's content is its target. */
  readonly content: Buffer;
  /** As git writes it. */
  readonly mode: string;
}

/** Writes or removes a file under `folder`. The work may have put a link anywhere on the way, and none is followed. */
export async function putBack(folder: string, name: string, file: StoredFile | undefined): Promise<void> {
  let parent = folder;
  for (const part of name.split('/').slice(0, -1)) {
    parent = path.join(parent, part);
    if ((await fs.lstat(parent).catch(ignoring('ENOENT')))?.isDirectory()) continue;
    if (!file) return;
    await fs.rm(parent, { force: true });
    await fs.mkdir(parent);
  }
  const target = path.join(folder, name);
  await fs.rm(target, { recursive: true, force: true });
  if (file?.mode === SYMLINK) await fs.symlink(file.content, target);
  else if (file)
    await fs.writeFile(target, file.content, { flag: 'wx', mode: file.mode === EXECUTABLE ? 0o755 : 0o644 });
}
