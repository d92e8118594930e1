import { APIError, NotFoundError } from '@anthropic-ai/sdk';
import { defaultSettings, loadSettings } from '../../../agent/settings/settings';
import type { Environment } from '../../../core/environment';
import { ModelApi } from '../../../engines/model/anthropic';
import { hasCredentials } from '../../../engines/model/credentials';
import { idToSend, pinned } from '../../../engines/model/model-ids';
import { longhaulHome } from '../../../platform/configuration/home';
import { PROVIDER_NAMES, providerOf } from '../../../platform/configuration/provider';
import { ServiceRegistry } from '../../services/service-registry';
import { fail, type Finding, ok, warn } from './finding';

const SET_IT = 'Set ANTHROPIC_API_KEY to a key from the Anthropic Console.';

/** Asks about the default model, in a way that costs nothing. */
export async function checkKey(env: Environment): Promise<Finding> {
  if (!hasCredentials(env)) return withoutKey(env);
  const model = pinned((await loadSettings(longhaulHome(env)).catch(defaultSettings)).model, env);
  const provider = providerOf(env);
  const [who, isCloud] = [PROVIDER_NAMES[provider], provider !== 'anthropic'];
  const api = new ModelApi(env);
  try {
    await api.probe(model);
    return ok(`${who} accepts it, and knows ${idToSend(model, env)}`);
  } catch (error) {
    const { kind, why } = api.faultOf(error, model);
    if (isCloud && cannotCount(error)) {
      return warn(
        `${who} answers, but would not count tokens, so the model was not tried. ${why}`,
        'That is harmless if only counting is not offered or not allowed. Try `longhaul run`.',
      );
    }
    if (error instanceof NotFoundError) {
      return warn(
        `It is set, but the API does not list ${model}.`,
        'A gateway may list no models, which is harmless. Otherwise correct `model` in settings.json.',
      );
    }
    if (kind === 'transient')
      return fail(`${who} did not answer: ${why}`, 'Check the network, HTTPS_PROXY and the base URL, or try later.');
    return fail(why, isCloud ? 'See docs/connecting.md.' : `${SET_IT} If ANTHROPIC_BASE_URL is set, check that too.`);
  }
}

/** A cloud counts tokens for only some models, and under a permission of its own. */
function cannotCount(error: unknown): boolean {
  if (!(error instanceof APIError)) return false;
  return error.status === 400 || error.status === 404 || /bedrock:CountTokens/.test(error.message);
}

async function withoutKey(env: Environment): Promise<Finding> {
  if (env.TEMPORAL_ADDRESS)
    return warn('This shell has none, and only a worker needs one.', `Where \`longhaul worker\` runs: ${SET_IT}`);
  const worker = await new ServiceRegistry(env).worker.running();
  if (worker?.profile.hasKey) return ok('The background worker has one, which was not tried, as this shell has none');
  return fail('There is none.', SET_IT);
}
