// A session knows a model by Anthropic's id. Each cloud has another, which is made only as a request is sent.
import type { Environment } from '../../core/environment';
import { awsRegion, providerOf } from '../../platform/configuration/provider';

export const MODEL_ALIASES = new Map([
  ['opus', 'claude-opus-5-6'],
  ['sonnet', 'claude-sonnet-5-6'],
  ['haiku', 'claude-haiku-5-5'],
  ['fable', 'claude-fable-5-2'],
]);

/** The clouds know these only with their dates. */
const DATED = new Map([['claude-haiku-4-5', 'claude-haiku-4-5-20251001']]);
/** Both clouds charge this much more for a request that is kept in one geography. */
const REGIONAL_PREMIUM = 1.1;

/** What ANTHROPIC_DEFAULT_OPUS_MODEL and its like put in the place of a family's current model. */
export function pinned(id: string, env: Environment): string {
  const [family] = [...MODEL_ALIASES].find(([, current]) => current === id) ?? [];
  const pin = family && env[`ANTHROPIC_DEFAULT_${family.toUpperCase()}_MODEL`]?.trim();
  // Claude Code's mark for the large window is no part of the id.
  return pin ? pin.replace(/\[1m\]$/i, '') : id;
}

/** An id that is already a cloud's own, or an ARN, is left as it is. */
export function idToSend(id: string, env: Environment): string {
  const provider = providerOf(env);
  if (provider === 'anthropic' || !/^claude-[a-z\d-]+$/.test(id)) return id;
  const dated = DATED.get(id) ?? id;
  if (provider === 'vertex') return dated.replace(/-(\d{8})$/, '@$1');
  return `${geographyOf(env)}.anthropic.${dated.replace(/-\d{8}$/, '$&-v1:0')}`;
}

/** Without a cloud's prefix, date and version. */
export function plainId(id: string): string {
  return id.replace(/^(arn:[^/]*\/)?([\w-]+\.)?anthropic\./, '').replace(/([-@]\d{8})?(-v\d+(:\d+)?)?$/, '');
}

/** By how much the list prices are multiplied. */
export function premiumOn(id: string, env: Environment): number {
  const provider = providerOf(env);
  const isRegional =
    provider === 'bedrock'
      ? !/(^|\/)global\./.test(idToSend(id, env))
      : provider === 'vertex' && env.CLOUD_ML_REGION?.trim() !== 'global';
  return isRegional ? REGIONAL_PREMIUM : 1;
}

/** Bedrock serves current models only through inference profiles, which are named after where they may route. */
function geographyOf(env: Environment): string {
  return (
    env.ANTHROPIC_BEDROCK_REGION_PREFIX?.trim() || (/^(us-gov|us|eu)-/.exec(awsRegion(env) ?? '')?.[1] ?? 'global')
  );
}
