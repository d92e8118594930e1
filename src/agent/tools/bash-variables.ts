// Which of the variables that earlier commands exported a Bash call gets, and what it leaves for later ones.
import type { Effect } from '../../core/effects';
import { some } from '../../core/text';
import { SAFE_VARIABLES } from '../../engines/permissions/command-patterns';
import type { Exit } from '../../platform/commands/command-runner';
import { type CarriedVariables, type ShellVariables, unsealVariables } from '../../platform/commands/shell-variables';
import { digest } from '../../platform/files/digest';
import { isSecretName } from '../../platform/secrets/heuristics';
import { programOf } from '../../platform/shell/exit-codes';
import { pathsReadBy } from '../../platform/shell/read-only';
import { literalValue, type ParsedScript, setOf, type SimpleCommand } from '../../platform/shell/script';
import type { ContextWith } from './tool-context';

const BUILTINS = setOf(': [ cd command echo false printf pwd test true type');
/** The mode acceptEdits allows the first four as it does an edit, and `echo` has no use for an environment. */
const KNOWN_BY_NAME = setOf('cp mkdir mv touch echo');
const CHANGES_WHAT_GIT_READS = /^GIT_(?!AUTHOR|COMMITTER|EDITOR|PAGER|SEQUENCE|SSH|TERMINAL)/;
const LOADERS = setOf('. source eval');
/** A virtual environment sets only paths, and the long runs of tests that follow it should show their progress. */
const ACTIVATION = /\/activate['"]?$/;
const EXPORTING = /\b(?:export|declare|typeset|allexport|set +-\w*a)/;
const READING = /\$\(|`|\bread\b/;
const NOT_FOUND = 127;
const LOST =
  '[The variables that earlier commands exported are gone, since the host, the workspace or the sandbox has changed.]';

export interface Inheritance {
  readonly carried: CarriedVariables | undefined;
  /** What the session is to remember, and the model to be told. A command that goes on running has no `exit`. */
  readonly after: (exit?: Exit) => { effects: Effect[]; notes: string[] };
}

export const NO_INHERITANCE: Inheritance = { carried: undefined, after: () => ({ effects: [], notes: [] }) };

export async function inheritanceOf(
  command: string,
  script: ParsedScript,
  { state, root, sandbox, sealingKey }: ContextWith<'sandbox' | 'sealingKey'>,
): Promise<Inheritance> {
  const key = await sealingKey();
  // An environment that was activated in another checkout would run that one's code.
  const scope = digest([root, sandbox !== undefined]);
  const { variables: stored } = state;
  const found = stored?.scope === scope ? unsealVariables(stored.sealed, key) : undefined;
  const isLost = stored !== undefined && found === undefined;
  const variables = found ?? {};
  const isGuarded = mayRunUnasked(script);
  const carried = isGuarded ? guarded(variables, command, script) : { exported: variables, sealingKey: key };

  function after(exit?: Exit): ReturnType<Inheritance['after']> {
    const ended = exit?.kind === 'exited' ? exit : undefined;
    const { sealed, dropped } = ended?.variables ?? {};
    const missed = isGuarded ? Object.keys(variables).filter((name) => isMissed(name, ended?.code)) : [];
    const notes = [
      isLost && LOST,
      dropped && `[Later commands do not get this change to ${some(dropped)}. Repeat it in each one that needs it.]`,
      missed.length > 0 &&
        `[A command that only reads or moves files runs without your ${some(missed)}. Put \`env\` before a program that needs that.]`,
    ];
    const left = sealed === undefined ? undefined : { sealed, scope };
    return {
      effects: left || isLost ? [{ kind: 'variables', variables: left }] : [],
      notes: notes.filter((note) => typeof note === 'string'),
    };
  }

  function isMissed(name: string, code: number | undefined): boolean {
    if (name === 'HOME') return /~|\bHOME\b/.test(command);
    if (name === 'PATH') return code === NOT_FOUND || (!('PATH' in carried.exported) && /\bPATH\b/.test(command));
    return CHANGES_WHAT_GIT_READS.test(name) && script.commands.some((one) => programOf(one) === 'git');
  }

  return { carried, after };
}

/**
 * Whether it may export a value that its text does not spell out. The shell reports its variables only as it exits, so
 * until then such a value cannot be masked.
 */
export function mayExportUnknown({ commands, variables }: ParsedScript, command: string): boolean {
  const runs = (programs: ReadonlySet<string>): SimpleCommand[] =>
    commands.filter((one) => programs.has(programOf(one)));
  if (runs(LOADERS).some(({ words }) => !ACTIVATION.test(words[1]?.source ?? ''))) return true;
  const mayExport = EXPORTING.test(command) || variables.some((name) => isSecretName(name));
  return mayExport && READING.test(command);
}

/** Whether it may be allowed for what its programs are known to do, which holds only while they are the real ones. */
function mayRunUnasked({ commands, ambiguities, variables, constructs }: ParsedScript): boolean {
  const isKnown = (command: SimpleCommand): boolean =>
    command.isTransparent ||
    KNOWN_BY_NAME.has(literalValue(command.words[0]) ?? '') ||
    pathsReadBy(command) !== undefined;
  const isHarmless = (name: string): boolean => SAFE_VARIABLES.has(name) || name === name.toLowerCase();
  return (
    commands.length > 0 &&
    ambiguities.length === 0 &&
    !constructs.includes('function') &&
    variables.every(isHarmless) &&
    commands.every(isKnown)
  );
}

/** The shell expands every variable as usual, but programs get none that could make them do something else. */
function guarded(variables: ShellVariables, command: string, { commands }: ParsedScript): CarriedVariables {
  const words = new Set(command.match(/\w+/g));
  const only = (test: (name: string) => boolean): ShellVariables =>
    Object.fromEntries(Object.entries(variables).filter(([name]) => test(name)));
  // A wrapper would look for its program past the pins.
  const hasPath = 'PATH' in variables && !commands.some(({ isTransparent }) => isTransparent);
  return {
    exported: only((name) => SAFE_VARIABLES.has(name) || (name === 'PATH' && hasPath)),
    // The permission rules have judged `~` by the session's own HOME.
    unexported: only((name) => words.has(name) && !SAFE_VARIABLES.has(name) && name !== 'PATH' && name !== 'HOME'),
    pinned: hasPath ? [...new Set(commands.map(programOf))].filter((name) => !BUILTINS.has(name)) : [],
  };
}
