import { UserError } from '../../core/errors';
import { oneLine, plural, shellQuoted } from '../../core/text';
import { matchesWildcard } from '../../platform/shell/wildcard';
import { fitsPhrase } from './command-patterns';
import { type Anchors, isRelative, matchesPath, type PathPattern, pathPatternsOf } from './path-patterns';
import type { PermissionGrant, PermissionObjection, Request } from './request';
import { type Behaviour, type Parameter, readRule, type RuleSyntax, splitRules } from './rule-syntax';

/** In one list. Every call is held against each. */
const MAX_RULES = 10_000;
/** In one list. Each is copied into every rule before it. */
const MAX_EXCEPTIONS = 100;

export interface Rule extends RuleSyntax {
  readonly behaviour: Behaviour;
  /** As it was written. */
  readonly text: string;
  readonly source: string;
  /** Where a path specifier applies. */
  readonly places?: readonly PathPattern[];
  readonly exceptions?: readonly PathPattern[];
}

export type RuleLists = Partial<Record<Behaviour, readonly string[]>>;

/** The rules of one source. Dropping a deny or ask rule would widen rights, so a malformed one throws. */
export async function compileRules(
  lists: RuleLists,
  source: string,
  anchors: Anchors,
): Promise<{ rules: Rule[]; notices: string[] }> {
  const rules: Rule[] = [];
  const notices: string[] = [];
  for (const behaviour of ['deny', 'ask', 'allow'] as const) {
    const texts = lists[behaviour] ?? [];
    const limit = limitExceededBy(texts);
    if (limit)
      throw new UserError(`The ${behaviour} list in ${source} has over ${limit}. Cover several with one wildcard.`);
    for (const text of texts) {
      const rule = readRule(text, behaviour);
      const named = `The ${behaviour} rule ${oneLine(text)} in ${source}`;
      if ('malformed' in rule) {
        if (behaviour !== 'allow') throw new UserError(`${named} is malformed: ${rule.malformed}.`);
        notices.push(`${named} is malformed and is ignored: ${rule.malformed}.`);
      } else {
        const ignored =
          'ignored' in rule ? rule.ignored : await add(rules, { ...rule, behaviour, text, source }, anchors);
        if (ignored) notices.push(`${named} is ignored: ${ignored}.`);
      }
    }
  }
  return { rules, notices };
}

/**
 * Nobody would see a notice who starts a run from a form or a schedule. It is asked only at the start, since the items
 * and subagents of what release 0.1.0 began with such a rule must go on.
 */
export function assertWellFormed(allowedTools: readonly string[] = []): void {
  for (const text of allowedTools.flatMap(splitRules)) {
    const rule = readRule(text, 'allow');
    if ('malformed' in rule)
      throw new UserError(`The allow rule ${oneLine(text)} in allowedTools is malformed: ${rule.malformed}.`);
  }
}

