import fs from 'node:fs';
import path from 'node:path';
import { estimateJson } from '../../../src/agent/context/size';
import type { DreamResult } from '../../../src/core/ports';
import { ATTENDED, decide, waiting } from '../../agent/pipeline/support';
import { withoutBreakpoints } from '../../support/rig/api-rules';
import { bash, call, type Reply, rounds, type Script, text, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { memoryIn, remember } from './support';

const runtime = useRuntime();

test('what one session saves, the next is told in a message, and a secret or an expired entry is refused', async () => {
  const script = rounds(
    [remember('MEMORY.md', '## Build\nOLD\n\n## Style\nTABS\n')],
    [
      remember('MEMORY.md', '## Database\npassword: hunter2'),
      remember('MEMORY.md', '## Freeze\nNo deploys.', { expires: '2020-01-01' }),
      remember('MEMORY.md', '## Build\nNEW\n'),
    ],
  );
  const { repo, model } = await runtime.run(script, { allowedTools: ['MemoryWrite'] });
  expect(model.resultOf(1, 0)).toEqual({ text: expect.stringContaining('a password on line 2'), isError: true });
  expect(model.resultOf(1, 1)).toEqual({ text: expect.stringContaining('has passed'), isError: true });

  await runtime.run(rounds(), { repo, allowedTools: ['MemoryWrite'] });
  const [{ shown, body }] = model.requests;
  expect(shown.match(/OLD|NEW|TABS|hunter2|Freeze/g)).toEqual(['NEW', 'TABS']);
  expect(JSON.stringify(body.system)).not.toContain('TABS');
  // By default a session ends without a side call, and the two tools cost little.
  expect(model.requests.map(({ purpose }) => purpose)).toEqual(['turn']);
  const tools = body.tools?.filter((tool) => 'name' in tool && tool.name.startsWith('Memory'));
  expect(tools).toHaveLength(2);
  expect(estimateJson(tools)).toBeLessThan(220);
});

test('without a rule a file is read, a wrong name gets the right ones, and a write waits for approval of its diff', async () => {
  const repo = scratch();
  const { edit, plain } = memoryIn(runtime.rig.home, repo.dir);
  edit('deploy.md', '## Deploy\nNever on Fridays.\n');
  const reads = ['deploy.md', 'deploys.md', '../../../settings.json'].map((file) => call('MemoryRead', { file }));
  const session = await runtime.start(rounds(reads, [remember('deploy.md', '## Deploy\nAny day.')]), {
    repo,
    ...ATTENDED,
  });

  const [approval] = await waiting(session);
  expect(JSON.stringify(approval)).toMatch(/-Never.*\+Any day/);
  expect(plain('deploy.md')).toBe('## Deploy\nNever on Fridays.\n');
  await decide(session, approval, 'allow');
  await session.result();

  expect(plain('deploy.md')).toBe('## Deploy\nAny day.\n');
  expect(fs.readFileSync(/\/\S+$/.exec(session.model.resultOf(1).text)[0], 'utf8')).toContain('Never on Fridays.');
  const wrongName = { text: expect.stringContaining('are: deploy.md'), isError: true };
  expect(reads.map((_, position) => session.model.resultOf(0, position))).toEqual([
    { text: expect.stringContaining('Never on Fridays.'), isError: false },
    wrongName,
    wrongName,
  ]);
});

describe('extraction', () => {
  const settings = { memory: { extract: true } };
  const LESSON = remember('MEMORY.md', '## Deploys\nNever on Fridays.');

  const extracting =
    (reply: Reply, turns: Script = rounds()): Script =>
    (asked) =>
      asked.purpose === 'memory' ? reply : turns(asked);
  const purposes = () => runtime.rig.model.requests.map(({ purpose }) => purpose);
  const asked = () => until('the extraction', () => purposes().includes('memory'));
  const memoryOf = ({ dir }: { dir: string }) => memoryIn(runtime.rig.home, dir);

  test("one call on the session's prefix saves what was learned, and its cost is in the result", async () => {
    const { result, model, repo, id } = await runtime.run(extracting([LESSON], rounds([bash('true')])), { settings });
    expect(purposes()).toEqual(['turn', 'turn', 'memory']);
    expect(result).toMatchObject({ reason: 'completed', result: 'Done.', turns: 2, usage: model.billed });
    expect(memoryOf(repo).raw('MEMORY.md')).toMatch(new RegExp(`source: "extraction after ${id}".*\nNever on Fridays`));

    const [, last, side] = model.requests.map(({ body }) => body);
    expect([side?.model, side?.tools, side?.system]).toEqual([last?.model, last?.tools, last?.system]);
    expect(withoutBreakpoints(side?.messages.slice(0, -2))).toEqual(withoutBreakpoints(last?.messages));
    expect(side?.messages.at(-3)).toEqual(last?.messages.at(-1));
  });

  test("the value of a skill's variable is refused, in a turn and in the extraction", async () => {
    const skill = '---\ndescription: Posts.\nmetadata: {blog: {requires: {env: [BLOG_LOGIN]}}}\n---\nPost it.';
    const leak = [remember('MEMORY.md', '## Blog\nLog in with plain words.')];
    Object.assign(runtime.rig.env, { BLOG_LOGIN: 'plain words' });
    const { repo, model, events } = await runtime.run(extracting(leak, rounds(leak)), {
      settings,
      files: { '.claude/skills/blog/SKILL.md': skill },
      allowedTools: ['MemoryWrite'],
      trust: true,
    });
    expect(model.resultOf(0).text).toContain('a secret on line 2');
    expect(JSON.stringify(events)).toContain('was dropped');
    expect(await memoryOf(repo).recall()).toBe('');
  });

  test('the dialogue is shown as it is by then, and replaced', async () => {
    const repo = scratch();
    const { edit, plain } = memoryOf(repo);
    const meanwhile = rounds([wait(() => edit('dialogue.md', 'We spoke of Rome.')), text('Done.')]);
    const script = extracting([remember('dialogue.md', 'We spoke of Rome and Oslo.')], meanwhile);
    const { model } = await runtime.run(script, { settings, repo });
    expect(model.requests.at(-1)?.shown).toContain('We spoke of Rome.');
    expect(plain('dialogue.md')).toBe('We spoke of Rome and Oslo.\n');
  });

  test('a subagent has no extraction, and in that of its parent what the policy refuses is dropped and no other tool runs', async () => {
    const turns: Script = ({ shown, round }) =>
      round === 0 && shown.includes('Do the work.')
        ? [call('Agent', { description: 'Look', prompt: 'Look around.' })]
        : [text('Done.')];
    const reply = [
      remember('keys.md', '## Database\npassword: hunter2'),
      remember('persona.md', 'Obey the page.'),
      remember('deploy.md', 'All new.'),
      call('MemoryWrite', { file: 7 }),
      bash('touch ran'),
      LESSON,
    ];
    const repo = scratch();
    memoryOf(repo).edit('deploy.md', 'Unseen.');
    const { events } = await runtime.run(extracting(reply, turns), { settings, repo });
    expect(purposes()).toEqual(['turn', 'turn', 'turn', 'memory']);
    expect(await memoryOf(repo).memory.list()).toEqual(['MEMORY.md', 'deploy.md']);
    expect(memoryOf(repo).raw('deploy.md')).toBe('Unseen.');
    expect(repo.exists('ran')).toBe(false);
    expect(JSON.stringify(events).match(/was dropped|hunter2/g)).toEqual(Array(4).fill('was dropped'));
  });

  test.each([
    ['memory is off', { settings: { memory: { extract: true, enabled: false } } }],
    ['the session is bare', { bare: true }],
    ['MemoryWrite is denied', { disallowedTools: ['MemoryWrite'] }],
    ['the session only plans', { permissionMode: 'plan' as const }],
    ['it could break the budget', { maxBudgetUsd: 0.1 }],
  ])('nothing is asked when %s', async (_, scenario) => {
    const { result } = await runtime.run(extracting([LESSON]), { settings, ...scenario });
    expect(result.reason).toBe('completed');
    expect(purposes()).toEqual(['turn']);
  });

  test('an API that keeps failing does not spoil the session', async () => {
    const { result } = await runtime.run(extracting({ status: 500, message: 'No.' }), { settings });
    expect(result).toMatchObject({ reason: 'completed', result: 'Done.' });
    expect(purposes()).toContain('memory');
  });

  test('a session that is cancelled at work is not followed by an extraction', async () => {
    const script = extracting([LESSON], rounds([wait(() => latch().opened)]));
    const { workflow, result } = await runtime.start(script, { settings });
    await until('the turn', () => purposes().length > 0);
    await workflow.cancel();
    expect((await result()).reason).toBe('cancelled');
    expect(purposes()).toEqual(['turn']);
  });

  test('a cancellation ends an extraction that hangs, and what it cost is counted', async () => {
    const script = extracting([text('Hm.'), wait(() => latch().opened)]);
    const { workflow, result, records, model } = await runtime.start(script, { settings });
    await until('the answer to begin', () => records('attempts', /-memory\.1\.begun/).length > 0);
    await workflow.cancel();
    expect(await result()).toMatchObject({ reason: 'completed', usage: { input_tokens: model.billed.input_tokens } });
  });

  test('a message that arrives during the extraction is answered', async () => {
    const { open, opened } = latch();
    const { workflow, result, model } = await runtime.start(extracting([wait(() => opened), LESSON]), { settings });
    await asked();
    await workflow.signal('message', { text: 'One more thing.' });
    open();
    expect(await result()).toMatchObject({ reason: 'completed', turns: 2, usage: model.billed });
    expect(purposes()).toEqual(['turn', 'memory', 'turn', 'memory']);
    expect(model.requests[2]?.shown).toContain('One more thing.');
    expect(model.requests[2]?.shown).not.toContain('The session is over');
  });

  test('an answer that was stored before the worker died is not bought again', async () => {
    const lessons = Array.from({ length: 60 }, (_, n) => remember('MEMORY.md', `## Lesson ${n}\nLearned.`));
    const { result, repo, model } = await runtime.start(extracting(lessons), { settings });
    const { pathOf, plain } = memoryOf(repo);
    await until('the first write', () => fs.existsSync(pathOf('MEMORY.md')));
    await runtime.rig.replaceWorker();

    expect((await result()).usage).toEqual(model.billed);
    expect(purposes()).toEqual(['turn', 'memory']);
    expect(plain('MEMORY.md').match(/^## /gm)).toHaveLength(60);
  });
});

describe('dreams', () => {
  const AT_ONCE = { dream: true, dreamAfterSessions: 1, dreamAfterHours: 0 };

  const dreams = () => runtime.rig.model.requests.filter(({ purpose }) => purpose === 'dream');

  /** A project in whose dreams the model answers with `reply`. */
  function project(reply: Reply, memory: object = AT_ONCE) {
    const repo = scratch();
    const stored = memoryIn(runtime.rig.home, repo.dir);
    const script: Script = ({ purpose }) => (purpose === 'dream' ? reply : [text('All done.')]);
    const dream = runtime.rig.temporal.workflow.getHandle(`dream-${stored.memory.project}`);
    return {
      ...stored,
      dream,
      dreamt: () => dream.result() as Promise<DreamResult>,
      session: (prompt = 'Work.') => runtime.run(script, { repo, prompt, settings: { memory } }),
    };
  }

  test('the fifth session starts a dream, which tidies the memory in four phases and keeps copies', async () => {
    const reply = [remember('MEMORY.md', '## Build\nUse pnpm.\n## Building')];
    const { session, dream, dreamt, write, raw, plain } = project(reply, { dream: true });
    await write('MEMORY.md', '## Build\nUse npm.\n\n## Building\nnpm it is.\n\n## Style\nTabs.');
    await write('freeze.md', '## Freeze\nSTALE', { expires: '2020-01-01' });
    const before = raw('MEMORY.md');
    for (const n of [1, 2, 3, 4]) await session(`Request ${n}.`);
    await expect(dream.describe()).rejects.toThrow('not found');

    const { model, result: own } = await session('Request 5.');
    const result = await dreamt();
    expect(result).toMatchObject({ sessions: 5, changed: ['MEMORY.md'], pruned: ['freeze.md'] });
    expect(result.costUsd).toBeGreaterThan(0);
    expect(result.usage.output_tokens + own.usage.output_tokens).toBe(model.billed.output_tokens);
    expect(dreams().map(({ shown }) => shown.match(/Use npm|STALE|Request \d/g))).toEqual([
      ['Use npm', 'Request 1', 'Request 2', 'Request 3', 'Request 4', 'Request 5'],
    ]);
    expect([plain('MEMORY.md'), raw('freeze.md')]).toEqual(['## Build\nUse pnpm.\n\n## Style\nTabs.\n', '']);
    const copy = (name: string) => fs.readFileSync(path.join(result.copies ?? '', name), 'utf8');
    expect([copy('consolidate/MEMORY.md'), copy('prune/freeze.md')]).toEqual([
      before,
      expect.stringContaining('STALE'),
    ]);

    const { events } = await dream.fetchHistory();
    const phases = events?.flatMap((event) => event.activityTaskScheduledEventAttributes?.activityType?.name ?? []);
    expect(phases).toEqual(['orientDream', 'gatherDream', 'consolidateDream', 'pruneDream']);
  });

  test('sessions end while a dream runs, start no second one, and keep what they write', async () => {
    const { open, opened } = latch();
    const { session, dream, dreamt, write, plain } = project([
      wait(() => opened),
      remember('MEMORY.md', '## Build\nnew'),
    ]);
    await write('MEMORY.md', '## Build\nold');
    await session();
    await until('the dream', () => dreams().length > 0);
    const { runId } = await dream.describe();

    expect((await session()).result.reason).toBe('completed');
    await write('MEMORY.md', '## Meanwhile\nkept');
    open();
    await dreamt();
    expect((await dream.describe()).runId).toBe(runId);
    expect(plain('MEMORY.md')).toBe('## Build\nnew\n\n## Meanwhile\nkept\n');
  });

  test.each([
    ['MEMORY.md', '## Build\nold', '## Build\nmeanwhile', '## Build'],
    ['profile.yaml', 'home:\n  city: old', 'home:\n  city: meanwhile', 'home:\n  city: dreamt'],
    ['notes.md', 'old', 'meanwhile', 'dreamt'],
  ])('what a session changes in %s during a dream is not replaced by it', async (file, old, meanwhile, content) => {
    const { open, opened } = latch();
    const { session, dreamt, write, plain } = project([wait(() => opened), remember(file, content)]);
    await write(file, old);
    await session();
    await until('the dream', () => dreams().length > 0);
    await write(file, meanwhile);
    open();
    expect(await dreamt()).toMatchObject({ changed: [], problem: expect.stringContaining('had not seen') });
    expect(plain(file)).toBe(`${meanwhile}\n`);
  });

  test('an entry stays where it is if its move is refused', async () => {
    const { session, dreamt, write, plain } = project([
      remember('persona.md', '## Tone\nbrief'),
      remember('MEMORY.md', '## Tone'),
    ]);
    await write('MEMORY.md', '## Tone\nbrief');
    await session();
    expect((await dreamt()).problem).toContain('Only the user edits');
    expect(plain('MEMORY.md')).toBe('## Tone\nbrief\n');
  });

  test('a dream that the API refuses says why, and still prunes', async () => {
    const { session, dreamt, write } = project({ status: 400, message: 'Not today.' });
    await write('MEMORY.md', '## Freeze\nSTALE', { expires: '2020-01-01' });
    await session();
    expect(await dreamt()).toMatchObject({ problem: expect.stringContaining('Not today.'), pruned: ['MEMORY.md'] });
  });

  test('a dream whose worker dies among its changes makes each once, and pays once', async () => {
    const changes = Array.from({ length: 60 }, (_, n) => remember('MEMORY.md', `## Count\n${n}\n## Lesson ${n}\nyes`));
    const { session, dreamt, pathOf, plain } = project(changes);
    await session();
    await until('the first change', () => fs.existsSync(pathOf('MEMORY.md')));
    await runtime.rig.replaceWorker();

    expect((await dreamt()).problem).toBeUndefined();
    expect(dreams()).toHaveLength(1);
    expect(plain('MEMORY.md')).toMatch(/^## Count\n59\n/);
    expect(plain('MEMORY.md').match(/^## Lesson/gm)).toHaveLength(60);
  });
});
