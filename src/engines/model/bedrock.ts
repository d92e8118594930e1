import { AnthropicBedrock } from '@anthropic-ai/bedrock-sdk';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import {
  awsRegion,
  customHeaders,
  gatewayHeaders,
  isOn,
  tokenIn,
  TUNING,
  urlIn,
} from '../../platform/configuration/provider';
import { awsCredentialsThroughProxy } from '../../platform/proxy/agents';
import { fetchIn } from '../../platform/proxy/fetch';

export function bedrockClient(env: Environment): AnthropicBedrock {
  const skipAuth = isOn(env.CLAUDE_CODE_SKIP_BEDROCK_AUTH);
  const baseURL = urlIn(env, 'ANTHROPIC_BEDROCK_BASE_URL');
  const region = awsRegion(env);
  // The client would take us-east-1, whatever the user's profile says.
  if (!(region ? /^[a-z\d-]+$/.test(region) : baseURL))
    throw new UserError('Bedrock needs a region, such as us-east-1. Set AWS_REGION where the worker is started.');
  const options = {
    ...TUNING,
    fetch: fetchIn(env),
    baseURL,
    skipAuth,
    awsRegion: region,
    apiKey: tokenIn(env, 'AWS_BEARER_TOKEN_BEDROCK'),
    defaultHeaders: skipAuth ? gatewayHeaders(env) : customHeaders(env),
  };
  const [awsAccessKey, awsSecretKey] = [tokenIn(env, 'AWS_ACCESS_KEY_ID'), tokenIn(env, 'AWS_SECRET_ACCESS_KEY')];
  if (!awsAccessKey || !awsSecretKey) {
    // The client's own chain would go round the proxy for a role or a single sign-on.
    const chain = awsCredentialsThroughProxy(env);
    return new AnthropicBedrock({ ...options, providerChainResolver: chain && (async () => chain) });
  }
  const awsSessionToken = tokenIn(env, 'AWS_SESSION_TOKEN');
  return new AnthropicBedrock({ ...options, awsAccessKey, awsSecretKey, awsSessionToken });
}
