import { randomUUID } from 'node:crypto';
import { processIn } from '../../support/processes';
import { bash, breakOff, call, rounds, text, wait } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';

const runtime = useRuntime();

const HELD = bash(`touch begun; ${awaitFile('go')}`);

const send = (workflow, words: string) => workflow.signal('message', { text: words });
const inPhase = (workflow, phase: string) => until(phase, async () => (await workflow.query('status')).phase === phase);
const consumed = (events) => events.filter(({ type }) => type === 'message_consumed').map(({ text: said }) => said);
const agentRequests = (model) => model.requests.filter(({ purpose }) => purpose === 'turn');

async function duringCommand(script = rounds([HELD]), scenario = {}) {
  const session = await runtime.start(script, scenario);
  await until('the command', () => session.repo.exists('begun'));
  return { ...session, release: () => session.repo.write('go', '') };
}

describe('a message', () => {
  test('follows the results of the round that it arrived in, in order, with one event however often the call is retried', async () => {
    const script = ({ round, nth }) => (round === 0 ? [HELD] : nth === 1 ? [breakOff('close')] : [text('Done.')]);
    const { workflow, release, result, model, events } = await duringCommand(script);

    await send(workflow, 'First.');
    await send(workflow, 'Second.');
    expect(await workflow.query('status')).toMatchObject({ queuedMessages: 2 });
    release();

    expect(await result()).toMatchObject({ reason: 'completed', turns: 2 });
    expect(model.requests[2].body.messages.at(-1).content).toMatchObject([
      { type: 'tool_result' },
      { text: 'First.' },
      { text: 'Second.' },
    ]);
    expect(consumed(events)).toEqual(['First.', 'Second.']);
  });

  test('that arrives during the last answer is answered', async () => {
    const sent = latch();
    const { workflow, result, model } = await runtime.start(({ shown }) =>
      shown.includes('One more thing.') ? [text('That too.')] : [wait(() => sent.opened), text('Done.')],
    );
    await until('the request', () => model.requests.length > 0);

    await send(workflow, 'One more thing.');
    sent.open();

    expect(await result()).toMatchObject({ result: 'That too.', transitions: { user_message: 1, completed: 1 } });
  });

  test('that arrives while the session closes opens it again', async () => {
    const lingering = `trap 'touch closing; ${awaitFile('go')}; exit' TERM; touch begun; sleep 600 & wait`;
    const script = ({ shown, round }) =>
      round === 0
        ? [bash(lingering, { run_in_background: true }), bash(awaitFile('begun'))]
        : [text(shown.includes('Wait!') ? 'Still here.' : 'Done.')];
    const { workflow, repo, result } = await runtime.start(script);
    await until('the closing', () => repo.exists('closing'));

    await send(workflow, 'Wait!');
    repo.write('go', '');

    expect(await result()).toMatchObject({ result: 'Still here.', transitions: { user_message: 1, completed: 1 } });
  });

  test('that comes after the last allowed turn is not called consumed, and is seen on a resume', async () => {
    const { id, repo, workflow, release, result, events } = await duringCommand(rounds([HELD]), { maxTurns: 1 });

    await send(workflow, 'Too late.');
    release();

    expect(await result()).toMatchObject({ reason: 'max_turns', unansweredMessages: 1 });
    const { model } = await runtime.run(rounds(), { repo, resume: id, prompt: undefined });
    expect(model.requests[0].shown.match(/Too late/g)).toHaveLength(1);
    expect(consumed(events)).toEqual([]);
  });

  test('gives the model all its tries at the check again, even if it came during a pause', async () => {
    const script = ({ round, nth }) => (round === 0 && nth === 2 ? [HELD] : [text('Done.')]);
    const { workflow, release, result } = await duringCommand(script, { verify: 'false', verifyAttempts: 2 });
    await workflow.signal('pause');
    release();
    await inPhase(workflow, 'paused');

    await send(workflow, 'Here is a hint.');
    await workflow.signal('resume');

    expect((await result()).transitions).toMatchObject({ final_check: 3, verification_failed: 1 });
  });

  test('is carried across continue-as-new in the middle of a task, with the pause, the limits and the counts', async () => {
    const script = ({ round }) => [round === 0 ? HELD : bash(`echo ${round}`)];
    const { workflow, release, result, model } = await duringCommand(script, { maxTurns: 2 });
    const { runId } = await workflow.describe();
    const sent: string[] = [];
    const sendNext = () => send(workflow, sent[sent.push(`M${sent.length}.`) - 1]);
    await workflow.signal('pause');
    while ((await workflow.describe()).historyLength < 1500) {
      await Promise.all([sendNext(), ...Array.from({ length: 50 }, () => workflow.signal('pause'))]);
    }

    release();
    await until('the next run', async () => (await sendNext(), (await workflow.describe()).runId !== runId));
    await inPhase(workflow, 'paused');
    await workflow.signal('resume');

    expect(await result()).toMatchObject({ reason: 'max_turns', turns: 2, usage: model.billed });
    expect(model.requests[1].shown.match(/M\d+\./g)).toEqual(sent);
  });
});

