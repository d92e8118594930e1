import { text } from '../../support/rig/script';
import { latch } from '../../support/runtime';
import { until } from '../../support/scratch';
import { costing, PRICED, spending } from '../../support/spending';
import { like, useBatches } from './batches';

const { start, runtime } = useBatches();
const numbered = (count: number) => Array.from({ length: count }, (_, n) => `n${n}`);

beforeEach(() => runtime.rig.configure(PRICED));

test.each([
  [2, 50],
  [12, 60],
])('by default, a batch of %d items pauses at $%d, and goes on with none', async (count, cap) => {
  const job = { isolation: 'none', items: numbered(count), concurrency: 1 };
  const batch = await start(job, (item, asked) => spending(35, item === 'n0' ? 3 : 0)(asked));

  expect(await batch.ended).toMatchObject({ code: 1, paused: like(new RegExp(`of a budget of \\$${cap}\\.`)) });
  expect(runtime.rig.model.requests).toHaveLength(2);

  await batch.cli('limits', batch.id, '--max-budget-usd', 'none');
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true, usage: runtime.rig.model.billed });
});

test('an item may use what the others leave, in one session', async () => {
  const job = { isolation: 'none', items: numbered(3) };
  const batch = await start(job, (item, asked) => spending(15, item === 'n0' ? 3 : 0)(asked));

  expect(await batch.ended).toMatchObject({ code: 0, counts: { done: 3 } });
  expect(batch.asked('n0').at(-1).shown).not.toContain('resumed');
});

test.each(['item-1', 'item-1-session-1'])('the cost includes %s, if it is terminated', async (name) => {
  const batch = await start({ isolation: 'none', items: ['one'] }, async (_, { round }) => {
    if (round > 0) await latch().opened;
    return costing(2, round);
  });
  await until('the second request', () => batch.asked('one').length === 2, 60_000);

  await runtime.rig.temporal.workflow.getHandle(`${batch.id}-${name}`).terminate();

  const { usage, total_cost_usd } = await batch.ended;
  expect(usage).toEqual(runtime.rig.model.billed);
  expect(total_cost_usd).toBeGreaterThan(2);
});

test('a stage on a model with no known price runs, and the result says that its cost is an estimate', async () => {
  const stages = [{ prompt: 'Go.', model: 'mystery' }];
  const batch = await start({ isolation: 'none', items: ['one'], prompt: undefined, stages }, () => [text('Done.')]);

  const ended = await batch.ended;
  expect(ended).toMatchObject({
    code: 0,
    cost_is_estimate: true,
    warnings: expect.arrayContaining([like(/estimate/)]),
  });
  expect(ended.total_cost_usd).toBeGreaterThan(0);
});
