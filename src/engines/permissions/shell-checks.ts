import type { Mode } from '../../core/modes';
import { oneLine } from '../../core/text';
import { fileUsesOf } from '../../platform/shell/file-uses';
import { limitPassed } from '../../platform/shell/limits';
import { proveReadOnly } from '../../platform/shell/read-only';
import { type SimpleCommand, type Doubt, literalValue, type Redirect, type Script } from '../../platform/shell/script';
import { allowsCommand, isSafeVariable, restrictsCommand, restrictsText } from './command-rules';
import { isPlainEdit, mayMoveLinks } from './editing-commands';
import { pathGrant } from './path-checks';
import type { Policy } from './policy';
import {
  type Access,
  type PermissionGrant,
  granted,
  grantedBy,
  type PermissionObjection,
  ruledOut,
  mayBeRuledOut,
  ungranted,
} from './request';
import { patternOf, type Rule } from './rules';
import { isStream, redirectUses, pathUsesIn } from './shell-touches';
import { MAX_MATCHES, type PathUse, pathUseOf } from './touches';

type ShellAccess = Extract<Access, { kind: 'shell' }>;

interface ShellContext {
  readonly policy: Policy;
  readonly mode: Mode;
  readonly cwd: string;
  readonly script: Script;
}

const NOTHING: Script = { commands: [], redirects: [], constructs: [], variables: [], doubts: [] };
const READS = granted('The command provably only reads, where reading is allowed.');
const EDITS = granted('The command only changes files that may be changed.');

export function shellObjections({ command: text, script }: ShellAccess, policy: Policy): PermissionObjection[] {
  const [doubt] = script.doubts;
  const rules = commandRules(policy).filter(([{ behaviour }]) => behaviour !== 'allow');
  return rules.flatMap(([rule, pattern]) => {
    const verdicts = script.commands.map((command) => restrictsCommand(pattern, command));
    const [sure, unsure] = [script.commands[verdicts.indexOf('surely')], script.commands[verdicts.indexOf('maybe')]];
    if (sure || restrictsText(pattern, text)) return ruledOut(rule, quoted(sure ? sourceOf(sure) : text));
    if (unsure) return mayBeRuledOut(rule, quoted(sourceOf(unsure)), 'write its arguments out plainly');
    return doubt ? mayBeRuledOut(rule, unanalysed(doubt), 'write it more plainly') : [];
  });
}

/** Without a bare allow rule, every command and every redirect needs a grant of its own. */
export async function shellGrant(
  { command, script }: ShellAccess,
  policy: Policy,
  mode: Mode,
  cwd: string,
): Promise<PermissionGrant> {
  const [doubt] = script.doubts;
  if (doubt) return ungranted(unanalysed(doubt), 'Bash');
  const [exact] = allowRules(policy).find(([, pattern]) => !pattern.includes('*') && pattern === command.trim()) ?? [];
  if (exact) return grantedBy(exact);
  const variable = script.variables.find((name) => !isSafeVariable(name) && !isPrivateVariable(name));
  if (variable) return ungranted(`setting ${variable}, which may change what a command runs`, 'Bash');
  if (script.constructs.includes('function')) return ungranted('defining a shell function', 'Bash');

  const context = { policy, mode, cwd, script };
  const grants = await Promise.all([
    ...script.commands.filter(({ isTransparent }) => !isTransparent).map((one) => commandGrant(one, context)),
    ...script.redirects.map((redirect) => redirectGrant(redirect, context)),
  ]);
  const decisive = grants.find(({ isGranted }) => !isGranted) ?? grants.find((grant) => grant !== READS);
  return decisive ?? (proveReadOnly(script) ? READS : ungranted(quoted(command), 'Bash'));
}

