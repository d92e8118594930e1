import { bash, breakOff, call, rounds } from '../../support/rig/script';
import { awaitFile, latch } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { costing, PRICED, spending } from '../../support/spending';
import { inOrder, usePlainRuntime } from './support';

const runtime = usePlainRuntime();

test.each([
  ['$50 by default', {}, 3],
  ['what the setting says', { maxBudgetUsd: 30 }, 2],
])('a session may spend %s', async (_, settings, turns) => {
  const { result } = await runtime.run(spending(20, 4), { settings: { ...PRICED, ...settings } });

  expect(result).toMatchObject({ reason: 'max_budget', turns });
  expect(result.isEstimate).toBeUndefined();
});

test('a budget that is given comes before the setting, and holds for a model with no known price', async () => {
  const scenario = { model: 'mystery', maxBudgetUsd: 1e-6, settings: { maxBudgetUsd: 'none' } };
  const { result } = await runtime.run(rounds([bash('true')]), scenario);

  expect(result).toMatchObject({ reason: 'max_budget', turns: 1, isEstimate: true });
});

test('a resume keeps the last budget, even after a termination, until it is given another', async () => {
  const changed = latch();
  const first = await runtime.start(
    async ({ round }) => {
      await (round === 0 ? changed : latch()).opened;
      return costing(1, round);
    },
    { maxBudgetUsd: 9, settings: PRICED },
  );
  first.result().catch(() => undefined);
  await until('the first request', () => first.model.requests.length === 1);
  await first.workflow.signal('setLimits', { maxBudgetUsd: 2 });
  changed.open();
  await until('the second request', () => first.model.requests.length === 2);
  await first.workflow.terminate();
  const again = { resume: first.id, sessionId: first.id, repo: first.repo, settings: PRICED };
  const turnsOf = async (more = {}) => (await runtime.run(spending(1), { ...again, ...more })).result.turns;

  expect([await turnsOf(), await turnsOf({ maxBudgetUsd: 1 }), await turnsOf()]).toEqual([2, 1, 1]);
});

test('the cost of a model with no known price is an estimate at the highest, and the command line says so', async () => {
  const { rig } = runtime;
  rig.model.play(rounds());
  rig.configure(PRICED);
  const run = (...flags: string[]) =>
    rig.longhaul(['run', 'Go.', '--model', 'mystery', ...flags], { cwd: scratch().dir }).ended;

  const result = JSON.parse((await run('--output-format', 'json', '--max-budget-usd', 'none')).stdout);
  const { output_tokens, cache_creation_input_tokens } = rig.model.billed;
  const dollars = (output_tokens * 1000 + cache_creation_input_tokens * 12.5) / 1e6;
  expect(result).toMatchObject({ total_cost_usd: expect.closeTo(dollars, 9), cost_is_estimate: true });
  const { stdout, stderr } = await run();
  expect(stdout + stderr).toMatch(/No price is known for mystery.*\(an estimate\)/s);
  expect((await run('--max-budget-usd', 'lots')).stderr).toContain('dollars above 0, or none');
});

test('an estimate is marked in the running cost, and in ls while the session runs and afterwards', async () => {
  const { rig } = runtime;
  const repo = scratch();
  rig.model.play(rounds([bash(`touch begun; ${awaitFile('go')}`)]));
  const cli = (...args: string[]) => rig.longhaul(args, { cwd: repo.dir }).ended;
  const listedAs = (status: string) =>
    until(status, async () => new RegExp(`guessed +${status} +(\\S+)`).exec((await cli('ls', '--here')).stdout)?.[1]);
  const ended = cli('run', 'Go.', '--model', 'mystery', '--allowedTools', 'Bash', '--session-id', 'guessed');
  await until('the command', () => repo.exists('begun'), 60_000);

  expect(await listedAs('running')).toMatch(/^~\$0\.\d+$/);
  repo.write('go', '');
  expect((await ended).stderr).toMatch(/~\$0\.\d+ so far/);
  expect(await listedAs('completed')).toMatch(/^~\$0\.\d+$/);
});

test('unfinished todos get one reminder', async () => {
  const todos = [{ content: 'Write the docs', status: 'pending' }];
  const { result, model } = await runtime.run(rounds([call('TodoWrite', { todos })]));

  expect(model.requests[2].shown).toContain('unfinished steps');
  expect(result.transitions).toEqual({ next_turn: 1, todo_reminder: 1, completed: 1 });
});

test('the same call with the same long result gets a nudge, and then the session is stuck', async () => {
  const { result, model } = await runtime.run(() => [bash('seq 20000')]);

  expect(model.requests.findIndex(({ shown }) => shown.includes('try something else'))).toBe(4);
  expect(result).toMatchObject({ reason: 'stuck', turns: 8 });
});

describe('a budget', () => {
  const A_DOLLAR_A_TOKEN_OUT = { model: 'dear', settings: { models: { dear: { prices: { input: 0, output: 1e6 } } } } };

  test('is spent by failed attempts too', async () => {
    const { result, model } = await runtime.run(() => [breakOff('close')], {
      ...A_DOLLAR_A_TOKEN_OUT,
      maxBudgetUsd: 2,
    });

    expect(result).toMatchObject({ reason: 'max_budget', turns: 0, costUsd: 2 });
    expect(model.requests).toHaveLength(2);
  });

  test('is spent by an attempt that died with its worker, and no other follows', async () => {
    const script = inOrder([breakOff('silence')]);
    const { result, model, records } = await runtime.start(script, { ...A_DOLLAR_A_TOKEN_OUT, maxBudgetUsd: 1 });
    await until('the note of the attempt', () => records('attempts').length > 0);

    await runtime.rig.replaceWorker();

    expect(await result()).toMatchObject({ reason: 'max_budget', costUsd: 1 });
    expect(model.requests).toHaveLength(1);
  });
});
