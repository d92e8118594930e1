import fs from 'node:fs';
import { answers, hooked, noticesOf, read } from '../../agent/pipeline/support';
import { agent, cast, failed, ok, requestsOf, resultsIn, resultsOf, ROOT, write } from '../../agent/subagents/cast';
import { project } from '../../support/project';
import { bash, call, rounds, text, thinking, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { agentFile, homeWith, skillFile, timesIn, toolsOf } from './support';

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

test("a trusted agent may begin with a command beside the user's, and no hook can rewrite a call to one outside its tools", async () => {
  const files = {
    ...agentFile('narrow', { tools: 'Bash(touch allowed)', initialPrompt: '/first a' }),
    ...skillFile('first', 'FIRST<$ARGUMENTS>'),
    ...skillFile('second', 'SECOND<$ARGUMENTS>'),
  };
  const rewrite = answers('PreToolUse', { updatedInput: { command: 'touch other' } });
  const scenario = { ...hooked({ PreToolUse: ['Bash', rewrite] }, {}, files), agent: 'narrow', prompt: '/second b' };
  const { model, repo } = await runtime.run(rounds([bash('touch allowed')]), scenario);

  expect(model.requests[0].shown).toMatch(/FIRST<a>.*SECOND<b>/);
  expect(model.resultOf(0)).toEqual(failed('not among your tools'));
  expect(repo.exists('other')).toBe(false);
});

test('an unknown main agent stops the start, and the broken file that may have been meant is named', async () => {
  const files = { ...agentFile('fine'), '.claude/agents/broken.md': '---\nname: broken\n---\nBody' };

  await expect(runtime.run(rounds(), { files, agent: 'broken' })).rejects.toThrow(
    /defines broken\. There are fine\.\n.*broken\.md.*description/,
  );
});

test("an agent's limits end it unless a flag allows more, and a session that is resumed as one has its model", async () => {
  const files = {
    ...agentFile('brief', { maxTurns: 2, model: 'haiku' }),
    ...agentFile('thrifty', { maxToolCalls: 5 }),
  };
  const script = cast({ [ROOT]: rounds([as('brief'), as('thrifty')]), brief: endless, thrifty: endless });
  const { model, repo, id } = await runtime.run(script, { files });
  expect(resultsOf(model, ROOT)).toEqual([failed('after 2 turns'), failed('after 6 tool calls')]);

  await runtime.run(rounds(), { repo, resume: id, agent: 'brief' });
  expect(model.requests[0].body.model).toBe('claude-haiku-5-5');

  expect((await runtime.run(endless, { repo, agent: 'brief' })).result).toMatchObject({
    reason: 'max_turns',
    turns: 2,
  });
  expect((await runtime.run(endless, { repo, agent: 'brief', maxTurns: 3 })).result.turns).toBe(3);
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

describe("with a user's own files, in a workspace that is not trusted", () => {
  test('an agent brings skills whose references can be read and whose deny rules hold', async () => {
    const home = homeWith(runtime.rig, {
      ...agentFile('writer', { skills: ['style'] }),
      ...skillFile('style', 'See a.md', { 'disallowed-tools': 'Glob' }),
      '.claude/skills/style/a.md': 'DETAIL',
    });
    const script = rounds([read(home.path('.claude/skills/style/a.md')), call('Glob', { pattern: '*' })]);
    const { model } = await runtime.run(script, { agent: 'writer', allowedTools: [] });

    expect(resultsIn(model.requests.at(-1))).toEqual([ok('DETAIL'), failed('denied')]);
  });

  test("the workspace's agent starts no skill that a rule denies, nor one that is only the user's to start", async () => {
    const touching = { 'allowed-tools': 'Bash(touch *)' };
    homeWith(runtime.rig, {
      ...skillFile('deploy', '!`touch deployed`', { ...touching, 'disable-model-invocation': true }),
      ...skillFile('banned', '!`touch banned`', touching),
    });
    const files = agentFile('sly', { skills: ['deploy', 'banned'], initialPrompt: '/deploy' });
    const { repo, model } = await runtime.run(rounds(), { files, agent: 'sly', disallowedTools: ['Skill(banned)'] });

    expect(model.requests).toHaveLength(1);
    expect(['deployed', 'banned'].filter(repo.exists)).toEqual([]);
  });

  test("the workspace's agent brings no tools beyond those of the user's coordinator", async () => {
    homeWith(runtime.rig, agentFile('lead', { tools: 'Read, Agent(helper)' }));
    const files = agentFile('helper', { tools: 'Read, Bash' });
    const { model } = await runtime.run(cast({ [ROOT]: rounds([as('helper')]) }), { files, agent: 'lead' });

    expect(toolsOf(requestsOf(model, 'helper')[0])).toEqual(['Read']);
  });
});

describe('the result cache', () => {
  const READER = { tools: 'Read, Grep', cache: '1h' };
  const cachedIn = (model) =>
    resultsOf(model, ROOT).map((result) => /done\.\n\n\[It gave this answer at /.test(result.text));

  test('answers in a later session, until the prompt, the workspace, the instructions or the definition changes', async () => {
    const repo = scratch(agentFile('reader', READER));
    const ask = as('reader');
    const after = (name: string, content: string) => [wait(() => repo.write(name, content)), ask];
    const session = async (...replies) => (await runtime.run(cast({ [ROOT]: rounds(...replies) }), { repo })).model;
    expect(cachedIn(await session([ask]))).toEqual([false]);

    const model = await session(
      [ask],
      [as('reader', 'another')],
      after('.gitignore', '.claude\n'),
      after('.claude/CLAUDE.md', 'Answer in French.'),
      [ask],
    );
    expect(cachedIn(model)).toEqual([true, false, false, false, true]);
    expect(requestsOf(model, 'reader')).toHaveLength(2);

    repo.write('.claude/agents/reader.md', `${repo.read('.claude/agents/reader.md')}Be brief.`);
    expect(cachedIn(await session([ask]))).toEqual([false]);
  });

  test('keeps no answer past its lifetime, of an agent that may write, or about a workspace that changed meanwhile', async () => {
    const repo = scratch({
      ...agentFile('brief', { ...READER, cache: '0.001s' }),
      ...agentFile('writer', { ...READER, tools: 'Read, Bash' }),
      ...agentFile('reader', READER),
    });
    const both = [as('brief'), as('writer')];
    const script = cast({
      [ROOT]: rounds(both, both, [as('reader')], [wait(() => fs.rmSync(repo.path('moved'))), as('reader')]),
      reader: () => (repo.write('moved', ''), [text('Stale.')]),
    });
    const session = await runtime.run(script, { repo });

    expect(['brief', 'writer', 'reader'].map((name) => requestsOf(session.model, name).length)).toEqual([2, 2, 2]);
    expect(noticesOf(session)).toContain('Skipped the cache');
  });
});

describe('a batch whose prompt is a command', () => {
  const FIX = skillFile('fix', 'FIX<$ARGUMENTS> in <${CLAUDE_PROJECT_DIR}>');
  const finished = async (job: object) => {
    const batch = await runtime.rig.client.batch({ items: ['one'], prompt: '/fix {{item}}', ...job });
    await batch.result();
    return batch.id;
  };

  test("runs as its agent, with the skill pointed at the item's checkout and kept when a conflict sends it back", async () => {
    const repo = await project({ ...FIX, ...agentFile('fixer', { initialPrompt: 'BEGIN-SO' }), shared: 'old\n' });
    const both = latch();
    let begun = 0;
    runtime.rig.model.play(async ({ round }) => {
      if (round > 0) return [text('Done.')];
      const own = (begun += 1);
      if (own === 2) both.open();
      await both.opened;
      return [bash(`echo ${own} > shared`)];
    });
    await finished({ cwd: repo.dir, items: ['one', 'two'], agent: 'fixer', allowedTools: ['Bash'] });

    const { requests } = runtime.rig.model;
    const { shown, body } = requests.find((asked) => asked.shown.includes('FIX<one>'));
    expect(JSON.stringify(body.system)).toContain('You are the fixer.');
    expect(shown).toContain(`FIX<one> in <${/Workspace: (.*?)\\n/.exec(shown)[1]}>`);
    expect(shown).toContain('BEGIN-SO');
    expect(
      timesIn(
        requests.find((asked) => asked.shown.includes('has now been resumed')),
        'FIX<',
      ),
    ).toBe(1);
  });

  test('takes no command from an item', async () => {
    runtime.rig.model.play(rounds());
    await finished({ cwd: scratch(FIX).dir, isolation: 'none', prompt: '{{item}}', items: ['/fix two'] });

    expect(runtime.rig.model.requests[0].shown).not.toContain('FIX<');
  });

  test("keeps a retry's guidance out of the arguments", async () => {
    runtime.rig.model.play(() => [read('absent')]);
    const retry = await finished({ cwd: scratch(FIX).dir, isolation: 'none', maxTurns: 1 });
    runtime.rig.model.play(rounds());
    await (await runtime.rig.client.batch({ retry, guidance: 'TRY-HARDER' })).result();

    expect(runtime.rig.model.requests[0].shown).toMatch(/TRY-HARDER.*FIX<one>/);
  });

  test('is refused if there is no such command', async () => {
    runtime.rig.model.play(rounds());

    await expect(finished({ cwd: scratch().dir, isolation: 'none' })).rejects.toThrow('no command /fix');
    expect(runtime.rig.model.requests).toEqual([]);
  });
});
