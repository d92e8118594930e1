// What the SDK's errors, and the words in them, mean for the request.
import { APIConnectionError, APIError } from '@anthropic-ai/sdk';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { oneLine } from '../../core/text';
import { type Provider, PROVIDER_NAMES, providerOf } from '../../platform/configuration/provider';
import { workerSecrets } from '../../platform/secrets/credentials';
import { redacted } from '../../platform/secrets/redaction';
import type { Fault } from './model';

const detailsSchema = z.object({ error: z.object({ details: z.object({ paths: z.array(z.string()) }) }) });
const messageSchema = z.object({ message: z.string() }).transform(({ message }) => message);
/** Bedrock's errors are a bare message, and those of Vertex AI's streams come in a list. */
const cloudSchema = messageSchema.or(z.tuple([z.object({ error: messageSchema })]).transform(([{ error }]) => error));
const MEDIA_CODES = ['image_dimensions_too_large', 'media_processing_failed'];
/** The API's own two wordings, and then those of gateways and local servers. */
const TOO_LONG =
  /prompt is too long|exceed context limit|input is too long|maximum context length|exceeds the available context/i;
const BAD_THINKING = /bound to a different conversation|`signature`|`(redacted_)?thinking` block/;

/** How the clouds' clients say that they could not get credentials, and that there are none at all. */
const CREDENTIALS_FAILED = /^Failed to (resolve AWS|acquire Google OAuth) credentials/;
const NO_CREDENTIALS = /Could not load (the default )?credentials|Unable to read the credential file/;
/** A token that a cloud's client fetched by itself is known only by where it stands. */
const QUOTED_TOKEN = /(x-amz-security-token: ?|\bBearer )[\w.~+/=-]{16,}/gi;

const MAX_MESSAGE_CHARS = 500;

const TO_CHECK: Record<Provider, { credentials: string; model: string }> = {
  anthropic: { credentials: 'ANTHROPIC_API_KEY', model: 'ANTHROPIC_BASE_URL' },
  bedrock: {
    credentials: 'AWS_PROFILE, the AWS keys or AWS_BEARER_TOKEN_BEDROCK',
    model: 'AWS_REGION, or pin its id with ANTHROPIC_DEFAULT_OPUS_MODEL and its like',
  },
  vertex: {
    credentials: 'GOOGLE_APPLICATION_CREDENTIALS or `gcloud auth application-default login`',
    model: 'CLOUD_ML_REGION, or pin its id with ANTHROPIC_DEFAULT_OPUS_MODEL and its like',
  },
};

/** An error event inside a stream has a type but no status. */
const STATUS_OF_TYPE: Partial<Record<string, number>> = {
  invalid_request_error: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
  rate_limit_error: 429,
  overloaded_error: 529,
  // Bedrock's own.
  validationException: 400,
  throttlingException: 429,
  serviceUnavailableException: 503,
};

/** If this worker `hasBeenServed`, credentials that are missing now are likely to be back. */
export function faultFromError(error: unknown, model: string, env: Environment, hasBeenServed: boolean): Fault {
  const provider = providerOf(env);
  const check = TO_CHECK[provider];
  const isCloud = provider !== 'anthropic';
  // A fault's words go into history and the store.
  const safe = (text: string): string =>
    oneLine(redacted(text, workerSecrets(env)).replace(QUOTED_TOKEN, '$1[redacted]'), MAX_MESSAGE_CHARS);
  if (error instanceof UserError) return { kind: 'lasting', why: error.message };
  if (!isApiError(error) || error instanceof APIConnectionError) {
    const why = safe(withCauses(error));
    if (hasBeenServed || !isAboutCredentials(error) || !NO_CREDENTIALS.test(why)) return { kind: 'transient', why };
    const cure = `The worker has no credentials. Check ${check.credentials} where it is started.`;
    return { kind: 'lasting', why: `${cure} ${why}` };
  }

  const status = error.status ?? STATUS_OF_TYPE[error.type ?? ''] ?? 500;
  const said = safe(error.apiMessage ?? cloudSchema.safeParse(error.error).data ?? error.message);
  const explained = (cure: string): string => `${cure} ${PROVIDER_NAMES[provider]} said (${status}): ${said}`;
  const lasting = (cure: string): Fault => ({ kind: 'lasting', why: explained(cure) });
  const ofAccount = (cure: string): Fault => ({ kind: 'account', why: explained(cure) });

  if (error.errorCode?.endsWith('spend_limit_reached') || said.startsWith('You have reached your specified')) {
    return ofAccount('The account has reached its spend limit. Raise it in the Anthropic Console.');
  }
  if (status === 402 || /credit balance is too low/i.test(said)) {
    return ofAccount('The account has no credit. Add some in the Anthropic Console.');
  }
  const checkCredentials = `Check ${check.credentials} where the worker is started.`;
  if (isCloud && (status === 401 || status === 403))
    return ofAccount(`The credentials were refused, or may not use ${model}. ${checkCredentials}`);
  if (status === 401) return ofAccount(`The API key was refused. ${checkCredentials}`);
  if (status === 403) return ofAccount(`This key may not use ${model}. Use another key, or choose with --model.`);
  if (status === 404 || /model identifier is invalid|on-demand throughput isn.t supported/i.test(said))
    return lasting(`The model ${model} was not found. Check --model and ${check.model}.`);
  // 424 is Bedrock's word for a failure of the model behind it.
  if (status < 500 && ![408, 409, 424, 429].includes(status)) {
    const refused = lasting('The request was refused.');
    return curable(error, status, said, refused.why) ?? refused;
  }
  const isOverload = status === 529 || (isCloud && status === 503);
  return { kind: 'transient', why: said, status, isOverload, retryAfterMs: retryAfterMs(error.headers) };
}

export function isAboutCredentials(error: unknown): boolean {
  return CREDENTIALS_FAILED.test(messageOf(error));
}

function curable(error: APIError, status: number, said: string, why: string): Fault | undefined {
  if (TOO_LONG.test(said)) {
    const [, tokens, limit] = /(\d+)(?: tokens| \+ \d+) > (\d+)/.exec(said.replace(/,(?=\d{3})/g, '')) ?? [];
    return { kind: 'overflow', why, tokens: Number(tokens) || undefined, limit: Number(limit) || undefined };
  }
  const paths = detailsSchema.safeParse(error.error).data?.error.details.paths ?? said.match(/messages(\.\w+)+/g) ?? [];
  const rejected = { kind: 'rejected', why, said, paths } as const;
  if (status === 413) return { ...rejected, what: 'bytes' };
  if (MEDIA_CODES.includes(error.errorCode ?? '') || /\bimages?\b/i.test(said)) return { ...rejected, what: 'media' };
  return BAD_THINKING.test(said) ? { ...rejected, what: 'thinking' } : undefined;
}

function isApiError(error: unknown): error is APIError {
  return error instanceof APIError;
}

/** The header holds seconds or a date. */
function retryAfterMs(headers: Headers | undefined): number | undefined {
  const value = headers?.get('retry-after') ?? '';
  const ms = Number(value) * 1000 || Date.parse(value) - Date.now();
  return Number.isFinite(ms) && ms > 0 ? ms : undefined;
}

/** "Connection error" alone does not say whether the name, the port or the certificate is at fault. */
function withCauses(error: unknown): string {
  const cause = error instanceof Error ? error.cause : undefined;
  return cause ? `${messageOf(error)} (${withCauses(cause)})` : messageOf(error);
}
