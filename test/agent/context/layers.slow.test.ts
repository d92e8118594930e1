import fs from 'node:fs';
import { bash, call, text } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
import { layersIn, musing, playing, reading, requestsFor, sources, SUMMARY } from './long-session';

const runtime = useRuntime();

const SMALL = { context: { maxTokens: 20_000 } };
const SEGMENTED = { context: { maxTokens: 30_000, segmentMessages: 4, stageAt: 0.7 } };
const fileIn = (shown: string, name: string) => new RegExp(`/[^\\s"]*/${name}[\\w-]*\\.txt`).exec(shown)[0];

test("a round's results are cut to their common budget before the model sees them", async () => {
  const script = playing(1, () => [0, 1, 2].flatMap(reading));
  const { model } = await runtime.run(script, { files: sources(3), settings: { context: { roundChars: 15_000 } } });

  const shown = [0, 1, 2].map((position) => model.resultOf(0, position).text);
  expect(shown.join('').length).toBeLessThanOrEqual(15_000);
  expect(shown.filter((each) => each.includes('[Cut here'))).toHaveLength(1);
});

test('snip drops superseded reads without a model call, and leaves a marker that says what it freed', async () => {
  const script = playing(13, (turn) =>
    turn === 0
      ? [bash('echo LASTING')]
      : [
          ...reading(0),
          call('Glob', { pattern: `none-${turn}`.repeat(turn) }),
          call('TodoWrite', { todos: Array.from({ length: turn }, () => ({ content: 'Step', status: 'completed' })) }),
        ],
  );
  const settings = { context: { maxTokens: 20_000, microcompactEarly: false } };
  const { model, events } = await runtime.run(script, { files: sources(1), settings });

  const { shown } = model.requests.at(-1);
  expect(new Set(layersIn(events))).toEqual(new Set(['snip']));
  expect(requestsFor(model, 'summary')).toEqual([]);
  expect(shown).toContain('LASTING');
  expect(shown.match(/Left out above: \d+ rounds.*?freed [\d,]+ tokens/g)).toHaveLength(1);
  expect(fs.readFileSync(fileIn(shown, 'snipped'), 'utf8')).toContain('SOURCE-0.');
});

test('microcompact leaves pointers that the model may read, keeps recent results, and records what it cleared', async () => {
  const script = playing(13, (turn, { shown }) =>
    turn < 12 ? reading(turn) : [call('Read', { file_path: fileIn(shown, 'toolu_0_') })],
  );
  const { model, records } = await runtime.run(script, { files: sources(12), settings: SMALL });

  const { shown } = model.requests[12];
  expect(shown).not.toContain('SOURCE-0.');
  expect(shown).toMatch(/SOURCE-9\..*SOURCE-10\..*SOURCE-11\./);
  expect(model.resultOf(12)).toEqual({ text: expect.stringContaining('SOURCE-0.'), isError: false });
  const applied = records('transcript').flatMap(
    (file) => JSON.parse(fs.readFileSync(file, 'utf8')).value.change?.applied ?? [],
  );
  const first = applied.find(({ turns }) => turns.includes(1));
  expect(first).toMatchObject({
    layer: 'microcompact',
    cleared: expect.arrayContaining([expect.stringMatching(/^toolu_0_/)]),
  });
  expect(first.freedTokens).toBeGreaterThan(first.cleared.length * 1300);
});

test('summaries are staged while turns go on, committed by the collapse, and paid for once', async () => {
  const { model, events, result } = await runtime.run(
    playing(18, (turn) => musing(turn)),
    { settings: SEGMENTED },
  );

  const summaries = requestsFor(model, 'summary');
  const spans = summaries.map(({ shown }) => /The work of (turns \d+ to \d+)/.exec(shown)[1]);
  const { shown } = model.requests.at(-1);
  expect(layersIn(events)).toEqual(['collapse']);
  expect(shown.match(/(?<=A summary of )turns \d+ to \d+/g)).toEqual(spans);
  const lastUncollapsed = model.requests.findLastIndex(
    (each) => each.purpose === 'turn' && each.shown.includes('Finding 0.'),
  );
  expect(model.requests.indexOf(summaries[0])).toBeLessThan(lastUncollapsed);
  expect(shown).toContain('Finding 13.');
  expect(fs.readFileSync(fileIn(shown, 'summarised'), 'utf8')).toContain('Finding 0.');
  expect(result.usage).toEqual(model.billed);
});

test("autocompact asks the cheap model, drops its analysis, and counts it at that model's prices", async () => {
  const prices = (input) => ({ prices: { input, output: 0, cacheWrite: input, cacheRead: input } });
  const settings = { ...SMALL, models: { 'claude-opus-5-6': prices(10), 'claude-haiku-5-5': prices(1) } };
  const { model, events, result } = await runtime.run(
    playing(7, (turn) => musing(turn, 3000)),
    { settings },
  );

  expect(layersIn(events)).toEqual(['autocompact']);
  expect(requestsFor(model, 'summary').map(({ body }) => body.model)).toEqual(['claude-haiku-5-5']);
  expect(model.requests.at(-1).shown).toContain('The gist.');
  expect(model.requests.at(-1).shown).not.toMatch(/SCRATCH|Finding 0/);
  const tokens = (purpose) => requestsFor(model, purpose).reduce((total, each) => total + each.tokens, 0);
  expect(result.costUsd).toBeCloseTo((tokens('turn') * 10 + tokens('summary')) / 1e6, 9);
});

