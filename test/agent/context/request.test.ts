import { afterSiblings, lapsesAfter, lifetimeOf, ttlOf } from '../../../src/agent/context/prompt-cache';
import { outputLimit, refreshRequest, requestOnPrefix, turnRequest } from '../../../src/agent/context/request';
import { defaultSettings } from '../../../src/agent/settings/settings';
import { hourWritesIn, NO_SPEND } from '../../../src/core/spend';
import { profileOf } from '../../../src/engines/model/profiles';
import { RateLimitGate } from '../../../src/engines/model/rate-limit-gate';
import { objectionsTo } from '../../support/rig/api-rules';
import { SimulatedCache } from '../../support/rig/simulated-cache';
import { conversationOf, round, roundsOf, setupWith, user } from './transcripts';

const TASK = user('Fix it.');
const LONG = { text: 'x'.repeat(8000) };
const on = (model, more = {}, parts = [TASK]) => conversationOf(parts, { ...setupWith(), model, ...more });
const known = (id: string, override = {}) => profileOf(id, undefined, override);
const ttlsIn = (request) =>
  [...JSON.stringify(request).matchAll(/"ephemeral"(,"ttl":"1h")?/g)].map(([, hour]) => (hour ? '1h' : '5m'));

/** As release 0.1.0 stored it. */
function storedProfile(id: string) {
  const { contextWindow, maxOutputTokens, thinksAdaptively } = known(id);
  return { id, contextWindow, maxOutputTokens, thinksAdaptively };
}

test.each([
  [known('claude-opus-5-6'), 0, [64_000, 128_000]],
  [known('claude-haiku-4-5'), 0, [64_000, 64_000]],
  [known('claude-haiku-4-5'), 150_000, [50_000, 50_000]],
  [known('local'), 0, [32_000, 32_000]],
  [known('local', { contextWindow: 40_000 }), 10_000, [15_000, 30_000]],
])('the first output limit is long, and the second is all that the model allows (%#)', (model, tokens, limits) => {
  const conversation = { ...on(model), gauge: { density: 0, offset: tokens } };

  expect([outputLimit(conversation, false), outputLimit(conversation, true)]).toEqual(limits);
});

test.each([
  [known('claude-opus-5-6'), 'xhigh', 'xhigh'],
  [known('us.anthropic.claude-opus-4-6-v1'), 'xhigh', 'high'],
  [known('claude-sonnet-4-6'), 'max', 'max'],
  [known('claude-opus-4-5@20251101'), 'max', 'high'],
  [known('claude-haiku-4-5'), 'low', undefined],
  [known('local'), 'low', undefined],
  [known('local', { efforts: ['high', 'medium'] }), 'low', 'medium'],
  [storedProfile('claude-opus-5-6'), 'max', 'max'],
  [storedProfile('claude-haiku-4-5'), 'max', undefined],
])('every request on a conversation has an effort that its model takes (%#)', (model, effort, sent) => {
  const conversation = on(model, { options: { effort } }, [TASK, round(1)]);
  const requests = [turnRequest(conversation, false), requestOnPrefix(conversation, '?'), refreshRequest(conversation)];

  expect(requests.map(({ output_config }) => output_config?.effort)).toEqual([sent, sent, sent]);
});

test('tool input streams eagerly, unless that is turned off or the thinking of an open session is bound to its tools', () => {
  const loading = round(1, { tools: [{ name: 'Deferred', input_schema: { type: 'object' } }] });
  const flags = (model) =>
    turnRequest(on(model, {}, [TASK, loading]), false).tools.map((tool) => tool.eager_input_streaming);

  expect(flags(known('claude-opus-5-6'))).toEqual([true, true]);
  expect(flags(known('claude-opus-5-6', { eagerInputStreaming: false }))).toEqual([undefined, undefined]);
  expect(turnRequest(on(storedProfile('claude-opus-5-6')), false).tools).toEqual(setupWith().tools);
});

