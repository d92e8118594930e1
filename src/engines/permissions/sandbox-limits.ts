import path from 'node:path';
import { contains } from '../../platform/files/real-paths';
import { type Policy, workingRoots } from './policy';
import { patternOf, type Rule } from './rules';

/** What the rules say in terms that a sandbox can enforce on programs whose effects no analysis shows. */
export interface SandboxLimits {
  /** Absolute paths or globs. Each covers what is under it too. A rule's `!` exceptions are not carried over. */
  readonly denyRead: string[];
  readonly denyWrite: string[];
  /** What allow rules name outside the workspace. A bare rule names nothing. */
  readonly allowRead: string[];
  readonly allowWrite: string[];
  /** Hosts, which may hold `*`. A bare WebFetch rule is about the tool, and names none. */
  readonly allowedDomains: string[];
  readonly deniedDomains: string[];
}

export function sandboxLimits(policy: Policy): SandboxLimits {
  const allows = policy.rules.filter(({ behaviour }) => behaviour === 'allow');
  const denies = policy.rules.filter(({ behaviour }) => behaviour === 'deny');
  const granted = (tool: string): string[] =>
    pathsOf(allows.filter((rule) => rule.tool === tool && !rule.exceptions?.length)).filter(
      (file) => ![...workingRoots(policy), policy.home].some((folder) => contains(folder, file)),
    );
  return {
    allowRead: granted('Read'),
    allowWrite: granted('Edit'),
    denyRead: pathsOf(denies.filter(({ tool }) => tool === 'Read')),
    denyWrite: [...pathsOf(denies), ...(policy.hookScripts ?? [])],
    allowedDomains: domainsOf(allows),
    deniedDomains: domainsOf(denies),
  };
}

function pathsOf(rules: readonly Rule[]): string[] {
  return [...new Set(rules.flatMap(({ places = [] }) => places).map(({ folder, glob }) => path.join(folder, glob)))];
}

function domainsOf(rules: readonly Rule[]): string[] {
  return [...new Set(rules.flatMap((rule) => patternOf(rule, 'domain') ?? []))];
}
