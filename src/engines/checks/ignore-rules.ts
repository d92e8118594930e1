import fs from 'node:fs/promises';
import path from 'node:path';
import { compileGlob } from '../../platform/files/compile-glob';
import { foldersDownTo } from '../../platform/files/paths';
import { withRegularFile } from '../../platform/files/regular-file';

/** Installing and testing make these, whether or not the project has got round to ignoring them. */
const BY_PRODUCTS = /^(\.git|node_modules|site-packages|__pycache__|\.(pytest|mypy|ruff)_cache|\.DS_Store)$/;
const GIT_SYNTAX = { dot: true, posix: true, nobrace: true, noextglob: true, nonegate: true };

export type IgnoreFiles = [folder: string, text: string][];

export interface Rule {
  readonly matches: (file: string, isFolder: boolean) => boolean;
  readonly isException: boolean;
}

/**
 * A workspace's .gitignore files, which can be saved and applied later. Git and ripgrep read them as they are now,
 * and by then the agent may have added a line that hides its own file.
 */
export class IgnoreRules {
  private readonly texts: Map<string, string>;

  /** Without `saved`, the files are read from the disk. */
  constructor(private readonly saved?: IgnoreFiles) {
    this.texts = new Map(saved);
  }

  get files(): IgnoreFiles {
    return [...this.texts];
  }

  async of(folder: string): Promise<Rule[]> {
    if (!this.saved && !this.texts.has(folder)) {
      const text = await withRegularFile(path.join(folder, '.gitignore'), (file) => file.readFile('utf8')).catch(
        () => '',
      );
      if (text) this.texts.set(folder, text);
    }
    return (this.texts.get(folder) ?? '').split('\n').flatMap((line) => ruleIn(folder, line.trim()) ?? []);
  }

  /** The rules of the folders above `folder`, as far up as its repository goes, or else as far as `root`. */
  async above(folder: string, root: string): Promise<Rule[]> {
    const folders = foldersDownTo(folder);
    const marks = await Promise.all(folders.map((one) => fs.stat(path.join(one, '.git')).catch(() => undefined)));
    // A repository that the agent makes inside the workspace must not cut off the workspace's rules.
    const top = folders.findLastIndex((one, i) => marks[i] && !one.startsWith(`${root}/`));
    const within = folders.slice(top >= 0 ? top : folders.indexOf(root), -1);
    return (await Promise.all(within.map((one) => this.of(one)))).flat();
  }
}

/** The last rule that matches decides. */
export function isIgnored(file: string, isFolder: boolean, rules: readonly Rule[]): boolean {
  const rule = rules.findLast(({ matches }) => matches(file, isFolder));
  return BY_PRODUCTS.test(path.basename(file)) || rule?.isException === false;
}

function ruleIn(folder: string, line: string): Rule | undefined {
  const [, bang, glob, slash] = /^(!?)(.*?)(\/?)$/.exec(line) ?? [];
  if (!glob || glob === '/' || line.startsWith('#')) return undefined;
  const isMatch = compileGlob(
    glob
      .replace(/^\//, '')
      .replace(/(?<!\\)[()|]/g, '\\$&')
      .replace(/\/\*\*$/, '/**/*'),
    GIT_SYNTAX,
  );
  const start = path.join(folder, '/').length;
  const nameOf = (file: string): string => (glob.includes('/') ? file.slice(start) : path.basename(file));
  return { isException: bang === '!', matches: (file, isFolder) => (isFolder || !slash) && isMatch(nameOf(file)) };
}
