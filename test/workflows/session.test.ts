import { ApplicationFailure } from '@temporalio/common';
import { SHARED_TASK_QUEUE } from '../../src/core/session-api';
import { NO_SPEND } from '../../src/core/spend';
import { latch } from '../support/runtime';
import { until } from '../support/scratch';
import { TEST_QUEUE } from '../support/workflows';
import { answers, calling, finish, held, never, reportOf, spending, useFakeSessions } from './fake-sessions';

const { workflows, start } = useFakeSessions();

/** A session that is in its first request until the test releases it. */
async function duringAnswer(model = answers(calling(['read'])), scenario = {}) {
  const first = held(model);
  const session = await start(first, scenario);
  await session.untilCalled('callModel');
  return { ...session, release: first.release };
}

test.each([
  [{ promt: 'Typo.', cwd: '/' }, /"promt".*prompt: is missing/],
  [{ prompt: 'x', cwd: 'relative' }, /cwd: must be an absolute path/],
  [{ prompt: 'x', cwd: '/', maxTurns: 0 }, /maxTurns/],
  ['just text', /The input is not a JSON object.*"prompt"/],
  [undefined, /The input is empty.*"prompt"/],
])('the input %j fails the workflow and names the field', async (input, cause) => {
  await workflows.serve({});

  const workflow = await workflows.start('agentSession', [input]);

  await expect(workflow.result()).rejects.toMatchObject({ cause: { message: expect.stringMatching(cause) } });
});

test('the status tells the phase, the turn and the cost, with that of the answer whose calls are running', async () => {
  const session = await start(answers(calling(['read'], 1), calling(['endless'], 2)));
  await session.untilCalled('runTool', 2);

  expect(await session.status()).toMatchObject({
    phase: 'tools',
    turn: 1,
    costUsd: 3,
    recentTransitions: ['next_turn'],
    pendingApprovals: [],
  });
});

describe('a message', () => {
  test('that arrives during the last answer is answered', async () => {
    const { send, release, result, steps } = await duringAnswer(answers());

    await send('One more thing.');
    release();

    expect((await result()).transitions).toEqual({ user_message: 1, completed: 1 });
    expect(steps().map(({ messages }) => messages)).toEqual([[], ['One more thing.']]);
  });

  test('gives the model all its tries at the check again, even if it came during a pause', async () => {
    const second = held(() => calling(['read']));
    const objection = { by: 'check', why: 'It fails.' } as const;
    const session = await start((nth, step) => (nth === 1 ? second(nth, step) : finish({ needsCheck: true })), {
      verifyAttempts: 2,
      fakes: { checkWork: async () => ({ kind: 'checked', head: 'head', spend: NO_SPEND, objection }) },
    });
    await session.untilCalled('callModel', 2);
    await session.signal('pause');
    second.release();
    await session.untilPhase('paused');

    await session.send('Here is a hint.');
    await session.signal('resume');

    expect((await session.result()).transitions).toMatchObject({ final_check: 3, verification_failed: 1 });
  });

  test('is carried across continue-as-new, with the pause, the limits and the counts', async () => {
    const session = await duringAnswer(spending(1), { maxTurns: 2 });
    const sent: string[] = [];
    const sendNext = () => session.send(sent[sent.push(`M${sent.length}.`) - 1]);
    await sendNext();
    await session.signal('pause');
    await session.lengthenHistory();

    session.release();
    await until('the next run', () => sendNext().then(session.hasContinuedAsNew));
    await session.untilPhase('paused');
    await session.signal('resume');

    expect(await session.result()).toMatchObject({ reason: 'max_turns', turns: 2, costUsd: 2 });
    expect(session.steps()[1].messages).toEqual(sent);
    expect(session.argsOf('openSession')).toHaveLength(1);
  });
});

test('signals that are sent before any worker runs keep their order, across the move off the shared queue', async () => {
  const session = await start(answers(), { taskQueue: SHARED_TASK_QUEUE });
  await session.send('Sent early.');
  for (const name of ['pause', 'resume', 'pause']) await session.signal(name);

  const offer = async () => ({ queue: TEST_QUEUE, hasWorkspace: true, isBest: true });
  await workflows.serve({ offer }, SHARED_TASK_QUEUE);
  await session.untilPhase('paused');

  expect([session.steps(), (await session.handle.describe()).taskQueue]).toEqual([[], TEST_QUEUE]);
  await session.signal('resume');
  await session.result();
  expect(session.steps()[0].messages).toEqual(['Sent early.']);
});

