// A value in a variable is text to the script that refers to it. It becomes code only if the script hands it to
// something that evaluates text, and those places are found here.

import path from 'node:path';
import { UserError } from '../../core/errors';
import { oneLine } from '../../core/text';
import { loadShellParser } from '../../platform/shell/parser';
import { limitPassed, literalValue, type ParsedScript, type Word } from '../../platform/shell/script';
import { type Fields, fillShell, variableFor } from './template';

const SHELL = /^(?:(?:ba|da|a|k|z|c|tc|fi)?sh|source|\.)$/;
const SHELL_SETTING = /^(?:[-+](?!-version|-test)|(?:pipefail|errexit|nounset|xtrace)$)/;
const INTERPRETER = /^(?:node|python[\d.]*|perl|ruby|php)$/;
/** These join their arguments and give them to a shell. */
const EVALUATORS = new Set(['eval', 'trap', 'ssh', 'watch', 'parallel']);
/** The options whose value is a command line. */
const SHELL_OPTIONS: readonly (readonly [program: RegExp, option: RegExp])[] = [
  [/^(?:su|runuser|script|flock|npx|npm)$/, /^(?:-c|--command|--call)$/],
  [/^env$/, /^(?:-S|--split-string)$/],
];
/** The options whose value is a program in another language. */
const CODE_OPTIONS: typeof SHELL_OPTIONS = [
  [/^(?:node|bun|tsx)$/, /^(?:-[ep]+|--eval|--print)$/],
  [/^python[\d.]*$/, /^-\w*c$/],
  [/^(?:perl|ruby|g?sed)$/, /^-\w*[eE]$/],
  [/^php$/, /^-r$/],
];
/** Such a value cannot leave a string in any of those languages. */
const PLAIN_VALUE = /^[\p{L}\p{M}\p{N}_./-]*$|^@[\w./-]+$/u;
/** Stands for `$1`, `$@` and the like among the names of variables. */
const ARGUMENT = '$';

interface AssignedVariable {
  readonly name: string;
  /** In the same statement. */
  readonly earlier: AssignedVariable | undefined;
}

/** Throws if `template` would run a value of one of the `items` as code. */
export async function assertValuesStayText(template: string, items: readonly Fields[]): Promise<void> {
  const [sample = {}] = items;
  const { script: source, env } = fillShell(template, sample);
  const names = Object.keys(sample).filter((name) => variableFor(name) in env);
  if (names.length === 0) return;
  const script = (await loadShellParser()).parse(source);
  const holdsValue = valueDetector(Object.keys(env), source, script);
  const isValue = (word: Word | undefined): boolean => word?.kind === 'computed' && holdsValue(word.source);
  const refuse = (where: string, why: string): never => {
    const shown = names.reduce((text, name) => text.replaceAll(`\${${variableFor(name)}}`, `{{${name}}}`), where);
    throw new UserError(`\`${oneLine(shown)}\` ${why}`);
  };

  for (const ambiguity of script.ambiguities) {
    if (ambiguity.reason === 'evaluated-data' && holdsValue(ambiguity.source)) {
      refuse(
        ambiguity.source,
        'lets bash evaluate a value as a number, a format or a name. Use it as a plain argument.',
      );
    }
    const limit = limitPassed(ambiguity.reason);
    if (limit) refuse(ambiguity.source, `${limit}. Move it to a file that takes the values as arguments.`);
    if (ambiguity.reason === 'syntax-error') {
      refuse(
        ambiguity.source,
        'cannot be read as bash. Mend it, or move it to a file that takes the values as arguments.',
      );
    }
  }
  const unchecked = new Set(names);
  for (const { words } of script.commands) {
    const command = words.map((word) => word.source).join(' ');
    if (isValue(words[0]) && !words[0]?.source.includes('/')) {
      refuse(command, 'would run a value as a command. To run the file that it names, put ./ before it.');
    }
    const inline = inlineScriptOf(words);
    // xargs and find put what they read, which may be a value, into the script.
    const isFilledIn = inline?.kind === 'computed' && inline.splits;
    if ([inline, ...shellCodeIn(words)].some(isValue) || isFilledIn || runsItsInput(words, SHELL)) {
      refuse(command, `could run a value as shell code. Pass it as an argument: sh -c 'ls "$1"' sh {{item}}`);
    }
    const programs = foreignCodeIn(words).filter(isValue);
    if (programs.length === 0 && !runsItsInput(words, INTERPRETER)) continue;
    const direct = names.filter((name) => programs.some((word) => word.source.includes(`{${variableFor(name)}}`)));
    for (const name of direct.length > 0 ? direct : names) {
      if (!unchecked.delete(name)) continue;
      const odd = items.find((fields) => !PLAIN_VALUE.test(fields[name] ?? ''))?.[name];
      if (odd) refuse(command, `would make "${oneLine(odd)}" part of a program. Pass it as an argument instead.`);
    }
  }
}

