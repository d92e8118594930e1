import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';

const BYTES_A_BLOCK = 512;
const UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];

/** The room that a file or a folder takes on the disk. Links are not followed. */
export async function sizeOf(file: string): Promise<number> {
  const stats = await fs.lstat(file).catch(ignoring('ENOENT', 'EACCES'));
  if (!stats) return 0;
  const names = stats.isDirectory() ? await fs.readdir(file).catch(ignoring('ENOENT', 'EACCES')) : [];
  const sizes = await Promise.all((names ?? []).map((name) => sizeOf(path.join(file, name))));
  return sizes.reduce((sum, size) => sum + size, stats.blocks * BYTES_A_BLOCK);
}

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), UNITS.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${UNITS[power]}`;
}
