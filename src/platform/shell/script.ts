import { plural } from '../../core/text';

/** What a Bash command would do, as plain data. It is complete only if there are no `ambiguities`. */
export interface ParsedScript {
  /** Every simple command, wherever it stands. A wrapper is followed by the commands that it runs. */
  readonly commands: readonly SimpleCommand[];
  readonly redirects: readonly Redirect[];
  readonly constructs: readonly Construct[];
  /** The variables that assignments and loops set for the rest of the script, not for one command. */
  readonly variables: readonly string[];
  readonly ambiguities: readonly Ambiguity[];
}

export interface SimpleCommand {
  readonly assignments: readonly Assignment[];
  /** The name, then the arguments. Never empty. */
  readonly words: readonly Word[];
  /** Whether it does nothing but run the command listed next, as `timeout 5 …` does and `sudo …` does not. */
  readonly isTransparent: boolean;
  readonly folders: Folders;
}

export interface Assignment {
  readonly name: string;
  readonly value: Word;
}

export interface Redirect {
  /** `descriptor` copies or closes one. `text` is a here-document, whose target is its delimiter, or a here-string. */
  readonly direction: 'read' | 'write' | 'descriptor' | 'text';
  readonly target: Word;
  readonly folders: Folders;
}

/** Each folder that may be the current one, absolute or relative to the starting one; undefined if it could be any. */
export type Folders = readonly string[] | undefined;

/** `source` is the word as written, and `value` is what remains after quote removal. */
export type Word =
  | { readonly kind: 'literal'; readonly source: string; readonly value: string }
  /** `prefix` is the part of `value` before the first wildcard. */
  | { readonly kind: 'glob'; readonly source: string; readonly value: string; readonly prefix: string }
  /**
   * If it `splits`, it may become any number of words. `sketch` is its likely value, with `~` for `$HOME` and `…` for
   * what is not known: ground for suspicion, never for trust.
   */
  | { readonly kind: 'computed'; readonly source: string; readonly splits: boolean; readonly sketch?: string };

/** Something the shell itself does, which neither a command nor a redirect shows. */
export type Construct = 'arithmetic' | 'assignment' | 'background' | 'function' | 'loop' | 'variable';

/** A reason why more may run than the script lists. */
export interface Ambiguity {
  readonly reason:
    | 'too-long'
    | 'too-intricate'
    | 'too-deep'
    | 'too-wrapped'
    | 'syntax-error'
    /** Bash may not read this text as the parser did. */
    | 'ambiguous-syntax'
    /** Which command runs is decided at run time, or by options that are not known here. */
    | 'computed-command'
    /** Bash will evaluate data as code, as it does with a variable in arithmetic. */
    | 'evaluated-data';
  /** The text in question. */
  readonly source: string;
}

export function literal(value: string): Word {
  return { kind: 'literal', source: value, value };
}

export function literalValue(word: Word | undefined): string | undefined {
  return word?.kind === 'literal' ? word.value : undefined;
}

/** The values of `words`, if every one is literal. */
export function literalValues(words: readonly Word[]): string[] | undefined {
  const values = words.map(literalValue);
  return values.every((value) => value !== undefined) ? values : undefined;
}

/** The start of a word's value that no expansion can change. */
export function knownPrefix(word: Word): string {
  return word.kind === 'computed' ? '' : word.kind === 'glob' ? word.prefix : word.value;
}

export function mayBeMany(word: Word): boolean {
  return word.kind === 'glob' || (word.kind === 'computed' && word.splits);
}

/** The words as they were written. */
export function commandText(words: readonly Word[]): string {
  return words.map(({ source }) => source).join(' ');
}

/** The names in a list that spaces and line breaks separate. */
export function setOf(list: string): ReadonlySet<string> {
  return new Set(list.split(/\s+/));
}

/** Where `cd` goes with these arguments, if they say. */
export function cdTarget(words: readonly Word[]): string | undefined {
  const [target, ...others] = literalValues(words) ?? [];
  return target && !target.startsWith('-') && others.length === 0 ? target : undefined;
}

/** Joins without resolving `..`, which only the file system can do where there are symbolic links. */
export function within(folder: string, target: string): string {
  if (folder === '.' || target.startsWith('/')) return target;
  if (target === '.') return folder;
  return folder.endsWith('/') ? folder + target : `${folder}/${target}`;
}

export const MAX_COMMAND_CHARS = 100_000;
/**
 * Recovering from a syntax error takes time and memory quadratic in the number of tokens. A step is a hundred parser
 * operations, so this admits a few thousand tokens and, unlike a deadline, gives the same answer on every machine.
 */
export const MAX_PARSER_STEPS = 200;
/** A backstop for malformed text on which each step rescans the whole input. Parsing blocks the event loop. */
export const MAX_PARSE_MS = 2_000;
/** Keeps the recursive walks within the stack. Each link of an `&&` chain is one level. */
export const MAX_TREE_DEPTH = 200;
/** How many wrappers, `eval`s and `sh -c`s may stand inside one another. */
export const MAX_WRAPPER_DEPTH = 8;

const PASSED: Partial<Record<Ambiguity['reason'], string>> = {
  'too-long': `is over ${plural(MAX_COMMAND_CHARS, 'character')} long`,
  'too-intricate': 'has more than the few thousand words and operators that are parsed',
  'too-deep': `is nested over ${MAX_TREE_DEPTH} levels deep`,
  'too-wrapped': `is inside over ${MAX_WRAPPER_DEPTH} wrappers`,
};

/** The limit behind a doubt, if there is one, in words that follow "it". */
export function limitPassed(reason: Ambiguity['reason']): string | undefined {
  return PASSED[reason];
}
