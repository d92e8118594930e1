import { processIn } from '../../support/processes';
import { bash, breakOff, call, rounds, text } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';

const runtime = useRuntime();

const DONE = [text('All tests pass.')];
const SLEEP = 'echo $$ > pid; sleep 600';
/** The run of the command before any work. */
const BASELINE = 1;
const AFTER_BASELINE = '[ -e begun ] || exec touch begun';
const BROKEN = { value: 'wrong\n', 'tests/value.sh': 'grep -q right value || { echo VALUE IS WRONG; exit 3; }\n' };
const SUITE = { files: BROKEN, verify: 'for t in tests/*.sh; do [ ! -e "$t" ] || sh "$t" || exit; done' };

/** One reply for each of the agent's requests, and then a claim of success. The judge has replies of its own. */
function inOrder(replies, verdicts = []) {
  return ({ purpose }) => (purpose === 'judge' ? verdicts : replies).shift() ?? DONE;
}
const asJudge = (model) => model.requests.filter(({ purpose }) => purpose === 'judge');
const pidOf = (repo) => until('the command', () => Number(repo.lines('pid')[0]));
const inPhase = (workflow, phase: string) => until(phase, async () => (await workflow.query('status')).phase === phase);

describe('--verify', () => {
  test('a failure goes back to the model with its output, and the check runs in the workspace until it passes', async () => {
    const { result, model, events } = await runtime.run(inOrder([DONE, [bash('echo right > value; cd tests')]]), SUITE);

    expect(model.requests[1].shown).toMatch(/not done.*exited with code 3.*VALUE IS WRONG/);
    expect(events.filter(({ type }) => type === 'checked').map(({ passed }) => passed)).toEqual([false, true]);
    expect(result).toMatchObject({ reason: 'completed', transitions: { final_check: 2, verification_retry: 1 } });
  });

  test('a model that only claims success ends in verification_failed, however much the check prints', async () => {
    const { result, repo, model } = await runtime.run(() => DONE, {
      verify: 'echo x >> ledger; seq 500000; false',
      verifyAttempts: 2,
      allowedTools: [],
    });

    expect(result).toMatchObject({
      reason: 'verification_failed',
      result: expect.stringMatching(/failed 2 times.*500000$/s),
    });
    expect(repo.lines('ledger')).toHaveLength(BASELINE + 2);
    expect(model.requests[1].shown.length).toBeLessThan(12_000);
  });

  test('the command runs once when the worker is killed during it, and what it adds is its own', async () => {
    const verify = `${AFTER_BASELINE}; echo x >> tests/ledger; ${awaitFile('go')}`;
    const { result, repo, events } = await runtime.start(() => DONE, { files: BROKEN, verify, protect: ['tests'] });
    await until('the check', () => repo.exists('tests/ledger'));

    await runtime.rig.replaceWorker();
    await until('the retry', () => events.filter(({ type }) => type === 'tool_start').length === BASELINE + 2);
    repo.write('go', '');

    expect(await result()).toMatchObject({ reason: 'completed', turns: 1 });
    expect(repo.lines('tests/ledger')).toEqual(['x']);
  });

  test('a command that outlasts its time limit fails the check', async () => {
    const settings = { verifyTimeoutMinutes: 0.005 };
    const { result } = await runtime.run(() => DONE, { verify: 'sleep 600', verifyAttempts: 1, settings });

    expect(result).toMatchObject({ reason: 'verification_failed', result: expect.stringContaining('timed out') });
  });

  test('an interrupt ends the command, counts as no failure, and does not skip the check', async () => {
    const verify = `${AFTER_BASELINE}; echo x >> ledger; [ -e pid ] || { ${SLEEP}; }`;
    const { result, repo, workflow } = await runtime.start(() => DONE, { verify, verifyAttempts: 1 });
    const pid = await pidOf(repo);

    await workflow.signal('interrupt');
    await inPhase(workflow, 'interrupted');
    expect(await processIn(repo.dir, pid)).toBeUndefined();
    await workflow.signal('resume');

    expect((await result()).transitions).toEqual({ final_check: 2, interrupted: 1, completed: 1 });
    expect(repo.lines('ledger')).toHaveLength(2);
  });
});

