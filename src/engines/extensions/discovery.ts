// Finds the Markdown files in the managed, the user's and the project's `.claude` folders, and reads them within limits.
import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf, ignoring, messageOf, UserError } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import type { Scope } from '../../platform/configuration/layer';
import { decodeText } from '../../platform/files/encoding';
import { contains, linkAt, realPath } from '../../platform/files/real-paths';
import { smallFile } from '../../platform/files/regular-file';
import { MB } from '../../platform/files/size-limit';
import type { Found, Places } from './definitions';

export const TRUST_IT = 'Run `longhaul trust` if you trust this workspace.';

/** One `.claude` folder, and whose it is. */
export interface ClaudeFolder {
  readonly scope: Scope;
  readonly folder: string;
  /** The untrusted workspace that it is in. A link out of that could put any file of the user's into the prompt. */
  readonly confinedTo?: string;
}

export function projectClaudeFolder({ root, isTrusted }: Places): ClaudeFolder {
  return { scope: 'project', folder: path.join(root, '.claude'), confinedTo: isTrusted ? undefined : root };
}

export async function claudeFoldersIn(
  places: Places,
): Promise<{ managed: ClaudeFolder; user?: ClaudeFolder; project?: ClaudeFolder }> {
  const managed: ClaudeFolder = { scope: 'managed', folder: path.join(places.managedFolder, '.claude') };
  if (places.isBare) return { managed };
  const user: ClaudeFolder = { scope: 'user', folder: path.join(places.userHome, '.claude') };
  const project = projectClaudeFolder(places);
  // In the home folder, what looks like the project's is the user's own.
  const isAtHome = (await realPath(project.folder)) === (await realPath(user.folder));
  return isAtHome ? { managed, user } : { managed, user, project };
}

const MAX_FILE_MB = 1;
/** A link to a large tree must not hold up every turn. */
const MAX_FOLDERS = 5000;
const MAX_FILES = 10_000;
const MAX_CAUSE_CHARS = 400;
/** Thousands of skills would otherwise use up the process's descriptors. */
const READ_AT_ONCE = 32;

export function skipped(file: string, error: unknown): string {
  const code = codeOf(error);
  const cause = code ? `It cannot be read (${code}). Check its permissions, or where it links to.` : messageOf(error);
  return `Skipped ${file}. ${oneLine(cause, MAX_CAUSE_CHARS)}`;
}

/** A dangling link counts, so that it is reported. */
export function exists(file: string): boolean {
  return linkAt(file) !== false;
}

export async function realWithin(confinedTo: string | undefined, file: string): Promise<string> {
  const real = await fs.realpath(file);
  if (confinedTo === undefined || contains(confinedTo, real)) return real;
  throw new UserError(`It leads out of the workspace. ${TRUST_IT}`);
}

export async function readText(file: string): Promise<string> {
  const bytes = await smallFile(file, MAX_FILE_MB * MB).catch((error: unknown) => {
    throw codeOf(error) ? error : new UserError('It is not a regular file.');
  });
  if (!bytes) throw new UserError(`It is over ${MAX_FILE_MB} MB. Shorten it.`);
  const text = decodeText(bytes);
  if (text === undefined || text.includes('\0')) throw new UserError('It is not UTF-8 text. Save it as UTF-8.');
  return text.replaceAll(/\r\n?/g, '\n');
}

/** What `read` makes of each file, in order. A file for which it throws gives one notice and nothing else. */
async function readEach<T>(files: readonly string[], read: (file: string) => Promise<Found<T>>): Promise<Found<T>> {
  const results: Found<T>[] = [];
  const waiting = files.entries();
  const reader = async (): Promise<void> => {
    for (const [index, file] of waiting) {
      results[index] = await read(file).catch((error: unknown) => ({ found: [], notices: [skipped(file, error)] }));
    }
  };
  await Promise.all(Array.from({ length: READ_AT_ONCE }, reader));
  return together(results);
}

/** What `read` makes of the files that a search found, after the search's own notices. */
export async function readFound<T>(files: Found<string>, read: (file: string) => Promise<Found<T>>): Promise<Found<T>> {
  return together([{ found: [], notices: files.notices }, await readEach(files.found, read)]);
}

export function together<T>(parts: readonly Found<T>[]): Found<T> {
  return { found: parts.flatMap(({ found }) => found), notices: parts.flatMap(({ notices }) => notices) };
}

/**
 * The Markdown files under `top`, shallowest first. `pick` may choose among a folder's files, and then nothing else
 * in or under that folder is looked at.
 */
export async function markdownUnder(
  top: string,
  confinedTo: string | undefined,
  pick: (files: string[]) => string | undefined = () => undefined,
): Promise<Found<string>> {
  const files: Found<string> = { found: [], notices: [] };
  const visited = new Set<string>();
  let level = exists(top) ? [top] : [];
  // The top is not one of those under it.
  let room = MAX_FOLDERS + 1;
  while (level.length > 0) {
    const listings = await readEach(level.slice(0, room), (folder) => list(folder, confinedTo));
    files.notices.push(...listings.notices);
    room -= level.length;
    level = [];
    for (const listing of listings.found) {
      if (visited.has(listing.real)) continue;
      const picked = pick(listing.files);
      for (const file of picked ? [picked] : listing.files) files.found.push(file);
      for (const folder of picked ? [] : listing.folders) level.push(folder);
      visited.add(listing.real);
    }
    if (files.found.splice(MAX_FILES).length > 0) {
      files.notices.push(`Only the first ${plural(MAX_FILES, 'file')} under ${top} were read. Remove some.`);
      break;
    }
    if (room < 0) {
      files.notices.push(`Only the first ${plural(MAX_FOLDERS, 'folder')} under ${top} were searched. Remove some.`);
      break;
    }
  }
  return files;
}

interface FolderEntries {
  readonly real: string;
  readonly files: string[];
  readonly folders: string[];
}

async function list(folder: string, confinedTo: string | undefined): Promise<Found<FolderEntries>> {
  const listing: FolderEntries = { real: await realWithin(confinedTo, folder), files: [], folders: [] };
  const entries = (await fs.readdir(folder, { withFileTypes: true }).catch(ignoring('ENOTDIR'))) ?? [];
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (entry.name.startsWith('.') || entry.name === 'node_modules') continue;
    const file = path.join(folder, entry.name);
    if (!entry.isDirectory() && /\.md$/i.test(entry.name)) listing.files.push(file);
    else if (entry.isDirectory() || entry.isSymbolicLink()) listing.folders.push(file);
  }
  return { found: [listing], notices: [] };
}
