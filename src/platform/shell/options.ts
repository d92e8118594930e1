import { knownPrefix, literal, literalValue, type Word } from './script';

/** The options that a program is known to take. Each list reads like `-abc --long`, which names four. */
export interface OptionSyntax {
  /** These take no value, or one that must be attached, as in `--color=never`. */
  readonly flags?: string;
  /** These take text. */
  readonly values?: string;
  /** These take a path. */
  readonly files?: string;
  /** Whether the first operand ends the options. */
  readonly optionsFirst?: boolean;
}

interface Option {
  readonly name: string;
  readonly kind: 'flag' | 'value' | 'file';
  readonly value?: string;
  readonly followsOperand: boolean;
}

export interface ParsedArguments {
  readonly options: readonly Option[];
  readonly operands: readonly Word[];
  /** Whether some operand is not literal and stands where it could turn out to be an option. */
  readonly mayHideOptions: boolean;
}

/** Splits `words` as getopt would. Undefined if an option is not in `syntax`; abbreviations never are. */
export function readArguments(words: readonly Word[], syntax: OptionSyntax): ParsedArguments | undefined {
  const options: Option[] = [];
  const operands: Word[] = [];
  let mayHideOptions = false;
  let optionsEnded = false;

  const remaining = words.values();
  for (const word of remaining) {
    const known = knownPrefix(word);
    if (optionsEnded || !known.startsWith('-') || literalValue(word) === '-') {
      operands.push(word);
      mayHideOptions ||= !optionsEnded && word.kind !== 'literal' && known === '';
      optionsEnded ||= syntax.optionsFirst === true;
    } else if (literalValue(word) === '--') {
      optionsEnded = true;
    } else {
      const found = known.startsWith('--') ? longOption(known, syntax) : shortOptions(known, syntax);
      if (!found || (word.kind === 'glob' && !isValuePattern(found))) return undefined;
      for (const option of found) {
        const next = option.kind !== 'flag' && option.value === undefined ? remaining.next().value : undefined;
        if (next && !isPlainValue(next)) return undefined;
        options.push({ ...option, value: option.value ?? literalValue(next), followsOperand: operands.length > 0 });
      }
    }
  }
  return { options, operands, mayHideOptions };
}

export function hasOption({ options }: ParsedArguments, ...names: string[]): boolean {
  return options.some(({ name }) => names.includes(name));
}

type Spelled = Omit<Option, 'followsOperand'>;

function longOption(text: string, syntax: OptionSyntax): Spelled[] | undefined {
  const [name = '', ...value] = text.split('=');
  const kind = kindOf(name, syntax);
  return kind && [{ name, kind, value: value.length > 0 ? value.join('=') : undefined }];
}

function shortOptions(text: string, syntax: OptionSyntax): Spelled[] | undefined {
  const found: Spelled[] = [];
  for (let at = 1; at < text.length; at++) {
    const name = `-${text.charAt(at)}`;
    const kind = kindOf(name, syntax);
    if (!kind) return undefined;
    if (kind !== 'flag') return [...found, { name, kind, value: text.slice(at + 1) || undefined }];
    found.push({ name, kind });
  }
  return found;
}

function kindOf(name: string, { flags, values, files }: OptionSyntax): Option['kind'] | undefined {
  const names = (entry: string): boolean =>
    entry.startsWith('--') ? entry === name : name.length === 2 && entry.includes(name.charAt(1), 1);
  const isIn = (list = ''): boolean => list.split(/\s+/).some(names);
  if (name === '--') return undefined;
  if (isIn(files)) return 'file';
  if (isIn(values)) return 'value';
  return isIn(flags) ? 'flag' : undefined;
}

/** Whatever `--include=*.ts` expands to is the same option again. */
function isValuePattern([option]: readonly Spelled[]): boolean {
  return option?.kind === 'value' && option.name.startsWith('--') && option.value !== undefined;
}

/** Versions of a program differ on which options take a value, so one that could pass for an option is refused. */
function isPlainValue(word: Word): boolean {
  return word.kind === 'literal' && !/^-\D/.test(word.value);
}

/** The words that name what a program reads, given its arguments. Undefined if it may do more than read. */
export type PathReader = (words: readonly Word[]) => readonly Word[] | undefined;

interface ReaderSyntax extends OptionSyntax {
  /** Whether even the unlisted options neither write nor run anything, so that a glob may expand to one. */
  readonly isHarmless?: boolean;
  /** Which operands are paths, or undefined to refuse. By default, all are. */
  readonly paths?: (args: ParsedArguments) => readonly Word[] | undefined;
}

export const HERE = literal('.');

/** The reader for a program that takes ordinary options. Any option that `syntax` leaves out is refused. */
export function reader(syntax: ReaderSyntax): PathReader {
  return (words) => {
    const args = readArguments(words, syntax);
    if (!args || (args.mayHideOptions && !syntax.isHarmless)) return undefined;
    const paths = syntax.paths ? syntax.paths(args) : args.operands;
    if (!paths || mayBecomePaths(args, paths).some(leavesFolder)) return undefined;
    const files = args.options.flatMap(({ kind, value }) => (kind === 'file' && value ? literal(value) : []));
    // A glob that is taken as text spills its further matches into the paths.
    const globs = args.operands.filter((word) => word.kind !== 'literal');
    return [...files, ...paths, ...globs];
  };
}

export function orHere(paths: readonly Word[]): readonly Word[] {
  return paths.length > 0 ? paths : [HERE];
}

/** BSD programs take all that follows an operand as files, and a glob that expands to `-e` makes a pattern one. */
function mayBecomePaths({ options, operands, mayHideOptions }: ParsedArguments, paths: readonly Word[]): string[] {
  const lateValues = options.filter(({ kind, followsOperand }) => kind === 'value' && followsOperand);
  const [first] = operands;
  const pattern = mayHideOptions && first !== paths[0] ? literalValue(first) : undefined;
  return [...lateValues.map(({ value }) => value), pattern].filter((text) => text !== undefined);
}

function leavesFolder(text: string): boolean {
  return text.startsWith('/') || text.split('/').includes('..');
}
