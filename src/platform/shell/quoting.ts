// Follows bash's quoting just far enough to write a reference to a variable that stays one word. No value passes
// through here, so a misreading could split a word but never run one.

import { UserError } from '../../core/errors';
import { limitPassed, MAX_COMMAND_CHARS, MAX_TREE_DEPTH } from './script';

/** Stands where a placeholder stood. No script holds it. */
export const SLOT = '\0';

type QuotingContext = 'code' | 'backquotes' | 'double' | 'single' | 'ansi' | 'braces' | 'document' | 'arithmetic';

const HERE_DOCUMENT = /<<(-?)[ \t]*((?:'[^'\n]*'|"[^"\n]*"|\\.|[^\s;&|<>()'"\\])+)/y;
const COMMENT = /(?<=^|[\s;&|(])#.*/y;
/** The `)` after each pattern of a `case` closes nothing. Looking ahead first spares most places the look back. */
const CASE = /(?=case)(?<=(?:^|[\n;&|(){]|\b(?:then|do|else))\s*)case(?=\s)/y;
const LINE = /[^\n]*\n?/y;
const ESAC = /(?<=[\s;])esac\b/y;

/** `script` with each slot replaced by a reference to the next of `variables`. */
export function referTo(variables: readonly string[], script: string): string {
  if (script.length > MAX_COMMAND_CHARS) throw beyond('too-long');
  return new Scanner(script, [...variables], 0).read('code');
}

function beyond(limit: 'too-long' | 'too-deep'): UserError {
  return new UserError(`The command ${limitPassed(limit)}. Move it to a file that takes the values as arguments.`);
}

class Scanner {
  #at = 0;
  #documents: { stripsTabs: boolean; delimiter: string }[] = [];
  readonly #open: QuotingContext[] = [];

  constructor(
    private readonly source: string,
    private readonly variables: string[],
    /** How deep the source itself lies, if it is the body of a here-document. */
    private readonly depth: number,
  ) {}

  /** Reads up to and including `closer`, or else to the end. */
  read(context: QuotingContext, closer?: string | RegExp): string {
    if (this.depth + this.#open.length > MAX_TREE_DEPTH) throw beyond('too-deep');
    this.#open.push(context);
    let text = '';
    for (;;) {
      const closed = closer && this.#take(closer);
      if (closed || this.#at >= this.source.length) {
        if (closer && !closed) throw new UserError('A quote, a bracket or a `case` is never closed.');
        this.#open.pop();
        return text + (closed ?? '');
      }
      text += this.#slot(context) ?? this.#construct(context) ?? this.source[this.#at++];
    }
  }

  #slot(context: QuotingContext): string | undefined {
    const isLiteral = context === 'single' || context === 'ansi';
    // Left alone, the dollar of `${{price}}` would join the reference.
    const dollar = !isLiteral && this.#take(`$${SLOT}`) ? '\\$' : '';
    if (!dollar && !this.#take(SLOT)) return undefined;
    if (this.#open.includes('arithmetic')) {
      throw new UserError('A placeholder stands in arithmetic, where bash would run its value. Use `expr` or `test`.');
    }
    const reference = `\${${this.variables.shift()}}`;
    if (isLiteral) return `'"${reference}"${context === 'ansi' ? '$' : ''}'`;
    return dollar + (context === 'double' || context === 'document' ? reference : `"${reference}"`);
  }

  #construct(context: QuotingContext): string | undefined {
    if (context === 'single') return undefined;
    const escape = this.#take(/\\[^]|\$\$(?!\0)/y); // oxlint-disable-line no-control-regex
    if (escape || context === 'ansi') return escape;
    const expansion =
      this.#nested('$((', 'arithmetic', '))') ??
      this.#nested('$[', 'arithmetic', ']') ??
      this.#nested('$(', 'code', ')') ??
      this.#nested('${', 'braces', '}') ??
      this.#backquotes();
    if (expansion || context === 'double' || context === 'document') return expansion;
    if (context === 'arithmetic') return this.#nested('(', context, ')') ?? this.#nested('[', context, ']');
    if (context === 'braces') return this.#nested('"', 'double', '"') ?? this.#quotesInBraces();
    return (
      this.#nested('"', 'double', '"') ??
      this.#nested("'", 'single', "'") ??
      this.#nested("$'", 'ansi', "'") ??
      this.#nested('((', 'arithmetic', '))') ??
      this.#nested('(', 'code', ')') ??
      this.#nested(CASE, 'code', ESAC) ??
      this.#take(COMMENT)?.replaceAll(SLOT, () => `(${this.variables.shift()?.toLowerCase()})`) ??
      this.#take('<<<') ??
      this.#documentStart() ??
      this.#documentBodies()
    );
  }

  /** In `${a:-'b'}` they are quotes, and in `"${a:-'b'}"` they are text. */
  #quotesInBraces(): string | undefined {
    const outer = this.#open.findLast((context) => context !== 'braces');
    return outer === 'double' || outer === 'document' ? undefined : this.#nested("'", 'single', "'");
  }

  #backquotes(): string | undefined {
    const waiting = this.variables.length;
    const text = this.#nested('`', 'backquotes', '`');
    if (text?.includes('\\') && this.variables.length < waiting) {
      throw new UserError('A placeholder stands in backquotes that also hold a backslash. Use $(...) instead.');
    }
    return text;
  }

  #documentStart(): string | undefined {
    const text = this.#take(HERE_DOCUMENT);
    if (text?.includes(SLOT)) throw new UserError('A placeholder cannot be the delimiter of a here-document.');
    if (text) this.#documents.push({ stripsTabs: text[2] === '-', delimiter: text.replace(/^<<-?\s*/, '') });
    return text;
  }

  #documentBodies(): string | undefined {
    if (this.#documents.length === 0 || !this.#take('\n')) return undefined;
    let text = '\n';
    for (const { stripsTabs, delimiter } of this.#documents.splice(0)) {
      const word = delimiter.replace(/['"\\]/g, '');
      const { body, closing } = this.#linesUntil(word, stripsTabs);
      if (word !== delimiter && body.includes(SLOT)) {
        throw new UserError(`A placeholder cannot be filled in a quoted here-document. Write <<${word} instead.`);
      }
      const inner = new Scanner(body, this.variables, this.depth + this.#open.length);
      text += (body.includes(SLOT) ? inner.read('document') : body) + closing;
    }
    return text;
  }

  #linesUntil(word: string, stripsTabs: boolean): { body: string; closing: string } {
    let body = '';
    for (let line; (line = this.#take(LINE)); body += line) {
      if (line.replace(stripsTabs ? /^\t+|\n$/g : /\n$/, '') === word) return { body, closing: line };
    }
    return { body, closing: '' };
  }

  #nested(opener: string | RegExp, context: QuotingContext, closer: string | RegExp): string | undefined {
    const opened = this.#take(opener);
    return opened && opened + this.read(context, closer);
  }

  #take(token: string | RegExp): string | undefined {
    if (typeof token !== 'string') token.lastIndex = this.#at;
    const text = typeof token === 'string' ? token : token.exec(this.source)?.[0];
    if (!text || !this.source.startsWith(text, this.#at)) return undefined;
    this.#at += text.length;
    return text;
  }
}
