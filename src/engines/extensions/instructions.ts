import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import { UserError } from '../../core/errors';
import { parseOrExplain } from '../../core/parse';
import { plural } from '../../core/text';
import { compileGlob } from '../../platform/files/compile-glob';
import { assertGlobFits } from '../../platform/files/glob-limits';
import { globMatcher } from '../../platform/files/glob-pattern';
import { foldersDownTo } from '../../platform/files/paths';
import { below, realPath, withHome } from '../../platform/files/real-paths';
import { MB } from '../../platform/files/size-limit';
import type { Found, Instruction, Places } from './definitions';
import {
  exists,
  markdownUnder,
  projectClaudeFolder,
  readText,
  realWithin,
  skipped,
  type ClaudeFolder,
  claudeFoldersIn,
  together,
} from './discovery';
import { unquoted } from './fields';
import { parseMarkdown } from './frontmatter';

const CLAUDE_FILES = ['CLAUDE.md', '.claude/CLAUDE.md', 'CLAUDE.local.md'];
const AGENTS_FILES = ['AGENTS.md', '.claude/AGENTS.md'];
/** A comma between braces belongs to its glob. */
const GLOB_IN_LIST = /(?:\{[^{}]*\}|[^,])+/g;

export const ruleSchema = z.object({
  paths: z
    .union([z.array(z.string()), z.string().transform((list) => list.match(GLOB_IN_LIST) ?? [])], 'must be globs')
    .transform((globs) => globs.map((glob) => unquoted(glob.trim())).filter(Boolean))
    .default([]),
});

/** What holds from a session's start, the most general first. */
export async function findInstructions(places: Places, options: InstructionOptions): Promise<Found<Instruction>> {
  const { managed, user, project } = await claudeFoldersIn(places);
  const always = (globs: readonly string[]): boolean => globs.length === 0;
  const parts = [
    existing([{ file: path.join(places.managedFolder, 'CLAUDE.md'), isManaged: true }]),
    await rulesIn(managed, always),
    existing(user ? [{ file: path.join(user.folder, 'CLAUDE.md') }] : []),
    await rulesIn(user, always),
    await projectFiles(places, places.isBare ? [] : foldersDownTo(places.root)),
    await rulesIn(project, always),
  ];
  return new InstructionReader(places, options).readAll(together(parts));
}

/** What holds only once `files`, which are real paths, have been read. */
export async function instructionsBeneath(
  places: Places,
  options: InstructionOptions,
  files: readonly string[],
): Promise<Found<Instruction>> {
  const inside = files.filter((file) => below(places.root, file));
  if (inside.length === 0) return { found: [], notices: [] };
  const { managed, user, project } = await claudeFoldersIn(places);
  const folders = new Set(inside.flatMap((file) => foldersDownTo(path.dirname(file))));
  // What is in a .claude folder belongs to the folder above it.
  const isNested = (folder: string): boolean => Boolean(below(places.root, folder)) && !folder.endsWith('/.claude');
  const nested = places.isBare ? [] : [...folders].filter(isNested).sort();
  const matching = (globs: readonly string[]): boolean => coversAny(places.root, globs, inside);
  const parts = await Promise.all([
    ...[managed, user, project].map((source) => rulesIn(source, matching)),
    ...nested.map((folder) => projectFiles(places, [folder])),
  ]);
  return new InstructionReader(places, options).readAll(together(parts));
}

async function projectFiles(places: Places, folders: readonly string[]): Promise<Found<InstructionFile>> {
  const { confinedTo } = projectClaudeFolder(places);
  const usersOwn = path.join(await realPath(places.userHome), '.claude/CLAUDE.md');
  const named = (names: readonly string[]): Found<InstructionFile> =>
    existing(
      folders
        .flatMap((folder) =>
          // A folder above an untrusted workspace may be the same stranger's, so its files cannot reach out of it.
          names.map((name) => ({
            file: path.join(folder, name),
            confinedTo: confinedTo && (below(confinedTo, folder) === undefined ? folder : confinedTo),
          })),
        )
        .filter(({ file }) => file !== usersOwn),
    );
  const claude = named(CLAUDE_FILES);
  return claude.found.length > 0 ? claude : named(AGENTS_FILES);
}

function existing(candidates: readonly InstructionFile[]): Found<InstructionFile> {
  return { found: candidates.filter(({ file }) => exists(file)), notices: [] };
}

async function rulesIn(
  source: ClaudeFolder | undefined,
  applies: (globs: readonly string[]) => boolean,
): Promise<Found<InstructionFile>> {
  if (!source) return { found: [], notices: [] };
  const { folder, confinedTo, scope } = source;
  const select = (text: string): string | undefined => {
    const { fields = {}, body } = parseMarkdown(text);
    return applies(parseOrExplain(ruleSchema, fields, 'Its frontmatter').paths) ? body : undefined;
  };
  const { found, notices } = await markdownUnder(path.join(folder, 'rules'), confinedTo);
  return { found: found.map((file) => ({ file, confinedTo, isManaged: scope === 'managed', select })), notices };
}