function limitExceededBy(texts: readonly string[]): string | undefined {
  if (texts.length > MAX_RULES) return plural(MAX_RULES, 'rule');
  const exceptions = texts.filter((text) => /^\s*(?:Read|Edit)\(\s*!/.test(text));
  return exceptions.length > MAX_EXCEPTIONS ? plural(MAX_EXCEPTIONS, 'exception') : undefined;
}

/** Says why, if the rule has no effect. */
async function add(rules: Rule[], rule: Rule, anchors: Anchors): Promise<string | undefined> {
  const restricts = rule.behaviour !== 'allow';
  const pattern = patternOf(rule, 'path');
  if (!pattern?.startsWith('!')) {
    rules.push(pattern ? { ...rule, places: await pathPatternsOf(pattern, anchors, restricts) } : rule);
    return undefined;
  }
  const isExempted = (earlier: Rule): boolean =>
    earlier.behaviour === rule.behaviour && earlier.tool === rule.tool && isRelative(patternOf(earlier, 'path') ?? '/');
  if (!restricts || !rules.some(isExempted)) return 'an exception must follow a relative deny or ask rule of its list';
  // Read narrowly, as a grant is: a link with the exempted name must not exempt what it points to.
  const places = await pathPatternsOf(pattern.slice(1), anchors, false);
  for (const [at, earlier] of rules.entries()) {
    if (isExempted(earlier)) rules[at] = { ...earlier, exceptions: [...(earlier.exceptions ?? []), ...places] };
  }
  return undefined;
}

export function patternOf({ specifier }: Rule, kind: 'command' | 'path' | 'domain' | 'name'): string | undefined {
  return specifier?.kind === kind ? specifier.pattern : undefined;
}

export function isBare({ specifier, parameter }: Rule): boolean {
  return !specifier && !parameter;
}

export function namesTool(rule: Rule, tool: string): boolean {
  return matchesWildcard(rule.tool, tool);
}

/** Whether a rule about reading or editing applies to an absolute path, taken as it is spelled. */
export function coversPath(rule: Rule, file: string): boolean {
  const { behaviour, places = [], exceptions = [] } = rule;
  if (isBare(rule)) return true;
  return (
    places.some((place) => matchesPath(place, file, behaviour !== 'allow')) &&
    !exceptions.some((place) => matchesPath(place, file, false))
  );
}

/** Whether a rule is about the call as a whole: its tool, a parameter, a domain or a name. */
export function coversCall(rule: Rule, { tool, input, access }: Request): boolean {
  const domain = patternOf(rule, 'domain');
  if (domain !== undefined) return access.kind === 'url' && isInDomain(domain, hostOf(access.url) ?? '');
  if (!namesTool(rule, tool)) return false;
  if (isBare(rule) || (rule.parameter && hasParameter(input, rule.parameter))) return true;
  const name = patternOf(rule, 'name');
  if (name === undefined || access.kind !== 'named') return false;
  // As in `Skill(kit:*)`, for all that a plugin brings.
  if (rule.text.endsWith(':*)') && fitsPhrase(name, access.name.split(':'))) return true;
  return fitsPhrase(name, [access.name]) || fitsPhrase(name, [access.name, access.args ?? '']);
}

/** Whether an allow rule names this very host, with no wildcard. Only such a host may have a private address. */
export function isHostNamed({ rules }: { readonly rules: readonly Rule[] }, host: string): boolean {
  const spelled = hostOf(`http://${host}`) ?? '';
  return rules.some((rule) => rule.behaviour === 'allow' && patternOf(rule, 'domain') === spelled);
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

/** A deny or ask rule applies to `what`. */
export function ruledOut({ behaviour, text, source }: Rule, what: string): PermissionObjection {
  const named = `The rule ${text} in ${source}`;
  return behaviour === 'deny'
    ? { behaviour, why: `${named} denies ${what}; only the user can lift it, by removing it.`, rule: text, source }
    : { behaviour: 'ask', why: `${named} wants the user's approval each time for ${what}.`, rule: text, source };
}

/** A deny or ask rule may apply, and only running the call would tell. */
export function mayBeRuledOut({ text, source }: Rule, what: string, advice: string): PermissionObjection {
  const why = `The rule ${text} in ${source} may apply to ${what}; ${advice}, or have the user approve it.`;
  return { behaviour: 'ask', why, rule: text, source };
}

export function grantedBy({ text, source }: Rule): PermissionGrant {
  return { isGranted: true, why: `The rule ${text} in ${source} allows it.`, rule: text, source };
}

export function granted(why: string): PermissionGrant {
  return { isGranted: true, why };
}

export function ungranted(what: string, rule: string, otherwise?: string): PermissionGrant {
  const flag = `--allowedTools ${/^[\w-]+$/.test(rule) ? rule : shellQuoted(rule)}`;
  const how = otherwise ? `${flag} or ${otherwise}` : flag;
  return { isGranted: false, why: `No rule allows ${what}; the user can allow it with ${how}.`, missingRule: rule };
}
