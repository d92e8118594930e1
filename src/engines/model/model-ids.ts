// A session knows a model by Anthropic's id. Each cloud has another, which is made only as a request is sent.
import type { Environment } from '../../core/environment';
import { awsRegion, providerOf } from '../../platform/configuration/provider';

export const MODEL_ALIASES = new Map([
  ['opus', 'claude-opus-5-6'],
  ['sonnet', 'claude-sonnet-5-6'],
  ['haiku', 'claude-haiku-5-5'],
  ['fable', 'claude-fable-5-2'],
]);

export const DEFAULT_CHEAP_MODEL = 'claude-haiku-5-5';

const OPENAI_PREFIX = 'openai/';
/** Claude Code's, and no part of an id. */
const LARGE_WINDOW_MARK = /\[1m\]$/i;
/** The clouds know these only with their dates. */
const DATED = new Map([
  ['claude-haiku-4-5', 'claude-haiku-4-5-20251001'],
  ['claude-opus-4-5', 'claude-opus-4-5-20251101'],
  ['claude-sonnet-4-5', 'claude-sonnet-4-5-20250929'],
]);
/** Bedrock's one id with a version and no date. */
const VERSIONED = 'claude-opus-4-6';
/** A date, a version or a window. Any other suffix may stand for another price. */
const SUFFIXES = /([-@](\d{8}|latest|default))?(-v\d+(:\d+)?)?(\[1m\])?$/;
/** Both clouds charge this much more for a request that is kept in one geography. */
const REGIONAL_PREMIUM = 1.1;

/** Whether the model is reached through Chat Completions, and not the Messages API. */
export function isOpenAi(name: string): boolean {
  return name.startsWith(OPENAI_PREFIX);
}

/** The model for an id or an alias. ANTHROPIC_DEFAULT_OPUS_MODEL and its like replace a family's current one. */
export function pinned(name: string, env: Environment): string {
  const bare = name.replace(LARGE_WINDOW_MARK, '');
  const id = MODEL_ALIASES.get(bare) ?? bare;
  const [family] = [...MODEL_ALIASES].find(([, current]) => current === id) ?? [];
  const pin = family && env[`ANTHROPIC_DEFAULT_${family.toUpperCase()}_MODEL`]?.trim();
  return pin ? pin.replace(LARGE_WINDOW_MARK, '') : id;
}

/** An id that is already a cloud's own, or an ARN, is left as it is. */
export function idToSend(id: string, env: Environment): string {
  if (isOpenAi(id)) return id.slice(OPENAI_PREFIX.length);
  const provider = providerOf(env);
  if (provider === 'anthropic' || !/^claude-[a-z\d-]+$/.test(id)) return id;
  const dated = DATED.get(id) ?? id;
  if (provider === 'vertex') return dated.replace(/-(\d{8})$/, '@$1');
  return `${geographyOf(env)}.anthropic.${id === VERSIONED ? `${id}-v1` : dated.replace(/-\d{8}$/, '$&-v1:0')}`;
}

/** Anthropic's own id, without what a cloud or a gateway puts around it, as in `bedrock/us.anthropic.…-v1:0`. */
export function plainId(id: string): string {
  return id
    .toLowerCase()
    .replace(/^.*\b(?=claude-)/, '')
    .replace(SUFFIXES, '')
    .replace(/(?<=\d)\.(?=\d)/, '-')
    .replace(/^claude-(\d+(?:-\d+)?)-([a-z]+)$/, 'claude-$2-$1');
}

/** By how much the list prices are multiplied. */
export function premiumOn(id: string, env: Environment): number {
  return isRegional(idToSend(id, env), env) ? REGIONAL_PREMIUM : 1;
}

function isRegional(sentId: string, env: Environment): boolean {
  const geography = /(?:^|\/)([a-z-]+)\.anthropic\./.exec(sentId)?.[1];
  switch (providerOf(env)) {
    case 'bedrock':
      return geography !== 'global';
    case 'vertex':
      return env.CLOUD_ML_REGION?.trim() !== 'global';
    case 'anthropic':
      // Behind a gateway, only the id can tell.
      return geography !== undefined && geography !== 'global';
  }
}

/** Bedrock serves current models only through inference profiles, which are named after where they may route. */
function geographyOf(env: Environment): string {
  return (
    env.ANTHROPIC_BEDROCK_REGION_PREFIX?.trim() || (/^(us-gov|us|eu)-/.exec(awsRegion(env) ?? '')?.[1] ?? 'global')
  );
}