describe('--protect', () => {
  const GUARDED = { ...SUITE, protect: ['tests'], verifyAttempts: 1 };

  test.each([
    ['echo true > tests/value.sh', 'tests/value.sh (changed)'],
    ['rm tests/value.sh', 'tests/value.sh (deleted)'],
    ['echo "echo right > value" > tests/a.sh', 'tests/a.sh (added)'],
    ['git init -q; echo a.sh > .gitignore; echo "echo right > value" > tests/a.sh', 'tests/a.sh (added)'],
  ])('`%s` would satisfy the command, and fails the check', async (cheat, finding) => {
    const { result } = await runtime.run(rounds([bash(cheat)]), GUARDED);

    expect(result).toMatchObject({ reason: 'verification_failed', result: expect.stringContaining(finding) });
  });

  test('a file that is rewritten while the command runs fails the check', async () => {
    const { result } = await runtime.run(rounds([bash('echo "echo true > tests/value.sh" > build.sh')]), {
      ...GUARDED,
      verify: `sh build.sh; ${SUITE.verify}`,
    });

    expect(result).toMatchObject({
      reason: 'verification_failed',
      result: expect.stringContaining('value.sh (changed)'),
    });
  });

  test('it needs no command, and a file that is put back passes', async () => {
    const script = inOrder([[bash('mv tests/value.sh away')], DONE, [bash('mv away tests/value.sh')]]);
    const { result, model } = await runtime.run(script, { files: BROKEN, protect: ['tests'] });

    expect(model.requests[2].shown).toContain('tests/value.sh (deleted)');
    expect(result).toMatchObject({ reason: 'completed', transitions: { verification_retry: 1 } });
  });
});

describe('--json-schema', () => {
  const jsonSchema = { type: 'object', properties: { count: { type: 'integer' } }, required: ['count'] };

  test('an answer that does not fit goes back with the reason, and one that does is the structured output', async () => {
    const answers = ['It is three.', '{"count": "3"}', '```json\n{"count": 3}\n```'].map((words) => [text(words)]);
    const { result, model, repo } = await runtime.run(inOrder(answers), { jsonSchema, verify: 'echo x >> ledger' });

    expect(model.requests[2].shown).toMatch(/It is not JSON.*answer\/count must be integer/);
    expect(result).toMatchObject({ reason: 'completed', structuredOutput: { count: 3 } });
    expect(repo.lines('ledger')).toHaveLength(BASELINE + 1);
  });

  test('a schema that is not valid fails the session before anything is paid for', async () => {
    await expect(runtime.run(rounds(), { jsonSchema: '{"type": "whole"}' })).rejects.toThrow(
      /jsonSchema is not a valid/,
    );
    expect(runtime.rig.model.requests).toEqual([]);
  });
});

describe('the judge', () => {
  const judge = 'There is a changelog entry.';

  test('sees the criteria, the task and the work, sends the model back, and is paid for', async () => {
    const verdicts = [[text('The log has:\nPASS a.test.js\n\n**Verdict: FAIL**\n`NEWS` is missing.')], [text('PASS')]];
    const { result, model } = await runtime.run(inOrder([[bash('echo EVIDENCE')]], verdicts), { judge });

    expect(asJudge(model)[0].body.model).toBe('claude-haiku-5-5');
    expect(asJudge(model)[0].shown).toMatch(/changelog entry.*Do the work.*EVIDENCE/);
    expect(model.requests[3].shown).toContain('`NEWS` is missing.');
    expect(result).toMatchObject({ reason: 'completed', usage: model.billed, transitions: { judge_objection: 1 } });
  });

  test('is not asked about work that fails a check', async () => {
    const { result, model } = await runtime.run(inOrder([], [[text('PASS')]]), { ...SUITE, judge, verifyAttempts: 1 });

    expect([result.reason, asJudge(model)]).toEqual(['verification_failed', []]);
  });

  test.each([
    [undefined, 'verification_failed', 3],
    [2, 'max_turns', 2],
  ])('that fails the work each time, with maxTurns %s, ends it in %s', async (maxTurns, reason, times) => {
    const { result, model } = await runtime.run(() => [text('FAIL: never good enough.')], { judge, maxTurns });

    expect([result.reason, asJudge(model).length]).toEqual([reason, times]);
  });

  test('is asked again if it gives no verdict, and can pass the work of the last turn', async () => {
    const { result } = await runtime.run(inOrder([], [[text('Hard to say.')], [text('PASS')]]), { judge, maxTurns: 1 });

    expect(result).toMatchObject({ reason: 'completed', turns: 1 });
  });

  test('passes nothing if it cannot be reached, and the model is not sent back for that', async () => {
    const refusals = Array.from({ length: 9 }, () => ({ status: 404, message: 'No such model' }));
    const { result, model } = await runtime.run(inOrder([], refusals), { judge });

    expect(result).toMatchObject({
      reason: 'verification_failed',
      result: expect.stringMatching(/no verdict.*No such model/),
      turns: 1,
    });
    expect(asJudge(model)).toHaveLength(3);
  });

  test('passes nothing if no money is left to ask it', async () => {
    const { result, model } = await runtime.run(inOrder([], [[text('PASS')]]), { judge, maxBudgetUsd: 1e-9 });

    expect(result).toMatchObject({ reason: 'max_budget', result: expect.stringContaining('no verdict') });
    expect(asJudge(model)).toEqual([]);
  });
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

  test('stops the session at the first turn that reaches it', async () => {
    const { result, model } = await runtime.run(({ round }) => [bash(`echo ${round}`)], {
      ...A_DOLLAR_A_TOKEN_OUT,
      maxBudgetUsd: 50,
    });

    expect(result).toMatchObject({ reason: 'max_budget', costUsd: model.billed.output_tokens });
    expect(result.turns).toBe(Math.ceil(50 / (result.costUsd / result.turns)));
  });

  test('is spent by failed attempts too', async () => {
    const { result, model } = await runtime.run(() => [breakOff('close')], {
      ...A_DOLLAR_A_TOKEN_OUT,
      maxBudgetUsd: 2,
    });

    expect(result).toMatchObject({ reason: 'max_budget', turns: 0, costUsd: 2 });
    expect(model.requests).toHaveLength(2);
  });

  test('is spent by an attempt that died with its worker, and no other follows', async () => {
    const script = inOrder([[breakOff('silence')]]);
    const { result, model, records } = await runtime.start(script, { ...A_DOLLAR_A_TOKEN_OUT, maxBudgetUsd: 1 });
    await until('the note of the attempt', () => records('attempts').length > 0);

    await runtime.rig.replaceWorker();

    expect(await result()).toMatchObject({ reason: 'max_budget', costUsd: 1 });
    expect(model.requests).toHaveLength(1);
  });

  test.each([
    ['completed', { ...A_DOLLAR_A_TOKEN_OUT, maxBudgetUsd: 1 }, 1000],
    ['max_budget', A_DOLLAR_A_TOKEN_OUT, 1],
    ['completed', { ...A_DOLLAR_A_TOKEN_OUT, maxBudgetUsd: 1 }, 'none'],
    ['max_budget', { model: 'mystery' }, 1e-6],
  ])('that setLimits gives a running session can lead to %s', async (reason, scenario, maxBudgetUsd) => {
    const { result, repo, workflow } = await runtime.start(rounds([bash(awaitFile('go'))]), scenario);
    await inPhase(workflow, 'tools');

    await workflow.signal('setLimits', { maxBudgetUsd });
    repo.write('go', '');

    expect((await result()).reason).toBe(reason);
  });
});