/** Tells whether some text may expand to a value, also by way of an argument or of the script's own variables. */
function valueDetector(given: string[], source: string, script: ParsedScript): (text: string) => boolean {
  const read = script.commands
    .filter(({ words }) => programOf(words[0]) === 'read')
    .flatMap(({ words }) => words.slice(1));
  const carriers = new Set([ARGUMENT, ...given, ...read.map((word) => word.source)]);
  const fed = assignmentsByWord(source);
  const tainted = new Set<AssignedVariable>();
  for (const carrier of carriers) {
    for (const nearest of fed.get(carrier) ?? []) {
      for (let one: AssignedVariable | undefined = nearest; one && !tainted.has(one); one = one.earlier) {
        tainted.add(one);
        carriers.add(one.name);
      }
    }
  }
  return (text) => /\$\{?[\d@*]/.test(text) || (text.match(/\w+/g) ?? []).some((word) => carriers.has(word));
}

/** For each use of a word, the assignment that it follows. All the rest of a statement counts as the value. */
function assignmentsByWord(source: string): Map<string, AssignedVariable[]> {
  const fed = new Map<string, AssignedVariable[]>();
  let last: AssignedVariable | undefined;
  for (const [, end, name = ARGUMENT, assigns] of source.matchAll(/([;\n])|\$(?=\{?[\d@*])|(\w+)(\+?=|\s+in\s)?/g)) {
    if (end) last = undefined;
    if (last && !fed.get(name)?.push(last)) fed.set(name, [last]);
    if (assigns) last = { name, earlier: last };
  }
  return fed;
}

/** The script of `sh -c`, wherever the shell stands, as in `docker run image sh -c …`. */
function inlineScriptOf(words: readonly Word[]): Word | undefined {
  const shell = words.findIndex((word) => programOf(word).endsWith('sh') && SHELL.test(programOf(word)));
  const operand = words.findIndex(({ source }, at) => at > shell && !SHELL_SETTING.test(source));
  const isInline = shell >= 0 && words.slice(shell, operand).some(({ source }) => /^-[a-z]*c[a-z]*$/.test(source));
  return isInline ? words[operand] : undefined;
}

function shellCodeIn(words: readonly Word[]): Word[] {
  const program = programOf(words[0]);
  if (EVALUATORS.has(program)) return words.slice(1);
  if (SHELL.test(program)) return words.slice(1, 2).filter(({ source }) => source.startsWith('<('));
  return valuesOfOptions(words, SHELL_OPTIONS);
}

/** Whether it is one of the `programs`, and takes its script from a pipe or a here-document. */
function runsItsInput([first, ...rest]: readonly Word[], programs: RegExp): boolean {
  const namesNoScript = ({ source }: Word): boolean => SHELL_SETTING.test(source) || source.startsWith('/dev/');
  return programs.test(programOf(first)) && (rest[0]?.source === '-s' || rest.every(namesNoScript));
}

function foreignCodeIn(words: readonly Word[]): Word[] {
  const isProgram = (word: Word, at: number): boolean =>
    at > 0 && literalValue(word) !== '' && !word.source.startsWith('-') && !/^-[vF]$/.test(words[at - 1]?.source ?? '');
  const operand = /^(?:g?sed|[gm]?awk)$/.test(programOf(words[0])) ? words.filter(isProgram).slice(0, 1) : [];
  return [...operand, ...valuesOfOptions(words, CODE_OPTIONS)];
}

function valuesOfOptions(words: readonly Word[], table: typeof SHELL_OPTIONS): Word[] {
  const option = table.find(([program]) => program.test(programOf(words[0])))?.[1];
  return words.filter(({ source }, at) =>
    [words[at - 1]?.source, /^--\w+(?==)/.exec(source)?.[0]].some((flag) => flag && option?.test(flag)),
  );
}

function programOf(word: Word | undefined): string {
  return path.posix.basename(literalValue(word) ?? '');
}
