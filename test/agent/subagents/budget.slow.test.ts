import { call, rounds, type Script } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
import { costing, PRICED, spending } from '../../support/spending';
import { agent, cast, inBackground, ok, requestsOf, resultsOf, ROOT, silence } from './cast';

const runtime = useRuntime();
const handleOf = (id: string) => runtime.rig.temporal.workflow.getHandle(id);
const statusOf = (id: string) => handleOf(id).query('status');

/** Holds back the first answer of a script. */
function held(script: Script) {
  const { open, opened } = latch();
  return { open, script: (asked) => opened.then(() => script(asked)) };
}

test('one subagent may use nearly all of the budget, beside siblings and below another', async () => {
  const waiting = held(rounds());
  const script = cast({
    [ROOT]: rounds([agent('middle'), agent('waiting'), agent('quick')]),
    middle: rounds([agent('hungry')]),
    waiting: waiting.script,
    hungry: (asked) => {
      if (asked.round === 3) waiting.open();
      return spending(15, 3)(asked);
    },
  });
  const { model, result } = await runtime.run(script, { settings: PRICED });

  expect(resultsOf(model, 'middle')).toEqual([ok('Done.')]);
  expect(result).toMatchObject({ reason: 'completed', usage: model.billed });
  expect(result.costUsd).toBeGreaterThan(45);
});

test('subagents stop once the whole budget is spent, and pass it by no more than a request each', async () => {
  const script = cast({
    [ROOT]: rounds([inBackground('one'), agent('two'), agent('middle')]),
    middle: rounds([agent('three')]),
    ...Object.fromEntries(['one', 'two', 'three'].map((name) => [name, spending(1)])),
  });
  const { model, result } = await runtime.run(script, { maxBudgetUsd: 8, settings: PRICED });

  expect(result).toMatchObject({ reason: 'max_budget', usage: model.billed });
  expect(result.costUsd).toBeGreaterThanOrEqual(8);
  expect(result.costUsd).toBeLessThan(8 + 3.3);
});

test.each([
  [1000, 2, 'max_budget', 2],
  ['none', 2, 'max_budget', 2],
  [2, 20, 'completed', 5],
  [2, 'none', 'completed', 5],
])('a budget that goes from %s to %s reaches a running grandchild', async (before, after, reason, requests) => {
  const deep = held(spending(1, 4));
  const script = cast({ [ROOT]: rounds([agent('middle')]), middle: rounds([agent('deep')]), deep: deep.script });
  const { id, workflow, model, result } = await runtime.start(script, { maxBudgetUsd: before, settings: PRICED });
  await until('its first request', () => requestsOf(model, 'deep').length);
  const [deepId] = (await statusOf((await statusOf(id)).children[0])).children;

  await workflow.signal('setLimits', { maxBudgetUsd: after });
  // A higher budget is heard of when more is asked for. A lower one has to arrive before the next request.
  if (after === 2) {
    await until('the news', async () =>
      (await handleOf(deepId).fetchHistory()).events.some(
        ({ workflowExecutionSignaledEventAttributes: signal }) =>
          signal && Buffer.from(signal.input.payloads[0].data).includes('"maxBudgetUsd":0,'),
      ),
    );
  }
  deep.open();

  expect((await result()).reason).toBe(reason);
  expect(requestsOf(model, 'deep')).toHaveLength(requests);
});