async function commandGrant(command: SimpleCommand, context: ShellContext): Promise<PermissionGrant> {
  const { policy, mode, cwd, script } = context;
  const [rule] = allowRules(policy).find(([, pattern]) => allowsCommand(pattern, command)) ?? [];
  if (rule) return grantedBy(rule);

  const refusal = ungranted(quoted(sourceOf(command)), suggestionFor(command));
  const proof = proveReadOnly({ ...NOTHING, commands: [command] });
  if (!command.folders || !(proof || (mode === 'acceptEdits' && isPlainEdit(command)))) return refusal;
  const pathUses = await pathUsesIn(fileUsesOf(command), command.folders, { cwd, userHome: policy.userHome });
  if (pathUses.length >= MAX_MATCHES) return refusal;
  if (proof) {
    const proved = await Promise.all(proof.paths.map((file) => pathUseOf('read', cwd, file)));
    return firstRefusal([...proved, ...pathUses], context) ?? READS;
  }
  const isAlone = script.commands.length === 1 && script.redirects.length === 0 && script.constructs.length === 0;
  return firstRefusal(pathUses, context) ?? (isAlone || !pathUses.some(mayMoveLinks) ? EDITS : refusal);
}

async function redirectGrant(redirect: Redirect, context: ShellContext): Promise<PermissionGrant> {
  const { direction, target, folders } = redirect;
  const uses = redirectUses(redirect);
  if (uses.length === 0 || literalValue(target) === '/dev/null') return READS;
  const refusal = ungranted(`the redirect to ${quoted(target.source)}`, 'Bash');
  // After `1<file`, writing to /dev/stdout would open that file again, for writing.
  if (isStream(target)) return context.script.redirects.some((one) => one.direction === 'read') ? refusal : READS;
  const isKnown = direction === 'read' ? proveReadOnly({ ...NOTHING, redirects: [redirect] }) : isFile(redirect);
  if (!isKnown || !folders) return refusal;
  const pathUses = await pathUsesIn(uses, folders, { cwd: context.cwd, userHome: context.policy.userHome });
  return firstRefusal(pathUses, context) ?? (direction === 'read' ? READS : EDITS);
}

function firstRefusal(pathUses: readonly PathUse[], { policy, mode }: ShellContext): PermissionGrant | undefined {
  return pathUses.map((pathUse) => pathGrant(pathUse, policy, mode)).find(({ isGranted }) => !isGranted);
}

function isFile({ target }: Redirect): boolean {
  return target.kind === 'literal' && !target.value.startsWith('/dev/');
}

/** By custom, programs read only upper-case variables. Proxies and npm are the exceptions. */
function isPrivateVariable(name: string): boolean {
  return name === name.toLowerCase() && !name.endsWith('_proxy') && !name.startsWith('npm_');
}

function commandRules({ rules }: Policy): [Rule, string][] {
  return rules.flatMap((rule): [Rule, string][] => {
    const pattern = patternOf(rule, 'command');
    return pattern === undefined ? [] : [[rule, pattern]];
  });
}

function allowRules(policy: Policy): [Rule, string][] {
  return commandRules(policy).filter(([{ behaviour }]) => behaviour === 'allow');
}

function suggestionFor(command: SimpleCommand): string {
  const { assignments, words } = command;
  const [first, second] = words;
  if (!assignments.every(({ name }) => isSafeVariable(name))) return 'Bash';
  const isOperand = fileUsesOf(command).some(({ word }) => word === second);
  const subcommand = !isOperand && /^[a-z][a-z-]+$/.test(literalValue(second) ?? '') ? ` ${literalValue(second)}` : '';
  return `Bash(${oneLine(literalValue(first) ?? '')}${subcommand} *)`;
}

function sourceOf({ words }: SimpleCommand): string {
  return words.map(({ source }) => source).join(' ');
}

function unanalysed({ source, reason }: Doubt): string {
  const limit = limitPassed(reason);
  return `${quoted(source)}, which cannot be analysed${limit ? ` because it ${limit}` : ''}`;
}

function quoted(text: string): string {
  return `\`${oneLine(text)}\``;
}