describe('a wait of fifty minutes', () => {
  const earlier = [TASK, ...roundsOf(5, LONG)];
  const answer = { ...round(6), results: [] };
  const closing = { ...answer, content: [{ type: 'text', text: 'Done.' }] };

  test.each([
    ['a command', answer, (parts) => turnRequest(conversationOf([...parts, round(6)]), false)],
    ['a check', closing, (parts) => turnRequest(conversationOf([...parts, closing, user('It failed.', 6)]), false)],
    ['a check, before a side call', closing, (parts) => requestOnPrefix(conversationOf([...parts, closing]), '?')],
  ])('for %s costs one read, and only the answer is written for an hour', (_, last, next) => {
    const cache = new SimulatedCache();
    const context = cache.countInput(turnRequest(conversationOf(earlier), false)).cache_creation_input_tokens;
    const request = refreshRequest(conversationOf([...earlier, last]));
    cache.seconds = 270;
    const refresh = cache.countInput(request);
    cache.seconds = 3000;

    expect([objectionsTo(request), request.max_tokens]).toEqual([[], 1]);
    expect(refresh.cache_read_input_tokens).toBe(context);
    expect(hourWritesIn(refresh)).toBeLessThan(30);
    expect(cache.countInput(next(earlier)).cache_read_input_tokens).toBe(context + hourWritesIn(refresh));
  });
});

test('a refresh is due only where something was cached, reading it pays, and the session has the setting', () => {
  const setup = { ...setupWith(), settings: defaultSettings() };
  const cached = { ...NO_SPEND.usage, cache_read_input_tokens: 9000 };
  const flat = known('local', { prices: { input: 1, output: 1, cacheWrite: 1, cacheRead: 0.5 } });

  expect(lifetimeOf(setup, cached, '5m')).toEqual({ refreshMs: 270_000, ttlMs: 300_000 });
  expect(lifetimeOf(setup, cached, '1h')).toEqual({ refreshMs: 3_300_000, ttlMs: 3_600_000 });
  expect(lifetimeOf(setup, { ...NO_SPEND.usage, input_tokens: 9000 }, '5m')).toBeUndefined();
  expect(lifetimeOf({ ...setup, model: flat }, cached, '5m')).toBeUndefined();
  expect(lifetimeOf(setupWith(), cached, '5m')).toBeUndefined();
});

test('a lapse is a context written again within an epoch, by a provider that caches', () => {
  const before = { ...conversationOf([TASK, ...roundsOf(5, LONG)]), cacheLapses: [2] };
  const rewritten = { ...NO_SPEND.usage, cache_creation_input_tokens: 10_000 };

  expect(lapsesAfter(before, rewritten)).toEqual([2, 6]);
  expect(lapsesAfter(before, { ...rewritten, cache_read_input_tokens: 8000 })).toEqual([2]);
  expect(lapsesAfter({ ...before, epochTurns: 5 }, rewritten)).toEqual([2]);
  expect(lapsesAfter(before, { ...NO_SPEND.usage, input_tokens: 10_000 })).toEqual([2]);
});

test.each([
  [undefined, '5m'],
  [[10], '5m'],
  [[10, 200], '5m'],
  [[10, 15], '1h'],
  [[10, 11, 12, 13, 14], '5m'],
])('after lapses at %j, turns are cached for %s', (cacheLapses, ttl) => {
  const conversation = { ...conversationOf([TASK, ...roundsOf(2, {})]), cacheLapses };

  expect([ttlOf(conversation), ...ttlsIn(turnRequest(conversation, false))]).toEqual(Array(5).fill(ttl));
});

describe('the items of a batch', () => {
  const standing = (topic: string, text: string) => ({ kind: 'standing', topic, turn: 0, text });
  const item = (name: string, instructions = LONG.text) =>
    conversationOf([standing('instructions', instructions), standing('workspace', name), TASK], {
      ...setupWith(),
      runId: name,
    });

  test('write their common prefix once, for an hour, and the rest for five minutes', () => {
    const cache = new SimulatedCache();
    const request = turnRequest(item('a'), false);
    const first = cache.countInput(request);
    cache.seconds = 1800;
    const second = cache.countInput(turnRequest(item('b'), false));

    expect(ttlsIn(request)).toEqual(['1h', '1h', '1h', '5m']);
    expect(hourWritesIn(first)).toBeGreaterThan(2000);
    expect([second.cache_read_input_tokens, hourWritesIn(second)]).toEqual([hourWritesIn(first), 0]);
  });

  test('wait until the first with the same prefix has its response begun', async () => {
    const [gate, { signal }] = [new RateLimitGate(), new AbortController()];
    const order: string[] = [];
    const onBegun = await afterSiblings(gate, item('a'), signal);
    const sibling = afterSiblings(gate, item('b'), signal).then(() => order.push('sibling'));
    await afterSiblings(gate, item('c', 'Other instructions.'), signal);
    await new Promise(setImmediate);
    order.push('begun');
    onBegun();
    await sibling;

    expect(order).toEqual(['begun', 'sibling']);
  });
});
