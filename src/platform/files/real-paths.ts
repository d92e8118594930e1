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

/** Where a path leads, whether or not anything is there, and the links that it passes. */
export function trace(file: string, readLink = linkText): { target: string; links: string[] } {
  const links: string[] = [];
  const names = file.split('/');
  let target = '/';
  for (let name; (name = names.shift()) !== undefined;) {
    const next = path.join(target, name);
    const text = links.length < MAX_LINKS ? readLink(next) : undefined;
    if (text === undefined) {
      target = next;
      continue;
    }
    links.push(next);
    names.unshift(...text.split('/'));
    if (path.isAbsolute(text)) target = '/';
  }
  return { target, links };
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
