// Who owns a file. A repository's patterns are matched by RE2, Gitea's own syntax, which takes linear time for any of them.
import type { RE2JS } from 're2js' with { 'resolution-mode': 'import' };
import { UserError } from '../../core/errors';
import { formatBytes, oneLine } from '../../core/text';
import { decodeText } from '../../platform/files/encoding';
import { EXECUTABLE, listTree, PLAIN, readBlob } from '../../platform/git/commits';
import type { Git } from '../../platform/git/git';
import type { ForgeKind } from './forge';

const PLACES = {
  github: ['.github/CODEOWNERS', 'CODEOWNERS', 'docs/CODEOWNERS'],
  gitea: ['CODEOWNERS', 'docs/CODEOWNERS', '.gitea/CODEOWNERS', '.forgejo/CODEOWNERS'],
};
/** GitHub's own limit. */
const MAX_BYTES = 3_000_000;
const MAX_PATTERN_CHARS = 4096;
const OWNER = /^@[\w.-]+(\/[\w.-]+)?$|^[^@\s]+@[^@\s]+$/;

/** Takes a path from the top of the repository. The owners are sorted, and in lower case. */
export type Codeowners = (file: string) => string[];

interface OwnerRule {
  readonly matches: (file: string) => boolean;
  readonly owners: readonly string[];
}

export async function readCodeowners(git: Git, commit: string, kind: ForgeKind): Promise<Codeowners> {
  for (const place of PLACES[kind]) {
    const [entry] = await listTree(git, commit, [], place);
    if (entry?.mode !== PLAIN && entry?.mode !== EXECUTABLE) continue;
    if (Number(await git.text(['cat-file', '-s', entry.id])) > MAX_BYTES)
      throw new UserError(`${place} is over ${formatBytes(MAX_BYTES)}, so the forge would not read it either.`);
    const text = decodeText(await readBlob(git, entry.id));
    if (text === undefined) throw new UserError(`${place} is not a text file.`);
    return parseCodeowners(text, kind);
  }
  return () => [];
}

/** A line that the forge would skip is skipped. */
export async function parseCodeowners(text: string, kind: ForgeKind): Promise<Codeowners> {
  const { RE2JS: re2 } = await import('re2js');
  const rules = text.split(/\r\n?|\n/).flatMap((line): OwnerRule | [] => {
    const [pattern, ...words] = wordsOf(line, kind);
    if (!pattern) return [];
    if (pattern.length > MAX_PATTERN_CHARS)
      throw new UserError(`CODEOWNERS has a pattern of over ${MAX_PATTERN_CHARS} characters: ${oneLine(pattern)}`);
    const names = words.map((word) => (kind === 'gitea' ? word.replace(/^@?/, '@') : word).toLowerCase());
    const matches = kind === 'github' ? globMatcher(pattern, re2) : regexMatcher(pattern, re2);
    const isValid = kind === 'gitea' || names.every((name) => OWNER.test(name));
    return matches && isValid ? { matches, owners: names.filter((name) => OWNER.test(name)) } : [];
  });
  return (file) => {
    // On GitHub the last line that matches wins, and on Gitea all add up.
    const applies = ({ matches }: OwnerRule): boolean => matches(file);
    const found = kind === 'github' ? [rules.findLast(applies) ?? []].flat() : rules.filter(applies);
    return [...new Set(found.flatMap(({ owners }) => owners))].sort();
  };
}

function wordsOf(line: string, kind: ForgeKind): string[] {
  const words: string[] = line.match(kind === 'gitea' ? /(?:\\.|[^\s\\#])+|#/g : /(?:\\.|[^\s\\])+/g) ?? [];
  const comment = words.findIndex((word) => word.startsWith('#'));
  const kept = comment < 0 ? words : words.slice(0, comment);
  return kind === 'gitea' ? kept.map((word) => word.replace(/\\(.)/g, '$1')) : kept;
}

function regexMatcher(pattern: string, re2: typeof RE2JS): OwnerRule['matches'] | undefined {
  try {
    const compiled = re2.compile(`^${pattern.replace(/^!?\/?/, '')}$`);
    return (file) => compiled.test(file) !== pattern.startsWith('!');
  } catch {
    return undefined;
  }
}

/** As in .gitignore, but with no negation and no ranges, and `docs/*` does not reach into the folders in `docs`. */
function globMatcher(pattern: string, re2: typeof RE2JS): OwnerRule['matches'] | undefined {
  if (pattern.startsWith('!')) return undefined;
  const names = pattern.split('/').filter(Boolean);
  const isAnchored = pattern.startsWith('/') || names.length > 1;
  const sourceOf = (name: string): string =>
    name.replace(/\\.|\*+|./gsu, (token) =>
      token.startsWith('*') ? '[^/]*' : token === '?' ? '[^/]' : re2.quote(token.replace(/^\\/, '')),
    );
  const last = names.pop() ?? '**';
  const folders = names.map((name) => (name === '**' ? '(?:.*/)?' : `${sourceOf(name)}/`)).join('');
  const below = pattern.endsWith('/') ? '/.*' : last === '*' && isAnchored ? '' : '(?:/.*)?';
  const source = `(?s)^${isAnchored ? '' : '(?:.*/)?'}${folders}${last === '**' ? '.*' : sourceOf(last) + below}$`;
  // A large repository has thousands of lines, and few of them come near a given file.
  const plain = pattern.split(/[*?/\\]/).reduce((a, b) => (b.length > a.length ? b : a));
  let compiled: RE2JS | undefined;
  return (file) => file.includes(plain) && (compiled ??= re2.compile(source)).test(file);
}
