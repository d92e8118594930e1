import { APIError } from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { reachesOpenAi, tokenIn, TUNING, urlIn } from '../../platform/configuration/provider';
import { fetchIn } from '../../platform/proxy/fetch';
import { mediaPathsIn } from './blocks';
import { chatEventsOf } from './chat-events';
import { type ChatDialect, chatRequestOf, toolNamesIn } from './chat-request';
import { faultFromError } from './faults';
import {
  type FailedStream,
  type Fault,
  LOOK_UP_TIMEOUT_MS,
  type ModelAdapter,
  type ModelRequest,
  type ProbeFailure,
  type StreamedAnswer,
  type StreamOptions,
} from './model';
import { idToSend } from './model-ids';
import { type ModelOverride, type ModelProfile, profileOf, withAssumedPrices } from './profiles';
import { type Sending, streamThrough } from './streaming';

const NO_KEY =
  'The worker has no key for openai/ models. Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server, where it is started.';

/** What servers say of a field that they do not take, and how to do without it. */
const DIALECTS: [RegExp, ChatDialect][] = [
  [/use .?max_completion_tokens/i, { limitField: 'max_completion_tokens' }],
  [/(unrecognized|unsupported|unknown|extra).*max_completion_tokens/i, { limitField: 'max_tokens' }],
  [/reasoning_effort to .?none/i, { toolsNeedNoEffort: true }],
  [/stream_options/, { lacksStreamOptions: true }],
];
/** A server for text alone has many ways to refuse an image or a file, and some never say which it was. */
const ABOUT_CONTENT = /\bfile\b|content|message format|vision/i;

/** OpenAI's Chat Completions, which many other servers speak too. */
export class ChatCompletionsApi implements ModelAdapter {
  private sdk: OpenAI | undefined;
  private readonly dialects = new Map<string, ChatDialect>();

  constructor(private readonly env: Environment) {}

  /** Its Models API tells nothing of limits. */
  async profile(name: string, overrides: Readonly<Record<string, ModelOverride>>): Promise<ModelProfile> {
    return withAssumedPrices(profileOf(name, undefined, overrides[name]), overrides);
  }

  stream(request: ModelRequest, options: StreamOptions): Promise<StreamedAnswer | FailedStream> {
    return streamThrough(request, options, {
      send: (sent, sending) => this.send(sent, sending),
      eventsOf: (response) => chatEventsOf(response, toolNamesIn(request)),
      faultOf: (error) => blamingMedia(this.faultOf(error, request.model), error, request),
    });
  }

  async check(model: string): Promise<ProbeFailure | undefined> {
    try {
      // More servers have the list than the single entry.
      const { data } = await this.client().models.list({ timeout: LOOK_UP_TIMEOUT_MS });
      const isListed = data.some(({ id }) => id === idToSend(model, this.env));
      return isListed ? undefined : { kind: 'not_listed', why: `${model} is not listed.` };
    } catch (error) {
      const { kind, why } = this.faultOf(error, model);
      if (error instanceof APIError && error.status === 404) return { kind: 'not_listed', why };
      return { kind: kind === 'transient' ? 'unreachable' : 'refused', why };
    }
  }

  /** A refusal of a field costs nothing, so the request goes again at once, and the worker remembers. */
  private async send(request: ModelRequest, sending: Sending): Promise<Response> {
    const { model } = request;
    const id = idToSend(model, this.env);
    // OpenAI refuses the older field, and most other servers ignore the newer.
    const usual = { limitField: /^(gpt-|o)\d/.test(id) ? 'max_completion_tokens' : 'max_tokens' } as const;
    const untried = new Set(DIALECTS);
    for (let dialect: ChatDialect = this.dialects.get(model) ?? usual; ;) {
      try {
        const body = chatRequestOf({ ...request, model: id }, dialect);
        return await this.client().chat.completions.create(body, sending).asResponse();
      } catch (error) {
        const said = isBadRequest(error) ? `${messageOf(error)} ${JSON.stringify(error.error)}` : '';
        const cure = [...untried].find(([words]) => words.test(said));
        if (!cure) throw error;
        untried.delete(cure);
        dialect = { ...dialect, ...cure[1] };
        this.dialects.set(model, dialect);
      }
    }
  }

  private faultOf(error: unknown, model: string): Fault {
    return faultFromError(error, idToSend(model, this.env), this.env, false, 'openai');
  }

  private client(): OpenAI {
    const { env } = this;
    if (!reachesOpenAi(env)) throw new UserError(NO_KEY);
    const apiKey = tokenIn(env, 'OPENAI_API_KEY');
    return (this.sdk ??= new ChatClient({
      maxRetries: TUNING.maxRetries,
      timeout: TUNING.timeout,
      fetch: fetchIn(env),
      baseURL: urlIn(env, 'OPENAI_BASE_URL') ?? null,
      organization: tokenIn(env, 'OPENAI_ORG_ID'),
      project: tokenIn(env, 'OPENAI_PROJECT_ID'),
      // The client insists on a key, which a local server does not.
      apiKey: apiKey ?? 'none',
      defaultHeaders: apiKey ? {} : { Authorization: null },
      // At the level that OPENAI_LOG may ask for, it would print whole prompts.
      logLevel: 'off',
    }));
  }
}

/** Throws the errors that `faultFromError` reads. The SDK's own lose every body that is not in OpenAI's shape. */
class ChatClient extends OpenAI {
  protected override makeStatusError(status: number, body: object, text: string | undefined, headers: Headers): never {
    throw new APIError(status, body, text, headers);
  }
}

function isBadRequest(error: unknown): error is APIError {
  return error instanceof APIError && (error.status === 400 || error.status === 422);
}

/** These servers name no block, and one that refuses an image is likely to refuse them all. */
function blamingMedia(fault: Fault, error: unknown, request: ModelRequest): Fault {
  const paths = mediaPathsIn(request).map(({ path }) => path);
  if (fault.kind === 'rejected') return { ...fault, paths };
  const isBlamed = fault.kind === 'lasting' && isBadRequest(error) && ABOUT_CONTENT.test(fault.why);
  return isBlamed && paths.length > 0 ? { ...fault, kind: 'rejected', what: 'media', said: fault.why, paths } : fault;
}
