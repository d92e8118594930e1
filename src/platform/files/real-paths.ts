import fs from 'node:fs';
import path from 'node:path';

/** The kernel gives up after as many. */
const MAX_LINKS = 40;

/** Whether `target`, which may be relative to `cwd` and need not exist, really lies in one of `folders`. */
export async function isInside(folders: readonly string[], cwd: string, target: string): Promise<boolean> {
  const real = await realPath(joined(cwd, target));
  return (await Promise.all(folders.map(realPath))).some((folder) => contains(folder, real));
}

/** Whether `file` is `folder` or lies under it, going by their names alone. */
export function contains(folder: string, file: string): boolean {
  return below(folder, file) !== undefined;
}

/** The rest of `file` after `folder`, if it starts there. */
export function below(folder: string, file: string): string | undefined {
  const start = folder.endsWith('/') ? folder : `${folder}/`;
  return `${file}/`.startsWith(start) ? file.slice(start.length) : undefined;
}

/** Unlike `path.resolve`, this does not fold `link/..` away, which the kernel does not either. */
export function joined(folder: string, target: string): string {
  return path.isAbsolute(target) ? target : `${folder}/${target}`;
}

export function withHome(userHome: string, written: string): string {
  return written === '~' || written.startsWith('~/') ? userHome + written.slice(1) : written;
}

/** Where an absolute path leads through every link, once the folders that it lacks have been made. Never throws. */
export async function realPath(file: string): Promise<string> {
  // Each call resolves dozens of paths, most of them missing. The thread pool and exceptions would cost ten times more.
  return fs.existsSync(file) ? fs.promises.realpath(file).catch(() => followByHand(file)) : followByHand(file);
}

function followByHand(file: string): string {
  const ahead = file.split('/').reverse();
  const missing: string[] = [];
  let [real, links] = ['/', 0];
  for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
    if (missing.length > 0) {
      if (name === '..') missing.pop();
      else if (name !== '' && name !== '.') missing.push(name);
      continue;
    }
    const next = path.join(real, name);
    const found = linkAt(next);
    if (found === true) {
      real = next;
    } else if (found === false || ++links > MAX_LINKS) {
      missing.push(name);
    } else {
      if (path.isAbsolute(found)) real = '/';
      ahead.push(...found.split('/').reverse());
    }
  }
  return path.join(real, missing.join('/'));
}

/** What a link holds, or else whether anything is there. */
export function linkAt(file: string): string | boolean {
  try {
    const stats = fs.lstatSync(file, { throwIfNoEntry: false });
    return stats?.isSymbolicLink() ? fs.readlinkSync(file) : stats !== undefined;
  } catch {
    return false;
  }
}

export interface Trace {
  /** Where the path leads, whether or not anything is there. */
  readonly target: string;
  readonly links: readonly string[];
  readonly exists: boolean;
}

/** Paths that are traced with the same `known` have each folder looked at once, and nothing below a missing one. */
export function trace(file: string, known = new Map<string, Trace>(), depth = 0): Trace {
  const at = file.lastIndexOf('/');
  if (at < 0) return { target: '/', links: [], exists: true };
  const earlier = known.get(file);
  if (earlier) return earlier;
  const [above, name] = [trace(file.slice(0, at), known, depth), file.slice(at + 1)];
  const isPlain = !['', '.', '..'].includes(name) && above.target !== '/';
  const target = isPlain ? `${above.target}/${name}` : path.join(above.target, name);
  const found = (above.exists || name === '..') && linkAt(target);
  let traced: Trace = { target, links: above.links, exists: found === true };
  if (typeof found === 'string' && depth < MAX_LINKS) {
    // Noted first, so that a loop of links ends here.
    known.set(file, traced);
    const beyond = trace(joined(above.target, found), known, depth + 1);
    traced = { ...beyond, links: [...above.links, target, ...beyond.links] };
  }
  known.set(file, traced);
  return traced;
}

export function linkText(file: string): string | undefined {
  const found = linkAt(file);
  return typeof found === 'string' ? found : undefined;
}

/** Undefined for whatever this user cannot reach, which a command cannot reach either. */
export function statsOf(file: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(file, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}
