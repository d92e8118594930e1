import fs from 'node:fs';
import path from 'node:path';
import { processIn } from '../../support/processes';
import { bash, call, rounds, text, thinking } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';

const runtime = useRuntime();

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
