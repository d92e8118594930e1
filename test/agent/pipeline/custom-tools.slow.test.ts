import fs from 'node:fs';
import path from 'node:path';
import { Program } from '../../support/rig/program';
import { call, rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { afterTest, scratch } from '../../support/scratch';
import { answers, ATTENDED, decide, hooked, waiting } from './support';

const runtime = useRuntime();

beforeAll(() => runtime.rig.worker.kill());

/** Keeps a worker with custom tools running until the test ends, and returns the folder that they act on. */
function customWorker() {
  const remote = scratch();
  const options = { cwd: remote.dir, env: { ...runtime.rig.env, REMOTE: remote.dir } };
  let worker: Program;
  let isWanted = true;
  void (async () => {
    do {
      worker = new Program(process.execPath, [path.join(__dirname, 'custom-worker.cjs')], options);
      await worker.ended;
    } while (isWanted && worker.child.signalCode === 'SIGKILL');
  })();
  afterTest(() => {
    isWanted = false;
    return worker.kill();
  });
  return remote;
}

test('after a crash, a call runs again only if its tool is idempotent or finds that it was not done', async () => {
  const remote = customWorker();
  const calls = [
    call('Plain', { id: 'plain', crash: 'after' }),
    call('Idempotent', { id: 'safe', crash: 'after' }),
    call('Checked', { id: 'done', crash: 'after' }),
    call('Checked', { id: 'lost', crash: 'before' }),
  ];

  const { model } = await runtime.run(rounds(calls), { allowedTools: ['Plain', 'Idempotent', 'Checked'] });

  expect(remote.lines('ledger')).toEqual(['sent plain', 'sent safe', 'sent safe', 'sent done', 'sent lost']);
  expect(calls.map((_, position) => model.resultOf(0, position).text)).toEqual([
    expect.stringContaining('Outcome unknown'),
    'Sent safe.',
    'Found done.',
    'Sent lost.',
  ]);
});

test('a custom tool asks with its dry run or its questions, and its conditions are tested after the wait', async () => {
  const remote = customWorker();
  const script = rounds(
    [call('Guarded', { id: 'a' })],
    [call('Guarded', { id: 'flawed' })],
    [call('Asking', { id: 'b' })],
  );
  const session = await runtime.start(script, ATTENDED);

  const [first] = await waiting(session);
  remote.write('frozen', '');
  await decide(session, first, 'allow');
  const [second] = await waiting(session, 1, [first]);
  fs.rmSync(remote.path('frozen'));
  await decide(session, second, 'allow');
  const [third] = await waiting(session, 1, [second]);
  await decide(session, third, 'allow', { answers: { 'Sure?': 'yes' } });
  await session.result();

  expect(first.detail).toBe('Would send a.');
  expect(remote.lines('ledger')).toEqual(['sent flawed']);
  expect([0, 1, 2].map((round) => session.model.resultOf(round))).toEqual([
    { text: 'Not run: The system is frozen.', isError: true },
    { text: 'Sent flawed.\nIt ran, but: it bounced.', isError: true },
    { text: '{"Sure?":"yes"}', isError: false },
  ]);
});

test('a rewind offers compensations, and runs them only when told: newest first, as they were called, once', async () => {
  const remote = customWorker();
  const script = rounds(...['kept', 'a', 'stuck', 'draft'].map((id) => [call('Guarded', { id })]));
  const { id } = await runtime.run(script, {
    allowedTools: ['Guarded'],
    ...hooked({ PreToolUse: `! grep -q draft || ${answers('PreToolUse', { updatedInput: { id: 'b' } })}` }),
  });
  const rewind = (...flags: string[]) => runtime.rig.longhaul(['rewind', id, '--yes', ...flags]).ended;
  const recalled = () => remote.lines('ledger').slice(4);

  expect((await rewind('--to', '1')).stderr).toMatch(/Recall b.*Recall stuck.*Recall a.*were not run/s);
  expect(recalled()).toEqual([]);

  for (let time = 0; time < 2; time += 1) {
    await rewind('--undo');
    const { code, stderr } = await rewind('--to', '1', '--compensate');
    expect([code, stderr]).toEqual([1, expect.stringContaining('Recall stuck: It failed: Too late.')]);
    expect(recalled()).toEqual(['recalled b', 'recalled a']);
  }
});
