import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { overwrite, syncFolder } from '../../platform/store/files';
import type { Patiently } from './service-registry';

/**
 * A server may change its database in ways that an earlier one cannot read. So before one opens it that is newer than
 * any before, the database is copied to the folder that this returns. No server may be running.
 */
export async function backUpBeforeUpgrade(
  database: string,
  temporalCli: string,
  env: Environment,
  patiently: Patiently = (_, work) => work(),
): Promise<string | undefined> {
  // A program that cannot say its version fails again as it starts, and is reported then.
  const { stdout } = await promisify(execFile)(temporalCli, ['--version'], { env }).catch(() => ({ stdout: '' }));
  const [, version = '0'] = /Server (\d+(?:\.\d+)*)/i.exec(stdout) ?? [];
  const record = `${database}.version`;
  const newest = await fs.readFile(record, 'utf8').catch(ignoring('ENOENT'));
  if (newest !== undefined && version.localeCompare(newest, 'en', { numeric: true }) <= 0) return undefined;
  const backup = existsSync(database)
    ? await patiently('Backing up the database for a newer server.', () => copy(database, record))
    : undefined;
  await overwrite(record, version, true);
  return backup;
}

/** The last backup stays until this one is whole and on disk. */
async function copy(database: string, record: string): Promise<string> {
  const backup = path.join(path.dirname(database), 'backup');
  const draft = `${backup}.draft`;
  await fs.rm(draft, { recursive: true, force: true });
  await fs.mkdir(draft, { mode: 0o700 });
  for (const file of [database, `${database}-wal`, record].filter((name) => existsSync(name))) {
    const to = path.join(draft, path.basename(file));
    await fs.copyFile(file, to, fs.constants.COPYFILE_FICLONE);
    await using handle = await fs.open(to);
    await handle.sync();
  }
  await fs.rm(backup, { recursive: true, force: true });
  await fs.rename(draft, backup);
  await syncFolder(backup, backup);
  return backup;
}
