// The rules that are about a call as a whole: its tool, a parameter, a domain or a name.

import { fitsPhrase } from './command-rules';
import type { Policy } from './policy';
import type { Request } from './request';
import type { Parameter } from './rule-syntax';
import { isBare, namesTool, patternOf, type Rule } from './rules';
import { matchesWildcard } from './wildcard';

export function coversCall(rule: Rule, { tool, input, access }: Request): boolean {
  const domain = patternOf(rule, 'domain');
  if (domain !== undefined) return access.kind === 'url' && isInDomain(domain, hostOf(access.url) ?? '');
  if (!namesTool(rule, tool)) return false;
  if (isBare(rule) || (rule.parameter && hasParameter(input, rule.parameter))) return true;
  const name = patternOf(rule, 'name');
  if (name === undefined || access.kind !== 'named') return false;
  return fitsPhrase(name, [access.name]) || fitsPhrase(name, [access.name, access.args ?? '']);
}

/** Whether an allow rule names this very host, with no wildcard. Only such a host may have a private address. */
export function isHostNamed({ rules }: Policy, host: string): boolean {
  return rules.some(
    (rule) => rule.behaviour === 'allow' && patternOf(rule, 'domain') === (hostOf(`http://${host}`) ?? ''),
  );
}

/** The one spelling of a URL's host: in lower case, in ASCII, and without a closing dot. */
export function hostOf(url: string): string | undefined {
  return (URL.canParse(url) && new URL(url).hostname.replace(/\.+$/, '')) || undefined;
}

/** Only a leading `*` spans dots, or `example.*` would allow example.evil.net. */
function isInDomain(pattern: string, host: string): boolean {
  const [wanted, labels] = [pattern.split('.'), host.split('.')];
  const extra = labels.length - wanted.length;
  if (extra < 0 || (extra > 0 && wanted[0] !== '*')) return false;
  return wanted.every((label, at) => matchesWildcard(label, labels[at + extra] ?? ''));
}

function hasParameter(input: unknown, { name, pattern }: Parameter): boolean {
  const value: unknown = typeof input === 'object' && input !== null ? Reflect.get(input, name) : undefined;
  const isScalar = typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean';
  return isScalar && matchesWildcard(pattern, String(value));
}
