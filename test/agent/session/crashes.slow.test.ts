import fs from 'node:fs';
import path from 'node:path';
import { identify } from '../../../src/platform/processes/process-table';
import { processIn } from '../../support/processes';
import { bash, breakOff, call, rounds, text, thinking, wait } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';

const runtime = useRuntime();

const WORK = bash(
  `echo $$ > shell; echo begun >> ledger; echo FIRST; ${awaitFile('go')}; echo ended >> ledger; echo LAST`,
);

async function duringWork() {
  const session = await runtime.start(rounds([WORK]));
  await until('the command', () => session.repo.lines('ledger').length > 0);
  return session;
}

/** What the model got, and what really happened, once the session has ended. */
async function outcomeOf(session: Awaited<ReturnType<typeof runtime.start>>, round = 0) {
  const { reason } = await session.result();
  return { reason, ledger: session.repo.lines('ledger'), ...session.model.resultOf(round) };
}
const RAN_ONCE = { reason: 'completed', ledger: ['begun', 'ended'], text: 'FIRST\nLAST', isError: false };

const supervisorOf = (session) =>
  JSON.parse(fs.readFileSync(session.records('journal', /^toolu.*claim/)[0], 'utf8')).value.supervisor.pid;

function pause(pid: number) {
  const resume = async () => (await identify(pid)) && process.kill(pid, 'SIGCONT');
  process.kill(pid, 'SIGSTOP');
  afterTest(resume);
  return resume;
}

describe('a command runs once, and the model gets its output, when the worker is killed', () => {
  test('before the claim, even though the old supervisor still has the job', async () => {
    const paused = latch();
    const session = await runtime.start(rounds([bash('touch warm')], [wait(() => paused.opened), WORK]), {
      files: { go: '' },
    });
    await until('the second request', () => session.model.requests.length === 2);
    const oldSupervisor = supervisorOf(session);
    const resume = pause(oldSupervisor);
    paused.open();
    await until('the call', () => session.events.filter(({ type }) => type === 'tool_start').length === 2);
    expect(session.records('journal', /^toolu.*claim/)).toHaveLength(1);

    await runtime.rig.replaceWorker();
    await session.result();
    await resume();
    await until('the old supervisor to exit', async () => !(await identify(oldSupervisor)));

    expect(await outcomeOf(session, 1)).toEqual(RAN_ONCE);
  });

  test('just after the claim', async () => {
    const { worker } = runtime.rig;
    const session = await runtime.start(
      rounds([bash(`kill -9 ${worker.child.pid}; ${JSON.parse(WORK.json).command}`)]),
      { files: { go: '' }, sandbox: false },
    );
    await worker.ended;
    await runtime.rig.startWorker();

    expect(await outcomeOf(session)).toEqual(RAN_ONCE);
  });

  test('during the command, which is still running when the retry attaches', async () => {
    const session = await duringWork();

    await runtime.rig.replaceWorker();
    await until('the retry', () => session.events.filter(({ type }) => type === 'tool_start').length === 2);
    session.repo.write('go', '');

    expect(await outcomeOf(session)).toEqual(RAN_ONCE);
  });

  test('after the command has exited, before its result is stored', async () => {
    const session = await duringWork();
    pause(runtime.rig.worker.child.pid);
    session.repo.write('go', '');
    await until('the exit', () => session.records('journal', /exit/).length > 0);

    await runtime.rig.replaceWorker();

    expect(await outcomeOf(session)).toEqual(RAN_ONCE);
  });
});

test('a result that was stored but never reached the server is delivered, when both worker and server are killed', async () => {
  const session = await duringWork();
  await runtime.rig.server.kill();
  session.repo.write('go', '');
  await until('the result', () => session.events.some(({ type }) => type === 'tool_end'));

  await runtime.rig.worker.kill();
  await runtime.rig.startServer();
  await runtime.rig.startWorker();

  expect(await outcomeOf(session)).toEqual(RAN_ONCE);
});

test('an answer that was stored but never reached the server is not bought again', async () => {
  const serverIsDown = latch();
  const session = await runtime.start(rounds([wait(() => serverIsDown.opened), WORK]), { files: { go: '' } });
  await until('the request', () => session.model.requests.length > 0);
  await runtime.rig.server.kill();
  serverIsDown.open();
  await until('the answer', () => session.records('transcript').length === 2);
  expect(session.repo.exists('ledger')).toBe(false);

  await runtime.rig.worker.kill();
  await runtime.rig.startServer();
  await runtime.rig.startWorker();

  expect(await outcomeOf(session)).toEqual(RAN_ONCE);
  expect(session.model.requests.map(({ round }) => round)).toEqual([0, 1]);
});

