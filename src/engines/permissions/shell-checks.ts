import path from 'node:path';
import { oneLine } from '../../core/text';
import { joined, realPath, statsOf } from '../../platform/files/paths';
import { configuredProgram, type FileTest, isFileOnDisk, repositoryFrom } from '../../platform/git/configured-programs';
import { fileUsesOf } from '../../platform/shell/file-uses';
import { gitFolderOf } from '../../platform/shell/git';
import { readArguments } from '../../platform/shell/options';
import { pathsReadBy, proveReadOnly } from '../../platform/shell/read-only';
import {
  commandText,
  type Ambiguity,
  limitPassed,
  literalValue,
  type Redirect,
  type ParsedScript,
  type SimpleCommand,
  type Word,
} from '../../platform/shell/script';
import { allowsCommand, restrictsCommand, restrictsText, SAFE_VARIABLES } from './command-patterns';
import { pathGrant } from './path-checks';
import { isStream, MAX_MATCHES, type PathUse, pathUseOf, pathUsesOfPart } from './path-uses';
import type { PermissionContext, Policy } from './policy';
import type { Access, PermissionGrant, PermissionObjection } from './request';
import {
  granted,
  grantedBy,
  isBare,
  mayBeRuledOut,
  namesTool,
  patternOf,
  type Rule,
  ruledOut,
  ungranted,
} from './rules';

type ShellAccess = Extract<Access, { kind: 'shell' }>;

const READS = granted('The command provably only reads, where reading is allowed.');
const EDITS = granted('The command only changes files that may be changed.');

/** The commands that acceptEdits takes for edits. `cp -r` is left out: it would write through the links in its target. */
const EDIT_FLAGS = new Map(Object.entries({ cp: '-fnpv', mkdir: '-pv --parents', mv: '-fnv', touch: '-acm' }));

export function shellObjections({ command: text, script }: ShellAccess, policy: Policy): PermissionObjection[] {
  const [ambiguity] = script.ambiguities;
  return policy.rules.flatMap((rule) => {
    const pattern = patternOf(rule, 'command');
    if (pattern === undefined || rule.behaviour === 'allow') return [];
    const verdicts = script.commands.map((command) => restrictsCommand(pattern, command));
    const [sure, unsure] = [script.commands[verdicts.indexOf('surely')], script.commands[verdicts.indexOf('maybe')]];
    if (sure || restrictsText(pattern, text)) return ruledOut(rule, quoted(sure ? commandText(sure.words) : text));
    if (unsure) return mayBeRuledOut(rule, quoted(commandText(unsure.words)), 'write its arguments out plainly');
    return ambiguity ? mayBeRuledOut(rule, unanalysed(ambiguity), 'write it more plainly') : [];
  });
}

/** Without a bare allow rule, every command and every redirect needs a grant of its own. */
export async function shellGrant(
  { command, script }: ShellAccess,
  context: PermissionContext,
): Promise<PermissionGrant> {
  const [ambiguity] = script.ambiguities;
  if (ambiguity) return ungranted(unanalysed(ambiguity), 'Bash');
  const exact = allowRule(context.policy, (pattern) => !pattern.includes('*') && pattern === command.trim());
  if (exact) return grantedBy(exact);
  const variable = script.variables.find((name) => !SAFE_VARIABLES.has(name) && !isPrivateVariable(name));
  if (variable) return ungranted(`setting ${variable}, which may change what a command runs`, 'Bash');
  if (script.constructs.includes('function')) return ungranted('defining a shell function', 'Bash');

  const grants = await Promise.all([
    ...script.commands.filter(({ isTransparent }) => !isTransparent).map((one) => commandGrant(one, script, context)),
    ...script.redirects.map((redirect) => redirectGrant(redirect, script, context)),
  ]);
  const decisive = grants.find(({ isGranted }) => !isGranted) ?? grants.find((grant) => grant !== READS);
  return decisive ?? (proveReadOnly(script) ? READS : ungranted(quoted(command), 'Bash'));
}

async function commandGrant(
  command: SimpleCommand,
  script: ParsedScript,
  context: PermissionContext,
): Promise<PermissionGrant> {
  const rule = allowRule(context.policy, (pattern) => allowsCommand(pattern, command));
  if (rule) return grantedBy(rule);

  const refusal = ungranted(quoted(commandText(command.words)), suggestionFor(command));
  const read = pathsReadBy(command);
  if (!command.folders || !(read || (context.mode === 'acceptEdits' && isPlainEdit(command)))) return refusal;
  const pathUses = await pathUsesOfPart(command, command.folders, context);
  if (pathUses.length >= MAX_MATCHES) return refusal;
  if (read) {
    const proved = await Promise.all(read.map((file) => pathUseOf('read', context.cwd, file)));
    return firstRefusal([...proved, ...pathUses], context) ?? READS;
  }
  const isAlone = script.commands.length === 1 && script.redirects.length === 0 && script.constructs.length === 0;
  return firstRefusal(pathUses, context) ?? (isAlone || !pathUses.some(mayMoveLinks) ? EDITS : refusal);
}

async function redirectGrant(
  redirect: Redirect,
  script: ParsedScript,
  context: PermissionContext,
): Promise<PermissionGrant> {
  const { direction, target, folders } = redirect;
  if (direction === 'descriptor' || direction === 'text' || literalValue(target) === '/dev/null') return READS;
  const refusal = ungranted(`the redirect to ${quoted(target.source)}`, 'Bash');
  // After `1<file`, writing to /dev/stdout would open that file again, for writing.
  if (isStream(target)) return script.redirects.some((one) => one.direction === 'read') ? refusal : READS;
  const isFile = target.kind === 'literal' && !target.value.startsWith('/dev/');
  if (!folders || !(direction === 'read' ? pathsReadBy(redirect) : isFile)) return refusal;
  const pathUses = await pathUsesOfPart(redirect, folders, context);
  return firstRefusal(pathUses, context) ?? (direction === 'read' ? READS : EDITS);
}