describe('the first run of a session that starts on the shared queue', () => {
  const offer = async () => ({ queue: TEST_QUEUE, hasWorkspace: true, isBest: true });

  test('says that the session has begun and where it goes on, and shows no internal state', async () => {
    await workflows.serve({ offer }, SHARED_TASK_QUEUE);
    const { handle, result } = await start(answers(), { taskQueue: SHARED_TASK_QUEUE });
    await result();

    const { firstRunId } = (await handle.describe()).raw.workflowExecutionInfo;
    const first = workflows.client.workflow.getHandle(handle.workflowId, firstRunId);
    const { payloads } = (await first.fetchHistory()).events.at(-1).workflowExecutionContinuedAsNewEventAttributes
      .input;
    expect(payloads.map(({ data }) => JSON.parse(Buffer.from(data).toString()))).toEqual([
      { note: expect.stringContaining('has begun'), input: expect.objectContaining({ prompt: expect.any(String) }) },
    ]);
    expect((await first.query('__temporal_workflow_metadata')).currentDetails).toContain('/workflows/{workflowId})');
  });

  test('fails with the cause, if its host refuses the input', async () => {
    await workflows.serve({ offer }, SHARED_TASK_QUEUE);
    await workflows.serve({ openSession: () => Promise.reject(ApplicationFailure.nonRetryable('No such folder.')) });

    const handle = await workflows.start('agentSession', [{ prompt: 'Go.', cwd: '/gone' }], {
      taskQueue: SHARED_TASK_QUEUE,
    });

    await expect(handle.result()).rejects.toMatchObject({ cause: { message: 'No such folder.' } });
    expect((await handle.describe()).runId).toBe(handle.firstExecutionRunId);
  });
});

test('malformed and unknown signals change nothing, and the status says what was wrong', async () => {
  const { signal, status, release, result } = await duringAnswer(spending(1, 1));

  await signal('message', 'bare text');
  await signal('message', { text: ' ' });
  await signal('setLimits', { maxBudgetUsd: 1e-9, deadline: 'soon' });
  await signal('compact', { from: -1 });
  await signal('mesage', { text: 'Misspelt.' });

  const causes = [/^message: .*object/, /^message: text: is empty/, /^setLimits: deadline/, /^compact: from/];
  expect((await status()).refusedSignals).toEqual(
    [...causes, /^mesage: .*no such/].map((why) => expect.stringMatching(why)),
  );
  release();
  expect((await result()).transitions).toEqual({ next_turn: 1, completed: 1 });
});

test('an interrupt does not wait if a message is already queued', async () => {
  const session = await start(answers(calling(['endless'])));
  await session.untilCalled('runTool');

  await session.send('Not that.');
  await session.signal('interrupt');

  expect((await session.result()).reason).toBe('completed');
  expect(session.argsOf('stopTool')).toMatchObject([[{ toolUseId: 'endless' }, 'user']]);
  expect(session.steps()[1].messages).toEqual(['Not that.']);
});

describe('a pause', () => {
  test('lets the round finish, outlasts a message and an interrupt, and ends with resume', async () => {
    const { signal, send, status, release, untilPhase, result, argsOf } = await duringAnswer();

    await signal('pause');
    release();
    await untilPhase('paused');
    await signal('interrupt');
    await send('For later.');

    expect(await status()).toMatchObject({ phase: 'paused', queuedMessages: 1 });
    await signal('resume');
    expect((await result()).reason).toBe('completed');
    expect([argsOf('runTool').length, argsOf('stopTool')]).toEqual([1, []]);
  });

  test('shows in the status of a session that was interrupted first, and does not hold up a cancellation', async () => {
    const { signal, status, untilPhase, handle, result } = await duringAnswer();
    await signal('interrupt');
    await untilPhase('interrupted');

    await signal('pause');

    expect(await status()).toMatchObject({ phase: 'paused' });
    await handle.cancel();
    expect((await result()).reason).toBe('cancelled');
  });

  test('before the final check is not ended by a request to compact', async () => {
    const { signal, status, release, untilPhase, result } = await duringAnswer(answers(finish({ needsCheck: true })));
    await signal('pause');
    release();
    await untilPhase('paused');

    await signal('compact');

    expect(await status()).toMatchObject({ phase: 'paused' });
    await signal('resume');
    expect(await result()).toMatchObject({ reason: 'completed', result: 'Done.' });
  });
});

