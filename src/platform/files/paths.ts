import fs from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { tryOrUndefined, ignoring } from '../../core/errors';

/** A leading `~` is the home folder, as in a shell: nobody who writes it wants a folder of that name. */
export function absolutePath(cwd: string, written: string): string {
  return path.resolve(cwd, written.startsWith('~') ? withHome(homedir(), written) : written);
}

/** The shortest plain name by which a tool that is called from `cwd` finds the file. */
export function shortPath(cwd: string, file: string): string {
  return file.startsWith(`${cwd}/`) ? file.slice(cwd.length + 1) : file;
}

/** Where a write to `file` lands once every link is followed, whether or not anything is there yet. */
export async function realTarget(file: string): Promise<string> {
  const real = await fs.promises.realpath(file).catch(ignoring('ENOENT'));
  if (real !== undefined) return real;
  const folder = await realTarget(path.dirname(file));
  // EINVAL: another writer has just made it, and it is no link.
  const link = await fs.promises.readlink(file).catch(ignoring('ENOENT', 'EINVAL'));
  if (link === undefined) return path.join(folder, path.basename(file));
  return realTarget(joined(folder, link));
}

/** From the top of the file system down to `folder`. */
export function foldersDownTo(folder: string): string[] {
  const parent = path.dirname(folder);
  return parent === folder ? [folder] : [...foldersDownTo(parent), folder];
}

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
  const real = fs.existsSync(file) ? tryOrUndefined(() => fs.realpathSync.native(file)) : undefined;
  return real ?? trace(file).target;
}

export interface Trace {
  /** Where the path leads, whether or not anything is there. */
  readonly target: string;
  readonly links: readonly string[];
  readonly exists: boolean;
}

/** Follows a path name by name, and looks at nothing below a missing one. Calls that share `known` look at each once. */
export function trace(file: string, known = new Map<string, Trace>()): Trace {
  const ahead = file.split('/').reverse();
  const [links, missing]: [string[], string[]] = [[], []];
  let real = '/';
  for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
    if (name === '' || name === '.') continue;
    if (name === '..') {
      if (missing.pop() === undefined) real = path.dirname(real);
      continue;
    }
    const step = missing.length === 0 ? firstStep(real === '/' ? `/${name}` : `${real}/${name}`, known) : undefined;
    const [link] = step?.links ?? [];
    if (!step?.exists || (link && links.length === MAX_LINKS)) {
      missing.push(name);
    } else if (link) {
      links.push(link);
      ahead.push(...step.target.split('/').reverse());
      real = '/';
    } else {
      real = step.target;
    }
  }
  const exists = missing.length === 0;
  return { target: exists ? real : path.join(real, missing.join('/')), links: [...new Set(links)], exists };
}

/** Where an entry of a real folder leads, through one link at most. */
function firstStep(entry: string, known: Map<string, Trace>): Trace {
  const earlier = known.get(entry);
  if (earlier) return earlier;
  const isLink = statsOf(entry)?.isSymbolicLink();
  const text = isLink && linkText(entry);
  const step = text
    ? { target: joined(path.dirname(entry), text), links: [entry], exists: true }
    : { target: entry, links: [], exists: isLink === false };
  known.set(entry, step);
  return step;
}

export function linkText(file: string): string | undefined {
  return tryOrUndefined(() => fs.readlinkSync(file));
}

/** Undefined for whatever this user cannot reach, which a command cannot reach either. */
export function statsOf(file: string): fs.Stats | undefined {
  return tryOrUndefined(() => fs.lstatSync(file, { throwIfNoEntry: false }));
}