function firstRefusal(pathUses: readonly PathUse[], context: PermissionContext): PermissionGrant | undefined {
  return pathUses.map((pathUse) => pathGrant(pathUse, context)).find(({ isGranted }) => !isGranted);
}

/** By custom, programs read only upper-case variables. Proxies and npm are the exceptions. */
function isPrivateVariable(name: string): boolean {
  return name === name.toLowerCase() && !name.endsWith('_proxy') && !name.startsWith('npm_');
}

function allowRule({ rules }: Policy, fits: (pattern: string) => boolean): Rule | undefined {
  return rules.find((rule) => {
    const pattern = patternOf(rule, 'command');
    return rule.behaviour === 'allow' && pattern !== undefined && fits(pattern);
  });
}

function suggestionFor(command: SimpleCommand): string {
  const [first, second] = command.words;
  if (!command.assignments.every(({ name }) => SAFE_VARIABLES.has(name))) return 'Bash';
  const isOperand = fileUsesOf(command).some(({ word }) => word === second);
  const subcommand = !isOperand && /^[a-z][a-z-]+$/.test(literalValue(second) ?? '') ? ` ${literalValue(second)}` : '';
  return `Bash(${oneLine(literalValue(first) ?? '')}${subcommand} *)`;
}

function unanalysed({ source, reason }: Ambiguity): string {
  const limit = limitPassed(reason);
  return `${quoted(source)}, which cannot be analysed${limit ? ` because it ${limit}` : ''}`;
}

function quoted(text: string): string {
  return `\`${oneLine(text)}\``;
}

/** Whether the command changes its operands and nothing else. */
function isPlainEdit({ assignments, words: [first, ...words] }: SimpleCommand): boolean {
  const flags = EDIT_FLAGS.get(literalValue(first) ?? '');
  const args = flags !== undefined && assignments.length === 0 ? readArguments(words, { flags }) : undefined;
  return args !== undefined && !args.mayHideOptions && args.operands.every(isPlainPath);
}

/** The rest of a script is judged by where links led before such a move. */
function mayMoveLinks({ use, isDeep, named, real }: PathUse): boolean {
  return use === 'edit' && isDeep && (named !== real || !statsOf(real)?.isFile());
}

/** `mkdir -p a/../b` makes `a` too, and before bash 5.2 `.*` matches `..`. */
function isPlainPath(word: Word): boolean {
  if (word.kind === 'computed' || word.value === '-') return false;
  const parts = word.value.replace(/^(?:\.\.?\/)+/, '').split('/');
  return !parts.some((part) => part === '..' || (word.kind === 'glob' && /^\.\.?[*?[]/.test(part)));
}

/**
 * What git runs depends on the repository in which it starts, so a command's words do not show that it is harmless.
 * These are objections, because neither a hook nor the classifier sees the repository.
 */
export async function gitObjections(
  script: ParsedScript,
  pathUses: readonly PathUse[],
  { policy, mode, cwd }: PermissionContext,
): Promise<PermissionObjection[]> {
  const { rules, isTrusted, root, userHome } = policy;
  const allowsAnything = (rule: Rule): boolean => rule.behaviour === 'allow' && isBare(rule) && namesTool(rule, 'Bash');
  if (mode === 'bypassPermissions' || (mode !== 'plan' && rules.some(allowsAnything))) return [];
  // An earlier command of the same script may supply the file that makes a folder a repository.
  const written = new Set(pathUses.filter(({ use }) => use === 'edit').map(({ real }) => real.toLowerCase()));
  const isFile: FileTest = (file) => isFileOnDisk(file) || written.has(path.normalize(file).toLowerCase());

  const inspected = new Set<string>();
  const dangerFrom = async (start: string, isAllowed: boolean): Promise<string | undefined> => {
    const repository = repositoryFrom(start, isFile);
    if (!repository) return undefined;
    const { top } = repository;
    if (repository.isBare)
      return `Git would take ${top} for a bare repository and run what its files name, so only the user's approval allows git there.`;
    const isOwn = top === repositoryFrom(root, isFileOnDisk)?.top;
    const isVouchedFor = isOwn ? isTrusted || isAllowed : isTrusted && isAllowed;
    if (isVouchedFor || inspected.has(top)) return undefined;
    inspected.add(top);
    const program = await configuredProgram(top, { PATH: process.env.PATH, HOME: userHome }, isFile);
    const cure = isOwn ? '`longhaul trust` or an allow rule' : '`longhaul trust` together with an allow rule';
    return program && `Git may run a program through ${program}; the user can allow that with ${cure}.`;
  };

  for (const command of script.commands) {
    const target = gitFolderOf(command.words);
    if (target === undefined) continue;
    const isAllowed = mode !== 'plan' && allowRule(policy, (pattern) => allowsCommand(pattern, command)) !== undefined;
    for (const folder of command.folders ?? ['.']) {
      const why = await dangerFrom(await realPath(joined(joined(cwd, folder), target)), isAllowed);
      if (why) return [{ behaviour: mode === 'plan' ? 'deny' : 'ask', why }];
    }
  }
  return [];
}
