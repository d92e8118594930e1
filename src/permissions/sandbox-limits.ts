import path from 'node:path';
import type { Policy } from './policy';
import { patternOf, type Rule } from './rules';

/** What the rules say in terms that a sandbox can enforce on programs whose effects no analysis shows. */
export interface SandboxLimits {
  /** Absolute paths or globs. Each covers what is under it too. A rule's `!` exceptions are not carried over. */
  readonly denyRead: string[];
  readonly denyWrite: string[];
  /** Hosts, which may hold `*`. A bare WebFetch rule is about the tool, and names none. */
  readonly allowedDomains: string[];
  readonly deniedDomains: string[];
}

export function sandboxLimits(policy: Policy): SandboxLimits {
  const allows = policy.rules.filter(({ behaviour }) => behaviour === 'allow');
  const denies = policy.rules.filter(({ behaviour }) => behaviour === 'deny');
  return {
    denyRead: pathsOf(denies.filter(({ tool }) => tool === 'Read')),
    denyWrite: pathsOf(denies),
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
