import { type ParsedArguments, type OptionSyntax, readArguments } from './options';
import { literal, literalValue, type Word } from './script';

/** The words that name what a program reads, given its arguments. Undefined if it may do more than read. */
export type PathReader = (words: readonly Word[]) => readonly Word[] | undefined;

export interface ReaderSyntax extends OptionSyntax {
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
