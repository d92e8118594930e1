/** What a Bash command would do, as plain data. It is complete only if there are no `doubts`. */
export interface Script {
  /** Every simple command, wherever it stands. A wrapper is followed by the commands that it runs. */
  readonly commands: readonly SimpleCommand[];
  readonly redirects: readonly Redirect[];
  readonly constructs: readonly Construct[];
  /** The variables that assignments and loops set for the rest of the script, not for one command. */
  readonly variables: readonly string[];
  readonly doubts: readonly Doubt[];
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
export interface Doubt {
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
