import path from 'node:path';
import { hasOption, type OptionSyntax, type ParsedArguments, readArguments } from './options';
import { type Assignment, knownPrefix, literal, literalValue, literalValues, setOf, type Word } from './script';

/** What a command runs in its turn. If it is `elsewhere`, it runs in another folder or at another time. */
type Wrapped =
  | {
      readonly kind: 'command';
      readonly words: readonly Word[];
      readonly assignments?: readonly Assignment[];
      readonly isTransparent?: boolean;
      readonly elsewhere?: boolean;
    }
  | { readonly kind: 'script'; readonly source: string; readonly elsewhere?: boolean }
  | { readonly kind: 'unknown' };

interface Wrapper extends OptionSyntax {
  /** How many operands come before the command. */
  readonly skips?: number;
  readonly takesAssignments?: boolean;
  readonly isTransparent?: boolean;
}

const UNKNOWN: readonly Wrapped[] = [{ kind: 'unknown' }];
const SHELLS = setOf('sh bash dash');
/** Their `-c` takes a language that is not quite bash. */
const OTHER_SHELLS = setOf('ash csh fish ksh tcsh zsh');
/** These run a command too, by rules of their own that are not modelled here. */
const OTHER_RUNNERS = setOf(`caffeinate chroot chrt fakeroot flock ltrace nsenter parallel pkexec prlimit runuser script
  setarch setpriv sg strace su systemd-run taskset unbuffer unshare watch`);
const SHELL_SETTINGS = setOf('errexit nounset pipefail xtrace');
const FIND_RUNNERS = setOf('-exec -execdir -ok -okdir');

const WRAPPERS = new Map<string, Wrapper>(
  Object.entries({
    builtin: { isTransparent: true },
    busybox: {},
    command: { flags: '-pvV', isTransparent: true },
    doas: { flags: '-n', values: '-u' },
    env: { flags: '-i0v --ignore-environment', values: '-uC --unset --chdir', takesAssignments: true },
    exec: { flags: '-cl', values: '-a' },
    ionice: { flags: '-t', values: '-cn' },
    nice: { flags: '-0123456789', values: '-n --adjustment', isTransparent: true },
    noglob: { isTransparent: true },
    nohup: { isTransparent: true },
    setsid: { flags: '-cfw --ctty --fork --wait' },
    stdbuf: { values: '-ioe --input --output --error', isTransparent: true },
    sudo: { flags: '-AbEHknPS --preserve-env', values: '-ugp --user --group', takesAssignments: true },
    time: { flags: '-p', takesAssignments: true, isTransparent: true },
    timeout: {
      flags: '-v --foreground --preserve-status --verbose',
      values: '-ks --kill-after --signal',
      skips: 1,
      isTransparent: true,
    },
  }),
);

export function unwrap([first, ...words]: readonly Word[]): readonly Wrapped[] {
  const name = literalValue(first) ?? '';
  const program = path.posix.basename(name);
  const wrapped = unwrapProgram(program, words);
  // `./timeout` may be anything, so it is no mere wrapper, though it may well run its arguments.
  return program === name ? wrapped : wrapped.map((inner) => ({ ...inner, isTransparent: false }));
}

function unwrapProgram(program: string, words: readonly Word[]): readonly Wrapped[] {
  const wrapper = WRAPPERS.get(program);
  if (wrapper) return prefixed(program, wrapper, words);
  if (SHELLS.has(program)) return shell(words);
  if (OTHER_SHELLS.has(program)) return [...shell(words), ...UNKNOWN];
  if (OTHER_RUNNERS.has(program)) return UNKNOWN;
  if (program === 'find') return find(words);
  if (program === 'xargs') return xargs(words);
  const operands = literalValue(words[0]) === '--' ? words.slice(1) : words;
  if (program === 'eval') return script(literalValues(operands)?.join(' '));
  if (program === 'trap') return trap(operands);
  return program === '.' || program === 'source' ? scriptFile(operands[0]) : [];
}

function prefixed(program: string, wrapper: Wrapper, words: readonly Word[]): readonly Wrapped[] {
  const { skips = 0, takesAssignments, isTransparent } = wrapper;
  const args = leadingOptions(words, wrapper);
  if (!args || !literalValues(args.operands.slice(0, skips))) return UNKNOWN;
  if (program === 'command' && hasOption(args, '-v', '-V')) return [];

  const rest = args.operands.slice(skips);
  const assignments = takesAssignments ? leadingAssignments(rest) : [];
  const inner = rest.slice(assignments.length);
  if (literalValue(inner[0])?.startsWith('-')) return UNKNOWN;
  const elsewhere = hasOption(args, '-C', '--chdir');
  return inner.length > 0 ? [{ kind: 'command', words: inner, assignments, isTransparent, elsewhere }] : [];
}

