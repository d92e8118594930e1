import { within } from './folders';
import { PROGRAMS } from './programs';
import { type SimpleCommand, type Folders, literalValue, type Redirect, type Script, type Word } from './script';

const NULL_DEVICE = '/dev/null';
/** Bash opens a socket for a redirect under these. */
const NETWORK_DEVICES = ['/dev/tcp/', '/dev/udp/'];
/** Of the other transparent wrappers, `nohup` may write a file and `xargs` takes its arguments from its input. */
const HARMLESS_WRAPPERS = new Set(['builtin', 'command', 'nice', 'stdbuf', 'time', 'timeout']);

export interface ReadOnlyProof {
  /**
   * All that may be read, absolute or relative to the starting folder. A folder stands for everything under it. `..`
   * is left as written, because what it means after a symbolic link is for the file system to say.
   */
  paths: string[];
  changesDirectory: boolean;
}

/** Defined only if the script provably writes nothing, runs no program of its own choosing and uses no network. */
export function proveReadOnly({ commands, redirects, constructs, doubts }: Script): ReadOnlyProof | undefined {
  if (doubts.length > 0 || constructs.length > 0) return undefined;
  const paths = flatten([
    ...commands.map((command) => locate(readByCommand(command), command.folders)),
    ...redirects.map((redirect) => locate(readByRedirect(redirect), redirect.folders)),
  ]);
  if (!paths) return undefined;
  return {
    paths: [...new Set(paths)].filter((path) => path !== NULL_DEVICE),
    changesDirectory: commands.some(({ words }) => literalValue(words[0]) === 'cd'),
  };
}

function readByCommand({
  assignments,
  words: [first, ...rest],
  isTransparent,
}: SimpleCommand): readonly Word[] | undefined {
  const name = literalValue(first) ?? '';
  if (assignments.length > 0) return undefined;
  if (isTransparent) return HARMLESS_WRAPPERS.has(name) ? [] : undefined;
  return PROGRAMS.get(name)?.(rest);
}

function readByRedirect({ direction, target }: Redirect): readonly Word[] | undefined {
  const path = literalValue(target);
  switch (direction) {
    case 'descriptor':
    case 'text':
      return [];
    case 'write':
      return path === NULL_DEVICE ? [] : undefined;
    case 'read':
      return path === undefined || NETWORK_DEVICES.some((device) => path.startsWith(device)) ? undefined : [target];
  }
}

function locate(words: readonly Word[] | undefined, folders: Folders): string[] | undefined {
  if (!words || !folders) return undefined;
  return flatten(
    words.map((word) => {
      const path = fixedPathOf(word);
      return path === undefined ? undefined : folders.map((folder) => within(folder, path));
    }),
  );
}

function fixedPathOf(word: Word): string | undefined {
  if (word.kind === 'literal') return word.value;
  if (word.kind === 'computed') return undefined;
  const fixed = word.prefix.lastIndexOf('/') + 1;
  // Before bash 5.2, `.*` matches `..`.
  const mayClimb = word.value
    .slice(fixed)
    .split('/')
    .some((part) => /^\.(?:\.?[*?[]|\.$)/.test(part));
  if (mayClimb) return undefined;
  return fixed === 0 ? '.' : word.prefix.slice(0, fixed - 1) || '/';
}

function flatten(lists: readonly (string[] | undefined)[]): string[] | undefined {
  return lists.every((list) => list !== undefined) ? lists.flat() : undefined;
}
