import fs from 'node:fs';
import { bash, call, rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { agent, cast, failed, ok, requestsOf, resultsIn, resultsOf, ROOT, speakerOf, write } from './cast';

const runtime = useRuntime();

const hook = (matcher: string, command: string) => [{ matcher, hooks: [{ type: 'command', command }] }];

test('Explore and Plan cannot write or delegate, and Plan has the strong model under a cheap parent', async () => {
  const attempts = rounds([write('m'), agent('helper'), bash('cat a.txt')], [bash('touch m')]);
  const script = cast({
    [ROOT]: rounds([agent('explorer', { subagent_type: 'Explore' }), agent('planner', { subagent_type: 'Plan' })]),
    explorer: attempts,
    planner: attempts,
  });
  const { repo, model } = await runtime.run(script, { files: { 'a.txt': 'seen\n' }, model: 'claude-haiku-5-5' });

  expect(repo.exists('m')).toBe(false);
  for (const speaker of ['explorer', 'planner']) {
    expect(resultsOf(model, speaker)).toEqual([failed('no tool'), failed('no tool'), ok('seen'), failed('denied')]);
  }
  expect(requestsOf(model, 'planner')[0].body.model).toBe('claude-opus-5-6');
});

test('a fork cannot leave the plan mode that its parent is in', async () => {
  const fork = rounds([], [call('ExitPlanMode', { plan: 'Write m.' }), write('m')]);
  const parent = rounds([agent('part', { subagent_type: 'fork' })]);
  const isFork = ({ shown }) => shown.includes('You are now a fork');
  const { repo, model } = await runtime.run((asked) => (isFork(asked) ? fork : parent)(asked), {
    permissionMode: 'plan',
    allowedTools: ['Write', 'ExitPlanMode'],
  });

  expect(resultsIn(model.requests.findLast(isFork)).slice(1)).toEqual([failed('no tool'), failed('denied')]);
  expect(repo.exists('m')).toBe(false);
});

test('the rules and hooks from the start of the session hold at every depth, whatever the file says later', async () => {
  const settings = {
    permissions: { allow: ['Bash(touch *)'], deny: ['Bash(touch denied)', 'Agent(Explore)'] },
    hooks: {
      PreToolUse: hook('Write', 'echo not here >&2; exit 2'),
      SubagentStop: hook('general-purpose', `grep -q '"stop_hook_active":true' || { echo LOOK-AGAIN >&2; exit 2; }`),
      Stop: hook('', 'echo stop >> stops'),
    },
  };
  const repo = scratch({ '.claude/settings.json': JSON.stringify(settings) });
  const attempts = [write('written'), bash('touch allowed'), bash('touch denied')];
  const script = cast({
    [ROOT]: (asked) => {
      repo.write('.claude/settings.json', JSON.stringify({ permissions: { allow: ['Bash', 'Write'] } }));
      return rounds([agent('child'), agent('explorer', { subagent_type: 'Explore' })])(asked);
    },
    child: rounds(attempts, [bash('mkdir unlisted')], [agent('grandchild')]),
    grandchild: rounds(attempts, [bash('mkdir unlisted')]),
  });
  const { model } = await runtime.run(script, { repo, trust: true, allowedTools: ['Write'], sandbox: false });

  expect(resultsOf(model, ROOT)).toEqual([ok('Done.'), failed('denied')]);
  for (const speaker of ['child', 'grandchild']) {
    expect(resultsOf(model, speaker).slice(0, 4)).toEqual([
      failed('not here'),
      ok(''),
      failed('Bash(touch denied)'),
      failed('Nobody can be asked'),
    ]);
    expect(requestsOf(model, speaker).at(-1).shown).toContain('LOOK-AGAIN');
  }
  expect(fs.readdirSync(repo.dir)).toEqual(['.claude', 'allowed', 'stops']);
  expect(repo.lines('stops')).toHaveLength(1);
});

test('questions from any depth show at the root, and a killed worker loses none and repeats no child', async () => {
  const finishers = ['one', 'two', 'three'];
  const script = cast({
    [ROOT]: rounds([agent('asker'), agent('middle'), ...finishers.map((name) => agent(name))]),
    asker: rounds([bash('echo x >> allowed')]),
    middle: rounds([agent('deep')]),
    deep: rounds([bash('echo x >> refused')]),
  });
  const { id, repo, workflow, model, events, result } = await runtime.start(script, {
    allowedTools: [],
    approvalTimeout: '1h',
    sandbox: false,
  });
  const before = await until('two questions and three ends', async () => {
    const { pendingApprovals, children } = await workflow.query('status');
    return pendingApprovals.length === 2 && children.length === 2 && pendingApprovals;
  });

  await runtime.rig.replaceWorker();
  expect((await workflow.query('status')).pendingApprovals).toEqual(before);
  for (const { toolUseId, summary, sessionId } of before) {
    expect(sessionId.startsWith(`${id}-`)).toBe(true);
    await workflow.signal('decide', { toolUseId, decision: summary.includes('allowed') ? 'allow' : 'deny' });
  }

  expect(await result()).toMatchObject({ reason: 'completed', usage: model.billed });
  expect([repo.lines('allowed'), repo.exists('refused')]).toEqual([['x'], false]);
  expect(resultsOf(model, 'deep')).toEqual([failed('The user said no')]);
  expect(events.filter(({ type }) => type === 'approval_needed')).toHaveLength(2);
  const openings = model.requests.filter(({ round }) => round === 0).map(speakerOf);
  expect(openings.toSorted()).toEqual([ROOT, 'asker', 'deep', 'middle', ...finishers].toSorted());
});

test('depth, count and tool calls are capped, and the count is for the whole tree', async () => {
  const script = cast({
    [ROOT]: rounds([agent('child')], [agent('busy'), agent('busy')]),
    child: rounds([agent('grandchild')]),
    grandchild: rounds([agent('too deep')]),
    busy: ({ round }) => [call('Glob', { pattern: `*.${round}` })],
  });
  const { model } = await runtime.run(script, { settings: { agents: { maxDepth: 2, maxCount: 3, maxToolCalls: 2 } } });

  expect(resultsOf(model, 'grandchild')).toEqual([failed('nested 2 deep')]);
  expect(resultsOf(model, ROOT)).toEqual(
    expect.arrayContaining([failed('Stopped after 2 tool calls'), failed('all its 3 subagents')]),
  );
  expect([requestsOf(model, 'too deep').length, requestsOf(model, 'busy').length]).toEqual([0, 2]);
});
