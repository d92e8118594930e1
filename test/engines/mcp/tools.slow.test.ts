import fs from 'node:fs';
import { ATTENDED, decide, eventsOf, noticesOf, waiting } from '../../agent/governance/support';
import { call, rounds, text, thinking } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { localMock, official, search, serving, use } from './support';

const runtime = useRuntime();

const deferredIn = ({ body }) => body.tools.filter((tool) => tool.defer_loading).map(({ name }) => name);

test('a thousand tools grow the first request by under 8,000 tokens, and the last of them can be found', async () => {
  const without = (await runtime.run(rounds())).model.requests[0].tokens;
  const scenario = { ...serving({ mock: localMock({ MOCK_TOOLS: '1000' }).entry }), repo: scratch() };

  const { model } = await runtime.run(rounds([search('customer 999')], [use('update_customer_record_999')]), scenario);
  expect(deferredIn(model.requests[1])).toContain('mcp__mock__update_customer_record_999');
  expect(model.resultOf(1).text).toBe('UPDATED 999');

  // By now the worker knows the names, which makes the first request as large as it gets.
  const [first] = (await runtime.run(rounds(), scenario)).model.requests;
  expect(first.shown).toContain('update_customer_record_1,');
  expect(first.tokens - without).toBeLessThan(8000);
});

test('loading a tool keeps the cache and the signed thinking before it', async () => {
  const script = rounds(
    [thinking('I need a tool.'), search('select:mcp__mock__echo, mcp__mock__absent')],
    [thinking('Now I have it.'), use('echo', { text: 'hello' })],
  );

  const { model } = await runtime.run(script, serving({ mock: localMock().entry }));

  const [first, second, third] = model.requests;
  expect(model.requests.map(deferredIn)).toEqual([[], ['mcp__mock__echo'], ['mcp__mock__echo']]);
  expect(JSON.parse(model.resultOf(0).text)).toEqual([{ type: 'tool_reference', tool_name: 'mcp__mock__echo' }]);
  expect(second.shown).toContain('no MCP tool named mcp__mock__absent');
  expect(third.shown).toMatch(/I need a tool.*Now I have it.*ECHO hello/);
  expect(model.billed.cache_read_input_tokens).toBe(first.tokens + second.tokens);
});

test('the tools of an alwaysLoad server are in the first request, without one that a rule denies', async () => {
  const scenario = serving({ mock: { ...localMock().entry, alwaysLoad: true } });
  const script = rounds([
    use('echo', { text: 'hi' }),
    search('select:mcp__mock__crash'),
    search('select:mcp__mock__echo'),
  ]);

  const { model } = await runtime.run(script, { ...scenario, disallowedTools: ['mcp__mock__crash'] });

  expect(model.requests[0].body.tools.map(({ name }) => name)).toContain('mcp__mock__echo');
  expect(JSON.stringify(model.requests[0].body)).not.toMatch(/mcp__mock__crash|crash, echo/);
  expect(model.resultOf(0).text).toBe('ECHO hi');
  expect(model.resultOf(0, 1).text).toContain('No tool matches');
  expect(model.requests[1].body.tools).toEqual(model.requests[0].body.tools);
});

test('calls ask first and one at a time, though the server says that they only read', async () => {
  const mock = localMock();
  const script = rounds([search('mock', { max_results: 20 })], [use('echo', { text: 'a' }), use('pid')]);
  const session = await runtime.start(script, { ...serving({ mock: mock.entry }), ...ATTENDED });

  const [first] = await waiting(session);
  expect(mock.calls()).toEqual([]);
  await decide(session, first, 'allow');
  const [second] = await waiting(session, 1, [first]);
  await decide(session, second, 'deny');
  await session.result();

  expect(mock.calls()).toEqual(['echo']);
});

test("a project's server starts only once the workspace is trusted", async () => {
  const mock = localMock();
  const scenario = {
    files: { '.mcp.json': JSON.stringify({ mcpServers: { mock: mock.entry } }) },
    allowedTools: ['mcp__mock'],
  };
  const script = rounds([search('echo')], [use('echo', { text: 'a' })]);

  const untrusted = await runtime.run(script, scenario);
  expect(untrusted.model.resultOf(1).isError).toBe(true);
  expect(noticesOf(untrusted)).toContain('`longhaul trust`');
  expect(mock.pids()).toEqual([]);

  const trusted = await runtime.run(script, { ...scenario, trust: true });
  expect(trusted.model.resultOf(1).text).toBe('ECHO a');
});

test('after the list changes, new tools are found, old ones are refused, and an error quotes the new schema', async () => {
  const mock = localMock();
  const script = rounds(
    [search('select:mcp__mock__change,mcp__mock__echo,mcp__mock__pid')],
    [use('change')],
    [search('select:mcp__mock__added,mcp__mock__echo')],
    [use('added'), use('pid'), use('echo', { text: 'old' }), use('echo', { words: 'new' })],
  );

  const { model } = await runtime.run(script, serving({ mock: mock.entry }));

  expect([0, 1, 2, 3].map((position) => model.resultOf(3, position).text)).toEqual([
    'ADDED',
    expect.stringContaining('no tool named mcp__mock__pid'),
    expect.stringMatching(/Its schema is now: .*"required":\["words"\]/),
    'ECHO new',
  ]);
  expect(mock.calls()).toEqual(['change', 'added', 'echo']);
  expect(model.requests.at(-1).shown).toContain('- mock: added, change');
});

