import { AnthropicVertex, type ClientOptions } from '@anthropic-ai/vertex-sdk';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { customHeaders, gatewayHeaders, isOn, TUNING, urlIn } from '../../platform/configuration/provider';
import { fetchIn } from '../../platform/proxy/fetch';

/** The client has no switch for this. It asks its credentials only for their headers and their project. */
const NO_GOOGLE_AUTH = { getRequestHeaders: async () => new Headers() } as ClientOptions['authClient'];

export function vertexClient(env: Environment): AnthropicVertex {
  const region = env.CLOUD_ML_REGION?.trim() ?? '';
  const projectId = (env.ANTHROPIC_VERTEX_PROJECT_ID || env.GOOGLE_CLOUD_PROJECT || env.GCLOUD_PROJECT)?.trim();
  if (!/^[a-z\d-]+$/.test(region))
    throw new UserError('Vertex AI needs a region, such as global. Set CLOUD_ML_REGION where the worker is started.');
  if (!projectId)
    throw new UserError('Vertex AI needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID where the worker is started.');
  const skipsAuth = isOn(env.CLAUDE_CODE_SKIP_VERTEX_AUTH);
  return new AnthropicVertex({
    ...TUNING,
    fetch: fetchIn(env),
    region,
    projectId,
    baseURL: urlIn(env, 'ANTHROPIC_VERTEX_BASE_URL') ?? null,
    authClient: skipsAuth ? NO_GOOGLE_AUTH : undefined,
    defaultHeaders: skipsAuth ? gatewayHeaders(env) : customHeaders(env),
  });
}
