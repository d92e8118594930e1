import type { Environment } from '../../core/environment';
import { Slots } from '../../platform/commands/slots';
import { reachesClaude, reachesOpenAi } from '../../platform/configuration/provider';
import { MessagesApi } from './anthropic';
import type {
  FailedStream,
  Model,
  ModelAdapter,
  ModelRequest,
  ProbeFailure,
  StreamedAnswer,
  StreamOptions,
} from './model';
import { DEFAULT_CHEAP_MODEL, isOpenAi } from './model-ids';
import type { ModelOverride, ModelProfile } from './profiles';
import { RateLimitGate } from './rate-limit-gate';

/** Hands each request to the adapter that its model's name calls for. */
export class ModelRouter implements Model, ModelAdapter {
  readonly rateLimits = new RateLimitGate();
  private readonly messages: MessagesApi;
  private chat: Promise<ModelAdapter> | undefined;

  constructor(
    private readonly env: Environment,
    readonly slots = new Slots(),
  ) {
    this.messages = new MessagesApi(env);
  }

  reaches(name: string): boolean {
    return isOpenAi(name) ? reachesOpenAi(this.env) : reachesClaude(this.env);
  }

  warmUp(): Promise<void> {
    return this.messages.warmUp();
  }

  async profile(name: string, overrides: Readonly<Record<string, ModelOverride>>): Promise<ModelProfile> {
    return (await this.adapterFor(name)).profile(name, overrides);
  }

  async stream(request: ModelRequest, options: StreamOptions): Promise<StreamedAnswer | FailedStream> {
    return (await this.adapterFor(request.model)).stream(request, options);
  }

  async check(model: string): Promise<ProbeFailure | undefined> {
    return (await this.adapterFor(model)).check(model);
  }

  private async adapterFor(name: string): Promise<ModelAdapter> {
    if (!isOpenAi(name)) return this.messages;
    return (this.chat ??= import('./openai.js').then(({ ChatCompletionsApi }) => new ChatCompletionsApi(this.env)));
  }
}

/**
 * Who makes the side calls of a session on `model`. They quote its work, so they go to another company only if the user
 * has named that one's model, and never to one for which the worker has no key.
 */
export function cheapModelFor(api: Model, model: string, cheapModel: string): string {
  if (isOpenAi(model) === isOpenAi(cheapModel)) return cheapModel;
  return cheapModel !== DEFAULT_CHEAP_MODEL && api.reaches(cheapModel) ? cheapModel : model;
}

/** For a model that is asked only later, when nobody may be there. */
export function noKeyFor(id: string): string {
  return `The worker has no key for ${id}, so work that comes to that model will wait for one.`;
}
