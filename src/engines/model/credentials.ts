import type { Environment } from '../../core/environment';
import { providerOf } from '../../platform/configuration/provider';

export const NO_CREDENTIALS =
  'The worker has no API key. Set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN) where it is started, and run again.';

/** A cloud's may be in a file or come with the machine, so only a request can tell that there are none. */
export function hasCredentials(env: Environment): boolean {
  return providerOf(env) !== 'anthropic' || Boolean(env.ANTHROPIC_API_KEY?.trim() || env.ANTHROPIC_AUTH_TOKEN?.trim());
}
