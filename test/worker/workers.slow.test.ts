import { setTimeout as sleep } from 'node:timers/promises';
import { checkWorker } from '../../src/cli/services/readiness';
import { succeeds } from '../../src/core/errors';
import { MAX_WAITING, paying, postponable, Postponed, Slots } from '../../src/platform/commands/slots';
import { LONGHAUL, Program } from '../support/rig/program';
import { bash, breakOff, call, text, wait } from '../support/rig/script';
import { sparePort } from '../support/rig/spare-port';
import { awaitFile, latch, useRuntime } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';
import { addWorker, workerWith } from './worker-with';

const runtime = useRuntime();

const ONE_SLOT = { LONGHAUL_MODEL_SLOTS: '1', LONGHAUL_COMMAND_SLOTS: '1' };

const SHORT_GRACE = { LONGHAUL_DRAIN_GRACE: '200ms' };

let health: { LONGHAUL_HEALTH_ADDRESS: string };
beforeAll(async () => {
  health = { LONGHAUL_HEALTH_ADDRESS: `127.0.0.1:${await sparePort()}` };
});

async function get(path: string) {
  const response = await fetch(`http://${health.LONGHAUL_HEALTH_ADDRESS}${path}`).catch(() => undefined);
  return `${response?.status} ${await response?.text()}`;
}

const shows = (path: string, part: string) => until(`${part} at ${path}`, async () => (await get(path)).includes(part));
const workerWithOneSlot = () => workerWith(runtime.rig, { ...health, ...ONE_SLOT });

function begin(prompt: string, cwd: string, more: object = {}) {
  return runtime.rig.client.start({ prompt, cwd, allowedTools: ['Bash'], approvalTimeout: '0s', ...more });
}

test('with one slot of each kind, subagents, a background task and a check all get their turn, one at a time', async () => {
  await workerWithOneSlot();
  const agent = call('Agent', { description: 'Work', prompt: 'CHILD', subagent_type: 'general-purpose' });
  const alone = 'mkdir busy && sleep 0.2 && rmdir busy && echo alone >> ledger';
  let [asking, most] = [0, 0];

  const { result, repo } = await runtime.run(
    async ({ body, round }) => {
      most = Math.max(most, ++asking);
      await new Promise((resolve) => setTimeout(resolve, 50));
      asking -= 1;
      if (round > 0) return [text('Done.')];
      const isChild = JSON.stringify(body.messages[0]).includes('CHILD');
      return isChild ? [bash(alone)] : [bash('sleep 600', { run_in_background: true }), agent, agent, agent];
    },
    { verify: alone },
  );

  expect([result.reason, repo.lines('ledger').length, most]).toEqual(['completed', 5, 1]);
  expect(await get('/metrics')).toMatch(
    /^longhaul_slots_used\{kind="command"\} 0$.*^temporal_activity_execution_latency_seconds_count\{/ms,
  );
});

test('a session whose command waits for a slot can be cancelled, and the command never runs', async () => {
  await workerWithOneSlot();
  const holder = await runtime.start(({ shown, round }) =>
    round > 0 ? [text('Done.')] : [bash(shown.includes('LATE') ? 'touch late' : `touch begun; ${awaitFile('go')}`)],
  );
  await until('the first command', () => holder.repo.exists('begun'));
  const late = await begin('LATE', holder.repo.dir);
  await shows('/metrics', 'longhaul_slots_waiting{kind="command"} 1');

  await late.cancel();

  expect(await late.result()).toMatchObject({ reason: 'cancelled' });
  holder.repo.write('go', '');
  await holder.result();
  await shows('/metrics', 'longhaul_slots_used{kind="command"} 0');
  expect(holder.repo.exists('late')).toBe(false);
});

test('a draining worker finishes the answer in flight, and leaves commands and all that waits to the next', async () => {
  const { rig } = runtime;
  const worker = await workerWithOneSlot();
  const repo = scratch();
  const answer = latch();
  const asked = (prompt: string) => rig.model.requests.filter(({ shown }) => shown.includes(prompt)).length;
  rig.model.play(({ shown, round }) => {
    if (shown.includes('SLOW')) return [text('Slow'), wait(() => answer.opened), text('ly.')];
    return shown.includes('COMMAND') && round === 0
      ? [bash(`echo once >> ledger; ${awaitFile('go')}; echo real`)]
      : [text('Done.')];
  });
  const command = await begin('COMMAND', repo.dir);
  await until('the command', () => repo.exists('ledger'));
  const slow = await begin('SLOW', repo.dir);
  await until('the slow request', () => asked('SLOW'));
  const queued = await begin('QUEUED', repo.dir);
  await shows('/metrics', 'longhaul_slots_waiting{kind="model"} 1');

  worker.child.kill('SIGTERM');
  await shows('/readyz', '503 draining');
  worker.child.kill('SIGTERM');
  await shows('/metrics', 'longhaul_slots_used{kind="command"} 0');
  expect([await get('/livez'), asked('QUEUED')]).toEqual(['200 alive\n', 0]);
  await addWorker(rig, SHORT_GRACE);
  expect(await queued.result()).toMatchObject({ reason: 'completed' });
  answer.open();
  // Before the drain, it may have been handed what the last test left.
  expect(await worker.ended).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/Draining.*"(warn|error)"/s) });
  repo.write('go', '');

  expect(await Promise.all([slow.result(), command.result()])).toMatchObject([
    { reason: 'completed' },
    { reason: 'completed' },
  ]);
  expect([asked('SLOW'), asked('QUEUED'), repo.lines('ledger'), rig.model.resultOf(0).text]).toEqual([
    1,
    1,
    ['once'],
    'real',
  ]);
});

