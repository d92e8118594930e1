// Every command gets a shell of its own. These carry what one exported to the next.
import { isDeepStrictEqual } from 'node:util';
import { tryOrUndefined } from '../../core/errors';
import { shellQuoted } from '../../core/text';
import { TAG_VARIABLE } from '../processes/process-table';
import type { StartingVariables } from '../sandbox/sandbox';
import { Cipher, ENCRYPTION_KEY } from '../store/cipher';

/** Linux starts no program with a longer variable. */
const MAX_CARRIED_BYTES = 128 * 1024;
const NAME = /^[A-Za-z_]\w*$/;
/** Each shell has its own, or they change what a command line means, and so would void what was proved of it. */
const SHELLS_OWN = new RegExp(
  `^(?:${`_ __script __prelude __failed __path BASH BASH_\\w+ BASHOPTS BASHPID CDPATH EXECIGNORE FUNCNEST GLOBIGNORE HISTCMD IFS LINENO
    MAILCHECK OLDPWD OPTERR OPTIND POSIXLY_CORRECT PPID PROMPT_COMMAND PS\\d PWD S?RANDOM SECONDS SHELLOPTS SHLVL TMOUT E?UID
    ${TAG_VARIABLE}`.replace(/\s+/g, '|')})$`,
);
/** Nobody counts on the others to last. */
const WORTH_A_NOTE = /^(?:BASH_ENV|CDPATH|GLOBIGNORE|IFS|POSIXLY_CORRECT)$/;

/** How a shell's exported variables differ from those that it started with. One that was unset is null. */
export type ShellVariables = Readonly<Record<string, string | null>>;

export interface CarriedVariables {
  readonly exported: ShellVariables;
  /** The shell expands these, and programs do not get them. */
  readonly unexported?: ShellVariables;
  /** These programs are looked for on the session's own PATH, and get that one. */
  readonly pinned?: readonly string[];
  /** Asks for the variables that the command leaves, encrypted with this, since any of them may be a secret. */
  readonly sealingKey?: string;
}

export interface LeftVariables {
  /** All the changes so far. Left out if the command made none. */
  readonly sealed?: string;
  /** What it changed, and later commands will not get. */
  readonly dropped?: readonly string[];
}

/** Shell code that writes `NAME=value` and a NUL for each exported variable, in one go. */
export const PRINT_VARIABLES = `IFS=$'\\n'; __all=(); for __name in $(builtin compgen -e); do __all+=("$__name=\${!__name}"); done; builtin printf '%s\\0' "\${__all[@]}"`;

export function valuesOf(carried: CarriedVariables | undefined): Record<string, string> {
  const all = Object.entries({ ...carried?.exported, ...carried?.unexported });
  return Object.fromEntries(all.filter((pair): pair is [string, string] => pair[1] !== null));
}

/** Shell code that runs before the script. So it affects neither the sandbox's programs nor which bash is started. */
export function preludeOf(carried: CarriedVariables, { own }: StartingVariables): string {
  const { exported, unexported = {}, pinned = [] } = carried;
  const setting = (variables: ShellVariables, declaration: string): string[] =>
    Object.entries(variables)
      .filter(([name]) => isCarried(name, own))
      .map(([name, value]) => (value === null ? `unset -v ${name}` : `${declaration} ${name}=${shellQuoted(value)}`));
  // What `which` is asked about is the PATH that other commands get.
  const pins = pinned.map((name) =>
    name === 'which'
      ? 'which() { "$(PATH=$__path type -P which || echo /usr/bin/which)" "$@"; }'
      : `${name}() { PATH=$__path command ${name} "$@"; }`,
  );
  return [
    ...(pins.length > 0 ? ['readonly __path=$PATH', ...pins] : []),
    ...setting(exported, 'export'),
    ...setting(unexported, 'declare +x'),
  ].join('\n');
}

/** From what `PRINT_VARIABLES` wrote. The script could have written that itself, so nothing in it is taken on trust. */
export function variablesLeft(
  entries: readonly string[],
  { exported, sealingKey }: CarriedVariables,
  { env, own }: StartingVariables,
): LeftVariables {
  const pairs = entries.map((entry) => /^(\w+)=(.*)$/s.exec(entry) ?? []);
  const left = new Map(pairs.flatMap(([, name, value = '']) => (name ? [[name, value] as const] : [])));
  if (sealingKey === undefined || left.size === 0) return {};
  const first = new Map(Object.entries(env));
  const changed = [...new Set([...first.keys(), ...left.keys()])]
    .filter((name) => NAME.test(name) && left.get(name) !== first.get(name))
    .map((name) => [name, left.get(name) ?? null] as const);

  const dropped = changed
    .map(([name]) => name)
    .filter((name) => WORTH_A_NOTE.test(name) || belongsToSandbox(name, own));
  const kept: (readonly [string, string | null])[] = [];
  let room = MAX_CARRIED_BYTES;
  const sizeOf = (pair: (typeof kept)[number]): number => Buffer.byteLength(pair.join('=')) + 1;
  for (const pair of changed.filter(([name]) => isCarried(name, own)).sort((a, b) => sizeOf(a) - sizeOf(b))) {
    if ((room -= sizeOf(pair)) >= 0) kept.push(pair);
    else dropped.push(pair[0]);
  }
  const variables = Object.fromEntries(kept);
  return {
    ...(!isDeepStrictEqual(variables, { ...exported }) && { sealed: seal(variables, sealingKey) }),
    ...(dropped.length > 0 && { dropped }),
  };
}

function isCarried(name: string, own: readonly string[]): boolean {
  return NAME.test(name) && !SHELLS_OWN.test(name) && !belongsToSandbox(name, own);
}

/** It only adds to PATH. */
function belongsToSandbox(name: string, own: readonly string[]): boolean {
  return name !== 'PATH' && own.includes(name);
}

function seal(variables: ShellVariables, key: string): string | undefined {
  return cipherOf(key)
    ?.seal(Buffer.from(JSON.stringify(variables)))
    .toString('base64');
}

/** Undefined if they were sealed with another key, as on another host. */
export function unsealVariables(sealed: string, key: string): ShellVariables | undefined {
  return tryOrUndefined(() => JSON.parse(String(cipherOf(key)?.open(Buffer.from(sealed, 'base64')))) as ShellVariables);
}

const cipherOf = (key: string): Cipher | undefined => Cipher.from({ [ENCRYPTION_KEY]: key });
