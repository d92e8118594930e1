import type Anthropic from '@anthropic-ai/sdk';
import type { Environment } from '../../core/environment';
import { Slots } from '../../platform/commands/slots';
import { providerOf } from '../../platform/configuration/provider';
import { workerSecrets } from '../../platform/secrets/credentials';
import { type MessagesClient, clientFor } from './clients';
import { classify, type Fault, isAboutCredentials } from './faults';
import { idToSend, pinned, premiumOn } from './model-ids';
import { highestPrices, type ModelProfile, profileOf } from './profiles';
import { RateLimitGate } from './rate-limit-gate';
import type { ModelOverride } from './settings';

const LOOK_UP_TIMEOUT_MS = 5000;

export type ModelRequest = Omit<Anthropic.MessageCreateParamsStreaming, 'stream'>;

export interface StreamOptions {
  /** Sent as `x-longhaul-purpose`, by which gateways can attribute cost. */
  readonly purpose: string;
  readonly stallMs: number;
  readonly signal: AbortSignal;
}

/** The Messages API, with no retries of its own: Temporal does those, durably. */
export class ModelApi {
  readonly rateLimits = new RateLimitGate();
  private sdk: Promise<MessagesClient> | undefined;
  private hasBeenServed = false;
  private readonly described = new Map<string, Anthropic.ModelInfo>();

  constructor(
    private readonly env: Environment,
    readonly slots = new Slots(),
  ) {}

  /** Loading a cloud's package would hold up heartbeats. A fault in the settings is left for the session to report. */
  async warmUp(): Promise<void> {
    await this.client().catch(() => undefined);
  }

  async profile(name: string, overrides: Readonly<Record<string, ModelOverride>>): Promise<ModelProfile> {
    const id = pinned(name, this.env);
    const premium = premiumOn(id, this.env);
    const profile = profileOf(id, await this.describe(id), overrides[id] ?? overrides[name], premium);
    return profile.prices ? profile : { ...profile, assumedPrices: highestPrices(Object.values(overrides), premium) };
  }

  /** Makes a request about the model that costs nothing, and throws what it fails with. */
  async probe(model: string): Promise<void> {
    const { models, messages } = await this.client();
    const options = { timeout: LOOK_UP_TIMEOUT_MS };
    if (models) await models.retrieve(model, {}, options);
    else
      await messages.countTokens(
        { model: idToSend(model, this.env), messages: [{ role: 'user', content: '.' }] },
        options,
      );
  }

  faultOf(error: unknown, model: string): Fault {
    const { env, hasBeenServed } = this;
    return classify(error, idToSend(model, env), {
      provider: providerOf(env),
      secrets: workerSecrets(env),
      hasBeenServed,
    });
  }

  /** The events of one answer. Throws if they stall; the SDK's own idle timeout would be satisfied by pings. */
  async *stream(request: ModelRequest, options: StreamOptions): AsyncGenerator<Anthropic.RawMessageStreamEvent> {
    const stall = new AbortController();
    const timer = setTimeout(
      () => stall.abort(new Error(`The stream stalled for ${options.stallMs / 1000} s.`)),
      options.stallMs,
    );
    const signal = AbortSignal.any([options.signal, stall.signal]);
    try {
      const headers = { 'x-longhaul-purpose': options.purpose };
      const body = { ...request, model: idToSend(request.model, this.env), stream: true } as const;
      const events = await (await this.client()).messages.create(body, { signal, headers });
      this.hasBeenServed = true;
      for await (const event of events) {
        timer.refresh();
        yield event;
        if (event.type === 'message_stop') return;
      }
      signal.throwIfAborted();
    } catch (error) {
      const fault = this.faultOf(error, request.model);
      if (fault.kind === 'transient' && fault.status === 429) this.rateLimits.hold(fault.retryAfterMs);
      // Google's client looks for its credentials only once, and would miss the user's logging in.
      if (isAboutCredentials(error)) this.sdk = undefined;
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(timer);
    }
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
