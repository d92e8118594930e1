import { promptTokens } from '../../../src/core/spend';
import { blocksOf } from '../../support/rig/api-rules';
import { breakOff, call, stop, text, thinking } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
import { imagesIn, layersIn, musing, PIXEL, playing, reading, requestsFor, sources, SUMMARY } from './long-session';

const runtime = useRuntime();

const SMALL = { context: { maxTokens: 20_000 } };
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
