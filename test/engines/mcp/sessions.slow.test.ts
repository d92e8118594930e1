import fs from 'node:fs';
import { logIn } from '../../../src/engines/mcp/login';
import { ATTENDED, decide, eventsOf, noticesOf, waiting } from '../../agent/pipeline/support';
import { agent, cast, requestsOf, resultsOf, ROOT } from '../../agent/subagents/cast';
import { useBatches } from '../../features/batch/batches';
import { project } from '../../support/project';
import { call, rounds, text, thinking, wait } from '../../support/rig/script';
import { scratch, until } from '../../support/scratch';
import { localMock, official, remoteMock, search, serving, use } from './support';

const batches = useBatches();
const { runtime } = batches;

const LOAD = [thinking('I need a tool.'), search('select:mcp__mock__echo')];
const echo = (words: string) => [thinking('Now I use it.'), use('echo', { text: words })];
const deferredIn = ({ body }) => body.tools.filter((tool) => tool.defer_loading).map(({ name }) => name);
const signal = (id: string, name: string, value: unknown) =>
  runtime.rig.temporal.workflow.getHandle(id).signal(name, value);

describe('loading', () => {
  test('a thousand tools grow the first request by under 8,000 tokens, and the last of them can be found', async () => {
    const without = (await runtime.run(rounds())).model.requests[0].tokens;
    const scenario = { ...serving({ mock: localMock({ MOCK_TOOLS: '1000' }).entry }), repo: scratch() };

    const { model } = await runtime.run(
      rounds([search('customer 999')], [use('update_customer_record_999')]),
      scenario,
    );
    expect(deferredIn(model.requests[1])).toContain('mcp__mock__update_customer_record_999');
    expect(model.resultOf(1).text).toBe('UPDATED 999');

    // By now the worker knows the names, which makes the first request as large as it gets.
    const [first] = (await runtime.run(rounds(), scenario)).model.requests;
    expect(first.shown).toContain('update_customer_record_1,');
    expect(first.tokens - without).toBeLessThan(8000);
  });

  test("a remote server gets the user's login and is left when idle, and loading its tool keeps the cache and the thinking", async () => {
    const { entry, log } = await remoteMock({ MOCK_OAUTH: '1' });
    await logIn({ ...entry, headers: {} }, runtime.rig.home, (link) => void fetch(link));
    const script = rounds(
      [thinking('I need a tool.'), search('select:mcp__mock__echo, mcp__mock__absent')],
      [thinking('Now I have it.'), use('echo', { text: 'hello' })],
    );

    const { model } = await runtime.run(script, serving({ mock: entry }, { idleSeconds: 0.2 }));

    const [first, second, third] = model.requests;
    expect(model.requests.map(deferredIn)).toEqual([[], ['mcp__mock__echo'], ['mcp__mock__echo']]);
    expect(JSON.parse(model.resultOf(0).text)).toEqual([{ type: 'tool_reference', tool_name: 'mcp__mock__echo' }]);
    expect(second.shown).toContain('no MCP tool named mcp__mock__absent');
    expect(third.shown).toMatch(/I need a tool.*Now I have it.*ECHO hello/);
    expect(model.billed.cache_read_input_tokens).toBe(first.tokens + second.tokens);
    await until('the end of the idle connection', () => log.lines('calls').includes('farewell'));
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

  test('a tool whose loading was compacted away can still be called, and is named again', async () => {
    const turns = rounds(
      LOAD,
      [text('Musing. '.repeat(400)), ...echo('a')],
      [wait(() => signal('compacted', 'compact', {})), ...echo('b')],
    );
    const after = [echo('c')];
    const script = (asked) => {
      if (asked.purpose === 'summary') return [text('The gist.')];
      return asked.shown.includes('The gist.') ? (after.shift() ?? [text('Done.')]) : turns(asked);
    };

    const { model } = await runtime.run(script, { ...serving({ mock: localMock().entry }), sessionId: 'compacted' });

    const last = model.requests.at(-1);
    expect(last.shown).toMatch(/The gist.*ECHO c/);
    expect(last.shown).toContain('- mock: change');
    expect(deferredIn(last)).toEqual([]);
  });

  test("a project's server needs trust, and its loaded tool outlasts a fork, and a resume after the server was removed", async () => {
    const mock = localMock();
    const files = { '.mcp.json': JSON.stringify({ mcpServers: { mock: mock.entry } }) };
    const scenario = { repo: scratch(files), trust: true, allowedTools: ['mcp__mock'] };
    const untrusted = await runtime.run(rounds(LOAD, echo('a')), { ...scenario, trust: false });
    expect([untrusted.model.resultOf(1).isError, mock.pids()]).toEqual([true, []]);
    expect(noticesOf(untrusted)).toContain('`longhaul trust`');

    const { id } = await runtime.run(rounds(LOAD), scenario);
    const goOn = async (resume: string) => {
      const replies = [echo('again')];
      const { model } = await runtime.run(() => replies.shift() ?? [text('Ok.')], { ...scenario, resume });
      expect(deferredIn(model.requests[0])).toEqual(['mcp__mock__echo']);
      return model.requests.at(-1).shown;
    };

    await runtime.rig.longhaul(['fork', id, '--at', '1', '--session-id', 'branch']).ended;
    expect(await goOn('branch')).toContain('ECHO again');

    scenario.repo.write('.mcp.json', '{"mcpServers": {}}');
    expect(await goOn(id)).toContain('no tool named mcp__mock__echo');
  });
});

describe('calling', () => {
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

  test('server-everything gives prompts, images, structured content, resources and progress, and gets no key to the API', async () => {
    const all = { ...official('everything'), env: { GREETING: '${WHO:-nobody} at ${HOME}', LOST: '${NOT_SET}' } };
    const scenario = { ...serving({ all }), repo: scratch() };
    const calls = Object.entries({
      'get-tiny-image': {},
      'get-structured-content': { location: 'Chicago' },
      'get-resource-reference': { resourceType: 'Text', resourceId: 1 },
      list_resources: {},
      read_resource: { uri: 'demo://resource/dynamic/blob/2' },
      'get-env': {},
      'trigger-long-running-operation': { duration: 0.4, steps: 2 },
    }).map(([tool, input]) => call(`mcp__all__${tool}`, input));
    const say = (words: string) => wait(() => signal('prompted', 'message', { text: words }));
    const script = rounds(
      [search('all', { max_results: 20 })],
      calls,
      [say('/mcp__all__args-prompt Boston'), search('echo')],
      [say('/mcp__all__args-prompt'), search('sum')],
    );

    const session = await runtime.run(script, {
      ...scenario,
      prompt: '/mcp__all__args-prompt Albany New York',
      sessionId: 'prompted',
    });

    const { model, result } = session;
    const [image, structured, embedded, list, blob, env] = calls.map((_, at) => model.resultOf(1, at).text);
    expect(image).toContain('"media_type":"image/png"');
    expect(JSON.parse(structured)).toHaveProperty('humidity');
    expect(embedded).toContain('This is a plaintext resource');
    expect(list).toMatch(/architecture\.md[^]*\{resourceId\}/);
    expect(fs.readFileSync(/Saved: (\S+)/.exec(blob)[1], 'utf8')).toContain('Resource 2');
    expect(eventsOf(session, 'tool_progress')[0].text).toContain('1 of 2');
    expect(JSON.parse(env)).toMatchObject({ GREETING: `nobody at ${runtime.rig.dir}`, LOST: '${NOT_SET}' });
    expect(JSON.parse(env)).not.toHaveProperty('ANTHROPIC_API_KEY');
    expect(noticesOf(session)).toContain('${NOT_SET}, which is not set');

    expect(model.requests[0].shown).toContain('weather in Albany, New York');
    expect(model.requests[3].shown).toContain('weather in Boston');
    expect(model.requests[4].shown).toContain('needs city');
    expect(result.reason).toBe('completed');
    const lacking = runtime.run(rounds(), { ...scenario, prompt: '/mcp__all__args-prompt' });
    await expect(lacking).rejects.toThrow('/mcp__all__args-prompt <city> [state]');
  });
});

describe('subagents and batches', () => {
  test("a fork subagent keeps its parent's tools, though the server has changed them since", async () => {
    const parent = rounds(
      [thinking('I need a tool.'), search('select:mcp__other__echo')],
      [use('change')],
      [thinking('Now split.'), agent('part', { subagent_type: 'fork' })],
    );
    const replies = [[thinking('My part.'), call('mcp__other__echo', { text: 'forked' })]];
    const isFork = ({ shown }) => shown.includes('You are now a fork');

    const { model } = await runtime.run(
      (asked) => (isFork(asked) ? (replies.shift() ?? [text('Part done.')]) : parent(asked)),
      serving({ mock: { ...localMock().entry, alwaysLoad: true }, other: localMock().entry }),
    );

    const last = model.requests.findLast(isFork);
    expect(last.shown).toMatch(/Now split.*ECHO forked/);
    expect(last.body.tools).toEqual(model.requests.at(-1).body.tools);
  });

  test("an agent's file narrows the MCP tools, or brings a server that only it has", async () => {
    const [mock, own] = [localMock(), localMock()];
    const file = (name: string, keys: string) => `---\nname: ${name}\ndescription: Helps.\n${keys}\n---\nHelp.`;
    const files = {
      '.claude/agents/narrow.md': file('narrow', 'tools: mcp__mock__echo'),
      '.claude/agents/rich.md': file('rich', `tools: mcp__own\nmcpServers:\n  - own: ${JSON.stringify(own.entry)}`),
    };
    const both = [call('mcp__own__echo', { text: 'own' }), use('echo', { text: 'shared' }), use('pid')];
    const script = cast({
      [ROOT]: rounds(
        ['narrow', 'rich'].map((name) => agent(name, { subagent_type: name })),
        both.slice(0, 1),
      ),
      narrow: rounds([search('echo pid')], both),
      rich: rounds([search('echo')], both),
    });

    const { model } = await runtime.run(script, {
      ...serving({ mock: mock.entry }),
      allowedTools: ['mcp__mock', 'mcp__own'],
      files,
      trust: true,
    });

    expect(deferredIn(requestsOf(model, 'narrow')[1])).toEqual(['mcp__mock__echo']);
    expect(deferredIn(requestsOf(model, 'rich')[1])).toEqual(['mcp__own__echo']);
    expect([mock.calls(), own.calls()]).toEqual([['echo'], ['echo']]);
    expect(resultsOf(model, ROOT).at(-1).isError).toBe(true);
  });

  test('children in one folder share its server, and those in worktrees leave none of theirs behind', async () => {
    const mock = localMock();
    const child = rounds([use('pid')]);
    const children = [
      agent('near'),
      agent('near'),
      agent('far', { isolation: 'worktree' }),
      agent('far', { isolation: 'worktree' }),
    ];
    const scenario = { ...serving({ mock: mock.entry }, { idleSeconds: 3600 }), repo: await project({ 'a.txt': 'a' }) };

    const { model } = await runtime.run(cast({ [ROOT]: rounds(LOAD, children), near: child, far: child }), scenario);

    expect(requestsOf(model, 'far')[0].shown).toContain('- mock: change');
    expect([mock.calls().length, mock.pids().length, (await mock.alive()).length]).toEqual([4, 3, 1]);
  });

  test('the items of a batch use its server, each in its worktree, and end it', async () => {
    const mock = localMock();
    const { mcpConfig, allowedTools } = serving({ mock: mock.entry });
    const script = rounds(LOAD, echo('item'));

    const batch = await batches.start({ items: ['a', 'b'], mcpConfig, allowedTools }, (_, asked) => script(asked));
    await batch.ended;

    expect(mock.calls()).toEqual(['echo', 'echo']);
    expect([mock.pids().length, (await mock.alive()).length]).toEqual([3, 1]);
  });
});

describe('failures', () => {
  test('a session goes on when a server is absent, mute, floods, fails or dies, and a cancellation reaches the server', async () => {
    const [mock, mute] = [localMock(), localMock({ MOCK_MUTE: '1' })];
    const remote = await remoteMock();
    await remote.program.kill();
    const gone = { type: 'sse', url: `${remote.base}/sse` };
    const servers = { mock: mock.entry, mute: mute.entry, absent: { command: 'no-such-program' }, gone };
    const script = rounds(
      [search('select:mcp__absent__a'), call('mcp__gone__a', {})],
      [use('flood', { megabytes: 3 }), use('fail'), use('crash'), use('pid')],
      [use('hang')],
    );
    const { model, workflow, result } = await runtime.start(script, serving(servers, { connectSeconds: 3600 }));
    await until('the call', () => mock.calls().includes('hang'));

    await workflow.cancel();

    await until('the cancellation', () => mock.calls().includes('cancelled'));
    await result();
    expect(model.requests[0].shown).toContain('- mute: (not listed yet');
    expect(model.resultOf(0, 0).text).toContain('no-such-program was not found');
    expect(model.resultOf(0, 1).text).toMatch(/^Not run.*ECONNREFUSED/);
    const [, file] = /Read or Grep (\S+)/.exec(model.resultOf(1).text);
    expect(fs.statSync(file).size).toBeGreaterThan(3 << 20);
    expect([1, 2, 3].map((position) => model.resultOf(1, position))).toEqual([
      { text: expect.stringContaining('The ledger is locked'), isError: true },
      { text: expect.stringMatching(/^Outcome unknown[^]*it exited[^]*Out of luck/), isError: true },
      { text: `PID ${mock.pids()[1]}`, isError: false },
    ]);
    expect(mock.calls()).toEqual(['flood', 'fail', 'crash', 'pid', 'hang', 'cancelled']);
  });

  test('each session is told of a server that does not start', async () => {
    const scenario = { ...serving({ absent: { command: 'no-such-program' } }), repo: scratch() };
    const notices = async () => noticesOf(await runtime.run(rounds([search('anything')]), scenario));

    expect([await notices(), await notices()]).toEqual(
      Array(2).fill(expect.stringContaining('no-such-program was not found')),
    );
  });

  test('SIGKILL or SIGTERM to a worker ends its servers, and their call is not repeated', async () => {
    const mock = localMock({ MOCK_STUBBORN: '1' });
    const hung = () => mock.calls().filter((name) => name === 'hang').length;
    const script = rounds([use('hang')], [use('hang')], [use('echo', { text: 'after' })]);
    const { model, result } = await runtime.start(script, serving({ mock: mock.entry }));

    for (const [round, name] of (['SIGKILL', 'SIGTERM'] as const).entries()) {
      await until('the call', () => hung() > round);
      runtime.rig.worker.child.kill(name);
      await runtime.rig.worker.ended;
      await mock.gone();
      await runtime.rig.startWorker({ LONGHAUL_DRAIN_GRACE: '200ms' });
    }
    await result();

    const unknown = expect.stringMatching(/^Outcome unknown/);
    expect([0, 1, 2].map((round) => model.resultOf(round).text)).toEqual([unknown, unknown, 'ECHO after']);
    expect(hung()).toBe(2);
  });
});
