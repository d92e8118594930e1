import { ActivityCancellationDetails } from '@temporalio/common';
import { MockActivityEnvironment } from '@temporalio/testing';
import { attempt, provideFor } from '../../activities/attempt';
import { paying } from '../../src/platform/commands/slots';
import { WorkerLeases } from '../../src/platform/processes/worker-leases';
import { latch } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';

const STARTED = 2;
const SUCCESSOR = {
  activityId: '2',
  activityType: { name: 'openSession' },
  state: STARTED,
  lastWorkerIdentity: 'another',
};

/** Whether the request of a local activity has been given up, a minute after its time ran out. */
async function isGivenUp(pendingActivities: object[]) {
  const leases = await WorkerLeases.open(scratch({}).dir);
  afterTest(() => leases[Symbol.dispose]());
  const describe = async () => ({ status: { name: 'RUNNING' }, raw: { pendingActivities } });
  const client = {
    options: { identity: 'this' },
    withAbortSignal: (_, work) => work(),
    withDeadline: (_, work) => work(),
    workflow: { getHandle: () => ({ describe }) },
  };
  const info = { isLocal: true, activityId: '1', activityType: 'openSession', heartbeatTimeoutMs: undefined };
  const activity = new MockActivityEnvironment(info, { client });
  provideFor({ leases, awake: { extend: () => undefined } })(activity.context);
  const answered = latch();
  let request: AbortSignal | undefined;
  const running = activity.run(() => attempt(({ signal }) => paying(() => ((request = signal), answered.opened))));
  const signal = await until('the request', () => request);

  jest.useFakeTimers();
  activity.cancel('TIMED_OUT', new ActivityCancellationDetails({ timedOut: true }));
  await jest.advanceTimersByTimeAsync(60_000);
  jest.useRealTimers();
  answered.open();
  await running;
  return signal.aborted;
}

test("a local activity's request goes on for as long as its successor waits on another worker", async () => {
  expect(await isGivenUp([SUCCESSOR])).toBe(false);
});

test("a local activity's request is given up once nobody waits for it", async () => {
  expect(await isGivenUp([])).toBe(true);
});
