// What an API's errors, and the words in them, mean for the request.
import { APIConnectionError, APIError } from '@anthropic-ai/sdk';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { oneLine } from '../../core/text';
import { type ModelServer, PROVIDER_NAMES, providerOf } from '../../platform/configuration/provider';
import { workerSecrets } from '../../platform/secrets/credentials';
import { redacted } from '../../platform/secrets/redaction';
import type { Fault } from './model';

const detailsSchema = z.object({ error: z.object({ details: z.object({ paths: z.array(z.string()) }) }) });
const messageSchema = z.object({ message: z.string() }).transform(({ message }) => message);
const wordsSchema = z.string().or(messageSchema);
const nestedSchema = z.object({ error: wordsSchema }).transform(({ error }) => error);
/** Bedrock's errors are a bare message, those of Vertex AI's streams come in a list, and FastAPI's are a `detail`. */
const saidSchema = z.union([
  nestedSchema,
  messageSchema,
  z.tuple([nestedSchema]).transform(([said]) => said),
  z.object({ detail: wordsSchema.or(nestedSchema) }).transform(({ detail }) => detail),
]);
/** Where gateways put a status or a name for the error. */
const codeSchema = z.object({ error: z.object({ code: z.coerce.string() }) }).transform(({ error }) => error.code);

const TOO_MUCH_MEDIA = /maximum of \d+ PDF pages|too (much media|many images)/i;
const MEDIA = /\b(images?|image_url|pdf|document|file_data|multimodal)\b/i;
const MEDIA_CODES = ['image_dimensions_too_large', 'media_processing_failed'];
/** What the API, the clouds, gateways and local servers call the model's window, and what they say of a prompt past it. */
const WINDOW = /context.?(window|length|size|limit)|(prompt|input|model|sequence) length|max_model_len/i;
const PAST_IT = /exceed|too (long|large|big|many)|(longer|larger|greater|more) than|overflow|maximum|fit\b|\bfull\b/i;
const TOO_LONG =
  /\b(prompt|input|conversation|context|messages?) (is |was |are )?too (long|large)|too many (input |prompt |total text )?(tokens|bytes)|(input|prompt) tokens?\b.{0,40}exceed|exceed.{0,30}(?<!output) token limit|reduce the length of the (messages|prompt)/i;
/** OpenAI's 429 for a request that is larger than a whole minute's allowance, which no wait cures. */
const OVER_ALLOWANCE = /Request too large.{0,200}Limit (\d+)/;
const THROTTLED = /rate.?limit|throttl|per.min|please wait/i;
const BAD_THINKING =
  /bound to a different conversation|`signature`|thinking\.signature|signature.{0,20}thinking|`(redacted_)?thinking` block/i;
/** The API's, LiteLLM's and OpenAI's. */
const SPEND_LIMIT =
  /spend_limit_reached|You have reached your specified|budget_exceeded|Budget has been exceeded|billing_hard_limit/;
const NO_SUCH_MODEL =
  /model identifier is invalid|on-demand throughput isn.t supported|Invalid model name|model_not_found/i;
const NO_CREDIT = /credit balance is too low|insufficient_quota/i;

/** How the clouds' clients say that they could not get credentials, and that there are none at all. */
const CREDENTIALS_FAILED = /^Failed to (resolve AWS|acquire Google OAuth) credentials/;
const NO_CREDENTIALS = /Could not load (the default )?credentials|Unable to read the credential file/;
/** A token that a cloud's client fetched by itself is known only by where it stands. */
const QUOTED_TOKEN = /(x-amz-security-token: ?|\bBearer )[\w.~+/=-]{16,}/gi;

const MAX_MESSAGE_CHARS = 500;
const MAX_CLUE_CHARS = 2000;
/** To ask again costs nothing, and a mistaken header would hold every session of the worker. */
const MAX_RETRY_AFTER_MS = 3_600_000;

const TO_CHANGE = 'To change it, run `longhaul up` with the new one, or restart your own worker.';

