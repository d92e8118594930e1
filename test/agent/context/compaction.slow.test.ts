import fs from 'node:fs';
import { promptTokens } from '../../../src/core/spend';
import { blocksOf } from '../../support/rig/api-rules';
import { bash, breakOff, call, rounds, stop, text, thinking } from '../../support/rig/script';
import { awaitFile, latch } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { ATTENDED, decide, waiting } from '../pipeline/support';
import { usePlainRuntime } from '../session/support';
import { imagesIn, layersIn, musing, PIXEL, playing, reading, requestsFor, sources, SUMMARY } from './long-session';

const runtime = usePlainRuntime();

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
  const settings = { context: { maxTokens: 20_000 } };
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

test("autocompact asks the cheap model, keeps only its summary, and counts it at that model's prices", async () => {
  const prices = (input) => ({ prices: { input, output: 0, cacheWrite: input, cacheRead: input } });
  const settings = { ...SMALL, models: { 'claude-opus-5-6': prices(10), 'claude-haiku-5-5': prices(1) } };
  const { model, events, result } = await runtime.run(
    playing(7, (turn) => musing(turn, 3000)),
    { settings },
  );

  expect(layersIn(events)).toEqual(['autocompact']);
  expect(requestsFor(model, 'summary').map(({ body }) => body.model)).toEqual(['claude-haiku-5-5']);
  expect(model.requests.at(-1).shown).toContain('The gist.');
  expect(model.requests.at(-1).shown).not.toMatch(/PREAMBLE|Finding 0/);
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

test("the user's denial outlasts a summary that leaves it out", async () => {
  const script = playing(2, (turn) => (turn === 0 ? [bash('touch production')] : musing(turn, 1)));
  const session = await runtime.start(script, ATTENDED);
  const [approval] = await waiting(session);
  await session.workflow.signal('compact', {});
  await decide(session, approval, 'deny', { reason: 'Use staging.' });
  await session.result();

  expect(session.model.requests.at(-1).shown).toMatch(/Do the work\..*touch production.*Use staging\..*The gist\./);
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

const REFUSED = { status: 400, message: 'This request is refused.' };
const TOO_LARGE = { status: 413, message: 'Request exceeds the maximum size' };
const heavy = (turn: number) => musing(turn, 3000);

describe('summaries that fail', () => {
  test.each([
    ['are refused', () => REFUSED],
    ['are cut off', () => [text('<summary>The gi'), stop('max_tokens')]],
    ['are as long as their input', (_, { shown }) => [text(shown)]],
  ])('and %s open the breaker after three, and the run stops rather than send 95%% of the window', async (_, reply) => {
    const { model, result } = await runtime.run(playing(20, heavy, reply), { settings: SMALL });

    expect(requestsFor(model, 'summary')).toHaveLength(3);
    expect(result).toMatchObject({
      reason: 'prompt_too_long',
      transitions: { compaction_failed: 3 },
      usage: model.billed,
    });
    expect(result.result).toContain("filled most by the model's own text");
    expect(Math.max(...requestsFor(model, 'turn').map(({ tokens }) => tokens))).toBeLessThan(19_000);
  });

  test("are asked of the session's model next, and a success resets the count", async () => {
    const script = playing(12, heavy, (nth) => (nth % 3 === 0 ? SUMMARY : REFUSED));
    const { model, result } = await runtime.run(script, { settings: SMALL });

    const cycle = ['claude-haiku-5-5', 'claude-opus-5-6', 'claude-opus-5-6'];
    expect(requestsFor(model, 'summary').map(({ body }) => body.model)).toEqual([...cycle, ...cycle]);
    expect(result).toMatchObject({ reason: 'completed', transitions: { compaction_failed: 4, compacted: 2 } });
  });
});

test('a window that is full again after each compaction ends the run, which names what fills it', async () => {
  const files = { 'CLAUDE.md': 'rule'.repeat(8000) };
  const { model, result } = await runtime.run(
    playing(30, (turn) => musing(turn, 1200)),
    { files, settings: { context: { maxTokens: 13_000 } } },
  );

  expect(result).toMatchObject({
    reason: 'prompt_too_long',
    result: expect.stringMatching(/full again.*most by project instructions/),
  });
  expect(requestsFor(model, 'summary').length).toBeLessThanOrEqual(5);
});

test('a task that fills the window by itself is never sent', async () => {
  const { model, result } = await runtime.run(playing(1, heavy), { prompt: 'word'.repeat(19_000), settings: SMALL });

  expect(result).toMatchObject({
    reason: 'prompt_too_long',
    result: expect.stringContaining("most by the user's messages"),
  });
  expect(model.requests).toEqual([]);
});

describe('a prompt that is too long', () => {
  test('teaches the real limit, so that it happens once and the user hears nothing of it', async () => {
    const { model, result, events } = await runtime.run(playing(24, reading), {
      files: sources(24),
      api: { window: 16_000 },
    });

    expect(model.overflows).toBe(1);
    expect(result).toMatchObject({ reason: 'completed', turns: 25, transitions: { collapse_drain_retry: 1 } });
    expect(result.transitions).not.toHaveProperty('reactive_compact_retry');
    expect(JSON.stringify(events)).not.toContain('too long');
  });

  test('is summarised, within the learned limit, when the cheaper layers have nothing to drain', async () => {
    const { model, result } = await runtime.run(playing(7, heavy), { api: { window: 20_000 } });

    expect(model.overflows).toBe(1);
    expect(result).toMatchObject({
      reason: 'completed',
      transitions: { collapse_drain_retry: 1, reactive_compact_retry: 1 },
    });
  });

  test('ends the run if it is still too long after that', async () => {
    const script = playing(9, (turn) => (turn < 5 ? heavy(turn) : { status: 400, message: 'prompt is too long' }));
    const { result } = await runtime.run(script);

    expect(result).toMatchObject({
      reason: 'prompt_too_long',
      turns: 5,
      transitions: { collapse_drain_retry: 1, reactive_compact_retry: 1 },
    });
  });

  test('is also known by an answer that runs into the end of the window, whose call is not run', async () => {
    const cut = [call('Write', { file_path: 'cut', content: '' }), stop('model_context_window_exceeded')];
    const { result, repo, events, model } = await runtime.run(playing(6, (turn) => (turn < 5 ? heavy(turn) : cut)));

    expect(result).toMatchObject({ reason: 'completed', usage: model.billed });
    expect(layersIn(events)).toEqual(['autocompact']);
    expect(repo.exists('cut')).toBe(false);
  });
});

describe('a request that is refused', () => {
  const NAMES = ['a', 'b', 'c', 'd'];
  const files = Object.fromEntries(NAMES.map((name) => [`${name}.png`, PIXEL]));
  const looking = (objection) =>
    playing(
      5,
      (turn, asked) =>
        objection(asked) || (turn < 4 ? [call('Read', { file_path: `${NAMES[turn]}.png` })] : [text('Seen.')]),
    );

  test('with a 413 loses its older images, and nothing is summarised', async () => {
    const { model, result, events } = await runtime.run(
      looking((asked) => imagesIn(asked).length > 3 && TOO_LARGE),
      { files },
    );

    expect(imagesIn(model.requests.at(-1))).toEqual(['c', 'd']);
    expect(result).toMatchObject({ reason: 'completed', transitions: { request_repaired: 1 } });
    expect(layersIn(events)).toEqual([]);
  });

  test('with a 413 and no images is compacted', async () => {
    const script = playing(12, (turn, { tokens }) => (tokens > 15_000 ? TOO_LARGE : reading(turn)));
    const { result } = await runtime.run(script, { files: sources(12) });

    expect(result).toMatchObject({ reason: 'completed', turns: 13, transitions: { collapse_drain_retry: 1 } });
  });

  test('for the image at a path loses that one, and the model is told', async () => {
    const details = { error_code: 'image_dimensions_too_large', paths: ['messages.4.content.0.content.1'] };
    const script = looking((asked) => imagesIn(asked).length > 3 && { status: 400, message: 'Too wide.', details });
    const { model } = await runtime.run(script, { files });

    expect(imagesIn(model.requests.at(-1))).toEqual(['a', 'c', 'd']);
    expect(model.requests.at(-1).shown).toContain('The image was removed, because the API refused it: Too wide.');
  });

  test('for an image that is not named loses the newest, for good', async () => {
    const script = looking(
      (asked) => imagesIn(asked).includes('b') && { status: 400, message: 'Could not process image' },
    );
    const { model, result } = await runtime.run(script, { files });

    expect(imagesIn(model.requests.at(-1))).toEqual(['a', 'c', 'd']);
    expect(result.transitions.request_repaired).toBe(1);
  });

  test('for an image when it has none ends the run', async () => {
    const { result, model } = await runtime.run(() => ({ status: 400, message: 'Could not process image' }));

    expect(result.reason).toBe('model_error');
    expect(model.requests).toHaveLength(1);
  });

  test('for its thinking is sent again without any', async () => {
    const unbound = { status: 400, message: 'The block is bound to a different conversation' };
    const script = playing(2, (turn, { shown }) =>
      shown.includes('STALE') ? unbound : [thinking(turn ? 'Fresh.' : 'STALE'), ...musing(turn, 1)],
    );
    const { model, result } = await runtime.run(script);

    expect(result).toMatchObject({ reason: 'completed', transitions: { request_repaired: 1 } });
    expect(model.requests.at(-1).shown).toMatch(/Finding 0.*Fresh/);
  });
});

describe('a worker that is killed', () => {
  test('during a collapse buys only the summary that was under way again, and all are counted', async () => {
    const midway = latch();
    const script = playing(
      18,
      (turn) => musing(turn),
      (nth) => (nth === 2 ? (midway.open(), [breakOff('silence')]) : SUMMARY),
    );
    const settings = { context: { maxTokens: 30_000, segmentMessages: 4, stageAt: 1 } };
    const { model, events, records, result } = await runtime.start(script, { settings });
    await midway.opened;
    await until('both summaries to be noted', () => records('attempts', /^\w+-\w+\.1\.begun/).length === 2);
    await runtime.rig.replaceWorker();

    const { reason, usage } = await result();
    const spans = requestsFor(model, 'summary').map(({ shown }) => /The work of turns (\d+)/.exec(shown)[1]);
    expect(reason).toBe('completed');
    expect(layersIn(events)).toEqual(['collapse']);
    expect(spans.slice(0, 4)).toEqual(['1', '3', '3', '5']);
    expect(promptTokens(usage)).toBe(promptTokens(model.billed));
  });

  test('after a compaction is followed by one that sends the same request, with the thinking since then intact', async () => {
    const thought = (turn) => [thinking(`Thought ${turn}`), { kind: 'redacted_thinking', text: `sealed ${turn}` }];
    const script = playing(9, async (turn, { nth }) => {
      if (turn === 7 && nth === 1) await runtime.rig.replaceWorker();
      return [...thought(turn), ...heavy(turn)];
    });
    const { model, result } = await runtime.run(script, { settings: SMALL });

    const [before, after] = requestsFor(model, 'turn').filter(({ round }) => round === 7);
    expect(result.reason).toBe('completed');
    expect(requestsFor(model, 'summary')).toHaveLength(1);
    expect(after.body).toEqual(before.body);
    const compactedAt = model.requests.findIndex(({ purpose }) => purpose === 'summary');
    const since = [0, 1, 2, 3, 4, 5, 6].slice(compactedAt);
    expect(since).toContain(6);
    expect(after.body.messages.flatMap(blocksOf).filter(({ type }) => type.includes('thinking'))).toMatchObject(
      since.flatMap((turn) => [{ thinking: `Thought ${turn}` }, { data: `sealed ${turn}` }]),
    );
  });
});

test('300 calls on top of 800 KB continue as new with the memo and the attributes, and history has none of the bulk', async () => {
  const folder = `${'é'.repeat(100)}/${'é'.repeat(100)}`;
  const repo = scratch({ [`${folder}/a`]: '' });
  const writeAndRead = (file_path: string) => [
    call('Write', { file_path, content: file_path.padStart(5000) }),
    call('Read', { file_path }),
  ];
  const script = playing(10, (turn) => [
    text(turn === 0 ? 'word'.repeat(200_000) : 'More.'),
    ...Array.from({ length: 15 }, (_, index) => writeAndRead(`${turn}-${index}`)).flat(),
  ]);
  const settings = { context: { maxTokens: 900_000 } };
  const cwd = repo.path(folder);
  const { id, result, workflow } = await runtime.run(script, { repo, cwd, settings, api: { isLean: true } });

  const { memo, searchAttributes, raw } = await workflow.describe();
  const first = await runtime.rig.temporal.workflow.getHandle(id, raw.workflowExecutionInfo.firstRunId).describe();
  expect(result).toMatchObject({ reason: 'completed', turns: 11 });
  expect(first.status.name).toBe('CONTINUED_AS_NEW');
  expect(first.historySize).toBeLessThan(800_000);
  expect(memo).toMatchObject({ task: 'Do the work.', cwd, reason: 'completed' });
  // A long path is cut to fit.
  expect(searchAttributes).toMatchObject({
    LonghaulRepository: [expect.stringMatching(/é…$/)],
    LonghaulPhase: ['closed'],
  });
});

test('an image of 3 MB reaches the model by way of the store, not of history', async () => {
  const files = { 'large.png': Buffer.concat([PIXEL, Buffer.alloc(3_000_000)]) };
  const script = rounds([bash('touch first'), call('Read', { file_path: 'large.png' })]);
  const { model, workflow } = await runtime.run(script, { files });

  expect(model.requests.map(imagesIn)).toEqual([[], ['large']]);
  expect((await workflow.describe()).historySize).toBeLessThan(100_000);
});
