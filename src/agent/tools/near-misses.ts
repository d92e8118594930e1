// What the model may have meant by a path or a glob that matches nothing. It never names what a search would leave out.
import path from 'node:path';
import { some } from '../../core/text';
import { isReadDenied } from '../../engines/permissions/path-checks';
import { globExcess, globMatcher } from '../../platform/files/glob';
import { contains, linkText, shortPath, statsOf } from '../../platform/files/paths';
import { entriesBelow, type WalkedEntry } from '../../platform/files/walk';
import type { ContextWith } from './tool-context';

type LookupContext = Pick<ContextWith<'policy'>, 'root' | 'state' | 'policy' | 'signal'>;

interface Likeness {
  readonly how: string;
  readonly fits: (entry: WalkedEntry) => boolean;
}

const MAX_CANDIDATES = 200;
const EXTENSION = /(?<=[^/])\.[^./]+$/;
/** `*.py` does not mean every other file, but `*.yml` may well mean `*.yaml`. */
const RELATED_EXTENSIONS = ['yml,yaml', 'js,jsx,mjs,cjs,ts,tsx,mts,cts', 'md,mdx,markdown', 'htm,html', 'jpg,jpeg'];

/** Names that people take for the same one. */
const folded = (name: string): string =>
  name
    .normalize()
    .toLowerCase()
    .replaceAll(/[-_\s]/g, '');
const stemOf = (file: string): string => folded(file.replace(EXTENSION, ''));

/** For an absolute path that does not exist: a sentence with a space before it, or nothing. */
export async function nearMissOfPath(wanted: string, context: LookupContext): Promise<string> {
  const target = linkText(wanted);
  if (target !== undefined) return ` It is a symbolic link to ${target}, which is not there.`;
  const [whole, stem, name] = [folded(wanted), stemOf(wanted), folded(path.basename(wanted))];
  const likenesses: Likeness[] = [
    { how: 'with another spelling', fits: ({ file }) => folded(file) === whole },
    { how: 'with another extension', fits: ({ file }) => stemOf(file) === stem },
    { how: 'in another folder', fits: ({ file }) => folded(path.basename(file)) === name },
  ];
  return nearest(likenesses, context.root, wanted, context);
}

/** The same for a glob under a folder that may be searched. It is nothing if the glob does match a file. */
export async function nearMissOfGlob(within: string, glob: string, context: LookupContext): Promise<string> {
  if (glob.startsWith('!')) return '';
  const top = contains(context.root, within) ? context.root : within;
  const under = (folder: string, pattern: string, nocase = true): Likeness['fits'] => {
    // With another extension, a glob may grow past the limits.
    if (globExcess(pattern)) return () => false;
    const matches = globMatcher(folder, pattern, { nocase });
    return ({ file, kind }) => kind !== 'folder' && contains(folder, file) && matches(file);
  };
  const isExact = under(within, glob, false);
  // From the top, a walk takes a folder that was named outright for ignored, or does not enter it.
  if (within !== top && (await holdsFile(within, isExact, context))) return '';
  const name = glob.slice(glob.lastIndexOf('/') + 1);
  const related = RELATED_EXTENSIONS.find((list) => list.split(',').includes(path.extname(name).slice(1)));
  const extensions = /\w/.test(name.replace(EXTENSION, '')) ? '*' : related && `{${related}}`;
  const matches = globMatcher(within, glob);
  const likenesses: (Likeness | false)[] = [
    { how: '', fits: (entry) => isExact(entry) && !entry.isIgnored() },
    { how: 'among what git ignores', fits: isExact },
    { how: 'with another spelling', fits: under(within, glob) },
    !!extensions && {
      how: 'with another extension',
      fits: under(within, `${glob.replace(EXTENSION, '')}.${extensions}`),
    },
    { how: 'as a folder', fits: ({ file, kind }) => kind === 'folder' && contains(within, file) && matches(file) },
    /\w/.test(name) && { how: 'in another folder', fits: under(top, name) },
  ];
  const wanted = likenesses.filter((one) => one !== false);
  return nearest(wanted, top, path.join(within, name), context);
}

async function holdsFile(within: string, fits: Likeness['fits'], { root, signal }: LookupContext): Promise<boolean> {
  if (statsOf(within)?.isFile()) return fits({ file: within, kind: 'file', isIgnored: () => false });
  for await (const entry of entriesBelow(within, { root, signal })) if (fits(entry) && !entry.isIgnored()) return true;
  return false;
}

/** Names the entries with the first likeness that any has. One without words ends the search. */
async function nearest(
  likenesses: readonly Likeness[],
  top: string,
  wanted: string,
  { root, state, policy, signal }: LookupContext,
): Promise<string> {
  let [best, found]: [number, WalkedEntry[]] = [likenesses.length, []];
  for await (const entry of entriesBelow(top, { root, signal, entersIgnored: true })) {
    const rank = likenesses.findIndex(({ fits }, at) => at <= best && fits(entry));
    if (rank < 0 || (rank === best && found.length >= MAX_CANDIDATES) || isReadDenied(policy, entry.file, top))
      continue;
    if (!likenesses[rank]?.how) return '';
    if (rank < best) [best, found] = [rank, []];
    found.push(entry);
  }
  const how = likenesses[best]?.how;
  if (!how) return '';
  const folders = new Set(wanted.split('/'));
  const shared = ({ file }: WalkedEntry): number => file.split('/').filter((part) => folders.has(part)).length;
  const kept = found.filter((entry) => !entry.isIgnored());
  const names = (kept.length > 0 ? kept : found)
    .toSorted((a, b) => shared(b) - shared(a))
    .map(({ file, kind }) => shortPath(state.cwd, file) + (kind === 'folder' ? '/' : ''));
  return ` Found ${how}: ${some(names)}.`;
}
