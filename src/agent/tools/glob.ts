import { z } from 'zod';
import { isReadDenied } from '../../engines/permissions/path-checks';
import { anchor, globMatcher } from '../../platform/files/glob';
import { absolutePath, shortPath } from '../../platform/files/paths';
import { existingPath } from '../../platform/sandbox/path-rules';
import { type BuiltInTool, defineTool, READ_ONLY } from './define-tool';
import { ripgrep, SearchResults } from './ripgrep';

const MAX_FILES = 200;
const MAX_CHARS = 20_000;

export const glob: BuiltInTool<'policy' | 'sandbox'> = defineTool({
  name: 'Glob',
  description:
    `Lists up to ${MAX_FILES} files whose paths match a pattern, newest first. A pattern without a slash matches at ` +
    'any depth. Includes hidden files. Skips what git ignores, unless you name the ignored folder.',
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

  async run({ pattern, path }, { state, policy, signal }) {
    const within = path ?? state.cwd;
    const matches = globMatcher(within, pattern);
    const results = new SearchResults({ limit: MAX_FILES, maxChars: MAX_CHARS });
    const warning = await ripgrep(
      { flags: ['--files', '--sortr=modified'], within, separator: '\0', signal },
      (file) => !matches(file) || isReadDenied(policy, file, within) || results.add(shortPath(state.cwd, file)),
    );
    const cut = (shown: number): string =>
      `These are the newest ${shown}. Narrow the pattern or the path for the rest.`;
    return { text: results.render({ none: 'No files match.', cut, warning }) };
  },
});