describe('a deadline', () => {
  test('that has already passed lets nothing be asked', async () => {
    const { result, steps } = await start(answers(), { deadline: '2020-01-01T00:00Z' });

    expect([(await result()).reason, steps()]).toEqual(['deadline', []]);
  });

  test('that was given at the start ends a silent model call', async () => {
    const { result } = await start(never, { deadline: '500ms' });

    expect(await result()).toMatchObject({ reason: 'deadline', turns: 0 });
  });

  test('ends a pause', async () => {
    const { signal, release, untilPhase, result } = await duringAnswer();
    await signal('pause');
    release();
    await untilPhase('paused');

    await signal('setLimits', { deadline: '50ms' });

    expect((await result()).reason).toBe('deadline');
  });

  test('can be put off, by any length of time', async () => {
    const { signal, release, result, handle } = await duringAnswer(answers(calling(['read'])), { deadline: '1h' });

    await signal('setLimits', { deadline: '9999999d' });
    release();

    expect((await result()).reason).toBe('completed');
    const timers = (await handle.fetchHistory()).events.flatMap((event) => event.timerStartedEventAttributes ?? []);
    expect(timers.at(-1).startToFireTimeout.seconds.toNumber()).toBeGreaterThan(3600);
  });
});

describe('a session that stays open', () => {
  test('is checked each time it finishes, and completes when nobody speaks', async () => {
    const session = await start(() => finish({ needsCheck: true }), { idleTimeout: '1h' });
    await session.untilPhase('idle');
    await session.send('More.');
    await session.untilCalled('checkWork', 2);
    await session.untilPhase('idle');

    await session.signal('setLimits', { idleTimeout: '50ms' });

    expect(await session.result()).toMatchObject({
      reason: 'completed',
      turns: 2,
      transitions: { final_check: 2, awaiting_user: 2, user_message: 1, completed: 1 },
    });
  });

  test.each([
    ['its deadline', ({ signal }) => signal('setLimits', { deadline: '50ms' }), 'completed'],
    ['a shorter timeout', ({ signal }) => signal('setLimits', { idleTimeout: '50ms' }), 'completed'],
    ['a cancellation', ({ handle }) => handle.cancel(), 'cancelled'],
  ])('is ended by %s without another request', async (_, end, reason) => {
    const session = await start(answers(), { idleTimeout: '1h' });
    await session.untilPhase('idle');
    await session.signal('interrupt');

    await end(session);

    expect([(await session.result()).reason, session.steps().length]).toEqual([reason, 1]);
  });

  test('completes if its work took the last turn, and does not wait for a message that it could not answer', async () => {
    const { result } = await start(answers(), { idleTimeout: '1h', maxTurns: 1 });

    expect((await result()).reason).toBe('completed');
  });

  test('counts in each step its calls, interruptions and bare prompts to continue, and none of their words', async () => {
    const calls = ['read', 'endless'].map((toolUseId) => ({ toolUseId, isConcurrencySafe: false }));
    const session = await start(answers(calling(calls)), { idleTimeout: '1h' });
    const steps = () => session.events.filter((event) => event.type === 'step');
    await session.untilCalled('runTool', 2);
    await session.signal('interrupt');
    await session.untilPhase('interrupted');
    await session.send('Continue.');
    await session.untilPhase('idle');
    await session.send('Continue with the parser.');
    await until('the last step', () => steps().length === 4);

    expect(
      steps().map((step) => [step.toolCalls, step.failedCalls, step.interruptions, step.continuePrompts].join()),
    ).toEqual(['2,1,1,0', '0,0,0,1', '0,0,0,0', '0,0,0,0']);
    expect(JSON.stringify(steps())).not.toContain('parser');
  });
});

