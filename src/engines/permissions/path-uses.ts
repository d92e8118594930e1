import fs from 'node:fs/promises';
import path from 'node:path';
import { globExcess } from '../../platform/files/glob-limits';
import { joined, realPath, withHome } from '../../platform/files/real-paths';
import { type FileUse, fileUsesOf, likelyValue } from '../../platform/shell/file-uses';
import { type Folders, literalValue, type Redirect, type Script, type Word } from '../../platform/shell/script';
import { globTest } from './patterns';

/** A decision must not take as long as the search that it is about. */
const MAX_WALKED = 20_000;
export const MAX_MATCHES = 5_000;

/** One path that a call reads or changes. */
export interface PathUse {
  readonly use: 'read' | 'edit';
  /** Absolute, as the call spells it. */
  readonly named: string;
  readonly real: string;
  /** Whether all that is under it is touched too. */
  readonly isDeep: boolean;
}

export async function pathUseOf(use: PathUse['use'], cwd: string, target: string, isDeep = false): Promise<PathUse> {
  const file = joined(cwd, target);
  return { use, named: path.resolve(file), real: await realPath(file), isDeep };
}

export function spellingsOf({ named, real }: Pick<PathUse, 'named' | 'real'>): string[] {
  return named === real ? [real] : [real, named];
}

/** The paths that a shell would put for a pattern under `folder`, up to about `MAX_MATCHES`. */
async function expandGlob(folder: string, pattern: string): Promise<string[]> {
  let found = [folder];
  for (const part of pattern.split('/').filter(Boolean)) {
    const matches = /[*?[]/.test(part) ? nameTest(part) : undefined;
    const next: string[] = [];
    for (const parent of found) {
      const names = matches ? (await fs.readdir(parent).catch(() => [])).filter(matches) : [part];
      next.push(...names.slice(0, MAX_MATCHES).map((name) => `${parent}/${name}`));
      if (next.length >= MAX_MATCHES) break;
    }
    found = next;
  }
  return found;
}

/** The shell expands even a pattern that is too much to match here, so that one is taken to match every name. */
function nameTest(pattern: string): (name: string) => boolean {
  return globExcess(pattern) ? () => true : globTest([pattern], {});
}

/** What is under a folder, nearest first, as paths relative to it. Links are not followed. */
export async function entriesUnder(folder: string): Promise<string[]> {
  const found: string[] = [];
  const folders = [''];
  for (const parent of folders) {
    for (const entry of await fs.readdir(path.join(folder, parent), { withFileTypes: true }).catch(() => [])) {
      if (found.push(parent + entry.name) >= MAX_WALKED) return found;
      if (entry.isDirectory()) folders.push(`${parent}${entry.name}/`);
    }
  }
  return found;
}

/** Resolved here, these would be the worker's streams and not the command's. */
const STREAM = /^\/dev\/(?:null|zero|u?random|tty|std(?:in|out|err)|fd\/\d+)$/;

export interface PathOrigin {
  readonly cwd: string;
  readonly userHome: string;
}

/** Every path that a script visibly reads or changes, with a guess wherever a path is partly computed. */
export async function pathUsesOfScript(script: Script, origin: PathOrigin): Promise<PathUse[]> {
  const likely = likelyFolders(script, origin);
  const found = await Promise.all([
    ...script.commands.map((command) => pathUsesIn(fileUsesOf(command), command.folders ?? likely, origin)),
    ...script.redirects.map((redirect) => pathUsesIn(redirectUses(redirect), redirect.folders ?? likely, origin)),
  ]);
  return found.flat();
}

export function redirectUses({ direction, target }: Redirect): FileUse[] {
  if (direction === 'descriptor' || direction === 'text') return [];
  return [{ use: direction === 'write' ? 'edit' : 'read', word: target }];
}

export function isStream(word: Word): boolean {
  return STREAM.test(literalValue(word) ?? '');
}

export async function pathUsesIn(
  uses: readonly FileUse[],
  folders: NonNullable<Folders>,
  { cwd, userHome }: PathOrigin,
): Promise<PathUse[]> {
  const inFolder = async ({ use, word, isDeep, receives = [] }: FileUse, here: string): Promise<PathUse[]> => {
    // Listing `*` shows no more than listing the folder, so a denied file among the matches is no objection.
    const listed = word.kind === 'glob' ? path.dirname(`${word.prefix}*`) : pathOf(word, userHome);
    if (use === 'list') return [await pathUseOf('read', here, listed)];
    const files = await expand(word, here, userHome);
    const sources = (await Promise.all(receives.map((source) => expand(source, here, userHome)))).flat();
    const arrivals = await Promise.all(files.map((file) => arrivalsAt(file, sources)));
    return Promise.all([...files, ...arrivals.flat()].map((file) => pathUseOf(use, here, file, isDeep)));
  };
  const named = uses.filter(({ word }) => !isStream(word));
  return (await Promise.all(named.flatMap((use) => folders.map((one) => inFolder(use, joined(cwd, one)))))).flat();
}

/** Where a script may be once it has gone somewhere that cannot be proved, as with `cd ~`. */
function likelyFolders({ commands }: Script, { userHome }: PathOrigin): string[] {
  const moves = commands.filter(({ words }) => ['cd', 'pushd'].includes(literalValue(words[0]) ?? ''));
  return [...new Set(['.', ...moves.map(({ words: [, target] }) => (target ? pathOf(target, userHome) : userHome))])];
}

function pathOf(word: Word, userHome: string): string {
  return word.kind === 'computed' ? withHome(userHome, likelyValue(word)) : word.value;
}

async function expand(word: Word, here: string, userHome: string): Promise<string[]> {
  const text = pathOf(word, userHome);
  const wildcard = word.kind === 'glob' ? word.prefix.length : word.kind === 'computed' ? text.search(/[*?[]/) : -1;
  if (wildcard < 0) return [joined(here, text)];
  const fixed = text.lastIndexOf('/', wildcard) + 1;
  const matches = await expandGlob(joined(here, text.slice(0, fixed)), text.slice(fixed));
  return matches.length > 0 ? matches : [joined(here, text)];
}

/** What is put into a folder keeps its name. */
async function arrivalsAt(target: string, sources: readonly string[]): Promise<string[]> {
  if (sources.length === 0) return [];
  const isFolder = (await fs.stat(target).catch(() => undefined))?.isDirectory() ?? target.endsWith('/');
  return isFolder ? sources.map((source) => `${target}/${path.basename(source)}`) : [];
}
