import { WantedWorker, workerEnvironment } from '../../../src/cli/services/environment';

const FIRST = { ANTHROPIC_API_KEY: 'one', ANTHROPIC_BASE_URL: 'http://127.0.0.1:1' };

test.each([
  ['the same settings', true, FIRST],
  ['another shell', true, { ...FIRST, PATH: '/venv/bin' }],
  ['no key and no endpoint', true, {}],
  ['an empty key', true, { ANTHROPIC_API_KEY: '' }],
  ['another key', false, { ...FIRST, ANTHROPIC_API_KEY: 'two' }],
  ['a token instead of the key', false, { ...FIRST, ANTHROPIC_API_KEY: undefined, ANTHROPIC_AUTH_TOKEN: 'one' }],
  ['a cloud that the worker does not use', true, { ...FIRST, AWS_PROFILE: 'other' }],
  ['Bedrock, which needs no key', false, { CLAUDE_CODE_USE_BEDROCK: '1' }],
  ['a header for a gateway', false, { ...FIRST, ANTHROPIC_CUSTOM_HEADERS: 'x-team: a' }],
  ['an encryption key', false, { ...FIRST, LONGHAUL_ENCRYPTION_KEY: 'a'.repeat(64) }],
  ['another endpoint', false, { ...FIRST, ANTHROPIC_BASE_URL: 'http://127.0.0.1:2' }],
])('a caller with %s keeps the running worker: %s', async (_, keeps, env) => {
  const running = (await WantedWorker.of(FIRST)).profile();

  expect((await WantedWorker.of(env)).accepts(running)).toBe(keeps);
});

const OPENAI = { OPENAI_API_KEY: 'one', OPENAI_BASE_URL: 'http://127.0.0.1:1/v1' };

test.each([
  ['both keys', true, 'only that for Claude', { ...FIRST, ...OPENAI }, FIRST],
  ['both keys', true, 'only that for OpenAI', { ...FIRST, ...OPENAI }, OPENAI],
  ['a key for Claude', true, 'only that for OpenAI', FIRST, OPENAI],
  ['a key for Claude', false, 'both', FIRST, { ...FIRST, ...OPENAI }],
  ['a key for OpenAI', false, 'another', OPENAI, { ...OPENAI, OPENAI_API_KEY: 'two' }],
])('a worker with %s is kept: %s, for a caller with %s', async (_, keeps, __, worker, caller) => {
  const running = (await WantedWorker.of(worker)).profile();

  expect((await WantedWorker.of(caller)).accepts(running)).toBe(keeps);
  expect(workerEnvironment(worker)).toMatchObject(worker);
});

test('no caller leaves the worker without a key that its sessions are encrypted with', async () => {
  const [old, fresh] = ['a'.repeat(64), 'b'.repeat(64)];
  const running = (await WantedWorker.of({ ...FIRST, LONGHAUL_ENCRYPTION_KEY: old })).profile();
  const call = async (keys: string, env: object = FIRST) =>
    (await WantedWorker.of({ ...env, LONGHAUL_ENCRYPTION_KEY: keys })).assertCanShareWith(running);

  await expect(call('')).rejects.toThrow(/encrypts with key \w+, which LONGHAUL_ENCRYPTION_KEY does not hold/);
  await expect(call(fresh)).rejects.toThrow('does not hold');
  await expect(call(`${fresh},${old}`, {})).rejects.toThrow('with both that and the API key');
  await expect(call(`${fresh},${old}`)).resolves.toBeUndefined();
});
