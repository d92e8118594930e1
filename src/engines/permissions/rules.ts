import { UserError } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import { type Anchors, matchesPath, isRelative, type PathPattern, pathPatternsOf } from './places';
import { type Behaviour, readRule, type RuleSyntax } from './rule-syntax';
import { matchesWildcard } from './wildcard';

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

export interface Compiled {
  readonly rules: Rule[];
  readonly notices: string[];
}

/** The rules of one source. Dropping a deny or ask rule would widen rights, so a malformed one throws. */
export async function compileRules(lists: RuleLists, source: string, anchors: Anchors): Promise<Compiled> {
  const rules: Rule[] = [];
  const notices: string[] = [];
  for (const behaviour of ['deny', 'ask', 'allow'] as const) {
    const texts = lists[behaviour] ?? [];
    assertFewEnough(texts, `The ${behaviour} list in ${source}`);
    for (const text of texts) {
      const reading = readRule(text, behaviour);
      const named = `The ${behaviour} rule ${oneLine(text)} in ${source}`;
      if ('tool' in reading) {
        const problem = await add(rules, { ...reading, behaviour, text, source }, anchors);
        if (problem) notices.push(`${named} is ignored: ${problem}.`);
      } else if ('ignored' in reading) {
        notices.push(`${named} is ignored: ${reading.ignored}.`);
      } else if (behaviour === 'allow') {
        notices.push(`${named} is malformed and is ignored: ${reading.malformed}.`);
      } else {
        throw new UserError(`${named} is malformed: ${reading.malformed}.`);
      }
    }
  }
  return { rules, notices };
}

function assertFewEnough(texts: readonly string[], list: string): void {
  const refuse = (limit: string): never => {
    throw new UserError(`${list} has over ${limit}. Cover several with one wildcard.`);
  };
  if (texts.length > MAX_RULES) refuse(plural(MAX_RULES, 'rule'));
  const exceptions = texts.filter((text) => /^\s*(?:Read|Edit)\(\s*!/.test(text));
  if (exceptions.length > MAX_EXCEPTIONS) refuse(plural(MAX_EXCEPTIONS, 'exception'));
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
