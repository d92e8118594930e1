import { execFileSync } from 'node:child_process';
import { noticesOf } from '../../agent/governance/support';
import { agent, cast, requestsOf, ROOT } from '../../agent/subagents/cast';
import { rounds, wait } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { localMock, search, serving, use } from './support';

const runtime = useRuntime();

const LOAD = [search('mock', { max_results: 20 })];

test('a call that is never answered is cancelled at its deadline, and the session goes on', async () => {
  const mock = localMock();

  const { model } = await runtime.run(
    rounds(LOAD, [use('hang')], [use('pid')]),
    serving({ mock: { ...mock.entry, timeout: 1500 } }),
  );

  expect(model.resultOf(1)).toEqual({
    text: expect.stringMatching(/^Outcome unknown[^]*within 1\.5 s/),
    isError: true,
  });
  expect(mock.calls()).toEqual(['hang', 'cancelled', 'pid']);
  expect(mock.pids()).toHaveLength(1);
});

test('a server that has frozen is replaced', async () => {
  const mock = localMock();
  const script = rounds(LOAD, [use('freeze')], [wait(mock.gone), use('pid')]);

  const { model } = await runtime.run(script, serving({ mock: mock.entry }, { callSeconds: 1.5, connectSeconds: 8 }));

  expect(model.resultOf(2).text).toBe(`PID ${mock.pids()[1]}`);
});

test('the first request does not wait for a server that never initialises', async () => {
  const mock = localMock({ MOCK_MUTE: '1' });
  const script = rounds([wait(() => until('the server', () => mock.pids().length))]);

  const { model } = await runtime.run(script, serving({ mock: mock.entry }, { connectSeconds: 3600 }));

  expect(model.requests[0].shown).toContain('- mock: (not listed yet');
});

test('ToolSearch says why each server is down, and a server that never initialised is ended', async () => {
  const mute = localMock({ MOCK_MUTE: '1' });
  const servers = {
    mute: mute.entry,
    noisy: { command: 'sh', args: ['-c', 'yes noise | head -n 100000 >&2; echo "TOKEN is missing" >&2'] },
    absent: { command: 'no-such-program' },
    indiscreet: { command: 'sh', args: ['-c', 'echo "Bad key $KEY" >&2'], env: { KEY: '${HOME}' } },
  };

  const session = await runtime.run(rounds([search('anything')]), serving(servers, { connectSeconds: 3 }));

  const { text } = session.model.resultOf(0);
  expect(text).toContain('mute could not be started: it did not answer within 3 s');
  expect(text).toMatch(/noisy could not be started[^]*noise\nTOKEN is missing/);
  expect(text).toContain('no-such-program was not found');
  expect(text).toContain('Bad key [redacted HOME]');
  expect(text.length).toBeLessThan(3000);
  expect(noticesOf(session)).toContain('no-such-program was not found');
  await mute.gone();

  const later = await runtime.run(rounds([search('anything')]), {
    ...serving({ absent: servers.absent }),
    repo: session.repo,
  });
  expect(noticesOf(later)).toContain('no-such-program was not found');
});

test('a call during which the server dies is not repeated, and the next one gets a new server', async () => {
  const mock = localMock();

  const { model } = await runtime.run(rounds(LOAD, [use('crash')], [use('pid')]), serving({ mock: mock.entry }));

  expect(model.resultOf(1).text).toMatch(/^Outcome unknown[^]*it exited[^]*Out of luck/);
  expect(model.resultOf(2).text).toBe(`PID ${mock.pids()[1]}`);
  expect(mock.calls()).toEqual(['crash', 'pid']);
});

test('an interrupt cancels the call at the server', async () => {
  const mock = localMock();
  const session = await runtime.start(rounds(LOAD, [use('hang')]), serving({ mock: mock.entry }));
  await until('the call', () => mock.calls().length);

  await session.workflow.cancel();

  await until('the cancellation', () => mock.calls().length > 1);
  expect(mock.calls()).toEqual(['hang', 'cancelled']);
});

test('an idle server is ended with all that it started, and the model notices nothing', async () => {
  const mock = localMock({ MOCK_STUBBORN: '1' });
  const script = rounds(
    LOAD,
    [wait(mock.gone), use('echo', { text: 'a' })],
    [wait(mock.gone), use('echo', { text: 'b' })],
  );

  const { model } = await runtime.run(script, serving({ mock: mock.entry }, { idleSeconds: 0.3 }));

  expect(model.resultOf(2).text).toBe('ECHO b');
  expect(model.requests.at(-1).shown.match(/- mock: change/g)).toHaveLength(1);
  await mock.gone();
});

function children(count: number, more: object = {}) {
  const names = Array.from({ length: count }, (_, n) => `child ${n}`);
  const child = rounds([search('select:mcp__mock__pid')], [use('pid')]);
  const root = rounds(
    LOAD,
    names.map((name) => agent(name, more)),
  );
  return cast({ [ROOT]: root, ...Object.fromEntries(names.map((name) => [name, child])) });
}

test('twenty children in one folder share one server', async () => {
  const mock = localMock();

  await runtime.run(children(20), serving({ mock: mock.entry }));

  expect(mock.calls()).toHaveLength(20);
  expect(mock.pids()).toHaveLength(1);
});

test('children in worktrees leave no server of theirs behind', async () => {
  const mock = localMock();
  const repo = scratch({ 'a.txt': 'a' });
  const commit = 'git init -q && git add . && git -c user.name=T -c user.email=t@example.com commit -qm Start';
  execFileSync('sh', ['-c', commit], { cwd: repo.dir, env: runtime.rig.env });
  const scenario = { ...serving({ mock: mock.entry }, { idleSeconds: 3600 }), repo };

  const { model } = await runtime.run(children(3, { isolation: 'worktree' }), scenario);

  expect(requestsOf(model, 'child 2')[0].shown).toContain('- mock: change');
  expect(mock.calls()).toHaveLength(3);
  expect(mock.pids()).toHaveLength(4);
  expect(await mock.alive()).toHaveLength(1);
});

test.each(['SIGKILL', 'SIGTERM'] as const)(
  '%s to a worker ends its servers, and their call is not repeated',
  async (signal) => {
    const mock = localMock({ MOCK_STUBBORN: '1' });
    const script = rounds(LOAD, [use('hang')], [use('echo', { text: 'after' })]);
    const { model, result } = await runtime.start(script, serving({ mock: mock.entry }));
    await until('the call', () => mock.calls().length);

    runtime.rig.worker.child.kill(signal);
    await runtime.rig.worker.ended;
    await mock.gone();
    await runtime.rig.startWorker();
    await result();

    expect(model.resultOf(1).text).toMatch(/^Outcome unknown/);
    expect(model.resultOf(2).text).toBe('ECHO after');
    expect(mock.calls().filter((name) => name === 'hang')).toHaveLength(1);
  },
);
