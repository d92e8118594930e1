import { bash, rounds } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { costing, PRICED, spending } from '../../support/spending';

const runtime = useRuntime();

test.each([
  ['$50 by default', {}, {}, 'max_budget', 3],
  ['what the setting says', {}, { maxBudgetUsd: 30 }, 'max_budget', 2],
  ['what it is given, before the setting', { maxBudgetUsd: 10 }, { maxBudgetUsd: 'none' }, 'max_budget', 1],
  ['any amount with none', { maxBudgetUsd: 'none' }, {}, 'completed', 5],
])('a session may spend %s', async (_, input, settings, reason, turns) => {
  const { result } = await runtime.run(spending(20, 4), { ...input, settings: { ...PRICED, ...settings } });

  expect(result).toMatchObject({ reason, turns });
  expect(result.isEstimate).toBeUndefined();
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
  const dollars = (output_tokens * 1000 + cache_creation_input_tokens * 10) / 1e6;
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