/** A folder stands for all that is in it, and a glob that starts with `!` takes files out again. */
function coversAny(root: string, globs: readonly string[], files: readonly string[]): boolean {
  const matchers = (some: readonly string[]): ((file: string) => boolean)[] =>
    some
      .map((glob) => glob.replace(/^!|\/$/g, '').replace(/^\//, './'))
      .flatMap((glob) => [
        globMatcher(root, glob),
        globMatcher(root, glob.includes('/') ? `${glob}/**` : `**/${glob}/**`),
      ]);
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

export interface InstructionOptions {
  /** By a Read rule. It is asked about both the spelled and the real path. */
  isDenied(file: string): boolean;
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

/** Reads instructions with their imports, each file once. */
class InstructionReader {
  readonly #seen = new Set<string>();
  readonly #notices: string[] = [];
  readonly #excludes: ((file: string) => boolean)[];
  #room = MAX_TOTAL_MB * MB;
  #mentionsLeft = MAX_MENTIONS;

  constructor(
    private readonly places: { root: string; userHome: string },
    private readonly options: InstructionOptions,
  ) {
    this.#excludes = options.excludes.filter(Boolean).map((glob) => {
      assertGlobFits(glob);
      const matches = compileGlob(withHome(places.userHome, glob), { dot: true, nonegate: true });
      return (file) => matches(file) || matches(path.relative(places.root, file));
    });
  }

  /** One after another, so that it is always the same file that brings in a shared import. */
  async readAll({ found: candidates, notices }: Found<InstructionFile>): Promise<Found<Instruction>> {
    const found: Instruction[] = [];
    for (const candidate of candidates) {
      const text = await this.#read(candidate, 0);
      if (text) found.push({ file: candidate.file, text });
    }
    return { found, notices: [...new Set([...notices, ...this.#notices])] };
  }

  async #read(candidate: InstructionFile, hops: number): Promise<string> {
    const { file, confinedTo, isManaged, select } = candidate;
    const isExcluded = (one: string): boolean => !isManaged && this.#excludes.some((matches) => matches(one));
    try {
      if (isExcluded(file)) return '';
      const real = await realWithin(confinedTo, file);
      if (this.#seen.has(real) || isExcluded(real)) return '';
      if (hops > MAX_HOPS) throw new UserError(`It is over ${MAX_HOPS} imports deep. Import it from higher up.`);
      if (!isManaged && (this.options.isDenied(file) || this.options.isDenied(real))) {
        throw new UserError('A permission rule denies reading it.');
      }
      // Before it is read, so that a file that is refused is not read again for each mention.
      this.#seen.add(real);
      const whole = await readText(real);
      const selected = select ? select(whole) : whole;
      if (selected === undefined) {
        this.#seen.delete(real);
        return '';
      }
      const { text, mentions } = scanMarkup(selected);
      this.#spend(text);
      const parts = [text];
      for (const mention of this.#toTry(mentions, file))
        parts.push(await this.#import(mention, real, candidate, hops + 1));
      return parts.filter(Boolean).join('\n\n');
    } catch (error) {
      this.#notices.push(skipped(file, error));
      return '';
    }
  }

  async #import(
    mention: string,
    from: string,
    { confinedTo, isManaged }: InstructionFile,
    hops: number,
  ): Promise<string> {
    const file = path.resolve(path.dirname(from), withHome(this.places.userHome, mention));
    const stats = await fs.stat(file).catch(() => undefined);
    if (!stats && SURELY_A_PATH.test(mention)) {
      this.#notices.push(`${from} imports @${mention}, which was not found. Correct the path, or put it in backticks.`);
    }
    if (!stats || stats.isDirectory()) return '';
    const text = await this.#read({ file, confinedTo, isManaged }, hops);
    return text && `Imported from ${file}:\n${text}`;
  }

  #toTry(mentions: readonly string[], file: string): string[] {
    const tried = mentions.slice(0, this.#mentionsLeft);
    this.#mentionsLeft -= tried.length;
    if (tried.length < mentions.length) {
      const limit = plural(MAX_MENTIONS, '@ mention');
      this.#notices.push(`With ${file}, the instructions have over ${limit}. The rest are not tried as imports.`);
    }
    return tried;
  }

  #spend(text: string): void {
    const bytes = Buffer.byteLength(text);
    if (bytes > this.#room)
      throw new UserError(`With it, the instructions would be over ${MAX_TOTAL_MB} MB in all. Shorten them.`);
    this.#room -= bytes;
  }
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