test('a request that died with its worker is still counted', async () => {
  const session = await runtime.start(({ nth }) => (nth === 1 ? [breakOff('silence')] : [text('Done.')]));
  await until('the note of the attempt', () => session.records('attempts').length > 0);

  await runtime.rig.replaceWorker();

  const { output_tokens: _, ...input } = session.model.billed;
  expect((await session.result()).usage).toMatchObject({
    ...input,
    cache_read_input_tokens: session.model.requests[0].tokens,
  });
});

test('a worker that stalls, and wakes after another has taken over, disturbs nothing', async () => {
  const session = await duringWork();
  const stalled = runtime.rig.worker;
  const resume = pause(stalled.child.pid);
  await runtime.rig.startWorker();
  await until('the retry', () => session.events.filter(({ type }) => type === 'tool_start').length === 2);

  await resume();
  stalled.child.kill('SIGTERM');
  await stalled.ended;
  session.repo.write('go', '');

  expect(await outcomeOf(session)).toEqual(RAN_ONCE);
});

test('when the supervisor is killed too, the outcome is unknown, and the command is neither left nor run again', async () => {
  const session = await duringWork();

  await runtime.rig.worker.kill();
  process.kill(supervisorOf(session), 'SIGKILL');
  await runtime.rig.startWorker();

  const text = expect.stringContaining('Outcome unknown');
  expect(await outcomeOf(session)).toEqual({ reason: 'completed', ledger: ['begun'], text, isError: true });
  expect(await processIn(session.repo.dir, session.repo.read('shell'))).toBeUndefined();
});

test('a worker whose supervisor is killed starts another', async () => {
  const { model } = await runtime.run(rounds([bash('kill -9 $PPID; sleep 600')], [bash('echo again')]), {
    sandbox: false,
  });

  expect(model.resultOf(0).text).toContain('Outcome unknown');
  expect(model.resultOf(1).text).toBe('again');
});

test('a new worker knows which files were read and where the last command went', async () => {
  const replaced = latch();
  const edit = call('Edit', { file_path: 'a.txt', old_string: 'old', new_string: 'new' });
  const script = rounds(
    [call('Read', { file_path: 'sub/a.txt' }), bash('cd sub')],
    [wait(() => replaced.opened), edit],
  );
  const session = await runtime.start(script, { files: { 'sub/a.txt': 'old' } });
  await until('the second request', () => session.model.requests.length === 2);

  await runtime.rig.replaceWorker();
  replaced.open();
  await session.result();

  expect(session.repo.read('sub/a.txt')).toBe('new');
});

const saying = (words: string) => () => [text(words)];

/** Gives nothing but what it is given, so that the rest has to come from the earlier run. */
function resume({ id, repo }, script, scenario = {}) {
  return runtime.run(script, {
    repo,
    resume: id,
    prompt: undefined,
    cwd: undefined,
    allowedTools: undefined,
    ...scenario,
  });
}

test('a closed session goes on with its conversation, options and folder, and without its limits', async () => {
  const look = [thinking('Signed.'), call('Read', { file_path: 'sub/a.txt' }), bash('cd sub')];
  const edit = [call('Edit', { file_path: 'a.txt', old_string: 'OLD', new_string: 'NEW' })];
  const first = await runtime.run(rounds(look), {
    files: { 'sub/a.txt': 'OLD' },
    maxTurns: 1,
    model: 'claude-sonnet-5-6',
  });

  const { id, result, model } = await resume(first, rounds(look, edit), { prompt: 'Now finish.', cwd: scratch().dir });

  expect(model.requests[0].shown).toMatch(/Do the work.*OLD.*has now been resumed.*Now finish/);
  expect(model.requests[0].body.model).toBe('claude-sonnet-5-6');
  expect([id, first.repo.read('sub/a.txt')]).toEqual([first.id, 'NEW']);
  expect(result).toMatchObject({ reason: 'completed', turns: 2, usage: model.billed });
});

