import { loadSettings } from '../../../src/agent/settings/settings';
import { addSpend, NO_SPEND, withHourWrites } from '../../../src/core/spend';
import { idToSend, pinned, premiumOn } from '../../../src/engines/model/model-ids';
import { effortNotice, highestPrices, profileOf, spendOf } from '../../../src/engines/model/profiles';
import { scratch } from '../../support/scratch';

test('a limit comes from the user, else from the Models API, else from the table', () => {
  const info = { max_input_tokens: 500_000, max_tokens: null };

  expect(profileOf('claude-opus-5-6', info)).toMatchObject({ contextWindow: 500_000, maxOutputTokens: 128_000 });
  expect(profileOf('claude-opus-5-6', info, { contextWindow: 9000 }).contextWindow).toBe(9000);
  expect(profileOf('claude-haiku-4-5-20251001', undefined)).toMatchObject({
    contextWindow: 200_000,
    prices: { input: 1 },
  });
  expect(profileOf('constructor', undefined).prices).toBeUndefined();
});

test.each([
  ['claude-mythos-5-1', [10, 50, 0.25], 1_000_000],
  ['claude-fable-5', [10, 50, 1], 1_000_000],
  ['claude-sonnet-5[1m]', [2, 10, 0.2], 1_000_000],
  ['anthropic.claude-opus-4-7', [5, 25, 0.5], 1_000_000],
  ['arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1', [5, 25, 0.5], 1_000_000],
  ['bedrock/converse/jp.anthropic.claude-opus-4-5-20251101-v1:0', [5, 25, 0.5], 200_000],
  ['vertex_ai/claude-haiku-4-5@20251001', [1, 5, 0.1], 200_000],
  ['publishers/anthropic/models/claude-opus-5@default', [5, 25, 0.5], 1_000_000],
  ['openrouter/anthropic/claude-sonnet-4.6', [3, 15, 0.3], 1_000_000],
  ['anthropic/claude-4.8-opus', [5, 25, 0.5], 1_000_000],
  ['databricks-claude-sonnet-5-6', [2, 10, 0.1], 1_000_000],
])('%s has its prices and its window', (id, [input, output, cacheRead], contextWindow) => {
  const prices = { input, output, cacheRead, cacheWrite: input * 1.25, cacheWrite1h: input * 2 };

  expect(profileOf(id, undefined)).toMatchObject({ contextWindow, prices });
});

test.each(['claude-opus-5-7', 'claude-opus-5-6-fast', 'anthropic/claude'])(
  '%s is not taken for a known model',
  (id) => {
    expect(profileOf(id, undefined).prices).toBeUndefined();
  },
);

const BEDROCK = { CLAUDE_CODE_USE_BEDROCK: '1', AWS_REGION: 'us-east-1' };
const VERTEX = { CLAUDE_CODE_USE_VERTEX: '1', CLOUD_ML_REGION: 'global' };

test.each([
  ['claude-opus-4-6', BEDROCK, 'us.anthropic.claude-opus-4-6-v1', 1.1],
  ['claude-opus-4-5', { ...BEDROCK, AWS_REGION: 'ap-south-1' }, 'global.anthropic.claude-opus-4-5-20251101-v1:0', 1],
  ['claude-opus-4-5', VERTEX, 'claude-opus-4-5@20251101', 1],
  ['claude-opus-4-6', { ...VERTEX, CLOUD_ML_REGION: 'eu' }, 'claude-opus-4-6', 1.1],
  ['bedrock/eu.anthropic.claude-opus-5', {}, 'bedrock/eu.anthropic.claude-opus-5', 1.1],
  ['bedrock/global.anthropic.claude-opus-5', {}, 'bedrock/global.anthropic.claude-opus-5', 1],
  ['anthropic/claude-opus-5', {}, 'anthropic/claude-opus-5', 1],
])('%s is sent under the id of its provider, and costs more in one region (%#)', (id, env, sent, premium) => {
  expect([idToSend(id, env), premiumOn(id, env)]).toEqual([sent, premium]);
});

