import Anthropic, { RateLimitError } from '@anthropic-ai/sdk';
import { UserError } from '../core/errors';
import type { Environment } from '../settings/home';
import { hasCredentials, NO_CREDENTIALS } from './credentials';
import { classify } from './faults';
import { Traffic } from './traffic';

const MODELS_API_TIMEOUT_MS = 5000;

export type ModelRequest = Omit<Anthropic.MessageCreateParamsStreaming, 'stream'>;

export interface StreamOptions {
  /** Sent as `x-longhaul-purpose`, by which gateways can attribute cost. */
  readonly purpose: string;
  readonly stallMs: number;
  readonly signal: AbortSignal;
}

/** The Messages API, with no retries of its own: Temporal does those, durably. */
export class ModelApi {
  readonly traffic = new Traffic();
  private sdk: Anthropic | undefined;
  private readonly described = new Map<string, Anthropic.ModelInfo>();

  constructor(private readonly env: Environment) {}

  /** What the Models API says of a model. Gateways often lack it, so any failure gives undefined. */
  async describe(model: string): Promise<Anthropic.ModelInfo | undefined> {
    try {
      const info = this.described.get(model) ?? (await this.retrieve(model));
      this.described.set(model, info);
      return info;
    } catch {
      return undefined;
    }
  }

  async retrieve(model: string): Promise<Anthropic.ModelInfo> {
    return this.client().models.retrieve(model, {}, { timeout: MODELS_API_TIMEOUT_MS });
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
      for await (const event of await this.client().messages.create(
        { ...request, stream: true },
        { signal, headers },
      )) {
        timer.refresh();
        yield event;
        if (event.type === 'message_stop') return;
      }
      signal.throwIfAborted();
    } catch (error) {
      const fault = error instanceof RateLimitError ? classify(error, request.model) : undefined;
      if (fault?.kind === 'transient') this.traffic.hold(fault.retryAfterMs);
      throw signal.aborted ? signal.reason : error;
    } finally {
      clearTimeout(timer);
    }
  }

  private client(): Anthropic {
    if (!hasCredentials(this.env)) throw new UserError(NO_CREDENTIALS);
    const apiKey = this.env.ANTHROPIC_API_KEY?.trim() || null;
    const authToken = this.env.ANTHROPIC_AUTH_TOKEN?.trim() || null;
    const baseURL = this.env.ANTHROPIC_BASE_URL?.trim() || null;
    // Both would otherwise pass for a network fault, and the first would put the key in the error's message.
    if (/[^ -~]/.test(`${apiKey}${authToken}`)) {
      throw new UserError('The API key holds a line break or another stray character. Set it again.');
    }
    if (baseURL && !(/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL))) {
      throw new UserError('ANTHROPIC_BASE_URL is not a URL that starts with http:// or https://.');
    }
    return (this.sdk ??= new Anthropic({ apiKey, authToken, baseURL, maxRetries: 0, streamIdleTimeout: null }));
  }
}
