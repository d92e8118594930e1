import { agent, cast, requestsOf, resultsOf, ROOT } from '../../agent/subagents/cast';
import { useBatches } from '../../features/batch/batches';
import { call, rounds, text, thinking, wait } from '../../support/rig/script';
import { scratch } from '../../support/scratch';
import { localMock, official, search, serving, use } from './support';

const batches = useBatches();
const { runtime } = batches;

const LOAD = [thinking('I need a tool.'), search('select:mcp__mock__echo')];
const echo = (words: string) => [thinking('Now I use it.'), use('echo', { text: words })];
const deferredIn = ({ body }) => body.tools.filter((tool) => tool.defer_loading).map(({ name }) => name);
const signal = (id: string, name: string, value: unknown) =>
  runtime.rig.temporal.workflow.getHandle(id).signal(name, value);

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

test('a loaded tool outlasts a fork of the session, and a resume after its server was removed', async () => {
  const files = { '.mcp.json': JSON.stringify({ mcpServers: { mock: localMock().entry } }) };
  const scenario = { repo: scratch(files), trust: true, allowedTools: ['mcp__mock'] };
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

test('a prompt is a slash command in mid-session too, and one that fails does not end the session', async () => {
  const say = (words: string) => wait(() => signal('prompted', 'message', { text: words }));
  const script = rounds(
    [say('/mcp__all__args-prompt Albany'), search('echo')],
    [say('/mcp__all__args-prompt'), search('sum')],
  );

  const { model, result } = await runtime.run(script, {
    ...serving({ all: official('everything') }),
    sessionId: 'prompted',
  });

  expect(model.requests[1].shown).toContain('weather in Albany');
  expect(model.requests[2].shown).toContain('needs city');
  expect(result.reason).toBe('completed');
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
