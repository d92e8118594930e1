import fs from 'node:fs';
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';
import { some } from '../../core/text';
import { isReadDenied } from '../../engines/permissions/path-checks';
import { anchor, globMatcher } from '../../platform/files/glob';
import { absolutePath, linkText, shortPath, statsOf } from '../../platform/files/paths';
import { existingPath } from '../../platform/sandbox/path-rules';
import { type BuiltInTool, defineTool, READ_ONLY } from './define-tool';
import { nearMissOfGlob } from './near-misses';
import { assertSearchable, linksUnder, ripgrep, SearchResults } from './ripgrep';

const MAX_FILES = 200;
const MAX_CHARS = 20_000;
const LINK_NOTE_CHARS = 700;

export const glob: BuiltInTool<'policy' | 'sandbox'> = defineTool({
  name: 'Glob',
  description:
    `Lists up to ${MAX_FILES} files whose paths match a pattern, newest first. A pattern without a slash matches at ` +
    'any depth. Includes hidden files and symbolic links. Skips what git ignores, unless you name the ignored folder.',
  input: z.object({
    pattern: z.string().min(1).describe('Such as "*.md" or "src/**/*.{ts,tsx}"'),
    path: z.string().optional().describe('The folder to search; by default the current one'),
  }),
  subject: (input) => input.pattern,
  sanitise({ pattern, path = '.' }, { state, sandbox }) {
    const anchored = anchor(absolutePath(state.cwd, path), pattern);
    return { pattern: anchored.glob, path: existingPath(sandbox, anchored.folder) };
  },
  access: ({ path = '.' }) => ({ kind: 'read', paths: [path], search: 'filtered' }),
  ...READ_ONLY,
  maxResultChars: MAX_CHARS,

  async run({ pattern, path }, context) {
    const { state, policy, signal } = context;
    const within = path ?? state.cwd;
    const matches = globMatcher(within, pattern);
    await assertSearchable(within, context);
    const files: string[] = [];
    const [ofFiles, { links, warning: ofLinks }] = await Promise.all([
      ripgrep(
        { flags: ['--files', '--sortr=modified'], within, separator: '\0', signal },
        (file) => !matches(file) || isReadDenied(policy, file, within) || files.push(file) <= MAX_FILES,
      ),
      linksUnder(within, context),
    ]);
    const matching = links.filter(matches);
    const found = matching.length > 0 ? newestFirst([...files, ...matching]) : files;
    const results = new SearchResults({ limit: MAX_FILES, maxChars: MAX_CHARS - LINK_NOTE_CHARS });
    for (const file of found) if (!results.add(shortPath(state.cwd, file))) break;
    const filenames = found.slice(0, results.rows.length);
    const hints =
      found.length > 0 ? '' : (await nearMissOfGlob(within, pattern, context)) + unentered(links, state.cwd);
    const cut = (count: number): string =>
      `These are the newest ${count}. Narrow the pattern or the path for the rest.`;
    const arrows = filenames
      .filter((file) => matching.includes(file))
      .map((link) => `${shortPath(state.cwd, link)} -> ${linkText(link)}`);
    const aboutLinks = arrows.length > 0 ? `\n\n[Symbolic links: ${some(arrows)}]` : '';
    return {
      text: results.render({ none: `No files match.${hints}`, cut, warning: ofFiles ?? ofLinks }) + aboutLinks,
      response: { filenames, numFiles: filenames.length, truncated: results.isCut },
    };
  },
});

function unentered(links: readonly string[], cwd: string): string {
  const folders = links
    .filter((link) => tryOrUndefined(() => fs.statSync(link).isDirectory()))
    .map((link) => shortPath(cwd, link));
  return folders.length > 0 ? ` A link to a folder is searched only if you name it: ${some(folders)}.` : '';
}

function newestFirst(files: readonly string[]): string[] {
  const dated = files.map((file) => ({ file, at: statsOf(file)?.mtimeMs ?? 0 }));
  return dated.sort((a, b) => b.at - a.at).map(({ file }) => file);
}