test('a pause holds subagents at every depth, and one that starts meanwhile, until resume', async () => {
  const [deep, middle] = [held(spending(1, 2)), held(rounds([agent('late')]))];
  const script = cast({
    [ROOT]: rounds([agent('upper'), inBackground('middle')]),
    upper: rounds([agent('deep')]),
    deep: deep.script,
    middle: middle.script,
  });
  const { id, workflow, model, result } = await runtime.start(script);
  await until('both requests', () => requestsOf(model, 'deep').length && requestsOf(model, 'middle').length);
  const below = async (parent: string) => {
    const { children } = await statusOf(parent);
    return [...children, ...(await Promise.all(children.map(below))).flat()];
  };

  await workflow.signal('pause');
  await until('the pause to reach all', async () => {
    const histories = await Promise.all((await below(id)).map((one) => handleOf(one).fetchHistory()));
    return histories.every(({ events }) =>
      events.some((event) => event.workflowExecutionSignaledEventAttributes?.signalName === 'parentGrant'),
    );
  });
  deep.open();
  middle.open();
  await until('all five to be paused', async () => {
    const all = await below(id)
      .then((ids) => Promise.all([id, ...ids].map(statusOf)))
      .catch(() => []);
    return all.filter(({ phase }) => phase === 'paused').length === 5;
  });
  expect([requestsOf(model, 'deep').length, requestsOf(model, 'late').length]).toEqual([1, 0]);

  await workflow.signal('resume');
  expect(await result()).toMatchObject({ reason: 'completed', usage: model.billed });
  expect([requestsOf(model, 'deep').length, requestsOf(model, 'late').length]).toEqual([3, 1]);
});

test('the cost includes a subagent that was terminated, with its own that have ended and that still ran', async () => {
  const script = cast({
    [ROOT]: rounds([agent('doomed')]),
    doomed: rounds([...costing(1, 0), agent('finished')], [agent('orphan')]),
    finished: spending(1, 1),
    orphan: (asked) => (asked.round === 0 ? costing(1, 0) : silence(asked)),
  });
  const { id, model, result } = await runtime.start(script, { settings: PRICED });
  await until('the orphan to wait', () => requestsOf(model, 'orphan').length === 2);

  await handleOf((await statusOf(id)).children[0]).terminate();

  expect(await result()).toMatchObject({ reason: 'completed', usage: model.billed });
  expect((await result()).costUsd).toBeGreaterThan(3);
});

test("a session's batch draws on the whole budget, and no item is restarted for it", async () => {
  const job = { prompt: '{{item}}', items: ['hungry', 'quick'], isolation: 'none' };
  const script = cast({ [ROOT]: rounds([call('Batch', job)]), hungry: spending(15, 3) });
  const { model, result } = await runtime.run(script, { allowedTools: ['Batch'], settings: PRICED });

  expect(resultsOf(model, ROOT)).toEqual([ok('2 done')]);
  expect(requestsOf(model, 'hungry').at(-1).shown).not.toContain('resumed');
  expect(result).toMatchObject({ reason: 'completed', usage: model.billed });
});

test("a pause holds a session's batch: its running item waits, and the next does not start, until resume", async () => {
  const first = held(spending(1, 2));
  const job = { prompt: '{{item}}', items: ['first', 'second'], isolation: 'none', concurrency: 1 };
  const script = cast({ [ROOT]: rounds([call('Batch', job)]), first: first.script });
  const { id, workflow, model, result } = await runtime.start(script, { allowedTools: ['Batch'] });
  await until('the first item', () => requestsOf(model, 'first').length, 60_000);
  const [batchId] = (await statusOf(id)).children;
  const itemsSession = `${batchId}-item-1-session-1`;
  const counts = () => ['first', 'second'].map((name) => requestsOf(model, name).length);

  await workflow.signal('pause');
  await until('the pause to reach the item', async () =>
    (await handleOf(itemsSession).fetchHistory()).events.some(
      ({ workflowExecutionSignaledEventAttributes: signal }) =>
        signal && Buffer.from(signal.input.payloads[0].data).includes('"isPaused":true'),
    ),
  );
  first.open();
  await until('the item to be paused', async () => (await statusOf(itemsSession)).phase === 'paused');
  expect([(await statusOf(id)).phase, ...counts()]).toEqual(['paused', 1, 0]);

  await workflow.signal('resume');
  expect(await result()).toMatchObject({ reason: 'completed', usage: model.billed });
  expect([resultsOf(model, ROOT), ...counts()]).toEqual([[ok('2 done')], 3, 1]);
});
