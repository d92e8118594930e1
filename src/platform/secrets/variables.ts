// Which variables are secrets, which of their values are masked, and what a command that missed one is told.
import type { Environment } from '../../core/environment';
import { tryOrUndefined } from '../../core/errors';
import { escapeRegExp, some } from '../../core/text';
import { matchesWildcard } from '../shell/wildcard';
import { isDistinctive, isIdentifierName, isRandom, isSampleValue, isSecretName, isSetting } from './heuristics';
import { formsOf, maskFor, type Secrets } from './redaction';
import { shapesIn, urlPasswordsIn } from './shapes';

const MIN_WORD_CHARS = 4;
/** A longer value that looks random is more likely some program's packed state. */
const MAX_RANDOM_CHARS = 200;
/** In a connection string, a query, a list of options or JSON. */
const FIELD = /(?<![\w.-])([\w.-]{2,80})(?:=|"\s*:\s*")([^\s;&,"']+)/g;
/** A password that is the same as one of these is all over the project. */
const PLAIN_NAME = /(?:^|_)(?:USER|USERNAME|NAME|DB|DATABASE|HOST)$/i;
const GIT_SETTING = /^GIT_CONFIG_(?:KEY|VALUE)_(\d+)$/;

const REFUSED =
  /\b(?:(?:E|(?:HTTP\S*|status|code|error)\W{1,3})40[137]|unauthori[sz]ed|unauthenticated|authentication (?:failed|required|error)|credentials?|api[ _-]?key|ENEEDAUTH|not logged in|(?:missing|invalid|no) (?:\w+ )?(?:token|password|secret))\b/i;

export interface NamedValue {
  readonly name: string;
  readonly value: string;
  /** The name and what follows it, up to the value. */
  readonly lead: string;
  /** The value may be ordinary text, so it is masked only after `lead`. */
  readonly mayBeLabel?: boolean;
}

export interface SecretVariables {
  readonly names: readonly string[];
  readonly secrets: Secrets;
}

export function secretVariablesIn(env: Environment): SecretVariables {
  const all = Object.entries(env).map(([name, value = '']) => ({ name, value, lead: `${name}=` }));
  const secrets = secretsAmong(all);
  const isSecret = ({ name, value }: NamedValue): boolean =>
    !isSetting(value) &&
    (isSecretName(name, value) || secrets.some(({ form, lead = '' }) => `${name}=${value}`.includes(lead + form)));
  return { names: all.filter(isSecret).map(({ name }) => name), secrets };
}

/** `isSecret` can tell more of them. Those with a secret's name come first, so that a mask gets that name. */
export function secretsAmong(all: readonly NamedValue[], isSecret?: (one: NamedValue) => boolean): Secrets {
  const isPlain = ({ name, value }: NamedValue): boolean =>
    PLAIN_NAME.test(name) && !isRandom(value) && !isSecretName(name, value);
  const plain = new Set(all.filter(isPlain).map(({ value }) => value));
  const candidates = all.filter(({ value }) => !isSetting(value) && !plain.has(value));
  const named = candidates.filter(({ name, value }) => isSecretName(name, value));
  const unnamed = candidates.filter((one) => !named.includes(one) && (isSecret?.(one) || isRandomValue(one)));
  return [...[...named, ...unnamed].flatMap(secretsOf), ...all.flatMap(partsOf).flatMap(secretsOf)];
}

function isRandomValue({ name, value }: NamedValue): boolean {
  return value.length <= MAX_RANDOM_CHARS && isRandom(value) && !isIdentifierName(name);
}

function secretsOf({ name, value, lead, mayBeLabel }: NamedValue): Secrets {
  if (value.length < MIN_WORD_CHARS || (isSampleValue(value) && !value.includes('\n'))) return [];
  return !mayBeLabel && isDistinctive(name, value)
    ? formsOf(name, value)
    : [{ form: value, mask: maskFor(name), lead }];
}

/** Of a URL, only the password is masked, so that the rest can be read. */
function partsOf({ name, value }: NamedValue): NamedValue[] {
  const shapes = [...shapesIn(value), ...urlPasswordsIn(value)].flatMap(({ start, end }) => {
    const [lead, part] = [value.slice(0, start), value.slice(start, end)];
    const readings = new Set([part, tryOrUndefined(() => decodeURIComponent(part)) ?? part]);
    return [...readings].map((one) => ({ name, value: one, lead }));
  });
  const fields = [...value.matchAll(FIELD)].flatMap(([whole, field = '', part = '']) =>
    (isSecretName(field, part) || /^(?:pwd|sig)$/i.test(field)) &&
    !isSetting(part) &&
    (isRandom(part) || !/^key$/i.test(field))
      ? { name, value: part, lead: whole.slice(0, -part.length) }
      : [],
  );
  return [...shapes, ...fields];
}

/** An entry of `passEnv` is a name, in which `*` stands for anything. */
export function isPassed(name: string, passEnv: readonly string[]): boolean {
  return passEnv.some((entry) => matchesWildcard(entry, name));
}

export function without(env: Environment, names: readonly string[]): Environment {
  const rest = Object.fromEntries(Object.entries(env).filter(([name]) => !names.includes(name)));
  // Git refuses to run if one of its numbered settings is missing.
  for (const number of names.flatMap((name) => GIT_SETTING.exec(name)?.[1] ?? []))
    Object.assign(rest, { [`GIT_CONFIG_KEY_${number}`]: 'longhaul.withheld', [`GIT_CONFIG_VALUE_${number}`]: '' });
  return rest;
}

/** Those that the script reads, or that a failure names. After a failure that sounds like a refused login, all. */
export function missedVariables(withheld: readonly string[], script: string, failure: string | undefined): string[] {
  const missed = withheld.filter((name) => {
    const word = `${escapeRegExp(name)}\\b`;
    const isSetHere = new RegExp(`\\b${word}=`).test(script);
    const isRead = new RegExp(`(?:\\$\\{?|printenv )${word}`).test(script);
    return !isSetHere && (isRead || new RegExp(`\\b${word}`).test(failure ?? ''));
  });
  return missed.length === 0 && REFUSED.test(failure ?? '') ? [...withheld] : missed;
}

export function withheldNote(names: readonly string[]): string {
  const [only] = names.length === 1 ? names : [];
  return only
    ? `${only} is a secret, so commands do not get it. The user can allow it with --pass-env ${only}, or passEnv.`
    : `${some(names)} are secrets, so commands do not get them. The user can allow one with --pass-env NAME, or passEnv.`;
}

/** For a failure that gives no sign of its cause. */
export function withheldReminder(names: readonly string[]): string {
  return `In case it matters: ${withheldNote(names)}`;
}

/** Such a line is the same after failures that have nothing else in common. */
export function withoutWithheldNote(log: string): string {
  return log.replace(/^\[.* so commands do not get (?:it|them)\. .*\]\n?/gm, '');
}