describe('a round of calls', () => {
  const write = (toolUseId: string, more = {}) => ({ toolUseId, isConcurrencySafe: false, ...more });
  const idsOf = (calls: [{ toolUseId: string }, ...unknown[]][]) => calls.map(([{ toolUseId }]) => toolUseId);

  test('runs reads together and a write alone, and not again what ran during the stream', async () => {
    const running = new Set<string>();
    const seen: string[][] = [];
    const together = latch();
    async function runTool({ toolUseId }) {
      seen.push([...running.add(toolUseId)].toSorted());
      if (running.size === 2) together.open();
      await together.opened;
      running.delete(toolUseId);
      return reportOf();
    }
    const calls = [{ toolUseId: 'early', report: reportOf() }, 'a', 'b', write('write'), 'c'];

    await (await start(answers(calling(calls)), { fakes: { runTool } })).result();

    expect(seen.slice(1)).toEqual([['a', 'b'], ['write'], ['c']]);
  });

  test('stops the calls beside and behind a command that failed', async () => {
    const calls = ['endless', { toolUseId: 'failing', isCommand: true }, write('later')];
    const { result, argsOf } = await start(answers(calling(calls)));

    await result();

    expect(idsOf(argsOf('runTool'))).not.toContain('later');
    expect(argsOf('stopTool')).toMatchObject(['endless', 'later'].map((toolUseId) => [{ toolUseId }, 'sibling_error']));
  });

  test('waits, when it is interrupted, for a call that may not be stopped', async () => {
    const calledOff = latch();
    const fakes = { runTool: () => calledOff.opened.then(() => reportOf()), callOffTool: async () => calledOff.open() };
    const session = await start(answers(calling([write('edit', { onInterrupt: 'wait' }), 'later'])), { fakes });
    await session.untilCalled('runTool');

    await session.signal('interrupt');
    await session.untilPhase('interrupted');

    expect(idsOf(session.argsOf('stopTool'))).toEqual(['later']);
  });
});

describe('a call that needs approval', () => {
  const repliesOf = ({ argsOf }) =>
    Object.fromEntries(argsOf('runTool').flatMap(([call, { reply }]) => (reply ? [[call.toolUseId, reply]] : [])));

  test('runs again with its own answer, which cannot come before the question, or twice', async () => {
    const session = await duringAnswer(answers(calling(['ask a', 'ask b'])));
    await session.signal('decide', { toolUseId: 'ask a', decision: 'allow' });
    session.release();
    await session.untilApprovals(2);

    for (const decision of ['allow', 'deny']) await session.signal('decide', { toolUseId: 'ask b', decision });
    expect(await session.status()).toMatchObject({
      pendingApprovals: [{ toolUseId: 'ask a' }],
      refusedSignals: ['decide: ask a is not waiting', 'decide: ask b is not waiting'],
    });
    await session.signal('decide', { toolUseId: 'ask a', decision: 'deny', reason: 'Not that.' });
    await session.result();

    expect(repliesOf(session)).toEqual({
      'ask a': { decision: 'deny', reason: 'Not that.', why: 'No rule allows it.' },
      'ask b': { decision: 'allow', why: 'No rule allows it.' },
    });
  });

  test.each([
    ['50ms', { 'ask a': expect.objectContaining({ decision: 'timeout' }) }],
    ['0s', {}],
  ])('with a timeout of %s, and nobody to answer, does not hold up the session', async (approvalTimeout, replies) => {
    const session = await start(answers(calling(['ask a'])), { approvalTimeout });

    expect([(await session.result()).reason, repliesOf(session)]).toEqual(['completed', replies]);
  });

  test('stops waiting at an interrupt, and a late approval runs nothing', async () => {
    const session = await start(answers(calling(['ask a'])));
    await session.untilApprovals(1);

    await session.signal('interrupt');
    await session.untilPhase('interrupted');
    await session.signal('decide', { toolUseId: 'ask a', decision: 'allow' });
    await session.signal('resume');
    await session.result();

    expect([repliesOf(session), session.argsOf('stopTool').length]).toEqual([{}, 1]);
  });
});
