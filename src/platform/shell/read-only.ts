import { git } from './git';
import { hasOption, orHere, type ParsedArguments, type PathReader, reader } from './options';
import {
  cdTarget,
  knownPrefix,
  literal,
  literalValue,
  literalValues,
  mayBeMany,
  type Redirect,
  type ParsedScript,
  setOf,
  type SimpleCommand,
  within,
  type Word,
} from './script';

const NULL_DEVICE = '/dev/null';
/** Bash opens a socket for a redirect under these. */
const NETWORK_DEVICES = ['/dev/tcp/', '/dev/udp/'];
/** Of the other transparent wrappers, `nohup` may write a file and `xargs` takes its arguments from its input. */
const HARMLESS_WRAPPERS = setOf('builtin command nice stdbuf time timeout');

/** Defined only if the script provably writes nothing, runs no program of its own choosing and uses no network. */
export function proveReadOnly(script: ParsedScript): { paths: string[]; changesDirectory: boolean } | undefined {
  const { commands, redirects, constructs, ambiguities } = script;
  if (ambiguities.length > 0 || constructs.length > 0) return undefined;
  const paths = [...commands, ...redirects].map(pathsReadBy);
  if (!paths.every((list) => list !== undefined)) return undefined;
  const changesDirectory = commands.some(({ words }) => literalValue(words[0]) === 'cd');
  return { paths: [...new Set(paths.flat())], changesDirectory };
}

/**
 * All that one part of a script may read, absolute or relative to the starting folder, or undefined if it may do more.
 * A folder stands for everything under it. `..` is left as written, because what it means after a symbolic link is for
 * the file system to say.
 */
export function pathsReadBy(part: SimpleCommand | Redirect): string[] | undefined {
  const { folders } = part;
  const paths = ('words' in part ? readByCommand(part) : readByRedirect(part))?.map(fixedPathOf);
  if (!folders || !paths?.every((path) => path !== undefined)) return undefined;
  return paths.flatMap((path) => folders.map((folder) => within(folder, path))).filter((path) => path !== NULL_DEVICE);
}

function readByCommand({ assignments, words, isTransparent }: SimpleCommand): readonly Word[] | undefined {
  const name = literalValue(words[0]) ?? '';
  if (assignments.length > 0) return undefined;
  if (isTransparent) return HARMLESS_WRAPPERS.has(name) ? [] : undefined;
  return PROGRAMS.get(name)?.(words.slice(1));
}

function readByRedirect({ direction, target }: Redirect): readonly Word[] | undefined {
  if (direction === 'descriptor' || direction === 'text') return [];
  const path = literalValue(target);
  if (direction === 'write') return path === NULL_DEVICE ? [] : undefined;
  return path === undefined || NETWORK_DEVICES.some((device) => path.startsWith(device)) ? undefined : [target];
}

