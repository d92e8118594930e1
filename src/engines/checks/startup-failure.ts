import path from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { escapeRegExp, oneLine } from '../../core/text';
import { withoutWithheldNote } from '../../platform/secrets/variables';
import type { CheckRun } from './verdict';

const MAX_CAUSE_CHARS = 300;
/** How a shell ends when it cannot execute a program, or cannot find it. */
const CANNOT_EXECUTE = [126, 127];
/** The command is given to `eval`, so an error in a script that it calls reads differently. */
const SYNTAX_ERROR = /^bash: eval: line \d+: ((?:syntax error|unexpected EOF).*)/m;

/** For each kind of thing that can be missing, the file by which the work could make one, if there is such a file. */
const MADE_IN = {
  program: (name: string) => (name.includes('/') ? path.normalize(name) : undefined),
  file: (name: string) => path.normalize(name),
  module: (name: string) => `${name.replaceAll('.', '/')}.py`,
  script: () => 'package.json',
  target: () => 'Makefile',
};
type MissingKind = keyof typeof MADE_IN;

/** What shells, runners and interpreters say when the thing that they were told to run is not there. */
const MISSING: readonly (readonly [MissingKind, RegExp])[] = [
  ['program', /^\S+: (?:(?:line )?\d+: )?(\S+): (?:command )?not found$/gm],
  ['program', /^bash: line \d+: (\S*\/\S+): No such file or directory$/gm],
  ['file', /^bash: line \d+: (\S*\/\S+): Permission denied$/gm],
  ['file', /^(?:\S*\/)?(?:ba|da|z)?sh: (?:0: (?:cannot open|Can't open) )?([^\s:]+)(?:: No such file.*|$)/gm],
  ['file', /^Error: Cannot find module '(\/[^']+)'\n(?: +at .*\n)+.*MODULE_NOT_FOUND.*\n +requireStack: \[\]/gm],
  ['file', /^Could not find '([^']+)'$/gm],
  ['file', /^\S*python[\d.]*: can't open file '([^']+)'/gm],
  ['file', /^ERROR: file or directory not found: ([^\s:]+)/gm],
  ['file', /^npm (?:error|ERR!) enoent .*open '([^']*package\.json)'/gm],
  ['module', /^\S*python[\d.]*: No module named '?([\w.]+)/gm],
  ['script', /^(?:npm (?:error|ERR!)|\W*ERR_PNPM_NO_SCRIPT\W*) ?[Mm]issing script: "?([^\s"]+)/gm],
  ['script', /^(?:error|\W*ERR_PNPM_RECURSIVE_EXEC_FIRST_FAIL\W*) ?Command "([^"]+)" not found/gm],
  ['script', /^Usage Error: Couldn't find a script named "([^"]+)"/gm],
  ['target', /^g?make: \*\*\* No rule to make target [`']([^']+)'\. +Stop/gm],
];

export interface CheckContext {
  /** The check's command. */
  readonly script: string;
  /** The prompt. */
  readonly task: string;
  readonly cwd: string;
  mayEdit(file: string): boolean;
}

interface StartupFailure {
  /** Follows the check's name in a sentence. */
  readonly why: string;
  /** The command's own text is at fault: its syntax, or a program that it names. */
  readonly isInCommand: boolean;
}

/** Why a check that ran before any work can never pass, if that is so. */
export function startupFailureOf(run: CheckRun, context: CheckContext): StartupFailure | undefined {
  const { failure, code = 0, tests } = run;
  const log = withoutWithheldNote(stripVTControlCharacters(run.log));
  if (failure?.startsWith('could not be started')) return { why: failure, isInCommand: false };
  const syntax = failure && SYNTAX_ERROR.exec(log)?.[1];
  if (syntax) return { why: `is not valid shell: ${oneLine(syntax, MAX_CAUSE_CHARS)}`, isInCommand: true };

  const missing = MISSING.flatMap(([kind, pattern]) =>
    [...log.matchAll(pattern)].map(([, written = '']) => {
      const name =
        path.isAbsolute(written) && !context.script.includes(written) ? path.relative(context.cwd, written) : written;
      return { kind, name, isNamed: mentions(context.script, name) };
    }),
  );
  const hasNoTests = !tests?.length;
  const cause = missing.find(({ kind, name, isNamed }) => {
    if (isMeantToBeMade(kind, name, context)) return false;
    if (isNamed) return failure !== undefined || !hasFallback(context.script, name);
    // Tests print such words too, and a script may try a program that it can do without.
    if (kind === 'program') return CANNOT_EXECUTE.includes(code);
    return failure !== undefined && hasNoTests && kind !== 'target';
  });
  if (cause) {
    const { kind, name, isNamed } = cause;
    const isDenied = log.includes(`${name}: Permission denied`);
    const why = `cannot run: the ${kind} ${oneLine(name, MAX_CAUSE_CHARS)} ${isDenied ? 'is not executable' : 'was not found'}`;
    return { why, isInCommand: kind === 'program' && isNamed };
  }
  if (missing.length > 0 || !hasNoTests || !CANNOT_EXECUTE.includes(code)) return undefined;
  const lastLine = oneLine(log.trimEnd().split('\n').at(-1) ?? '', MAX_CAUSE_CHARS);
  return { why: `cannot run: it ${failure}${lastLine && ` (${lastLine})`}`, isInCommand: false };
}

function isMeantToBeMade(kind: MissingKind, name: string, context: CheckContext): boolean {
  if (mentions(context.task, name) || mentions(context.task, path.basename(name))) return true;
  const file = MADE_IN[kind](name);
  return file !== undefined && context.mayEdit(file);
}

function mentions(text: string, name: string): boolean {
  return new RegExp(`(?<![\\w-])${escapeRegExp(name)}(?![\\w-]|\\.\\w)`).test(text);
}

/** As in `python x.py || python3 x.py`. */
function hasFallback(script: string, name: string): boolean {
  return new RegExp(`${escapeRegExp(name)}[^;|\\n]*\\|\\| *(?!true\\b|echo\\b|exit\\b)[\\w./]`).test(script);
}