const TO_CHECK: Record<ModelServer, { credentials: string; model: string }> = {
  anthropic: { credentials: 'ANTHROPIC_API_KEY', model: 'ANTHROPIC_BASE_URL' },
  openai: { credentials: 'OPENAI_API_KEY', model: 'OPENAI_BASE_URL' },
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
const STATUS_OF_TYPE = new Map(
  Object.entries({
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
  }),
);

/** If this worker `hasBeenServed`, credentials that are missing now are likely to be back. */
export function faultFromError(
  error: unknown,
  model: string,
  env: Environment,
  hasBeenServed: boolean,
  provider: ModelServer = providerOf(env),
): Fault {
  const check = TO_CHECK[provider];
  const isCloud = provider === 'bedrock' || provider === 'vertex';
  const billing = provider === 'openai' ? "the provider's billing settings" : 'the Anthropic Console';
  // A fault's words go into history and the store.
  const safe = (text: string): string =>
    oneLine(redacted(text, workerSecrets(env)).replace(QUOTED_TOKEN, '$1[redacted]'), MAX_MESSAGE_CHARS);
  // The worker's own variables are at fault, and a worker that is started with better ones can go on.
  const mistake = causesOf(error).find((cause) => cause instanceof UserError);
  if (mistake) return { kind: 'account', why: mistake.message };
  if (!isApiError(error) || error instanceof APIConnectionError) {
    const why = safe(withCauses(error));
    if (hasBeenServed || !isAboutCredentials(error) || !NO_CREDENTIALS.test(why)) return { kind: 'transient', why };
    const cure = `The worker has no credentials. Check ${check.credentials} where it is started.`;
    return { kind: 'account', why: `${cure} ${why}` };
  }

  const code = codeSchema.safeParse(error.error).data ?? '';
  const status = error.status ?? STATUS_OF_TYPE.get(error.type ?? '') ?? (/^[45]\d\d$/.test(code) ? Number(code) : 500);
  const words = saidSchema.safeParse(error.error).data ?? error.message;
  const said = safe(words);
  // A gateway puts much of its own ahead of the provider's words, and may put the whole request after them.
  const clues = `${error.errorCode} ${String(error.type)} ${code} ${words.slice(0, MAX_CLUE_CHARS)}`;
  const explained = (cure: string): string => `${cure} ${PROVIDER_NAMES[provider]} said (${status}): ${said}`;
  const lasting = (cure: string): Fault => ({ kind: 'lasting', why: explained(cure) });
  const ofAccount = (cure: string): Fault => ({ kind: 'account', why: explained(cure) });
  const ofModel = (cure: string): Fault => ({ kind: 'account', why: explained(cure), isAboutModel: true });

  if (SPEND_LIMIT.test(clues))
    return ofAccount(`The account has reached its spend limit. Raise it in ${billing}, or at your gateway.`);
  if (status === 402 || NO_CREDIT.test(clues)) return ofAccount(`The account has no credit. Add some in ${billing}.`);
  const checkCredentials = `Check ${check.credentials} where the worker is started. ${TO_CHANGE}`;
  if (isCloud && (status === 401 || status === 403)) {
    const cure = `The credentials were refused, or may not use ${model}. ${checkCredentials}`;
    return status === 403 ? ofModel(cure) : ofAccount(cure);
  }
  if (status === 401) return ofAccount(`The API key was refused. ${checkCredentials}`);
  if (status === 403) return ofModel(`This key may not use ${model}. Use another key, or choose with --model.`);
  if (status === 404 || NO_SUCH_MODEL.test(clues))
    return lasting(`The model ${model} was not found. Check --model and ${check.model}.`);

  const refused = lasting('The request was refused.');
  const allowance = OVER_ALLOWANCE.exec(clues)?.[1];
  if (allowance) return { kind: 'overflow', why: refused.why, limit: Number(allowance) };
  // A gateway may give any status to an overflow. In a rate limit, the tokens are too many for the minute.
  const overflow = status === 429 || THROTTLED.test(clues) ? undefined : overflowIn(clues, refused.why);
  if (overflow) return overflow;
  // 424 is Bedrock's word for a failure of the model behind it.
  if (status < 500 && ![408, 409, 424, 429].includes(status))
    return curable(error, status, said, refused.why) ?? refused;
  const isOverload = status === 529 || (provider !== 'anthropic' && status === 503) || /overloaded_error/.test(clues);
  return { kind: 'transient', why: said, status, isOverload, retryAfterMs: retryAfterMs(error.headers) };
}

export function isAboutCredentials(error: unknown): boolean {
  return CREDENTIALS_FAILED.test(messageOf(error));
}

function overflowIn(clues: string, why: string): Fault | undefined {
  if (!TOO_LONG.test(clues) && !(WINDOW.test(clues) && PAST_IT.test(clues))) return undefined;
  const plain = clues.replace(/,(?=\d{3})/g, '');
  const [, tokens, most] = /(\d+)(?: tokens| \+ \d+) > (\d+)/.exec(plain) ?? [];
  const limit = most ?? /maximum context length is (\d+)/.exec(plain)?.[1];
  return { kind: 'overflow', why, tokens: Number(tokens) || undefined, limit: Number(limit) || undefined };
}

function curable(error: APIError, status: number, said: string, why: string): Fault | undefined {
  const paths = detailsSchema.safeParse(error.error).data?.error.details.paths ?? said.match(/messages(\.\w+)+/g) ?? [];
  const rejected = { kind: 'rejected', why, said, paths } as const;
  if (status === 413 || TOO_MUCH_MEDIA.test(said)) return { ...rejected, what: 'bytes' };
  if (MEDIA_CODES.includes(error.errorCode ?? '') || MEDIA.test(said)) return { ...rejected, what: 'media' };
  return BAD_THINKING.test(said) ? { ...rejected, what: 'thinking' } : undefined;
}

function isApiError(error: unknown): error is APIError {
  return error instanceof APIError;
}

/** The standard header holds seconds or a date. */
function retryAfterMs(headers: Headers | undefined): number | undefined {
  const value = headers?.get('retry-after') ?? '';
  const ms = Number(headers?.get('retry-after-ms')) || Number(value) * 1000 || Date.parse(value) - Date.now();
  return Number.isFinite(ms) && ms > 0 ? Math.min(ms, MAX_RETRY_AFTER_MS) : undefined;
}

/** "Connection error" alone does not say whether the name, the port or the certificate is at fault. */
function withCauses(error: unknown): string {
  return causesOf(error)
    .map(messageOf)
    .reduceRight((inner, outer) => `${outer} (${inner})`);
}

function causesOf(error: unknown): unknown[] {
  return [error, ...(error instanceof Error && error.cause ? causesOf(error.cause) : [])];
}
