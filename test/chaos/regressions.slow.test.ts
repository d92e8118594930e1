// What chaos runs have found, each made to happen every time.
import { execSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { tsToMs } from '@temporalio/common';
import { SLEEP_INHIBITOR } from '../../src/platform/processes/keep-awake';
import { identify } from '../../src/platform/processes/process-table';
import { project } from '../support/project';
import { bash, breakOff, rounds, text, wait } from '../support/rig/script';
import { latch, useRuntime } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';

// Every worker gets a git that first runs the file `trap`, if a test has written one.
const BIN = path.join(tmpdir(), `longhaul-git-${randomUUID()}`);
const TRAP = path.join(BIN, 'trap');
beforeAll(() => {
  const git = execSync('command -v git', { encoding: 'utf8' }).trim();
  fs.mkdirSync(BIN);
  const script = `#!/bin/sh\nif [ -e ${TRAP} ]; then . ${TRAP}; fi\nexec ${git} "$@"\n`;
  fs.writeFileSync(path.join(BIN, 'git'), script, { mode: 0o755 });
  const inhibitor = `#!/bin/sh\ntouch ${BIN}/awake-for-$PPID; cat; rm -f ${BIN}/awake-for-$PPID\n`;
  fs.writeFileSync(path.join(BIN, SLEEP_INHIBITOR.name), inhibitor, { mode: 0o755 });
});
const runtime = useRuntime({ PATH: `${BIN}:${process.env.PATH}`, LONGHAUL_KEEP_AWAKE: '1' });
const keepsAwake = ({ child }) => fs.existsSync(`${BIN}/awake-for-${child.pid}`);
const pendingIn = async ({ workflow }) => (await workflow.describe()).raw.pendingActivities[0];
afterAll(() => fs.rmSync(BIN, { recursive: true }));

/** Stops the worker, and starts another. Returns what wakes the first, and waits until it has done all that it had begun. */
async function stall() {
  const { worker } = runtime.rig;
  worker.child.kill('SIGSTOP');
  afterTest(() => worker.kill());
  await runtime.rig.startWorker();
  return async () => {
    worker.child.kill('SIGCONT');
    worker.child.kill('SIGTERM');
    await worker.ended;
  };
}

/** Has git run `instead` whenever it is to check files out, or to run `subcommand`, until the file `mended` exists. */
async function withGit(instead: string, subcommand = 'read-tree') {
  const home = await project();
  const flags = scratch();
  const trap = `cd ${flags.dir}; if [ ! -e mended ]; then ${instead}; fi; cd "$OLDPWD"`;
  fs.writeFileSync(TRAP, `case "$*" in *${subcommand}*) ${trap};; esac`);
  afterTest(() => fs.writeFileSync(TRAP, ''));
  const job = { prompt: 'Work.', items: ['one'], cwd: home.dir, branch: 'result', allowedTools: ['Bash'] };
  return { ...home, flags, job };
}

test('an answer is not bought again because the store failed as it ended', async () => {
  const failing = latch();
  const session = await runtime.start(() => [wait(() => failing.opened), text('Done.')]);
  await until('the request', () => session.model.requests.length > 0);
  const records = path.join(session.store.folder, 'transcript');
  fs.renameSync(records, `${records}.away`);
  fs.writeFileSync(records, '');
  failing.open();
  await until('the failure', () => runtime.rig.worker.output.stderr.includes(`store failed at ${records}`));
  fs.rmSync(records);
  fs.renameSync(`${records}.away`, records);

  expect((await session.result()).usage).toEqual(session.model.billed);
  expect(session.model.requests).toHaveLength(1);
});

test('a frozen worker is noticed, and on waking goes on with the answer that is still wanted and drops the other', async () => {
  const { rig } = runtime;
  const joined = latch();
  const script = ({ shown }) =>
    shown.includes('Unwanted') ? [breakOff('silence')] : [text('Half'), wait(() => joined.opened), text('Done.')];
  const unwanted = await runtime.start(script, { prompt: 'Unwanted' });
  const session = await runtime.start(script);
  await until('both requests', () => [session, unwanted].every((one) => one.records('attempts').length > 0));
  await until('the inhibitor', () => keepsAwake(rig.worker));

  rig.worker.child.kill('SIGSTOP');
  await unwanted.workflow.terminate();
  const doctor = await rig.longhaul(['doctor']).ended;
  rig.worker.child.kill('SIGCONT');
  await until('the retry', async () => {
    const { attempt, lastStartedTime: started, lastHeartbeatTime: heard } = await pendingIn(session);
    return attempt > 1 && started && heard && tsToMs(heard) > tsToMs(started);
  });
  await until('the other stream to be dropped', () => unwanted.records('attempts', /ended/).length > 0);
  joined.open();

  expect(await session.result()).toMatchObject({ reason: 'completed' });
  expect(session.model.requests).toHaveLength(2);
  expect(session.events.filter(({ type }) => type === 'tombstone')).toEqual([]);
  expect(doctor).toMatchObject({ code: 1, stdout: expect.stringMatching(/^fail +worker .*is frozen/m) });
});

test('a second worker waits for a stalled one that has a lease, and one that wakes after the close does not wind it back', async () => {
  const stalled = latch();
  const script = rounds([wait(() => stalled.opened), bash('true')]);
  const lapsed = await runtime.start(script, { prompt: 'Lapsed' });
  await until('its request', () => lapsed.records('attempts').length > 0);
  // As if it had run out.
  execSync('rm lease-*', { cwd: path.join(runtime.rig.home, 'workers') });
  const leased = await runtime.start(script, { prompt: 'Leased' });
  await until('its request', () => leased.records('attempts').length > 0);
  const first = runtime.rig.worker;
  const stalling = stall();
  stalled.open();
  const wake = await stalling;
  const second = `${runtime.rig.worker.child.pid}@`;
  await until('the retry', async () => (await pendingIn(leased)).lastWorkerIdentity.startsWith(second));
  await lapsed.result();
  const head = await lapsed.store.latest.get();

  await wake();

  expect(await lapsed.store.latest.get()).toBe(head);
  expect(await leased.result()).toMatchObject({ reason: 'completed' });
  expect(leased.model.requests.filter(({ shown }) => shown.includes('Leased')).map(({ round }) => round)).toEqual([
    0, 1,
  ]);
  await until('the inhibitor to end with its worker', () => !keepsAwake(first));
});

test('a worker that wakes buys no answer for a task that timed out while it was stalled', async () => {
  const session = await runtime.start(({ nth }) => [
    wait(() => (nth === 1 ? latch().opened : sleep(1000))),
    text('Done.'),
  ]);
  await until('the request', () => session.model.requests.length > 0);
  const first = runtime.rig.worker;
  await runtime.rig.startWorker();
  const { child } = runtime.rig.worker;
  child.kill('SIGSTOP');
  await first.kill();
  // Only the stalled worker's open polls can take the second attempt, so there is a third once that has timed out.
  await until('a third attempt', async () => (await session.workflow.describe()).raw.pendingActivities[0].attempt > 2);

  child.kill('SIGCONT');
  await session.result();

  expect(session.model.requests).toHaveLength(2);
});

test('an item does not fail because the disk was full when its worktree was filled', async () => {
  const { job, flags } = await withGit('echo "error: unable to write file a.txt" >&2; exit 128');
  runtime.rig.model.play(rounds([bash('touch made')]));

  const batch = await runtime.rig.client.batch(job);
  await until('the failure', () => runtime.rig.worker.output.stderr.includes('unable to write file'));
  flags.write('mended', '');

  expect((await batch.result()).items).toMatchObject([{ status: 'merged' }]);
});

test('a disk that is full while the check takes its snapshot does not end the session', async () => {
  const { dir, flags } = await withGit('echo "fatal: No space left on device" >&2; exit 128', 'write-tree');
  const session = await runtime.start(rounds(), { cwd: dir, verify: 'true' });
  await until('the failure', () => runtime.rig.worker.output.stderr.includes('No space left'));
  flags.write('mended', '');

  expect(await session.result()).toMatchObject({ reason: 'completed' });
});

describe('while a worktree is filled', () => {
  /** A checkout that holds the index's lock, and goes on until it is ended. */
  async function duringCheckout(kill: (pids: { git: number; launcher: number }) => unknown) {
    const { job, flags } = await withGit(
      'touch mended "$GIT_INDEX_FILE.lock"; echo $$ $PPID >draft; mv draft pids; while [ -e pids ]; do sleep 0.1; done',
    );
    runtime.rig.model.play(rounds([bash('touch made')]));
    const batch = await runtime.rig.client.batch(job);
    await until('the checkout', () => flags.exists('pids'));
    const [git, launcher] = flags.read('pids').split(' ').map(Number);
    await kill({ git, launcher });
    const { items } = await batch.result();
    return { items, isGitRunning: (await identify(git)) !== undefined };
  }
  const recovered = { items: [{ status: 'merged' }], isGitRunning: false };

  test.each(['git', 'launcher'])('the death of %s does not fail the item, or leave git writing', async (victim) => {
    expect(await duringCheckout((pids) => process.kill(pids[victim], 'SIGKILL'))).toMatchObject(recovered);
  });

  test('nor does the death of the worker alone', async () => {
    const outcome = await duringCheckout(() => {
      runtime.rig.worker.child.kill('SIGKILL');
      return runtime.rig.startWorker();
    });

    expect(outcome).toMatchObject(recovered);
  });
});

test('a worker that stalls while it fills a worktree keeps the item until it wakes, and then wrecks nothing', async () => {
  const { job, flags, sh } = await withGit('touch mended; until [ -e go ]; do sleep 0.1; done');
  const awake = latch();
  runtime.rig.model.play(rounds([bash('touch made')], [wait(() => awake.opened), text('Done.')]));
  const batch = await runtime.rig.client.batch(job);
  await until('the checkout', () => flags.exists('mended'));
  const wake = await stall();
  const locks = path.join(runtime.rig.home, 'worktrees/.locks');
  const isWaiting = () => fs.existsSync(locks) && fs.readdirSync(locks).length > 1;
  await until('the successor', () => isWaiting() || runtime.rig.model.requests.length > 1);

  flags.write('go', '');
  await wake();
  awake.open();

  expect((await batch.result()).items).toMatchObject([{ status: 'merged' }]);
  expect(sh('git diff --name-only main result')).toBe('made');
});
