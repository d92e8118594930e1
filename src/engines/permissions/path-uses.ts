import fs from 'node:fs/promises';
import path from 'node:path';
import { globExcess } from '../../platform/files/glob';
import { joined, realPath, withHome } from '../../platform/files/paths';
import { type FileUse, fileUsesOf, likelyValue } from '../../platform/shell/file-uses';
import { literalValue, type Redirect, type SimpleCommand, type Word } from '../../platform/shell/script';
import { globTest } from './path-patterns';
import type { PermissionContext } from './policy';
import type { Access } from './request';
import { coversPath, type Rule } from './rules';

/** A decision must not take as long as the search that it is about. */
const MAX_WALKED = 20_000;
export const MAX_MATCHES = 5_000;
/** Resolved here, these would be the worker's streams and not the command's. */
const STREAM = /^\/dev\/(?:null|zero|u?random|tty|std(?:in|out|err)|fd\/\d+)$/;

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

/** Whether a rule covers a path under either of its names. */
export function coversEither(rule: Rule, { named, real }: Pick<PathUse, 'named' | 'real'>): boolean {
  return coversPath(rule, real) || (named !== real && coversPath(rule, named));
}

/** Every path that a call visibly reads or changes, with a guess wherever a path in a script is partly computed. */
export async function pathUsesOfCall(access: Access, context: PermissionContext): Promise<PathUse[]> {
  if (access.kind === 'read' || access.kind === 'edit') {
    const isDeep = access.kind === 'read' && access.search === 'whole';
    return Promise.all(access.paths.map((file) => pathUseOf(access.kind, context.cwd, file, isDeep)));
  }
  if (access.kind !== 'shell') return [];
  const { commands, redirects } = access.script;
  const likely = likelyFolders(commands, context.policy.userHome);
  const found = [...commands, ...redirects].map((part) => pathUsesOfPart(part, part.folders ?? likely, context));
  return (await Promise.all(found)).flat();
}

/** Those of one part of a script, in each of the folders in which it may run. */
export async function pathUsesOfPart(
  part: SimpleCommand | Redirect,
  folders: readonly string[],
  { cwd, policy: { userHome } }: PermissionContext,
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
  const named = ('words' in part ? fileUsesOf(part) : redirectUses(part)).filter(({ word }) => !isStream(word));
  return (await Promise.all(named.flatMap((use) => folders.map((one) => inFolder(use, joined(cwd, one)))))).flat();
}

function redirectUses({ direction, target }: Redirect): FileUse[] {
  if (direction === 'descriptor' || direction === 'text') return [];
  return [{ use: direction === 'write' ? 'edit' : 'read', word: target }];
}

export function isStream(word: Word): boolean {
  return STREAM.test(literalValue(word) ?? '');
}

/** Where a script may be once it has gone somewhere that cannot be proved, as with `cd ~`. */
function likelyFolders(commands: readonly SimpleCommand[], userHome: string): string[] {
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
  // `mkdir -p app/[id]/new` makes that very folder, even where `app/i` exists.
  return matches.length > 0 && /[*?]/.test(text) ? matches : [...new Set([...matches, joined(here, text)])];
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

/** What is put into a folder keeps its name. */
async function arrivalsAt(target: string, sources: readonly string[]): Promise<string[]> {
  if (sources.length === 0) return [];
  const isFolder = (await fs.stat(target).catch(() => undefined))?.isDirectory() ?? target.endsWith('/');
  return isFolder ? sources.map((source) => `${target}/${path.basename(source)}`) : [];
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
