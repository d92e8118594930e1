import path from 'node:path';
import { z } from 'zod';
import { parseOrExplain } from '../../core/parse';
import { globMatcher } from '../../platform/files/glob-pattern';
import { foldersDownTo } from '../../platform/files/paths';
import { below, realPath } from '../../platform/files/real-paths';
import type { Found, Instruction, Places } from './definitions';
import { unquoted } from './fields';
import { exists, markdownUnder, together } from './files';
import { parseMarkdown } from './frontmatter';
import { type Candidate, type InstructionOptions, InstructionReader } from './instruction-reader';
import { projectSource, type Source, sourcesIn } from './sources';

export type { InstructionOptions };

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
  const { managed, user, project } = await sourcesIn(places);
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
  const { managed, user, project } = await sourcesIn(places);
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

async function projectFiles(places: Places, folders: readonly string[]): Promise<Found<Candidate>> {
  const { confinedTo } = projectSource(places);
  const usersOwn = path.join(await realPath(places.userHome), '.claude/CLAUDE.md');
  const named = (names: readonly string[]): Found<Candidate> =>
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

function existing(candidates: readonly Candidate[]): Found<Candidate> {
  return { found: candidates.filter(({ file }) => exists(file)), notices: [] };
}

async function rulesIn(
  source: Source | undefined,
  applies: (globs: readonly string[]) => boolean,
): Promise<Found<Candidate>> {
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
