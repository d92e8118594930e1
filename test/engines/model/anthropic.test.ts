import { ModelApi } from '../../../src/engines/model/anthropic';
import type { StreamOptions } from '../../../src/engines/model/model';
import { breakOff, call, type Reply, text } from '../../support/rig/script';
import { SCRIPTED_KEY, ScriptedModel } from '../../support/rig/scripted-model';

const MODEL = 'claude-opus-5-6';

let server: ScriptedModel;
beforeAll(async () => {
  server = await ScriptedModel.start();
});
afterAll(() => server.close());

const adapter = (key = SCRIPTED_KEY) => new ModelApi({ ANTHROPIC_API_KEY: key, ANTHROPIC_BASE_URL: server.url });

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

test('a check tells a key that is refused from a model that is not listed', async () => {
  server.play(() => [], { described: { max_input_tokens: null, max_tokens: null } });
  expect([await adapter().check(MODEL), await adapter('other').check(MODEL)]).toMatchObject([
    undefined,
    { kind: 'refused' },
  ]);

  server.play(() => []);
  expect(await adapter().check(MODEL)).toMatchObject({ kind: 'not_listed' });
});
