import { NotFoundError } from '@anthropic-ai/sdk';
import { ModelApi } from '../../model/anthropic';
import { hasCredentials } from '../../model/credentials';
import { classify } from '../../model/faults';
import { type Environment, longhaulHome } from '../../settings/home';
import { defaultSettings, loadSettings } from '../../settings/settings';
import { Roster } from '../embedded/roster';
import { fail, type Finding, ok, warn } from './finding';

const SET_IT = 'Set ANTHROPIC_API_KEY to a key from the Anthropic Console.';

/** Asks the Models API about the default model, which costs nothing. */
export async function checkKey(env: Environment): Promise<Finding> {
  if (!hasCredentials(env)) return withoutKey(env);
  const { model } = await loadSettings(longhaulHome(env)).catch(defaultSettings);
  try {
    await new ModelApi(env).retrieve(model);
    return ok(`The API accepts it, and knows ${model}`);
  } catch (error) {
    if (error instanceof NotFoundError) {
      return warn(
        `It is set, but the API does not list ${model}.`,
        'A gateway may list no models, which is harmless. Otherwise correct `model` in settings.json.',
      );
    }
    const { kind, why } = classify(error, model);
    if (kind !== 'transient') return fail(why, `${SET_IT} If ANTHROPIC_BASE_URL is set, check that too.`);
    return fail(
      `The API did not answer: ${why}`,
      'Check the network, HTTPS_PROXY and ANTHROPIC_BASE_URL, or try later.',
    );
  }
}

async function withoutKey(env: Environment): Promise<Finding> {
  if (env.TEMPORAL_ADDRESS)
    return warn('This shell has none, and only a worker needs one.', `Where \`longhaul worker\` runs: ${SET_IT}`);
  const worker = await new Roster(env).worker.running();
  if (worker?.profile.hasKey) return ok('The background worker has one, which was not tried, as this shell has none');
  return fail('There is none.', SET_IT);
}
