import { processIn } from '../../support/processes';
import { bash, breakOff, rounds, text } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
import { inPhase } from './support';

const runtime = useRuntime();

const CLAIM = [text('All tests pass.')];
const SLEEP = 'echo $$ > pid; sleep 600';
/** The run of the command before any work. */
const BASELINE = 1;
const AFTER_BASELINE = '[ -e begun ] || exec touch begun';
const BROKEN = { value: 'wrong\n', 'tests/value.sh': 'grep -q right value || { echo VALUE IS WRONG; exit 3; }\n' };
const SUITE = { files: BROKEN, verify: 'for t in tests/*.sh; do [ ! -e "$t" ] || sh "$t" || exit; done' };

/** One reply for each of the agent's requests, and then a claim of success. The judge has replies of its own. */
function withJudge(replies, verdicts = []) {
  return ({ purpose }) => (purpose === 'judge' ? verdicts : replies).shift() ?? CLAIM;
}
const asJudge = (model) => model.requests.filter(({ purpose }) => purpose === 'judge');
const pidOf = (repo) => until('the command', () => Number(repo.lines('pid')[0]));

describe('--verify', () => {
  test('a failure goes back to the model with its output, and the check runs in the workspace until it passes', async () => {
    const { result, model, events } = await runtime.run(
      withJudge([CLAIM, [bash('echo right > value; cd tests')]]),
      SUITE,
    );

    expect(model.requests[1].shown).toMatch(/not done.*exited with code 3.*VALUE IS WRONG/);
    expect(events.filter(({ type }) => type === 'checked').map(({ passed }) => passed)).toEqual([false, true]);
    expect(result).toMatchObject({ reason: 'completed', transitions: { final_check: 2, verification_retry: 1 } });
  });

  test('a model that only claims success ends in verification_failed, however much the check prints', async () => {
    const { result, repo, model } = await runtime.run(() => CLAIM, {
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
    const { result, repo, events } = await runtime.start(() => CLAIM, { files: BROKEN, verify, protect: ['tests'] });
    await until('the check', () => repo.exists('tests/ledger'));

    await runtime.rig.replaceWorker();
    await until('the retry', () => events.filter(({ type }) => type === 'tool_start').length === BASELINE + 2);
    repo.write('go', '');

    expect(await result()).toMatchObject({ reason: 'completed', turns: 1 });
    expect(repo.lines('tests/ledger')).toEqual(['x']);
  });

  test('a command that outlasts its time limit fails the check', async () => {
    const settings = { verifyTimeoutMinutes: 0.005 };
    const { result } = await runtime.run(() => CLAIM, { verify: 'sleep 600', verifyAttempts: 1, settings });

    expect(result).toMatchObject({ reason: 'verification_failed', result: expect.stringContaining('timed out') });
  });

  test('an interrupt ends the command, counts as no failure, and does not skip the check', async () => {
    const verify = `${AFTER_BASELINE}; echo x >> ledger; [ -e pid ] || { ${SLEEP}; }`;
    const { result, repo, workflow } = await runtime.start(() => CLAIM, { verify, verifyAttempts: 1 });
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

  test('a test that is changed, and others that are added, ignored or not, fail the check', async () => {
    const cheats = `echo true > tests/value.sh; git init -q; echo b.sh > .gitignore
      echo "echo right > value" | tee tests/a.sh > tests/b.sh`;

    const { result } = await runtime.run(rounds([bash(cheats)]), GUARDED);

    expect(result.reason).toBe('verification_failed');
    for (const finding of ['value.sh (changed)', 'a.sh (added)', 'b.sh (added)'])
      expect(result.result).toContain(`tests/${finding}`);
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
    const script = withJudge([[bash('mv tests/value.sh away')], CLAIM, [bash('mv away tests/value.sh')]]);
    const { result, model } = await runtime.run(script, { files: BROKEN, protect: ['tests'] });

    expect(model.requests[2].shown).toContain('tests/value.sh (deleted)');
    expect(result).toMatchObject({ reason: 'completed', transitions: { verification_retry: 1 } });
  });
});

describe('--json-schema', () => {
  const jsonSchema = { type: 'object', properties: { count: { type: 'integer' } }, required: ['count'] };

  test('an answer that does not fit goes back with the reason, and one that does is the structured output', async () => {
    const answers = ['It is three.', '{"count": "3"}', '```json\n{"count": 3}\n```'].map((words) => [text(words)]);
    const { result, model, repo } = await runtime.run(withJudge(answers), { jsonSchema, verify: 'echo x >> ledger' });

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
    const { result, model } = await runtime.run(withJudge([[bash('echo EVIDENCE')]], verdicts), { judge });

    expect(asJudge(model)[0].body.model).toBe('claude-haiku-5-5');
    expect(asJudge(model)[0].shown).toMatch(/changelog entry.*Do the work.*EVIDENCE/);
    expect(model.requests[3].shown).toContain('`NEWS` is missing.');
    expect(result).toMatchObject({ reason: 'completed', usage: model.billed, transitions: { judge_objection: 1 } });
  });

  test('is not asked about work that fails a check', async () => {
    const { result, model } = await runtime.run(withJudge([], [[text('PASS')]]), {
      ...SUITE,
      judge,
      verifyAttempts: 1,
    });

    expect([result.reason, asJudge(model)]).toEqual(['verification_failed', []]);
  });

  test('that fails the work three times ends it', async () => {
    const { result, model } = await runtime.run(() => [text('FAIL: never good enough.')], { judge });

    expect([result.reason, asJudge(model).length]).toEqual(['verification_failed', 3]);
  });

  test('is asked again if it gives no verdict, and can pass the work of the last turn', async () => {
    const { result } = await runtime.run(withJudge([], [[text('Hard to say.')], [text('PASS')]]), {
      judge,
      maxTurns: 1,
    });

    expect(result).toMatchObject({ reason: 'completed', turns: 1 });
  });

  test('passes nothing if it cannot be reached, and the model is not sent back for that', async () => {
    const refusals = Array.from({ length: 9 }, () => ({ status: 404, message: 'No such model' }));
    const { result, model } = await runtime.run(withJudge([], refusals), { judge });

    expect(result).toMatchObject({
      reason: 'verification_failed',
      result: expect.stringMatching(/no verdict.*No such model/),
      turns: 1,
    });
    expect(asJudge(model)).toHaveLength(3);
  });

  test('whose stream always breaks is paid for three times in all', async () => {
    const broken = Array.from({ length: 9 }, () => [text('PA'), breakOff('close')]);
    const { result, model } = await runtime.run(withJudge([], broken), { judge });

    expect([result.reason, asJudge(model).length]).toEqual(['verification_failed', 3]);
    expect(result.result).toMatch(/no verdict.*failed 3 times/);
  });

  test('passes nothing if no money is left to ask it', async () => {
    const { result, model } = await runtime.run(withJudge([], [[text('PASS')]]), { judge, maxBudgetUsd: 1e-9 });

    expect(result).toMatchObject({ reason: 'max_budget', result: expect.stringContaining('no verdict') });
    expect(asJudge(model)).toEqual([]);
  });
});
