import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import { UserError } from '../../core/errors';
import { plural } from '../../core/text';
import { assertGlobFits, compileGlob, globMatcher } from '../../platform/files/glob';
import { below, contains, foldersDownTo, realPath, withHome } from '../../platform/files/paths';
import { MB } from '../../platform/files/regular-file';
import type { Found, Instruction, ConfigLocations } from './definitions';
import { type ClaudeFolder, claudeFoldersIn, exists, markdownUnder, readText, realWithin, skipped } from './discovery';
import * as field from './fields';
import { parseMarkdown } from './frontmatter';

const CLAUDE_FILES = ['CLAUDE.md', '.claude/CLAUDE.md', 'CLAUDE.local.md'];
const AGENTS_FILES = ['AGENTS.md', '.claude/AGENTS.md'];
/** A comma between braces belongs to its glob. */
const GLOB_IN_LIST = /(?:\{[^{}]*\}|[^,])+/g;

export const ruleSchema = z.object({
  paths: z
    .union([z.array(z.string()), z.string().transform((list) => list.match(GLOB_IN_LIST) ?? [])], 'must be globs')
    .transform((globs) => globs.map((glob) => field.unquoted(glob.trim())).filter(Boolean))
    .default([]),
});

export interface InstructionOptions {
  /** By a Read rule. It is asked about both the spelled and the real path. */
  readonly isDenied: (file: string) => boolean;
  /** The globs of `claudeMdExcludes`. */
  readonly excludes: readonly string[];
}

interface InstructionFile {
  readonly file: string;
  readonly confinedTo?: string;
  /** No setting excludes what an administrator wrote. */
  readonly isManaged?: boolean;
  /** The part of the file's text that applies, if any does. Left out: all of it. */
  readonly select?: (text: string) => string | undefined;
}

/** What holds from a session's start, the most general first. */
export async function findInstructions(
  places: ConfigLocations,
  options: InstructionOptions,
): Promise<Found<Instruction>> {
  const [managed, user, project] = await claudeFoldersIn(places);
  const notices: string[] = [];
  const always = (globs: readonly string[]): boolean => globs.length === 0;
  const found = [
    ...existing([{ file: path.join(places.managedFolder, 'CLAUDE.md'), isManaged: true }]),
    ...(await rulesIn(managed, always, notices)),
    ...existing(user ? [{ file: path.join(user.folder, 'CLAUDE.md') }] : []),
    ...(await rulesIn(user, always, notices)),
    ...(await projectFiles(places, foldersDownTo(places.root))),
    ...(await rulesIn(project, always, notices)),
  ];
  return readWithImports({ found, notices }, places, options);
}

/** What holds only once `files`, which are real paths, have been read. */
export async function instructionsBeneath(
  places: ConfigLocations,
  options: InstructionOptions,
  files: readonly string[],
): Promise<Found<Instruction>> {
  const inside = files.filter((file) => below(places.root, file));
  const notices: string[] = [];
  if (inside.length === 0) return { found: [], notices };
  const folders = new Set(inside.flatMap((file) => foldersDownTo(path.dirname(file))));
  // What is in a .claude folder belongs to the folder above it.
  const nested = [...folders].filter((folder) => below(places.root, folder) && !folder.endsWith('/.claude')).sort();
  const matching = (globs: readonly string[]): boolean => coversAny(places.root, globs, inside);
  const found: InstructionFile[] = [];
  for (const source of await claudeFoldersIn(places)) found.push(...(await rulesIn(source, matching, notices)));
  for (const folder of nested) found.push(...(await projectFiles(places, [folder])));
  return readWithImports({ found, notices }, places, options);
}

