// Who serves the model, by the variables that Claude Code reads. No client is loaded here.
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { headerIn } from './variables';

export type Provider = 'anthropic' | 'bedrock' | 'vertex';

/** The server for `openai/` models stands beside whoever serves Claude. */
export type ModelServer = Provider | 'openai';

export const PROVIDER_NAMES: Record<ModelServer, string> = {
  anthropic: 'The API',
  bedrock: 'Bedrock',
  vertex: 'Vertex AI',
  openai: 'The OpenAI API',
};

/** Temporal does the retrying, and Longhaul watches the stream itself. The timeout is the longest that a timer takes. */
export const TUNING = { maxRetries: 0, streamIdleTimeout: null, timeout: 2 ** 31 - 1 };

const UNSUPPORTED = ['CLAUDE_CODE_USE_FOUNDRY', 'CLAUDE_CODE_USE_MANTLE', 'CLAUDE_CODE_USE_ANTHROPIC_AWS'];

export function providerOf(env: Environment): Provider {
  if (isOn(env.CLAUDE_CODE_USE_BEDROCK)) return 'bedrock';
  return isOn(env.CLAUDE_CODE_USE_VERTEX) ? 'vertex' : 'anthropic';
}

/** Prompts must not go to another company than the one that the user meant. */
export function assertOneProvider(env: Environment): void {
  if (isOn(env.CLAUDE_CODE_USE_BEDROCK) && isOn(env.CLAUDE_CODE_USE_VERTEX))
    throw new UserError('Both CLAUDE_CODE_USE_BEDROCK and CLAUDE_CODE_USE_VERTEX are set. Keep one.');
  const other = UNSUPPORTED.find((name) => isOn(env[name]));
  if (other && providerOf(env) === 'anthropic')
    throw new UserError(`${other} is set, but Longhaul has only Anthropic's API, Bedrock and Vertex AI. Unset it.`);
}

export function isOn(value: string | undefined): boolean {
  return /^(1|true|yes|on)$/i.test(value?.trim() ?? '');
}

export function awsRegion(env: Environment): string | undefined {
  return env.AWS_REGION?.trim() || env.AWS_DEFAULT_REGION?.trim() || undefined;
}

/** Given undefined, a client would look in the process's own environment. */
export function tokenIn(env: Environment, name: string): string | null {
  return headerIn(env, name) ?? null;
}

export function urlIn(env: Environment, name: string): string | undefined {
  const url = env[name]?.trim() || undefined;
  if (url && !(/^https?:\/\//i.test(url) && URL.canParse(url)))
    throw new UserError(`${name} is not a URL that starts with http:// or https://.`);
  return url;
}

export function customHeaders(env: Environment): Record<string, string> {
  const lines = (env.ANTHROPIC_CUSTOM_HEADERS ?? '').split('\n').map((line) => line.trim());
  const headers = lines.flatMap((line, index): [string, string][] => {
    if (line === '') return [];
    const [, name, value = ''] = /^([\w!#$%&'*+.^`|~-]+)\s*:\s*([\t -~]*)$/.exec(line) ?? [];
    if (!name) throw new UserError(`Line ${index + 1} of ANTHROPIC_CUSTOM_HEADERS is not "Name: value" in ASCII.`);
    return [[name, value]];
  });
  return Object.fromEntries(headers);
}

/** For a gateway that signs the cloud's requests itself, and may want a token of its own. */
export function gatewayHeaders(env: Environment): Record<string, string> {
  const token = tokenIn(env, 'ANTHROPIC_AUTH_TOKEN');
  return { ...(token && { Authorization: `Bearer ${token}` }), ...customHeaders(env) };
}

export const NO_CREDENTIALS =
  'The worker has no API key. Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN) where it is started, and run again.';

export function hasCredentials(env: Environment): boolean {
  return reachesClaude(env) || reachesOpenAi(env);
}

/** A local server needs no key. */
export function reachesOpenAi(env: Environment): boolean {
  return Boolean(env.OPENAI_API_KEY?.trim() || env.OPENAI_BASE_URL?.trim());
}

/** A cloud's may be in a file or come with the machine, so only a request can tell that there are none. */
export function reachesClaude(env: Environment): boolean {
  return providerOf(env) !== 'anthropic' || Boolean(env.ANTHROPIC_API_KEY?.trim() || env.ANTHROPIC_AUTH_TOKEN?.trim());
}