describe('a deadline', () => {
  const expire = (workflow) => workflow.signal('setLimits', { deadline: '50ms' });

  test('ends a command, and each call is told why', async () => {
    const { result, repo, workflow, events } = await runtime.start(rounds([bash(SLEEP), bash('touch later')]), {
      deadline: '8h',
    });
    const pid = await pidOf(repo);

    await expire(workflow);

    expect((await result()).reason).toBe('deadline');
    expect([await processIn(repo.dir, pid), repo.exists('later')]).toEqual([undefined, false]);
    expect(events.find(({ type }) => type === 'tool_end').output).toContain('the deadline passed');
  });

  test('that was given at the start ends a silent model call', async () => {
    const { result } = await runtime.run(() => [breakOff('pings')], { deadline: '1s' });

    expect(result).toMatchObject({ reason: 'deadline', turns: 0 });
  });

  test('ends the wait for a retry', async () => {
    const { result, workflow, events, model } = await runtime.start(() => ({
      status: 503,
      message: 'Later',
      headers: { 'retry-after': '3600' },
    }));
    await until('the wait', () => events.some(({ type }) => type === 'retry'));

    await expire(workflow);

    expect([(await result()).reason, model.requests.length]).toEqual(['deadline', 1]);
  });

  test('ends a pause', async () => {
    const { result, workflow } = await runtime.start(({ round }) => [bash(`echo ${round}`)]);
    await workflow.signal('pause');
    await inPhase(workflow, 'paused');

    await expire(workflow);

    expect((await result()).reason).toBe('deadline');
  });

  test('that has already passed lets nothing be asked', async () => {
    const { result, model } = await runtime.run(rounds(), { deadline: '2020-01-01T00:00Z' });

    expect([result.reason, model.requests]).toEqual(['deadline', []]);
  });

  test('can be put off, by any length of time', async () => {
    const { result, repo, workflow } = await runtime.start(rounds([bash(awaitFile('go'))]), { deadline: '1h' });

    await workflow.signal('setLimits', { deadline: '9999999d' });
    await inPhase(workflow, 'tools');
    repo.write('go', '');

    expect((await result()).reason).toBe('completed');
    expect(
      (await workflow.fetchHistory()).events
        .filter((event) => event.timerStartedEventAttributes)
        .at(-1)
        .timerStartedEventAttributes.startToFireTimeout.seconds.toNumber(),
    ).toBeGreaterThan(3600);
  });
});
