import { hasOption, HERE, type ParsedArguments, type PathReader, reader } from './options';
import { literal, literalValue, literalValues, within, type Word } from './script';

const DIFF_FLAGS = `-abCMpRsUuwz -0123456789 --abbrev --binary --check --color --color-words --compact-summary
  --diff-filter --exit-code --find-copies --find-renames --full-index --histogram --ignore-all-space
  --ignore-blank-lines --ignore-space-change --minimal --name-only --name-status --no-color --no-ext-diff --no-patch
  --no-prefix --no-renames --no-textconv --numstat --patch --patience --quiet --raw --relative --shortstat --stat
  --summary --unified --word-diff`;
const REVISION_FLAGS = `-i --abbrev-commit --all --branches --count --date-order --decorate --first-parent --follow
  --format --graph --left-right --merges --no-decorate --no-merges --oneline --parents --pretty --remotes --reverse
  --tags --topo-order`;
const REVISION_VALUES = '-n --after --author --before --committer --date --grep --max-count --since --skip --until';
const REF_FILTERS = '--contains --format --merged --no-contains --no-merged --points-at --sort';
const GLOBAL_VALUES = ['-c', '--attr-source', '--config-env', '--namespace', '--work-tree'];

const history = reader({ flags: `${DIFF_FLAGS} ${REVISION_FLAGS}`, values: `-GLS ${REVISION_VALUES}` });

const SUBCOMMANDS = new Map<string, PathReader>(
  Object.entries({
    blame: reader({ flags: '-eflnpstw --line-porcelain --porcelain', values: '-L --date' }),
    branch: reader({
      flags: '-arv --all --color --list --no-color --remotes --show-current --verbose',
      values: REF_FILTERS,
      paths: listing('--list'),
    }),
    'cat-file': reader({ flags: '-epst' }),
    describe: reader({ flags: '--abbrev --all --always --exact-match --long --tags', values: '--match' }),
    diff: reader({ flags: `${DIFF_FLAGS} --cached --merge-base --no-index --staged`, values: '-GS' }),
    grep: reader({
      flags:
        '-cEFhHiIlLnoPqvw --cached --count --files-with-matches --ignore-case --line-number --name-only --untracked',
      values: '-ABCe',
      paths: (args) => (hasOption(args, '-e') ? args.operands : args.operands.slice(1)),
    }),
    log: history,
    'ls-files': reader({
      flags: '-cdimostuz --cached --deleted --error-unmatch --exclude-standard --ignored --modified --others --stage',
    }),
    'ls-tree': reader({ flags: '-dlrtz --long --name-only' }),
    'merge-base': reader({ flags: '-a --all --is-ancestor' }),
    remote: reader({ flags: '-v --verbose', paths: listing() }),
    'rev-list': reader({ flags: REVISION_FLAGS, values: REVISION_VALUES }),
    'rev-parse': reader({
      flags: `-q --abbrev-ref --git-common-dir --git-dir --is-inside-work-tree --quiet --short --show-prefix
        --show-toplevel --symbolic-full-name --verify`,
    }),
    shortlog: reader({ flags: `-ens ${REVISION_FLAGS} --email --numbered --summary` }),
    show: history,
    'show-ref': reader({ flags: '-dq --head --heads --tags --verify' }),
    // It hands its operands to `git log`, where even one that followed `--` is an option again.
    stash: only('list', reader({ flags: `${DIFF_FLAGS} ${REVISION_FLAGS}`, paths: listing() })),
    status: reader({
      // The letters of `-uno` and `-uall` are here as flags.
      flags: '-bsvz -uno -all --branch --ignored --long --porcelain --short --untracked-files --verbose',
    }),
    tag: reader({ flags: '-l --list', values: REF_FILTERS, paths: listing('-l', '--list') }),
    worktree: only('list', reader({ flags: '-v --porcelain' })),
  }),
);

export function git(words: readonly Word[]): readonly Word[] | undefined {
  // These formats have gpg check a signature.
  if (words.some((word) => /%[-+ ]?G|%\(\*?signature/.test(literalValue(word) ?? ''))) return undefined;

  let folder = '.';
  const remaining = words.values();
  for (const word of remaining) {
    const name = literalValue(word) ?? '';
    if (name === '-C') {
      const target = literalValue(remaining.next().value);
      if (!target) return undefined;
      folder = within(folder, target);
    } else if (!['-P', '--no-pager', '--no-optional-locks'].includes(name)) {
      const paths = SUBCOMMANDS.get(name)?.([...remaining]);
      return paths && [HERE, ...paths].flatMap((path) => seenFrom(folder, path));
    }
  }
  return undefined;
}

/** The folder from which a git command looks for its repository. Undefined for another program, or if it names one. */
export function gitFolderOf([first, ...words]: readonly Word[]): string | undefined {
  if (literalValue(first)?.split('/').at(-1) !== 'git') return undefined;
  let folder = '.';
  const remaining = words.values();
  for (const word of remaining) {
    const name = literalValue(word) ?? '';
    if (name === '-C') folder = within(folder, literalValue(remaining.next().value) || '.');
    else if (/^--git-dir(=|$)/.test(name)) return undefined;
    else if (GLOBAL_VALUES.includes(name)) remaining.next();
    else if (!name.startsWith('-')) break;
  }
  return folder;
}

/** The shell expands a glob where it stands, and git then looks for the matches from its own folder. */
function seenFrom(folder: string, word: Word): Word[] {
  if (word.kind === 'literal') return [literal(within(folder, word.value))];
  if (word.kind === 'computed') return [word];
  return [word, { ...word, value: within(folder, word.value), prefix: within(folder, word.prefix) }];
}

/** An operand names something to create, unless one of `flags` makes it a pattern. */
function listing(...flags: string[]): (args: ParsedArguments) => Word[] | undefined {
  return (args) =>
    args.operands.length === 0 || (hasOption(args, ...flags) && literalValues(args.operands)) ? [] : undefined;
}

function only(action: string, read: PathReader): PathReader {
  return ([first, ...rest]) => (literalValue(first) === action ? read(rest) : undefined);
}
