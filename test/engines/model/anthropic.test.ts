import type { StreamOptions } from '../../../src/engines/model/model';
import { ModelRouter } from '../../../src/engines/model/model-router';
import { serve } from '../../platform/web/server';
import { breakOff, call, type Reply, text } from '../../support/rig/script';
import { SCRIPTED_KEY, ScriptedModel } from '../../support/rig/scripted-model';

const MODEL = 'claude-opus-5-6';

let server: ScriptedModel;
beforeAll(async () => {
  server = await ScriptedModel.start();
});
afterAll(() => server.close());

const adapter = (key = SCRIPTED_KEY) => new ModelRouter({ ANTHROPIC_API_KEY: key, ANTHROPIC_BASE_URL: server.url });

function stream(reply: Reply, listeners: Partial<StreamOptions> = {}) {
  server.play(() => reply);
  const request = { model: MODEL, max_tokens: 100, messages: [{ role: 'user' as const, content: 'Go.' }] };
  const { signal } = new AbortController();
  return adapter().stream(request, { purpose: 'turn', stallMs: 60_000, signal, ...listeners });
}

test('an answer is told as it comes, and then given whole', async () => {
  const told: string[] = [];
  const answer = await stream([text('Hi.'), call('Read', { file_path: 'a' })], {
    onBegun: () => told.push('begun'),
    onBlock: async ({ type }) => void told.push(type),
  });

  expect(told).toEqual(['begun', 'text', 'tool_use']);
  expect(answer).toMatchObject({ stopReason: 'tool_use', content: [{ text: 'Hi.' }, { input: { file_path: 'a' } }] });
});

test('a failure comes back as a fault, with what had been used by then', async () => {
  const broken = await stream([text('Half an answer'), breakOff('overloaded')]);

  expect(broken).toMatchObject({ fault: { kind: 'transient', isOverload: true } });
  expect(broken.usage.cache_creation_input_tokens).toBeGreaterThan(0);
  expect(await stream({ status: 404, message: 'No.' })).toMatchObject({ fault: { kind: 'lasting' } });
});

test.each([
  ['claude-haiku-4-5', 'bedrock-2023-05-31'],
  ['us.anthropic.claude-opus-4-6-v1', 'bedrock-2023-05-31'],
  ['claude-opus-4-7', '2026-10-21'],
  [MODEL, '2026-10-21'],
])('Bedrock is asked for %s under the version %s, and gets no half of a surrogate pair', async (model, version) => {
  const { url, requests } = await serve((response) => response.end());
  const env = { CLAUDE_CODE_USE_BEDROCK: '1', CLAUDE_CODE_SKIP_BEDROCK_AUTH: '1', ANTHROPIC_BEDROCK_BASE_URL: url };
  const request = { model, max_tokens: 1, messages: [{ role: 'user' as const, content: '\ud83d' }] };

  await new ModelRouter(env).stream(request, {
    purpose: 'judge',
    stallMs: 60_000,
    signal: new AbortController().signal,
  });

  expect(JSON.parse(requests[0].body)).toMatchObject({ anthropic_version: version, messages: [{ content: '\ufffd' }] });
});

test('a check tells a key that is refused from a model that is not listed', async () => {
  server.play(() => [], { described: { max_input_tokens: null, max_tokens: null } });
  expect([await adapter().check(MODEL), await adapter('other').check(MODEL)]).toMatchObject([
    undefined,
    { kind: 'refused' },
  ]);

  server.play(() => []);
  expect(await adapter().check(MODEL)).toMatchObject({ kind: 'not_listed' });
});