async function projectFiles(places: ConfigLocations, folders: readonly string[]): Promise<InstructionFile[]> {
  const { root, userHome, isTrusted, isBare } = places;
  if (isBare) return [];
  const usersOwn = path.join(await realPath(userHome), '.claude/CLAUDE.md');
  const named = (names: readonly string[]): InstructionFile[] =>
    folders.flatMap((folder) => {
      // A folder above an untrusted workspace may be the same stranger's, so its files cannot reach out of it.
      const confinedTo = isTrusted ? undefined : contains(root, folder) ? root : folder;
      const files = names.map((name) => path.join(folder, name)).filter((file) => file !== usersOwn);
      return existing(files.map((file) => ({ file, confinedTo })));
    });
  const claude = named(CLAUDE_FILES);
  return claude.length > 0 ? claude : named(AGENTS_FILES);
}

function existing(candidates: readonly InstructionFile[]): InstructionFile[] {
  return candidates.filter(({ file }) => exists(file));
}

async function rulesIn(
  source: ClaudeFolder | undefined,
  applies: (globs: readonly string[]) => boolean,
  notices: string[],
): Promise<InstructionFile[]> {
  if (!source) return [];
  const { folder, confinedTo, scope } = source;
  const select = (text: string): string | undefined => {
    const { fields = {}, body } = parseMarkdown(text);
    return applies(field.parse(ruleSchema, fields).paths) ? body : undefined;
  };
  const rules = await markdownUnder(path.join(folder, 'rules'), source);
  notices.push(...rules.notices);
  return rules.found.map((file) => ({ file, confinedTo, isManaged: scope === 'managed', select }));
}

