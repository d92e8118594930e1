// The shell code around every command, and what it reports back to the supervisor.
import { clip, shellQuoted } from '../../core/text';
import type { StartingVariables } from '../sandbox/sandbox';
import { redacted } from '../secrets/redaction';
import type { CommandJob } from './command-job';
import type { Exit } from './command-runner';
import { preludeOf, PRINT_VARIABLES, variablesLeft } from './shell-variables';

export const MAX_REPORT_CHARS = 4 * 1024 * 1024;
const MAX_FAILED_CHARS = 10_000;

// Node's pipes are sockets, on which `> /dev/stderr` fails. `cat` puts a real pipe in between. It outlasts
// SIGTERM, to pass on what a command says as it is stopped.
const PIPED_STDIN = '< <(exec cat <&0 2>/dev/null 3>&-)';
const PIPED_TOGETHER = `> >(trap '' TERM; exec cat 3>&-) 2>&1`;
const PIPED_APART = `2> >(trap '' TERM; exec cat >&2 3>&-) > >(trap '' TERM; exec cat 3>&-)`;

// The script arrives on a descriptor, so it has no length limit and `pkill -f` cannot match its own shell by it.
// The same descriptor, moved out of the script's way, says that the shell has started, and carries the report back.
const INNER = [
  `IFS= read -r -d '' -u 3 __prelude`,
  `IFS= read -r -d '' -u 3 __script`,
  'exec 97>&3 3>&-',
  `printf '\\0' >&97`,
  'eval "$__prelude"',
  'eval "$__script"',
].join('; ');

/** By the time the shell exits, BASH_COMMAND is the `eval` again. */
const NOTE_FAILURE = '{ [[ $BASH_COMMAND == *__script* ]] || __failed=$BASH_COMMAND; } 2>/dev/null';
/** Starts the report, after whatever the script may have written there. */
const REPORT_MARK = '\0report\0';
const PRINT_STATE = `set +aeu; builtin printf '\\0report\\0'; builtin pwd -P; builtin printf '\\0%s\\0' "$__failed"`;

/** The arguments of bash. */
export function shellArguments({ stdin, stderrFile }: CommandJob): string[] {
  const pipes = [stdin === undefined ? '' : PIPED_STDIN, stderrFile === undefined ? PIPED_TOGETHER : PIPED_APART];
  // With a socket for its input, bash takes itself for a remote shell and would read ~/.bashrc.
  return ['--norc', '-c', `exec "$BASH" -c "$0" bash ${pipes.join(' ')}`, INNER];
}

/** What the shell waits for. */
export function shellInput({ script, carried, answerCodes }: CommandJob, starting: StartingVariables): string {
  const report = [PRINT_STATE, carried?.sealingKey && `${PRINT_VARIABLES}; builtin printf end`].filter(Boolean);
  const prelude = [
    `trap ${shellQuoted(`{ { ${report.join('; ')}; } >&97; } 2>/dev/null`)} EXIT`,
    answerCodes?.length && `trap ${shellQuoted(NOTE_FAILURE)} ERR`,
    carried && preludeOf(carried, starting),
  ];
  return `${prelude.filter(Boolean).join('\n')}\0${script}\0`;
}

/** There is none if the script has replaced the shell or its trap. */
export function readReport(
  report: string,
  code: number,
  { carried, answerCodes, secrets = [] }: CommandJob,
  starting: StartingVariables,
): Pick<Extract<Exit, { kind: 'exited' }>, 'cwd' | 'failed' | 'variables'> {
  const [cwd, failed, ...entries] = report.split(REPORT_MARK)[1]?.split('\0') ?? [];
  // In a report that was cut short, every missing variable would count as unset.
  const isWhole = entries.pop() === 'end';
  return {
    cwd: cwd?.slice(0, -1) || undefined,
    ...(failed && answerCodes?.includes(code) && { failed: clip(redacted(failed, secrets), MAX_FAILED_CHARS) }),
    ...(carried && isWhole && { variables: variablesLeft(entries, carried, starting) }),
  };
}
