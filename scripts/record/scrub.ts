import { createHash } from 'node:crypto';
import { homedir, hostname, tmpdir } from 'node:os';
import path from 'node:path';

/** Where a recording seems to have been made. */
export const NOWHERE = '/recorded';

/** Beyond the highest that Linux or macOS gives out, so no process is ever taken for it. */
const NO_PID = 2 ** 22 + 1;

/** The folder `dir`, and the names in a home that are derived from the paths under it. */
function namesFrom(dir: string): string[] {
  // Not the store's own function: if that changed, users would lose these folders, and a test has to lose them too.
  const digest = (text: string): string => createHash('sha256').update(JSON.stringify(text)).digest('hex').slice(0, 20);
  const workspace = digest(`${dir}/lived-in`);
  return [dir, workspace, digest(`projects/lived-in-${workspace}/MEMORY.md`)];
}

/** `text` as it would be, had it been recorded under `to`. */
export function relocated(text: string, from: string, to: string): string {
  const names = namesFrom(to);
  return namesFrom(from).reduce((moved, name, index) => moved.replaceAll(name, names[index] ?? name), text);
}

/** `text` with nothing of this machine in it. A new kind of trace fails the recording, rather than get published. */
export function scrubbed(name: string, text: string, dir: string): string {
  const clean = relocated(text, dir, NOWHERE)
    .replaceAll(process.env.PATH ?? '/usr/bin:/bin', '/usr/bin:/bin')
    .replaceAll(path.join(__dirname, '../../../node_modules'), '/node_modules')
    .replaceAll(process.execPath, 'node')
    .replaceAll(`@${hostname()}`, '@host')
    .replace(/\b\d+@host\b/g, 'worker@host')
    .replace(/("pid\\*":)\d+/g, `$1${NO_PID}`)
    .replace(/("startedAt\\*":\\*")[^"\\]+/g, '$1never');
  const folders = [tmpdir(), homedir(), path.dirname(process.execPath), path.join(__dirname, '../../..')];
  const trace = [...folders.filter((one) => one !== '/').map((one) => `${one}/`), path.basename(dir)].find((one) =>
    clean.includes(one),
  );
  if (trace === undefined) return clean;
  const at = clean.indexOf(trace);
  throw new Error(
    `${name} would show ${trace}. Have scrub.ts remove it: ${clean.slice(Math.max(0, at - 80), at + 80)}`,
  );
}