test('signals that are sent before any worker runs keep their order, across the move off the shared queue', async () => {
  const { rig } = runtime;
  rig.model.play(rounds());
  await rig.worker.kill();
  const workflow = await rig.temporal.workflow.start('agentSession', {
    workflowId: randomUUID(),
    taskQueue: 'longhaul',
    args: [{ prompt: 'Do the work.', cwd: scratch().dir }],
  });
  afterTest(() => workflow.terminate().catch(() => undefined));
  await send(workflow, 'Sent early.');
  for (const name of ['pause', 'resume', 'pause']) await workflow.signal(name);

  await rig.startWorker();
  await until('a pause or the end', async () => /paused|closed/.test((await workflow.query('status')).phase));

  expect(rig.model.requests).toEqual([]);
  expect((await workflow.describe()).taskQueue).toMatch(/^longhaul-host-/);
  await workflow.signal('resume');
  await workflow.result();
  expect(rig.model.requests[0].shown).toMatch(/Do the work.*Sent early/);
});

describe('an interrupt', () => {
  test('leaves each call with one result, in order, and the session waiting for a message', async () => {
    const sleep = bash('echo $$ > pid; echo so far; touch begun; sleep 600');
    const script = rounds([call('Read', { file_path: 'a' }), sleep, call('Write', { file_path: 'b', content: '' })]);
    const { workflow, repo, result, model } = await duringCommand(script, { files: { a: 'REAL' } });

    await workflow.signal('interrupt');
    await inPhase(workflow, 'interrupted');
    expect([await processIn(repo.dir, repo.read('pid')), model.requests.length]).toEqual([undefined, 1]);
    await send(workflow, 'go on');

    expect((await result()).reason).toBe('completed');
    expect(model.requests[1].body.messages.at(-1).content).toMatchObject([
      { content: expect.stringContaining('REAL') },
      { content: expect.stringMatching(/^so far\n.*the user stopped it/), is_error: true },
      { content: expect.stringContaining('It changed nothing'), is_error: true },
      { text: 'go on' },
    ]);
    expect(repo.exists('b')).toBe(false);
  });

  test('does not wait if a message is already queued', async () => {
    const { workflow, result, model } = await duringCommand();

    await send(workflow, 'Not that.');
    await workflow.signal('interrupt');

    expect((await result()).reason).toBe('completed');
    expect(model.requests[1].shown).toMatch(/the user stopped it.*Not that/);
  });

  test('during an answer retracts its text, runs none of its calls, and counts its cost', async () => {
    const { workflow, repo, result, model, events } = await runtime.start(({ nth }) =>
      nth === 1 ? [bash('touch made'), text('Half a thought'), breakOff('pings')] : [text('Done.')],
    );
    const { attempt } = await until('the stream', () => events.find(({ type }) => type === 'text'));

    await workflow.signal('interrupt');
    await inPhase(workflow, 'interrupted');
    expect((await workflow.query('status')).costUsd).toBeGreaterThan(0);
    await workflow.signal('resume');

    expect(await result()).toMatchObject({ turns: 1, transitions: { interrupted: 1, completed: 1 } });
    expect(model.requests[1].shown).toContain('The user interrupted you');
    expect([model.requests[1].shown.includes('Half a thought'), repo.exists('made')]).toEqual([false, false]);
    expect(events).toContainEqual({ type: 'tombstone', attempt });
  });
});

describe('a pause', () => {
  test('lets the round finish, outlasts a message and an interrupt, and ends with resume', async () => {
    const { workflow, release, result, model } = await duringCommand();

    await workflow.signal('pause');
    release();
    await inPhase(workflow, 'paused');
    await workflow.signal('interrupt');
    await send(workflow, 'For later.');

    expect(await workflow.query('status')).toMatchObject({ phase: 'paused', queuedMessages: 1 });
    await workflow.signal('resume');
    expect((await result()).reason).toBe('completed');
    expect(model.resultOf(0).isError).toBe(false);
  });

  test('shows in the status of a session that was interrupted first, and does not hold up a cancellation', async () => {
    const { workflow, result } = await duringCommand();
    await workflow.signal('interrupt');
    await inPhase(workflow, 'interrupted');

    await workflow.signal('pause');

    expect(await workflow.query('status')).toMatchObject({ phase: 'paused' });
    await workflow.cancel();
    expect((await result()).reason).toBe('cancelled');
  });

  test('before the final check is not ended by a request to compact', async () => {
    const paused = latch();
    const { workflow, result, model } = await runtime.start(() => [wait(() => paused.opened), text('Done.')], {
      verify: 'true',
    });
    await until('the request', () => agentRequests(model).length > 0);
    await workflow.signal('pause');
    paused.open();
    await inPhase(workflow, 'paused');

    await workflow.signal('compact');

    expect(await workflow.query('status')).toMatchObject({ phase: 'paused' });
    await workflow.signal('resume');
    expect(await result()).toMatchObject({ reason: 'completed', result: 'Done.' });
  });
});

test('malformed and unknown signals change nothing, and the status says what was wrong', async () => {
  const { workflow, release, result } = await duringCommand();

  await workflow.signal('message', 'bare text');
  await workflow.signal('message', { text: ' ' });
  await workflow.signal('setLimits', { maxBudgetUsd: 1e-9, deadline: 'soon' });
  await workflow.signal('compact', { from: -1 });
  await workflow.signal('mesage', { text: 'Misspelt.' });

  expect((await workflow.query('status')).refusedSignals).toEqual(
    [
      /^message: .*object/,
      /^message: text: is empty/,
      /^setLimits: deadline/,
      /^compact: from/,
      /^mesage: .*no such/,
    ].map((why) => expect.stringMatching(why)),
  );
  release();
  expect((await result()).transitions).toEqual({ next_turn: 1, completed: 1 });
});