/** A folder stands for all that is in it, and a glob that starts with `!` takes files out again. */
export function coversAny(root: string, globs: readonly string[], files: readonly string[]): boolean {
  const matchers = (some: readonly string[]): ((file: string) => boolean)[] =>
    some
      .map((glob) => glob.replace(/^!|\/$/g, '').replace(/^\//, './'))
      .flatMap((glob) => [glob, glob.includes('/') ? `${glob}/**` : `**/${glob}/**`])
      .map((glob) => globMatcher(root, glob));
  const included = matchers(globs.filter((glob) => !glob.startsWith('!')));
  const excluded = matchers(globs.filter((glob) => glob.startsWith('!')));
  return files.some((file) => included.some((matches) => matches(file)) && !excluded.some((matches) => matches(file)));
}

const MAX_HOPS = 4;
/** In all the files together. Each costs a look at the disk. */
const MAX_MENTIONS = 5000;
const MAX_TOTAL_MB = 2;
/** Anything else that names no file is taken for a package or a person. */
const SURELY_A_PATH = /^(?:\.\.?|~)\/|\.md$/i;

/** Reads each file once, and one after another, so that it is always the same file that brings in a shared import. */
async function readWithImports(
  { found: files, notices }: Found<InstructionFile>,
  { root, userHome }: ConfigLocations,
  { excludes, isDenied }: InstructionOptions,
): Promise<Found<Instruction>> {
  const seen = new Set<string>();
  let [bytesLeft, mentionsLeft] = [MAX_TOTAL_MB * MB, MAX_MENTIONS];
  const exclusions = excludes.filter(Boolean).map((glob) => {
    assertGlobFits(glob);
    return compileGlob(withHome(userHome, glob), { dot: true, nonegate: true });
  });

  async function read({ file, confinedTo, isManaged, select }: InstructionFile, hops: number): Promise<string> {
    const isExcluded = (one: string): boolean =>
      !isManaged && exclusions.some((matches) => matches(one) || matches(path.relative(root, one)));
    if (isExcluded(file)) return '';
    const real = await realWithin({ confinedTo }, file);
    if (seen.has(real) || isExcluded(real)) return '';
    if (hops > MAX_HOPS) throw new UserError(`It is over ${MAX_HOPS} imports deep. Import it from higher up.`);
    if (!isManaged && (isDenied(file) || isDenied(real))) throw new UserError('A permission rule denies reading it.');
    // Before it is read, so that a file that is refused is not read again for each mention.
    seen.add(real);
    const whole = await readText(real);
    const selected = select ? select(whole) : whole;
    if (selected === undefined) {
      seen.delete(real);
      return '';
    }
    const { text, mentions } = scanMarkup(selected);
    if (Buffer.byteLength(text) > bytesLeft) {
      throw new UserError(`With it, the instructions would be over ${MAX_TOTAL_MB} MB in all. Shorten them.`);
    }
    bytesLeft -= Buffer.byteLength(text);
    if (mentions.splice(mentionsLeft).length > 0) {
      const limit = plural(MAX_MENTIONS, '@ mention');
      notices.push(`With ${file}, the instructions have over ${limit}. The rest are not tried as imports.`);
    }
    mentionsLeft -= mentions.length;

    const parts = [text];
    for (const mention of mentions) {
      const target = path.resolve(path.dirname(real), withHome(userHome, mention));
      const stats = await fs.stat(target).catch(() => undefined);
      if (!stats && SURELY_A_PATH.test(mention)) {
        notices.push(`${real} imports @${mention}, which was not found. Correct the path, or put it in backticks.`);
      }
      if (!stats || stats.isDirectory()) continue;
      const imported = await readOrSkip({ file: target, confinedTo, isManaged }, hops + 1);
      if (imported) parts.push(`Imported from ${target}:\n${imported}`);
    }
    return parts.filter(Boolean).join('\n\n');
  }

  function readOrSkip(one: InstructionFile, hops: number): Promise<string | undefined> {
    return read(one, hops).catch((error: unknown) => void notices.push(skipped(one.file, error)));
  }

  const found: Instruction[] = [];
  for (const one of files) {
    const text = await readOrSkip(one, 0);
    if (text) found.push({ file: one.file, text });
  }
  return { found, notices: [...new Set(notices)] };
}

// The little of Markdown that instructions need: what is code, what is a comment, and what is an import.

const FENCE = /^[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}(?=[^`]*$)|~{3,})(.*)/;
const COMMENT_START = /^ {0,3}<!--/;
/** Bounded, so that backticks that are never closed cost little. */
const CODE_SPAN = /(?<!`)(`+)(?!`)(?:[^\n]|\n(?!\n)){0,2000}?(?<!`)\1(?!`)/g;
const MENTION = /(?<=^|[\s(*，。：；（])@((?:\\ |[^\s，。：；（）、])+)/g;
const PUNCTUATION = '.,;:!?)*"\'';

/** `text` without its block comments, and the paths that it mentions after an `@` outside code. */
export function scanMarkup(text: string): { text: string; mentions: string[] } {
  const [kept, prose]: [string[], string[]] = [[], []];
  const lines = text.split('\n');
  const lastCommentEnd = lines.findLastIndex((line) => line.includes('-->'));
  let fence: string | undefined;
  let isInComment = false;
  for (const [index, whole] of lines.entries()) {
    let line = whole;
    if (isInComment || (!fence && index <= lastCommentEnd && COMMENT_START.test(line))) {
      const end = line.indexOf('-->');
      isInComment = end < 0;
      line = isInComment ? '' : line.slice(end + '-->'.length).trim();
      if (line === '') continue;
    }
    const [, marks, after] = FENCE.exec(line) ?? [];
    kept.push(line);
    prose.push(fence || marks ? '' : line);
    if (!fence) fence = marks;
    else if (marks?.startsWith(fence) && after?.trim() === '') fence = undefined;
  }
  const mentions = prose.join('\n').replaceAll(CODE_SPAN, '`').matchAll(MENTION);
  return { text: kept.join('\n').trim(), mentions: [...new Set([...mentions].map(([, one = '']) => pathIn(one)))] };
}

function pathIn(mention: string): string {
  let written = mention.replace(/#.*/, '').replaceAll('\\ ', ' ');
  while (written !== '' && PUNCTUATION.includes(written.slice(-1))) written = written.slice(0, -1);
  return written;
}