function leadingAssignments(words: readonly Word[]): Assignment[] {
  const assignments: Assignment[] = [];
  for (const word of words) {
    const [name = '', ...value] = literalValue(word)?.split('=') ?? [];
    if (value.length === 0) break;
    assignments.push({ name, value: literal(value.join('=')) });
  }
  return assignments;
}

function shell(words: readonly Word[]): readonly Wrapped[] {
  const args = leadingOptions(words, { flags: '-celnuvx --login --noprofile --norc --version', values: '-o' });
  // The shell takes the value of `-o` from the next word even in `-oc`, where getopt would take the `c`.
  if (!args || args.options.some(({ value }) => value !== undefined && !SHELL_SETTINGS.has(value))) return UNKNOWN;
  if (hasOption(args, '--version')) return [];
  const [operand] = args.operands;
  if (/^[-+]/.test(literalValue(operand) ?? '')) return UNKNOWN;
  return hasOption(args, '-c') ? script(literalValue(operand)) : scriptFile(operand);
}

function script(source: string | undefined, elsewhere = false): readonly Wrapped[] {
  return source === undefined ? UNKNOWN : [{ kind: 'script', source, elsewhere }];
}

/** A script on disk is a program like any other. One that arrives through a pipe is this command's own code. */
function scriptFile(word: Word | undefined): readonly Wrapped[] {
  const folders = literalValue(word)?.split('/');
  return !folders || folders.includes('dev') || folders.includes('proc') ? UNKNOWN : [];
}

function trap([action]: readonly Word[]): readonly Wrapped[] {
  return !action || ['-', '-l', '-p'].includes(action.source) ? [] : script(literalValue(action), true);
}

function find(words: readonly Word[]): readonly Wrapped[] {
  const mayBeRunner = (word: Word): boolean => word.kind !== 'literal' && /^(?:-|$)/.test(knownPrefix(word));
  const wrapped: Wrapped[] = words.some(mayBeRunner) ? [...UNKNOWN] : [];
  let open: { words: Word[]; elsewhere: boolean } | undefined;
  for (const word of words) {
    const value = literalValue(word) ?? '';
    if (FIND_RUNNERS.has(value)) {
      // The earlier one may have been only a value, as in `-name -exec`.
      if (open) wrapped.push(...UNKNOWN);
      open = { words: [], elsewhere: value.endsWith('dir') };
    } else if (open && (value === ';' || (value === '+' && open.words.at(-1)?.kind === 'computed'))) {
      if (open.words.length > 0) wrapped.push({ kind: 'command', ...open });
      open = undefined;
    } else {
      open?.words.push(filledIn(word, '{}'));
    }
  }
  return open ? [...wrapped, ...UNKNOWN] : wrapped;
}

function xargs(words: readonly Word[]): readonly Wrapped[] {
  const args = leadingOptions(words, {
    flags: '-0rtx --null --no-run-if-empty --verbose',
    values: '-adEILnPs --arg-file --delimiter --max-args --max-procs',
  });
  if (!args) return UNKNOWN;
  const given = args.operands.length > 0 ? args.operands : [literal('echo')];
  const placeholder = args.options.findLast(({ name }) => name === '-I')?.value;
  const filled = placeholder === undefined ? given : given.map((word) => filledIn(word, placeholder));
  // A later -L or -n cancels -I, and then the input is appended after all.
  const appends = placeholder === undefined || hasOption(args, '-L', '-n', '--max-args');
  const input: Word[] = appends ? [{ kind: 'computed', source: '', splits: true }] : [];
  return [{ kind: 'command', words: [...filled, ...input], isTransparent: args.options.length === 0 }];
}

function filledIn(word: Word, placeholder: string): Word {
  return literalValue(word)?.includes(placeholder) ? { kind: 'computed', source: word.source, splits: true } : word;
}

function leadingOptions(words: readonly Word[], syntax: OptionSyntax): ParsedArguments | undefined {
  return readArguments(words, { ...syntax, optionsFirst: true });
}
