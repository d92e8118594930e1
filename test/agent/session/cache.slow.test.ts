import { hourWritesIn } from '../../../src/core/spend';
import { spendOf, profileOf } from '../../../src/engines/model/profiles';
import { itemOf, running, useBatches } from '../../features/batch/batches';
import { bash, rounds, stop, thinking } from '../../support/rig/script';
import { SimulatedCache } from '../../support/rig/simulated-cache';
import { awaitFile } from '../../support/runtime';
import { scratch } from '../../support/scratch';

const { runtime, submit } = useBatches();
const PLAIN = { sandbox: false };

test.each([
  ['is answered', [stop('max_tokens')], true, 270],
  ['misses the cache', [stop('max_tokens')], true, 400],
  ['fails', { status: 529, message: 'Overloaded' }, false, 270],
])('a long command has the cache refreshed once, and the session goes on if that %s', async (_, reply, isKept, at) => {
  const [cache, repo] = [new SimulatedCache(), scratch()];
  const turns = rounds([thinking('Build it.'), bash(awaitFile('refreshed'))]);
  const usages = [];
  const { result, model, events, workflow } = await runtime.run(
    (asked) => {
      if (asked.purpose === 'turn') return ((cache.seconds = asked.round * 600), turns(asked));
      cache.seconds = at;
      setTimeout(() => repo.write('refreshed', ''), 300);
      return reply;
    },
    {
      ...PLAIN,
      repo,
      settings: { cacheRefreshSeconds: 1, checkpoints: false },
      api: { countInput: cache.countInput, onBilled: (_, usage) => usages.push(usage) },
    },
  );

  expect(model.requests.slice(0, 3).map(({ purpose }) => purpose)).toEqual(['turn', 'cache', 'turn']);
  expect(usages.at(-1).cache_read_input_tokens > usages[0].cache_creation_input_tokens).toBe(isKept);
  expect(hourWritesIn(result.usage) > 0).toBe(isKept);
  expect(result).toMatchObject({ reason: 'completed', turns: 2, usage: model.billed });
  expect(result.costUsd).toBeCloseTo(spendOf(model.billed, profileOf('claude-opus-5-6', undefined)).costUsd, 9);
  expect(events.filter(({ type }) => type === 'thinking')).toMatchObject([{ text: 'Build it.' }]);
  const history = await workflow.fetchHistory();
  const outcomes = history.events.flatMap(
    (event) => event.activityTaskCompletedEventAttributes?.result?.payloads ?? [],
  );
  const isDueAgain = outcomes.some(({ data }) => Buffer.from(data ?? []).includes('"ttlMs":3600000'));
  expect(isDueAgain).toBe(isKept && at < 300);
});

test('items with checks of their own write the prefix that they share only once', async () => {
  const cache = new SimulatedCache();
  const job = { items: ['a', 'b', 'c'], verify: 'test -f {{item}}.txt', protect: ['{{item}}.md'] };
  const files = { 'CLAUDE.md': 'Keep the style.\n'.repeat(500) };
  const batch = await submit(job, running(), { files });
  await batch.ended;
  const firsts = runtime.rig.model.requests.filter(({ round }) => round === 0);
  const [leader, ...others] = firsts.map(({ body }) => cache.countInput(body));

  expect(hourWritesIn(leader)).toBeGreaterThan(2000);
  expect(others.map((usage) => usage.cache_read_input_tokens)).toEqual([hourWritesIn(leader), hourWritesIn(leader)]);
  for (const asked of firsts) expect(asked.shown).toContain(`LONGHAUL_ITEM is set to \\"${itemOf(asked)}\\"`);
});
