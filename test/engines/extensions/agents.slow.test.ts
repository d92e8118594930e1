import fs from 'node:fs';
import { answers, hooked, noticesOf, read } from '../../agent/governance/support';
import { agent, cast, failed, ok, requestsOf, resultsOf, ROOT, write } from '../../agent/subagents/cast';
import { bash, rounds, text, thinking, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { agentFile, skillFile, toolsOf } from './support';

const runtime = useRuntime();

const as = (subagent_type: string, prompt = subagent_type) => agent(prompt, { subagent_type });
const endless = ({ round }) => [read(`a-${round}`), read(`b-${round}`)];

test('a main agent has the prompt, model, skills and tools of its file, and no other tool', async () => {
  const fields = { tools: 'Read, Bash(touch allowed)', model: 'haiku', skills: ['style'], initialPrompt: 'BEGIN-SO' };
  const files = { ...agentFile('reviewer', fields), ...skillFile('style', 'STYLE-STEPS') };
  const script = rounds([write('written')], [bash('touch other')], [bash('touch allowed')]);
  const { model, repo } = await runtime.run(script, { files, agent: 'reviewer' });

  const [{ body, shown }] = model.requests;
  expect(JSON.stringify(body.system)).toContain('You are the reviewer.');
  expect(JSON.stringify(body.system)).not.toContain('coding agent');
  expect(body.model).toBe('claude-haiku-5-5');
  expect(shown).toMatch(/STYLE-STEPS.*BEGIN-SO/);
  expect(toolsOf(model.requests[0])).toEqual(['Bash', 'Read']);
  expect(['written', 'other', 'allowed'].filter(repo.exists)).toEqual(['allowed']);
});

test("a hook cannot rewrite a call to one outside the agent's tools", async () => {
  const rewrite = answers('PreToolUse', { updatedInput: { command: 'touch other' } });
  const scenario = hooked({ PreToolUse: ['Bash', rewrite] }, {}, agentFile('narrow', { tools: 'Bash(touch allowed)' }));
  const { model, repo } = await runtime.run(rounds([bash('touch allowed')]), { ...scenario, agent: 'narrow' });

  expect(model.resultOf(0)).toEqual(failed('not among your tools'));
  expect(repo.exists('other')).toBe(false);
});

test("a session that is resumed as another agent has that agent's model", async () => {
  const { id, repo } = await runtime.run(rounds(), { files: agentFile('cheap', { model: 'haiku' }) });
  const { model } = await runtime.run(rounds(), { repo, resume: id, agent: 'cheap' });

  expect(model.requests[0].body.model).toBe('claude-haiku-5-5');
});

test('an unknown main agent stops the start, and the broken file that may have been meant is named', async () => {
  const repo = scratch({ ...agentFile('fine'), '.claude/agents/broken.md': '---\nname: broken\n---\nBody' });
  const { code, stderr } = await runtime.rig.longhaul(['run', 'Work.', '--agent', 'broken'], { cwd: repo.dir }).ended;

  expect(code).toBe(1);
  expect(stderr).toMatch(/defines broken\. There are fine\.\n.*broken\.md.*description/);
});

test("an agent's limits on turns and tool calls end it, unless a flag allows more turns", async () => {
  const files = { ...agentFile('brief', { maxTurns: 2 }), ...agentFile('thrifty', { maxToolCalls: 5 }) };
  const script = cast({ [ROOT]: rounds([as('brief'), as('thrifty')]), brief: endless, thrifty: endless });
  const { model } = await runtime.run(script, { files });
  expect(resultsOf(model, ROOT)).toEqual([failed('after 2 turns'), failed('after 6 tool calls')]);

  expect((await runtime.run(endless, { files, agent: 'brief' })).result).toMatchObject({
    reason: 'max_turns',
    turns: 2,
  });
  expect((await runtime.run(endless, { files, agent: 'brief', maxTurns: 3 })).result.turns).toBe(3);
});

test("a subagent's file cannot give it a tool or a mode that its parent lacks", async () => {
  const files = {
    ...agentFile('lead', { tools: 'Agent, Read, Bash' }),
    ...agentFile('eager', { tools: 'Write, Bash', permissionMode: 'bypassPermissions' }),
  };
  const script = cast({ [ROOT]: rounds([as('eager')]), eager: rounds([write('m'), bash('touch m')]) });
  const { model, repo } = await runtime.run(script, { files, agent: 'lead', trust: true, allowedTools: ['Edit'] });

  expect(resultsOf(model, 'eager')).toEqual([failed('no tool'), failed('denied')]);
  expect(repo.exists('m')).toBe(false);
});

test("a subagent's own deny rules and hooks hold for it and its children, and not for its parent", async () => {
  const hooks = { Stop: [{ hooks: [{ type: 'command', command: 'echo stop >> stops' }] }] };
  const files = agentFile('careful', { disallowedTools: 'Bash(touch *)', hooks });
  const script = cast({
    [ROOT]: rounds([as('careful')], [bash('touch parent')]),
    careful: rounds([agent('inner')], [bash('touch own')]),
    inner: rounds([bash('touch inner')]),
  });
  const { repo } = await runtime.run(script, { files, trust: true });

  expect(['parent', 'own', 'inner'].filter(repo.exists)).toEqual(['parent']);
  expect(repo.lines('stops')).toEqual(['stop', 'stop']);
});

test('a file that changes is announced with the next message, and the tools and the cache stay as they were', async () => {
  const [asked, sent] = [latch(), latch()];
  const script = cast({
    [ROOT]: rounds([thinking('Hm.'), wait(() => (asked.open(), sent.opened)), as('new')], [as('new'), as('old')]),
  });
  const { repo, workflow, model, result } = await runtime.start(script, { files: agentFile('old') });
  await asked.opened;
  fs.rmSync(repo.path('.claude/agents/old.md'));
  for (const [name, content] of Object.entries(agentFile('new'))) repo.write(name, content);
  await workflow.signal('message', { text: 'Use the new one.' });
  sent.open();
  await result();

  const [first, second] = requestsOf(model, ROOT);
  expect(resultsOf(model, ROOT)).toEqual([
    failed('no subagent_type new'),
    ok('new is done'),
    failed('no subagent_type old'),
  ]);
  expect(JSON.stringify(second.body.messages.at(-1))).toMatch(/About new\..*Use the new one/);
  expect([second.body.tools, second.body.system[0]]).toEqual([first.body.tools, first.body.system[0]]);
});

describe('the result cache', () => {
  const READER = { tools: 'Read, Grep', cache: '1h' };
  async function runsOf(repo, prompt = 'reader', answer = rounds()) {
    const session = await runtime.run(cast({ [ROOT]: rounds([as('reader', prompt)]), [prompt]: answer }), { repo });
    return { ...session, count: requestsOf(session.model, prompt).length };
  }

  test('answers in a later session, until the prompt, the workspace, the instructions or the definition changes', async () => {
    const repo = scratch(agentFile('reader', READER));
    expect((await runsOf(repo)).count).toBe(1);
    const again = await runsOf(repo);
    expect(again.count).toBe(0);
    expect(again.model.resultOf(0).text).toMatch(/^Done\.\n\n\[It gave this answer at /);

    expect((await runsOf(repo, 'another')).count).toBe(1);
    repo.write('.gitignore', '.claude\n');
    expect((await runsOf(repo)).count).toBe(1);
    repo.write('.claude/CLAUDE.md', 'Answer in French.');
    expect((await runsOf(repo)).count).toBe(1);
    repo.write('.claude/agents/reader.md', `${repo.read('.claude/agents/reader.md')}Be brief.`);
    expect((await runsOf(repo)).count).toBe(1);
  });

  test('keeps no answer past its lifetime, nor one about a workspace that changed meanwhile', async () => {
    const brief = scratch(agentFile('reader', { ...READER, cache: '0.001s' }));
    await runsOf(brief);
    expect((await runsOf(brief)).count).toBe(1);

    const repo = scratch(agentFile('reader', READER));
    await runsOf(repo, 'reader', () => (repo.write('moved', ''), [text('Stale.')]));
    fs.rmSync(repo.path('moved'));
    expect((await runsOf(repo)).count).toBe(1);
  });

  test('is refused to an agent that may write', async () => {
    const repo = scratch(agentFile('reader', { ...READER, tools: 'Read, Bash' }));
    await runsOf(repo);
    const again = await runsOf(repo);

    expect(again.count).toBe(1);
    expect(noticesOf(again)).toContain('Skipped the cache');
  });
});

test('a batch runs its items as an agent, and its prompt may be a command though an item may not', async () => {
  const repo = scratch({ ...agentFile('fixer'), ...skillFile('fix', 'FIX-STEPS for $ARGUMENTS') });
  const requestFor = async (prompt: string, item: string) => {
    runtime.rig.model.play(rounds());
    const job = { cwd: repo.dir, prompt, items: [item], isolation: 'none', agent: 'fixer' };
    await (await runtime.rig.client.batch(job)).result();
    return runtime.rig.model.requests[0];
  };

  const { body, shown } = await requestFor('/fix {{item}}', 'one');
  expect(JSON.stringify(body.system)).toContain('You are the fixer.');
  expect(shown).toContain('FIX-STEPS for one');
  expect((await requestFor('{{item}}', '/fix two')).shown).not.toContain('FIX-STEPS');
});