test.each([
  ['haiku', {}, 'claude-haiku-5-5'],
  ['sonnet[1m]', {}, 'claude-sonnet-5-6'],
  ['opus', { ANTHROPIC_DEFAULT_OPUS_MODEL: 'claude-opus-4-8' }, 'claude-opus-4-8'],
  ['my-opus', {}, 'my-opus'],
])('the name %s is resolved before it is sent', (name, env, id) => {
  expect(pinned(name, env)).toBe(id);
});

test('a write to the one-hour cache costs twice the input, in a sum and under a profile of release 0.1.0 too', () => {
  const usage = withHourWrites({ ...NO_SPEND.usage, cache_creation_input_tokens: 3e6 }, 1e6);
  const opus = profileOf('claude-opus-5-6', undefined);
  const stored = { ...opus, prices: { input: 4, output: 20, cacheWrite: 5, cacheRead: 0.2 } };
  const own = profileOf('mine', undefined, { prices: { input: 4, output: 20, cacheWrite1h: 6 } });
  const regional = profileOf(opus.id, undefined, {}, 1.1);

  expect([opus, stored, own].map((model) => spendOf(usage, model).costUsd)).toEqual([18, 18, 16]);
  expect(spendOf(usage, regional).costUsd).toBeCloseTo(19.8);
  expect(addSpend(spendOf(usage, opus), spendOf(usage, opus)).usage.cache_creation).toEqual({
    ephemeral_5m_input_tokens: 4e6,
    ephemeral_1h_input_tokens: 2e6,
  });
});

test('the Models API says which efforts a model takes, and the user is told of one that it does not', () => {
  const effort = { supported: true, low: { supported: true }, high: { supported: true }, xhigh: null };
  const model = profileOf('next', { capabilities: { effort } });

  expect([effortNotice(model, 'high'), effortNotice(model, undefined)]).toEqual([undefined, undefined]);
  expect(effortNotice(model, 'xhigh')).toBe('next does not take the effort xhigh, so it works at high.');
  expect(effortNotice(profileOf('local', undefined), 'low')).toContain('none is sent');
});

test('Haiku 5.5 costs five times as much above 100,000 prompt tokens', () => {
  const cost = (input_tokens: number) =>
    spendOf({ ...NO_SPEND.usage, input_tokens }, profileOf('claude-haiku-5-5', undefined)).costUsd;

  expect(cost(100_000)).toBeCloseTo(0.01);
  expect(cost(200_000)).toBeCloseTo(0.1);
});

test('a model with no known price is estimated at the highest known one, and one that is free is not', () => {
  const usage = { ...NO_SPEND.usage, input_tokens: 1e6, output_tokens: 1e6 };
  const free = profileOf('local', undefined, { prices: { input: 0, output: 0 } });

  expect(spendOf(usage, profileOf('mystery', undefined))).toEqual({ usage, costUsd: 60, isEstimate: true });
  expect(spendOf(usage, free)).toEqual({ usage, costUsd: 0 });
  expect(highestPrices([{ prices: { input: 1, output: 75 } }, {}])).toMatchObject({ input: 10, output: 75 });
});

test('by default, an outage of an hour is ridden out', async () => {
  expect((await loadSettings(scratch().dir)).outageMinutes).toBeGreaterThan(60);
});

test('settings saved with a BOM and CRLF load, and broken ones are named with their fault', async () => {
  const load = (content: string) => loadSettings(scratch({ 'settings.json': content }).dir);

  expect((await load('\uFEFF{\r\n  "model": "mine"\r\n}\r\n')).model).toBe('mine');
  await expect(load('{"model": ')).rejects.toThrow(/settings\.json, line 1, is not valid JSON/);
  await expect(load('{"models": {"mine": {"prices": {"input": "1"}}}}')).rejects.toThrow(/models\.mine\.prices\.input/);
});
