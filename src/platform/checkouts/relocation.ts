// An install holds links and absolute paths into the folder that it was made in. These re-point them.
import fs from 'node:fs/promises';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { ignoring } from '../../core/errors';
import { escapeRegExp } from '../../core/text';
import { contains } from '../files/paths';

/** Older kernels cut a longer first line short. */
const MAX_SHEBANG_BYTES = 127;

const PATH_IN_COMMAND = /(?<![\w./}~-])((?:~|\$HOME|\$\{HOME\})?\/[\w@+./-]+)/;

// Only files that installers write: a library's own text may well hold "/app", which is also a checkout's usual name.
const WRITTEN_BY_INSTALLERS = [
  /(^|\/)\.bin\/[^/]+$/,
  /^(?!(.*\/)?(node_modules|site-packages)\/)(.*\/)?bin\/[^/]+$/,
  /\/site-packages\/([^/]+\.(pth|egg-link)|_[^/]*editable[^/]*\.py|[^/]+\/direct_url\.json)$/,
  /(^|\/)node_modules\/(\.modules\.yaml|\.pnpm-workspace-state[^/]*\.json)$/,
];

/** Whether this file of an install, named from the top of the checkout, may hold the checkout's path. */
export function mayHoldPaths(file: string): boolean {
  return WRITTEN_BY_INSTALLERS.some((pattern) => pattern.test(file));
}

/**
 * A shell command in which each path into `from` leads into `to` instead. `shouldMove` is asked about each, with the
 * part of it that follows `from`.
 */
export async function relocateCommand(
  command: string,
  { from, to, home }: { from: string; to: string; home?: string },
  shouldMove: (rest: string) => boolean = () => true,
): Promise<string> {
  const paths = new RegExp(`(?<![\\w./-])${escapeRegExp(from)}(/[\\w@+./-]*|(?![\\w.-]))`, 'g');
  const plain = await withPlainPaths(command, from, home);
  return plain.replace(paths, (whole, rest: string) => (shouldMove(rest) ? to + rest : whole));
}

/** A shell command in which each path that leads into `folder` by way of `~`, `$HOME` or a link starts with `folder`. */
export async function withPlainPaths(script: string, folder: string, home = '~'): Promise<string> {
  let result = '';
  for (const [at, part] of script.split(PATH_IN_COMMAND).entries())
    result += (at % 2 === 1 && (await plainPathOf(part, folder, home))) || part;
  return result;
}

async function plainPathOf(word: string, folder: string, home: string): Promise<string | undefined> {
  const [first, ...names] = word.split('/');
  for (let count = 1; count <= names.length; count += 1) {
    const real = await realPathOf(path.join(first ? home : '/', ...names.slice(0, count)));
    // Where the home itself is in the folder, a path from there is more likely a tool's than the code's.
    if (real && contains(folder, real) && !contains(folder, home))
      return /[^\w@+./-]/.test(real) ? undefined : [real, ...names.slice(count)].join('/');
  }
  return undefined;
}

/** Undefined if the path leads nowhere. */
export function realPathOf(file: string): Promise<string | undefined> {
  return fs.realpath(file).catch(ignoring('ENOENT', 'ENOTDIR', 'ELOOP', 'EACCES', 'ENAMETOOLONG'));
}

export type FolderMoves = Readonly<Record<string, string>>;

/** Translates paths under one folder into the same paths under another. */
export class Relocation {
  private readonly pattern: RegExp;

  private constructor(private readonly moves: ReadonlyMap<string, string>) {
    const folders = [...moves.keys()].sort((a, b) => b.length - a.length);
    const escaped = folders.map(escapeRegExp);
    this.pattern = new RegExp(`(?<![\\w.~-])(${escaped.join('|')})(?=$|[/:;,"'\\s\\\\])([^:;,"'\\s]*)`, 'g');
  }

  /** An entry that is a link is also known by where it leads. `also` has further folders, with their copies. */
  static async of(
    from: string,
    to: string,
    entries: readonly string[] = [],
    also: FolderMoves = {},
  ): Promise<Relocation> {
    const moves = new Map([[from, to]]);
    const realFrom = await fs.realpath(from);
    moves.set(realFrom, to);
    for (const entry of entries) {
      const real = await realPathOf(path.join(from, entry));
      if (real && real !== path.join(realFrom, entry)) moves.set(real, path.join(to, entry));
    }
    for (const [old, moved] of Array.from(moves)) moves.set(pathToFileURL(old).href, pathToFileURL(moved).href);
    // The copy may lie inside the original.
    return new Relocation(new Map([...moves.set(to, to), ...Object.entries(also)]));
  }

  /** Undefined for a path that is elsewhere. */
  path(file: string): string | undefined {
    const [nearest] = [...this.moves].filter(([old]) => contains(old, file)).sort(([a], [b]) => b.length - a.length);
    return nearest && nearest[1] + file.slice(nearest[0].length);
  }

  /** `shouldMove` is asked about each path in the text, with what it would become. */
  text(text: string, shouldMove: (old: string, moved: string) => boolean = () => true): string {
    return text.replace(this.pattern, (old, folder: string, rest: string) => {
      const moved = `${this.moves.get(folder)}${rest}`;
      return shouldMove(old, moved) ? moved : old;
    });
  }

  /** Undefined if the file needs no change. */
  content(bytes: Buffer): string | undefined {
    if (bytes.includes(0)) return undefined;
    const text = bytes.toString();
    const moved = this.text(text);
    if (moved === text) return undefined;
    const python = /^#!(\/\S*\/(?:python|pypy)[^\s/]*)(.*)\n/.exec(text);
    const interpreter = python?.[1] && this.path(python[1]);
    if (!interpreter || (!/\s/.test(interpreter) && Buffer.byteLength(interpreter) + 2 <= MAX_SHEBANG_BYTES))
      return moved;
    // As pip does it: to sh this is a command, and to Python a string.
    const header = `#!/bin/sh\n'''exec' "${interpreter}"${python[2]} "$0" "$@"\n' '''`;
    return header + moved.slice(moved.indexOf('\n'));
  }

  /** What a link at `copy` must hold to stand for the link at `original`. Within the copy it is relative. */
  async link(original: string, copy: string): Promise<string> {
    const written = await fs.readlink(original);
    const target = path.resolve(path.dirname(original), written);
    // `npm link` leads out to the global folder, and from there back in.
    const moved = this.path(target) ?? this.path((await realPathOf(original)) ?? target);
    if (!moved) return path.isAbsolute(written) ? written : target;
    const isRight = !path.isAbsolute(written) && path.resolve(path.dirname(copy), written) === moved;
    return isRight ? written : path.relative(path.dirname(copy), moved) || '.';
  }
}
