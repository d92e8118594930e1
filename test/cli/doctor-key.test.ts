import { checkKey } from '../../src/cli/commands/doctor-checks';
import { SCRIPTED_KEY, ScriptedModel } from '../support/rig/scripted-model';
import { afterTest, scratch } from '../support/scratch';

test.each([
  ['openai/gpt-5', SCRIPTED_KEY, 'ok', 'The OpenAI API accepts it, and knows gpt-5'],
  ['openai/other', SCRIPTED_KEY, 'warn', 'does not list openai/other'],
  ['openai/gpt-5', 'another-key', 'fail', 'Check OPENAI_API_KEY'],
  [undefined, SCRIPTED_KEY, 'warn', 'only for openai/ models, and the default model is claude-opus-5-6'],
])('with only an OpenAI key, the model %s and the key %s, doctor says %s: %s', async (model, key, status, detail) => {
  const server = await ScriptedModel.start();
  afterTest(() => server.close());
  server.play(() => [], { described: { max_input_tokens: null, max_tokens: null } });
  const { dir } = scratch({ 'settings.json': JSON.stringify({ model }) });

  const finding = await checkKey({ LONGHAUL_HOME: dir, OPENAI_API_KEY: key, OPENAI_BASE_URL: `${server.url}/v1` });

  expect(finding).toMatchObject({ status, detail: expect.stringContaining(detail) });
  expect(server.requests).toEqual([]);
});
