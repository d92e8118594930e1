import { APIConnectionError, APIError } from '@anthropic-ai/sdk';
import { z } from 'zod';
import { messageOf, UserError } from '../core/errors';
import { oneLine } from '../core/text';

/** Why a request gave no answer. */
export type Fault = { readonly why: string } & (
  | {
      readonly kind: 'transient';
      readonly isOverload?: boolean;
      readonly retryAfterMs?: number;
      readonly status?: number;
    }
  | { readonly kind: 'overflow'; readonly tokens?: number; readonly limit?: number }
  /** The same request would be taken without some of its blocks. */
  | {
      readonly kind: 'rejected';
      readonly what: 'media' | 'bytes' | 'thinking';
      readonly said: string;
      readonly paths: string[];
    }
  // These two come of transient faults that went on for too long.
  | { readonly kind: 'overloaded' }
  | { readonly kind: 'over_budget' }
  | { readonly kind: 'lasting' }
);

const detailsSchema = z.object({ error: z.object({ details: z.object({ paths: z.array(z.string()) }) }) });
const MEDIA_CODES = ['image_dimensions_too_large', 'media_processing_failed'];
/** The API's own two wordings, and then those of gateways and local servers. */
const TOO_LONG =
  /prompt is too long|exceed context limit|input is too long|maximum context length|exceeds the available context/i;
const BAD_THINKING = /bound to a different conversation|`signature`|`(redacted_)?thinking` block/;

const MAX_MESSAGE_CHARS = 500;

/** An error event inside a stream has a type but no status. */
const STATUS_OF_TYPE: Partial<Record<string, number>> = {
  invalid_request_error: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
  overloaded_error: 529,
};

export function classify(error: unknown, model: string): Fault {
  if (error instanceof UserError) return { kind: 'lasting', why: error.message };
  if (!isApiError(error) || error instanceof APIConnectionError) return { kind: 'transient', why: withCauses(error) };

  const status = error.status ?? STATUS_OF_TYPE[error.type ?? ''] ?? 500;
  const said = oneLine(error.apiMessage ?? error.message, MAX_MESSAGE_CHARS);
  const lasting = (cure: string): Fault => ({ kind: 'lasting', why: `${cure} The API said (${status}): ${said}` });

  if (error.errorCode?.endsWith('spend_limit_reached') || said.startsWith('You have reached your specified')) {
    return lasting('The account has reached its spend limit. Raise it in the Anthropic Console.');
  }
  if (status === 402 || /credit balance is too low/i.test(said)) {
    return lasting('The account has no credit. Add some in the Anthropic Console.');
  }
  if (status === 401) return lasting('The API key was refused. Check ANTHROPIC_API_KEY where the worker is started.');
  if (status === 403) return lasting(`This key may not use ${model}. Use another key, or choose with --model.`);
  if (status === 404) return lasting(`The model ${model} was not found. Check --model and ANTHROPIC_BASE_URL.`);
  if (status < 500 && ![408, 409, 429].includes(status)) {
    const refused = lasting('The request was refused.');
    return curable(error, status, said, refused.why) ?? refused;
  }
  return {
    kind: 'transient',
    why: said,
    status,
    isOverload: status === 529,
    retryAfterMs: retryAfterMs(error.headers),
  };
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
  return oneLine(cause ? `${messageOf(error)} (${withCauses(cause)})` : messageOf(error), MAX_MESSAGE_CHARS);
}
