// What ripgrep does not list: symbolic links, folders, and the files that git ignores.
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { foldersDownTo } from './paths';
import { withRegularFile } from './regular-file';

/** The .gitignore files that apply in a folder, innermost first. */
export type IgnoreRules = readonly { readonly base: string; readonly rules: Ignore }[];

export interface IgnoreSource {
  readonly root: string;
  readonly gitignoreOf: (folder: string) => Promise<string | undefined>;
}

/** As far up as the folder's repository goes, or else as far as the root. */
export async function rulesAbove(folder: string, source: IgnoreSource): Promise<IgnoreRules> {
  const folders = foldersDownTo(folder);
  // A repository that the agent makes inside the workspace must not cut off the workspace's rules.
  const top = folders.findLastIndex((one) => !one.startsWith(`${source.root}/`) && existsSync(path.join(one, '.git')));
  let rules: IgnoreRules = [];
  for (const one of folders.slice(top >= 0 ? top : folders.indexOf(source.root), -1))
    rules = await rulesIn(one, rules, source);
  return rules;
}

/** A folder that is entered was named outright or brought back by an inner file, so no outer file may ignore it whole. */
export async function rulesIn(folder: string, outer: IgnoreRules, { gitignoreOf }: IgnoreSource): Promise<IgnoreRules> {
  const empty = (): Ignore => ignore({ ignorecase: false, allowRelativePaths: true });
  const inherited = outer.map(({ base, rules }) => {
    const thisDeep = path.relative(base, folder).replace(/[^/]+/g, '*');
    return { base, rules: empty().add([rules, `!/${thisDeep}/`]) };
  });
  const text = await gitignoreOf(folder);
  return text ? [{ base: folder, rules: empty().add(text) }, ...inherited] : inherited;
}

export function isIgnored(file: string, isFolder: boolean, all: IgnoreRules): boolean {
  for (const { base, rules } of all) {
    const { ignored, unignored } = rules.test(path.relative(base, file) + (isFolder ? '/' : ''));
    if (ignored || unignored) return ignored;
  }
  return false;
}

export function readGitignore(folder: string): Promise<string> {
  return withRegularFile(path.join(folder, '.gitignore'), (file) => file.readFile('utf8')).catch(() => '');
}

/** Keeps a walk short when it starts in a whole home folder. */
const MAX_FOLDERS = 20_000;
const MAX_IGNORED_FOLDERS = 1000;
const FOLDERS_AT_ONCE = 32;
const NOT_ENTERED = /\/(\.git|node_modules)$/;

export interface WalkedEntry {
  readonly file: string;
  readonly kind: 'file' | 'folder' | 'link';
  /** A function, since few entries are asked about and each rule is a regular expression. */
  readonly isIgnored: () => boolean;
}

interface WalkOptions {
  /** The workspace. */
  readonly root: string;
  readonly signal: AbortSignal;
  /** The nearest of the ignored folders are walked too, after all the others. */
  readonly entersIgnored?: boolean;
}

/** What is under `top`, shallowest first. No link is followed. */
export async function* entriesBelow(top: string, options: WalkOptions): AsyncGenerator<WalkedEntry> {
  const { root, signal, entersIgnored } = options;
  type Pending = { folder: string; outer: IgnoreRules | 'ignored' };
  const outer = await rulesAbove(top, { root, gitignoreOf: readGitignore });
  const [kept, ignored]: [Pending[], Pending[]] = [[{ folder: top, outer }], []];

  async function list({ folder, outer: above }: Pending): Promise<{ entry: WalkedEntry; outer: Pending['outer'] }[]> {
    const found = await fs.readdir(folder, { withFileTypes: true }).catch(() => []);
    const gitignoreOf = async (): Promise<string> =>
      found.some(({ name }) => name === '.gitignore') ? readGitignore(folder) : '';
    const rules = above === 'ignored' ? above : await rulesIn(folder, above, { root, gitignoreOf });
    return found.map((one) => {
      const file = path.join(folder, one.name);
      const kind = one.isDirectory() ? 'folder' : one.isSymbolicLink() ? 'link' : 'file';
      const isLeftOut = (): boolean => rules === 'ignored' || isIgnored(file, kind === 'folder', rules);
      return { entry: { file, kind, isIgnored: isLeftOut }, outer: rules };
    });
  }

  for (const ahead of entersIgnored ? [kept, ignored] : [kept]) {
    for (let room = ahead === kept ? MAX_FOLDERS : MAX_IGNORED_FOLDERS; ahead.length > 0 && room > 0;) {
      signal.throwIfAborted();
      const listings = await Promise.all(ahead.splice(0, FOLDERS_AT_ONCE).map(list));
      room -= listings.length;
      for (const { entry, outer: rules } of listings.flat()) {
        yield entry;
        if (entry.kind !== 'folder' || NOT_ENTERED.test(entry.file)) continue;
        if (entry.isIgnored()) ignored.push({ folder: entry.file, outer: 'ignored' });
        else kept.push({ folder: entry.file, outer: rules });
      }
    }
  }
}