test('an answer that outlasts the grace period is dropped, counted, and asked for again', async () => {
  const worker = await workerWith(runtime.rig, SHORT_GRACE);
  const session = await runtime.start(({ nth }) => (nth === 1 ? [breakOff('silence')] : [text('Done.')]));
  await until('the note of the attempt', () => session.records('attempts').length > 0);

  worker.child.kill('SIGTERM');
  expect((await worker.ended).code).toBe(0);
  await runtime.rig.startWorker();

  const { output_tokens: _, ...input } = await session.result().then(() => session.model.billed);
  expect(await session.result()).toMatchObject({ reason: 'completed', usage: input });
});

test('with few heartbeats, an interrupt does not wait for the next', async () => {
  await workerWith(runtime.rig, { LONGHAUL_HEARTBEAT_TIMEOUT: '10m' });
  const session = await runtime.start(() => [wait(() => sleep(1200)), text('Thinking'), breakOff('silence')]);
  await until('the text', () => session.events.some(({ type }) => type === 'text'));
  const [pending] = (await session.workflow.describe()).raw.pendingActivities;

  await session.workflow.signal('interrupt');

  await until('the stream to be dropped', () => session.records('attempts', /ended/).length > 0);
  expect(pending).toMatchObject({ activityType: { name: 'callModel' }, attempt: 1, lastHeartbeatTime: null });
});

(process.platform === 'linux' ? describe : describe.skip)('with a full disk', () => {
  test('a worker outlives a log that has no room', async () => {
    const { rig } = runtime;
    const command = ['-c', 'exec "$@" 2>/dev/full', 'sh', process.execPath, LONGHAUL, 'worker'];
    const worker = new Program('/bin/sh', command, { cwd: rig.dir, env: rig.env });
    afterTest(() => worker.kill());
    await until('the worker', () => worker.child.exitCode ?? succeeds(checkWorker(rig.address, worker.child.pid)));

    worker.child.kill('SIGTERM');

    expect((await worker.ended).code).toBe(0);
  });
});

test('a worker is alive but not ready without its server, and ends on SIGTERM all the same', async () => {
  const { rig } = runtime;
  await Promise.all([rig.worker.kill(), rig.server.kill()]);
  const worker = rig.longhaul(['worker'], { env: health });
  await until('the wait', () => worker.output.stderr.includes('Waiting for Temporal'));
  expect([await get('/livez'), await get('/readyz')]).toEqual(['200 alive\n', '503 starting\n']);

  await rig.startServer();
  await shows('/readyz', '200 ready');
  await shows('/metrics', 'temporal_worker_start');
  await rig.server.kill();
  expect(await get('/readyz')).toBe('503 Temporal does not answer\n');

  worker.child.kill('SIGTERM');
  expect((await worker.ended).code).toBe(0);
});

test('slots go in order of arrival, and past the longest line an attempt goes back to Temporal, once its answer is in', async () => {
  const slots = new Slots(1);
  const first = await slots.take(new AbortController().signal);
  const order: number[] = [];
  const places = [...Array(MAX_WAITING).keys()];
  const line = places.map(async (place) => {
    const slot = await slots.take(new AbortController().signal);
    order.push(place);
    slot[Symbol.dispose]();
  });
  const [attempt, answer] = [new AbortController(), latch()];
  const extra = postponable(attempt, () => Promise.all([paying(() => answer.opened), slots.take(attempt.signal)]));
  await new Promise(setImmediate);
  expect(attempt.signal.aborted).toBe(false);

  answer.open();
  await expect(extra).rejects.toBeInstanceOf(Postponed);
  first[Symbol.dispose]();
  await Promise.all(line);

  expect([attempt.signal.aborted, order, slots.used]).toEqual([true, places, 0]);
});
