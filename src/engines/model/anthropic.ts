import Anthropic, { APIError, NotFoundError } from '@anthropic-ai/sdk';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import {
  assertOneProvider,
  customHeaders,
  NO_CREDENTIALS,
  providerOf,
  reachesClaude,
  reachesOpenAi,
  tokenIn,
  TUNING,
  urlIn,
} from '../../platform/configuration/provider';
import { fetchIn, loadUndici } from '../../platform/proxy/fetch';
import { withoutForeignThinking } from './blocks';
import { faultFromError, isAboutCredentials } from './faults';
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
import { idToSend, pinned, plainId, premiumOn } from './model-ids';
import { type ModelOverride, type ModelProfile, profileOf, withAssumedPrices } from './profiles';
import { eventsOf } from './stream-events';
import { streamThrough } from './streaming';

const OR_OPENAI = 'Or use its OpenAI key, with --model openai/NAME.';

/** The Messages API, from Anthropic, Bedrock or Vertex AI. */
export class MessagesApi implements ModelAdapter {
  private sdk: Promise<MessagesClient> | undefined;
  private hasBeenServed = false;
  private readonly described = new Map<string, Anthropic.ModelInfo>();

  constructor(private readonly env: Environment) {}

  /** A fault in the settings is left for the session to report. */
  async warmUp(): Promise<void> {
    await Promise.allSettled([this.client(), loadUndici()]);
  }

  async profile(name: string, overrides: Readonly<Record<string, ModelOverride>>): Promise<ModelProfile> {
    const id = pinned(name, this.env);
    const premium = premiumOn(id, this.env);
    const profile = profileOf(id, await this.describe(id), overrides[id] ?? overrides[name], premium);
    return { ...withAssumedPrices(profile, overrides, premium), canSearch: providerOf(this.env) !== 'bedrock' };
  }

  stream(request: ModelRequest, options: StreamOptions): Promise<StreamedAnswer | FailedStream> {
    return streamThrough(request, options, {
      eventsOf,
      send: async (sent, { signal, headers }) => {
        const body = { ...withoutForeignThinking(sent), model: idToSend(sent.model, this.env), stream: true } as const;
        const sending = { signal, headers: { ...headers, ...versionFor(sent.model, this.env) } };
        const response = await (await this.client()).messages.create(body, sending).asResponse();
        this.hasBeenServed = true;
        return response;
      },
      faultOf: (error) => {
        const fault = this.faultOf(error, request.model);
        // The clouds' clients keep the credentials that they first found, and would miss the user's logging in.
        if (isAboutCredentials(error) || fault.kind === 'account') this.sdk = undefined;
        return fault;
      },
    });
  }

  async check(model: string): Promise<ProbeFailure | undefined> {
    try {
      const { models, messages } = await this.client();
      const options = { timeout: LOOK_UP_TIMEOUT_MS, headers: versionFor(model, this.env) };
      const request = { model: idToSend(model, this.env), messages: [{ role: 'user' as const, content: '.' }] };
      await (models ? models.retrieve(model, {}, options) : messages.countTokens(request, options));
      return undefined;
    } catch (error) {
      const { kind, why } = this.faultOf(error, model);
      if (providerOf(this.env) !== 'anthropic' && cannotCount(error)) return { kind: 'cannot_count', why };
      if (error instanceof NotFoundError) return { kind: 'not_listed', why };
      return { kind: kind === 'transient' ? 'unreachable' : 'refused', why };
    }
  }

  private faultOf(error: unknown, model: string): Fault {
    return faultFromError(error, idToSend(model, this.env), this.env, this.hasBeenServed);
  }

  /** What the Models API says of a model. Gateways often lack it, so any failure gives undefined. */
  private async describe(model: string): Promise<Anthropic.ModelInfo | undefined> {
    try {
      const info =
        this.described.get(model) ??
        (await (await this.client()).models?.retrieve(model, {}, { timeout: LOOK_UP_TIMEOUT_MS }));
      if (info) this.described.set(model, info);
      return info;
    } catch {
      return undefined;
    }
  }

  private client(): Promise<MessagesClient> {
    return (this.sdk ??= clientFor(this.env));
  }
}

/** What the three official clients have in common. */
interface MessagesClient {
  readonly messages: Pick<Anthropic['messages'], 'create' | 'countTokens'>;
  /** The clouds have no Models API. */
  readonly models?: Anthropic['models'];
}

/**
 * Each cloud's package is loaded only when used, and through a module of ours: `import()` of the package itself would
 * bring the SDK's other build, whose errors are of other classes.
 */
async function clientFor(env: Environment): Promise<MessagesClient> {
  assertOneProvider(env);
  switch (providerOf(env)) {
    case 'bedrock':
      return (await import('./bedrock.js')).bedrockClient(env);
    case 'vertex':
      return (await import('./vertex.js')).vertexClient(env);
    case 'anthropic':
      if (!reachesClaude(env))
        throw new UserError(reachesOpenAi(env) ? `${NO_CREDENTIALS} ${OR_OPENAI}` : NO_CREDENTIALS);
      return new Anthropic({
        ...TUNING,
        fetch: fetchIn(env),
        apiKey: tokenIn(env, 'ANTHROPIC_API_KEY'),
        authToken: tokenIn(env, 'ANTHROPIC_AUTH_TOKEN'),
        baseURL: urlIn(env, 'ANTHROPIC_BASE_URL') ?? null,
        defaultHeaders: customHeaders(env),
      });
  }
}

/** A cloud counts tokens for only some models, and under a permission of its own. */
function cannotCount(error: unknown): boolean {
  if (!(error instanceof APIError)) return false;
  return error.status === 400 || error.status === 404 || /bedrock:CountTokens/.test(error.message);
}

/** Bedrock serves the models up to 4.6 only under its first version of the API. */
function versionFor(model: string, env: Environment): Record<string, string> {
  const isEarly = providerOf(env) === 'bedrock' && /^claude-[a-z]+-(3(-\d)?|4(-[0-6])?)$/.test(plainId(model));
  return isEarly ? { 'anthropic-version': 'bedrock-2023-05-31' } : {};
}
