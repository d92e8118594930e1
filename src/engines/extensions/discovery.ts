// Finds the Markdown files in the managed, the user's and the project's `.claude` folders, and reads them within limits.
import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf, ignoring, messageOf, UserError } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import type { SettingsScope } from '../../platform/configuration/layer';
import { decodeText } from '../../platform/files/encoding';
import { contains, realPath, statsOf } from '../../platform/files/paths';
import { MB, readSmallFile } from '../../platform/files/regular-file';
import type { ConfigLocations, Definition, Found } from './definitions';
import { type Markdown, parseMarkdown } from './frontmatter';

export const TRUST_IT = 'Run `longhaul trust` if you trust this workspace.';

/** One `.claude` folder or plugin, and whose it is. */
export interface ClaudeFolder {
  readonly scope: SettingsScope;
  readonly folder: string;
  /** The untrusted workspace that it is in. A link out of that could put any file of the user's into the prompt. */
  readonly confinedTo?: string;
  /** A plugin is trusted, but no link may lead out of its folder. */
  readonly plugin?: Definition['plugin'];
}

type LinkBounds = Pick<ClaudeFolder, 'confinedTo'> & Partial<ClaudeFolder>;

/** The folders and files in which the plugins keep one kind of definition. */
export function pluginPathsIn(
  { plugins = [] }: ConfigLocations,
  kind: 'skills' | 'commands' | 'agents',
): { source: ClaudeFolder; tops: readonly string[] }[] {
  return plugins
    .filter(({ isTrusted }) => isTrusted)
    .map(({ name, variables, scope, root, [kind]: tops }) => ({
      source: { scope, folder: root, plugin: { name, variables } },
      tops,
    }));
}

/** The managed folder, the user's and the project's, in that order, as far as they are read. */
export async function claudeFoldersIn(places: ConfigLocations): Promise<ClaudeFolder[]> {
  const { root, userHome, managedFolder, isTrusted, isBare } = places;
  const managed: ClaudeFolder = { scope: 'managed', folder: path.join(managedFolder, '.claude') };
  if (isBare) return [managed];
  const user: ClaudeFolder = { scope: 'user', folder: path.join(userHome, '.claude') };
  const folder = path.join(root, '.claude');
  // In the home folder, what looks like the project's is the user's own.
  if ((await realPath(folder)) === (await realPath(user.folder))) return [managed, user];
  return [managed, user, { scope: 'project', folder, confinedTo: isTrusted ? undefined : root }];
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
  return statsOf(file) !== undefined;
}

export async function realWithin({ confinedTo, plugin, folder }: LinkBounds, file: string): Promise<string> {
  const real = await fs.realpath(file);
  if (plugin && folder && !contains(folder, real)) throw new UserError("It leads out of its plugin's folder.");
  if (confinedTo === undefined || contains(confinedTo, real)) return real;
  throw new UserError(`It leads out of the workspace. ${TRUST_IT}`);
}

export async function readText(file: string): Promise<string> {
  const bytes = await readSmallFile(file, MAX_FILE_MB * MB).catch((error: unknown) => {
    throw codeOf(error) ? error : new UserError('It is not a regular file.');
  });
  if (!bytes) throw new UserError(`It is over ${MAX_FILE_MB} MB. Shorten it.`);
  const text = decodeText(bytes);
  if (text === undefined || text.includes('\0')) throw new UserError('It is not UTF-8 text. Save it as UTF-8.');
  return text.replaceAll(/\r\n?/g, '\n');
}

export async function readMarkdown(file: string, source: ClaudeFolder): Promise<Markdown> {
  return parseMarkdown(await readText(await realWithin(source, file)));
}

/** What `read` makes of each file, in order. A file for which it throws gives one notice and nothing else. */
export async function readEach<T>(files: Found<string>, read: (file: string) => Promise<Found<T>>): Promise<Found<T>> {
  const results: Found<T>[] = [];
  const waiting = files.found.entries();
  const reader = async (): Promise<void> => {
    for (const [index, file] of waiting) {
      results[index] = await read(file).catch((error: unknown) => ({ found: [], notices: [skipped(file, error)] }));
    }
  };
  await Promise.all(Array.from({ length: READ_AT_ONCE }, reader));
  return together([{ found: [], notices: files.notices }, ...results]);
}

/**
 * The Markdown files under `top`, shallowest first, or `top` if it is one. A file that `isLeaf` stands for its folder, and nothing else in or
 * under that folder is looked at.
 */
export async function markdownUnder(
  top: string,
  bounds: LinkBounds = {},
  isLeaf: (file: string) => boolean = () => false,
): Promise<Found<string>> {
  if (/\.md$/i.test(top)) return { found: [top], notices: [] };
  const found: string[] = [];
  const notices: string[] = [];
  const visited = new Set<string>();
  const cutShort = (why: string): Found<string> => ({
    found,
    notices: [...notices, `Only the first ${why}. Remove some.`],
  });
  // The top is not one of those under it.
  let room = MAX_FOLDERS + 1;
  for (let level = exists(top) ? [top] : []; level.length > 0;) {
    const listings = await readEach({ found: level.slice(0, room), notices: [] }, (one) => list(one, bounds));
    notices.push(...listings.notices);
    room -= level.length;
    level = [];
    for (const { real, files, folders } of listings.found) {
      if (visited.has(real)) continue;
      visited.add(real);
      const leaf = files.find(isLeaf);
      for (const file of leaf ? [leaf] : files) found.push(file);
      for (const folder of leaf ? [] : folders) level.push(folder);
    }
    if (found.splice(MAX_FILES).length > 0) return cutShort(`${plural(MAX_FILES, 'file')} under ${top} were read`);
    if (room < 0) return cutShort(`${plural(MAX_FOLDERS, 'folder')} under ${top} were searched`);
  }
  return { found, notices };
}

export function together<T>(parts: readonly Found<T>[]): Found<T> {
  return { found: parts.flatMap(({ found }) => found), notices: parts.flatMap(({ notices }) => notices) };
}

type FolderEntries = Record<'files' | 'folders', string[]> & { readonly real: string };

async function list(folder: string, bounds: LinkBounds): Promise<Found<FolderEntries>> {
  const listing: FolderEntries = { real: await realWithin(bounds, folder), files: [], folders: [] };
  const entries = (await fs.readdir(folder, { withFileTypes: true }).catch(ignoring('ENOTDIR'))) ?? [];
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (entry.name.startsWith('.') || entry.name === 'node_modules') continue;
    const file = path.join(folder, entry.name);
    if (!entry.isDirectory() && /\.md$/i.test(entry.name)) listing.files.push(file);
    else if (entry.isDirectory() || entry.isSymbolicLink()) listing.folders.push(file);
  }
  return { found: [listing], notices: [] };
}
