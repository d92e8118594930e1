// What the agent relies on, whichever API is behind the port.
import { turnRequest } from '../../../src/agent/context/request';
import type { StreamOptions } from '../../../src/engines/model/model';
import { ModelRouter } from '../../../src/engines/model/model-router';
import { conversationOf, round, setupWith, user } from '../../agent/context/transcripts';
import { breakOff, call, type Reply, stop, text } from '../../support/rig/script';
import { type ModelOptions, SCRIPTED_KEY, ScriptedModel } from '../../support/rig/scripted-model';

const PNG = { mediaType: 'image/png', data: 'AAAA' };
const PDF = { mediaType: 'application/pdf', data: btoa('%PDF-1.7'), pages: 1 };
const LONG_NAME = `mcp__${'server'.repeat(10)}__tool`;

let server: ScriptedModel;
beforeAll(async () => {
  server = await ScriptedModel.start();
});
afterAll(() => server.close());
afterEach(() => {
  if (server.objections.length > 0) throw new Error(`The API refused a request: ${server.objections.join('; ')}`);
});

describe.each([
  ['claude-opus-5-6', 'ANTHROPIC', ''],
  ['openai/gpt-5', 'OPENAI', '/v1'],
])('%s', (model, prefix, path) => {
  const adapter = (key = SCRIPTED_KEY) =>
    new ModelRouter({ [`${prefix}_API_KEY`]: key, [`${prefix}_BASE_URL`]: server.url + path });

  type Occasion = Partial<StreamOptions> & { parts?: object[]; api?: ModelOptions; key?: string };

  function stream(reply: Reply, { parts = [user('Go.')], api, key, ...options }: Occasion = {}) {
    server.play(() => reply, api);
    const request = turnRequest(conversationOf(parts, setupWith({}, model)), false);
    const { signal } = new AbortController();
    return adapter(key).stream(request, { purpose: 'turn', stallMs: 60_000, signal, ...options });
  }

  test('an answer is told as it comes, and then given whole', async () => {
    const told: string[] = [];
    const answer = await stream([text('Hi.'), call('Read', { file_path: 'a' }), call('Read', { file_path: 'b' })], {
      purpose: 'judge',
      onBegun: () => told.push('begun'),
      onText: (piece) => told.push(piece),
      onBlock: async ({ type }) => void told.push(type),
    });

    expect(told).toEqual(['begun', 'H', 'i.', 'text', 'tool_use', 'tool_use']);
    expect(answer).toMatchObject({
      stopReason: 'tool_use',
      content: [{ text: 'Hi.' }, { input: { file_path: 'a' } }, { input: { file_path: 'b' } }],
    });
    expect(server.requests.map(({ purpose }) => purpose)).toEqual(['judge']);
  });

  test('cached tokens are counted once, and apart from the others', async () => {
    const counts = { input_tokens: 7, cache_creation_input_tokens: 200, cache_read_input_tokens: 3000 };
    const { usage } = await stream([text('Hi.')], { api: { countInput: () => counts } });
    expect(usage).toEqual({ ...counts, output_tokens: server.billed.output_tokens });
  });

  test.each(['end_turn', 'max_tokens', 'refusal'])('an answer can end in %s', async (stopReason) => {
    expect(await stream([text('Hi.'), stop(stopReason)])).toMatchObject({ stopReason });
  });

  test('no two calls of a conversation share an id', async () => {
    const reply = [call('Read', { n: 1 }, 'call_1'), call('Read', { n: 2 }, 'same'), call('Read', { n: 3 }, 'same')];
    const { content } = await stream(reply, { parts: [user('Go.'), round(1)] });

    expect(content.map(({ input }) => input.n)).toEqual([1, 2, 3]);
    expect(new Set(['call_1', ...content.map(({ id }) => id)]).size).toBe(4);
  });

  test('input that is cut short is not completed', async () => {
    const { content } = await stream([{ kind: 'call', name: 'Bash', json: '{"command": "rm -rf /tmp' }]);
    expect(content[0].input).toEqual({ INVALID_JSON: '{"command": "rm -rf /tmp' });
  });

  test.each(['close', 'reset', 'silence', 'pings', 'overloaded'])(
    'a stream that breaks off with %s is no answer, and may have been charged',
    async (how) => {
      const broken = await stream([text('Half an answer'), call('Read', {}), breakOff(how)], { stallMs: 1000 });

      expect(broken).toMatchObject({ fault: { kind: 'transient', mayBeCharged: true } });
      expect(broken.fault.isOverload ?? false).toBe(how === 'overloaded');
      expect(broken.usage.output_tokens).toBeGreaterThan(0);
    },
  );

  test('a cancellation ends the stream', async () => {
    const cancel = new AbortController();
    const options = { signal: cancel.signal, onText: () => cancel.abort(new Error('Cancelled.')) };
    expect(await stream([text('Hi.'), breakOff('silence')], options)).toMatchObject({ fault: { why: 'Cancelled.' } });
  });

  test.each([
    [
      { status: 429, message: 'Rate limit reached.', headers: { 'retry-after': '7' } },
      { kind: 'transient', status: 429, retryAfterMs: 7000 },
    ],
    [{ status: 500, message: 'Sorry.' }, { kind: 'transient' }],
    [
      { status: 404, message: 'No.' },
      { kind: 'lasting', why: expect.stringContaining(`${prefix}_BASE_URL`) },
    ],
    [
      { status: 403, message: 'No.' },
      { kind: 'account', isAboutModel: true },
    ],
    [
      { status: 413, message: 'No.' },
      { kind: 'rejected', what: 'bytes' },
    ],
    [
      { status: 400, message: 'Could not process image' },
      { kind: 'rejected', what: 'media' },
    ],
    [
      prefix === 'OPENAI'
        ? { status: 429, message: 'You exceeded your current quota.', code: 'insufficient_quota' }
        : { status: 400, message: 'Your credit balance is too low' },
      { kind: 'account', why: expect.stringContaining('no credit') },
    ],
  ])('%j is the fault %j, after one free request', async (rejection, expected) => {
    const { fault } = await stream(rejection);
    expect(fault).toMatchObject(expected);
    expect([fault.mayBeCharged, server.requests.length]).toEqual([undefined, 1]);
  });

  test('an overflow gives the real window', async () => {
    expect(await stream([], { api: { window: 10 } })).toMatchObject({ fault: { kind: 'overflow', limit: 10 } });
  });

  test('a refused key is named by its variable, and one that a server quotes is masked', async () => {
    const refused = await stream([], { key: 'another-key-entirely' });
    expect(refused.fault).toMatchObject({ kind: 'account', why: expect.stringContaining(`${prefix}_API_KEY`) });
    const quoted = await stream({ status: 400, message: `Bad header ${SCRIPTED_KEY}` });
    expect(quoted.fault.why).toContain(`Bad header [redacted ${prefix}_API_KEY]`);
  });

  test('without a key, no request is made', async () => {
    const request = { model, max_tokens: 1, messages: [] };
    const { fault } = await new ModelRouter({}).stream(request, {
      stallMs: 60_000,
      signal: new AbortController().signal,
    });
    expect(fault).toMatchObject({ kind: 'account', why: expect.stringContaining(`Set ${prefix}_API_KEY`) });
  });

  test('whatever a transcript holds is sent in a form that the API takes', async () => {
    const longId = 'x'.repeat(100);
    const searched = [
      { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'q' } },
      { type: 'web_search_tool_result', tool_use_id: 'srvtoolu_1', content: [] },
      { type: 'text', text: 'CITED', citations: [{ type: 'web_search_result_location' }] },
      { type: 'tool_use', id: longId, name: LONG_NAME, input: {} },
    ];
    const parts = [
      { kind: 'note', turn: 0, text: 'Attached.', media: [PDF] },
      user('Go.'),
      round(1, { name: 'Read', media: [PNG, PDF] }),
      round(2, { name: 'ToolSearch', tools: [{ name: LONG_NAME, input_schema: { type: 'object' } }] }),
      { ...round(3), content: searched, results: [{ toolUseId: longId, status: 'error', text: 'FAILED' }] },
    ];

    expect(await stream([text('Hi.')], { parts })).toMatchObject({ stopReason: 'end_turn' });
    const [{ chat, body }] = server.requests;
    expect(JSON.stringify(chat ?? body)).toMatch(new RegExp(`${PDF.data}.*Go.*AAAA.*${PDF.data}.*CITED.*FAILED`));
  });

  test('more media than a request may hold are not sent', async () => {
    const parts = [user('Go.'), round(1, { media: [{ ...PDF, data: 'A'.repeat(27_000_000) }] })];
    expect(await stream([], { parts })).toMatchObject({ fault: { kind: 'rejected', what: 'bytes' } });
    expect(server.requests).toEqual([]);
  });

  test('a check tells a key that is refused from a model that is not listed', async () => {
    server.play(() => [], { described: { max_input_tokens: null, max_tokens: null } });
    expect([await adapter().check(model), await adapter('other').check(model)]).toMatchObject([
      undefined,
      { kind: 'refused' },
    ]);

    server.play(() => []);
    expect(await adapter().check(model)).toMatchObject({ kind: 'not_listed' });
  });
});
