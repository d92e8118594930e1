import { loadSettings } from '../../../src/agent/settings/settings';
import { NO_SPEND } from '../../../src/core/spend';
import { highestPrices, profileOf, spendOf } from '../../../src/engines/model/profiles';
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
