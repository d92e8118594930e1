import Anthropic from '@anthropic-ai/sdk';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { NO_SPEND, type Spend, type Usage } from '../../core/spend';
import { Slots } from '../../platform/commands/slots';
import {
  assertOneProvider,
  customHeaders,
  providerOf,
  tokenIn,
  TUNING,
  urlIn,
} from '../../platform/configuration/provider';
import { workerSecrets } from '../../platform/secrets/credentials';
import { hasCredentials, NO_CREDENTIALS } from './credentials';
import { classify, type Fault, isAboutCredentials } from './faults';
import { idToSend, pinned, premiumOn } from './model-ids';
import { highestPrices, type ModelOverride, type ModelProfile, profileOf } from './profiles';
import { RateLimitGate } from './rate-limit-gate';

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

/** What the three official clients have in common. */
export interface MessagesClient {
  readonly messages: Pick<Anthropic['messages'], 'create' | 'countTokens'>;
  /** The clouds have no Models API. */
  readonly models?: Anthropic['models'];
}

/**
 * Each cloud's package is loaded only when used, and through a module of ours: `import()` of the package itself would
 * bring the SDK's other build, whose errors are of other classes.
 */
export async function clientFor(env: Environment): Promise<MessagesClient> {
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
        apiKey: tokenIn(env, 'ANTHROPIC_API_KEY'),
        authToken: tokenIn(env, 'ANTHROPIC_AUTH_TOKEN'),
        baseURL: urlIn(env, 'ANTHROPIC_BASE_URL') ?? null,
        defaultHeaders: customHeaders(env),
      });
  }
}

const CHARS_PER_TOKEN = 4;

export type StreamedAnswer = Pick<Answer, 'content' | 'stopReason' | 'stopDetails' | 'usage'>;

/**
 * An answer that is being streamed. The SDK's own accumulator is not used, because it completes cut-off JSON into a
 * plausible input, and `rm -rf /tmp/x` cut short is still a command.
 */
export class AnswerBuilder {
  private readonly blocks: Anthropic.ContentBlockParam[] = [];
  private readonly json = new Map<number, string>();
  private readonly finished = new Set<number>();
  private reported: Usage = NO_SPEND.usage;
  private streamedChars = 0;
  private stop: Pick<StreamedAnswer, 'stopReason' | 'stopDetails'> | undefined;
  private isClosed = false;

  /** Returns the block that this event completes, if it does. */
  take(event: Anthropic.RawMessageStreamEvent): Anthropic.ContentBlockParam | undefined {
    switch (event.type) {
      case 'message_start':
        this.count(event.message.usage);
        break;
      case 'content_block_start':
        this.blocks[event.index] = event.content_block;
        break;
      case 'content_block_delta':
        this.extend(event.index, event.delta);
        break;
      case 'content_block_stop':
        return this.finish(event.index);
      case 'message_delta':
        this.count(event.usage);
        this.stop = { stopReason: event.delta.stop_reason, stopDetails: event.delta.stop_details ?? null };
        break;
      case 'message_stop':
        this.isClosed = true;
    }
    return undefined;
  }

  /** So far. The API counts output only at the end, so until then it is an estimate. */
  get usage(): Usage {
    const estimate = this.stop ? 0 : Math.ceil(this.streamedChars / CHARS_PER_TOKEN);
    return { ...this.reported, output_tokens: Math.max(this.reported.output_tokens, estimate) };
  }

  /** The whole answer. Throws if the stream broke off or was garbled, so that it is asked for again. */
  reply(): StreamedAnswer {
    if (!this.isClosed || !this.stop) throw new Error('The stream closed before the answer was complete.');
    const whole = this.blocks.filter((_, index) => this.finished.has(index));
    const meantToBeWhole = this.stop.stopReason === 'tool_use' || this.stop.stopReason === 'end_turn';
    if (meantToBeWhole && whole.length < this.blocks.length) throw new Error('The answer held a malformed tool call.');
    // The API sends blank text blocks, and refuses to take them back.
    const content = whole.filter((block) => block.type !== 'text' || block.text.trim() !== '');
    return { content, ...this.stop, usage: this.usage };
  }

  private extend(index: number, delta: Anthropic.RawContentBlockDelta): void {
    const block = this.blocks[index];
    if (delta.type === 'input_json_delta')
      this.json.set(index, (this.json.get(index) ?? '') + this.seen(delta.partial_json));
    else if (delta.type === 'text_delta' && block?.type === 'text') block.text += this.seen(delta.text);
    else if (delta.type === 'thinking_delta' && block?.type === 'thinking') block.thinking += this.seen(delta.thinking);
    else if (delta.type === 'signature_delta' && block?.type === 'thinking') block.signature = delta.signature;
    else if (delta.type === 'citations_delta' && block?.type === 'text') (block.citations ??= []).push(delta.citation);
  }

  private finish(index: number): Anthropic.ContentBlockParam | undefined {
    const block = this.blocks[index];
    const json = this.json.get(index);
    try {
      if (block && json) Object.assign(block, { input: JSON.parse(json) as unknown });
    } catch {
      return undefined;
    }
    this.finished.add(index);
    return block;
  }

  private seen(text: string): string {
    this.streamedChars += text.length;
    return text;
  }

  /** The figures are cumulative, and a null one has not changed. */
  private count(usage: Anthropic.Usage | Anthropic.MessageDeltaUsage | undefined): void {
    const latest = (field: keyof Usage): number => usage?.[field] ?? this.reported[field];
    this.reported = {
      input_tokens: latest('input_tokens'),
      cache_creation_input_tokens: latest('cache_creation_input_tokens'),
      cache_read_input_tokens: latest('cache_read_input_tokens'),
      output_tokens: latest('output_tokens'),
    };
  }
}

export interface Answer {
  readonly model: string;
  readonly content: Anthropic.ContentBlockParam[];
  readonly stopReason: Anthropic.StopReason | null;
  readonly stopDetails: Anthropic.RefusalStopDetails | null;
  /** Of the request that gave this answer. */
  readonly usage: Usage;
  /** Of that request and the failed ones before it. */
  readonly spend: Spend;
}
