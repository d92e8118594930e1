// How servers of Chat Completions differ from OpenAI and from each other.
import { NO_SPEND } from '../../../src/core/spend';
import { cheapModelFor, ModelRouter } from '../../../src/engines/model/model-router';
import { profileOf, spendOf } from '../../../src/engines/model/profiles';
import { end, gateway, sse, start, textBlock } from './gateway';

const LOCAL = 'openai/qwen3:8b';
const GO = { model: LOCAL, max_tokens: 100, messages: [{ role: 'user', content: 'Go.' }] };
const READ = { name: 'Read', input_schema: { type: 'object' } };

const chunk = (delta: object, finish_reason?: string) => ({ choices: [{ delta, finish_reason }] });
const piece = (index?: number, id?: string, name?: string, json?: unknown) =>
  chunk({ tool_calls: [{ index, id, function: { name, arguments: json } }] });
const stream = (...chunks: object[]) => ({
  body: `${chunks.map((one) => `data: ${JSON.stringify(one)}\n\n`).join('')}data: [DONE]\n\n`,
});
const refusal = (status: number, body: object) => ({
  status,
  contentType: 'application/json',
  body: JSON.stringify(body),
});
const HI = stream(chunk({ content: 'Hi.' }, 'stop'));
const asking = async (...question: Parameters<Awaited<ReturnType<typeof gateway>>>) =>
  (await gateway(LOCAL))(...question);
const bodiesOf = ({ requests }) => requests.map(({ body }) => JSON.parse(body));

test.each([
  [
    'are interleaved',
    [piece(0, 'a', 'Read', '{"n"'), piece(1, 'b', 'Read', '{"n"'), piece(0, '', '', ':1}'), piece(1, '', '', ':2}')],
  ],
  ['have no ids', [piece(0, undefined, 'Read', '{"n":1}'), piece(1, undefined, 'Read', '{"n":2}')]],
  ['have one index', [piece(0, 'a', 'Read', '{"n":1}'), piece(0, 'b', 'Read', ''), piece(0, '', '', '{"n":2}')]],
  ['have one index and one id', [piece(0, 'a', 'Read', '{"n":1}'), piece(0, 'a', 'Read', '{"n":2}')]],
  ['have neither', [piece(undefined, undefined, 'Read', '{"n":1}'), piece(undefined, undefined, 'Read', '{"n":2}')]],
  [
    'repeat id and name',
    [
      piece(0, 'a', 'Read', '{"n"'),
      piece(0, 'a', 'Read', ':1}'),
      piece(0, 'a', 'Read', ''),
      piece(1, 'b', 'Read', '{"n":2}'),
    ],
  ],
  [
    'have a new id for each piece',
    [piece(0, 'a', 'Read', '{"n"'), piece(0, 'x', '', ':1}'), piece(1, 'b', 'Read', '{"n":2}')],
  ],
  ['are named late', [piece(0, 'a', '', '{"n":1}'), piece(0, '', 'Read', ''), piece(1, 'b', 'Read', '{"n":2}')]],
  [
    'come twice',
    [piece(0, 'a', 'Read', '{"n":1}'), piece(0, 'a', 'Read', '{"n":1}'), piece(1, 'b', 'Read', '{"n":2}')],
  ],
  ['have parsed arguments', [piece(0, 'a', 'Read', { n: 1 }), piece(1, 'b', 'Read', { n: 2 })]],
])('two calls whose pieces %s are two calls', async (_, pieces) => {
  const { answer } = await asking([stream(...pieces, chunk({}, 'stop'))]);

  const calls = [1, 2].map((n) => ({
    type: 'tool_use',
    id: expect.stringMatching(/^\w+$/),
    name: 'Read',
    input: { n },
  }));
  expect(answer).toMatchObject({ stopReason: 'tool_use', content: calls });
  expect(answer.content[0].id).not.toBe(answer.content[1].id);
});

test('two calls without arguments that differ only in their ids are two calls', async () => {
  const { answer } = await asking([stream(piece(0, 'a', 'List', ''), piece(0, 'b', 'List', ''), chunk({}, 'stop'))]);
  expect(answer.content).toMatchObject([
    { id: 'a', input: {} },
    { id: 'b', input: {} },
  ]);
});

test('a tool with a name that is too long is called by its own, and a schema gets what OpenAI insists on', async () => {
  const name = `mcp__${'a'.repeat(70)}__tool`;
  const properties = { list: { type: 'array' }, type: { enum: ['array'] } };
  const request = { ...GO, tools: [{ name, input_schema: { type: 'object', properties } }] };
  const [{ function: sent }] = bodiesOf(await asking([HI], { request }))[0].tools;
  expect(sent.parameters.properties).toEqual({ ...properties, list: { type: 'array', items: {} } });

  const { answer } = await asking([stream(piece(0, 'a', sent.name, '{}'), chunk({}, 'tool_calls'))], { request });
  expect([sent.name.length, answer.content[0].name]).toEqual([64, name]);
});

test('an answer that is one JSON message is used, and a local server gets no key', async () => {
  const usage = { prompt_tokens: 10, completion_tokens: 2, total_tokens: 40 };
  const asked = await asking([
    refusal(200, { choices: [{ message: { content: 'Hi.' }, finish_reason: 'stop' }], usage }),
  ]);

  expect(asked.answer).toMatchObject({ content: [{ text: 'Hi.' }], usage: { input_tokens: 10, output_tokens: 30 } });
  expect(asked.requests[0].headers.authorization).toBeUndefined();
});

