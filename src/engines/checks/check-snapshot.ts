// Git may ignore a file of the check, such as a local test or script. A snapshot holds those only if it is told to.
import fs from 'node:fs/promises';
import path from 'node:path';
import { smallFile } from '../../platform/files/regular-file';
import { isCheckFile } from './check-files';

/** For one ignored file or folder. A larger one is data or output, and is left out whole. */
const MAX_FILES = 2000;
const MAX_BYTES = 20_000_000;

/** An old build that was put back would test the old code. */
const BUILD_FOLDER =
  /(^|\/)(obj|build|dist|out|target|tmp|coverage|test-results|[^/]*generated[^/]*|\.?venv|\.cache|node_modules|\.git)\/|Tests?\/bin\//;
/** No snapshot may hold these. */
const CREDENTIALS = /(^|\/)(\.env[^/]*|[^/]*\.(env|pem|key)|\.(npm|yarn)rc[^/]*|\.cargo\/[^/]*)$/;

/** The text files of the check that are among the `ignored` files and folders. `commands` has the scripts that it runs. */
export async function ignoredCheckFiles(root: string, ignored: readonly string[], commands: string): Promise<string[]> {
  const named = commands.split(/[\s;&|()<>="'`]+/).map((word) => path.normalize(word));
  const found = new Set<string>();
  for (const entry of ignored) {
    const isWhole = isCheckFile(entry, commands) || isCheckFile(`${entry}/`, commands);
    const starts = isWhole ? [entry] : named.filter((word) => word.startsWith(`${entry}/`));
    for (const start of starts) for (const file of await textFilesAt(root, start)) found.add(file);
  }
  return [...found].filter((file) => isCheckFile(file, commands));
}

async function textFilesAt(root: string, start: string): Promise<string[]> {
  const names = [start.replace(/\/$/, '')];
  const files: string[] = [];
  let bytes = 0;
  for (const name of names) {
    const file = path.join(root, name);
    const stats = await fs.lstat(file).catch(() => undefined);
    if (!stats || CREDENTIALS.test(name) || BUILD_FOLDER.test(stats.isDirectory() ? `${name}/` : name)) continue;
    if (stats.isDirectory()) for (const child of await fs.readdir(file).catch(() => [])) names.push(`${name}/${child}`);
    if (names.length > MAX_FILES || (bytes += stats.size) > MAX_BYTES) return [];
    const content = stats.isFile() ? await smallFile(file, MAX_BYTES).catch(() => undefined) : undefined;
    if (content?.includes(0) === false) files.push(name);
  }
  return files;
}
