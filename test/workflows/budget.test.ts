import { until } from '../support/scratch';
import { answers, calling, held, never, spending, spendOf, useFakeSessions } from './fake-sessions';

const { start } = useFakeSessions();

/** Waits until its parent has sent the session a grant whose JSON holds `words`. */
const untilGranted = ({ handle }, words: string) =>
  until(`a grant with ${words}`, async () =>
    (await handle.fetchHistory()).events.some(
      ({ workflowExecutionSignaledEventAttributes: signal }) =>
        signal?.signalName === 'parentGrant' && Buffer.from(signal.input.payloads[0].data).includes(words),
    ),
  );

describe("a session's budget", () => {
  test.each([
    ['the default', undefined, 30, 'max_budget', 2],
    ['what it is given, before the default', 10, 'none', 'max_budget', 1],
    ['any amount with none', 'none', 50, 'completed', 5],
  ] as const)('is %s', async (_, maxBudgetUsd, byDefault, reason, turns) => {
    const opening = { head: 'head', earlierTurns: 0, listing: { memo: { cwd: '/work' } } };
    const openSession = async () => ({ ...opening, limits: { maxBudgetUsd: byDefault } });

    const { result } = await start(spending(20, 4), { maxBudgetUsd, fakes: { openSession } });

    expect(await result()).toMatchObject({ reason, turns });
  });

  test.each([
    [1, 1000, 'completed'],
    [1, 'none', 'completed'],
    [undefined, 1, 'max_budget'],
  ] as const)('that setLimits takes from %s to %s leads to %s', async (before, maxBudgetUsd, reason) => {
    const model = held(spending(5, 1));
    const session = await start(model, { maxBudgetUsd: before });
    await session.untilCalled('callModel');

    await session.signal('setLimits', { maxBudgetUsd });
    model.release();

    expect((await session.result()).reason).toBe(reason);
    expect(session.argsOf('closeSession')).toMatchObject([[{ budgetChange: { number: 1, maxBudgetUsd } }]]);
  });
});

describe('the budget of a tree', () => {
  test('may go nearly all to one child, beside siblings and below another', async () => {
    const waiting = held();
    const hungry = (nth, step) => {
      if (nth === 3) waiting.release();
      return spending(15, 3)(nth, step);
    };
    const session = await start(answers(calling(['agent middle', 'agent waiting', 'agent quick'])), {
      maxBudgetUsd: 50,
      children: { middle: answers(calling(['agent hungry'])), waiting, hungry },
    });

    expect(await session.result()).toMatchObject({ reason: 'completed', costUsd: 45 });
    expect((await session.child('hungry').result()).reason).toBe('completed');
  });

  test('stops every child once it is spent, and is passed by no more than a request each', async () => {
    const [one, two, three] = Array.from({ length: 3 }, () => spending(1));
    const session = await start(answers(calling(['background one', 'agent two', 'agent middle'])), {
      maxBudgetUsd: 8,
      children: { middle: answers(calling(['agent three'])), one, two, three },
    });

    const { reason, costUsd } = await session.result();

    expect(reason).toBe('max_budget');
    expect(costUsd).toBeGreaterThanOrEqual(8);
    expect(costUsd).toBeLessThanOrEqual(8 + 3);
  });

  test.each([
    [1000, 2, 'max_budget', 2],
    ['none', 2, 'max_budget', 2],
    [2, 20, 'completed', 5],
    [2, 'none', 'completed', 5],
  ] as const)('that goes from %s to %s reaches a running grandchild', async (before, after, reason, requests) => {
    const deep = held(spending(1, 4));
    const session = await start(answers(calling(['agent middle'])), {
      maxBudgetUsd: before,
      children: { middle: answers(calling(['agent deep'])), deep },
    });
    await session.child('deep').untilCalled('callModel');

    await session.signal('setLimits', { maxBudgetUsd: after });
    // A higher budget is heard of when more is asked for. A lower one has to arrive before the next request.
    if (after === 2) await untilGranted(session.child('deep'), '"maxBudgetUsd":0,');
    deep.release();

    expect((await session.result()).reason).toBe(reason);
    expect(session.child('deep').steps()).toHaveLength(requests);
  });

  test('counts what a child spent that was terminated', async () => {
    const session = await start(answers(calling(['agent doomed'], 1)), {
      children: { doomed: never },
      fakes: { abandonChild: async () => spendOf(2) },
    });
    await session.child('doomed').untilCalled('callModel');

    await session.child('doomed').handle.terminate();

    expect(await session.result()).toMatchObject({ reason: 'completed', costUsd: 3 });
  });
});

test('a pause holds children at every depth, and one that starts meanwhile, until resume', async () => {
  const [deep, middle] = [held(spending(1, 2)), held(answers(calling(['agent late'])))];
  const session = await start(answers(calling(['agent upper', 'background middle'])), {
    children: { upper: answers(calling(['agent deep'])), deep, middle },
  });
  const requests = () => ['deep', 'late'].map((name) => session.child(name).steps().length);
  for (const name of ['deep', 'middle']) await session.child(name).untilCalled('callModel');

  await session.signal('pause');
  for (const name of ['deep', 'middle']) await untilGranted(session.child(name), '"isPaused":true');
  deep.release();
  middle.release();
  for (const one of [session, ...['upper', 'deep', 'middle', 'late'].map(session.child)])
    await one.untilPhase('paused');
  expect(requests()).toEqual([1, 0]);

  await session.signal('resume');
  expect(await session.result()).toMatchObject({ reason: 'completed', costUsd: 2 });
  expect(requests()).toEqual([3, 1]);
});

test("a background child outlives its parent's continue-as-new, with its question and its cost", async () => {
  const session = await start(answers(calling(['background asker'])), {
    maxBudgetUsd: 100,
    children: { asker: answers(calling(['ask a'], 5)) },
  });
  await session.untilPhase('waiting');
  const pendingApprovals = await session.untilApprovals(1);

  await session.lengthenHistory();
  await session.send('How is it going?');
  await until('the next run', session.hasContinuedAsNew);
  await session.untilPhase('waiting');
  expect(await session.status()).toMatchObject({ children: [session.child('asker').id], pendingApprovals });
  await session.signal('decide', { toolUseId: 'ask a', decision: 'allow' });

  expect(await session.result()).toMatchObject({ reason: 'completed', costUsd: 5 });
  expect(session.steps().flatMap(({ messages }) => messages)).toEqual(['How is it going?']);
});