test.each([
  ['has no finish reason', stream(chunk({ content: 'Half' }))],
  ['ends in an error', stream(chunk({ content: 'Half' }, 'error'))],
  ['has half of a chunk', { body: `data: {"choices":[{"delta":{"content":"rm\n\n${HI.body}` }],
  ['is a web page', { contentType: 'text/html', body: '<html>Sign in</html>' }],
])('a stream that %s is no answer, and is paid for three times at most', async (_, wire) => {
  const { fault, sent } = await asking([wire]);
  expect([fault.kind, sent.length]).toEqual(['lasting', 3]);
});

test('a request that broke off before its counts came is charged by an estimate', async () => {
  const request = { ...GO, messages: [{ role: 'user', content: 'word '.repeat(8000) }] };
  const counted = stream(chunk({ content: 'Hi.' }, 'stop'), { usage: { prompt_tokens: 9000, completion_tokens: 2 } });
  const { answer } = await asking([stream(chunk({ content: 'Half' })), counted], { request });

  expect(answer.usage.input_tokens).toBe(9000);
  expect(answer.spend.usage.input_tokens).toBeCloseTo(19_000, -2);
});

test('a refusal keeps its words', async () => {
  const { answer } = await asking([stream(chunk({ refusal: 'I cannot' }), chunk({ refusal: ' help.' }, 'stop'))]);
  expect(answer).toMatchObject({ stopReason: 'refusal', stopDetails: { explanation: 'I cannot help.' } });
});

test('reasoning goes back to the server with its call, and never to the Messages API', async () => {
  const reasoned = stream(chunk({ reasoning_content: 'WHY' }), piece(0, 'a', 'Read', '{}'), chunk({}, 'tool_calls'));
  const { content } = (await asking([reasoned])).answer;
  const result = { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'a', content: 'ok' }] };
  const request = { ...GO, messages: [...GO.messages, { role: 'assistant', content }, result] };

  expect(bodiesOf(await asking([HI], { request }))[0].messages[1]).toMatchObject({ reasoning_content: 'WHY' });
  const claude = await asking([{ body: sse([start(), ...textBlock(0, 'Hi.'), ...end()]) }], {
    request: { ...request, model: 'claude-opus-5-6' },
  });
  expect(bodiesOf(claude)[0].messages[1].content).toEqual([{ type: 'tool_use', id: 'a', name: 'Read', input: {} }]);
});

test.each([
  ["Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", { max_completion_tokens: 100 }],
  ["To use function tools, use /v1/responses or set reasoning_effort to 'none'.", { reasoning_effort: 'none' }],
  ['Extra inputs are not permitted: stream_options', { stream_options: undefined }],
])('after %j, this request and the later ones have %j', async (message, fields) => {
  const ask = await gateway(LOCAL);
  const request = { ...GO, tools: [READ] };
  const first = await ask([refusal(400, { error: { message } }), HI], { request });
  const bodies = [...bodiesOf(first), ...bodiesOf(await ask([HI], { request }))];

  const [[key, value]] = Object.entries(fields);
  expect(bodies.map((body) => body[key] === value)).toEqual([false, true, true]);
  expect(first.delays).toEqual([]);
  expect((await ask([refusal(400, { error: { message } })], { request })).fault.kind).toBe('lasting');
});

test.each([
  [400, { object: 'error', message: "This model's maximum context length is 8192 tokens." }, 8192],
  [
    429,
    { error: { message: 'Request too large for gpt-5 on tokens per min (TPM): Limit 30000, Requested 45000.' } },
    30_000,
  ],
])('a %d with %j is an overflow of %d tokens', async (status, body, limit) => {
  expect((await asking([refusal(status, body)])).fault).toMatchObject({ kind: 'overflow', limit });
});

test('a server that takes only text has all the media blamed', async () => {
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } };
  const request = { ...GO, messages: [{ role: 'user', content: [image, { type: 'text', text: 'See.' }, image] }] };
  const { fault } = await asking([refusal(400, { error: { message: 'invalid message format' } })], { request });
  expect(fault).toMatchObject({ what: 'media', paths: ['messages.0.content.0', 'messages.0.content.2'] });
});

test("a known model has its own prices, and any other the highest or the user's", async () => {
  const usage = { ...NO_SPEND.usage, input_tokens: 1e6, cache_read_input_tokens: 1e6, output_tokens: 1e6 };
  expect(spendOf(usage, profileOf('openai/gpt-5-2025-08-07', undefined))).toEqual({ usage, costUsd: 11.375 });

  const api = new ModelRouter({});
  expect(spendOf(usage, await api.profile(LOCAL, {}))).toEqual({ usage, costUsd: 61, isEstimate: true });
  expect(spendOf(usage, await api.profile(LOCAL, { [LOCAL]: { prices: { input: 0, output: 0 } } })).costUsd).toBe(0);
});

test.each([
  [LOCAL, 'claude-haiku-5-5', ['ANTHROPIC', 'OPENAI'], LOCAL],
  [LOCAL, 'haiku', ['ANTHROPIC', 'OPENAI'], 'haiku'],
  [LOCAL, 'haiku', ['OPENAI'], LOCAL],
  [LOCAL, 'openai/gpt-5-nano', ['OPENAI'], 'openai/gpt-5-nano'],
  ['opus', 'openai/gpt-5-nano', ['ANTHROPIC'], 'opus'],
])('with %s, the cheap model %s and keys for %j, side calls go to %s', (model, cheap, keys, expected) => {
  const api = new ModelRouter(Object.fromEntries(keys.map((name) => [`${name}_API_KEY`, 'key'])));
  expect(cheapModelFor(api, model, cheap)).toBe(expected);
});