function fixedPathOf(word: Word): string | undefined {
  if (word.kind === 'literal') return word.value;
  if (word.kind === 'computed') return undefined;
  const fixed = word.prefix.lastIndexOf('/') + 1;
  // Before bash 5.2, `.*` matches `..`.
  const parts = word.value.slice(fixed).split('/');
  if (parts.some((part) => /^\.(?:\.?[*?[]|\.$)/.test(part))) return undefined;
  return fixed === 0 ? '.' : word.prefix.slice(0, fixed - 1) || '/';
}

const DIGITS = '-0123456789';
const NO_PATHS = (): Word[] => [];
const OR_HERE = ({ operands }: ParsedArguments): readonly Word[] => orHere(operands);
const checksum = reader({ flags: '-bt --tag' });
const grep = reader({
  flags: `-abcEFGhHiIlLnoPqrsvwxzZ ${DIGITS} --color --colour --count --extended-regexp --files-with-matches
    --files-without-match --fixed-strings --ignore-case --invert-match --line-buffered --line-number --no-filename
    --no-messages --null --only-matching --perl-regexp --quiet --recursive --with-filename --word-regexp --context`,
  values: `-ABCem --after-context --before-context --binary-files --exclude --exclude-dir --include --max-count
    --regexp`,
  files: '-f --file --exclude-from',
  isHarmless: true,
  paths: (args) => (hasOption(args, '-r', '--recursive') ? orHere(afterPattern(args)) : afterPattern(args)),
});

/**
 * The programs that can be proved to only read. Left out on purpose are the options that write, run a program, take
 * file names from a file, or follow symbolic links out of a folder.
 */
export const PROGRAMS = new Map<string, PathReader>(
  Object.entries({
    ':': anyText,
    '[': (words) => (literalValue(words.at(-1)) === ']' ? test(words.slice(0, -1)) : undefined),
    basename: reader({ flags: '-az', values: '-s', paths: NO_PATHS }),
    cat: reader({ flags: '-AbeEnstTuv --number --show-all', isHarmless: true }),
    cd: (words) => (cdTarget(words) === undefined ? undefined : words),
    cksum: reader({}),
    cmp: reader({ flags: '-bls --quiet --silent', values: '-n' }),
    column: reader({ flags: '-tx', values: '-cs' }),
    comm: reader({ flags: '-123' }),
    command: reader({ flags: '-vV', optionsFirst: true, paths: programNames }),
    cut: reader({ flags: '-nsz --complement', values: '-bcdf --characters --delimiter --fields --output-delimiter' }),
    date: reader({ flags: '-uR --utc --iso-8601', values: '--date', optionsFirst: true, paths: dateFormat }),
    diff: reader({
      flags: '-abBciNpqrsuwy --brief --color --ignore-all-space --new-file --recursive --side-by-side --unified',
      values: '-CUWx --exclude --label',
    }),
    dirname: reader({ flags: '-z', paths: NO_PATHS }),
    du: reader({
      flags: '-abchkmsx --apparent-size --human-readable --summarize --total',
      values: '-d --exclude --max-depth',
      isHarmless: true,
      paths: OR_HERE,
    }),
    echo: anyText,
    egrep: grep,
    false: anyText,
    fgrep: grep,
    file: reader({ flags: '-bhik --brief --mime --mime-encoding --mime-type' }),
    find,
    git,
    grep,
    head: reader({ flags: `-qvz ${DIGITS}`, values: '-cn --bytes --lines', isHarmless: true }),
    id: reader({ flags: '-gGnru', paths: NO_PATHS }),
    jq: reader({
      flags:
        '-acCejMnrRsS --compact-output --exit-status --null-input --raw-input --raw-output --slurp --sort-keys --tab',
      values: '--indent',
      paths: jqPaths,
    }),
    ls: reader({
      flags: `-1aAbBcCdfFgGhiklmnopqQrRsStuUvxX --all --almost-all --classify --color --directory --full-time
        --group-directories-first --human-readable --recursive --reverse`,
      values: '--ignore --sort --time --time-style',
      isHarmless: true,
      paths: OR_HERE,
    }),
    md5sum: checksum,
    nl: reader({ flags: '-p', values: '-binsvw' }),
    nproc: reader({ flags: '--all', paths: NO_PATHS }),
    od: reader({ flags: '-abcdovx', values: '-AjNt' }),
    paste: reader({ flags: '-s', values: '-d' }),
    printf,
    pwd: reader({ flags: '-LP', paths: NO_PATHS }),
    readlink: reader({ flags: '-efmn' }),
    realpath: reader({ flags: '-emqs', files: '--relative-to' }),
    rev: reader({}),
    rg: reader({
      flags: `-0abcFHiIlnNopPqsSuUvwx --case-sensitive --column --count --count-matches --files --files-with-matches
        --files-without-match --fixed-strings --heading --hidden --ignore-case --invert-match --json --line-number
        --multiline --no-filename --no-heading --no-ignore --no-line-number --no-messages --only-matching --pcre2
        --quiet --smart-case --stats --trim --type-list --vimgrep --with-filename --word-regexp`,
      values: `-ABCegmMrtT --after-context --before-context --color --context --glob --iglob --max-columns --max-count
        --max-depth --regexp --replace --sort --type --type-not`,
      files: '-f --file --ignore-file',
      paths: (args) => orHere(hasOption(args, '--files') ? args.operands : afterPattern(args)),
    }),
    sed: reader({ flags: '-nEr --quiet', optionsFirst: true, paths: sedPaths }),
    seq: reader({ flags: '-w', values: '-fs', paths: NO_PATHS }),
    sha1sum: checksum,
    sha256sum: checksum,
    sleep: reader({ paths: NO_PATHS }),
    sort: reader({
      flags: '-bcCdfghiMnrsuVz --human-numeric-sort --ignore-case --numeric-sort --reverse --stable --unique',
      values: '-kt --field-separator --key',
    }),
    stat: reader({ flags: '-fLt', values: '-c --format --printf', isHarmless: true }),
    tac: reader({}),
    tail: reader({ flags: `-qrvz ${DIGITS}`, values: '-cn --bytes --lines', isHarmless: true }),
    test,
    tr: reader({ flags: '-cCdst', optionsFirst: true, paths: NO_PATHS }),
    true: anyText,
    type: reader({ flags: '-apPt', optionsFirst: true, paths: programNames }),
    uname: reader({ flags: '-amnoprsv', paths: NO_PATHS }),
    uniq: reader({ flags: '-cdDiu --count --repeated --unique', values: '-fsw', optionsFirst: true, paths: inputOnly }),
    wc: reader({ flags: '-clLmw --bytes --chars --lines --words', isHarmless: true }),
    which: reader({ flags: '-a', paths: programNames }),
    whoami: reader({ paths: NO_PATHS }),
  } satisfies Record<string, PathReader>),
);

/** Text names no file, but a glob lists a folder, and so may whatever is split. */
function anyText(words: readonly Word[]): Word[] {
  return words.filter(mayBeMany);
}

/** Both `-v` and the conversion `%n` assign to a variable. */
function printf([format, ...rest]: readonly Word[]): Word[] | undefined {
  const text = literalValue(format);
  return text === undefined || /^-v|^--$|%[^%A-Za-z]*[hjlLtz]*n/.test(text) ? undefined : anyText(rest);
}

function programNames({ operands }: ParsedArguments): Word[] {
  return operands.filter((word) => literalValue(word)?.includes('/'));
}

/** Any other operand sets the clock. */
function dateFormat({ operands }: ParsedArguments): Word[] | undefined {
  return operands.every((word) => literalValue(word)?.startsWith('+')) ? [] : undefined;
}

/** A second operand would be written to. */
function inputOnly({ operands }: ParsedArguments): readonly Word[] | undefined {
  return operands.length <= 1 && literalValues(operands) ? operands : undefined;
}

function afterPattern(args: ParsedArguments): readonly Word[] {
  return hasOption(args, '-e', '-f', '--regexp', '--file') ? args.operands : args.operands.slice(1);
}

/** A filter must not load a module or read the environment. */
function jqPaths({ operands: [first, ...files] }: ParsedArguments): Word[] | undefined {
  const filter = literalValue(first);
  return filter === undefined || /(?<![.\w])(?:import|include|modulemeta|env|ENV)\b/.test(filter) ? undefined : files;
}

/** Brackets and backslashes are left out of patterns, since seds differ on where a pattern with them ends. */
const SED_ADDRESS = String.raw`(?:\d+|\$|/[^/\\[\n]*/)`;
const SED_PRINT = new RegExp(String.raw`^(?:${SED_ADDRESS}(?:,(?:${SED_ADDRESS}|\+\d+))?)?[pq=]$`);

/** GNU sed takes options after its script too. */
function sedPaths({ operands }: ParsedArguments): Word[] | undefined {
  const mayBeOption = (word: Word): boolean =>
    word.kind === 'glob' ? /^(?:-|$)/.test(word.prefix) : /^-./s.test(literalValue(word) ?? '');
  const commands = literalValue(operands[0])?.split(';');
  const onlyPrints = commands?.every((command) => SED_PRINT.test(command.trim()));
  return onlyPrints && !operands.some(mayBeOption) ? operands.slice(1) : undefined;
}

const FILE_TESTS = setOf('-a -b -c -d -e -f -g -G -h -k -L -N -O -p -r -s -S -u -w -x');
const FILE_COMPARISONS = setOf('-ef -nt -ot');

function test(words: readonly Word[]): Word[] | undefined {
  const values = literalValues(words);
  if (!values || values.includes('-v') || values.includes('-R')) return undefined;
  return words.filter((_, at) => {
    const [before = '', after = ''] = [values[at - 1], values[at + 1]];
    return FILE_TESTS.has(before) || FILE_COMPARISONS.has(before) || FILE_COMPARISONS.has(after);
  });
}

const FIND_FLAGS = setOf(`! ( ) -a -and -depth -empty -executable -false -ls -not -o -or -print -print0 -prune -quit
  -readable -true -writable -xdev`);
const FIND_VALUES =
  setOf(`-amin -atime -cmin -ctime -group -iname -ipath -iregex -links -maxdepth -mindepth -mmin -mtime
  -name -newermt -path -perm -printf -regex -regextype -size -type -user -wholename`);

function find(words: readonly Word[]): readonly Word[] | undefined {
  const count = words.findIndex((word) => !/^[^-!(),]/.test(knownPrefix(word)));
  const starts = count < 0 ? words : words.slice(0, count);
  const expression = literalValues(words.slice(starts.length))?.values();
  if (!expression) return undefined;

  const compared: Word[] = [];
  for (const primary of expression) {
    if (primary === '-newer') compared.push(literal(expression.next().value ?? '.'));
    else if (FIND_VALUES.has(primary)) expression.next();
    else if (!FIND_FLAGS.has(primary)) return undefined;
  }
  return [...orHere(starts), ...compared];
}
