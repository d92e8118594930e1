import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_PARALLEL_CALLS } from '../../../src/core/scheduler';
import { withoutBreakpoints } from '../../support/rig/api-rules';
import { bash, call, rounds, text, thinking } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { agent, cast, failed, ok, requestsOf, resultsIn, resultsOf, ROOT, silence, speakerOf, write } from './cast';

const runtime = useRuntime();

function repository(files: Record<string, string>) {
  const repo = scratch(files);
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=T', '-c', 'user.email=t@example.com', ...args], {
      cwd: repo.dir,
      env: runtime.rig.env,
      encoding: 'utf8',
    }).trim();
  git('init', '-q', '-b', 'main');
  git('add', '.');
  git('commit', '-qm', 'Start');
  return { repo, git };
}

test('each child has a context of its own, and its parent learns only how it ended', async () => {
  const schema = { type: 'object', properties: { n: { type: 'integer' } }, required: ['n'] };
  const children = [
    agent('reader', { subagent_type: 'Explore' }),
    agent('shaped', { schema }),
    agent('rejected'),
    agent('mute'),
    agent('doomed'),
    agent('unborn', { schema: { type: 'nonsense' } }),
  ];
  const script = cast({
    [ROOT]: rounds([text('PARENT-ONLY'), ...children]),
    reader: rounds([text('CHILD-ONLY'), call('Read', { file_path: 'a.txt' })], [text('It holds a word.')]),
    shaped: ({ shown }) => [text(shown.includes('fits the schema') ? '{"n":1}' : '{"n":"one"}')],
    rejected: () => ({ status: 400, message: 'not this one' }),
    mute: () => [],
    doomed: silence,
  });
  const { id, workflow, model, result } = await runtime.start(script, { files: { 'a.txt': 'FILE-ONLY\n' } });

  const doomed = await until('one child to be left', async () => {
    const { children: running } = await workflow.query('status');
    return new Set(model.requests.map(speakerOf)).size === 6 && running.length === 1 && running[0];
  });
  await runtime.rig.temporal.workflow.getHandle(doomed).terminate();

  expect(await result()).toMatchObject({ reason: 'completed', turns: 3, transitions: { failure_reminder: 1 } });
  expect(doomed).toMatch(new RegExp(`^${id}-a[0-9a-f]{8}$`));
  expect(resultsOf(model, ROOT)).toEqual([
    { text: 'It holds a word.', isError: false },
    { text: '{"n":1}', isError: false },
    { text: expect.stringMatching(/model_error.*not this one/s), isError: true },
    failed('kept answering with nothing'),
    failed('ended from outside'),
    failed('chema'),
  ]);
  expect(['reader', 'shaped'].map((name) => requestsOf(model, name)[0].body.model)).toEqual([
    'claude-haiku-5-5',
    'claude-opus-5-6',
  ]);
  expect(requestsOf(model, 'reader').at(-1).shown).toContain('FILE-ONLY');
  expect(requestsOf(model, 'reader').at(-1).shown).not.toContain('PARENT-ONLY');
  expect(requestsOf(model, ROOT).at(-1).shown).not.toMatch(/CHILD-ONLY|FILE-ONLY/);
});

test('a fan-out starts in a window, waits out a rate limit, and keeps prompts and answers out of history', async () => {
  const names = Array.from({ length: MAX_PARALLEL_CALLS + 2 }, (_, index) => `child ${index}`);
  const full = latch();
  const limited = new Set<string>();
  const child = async (asked) => {
    await full.opened;
    if (limited.has(speakerOf(asked))) return [text(`${'answer '.repeat(1000)}END-OF-ANSWER`)];
    limited.add(speakerOf(asked));
    return { status: 429, message: 'slow down', headers: { 'retry-after-ms': '300' } };
  };
  const script = cast({
    [ROOT]: rounds(names.map((name) => agent(`${name}\n${'prompt '.repeat(1000)}END-OF-PROMPT`))),
    ...Object.fromEntries(names.map((name) => [name, child])),
  });
  const { workflow, model, result } = await runtime.start(script);

  await until('a full window', () => model.requests.length > MAX_PARALLEL_CALLS);
  expect((await workflow.query('status')).children).toHaveLength(MAX_PARALLEL_CALLS);
  full.open();

  expect(await result()).toMatchObject({ reason: 'completed', usage: model.billed });
  expect(resultsOf(model, ROOT)).toEqual(names.map(() => ok('answer answer')));
  let payloads = '';
  JSON.stringify((await workflow.fetchHistory()).events, (key, value) => {
    if (key === 'data' && typeof value === 'string') payloads += Buffer.from(value, 'base64').toString();
    return value;
  });
  expect(payloads).toContain('answer answer');
  expect(payloads).not.toContain('END-OF-');
});

test('of two children that have read one file, the second to write it is told that it has changed', async () => {
  const bothHaveRead = latch();
  let readers = 0;
  const writer = (word: string) => async (asked) => {
    if (asked.round === 1 && ++readers === 2) bothHaveRead.open();
    if (asked.round === 1) await bothHaveRead.opened;
    return rounds([call('Read', { file_path: 'a.txt' })], [write('a.txt', word)])(asked);
  };
  const script = cast({ [ROOT]: rounds([agent('one'), agent('two')]), one: writer('one'), two: writer('two') });
  const { repo, model } = await runtime.run(script, { files: { 'a.txt': 'old' } });

  const winner = repo.read('a.txt');
  expect(resultsOf(model, winner)[1]).toEqual(ok('Replaced'));
  expect(resultsOf(model, winner === 'one' ? 'two' : 'one')[1]).toEqual(failed('Read it again'));
});