describe('when the cheap model would cost more', () => {
  const settings = { context: { maxTokens: 60_000 }, cheapModel: 'claude-fable-5-2' };
  const answer = (turn) => musing(turn, 6750);

  test("autocompact extends the session's cached prefix", async () => {
    const { model } = await runtime.run(playing(9, answer), { settings });

    const [summary] = requestsFor(model, 'summary');
    const before = model.requests[model.requests.indexOf(summary) - 1].body;
    expect(summary.body).toMatchObject({ model: before.model, tools: before.tools, system: before.system });
    expect(summary.body.messages.slice(0, -2).at(-1)).toEqual(before.messages.at(-1));
    expect(model.requests.at(-1).shown).toContain('The gist.');
  });

  test('a model that goes on working there instead has given no summary', async () => {
    const script = playing(9, answer, (nth) => (nth === 1 ? [text('Let me look.'), bash('touch ran')] : SUMMARY));
    const { model, repo } = await runtime.run(script, { settings });

    expect(model.requests.at(-1).shown).not.toContain('Let me look.');
    expect(model.requests.at(-1).shown).toContain('The gist.');
    expect(repo.exists('ran')).toBe(false);
  });
});

test('the task, project instructions, todos, progress and changed files outlast a summary that names none', async () => {
  const steered = latch();
  const notes = [
    call('Write', { file_path: 'made.txt', content: 'x' }),
    call('TodoWrite', { todos: [{ content: 'TODO-3', status: 'completed' }] }),
    call('Progress', { content: 'PROGRESS-5' }),
  ];
  const script = playing(
    13,
    (turn) =>
      turn === 0 ? steered.opened.then(() => [text('Task A is done.')]) : turn === 1 ? notes : musing(turn, 3000),
    () => [text('<summary>Task A was to push to git.</summary>')],
  );
  const session = await runtime.start(script, {
    prompt: 'Do task A.',
    files: { 'CLAUDE.md': 'RULE-9' },
    settings: SMALL,
  });
  await until('the first request', () => session.model.requests.length);
  await session.workflow.signal('message', { text: 'Now task B: never touch KEEP-7.' });
  steered.open();
  await session.result();

  const { body, shown } = session.model.requests.at(-1);
  expect(layersIn(session.events)).toEqual(['autocompact', 'autocompact']);
  expect(body.messages[0].content.slice(0, 4)).toMatchObject([
    { text: expect.stringContaining('RULE-9') },
    { text: expect.stringContaining('Workspace: ') },
    { text: 'Do task A.' },
    { text: 'Now task B: never touch KEEP-7.' },
  ]);
  expect(shown.match(/TODO-3|PROGRESS-5|made\.txt|Go by the latest/g)).toEqual([
    'TODO-3',
    'PROGRESS-5',
    'made.txt',
    'Go by the latest',
  ]);
});

describe('compaction by hand', () => {
  test.each([
    [{}, []],
    [{ from: 3 }, ['0', '1']],
    [{ to: 2, instructions: 'Dwell on the tests.' }, ['2', '3']],
  ])('of %j leaves the findings %j', async (demand, left) => {
    const script = playing(4, async (turn) => {
      if (turn === 3) await runtime.rig.temporal.workflow.getHandle(sessionId).signal('compact', demand);
      return musing(turn, 100);
    });
    const sessionId = `by-hand-${left.join('')}`;
    const { model } = await runtime.run(script, { sessionId });

    const { shown } = model.requests.at(-1);
    expect(shown.match(/(?<=Finding )\d/g) ?? []).toEqual(left);
    expect(shown).toMatch(/Do the work\..*The gist\./);
    expect(requestsFor(model, 'summary')).toMatchObject([
      { shown: expect.stringContaining(demand.instructions ?? 'Finding 3') },
    ]);
  });

  test('while a tool runs, and again two turns later, parts no call from its result in a window of 8,000', async () => {
    const script = playing(40, (turn) => [
      text(`Finding ${turn}. ${'hmm '.repeat(150)}`),
      ...reading(turn),
      call('Read', { file_path: 'absent' }),
      turn === 10 || turn === 12
        ? bash(`touch begun-${turn}; ${awaitFile(`go-${turn}`)}`)
        : call('Read', { file_path: `absent-${turn}` }),
    ]);
    const { repo, workflow, model, events, result } = await runtime.start(script, {
      settings: { context: { maxTokens: 8000 } },
    });
    for (const turn of [10, 12]) {
      await until('the command', () => repo.exists(`begun-${turn}`));
      await workflow.signal('compact', {});
      repo.write(`go-${turn}`, '');
    }

    expect(await result()).toMatchObject({ reason: 'completed', turns: 41 });
    expect(layersIn(events).length).toBeGreaterThan(2);
    expect(requestsFor(model, 'turn')[13].shown).not.toContain('tool_result');
    expect(model.objections).toEqual([]);
  });

  test('of turns that do not exist says so, and changes nothing', async () => {
    const script = playing(1, async (turn) => {
      await runtime.rig.temporal.workflow.getHandle('by-hand-beyond').signal('compact', { from: 50 });
      return musing(turn, 100);
    });
    const { model, events } = await runtime.run(script, { sessionId: 'by-hand-beyond' });

    expect(events).toContainEqual({ type: 'notice', text: expect.stringContaining('Nothing was compacted') });
    expect(model.requests.at(-1).shown).toContain('Finding 0.');
  });
});