test('a session that was terminated mid-round has its commands ended, and none is run again', async () => {
  const round = [
    bash('echo $$ > task; sleep 600', { run_in_background: true }),
    bash('echo x >> ledger; echo KEPT'),
    bash('echo $$ > shell; sleep 600'),
    bash('touch later'),
  ];
  const first = await runtime.start(rounds(round));
  const { repo } = first;
  await until('the commands', () => repo.lines('shell').length > 0 && repo.lines('task').length > 0);
  await first.workflow.terminate();
  const stillRunning = [];

  const { result, model } = await resume(first, async () => {
    stillRunning.push(...(await Promise.all(['task', 'shell'].map((name) => processIn(repo.dir, repo.read(name))))));
    return [text('Done.')];
  });

  expect([result.reason, stillRunning]).toEqual(['completed', [undefined, undefined]]);
  expect([1, 2, 3].map((position) => model.resultOf(0, position).text)).toEqual([
    'KEPT',
    expect.stringContaining('may have done part of its work'),
    expect.stringContaining('It changed nothing'),
  ]);
  expect([repo.lines('ledger'), repo.exists('later')]).toEqual([['x'], false]);
});

test('a session that Temporal has forgotten is resumed from the store', async () => {
  const first = await runtime.run(saying('Remember me.'));
  const { rig } = runtime;
  await Promise.all([rig.worker.kill(), rig.server.kill()]);
  for (const ending of ['', '-wal', '-shm']) fs.rmSync(path.join(rig.dir, `temporal.db${ending}`), { force: true });
  await rig.startServer();
  await rig.startWorker();
  await expect(first.workflow.describe()).rejects.toThrow('not found');

  const { result, model } = await resume(first, saying('I do.'));

  expect(model.requests[0].shown).toContain('Remember me.');
  expect(result.result).toBe('I do.');
});

test('under a new id, a resume is a branch that can read the stored outputs and leaves the original as it was', async () => {
  const original = await runtime.run(rounds([bash('seq 20000')]));
  const [file] = /\/\S+\.txt/.exec(original.model.resultOf(0).text);

  const read = call('Read', { file_path: file, offset: 12_345, limit: 1 });
  const branch = await resume(original, rounds([], [read]), { sessionId: 'branch', prompt: 'ASIDE', allowedTools: [] });
  const fromBranch = branch.model.resultOf(1);
  const { model } = await resume(original, saying('Back.'));

  expect(model.requests[0].shown).not.toContain('ASIDE');
  expect(fromBranch).toEqual({ text: expect.stringContaining('12345'), isError: false });
});

test('protected files are still compared with the first start, until other patterns are given', async () => {
  const checks = { protect: ['*.test.js'], verify: 'true', verifyAttempts: 1 };
  const first = await runtime.run(rounds([bash('rm a.test.js')]), {
    files: { 'a.test.js': '' },
    ...checks,
    maxTurns: 1,
  });

  const reasons = [];
  for (const given of [{}, { sessionId: 'guarded-branch' }, checks, { protect: ['*.js'] }]) {
    reasons.push((await resume(first, saying('Done.'), { verifyAttempts: 1, ...given })).result.reason);
  }

  expect(reasons).toEqual(['verification_failed', 'verification_failed', 'verification_failed', 'completed']);
});

test('a session that fails to open leaves no copy of its environment', async () => {
  const folder = `${runtime.rig.home}/environments`;
  const session = await runtime.start(rounds(), { cwd: '/no/such/folder' });
  const [{ environmentId }] = (
    await session.workflow.fetchHistory()
  ).events[0].workflowExecutionStartedEventAttributes.input.payloads.map(({ data }) =>
    JSON.parse(Buffer.from(data).toString()),
  );

  await expect(session.result()).rejects.toThrow('is not a folder');
  expect(environmentId).toHaveLength(36);
  expect(fs.readdirSync(folder)).not.toContain(`${environmentId}.json`);
});

test('a session that is unknown or still running cannot be resumed', async () => {
  const running = await runtime.start(rounds([bash('sleep 600')]));
  await running.workflow.signal('interrupt');

  await expect(resume(running, rounds())).rejects.toThrow('is still running');
  await expect(resume({ ...running, id: 'nobody' }, rounds())).rejects.toThrow('there is no session nobody');
  await running.workflow.cancel();
  await running.result();
});