test("forks repeat their parent's request with its thinking, and the first goes alone", async () => {
  const parent = rounds(
    [thinking('First look.'), call('Read', { file_path: 'a.txt' })],
    [thinking('Now split.'), ...['red', 'green', 'blue'].map((part) => agent(part, { subagent_type: 'fork' }))],
  );
  const isFork = ({ shown }) => shown.includes('You are now a fork');
  const first = latch();
  const { workflow, model, result } = await runtime.start(
    (asked) => (isFork(asked) ? first.opened.then(() => [text('Part done.')]) : parent(asked)),
    { files: { 'a.txt': 'a\n' }, effort: 'high' },
  );

  await until('all three to be asking the model', async () => {
    const { children } = await workflow.query('status');
    const phases = await Promise.all(
      children.map((id) =>
        runtime.rig.temporal.workflow
          .getHandle(id)
          .query('status')
          .catch(() => ({})),
      ),
    );
    return phases.filter(({ phase }) => phase === 'model').length === 3 && model.requests.some(isFork);
  });
  await sleep(300);
  expect(model.requests.filter(isFork)).toHaveLength(1);
  first.open();
  await result();

  const forks = model.requests.filter(isFork).map(({ body }) => structuredClone(body));
  const tasks = forks.map(({ messages }) => messages.at(-1).content.pop().text.split('\n').at(-1));
  expect(new Set(tasks)).toEqual(new Set(['red', 'green', 'blue']));
  expect(new Set(forks.map((body) => JSON.stringify(body))).size).toBe(1);
  const [{ messages }] = forks;
  expect(withoutBreakpoints({ ...forks[0], messages: messages.slice(0, -2) })).toBe(
    withoutBreakpoints(model.requests[1].body),
  );
  expect([messages[1].content[0].thinking, messages[3].content[0].thinking]).toEqual(['First look.', 'Now split.']);
  expect(messages.flatMap(({ content }, index) => (content.at(-1).cache_control ? index : []))).toEqual([2, 4]);
  expect(resultsOf(model, ROOT).slice(1)).toEqual([ok('Part done.'), ok('Part done.'), ok('Part done.')]);
});

const implementer = (prompt: string, id?: string) => agent(prompt, { subagent_type: 'implementer' }, id);

test("implementers' changes come back as branches, also when cancelled, and the checkout is untouched", async () => {
  const { repo, git } = repository({ 'a.txt': 'old\n' });
  const script = cast({
    [ROOT]: rounds([implementer('finisher'), implementer('idler'), implementer('mute')], [implementer('cancelled')]),
    finisher: rounds([bash('echo new > a.txt'), write('b.txt'), write('secret/key')]),
    mute: () => [],
    cancelled: (asked) => (asked.round === 0 ? [write('half.txt')] : silence(asked)),
  });
  const { workflow, model, result } = await runtime.start(script, { repo, disallowedTools: ['Edit(/secret/**)'] });
  await until('half of the work', () => requestsOf(model, 'cancelled').length === 2);
  await workflow.cancel();

  expect(await result()).toMatchObject({ reason: 'cancelled' });
  const [finisher, idler, mute] = resultsOf(model, ROOT);
  const [branch] = /longhaul\/[\w-]+/.exec(finisher.text);
  expect(git('diff', '--name-only', 'main', branch)).toBe('a.txt\nb.txt');
  expect(resultsOf(model, 'finisher')[2]).toEqual(failed('denied'));
  expect([idler, mute]).toEqual([ok('changed no file'), failed('kept answering with nothing')]);
  const branches = git('branch', '--list', '--format=%(refname:short)', 'longhaul/*').split('\n');
  expect(branches.filter((name) => name !== branch).map((name) => git('diff', '--name-only', 'main', name))).toEqual([
    'half.txt',
  ]);
  expect(git('status', '--porcelain')).toBe('');
  expect(git('worktree', 'list').split('\n')).toHaveLength(1);
});

test("an implementer's work is kept when another session had the same call id, or a branch is in the way", async () => {
  const { repo, git } = repository({ 'a.txt': 'old\n' });
  async function implement(content: string) {
    const script = cast({
      [ROOT]: rounds([implementer('worker', 'toolu_0_0_same')]),
      worker: rounds([write('b.txt', content)]),
    });
    const { model } = await runtime.run(script, { repo });
    return /(refs\/)?longhaul\/[\w-]+/.exec(resultsOf(model, ROOT)[0].text)[0];
  }

  git('branch', 'longhaul');
  const kept = await implement('blocked');
  git('branch', '-D', 'longhaul');
  const branches = [await implement('first'), await implement('second')];

  expect([kept, ...branches].map((ref) => git('show', `${ref}:b.txt`))).toEqual(['blocked', 'first', 'second']);
  expect(branches).toEqual([expect.stringMatching(/^longhaul\//), expect.stringMatching(/^longhaul\//)]);
});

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
