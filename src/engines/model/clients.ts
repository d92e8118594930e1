import Anthropic from '@anthropic-ai/sdk';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import {
  assertOneProvider,
  customHeaders,
  providerOf,
  tokenIn,
  TUNING,
  urlIn,
} from '../../platform/configuration/provider';
import { hasCredentials, NO_CREDENTIALS } from './credentials';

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
