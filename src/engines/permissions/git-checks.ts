// What git runs depends on the repository in which it starts, so a command's words do not show that it is harmless.
import path from 'node:path';
import type { Mode } from '../../core/modes';
import { joined, realPath } from '../../platform/files/real-paths';
import { configuredProgram, type FileTest, isFileOnDisk, repositoryFrom } from '../../platform/git/configured-programs';
import { gitFolderOf } from '../../platform/shell/git';
import type { SimpleCommand, Script } from '../../platform/shell/script';
import { allowsCommand } from './command-rules';
import type { Policy } from './policy';
import type { PermissionObjection } from './request';
import { isBare, namesTool, patternOf } from './rules';
import type { PathUse } from './touches';

interface GitContext {
  readonly policy: Policy;
  readonly mode: Mode;
  readonly cwd: string;
  readonly pathUses: readonly PathUse[];
}

/** These are objections, because neither a hook nor the classifier sees the repository. */
export async function gitObjections({ commands }: Script, context: GitContext): Promise<PermissionObjection[]> {
  const { policy, mode, cwd, pathUses } = context;
  if (mayRunAnything(policy, mode)) return [];
  // An earlier command of the same script may supply the file that makes a folder a repository.
  const written = new Set(pathUses.filter(({ use }) => use === 'edit').map(({ real }) => real.toLowerCase()));
  const isFile: FileTest = (file) => isFileOnDisk(file) || written.has(path.normalize(file).toLowerCase());

  const inspected = new Set<string>();
  for (const command of commands) {
    const target = gitFolderOf(command.words);
    if (target === undefined) continue;
    for (const folder of command.folders ?? ['.']) {
      const start = await realPath(joined(joined(cwd, folder), target));
      const why = await dangerFrom(start, mode !== 'plan' && hasRule(policy, command), { policy, isFile, inspected });
      if (why) return [{ behaviour: mode === 'plan' ? 'deny' : 'ask', why }];
    }
  }
  return [];
}

async function dangerFrom(
  start: string,
  isAllowed: boolean,
  { policy, isFile, inspected }: { policy: Policy; isFile: FileTest; inspected: Set<string> },
): Promise<string | undefined> {
  const repository = repositoryFrom(start, isFile);
  if (!repository) return undefined;
  const { top } = repository;
  if (repository.isBare)
    return `Git would take ${top} for a bare repository and run what its files name, so only the user's approval allows git there.`;

  const { isTrusted = false, root, userHome } = policy;
  const isOwn = top === repositoryFrom(root, isFileOnDisk)?.top;
  const isVouchedFor = isOwn ? isTrusted || isAllowed : isTrusted && isAllowed;
  if (isVouchedFor || inspected.has(top)) return undefined;
  inspected.add(top);
  const program = await configuredProgram(top, { PATH: process.env.PATH, HOME: userHome }, isFile);
  const cure = isOwn ? '`longhaul trust` or an allow rule' : '`longhaul trust` together with an allow rule';
  return program && `Git may run a program through ${program}; the user can allow that with ${cure}.`;
}

function mayRunAnything({ rules }: Policy, mode: Mode): boolean {
  if (mode === 'plan') return false;
  const isOpen = rules.some((rule) => rule.behaviour === 'allow' && isBare(rule) && namesTool(rule, 'Bash'));
  return isOpen || mode === 'bypassPermissions';
}

function hasRule({ rules }: Policy, command: SimpleCommand): boolean {
  const patterns = rules.flatMap((rule) => (rule.behaviour === 'allow' && patternOf(rule, 'command')) || []);
  return patterns.some((pattern) => allowsCommand(pattern, command));
}
