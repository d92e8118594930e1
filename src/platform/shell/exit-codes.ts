// Some programs answer a question with their exit code, and 1 is then a "no" that is no failure.
import path from 'node:path';
import { pathsReadBy, proveReadOnly } from './read-only';
import { commandText, literalValue, type ParsedScript, setOf, type SimpleCommand } from './script';

const NO = 1;
/** How `xargs` reports that a run of its command did not exit with 0. */
const NO_FROM_XARGS = 123;

const ANSWERING =
  setOf(`[ [[ ack ag bzgrep cmp diff diff3 egrep fgrep grep lsof pgrep pidof printenv rg sdiff test type which
  xzgrep zcmp zdiff zgrep`);
/** Others, of which only these uses answer. */
const ANSWERING_USES = new RegExp(
  `^(?:${[
    String.raw`git (?:-C \S+ |-\S+ )*(?:grep|diff(?:-index|-files|-tree)?|check-ignore|merge-base|show-ref)(?: |$)`,
    String.raw`git (?:-C \S+ |-\S+ )*(?:config (?:.* )?--get|rev-parse (?:.* )?(?:-q|--quiet)|ls-files (?:.* )?--error-unmatch)`,
    String.raw`command -[vV] `,
    String.raw`jq (?:.* )?(?:-[A-Za-z]*e[A-Za-z]*|--exit-status) `,
  ].join('|')})`,
  's',
);
/** A redirect or a `cd` that fails gives 1 too, and the program then never ran. */
const SHELL_ERROR = /(?:^|\n)\S*bash: (?!(?:line \d+: )?type: ).*\n*$/;

export interface ScriptEnding {
  readonly code: number;
  /** The last command that failed at the end of its pipeline or list. */
  readonly failed: ParsedScript | undefined;
  readonly output: string;
}

/** The codes that may turn out to be answers. */
export function answerCodesOf({ commands }: ParsedScript): number[] {
  if (!commands.some(isAnswering)) return [];
  return commands.some((command) => programOf(command) === 'xargs') ? [NO, NO_FROM_XARGS] : [NO];
}

/** The program whose answer the exit code is, if it is one. In `make && grep x log`, it may as well be make's failure. */
export function answeredBy(script: ParsedScript, { code, failed, output }: ScriptEnding): string | undefined {
  if (!answerCodesOf(script).includes(code) || SHELL_ERROR.test(output)) return undefined;
  const programs = script.commands.map(programOf);
  const hasComplained = programs.some((name) => name !== 'type' && `\n${output}`.includes(`\n${name}: `));
  // Nothing that later calls could count on was left undone.
  if (proveReadOnly(script) && !hasComplained && !programs.includes('false'))
    return programOf(script.commands.findLast(isAnswering));

  const [last, culprit] = [script.commands.at(-1), failed?.commands.at(-1)];
  if (!last || !culprit || !isAnswering(last) || commandText(culprit.words) !== commandText(last.words))
    return undefined;
  // A failure before `&&` is not noted, so the note may be from an earlier run of the same text.
  const alike = script.commands.filter(({ words }) => commandText(words) === commandText(last.words));
  if (alike.length > 1 || script.constructs.includes('loop')) return undefined;
  // In a subshell, under a wrapper or with pipefail, the code may be that of a command before it.
  const hasPipefail = script.commands.some(({ words }) => words.some((word) => literalValue(word) === 'pipefail'));
  const others = (hasPipefail ? script : failed)?.commands.slice(0, -1) ?? [];
  if (!others.every(cannotFailQuietly) || (code === NO_FROM_XARGS && hasComplained)) return undefined;
  return programOf(last);
}

function cannotFailQuietly(command: SimpleCommand): boolean {
  const isWrapper = command.isTransparent || ['env', 'set', 'xargs'].includes(programOf(command));
  return isWrapper || pathsReadBy(command) !== undefined;
}

function isAnswering(command: SimpleCommand): boolean {
  const program = programOf(command);
  return ANSWERING.has(program) || ANSWERING_USES.test(`${program} ${commandText(command.words.slice(1))}`);
}

export function programOf(command: SimpleCommand | undefined): string {
  return path.basename(literalValue(command?.words[0]) ?? '');
}