test('3 MB with half an emoji is stored, an error is passed on, and 11 MB is refused with its cause', async () => {
  const calls = [use('flood', { megabytes: 3 }), use('fail'), use('flood', { megabytes: 11 }), use('pid')];

  const { model } = await runtime.run(
    rounds([search('mock', { max_results: 20 })], calls),
    serving({ mock: localMock().entry }),
  );

  const [, file] = /Read or Grep (\S+)/.exec(model.resultOf(1).text);
  expect(fs.statSync(file).size).toBeGreaterThan(3 << 20);
  expect(model.resultOf(1, 1)).toEqual({ text: expect.stringContaining('The ledger is locked'), isError: true });
  expect(model.resultOf(1, 2).text).toContain('sent a message of over 10,485,760 bytes');
  expect(model.resultOf(1, 3).text).toMatch(/^PID/);
});

test('server-everything gives images, structured content, resources and progress', async () => {
  const calls = Object.entries({
    'get-tiny-image': {},
    'get-structured-content': { location: 'Chicago' },
    'get-resource-reference': { resourceType: 'Text', resourceId: 1 },
    list_resources: {},
    read_resource: { uri: 'demo://resource/dynamic/blob/2' },
    'trigger-long-running-operation': { duration: 0.4, steps: 2 },
  }).map(([tool, input]) => call(`mcp__all__${tool}`, input));
  const script = rounds([search('all', { max_results: 20 })], calls);

  const session = await runtime.run(script, serving({ all: official('everything') }));

  const [image, structured, embedded, list, blob] = calls.map((_, at) => session.model.resultOf(1, at).text);
  expect(image).toContain('"media_type":"image/png"');
  expect(JSON.parse(structured)).toHaveProperty('humidity');
  expect(embedded).toContain('This is a plaintext resource');
  expect(list).toMatch(/architecture\.md[^]*\{resourceId\}/);
  expect(fs.readFileSync(/Saved: (\S+)/.exec(blob)[1], 'utf8')).toContain('Resource 2');
  expect(eventsOf(session, 'tool_progress')[0].text).toContain('1 of 2');
});

test("a server gets the session's variables and its own, but not the key to the API", async () => {
  const all = { ...official('everything'), env: { GREETING: '${WHO:-nobody} at ${HOME}', LOST: '${NOT_SET}' } };

  const session = await runtime.run(rounds([search('get-env')], [call('mcp__all__get-env', {})]), serving({ all }));

  const env = JSON.parse(session.model.resultOf(1).text);
  expect(env).toMatchObject({ GREETING: `nobody at ${runtime.rig.dir}`, LOST: '${NOT_SET}' });
  expect(env).not.toHaveProperty('ANTHROPIC_API_KEY');
  expect(noticesOf(session)).toContain('${NOT_SET}, which is not set');
});

test('server-filesystem works in the folder of the session', async () => {
  const repo = scratch();
  const path = repo.path('note.txt');
  const script = rounds(
    [search('select:mcp__files__write_file,mcp__files__read_text_file')],
    [call('mcp__files__write_file', { path, content: '天气 fine' }), call('mcp__files__read_text_file', { path })],
  );

  const { model } = await runtime.run(script, { ...serving({ files: official('filesystem', '.') }), repo });

  expect(repo.read('note.txt')).toBe('天气 fine');
  expect(model.resultOf(1, 1).text).toBe('天气 fine');
});

test('a prompt is a slash command, which says what arguments it lacks', async () => {
  const scenario = { ...serving({ all: official('everything') }), repo: scratch() };
  const script = rounds([text('Sunny.')]);

  const { model } = await runtime.run(script, { ...scenario, prompt: '/mcp__all__args-prompt Albany New York' });
  expect(model.requests[0].shown).toContain('weather in Albany, New York');

  const lacking = runtime.run(script, { ...scenario, prompt: '/mcp__all__args-prompt' });
  await expect(lacking).rejects.toThrow('/mcp__all__args-prompt <city> [state]');
});

test('with alwaysLoad and without ToolSearch, a request has nothing that a gateway could reject', async () => {
  const scenario = {
    ...serving({ mock: { ...localMock().entry, alwaysLoad: true } }),
    disallowedTools: ['ToolSearch'],
  };

  const { model } = await runtime.run(rounds([search('echo')], [use('echo', { text: 'hi' })]), scenario);

  expect(model.resultOf(1).text).toBe('ECHO hi');
  expect(model.requests[0].body.tools.map(({ name }) => name)).not.toContain('ToolSearch');
  expect(JSON.stringify(model.requests.at(-1).body)).not.toMatch(/tool_reference|defer_loading/);
});
