// Removing the checkouts of a large repository can take longer than all the work in them, so nobody waits for it.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring, succeeds } from '../../core/errors';
import { PROGRAM_ENV, removeLargeTree } from '../files/file-programs';

/** So many are gone in a moment. */
const FEW_ENTRIES = 2000;

/** Tools leave read-only folders. It takes all that is in the bin, since a reboot may have cut an earlier one short. */
const EMPTY_BIN = 'rm -rf -- "$1"/* || { chmod -R u+rwx "$1"; rm -rf -- "$1"/*; }';

/** What is in here is nobody's, and whoever comes by may remove it. */
export function binOf(home: string): string {
  return path.join(home, 'gc', 'bin');
}

/** The folder has left its place when this returns. A large one is removed by a process that outlives this one. */
export async function disposeOf(folder: string, home: string): Promise<void> {
  const bin = binOf(home);
  if (await hasFewEntries(folder)) return removeLargeTree(folder);
  await fs.mkdir(bin, { recursive: true, mode: 0o700 });
  // It may be on another disk.
  if (!(await succeeds(fs.rename(folder, path.join(bin, randomUUID()))))) return removeLargeTree(folder);
  spawn('nice', ['sh', '-c', EMPTY_BIN, 'sh', bin], { cwd: '/', env: PROGRAM_ENV, detached: true, stdio: 'ignore' })
    .on('error', (error) => process.emitWarning(`${bin} is left for \`longhaul gc\` to empty: ${error.message}`))
    .unref();
}

async function hasFewEntries(top: string): Promise<boolean> {
  const folders = [top];
  let count = 0;
  for (const folder of folders) {
    const entries = await fs.readdir(folder, { withFileTypes: true }).catch(ignoring('ENOENT', 'ENOTDIR', 'EACCES'));
    count += entries?.length ?? 0;
    if (count > FEW_ENTRIES) return false;
    for (const entry of entries ?? []) if (entry.isDirectory()) folders.push(path.join(folder, entry.name));
  }
  return true;
}
