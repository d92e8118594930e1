// A snapshot that is slower than the model's answer.
import { execSync } from 'node:child_process';
import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Review } from '../../../src/features/review/review';
import { Commands } from '../../../src/platform/commands/commands';
import { bash, call, rounds, type Script } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { afterTest, until } from '../../support/scratch';
import { ownSupervisor } from '../commands/shell';

const runtime = useRuntime();
const inBin = (name = '') => `${runtime.rig.dir}/slow-git/${name}`;
const replaceWorker = () => runtime.rig.replaceWorker({ PATH: `${inBin()}:${process.env.PATH}` });

beforeAll(async () => {
  const hold = `while [ -e ${inBin('hold')} ]; do : > ${inBin('held')}; sleep 0.1; done`;
  const git = execSync('command -v git', { encoding: 'utf8' }).trim();
  fs.mkdirSync(inBin());
  // It has yet to list the files, so it would see whatever ran too early.
  fs.writeFileSync(inBin('git'), `#!/bin/sh\n${hold}\nexec ${git} "$@"\n`, { mode: 0o755 });
  await replaceWorker();
});

/** Starts a session whose second round comes while the snapshot after its first is held up. */
async function heldUp(second) {
  const session = await start(rounds([bash(`touch first ${inBin('hold')}`)], [second]));
  await until('the snapshot', () => fs.existsSync(inBin('held')));
  await until('the second answer', () => session.events.filter(({ type }) => type === 'answer').length === 2);
  return session;
}

async function start(script: Script) {
  const release = () => fs.rmSync(inBin('hold'), { force: true });
  afterTest(release);
  fs.rmSync(inBin('held'), { force: true });
  const session = await runtime.start(script, { sandbox: false });
  return {
    ...session,
    release,
    reaches: (activity: string) =>
      until(activity, async () =>
        (await session.workflow.describe()).raw.pendingActivities.some(
          ({ activityType, lastHeartbeatTime }) => activityType.name === activity && lastHeartbeatTime,
        ),
      ),
    async changedIn(turn: number) {
      const review = await Review.of(session.id, runtime.rig.env);
      const patch = await text(review.diff({ from: turn - 1, to: turn }));
      return [...patch.matchAll(/^diff --git a\/(\S+)/gm)].map(([, name]) => name);
    },
  };
}

test.each([
  ['a command', bash('touch second'), 'runTool'],
  ['a Write', call('Write', { file_path: 'second', content: '' }), 'callModel'],
])('%s waits for it', async (_, second, waiting) => {
  const session = await heldUp(second);
  await session.reaches(waiting);
  expect(session.repo.exists('second')).toBe(false);

  session.release();
  await session.result();

  expect([await session.changedIn(1), await session.changedIn(2)]).toEqual([['first'], ['second']]);
});

test('if it dies with its worker, the next takes it before the command runs', async () => {
  const session = await heldUp(bash('touch second'));
  await session.reaches('runTool');

  await replaceWorker();
  session.release();
  await session.result();

  expect([await session.changedIn(1), await session.changedIn(2)]).toEqual([['first'], ['second']]);
});

test('if the one after a long answer dies with its worker, what the user changed meanwhile is still theirs', async () => {
  let mayAnswer = false;
  const script = rounds([bash('touch made')]);
  const session = await start((asked) => until('the test', () => mayAnswer).then(() => script(asked)));
  await until('the checkpoint at the start', () => session.records('checkpoints').length === 2);
  session.repo.write('mine', '');
  await sleep(1100);
  fs.writeFileSync(inBin('hold'), '');
  mayAnswer = true;
  await session.reaches('runTool');
  expect(session.repo.exists('made')).toBe(false);

  await replaceWorker();
  session.release();
  await session.result();

  expect(await session.changedIn(1)).toEqual(['made']);
});

test('one that is still under way when another worker begins the command does not take its changes from it', async () => {
  let mayAnswer = false;
  const script = rounds([bash('touch made')]);
  const session = await start((asked) => until('the test', () => mayAnswer).then(() => script(asked)));
  await until('the checkpoint at the start', () => session.records('checkpoints').length === 2);
  await sleep(1100);
  fs.writeFileSync(inBin('hold'), '');
  mayAnswer = true;
  await session.reaches('runTool');

  const [{ activityId }] = (await session.workflow.describe()).raw.pendingActivities;
  await new Commands(session.store, ownSupervisor(), async () => ({ PATH: process.env.PATH })).run(
    activityId,
    { script: 'touch made', cwd: session.repo.dir, timeoutMs: 60_000 },
    { signal: new AbortController().signal, progress: () => undefined },
  );
  session.release();
  await session.result();

  expect(await session.changedIn(1)).toEqual(['made']);
});

test('a command that has begun before its worker dies keeps its changes', async () => {
  const session = await start(rounds([bash(`touch made; until [ -e ${inBin('go')} ]; do sleep 0.05; done`)]));
  await until('the command', () => session.repo.exists('made'));

  await replaceWorker();
  await session.reaches('runTool');
  fs.writeFileSync(inBin('go'), '');
  await session.result();

  expect(await session.changedIn(1)).toEqual(['made']);
});

test.each([false, true])('a command that is cancelled meanwhile never runs (background: %s)', async (isBackground) => {
  const session = await heldUp(bash('touch second', { run_in_background: isBackground }));
  await session.reaches('runTool');

  await session.workflow.cancel();
  await session.reaches('stopTool');
  await until(
    'the end of the wait',
    async () => (await session.workflow.describe()).raw.pendingActivities.length === 1,
  );
  session.release();

  expect((await session.result()).reason).toBe('cancelled');
  expect(session.repo.exists('second')).toBe(false);
  expect(await session.changedIn(1)).toEqual(['first']);
  expect(session.events.filter(({ type }) => type === 'tool_start')).toHaveLength(1);
  expect(session.events.findLast(({ type }) => type === 'tool_end')).toMatchObject({ status: 'interrupted' });
});
