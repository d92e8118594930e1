import { z } from 'zod';
import { clip } from '../../core/text';
import { isReadDenied } from '../../engines/permissions/path-checks';
import { anchor, globMatcher } from '../../platform/files/glob';
import { absolutePath, shortPath } from '../../platform/files/paths';
import { existingPath } from '../../platform/sandbox/path-rules';
import { type MatchMasker, matchMasker } from '../../platform/secrets/secret-files';
import { type BuiltInTool, defineTool, READ_ONLY } from './define-tool';
import { nearMissOfGlob } from './near-misses';
import { ripgrepWithLinks, SearchResults } from './ripgrep';

const DEFAULT_HEAD_LIMIT = 250;
const MAX_LINE_CHARS = 500;
const MAX_CHARS = 30_000;
const GROUP_SEPARATOR = '--';

const count = z.int().min(0).optional();
const flag = z.boolean().optional();
const inputSchema = z.object({
  pattern: z.string().min(1).describe('A regular expression'),
  path: z.string().optional().describe('The file or folder to search; by default the current folder'),
  glob: z.string().optional().describe('Only files that match this, such as "*.{ts,tsx}" or "!*.test.ts"'),
  type: z.string().optional().describe('Only files of this ripgrep type, such as "js" or "py"'),
  output_mode: z
    .enum(['content', 'files_with_matches', 'count'])
    .optional()
    .describe('Matching lines, file names (the default), or the number of matching lines in each file'),
  '-A': count.describe('Lines to show after each match, in content mode'),
  '-B': count.describe('Lines to show before each match, in content mode'),
  '-C': count.describe('Lines to show around each match, in content mode'),
  context: count.describe('The same as -C'),
  '-n': flag.describe('Show line numbers, in content mode; true by default'),
  '-i': flag.describe('Ignore case'),
  '-o': flag.describe('Show only the matching part of each line, in content mode'),
  head_limit: count.describe(`How many lines of results to show; ${DEFAULT_HEAD_LIMIT} by default, 0 for all that fit`),
  offset: count.describe('How many lines of results to skip'),
  multiline: flag.describe('Let a match span lines, and "." match a newline'),
});
type GrepInput = z.infer<typeof inputSchema>;

export const grep: BuiltInTool<'policy' | 'sandbox' | 'knownSecrets'> = defineTool({
  name: 'Grep',
  description:
    "Searches the content of files with ripgrep's regular expressions: escape literal brackets, and use no " +
    'look-around. Includes hidden files. Skips binary files and what git ignores, unless ' +
    'you name the ignored file or folder as the path.',
  input: inputSchema,
  subject: (input) => input.pattern,
  sanitise(input, { state, sandbox }) {
    const path = absolutePath(state.cwd, input.path ?? '.');
    if (!input.glob) return { ...input, path: existingPath(sandbox, path) };
    const { folder, glob } = anchor(path, input.glob);
    return { ...input, path: existingPath(sandbox, folder), glob };
  },
  access: ({ path = '.' }) => ({ kind: 'read', paths: [path], search: 'filtered' }),
  ...READ_ONLY,
  maxResultChars: MAX_CHARS,

  async run(input, context) {
    const { state, policy, signal, knownSecrets } = context;
    const { output_mode: mode = 'files_with_matches', head_limit = DEFAULT_HEAD_LIMIT, offset = 0 } = input;
    const within = input.path ?? state.cwd;
    const matches = input.glob ? globMatcher(within, input.glob) : (): boolean => true;
    const results = new SearchResults({ offset, limit: head_limit || Infinity, maxChars: MAX_CHARS });
    const mask = matchMasker(await knownSecrets([within]), input['-o'] === true);
    // The path of a stored output is longer than most of its lines.
    const nameOf = (file: string): string => (mode === 'content' && file === within ? '' : shortPath(state.cwd, file));
    const warning = await ripgrepWithLinks(
      { flags: flagsOf(input, mode), within, separator: mode === 'files_with_matches' ? '\0' : '\n', signal },
      context,
      rowsInto(results, nameOf, mask, (file) => matches(file) && !isReadDenied(policy, file, within)),
    );
    const cut = (shown: number): string => `There is more. Narrow the search, or go on with offset=${offset + shown}.`;
    const nearMiss = input.glob && results.isEmpty ? await nearMissOfGlob(within, input.glob, context) : '';
    const none = nearMiss ? `No file matches the glob.${nearMiss}` : 'No matches.';
    const applied = {
      appliedLimit: results.isCut ? results.rows.length : undefined,
      appliedOffset: offset || undefined,
    };
    return {
      text: results.render({ none, cut, warning }),
      response: { mode, ...responseOf(mode, results.rows), ...applied },
    };
  },
});

function responseOf(mode: GrepInput['output_mode'], rows: readonly string[]): object {
  const content = rows.join('\n');
  if (mode === 'content') return { numFiles: 0, filenames: [], content, numLines: rows.length };
  if (mode !== 'count') return { numFiles: rows.length, filenames: rows };
  const numMatches = rows.reduce((sum, row) => sum + Number(row.slice(row.lastIndexOf(':') + 1)), 0);
  return { numFiles: rows.length, filenames: [], content, numMatches };
}

function flagsOf(input: GrepInput, mode: NonNullable<GrepInput['output_mode']>): string[] {
  const around = input['-C'] ?? input.context ?? 0;
  const output = {
    files_with_matches: ['--files-with-matches'],
    count: ['--count'],
    content: [
      input['-n'] !== false && '--line-number',
      input['-o'] && '--only-matching',
      `--before-context=${input['-B'] ?? around}`,
      `--after-context=${input['-A'] ?? around}`,
    ],
  }[mode];
  return [
    `--regexp=${input.pattern}`,
    // Without a fixed order, `offset` would skip some results and repeat others.
    '--sort=path',
    '--with-filename',
    '--crlf',
    input['-i'] && '--ignore-case',
    input.type && `--type=${input.type}`,
    ...(input.multiline ? ['--multiline', '--multiline-dotall'] : []),
    ...output,
  ].filter((one): one is string => Boolean(one));
}

/** A record is a group separator, or a path that may be followed by a NUL and what was found there. */
function rowsInto(
  results: SearchResults,
  nameOf: (file: string) => string,
  mask: MatchMasker,
  isWanted: (file: string) => boolean,
): (record: string) => boolean {
  let hasRows = false;
  let startsGroup = false;
  return (record) => {
    const [file = '', ...found] = record.replace(/\r$/, '').split('\0');
    if (file === GROUP_SEPARATOR) {
      startsGroup = hasRows;
      return true;
    }
    if (!isWanted(file)) return true;
    if (startsGroup && !results.add(GROUP_SEPARATOR)) return false;
    hasRows = true;
    startsGroup = false;
    const name = nameOf(file);
    if (found.length === 0) return results.add(name);
    const line = clip(mask(file, found.join(' ')), MAX_LINE_CHARS);
    return results.add(name ? `${name}:${line}` : line);
  };
}
