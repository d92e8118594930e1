import Anthropic, { APIError, NotFoundError } from '@anthropic-ai/sdk';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { wellFormed } from '../../core/text';
import { Slots } from '../../platform/commands/slots';
import {
  assertOneProvider,
  customHeaders,
  hasCredentials,
  NO_CREDENTIALS,
  providerOf,
  tokenIn,
  TUNING,
  urlIn,
} from '../../platform/configuration/provider';
import { fetchIn, loadUndici } from '../../platform/proxy/fetch';
import { AnswerReader } from './answer-reader';
import { faultFromError, isAboutCredentials } from './anthropic-faults';
import type { FailedStream, Fault, Model, ModelRequest, StreamedAnswer, StreamOptions } from './model';
import { idToSend, pinned, plainId, premiumOn } from './model-ids';
import { highestPrices, type ModelOverride, type ModelProfile, profileOf } from './profiles';
import { RateLimitGate } from './rate-limit-gate';
import { eventsOf } from './stream-events';

const LOOK_UP_TIMEOUT_MS = 5000;
/** A process that was frozen runs its timers before it reads the events that have been waiting. */
const LAST_LOOK_MS = 250;
/** Made once, since an error's stack is slow to take. */
const ENDED = new DOMException('The request has ended.', 'AbortError');

/** Why a request that costs nothing failed. With the first two, a real one may well work. */
interface ProbeFailure {
  readonly kind: 'cannot_count' | 'not_listed' | 'unreachable' | 'refused';
  readonly why: string;
}

/** The Messages API, from Anthropic, Bedrock or Vertex AI. */
export class ModelApi implements Model {
  readonly rateLimits = new RateLimitGate();
  private sdk: Promise<MessagesClient> | undefined;
  private hasBeenServed = false;
  private readonly described = new Map<string, Anthropic.ModelInfo>();

  constructor(
    private readonly env: Environment,
    readonly slots = new Slots(),
  ) {}

  /** A fault in the settings is left for the session to report. */
  async warmUp(): Promise<void> {
    await Promise.allSettled([this.client(), loadUndici()]);
  }

  async profile(name: string, overrides: Readonly<Record<string, ModelOverride>>): Promise<ModelProfile> {
    const id = pinned(name, this.env);
    const premium = premiumOn(id, this.env);
    const profile = profileOf(id, await this.describe(id), overrides[id] ?? overrides[name], premium);
    return profile.prices ? profile : { ...profile, assumedPrices: highestPrices(Object.values(overrides), premium) };
  }

  async stream(request: ModelRequest, options: StreamOptions): Promise<StreamedAnswer | FailedStream> {
    const { purpose, stallMs } = options;
    using stall = new StallTimer(stallMs);
    const signal = AbortSignal.any([options.signal, stall.signal]);
    const reader = new AnswerReader(request, options);
    let response: Response | undefined;
    try {
      // A turn's text was made well-formed as it was stored.
      const sent = purpose === 'turn' ? request : wellFormed(request);
      const body = { ...sent, model: idToSend(request.model, this.env), stream: true } as const;
      const headers = { 'x-longhaul-purpose': purpose, ...versionFor(request.model, this.env) };
      const { messages } = await this.client();
      response = await messages.create(body, { signal, headers }).asResponse();
      this.hasBeenServed = true;
      return await reader.read(eventsOf(response), () => stall.restart());
    } catch (error) {
      const fault = this.faultOf(signal.aborted ? signal.reason : error, request.model);
      // The clouds' clients keep the credentials that they first found, and would miss the user's logging in.
      if (isAboutCredentials(error) || fault.kind === 'account') this.sdk = undefined;
      // Behind a success that cannot be read, a model may have answered.
      const mayBeCharged = reader.hasBegun || (response !== undefined && !(error instanceof APIError));
      return { fault: { ...fault, ...(mayBeCharged && { mayBeCharged }) }, usage: reader.usage };
    }
  }

  /** Tries the credentials and the model in a way that costs nothing. Undefined if they work. */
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
      if (!hasCredentials(env)) throw new UserError(NO_CREDENTIALS);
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

/** Aborts a stream that brings no events. The SDK's own idle timeout would be satisfied by pings. */
class StallTimer {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  private readonly timer: NodeJS.Timeout;
  private lastLook: NodeJS.Timeout | undefined;

  constructor(ms: number) {
    const abort = (): void => this.controller.abort(new Error(`The stream stalled for ${ms / 1000} s.`));
    this.timer = setTimeout(() => (this.lastLook = setTimeout(abort, LAST_LOOK_MS)), ms);
  }

  restart(): void {
    clearTimeout(this.lastLook);
    this.timer.refresh();
  }

  /** The abort also has the SDK let go of the signal, which it does by itself only for a body that it reads. */
  [Symbol.dispose](): void {
    clearTimeout(this.lastLook);
    clearTimeout(this.timer);
    this.controller.abort(ENDED);
  }
}
