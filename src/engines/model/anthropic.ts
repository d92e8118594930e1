import Anthropic, { APIError, NotFoundError } from '@anthropic-ai/sdk';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { NO_SPEND, type Usage } from '../../core/spend';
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
import { classify, isAboutCredentials } from './anthropic-faults';
import { hasCredentials, NO_CREDENTIALS } from './credentials';
import type { FailedStream, Fault, Model, ModelRequest, StreamedAnswer, StreamOptions } from './model';
import { idToSend, pinned, premiumOn } from './model-ids';
import { highestPrices, type ModelOverride, type ModelProfile, profileOf } from './profiles';
import { RateLimitGate } from './rate-limit-gate';

const LOOK_UP_TIMEOUT_MS = 5000;
const CHARS_PER_TOKEN = 4;
const CUT_SHORT = 'The stream closed before the answer was complete.';

/** Why a request that costs nothing failed. With the first two, a real one may well work. */
export interface ProbeFailure {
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
    await this.client().catch(() => undefined);
  }

  async profile(name: string, overrides: Readonly<Record<string, ModelOverride>>): Promise<ModelProfile> {
    const id = pinned(name, this.env);
    const premium = premiumOn(id, this.env);
    const profile = profileOf(id, await this.describe(id), overrides[id] ?? overrides[name], premium);
    return profile.prices ? profile : { ...profile, assumedPrices: highestPrices(Object.values(overrides), premium) };
  }

  async stream(request: ModelRequest, options: StreamOptions): Promise<StreamedAnswer | FailedStream> {
    const { purpose, stallMs, onBegun, onText, onBlock } = options;
    // The SDK's own idle timeout would be satisfied by pings.
    const stall = new AbortController();
    const timer = setTimeout(() => stall.abort(new Error(`The stream stalled for ${stallMs / 1000} s.`)), stallMs);
    const signal = AbortSignal.any([options.signal, stall.signal]);
    const builder = new AnswerBuilder();
    try {
      const body = { ...request, model: idToSend(request.model, this.env), stream: true } as const;
      const { messages } = await this.client();
      const events = await messages.create(body, { signal, headers: { 'x-longhaul-purpose': purpose } });
      this.hasBeenServed = true;
      for await (const event of events) {
        timer.refresh();
        const completed = builder.take(event);
        if (event.type === 'message_start') onBegun?.(builder.usage);
        if (event.type === 'content_block_delta' && event.delta.type === 'text_delta') onText?.(event.delta.text);
        if (completed) await onBlock?.(completed);
        if (event.type === 'message_stop') return builder.answer();
      }
      throw new Error(CUT_SHORT);
    } catch (error) {
      // Google's client looks for its credentials only once, and would miss the user's logging in.
      if (isAboutCredentials(error)) this.sdk = undefined;
      return { fault: this.faultOf(signal.aborted ? signal.reason : error, request.model), usage: builder.usage };
    } finally {
      clearTimeout(timer);
    }
  }

  /** Tries the credentials and the model in a way that costs nothing. Undefined if they work. */
  async check(model: string): Promise<ProbeFailure | undefined> {
    try {
      await this.probe(model);
      return undefined;
    } catch (error) {
      const { kind, why } = this.faultOf(error, model);
      if (providerOf(this.env) !== 'anthropic' && cannotCount(error)) return { kind: 'cannot_count', why };
      if (error instanceof NotFoundError) return { kind: 'not_listed', why };
      return { kind: kind === 'transient' ? 'unreachable' : 'refused', why };
    }
  }

  async probe(model: string): Promise<void> {
    const { models, messages } = await this.client();
    const options = { timeout: LOOK_UP_TIMEOUT_MS };
    const request = { model: idToSend(model, this.env), messages: [{ role: 'user' as const, content: '.' }] };
    await (models ? models.retrieve(model, {}, options) : messages.countTokens(request, options));
  }

  faultOf(error: unknown, model: string): Fault {
    const { env, hasBeenServed } = this;
    const context = { provider: providerOf(env), secrets: workerSecrets(env), hasBeenServed };
    return classify(error, idToSend(model, env), context);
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

/**
 * An answer that is being streamed. The SDK's own accumulator is not used, because it completes cut-off JSON into a
 * plausible input, and `rm -rf /tmp/x` cut short is still a command.
 */
class AnswerBuilder {
  private readonly blocks: Anthropic.ContentBlockParam[] = [];
  private readonly json = new Map<number, string>();
  private readonly finished = new Set<number>();
  private reported: Usage = NO_SPEND.usage;
  private streamedChars = 0;
  private stop: Pick<StreamedAnswer, 'stopReason' | 'stopDetails'> | undefined;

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
    }
    return undefined;
  }

  /** So far. The API counts output only at the end, so until then it is an estimate. */
  get usage(): Usage {
    const estimate = this.stop ? 0 : Math.ceil(this.streamedChars / CHARS_PER_TOKEN);
    return { ...this.reported, output_tokens: Math.max(this.reported.output_tokens, estimate) };
  }

  /** Called at the stream's last event. Throws if the stream broke off or was garbled, so that it is asked for again. */
  answer(): StreamedAnswer {
    if (!this.stop) throw new Error(CUT_SHORT);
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
