// If one of these fails, a session that a release started would stall under this code. See docs/upgrading.md.
import fs from 'node:fs';
import path from 'node:path';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { historiesIn, type Run } from '../../scripts/record/histories';
import { SIGNALS } from '../../src/core/session-input';
import * as workflows from '../../workflows';
import { recorded, ROOT, runsOf, scenariosOf, startOf, valuesIn, VERSIONS } from './releases';

const RUNS = VERSIONS.flatMap((version) =>
  scenariosOf(version).flatMap((scenario) =>
    runsOf(version, scenario).map((run) => ({ ...run, file: `${version}/histories/${scenario}` })),
  ),
);

/** For each run, why its replay failed, and the transitions that the code took in it. */
async function replay(runs: readonly Run[]) {
  let reasons: string[] = [];
  const emit = {
    callDuringReplay: true,
    fn(_, event) {
      if (event.type === 'step') reasons.push(event.reason);
    },
  };
  const workflowBundle = { codePath: path.join(ROOT, 'dist/workflow-bundle.js') };
  const queueOf = (run: Run) => startOf(run).taskQueue.name;
  const outcomes = [];
  // A workflow acts on which queue it is on, and a replay tells it the worker's.
  for (const taskQueue of new Set(runs.map(queueOf))) {
    const sinks = { events: { emit }, heartbeats: { hurry: { fn: () => undefined } } };
    const options = { taskQueue, workflowBundle, sinks };
    const waiting = runs.filter((run) => queueOf(run) === taskQueue);
    for await (const { error } of Worker.runReplayHistories(options, [...waiting])) {
      outcomes.push({ ...waiting.shift(), error, reasons });
      reasons = [];
    }
  }
  return outcomes;
}

let replayed: Awaited<ReturnType<typeof replay>>;
beforeAll(async () => {
  // Each failure is in an outcome, and one test brings some about.
  Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'ERROR' } } });
  replayed = await replay(RUNS);
});

test('every recorded history replays', () => {
  const failures = replayed.filter(({ error }) => error);

  expect(failures.map(({ file, workflowId, error }) => `${file}, ${workflowId}: ${error.message}`)).toEqual([]);
  expect(replayed).toHaveLength(RUNS.length);
});

// Temporal compares only the commands, and many transitions issue the same ones.
test('every session takes the transitions that it did, and ends for the same reason', () => {
  const sessions = replayed.flatMap((run) => {
    const { history, file, workflowId } = run;
    const result = history.events.at(-1).workflowExecutionCompletedEventAttributes?.result;
    if (!result || startOf(run).workflowType.name !== 'agentSession') return [];
    const chain = replayed.filter(
      (other) => other.file === file && startOf(other).firstExecutionRunId === startOf(run).firstExecutionRunId,
    );
    // A message that arrives as a session closes is counted in place of its `completed`.
    const taken = chain
      .flatMap(({ reasons }) => reasons)
      .map((one, at, all) => (one === 'completed' && at < all.length - 1 ? 'user_message' : one));
    const { reason, transitions } = valuesIn(result)[0];
    const counted = Object.entries<number>(transitions).flatMap(([name, count]) => Array<string>(count).fill(name));
    return {
      before: { file, workflowId, reason, steps: counted.toSorted() },
      now: { file, workflowId, reason: taken.at(-1), steps: taken.toSorted() },
    };
  });

  expect(sessions.map(({ now }) => now)).toEqual(sessions.map(({ before }) => before));
  expect(sessions).not.toEqual([]);
});

describe('the histories cover', () => {
  const events = RUNS.flatMap(({ history }) => history.events);
  const missing = (wanted: string[], found: string[]) => wanted.filter((name) => !found.includes(name));

  test('every transition', () => {
    const source = fs.readFileSync(path.join(ROOT, 'src/core/state.ts'), 'utf8').split('export type Terminal =')[0];
    const reasons = [...source.matchAll(/'([a-z_]+)'/g)].map(([, reason]) => reason);

    expect(reasons.length).toBeGreaterThan(30);
    // Every session begins in `start`, and no step leads there.
    expect(missing(reasons, ['start', ...replayed.flatMap((run) => run.reasons)])).toEqual([]);
  });

  test('every type of workflow', () => {
    const types = RUNS.map((run) => startOf(run).workflowType.name);

    expect(missing(Object.keys(workflows), types)).toEqual([]);
  });

  test('every signal', () => {
    const names = events.map((event) => event.workflowExecutionSignaledEventAttributes?.signalName);

    expect(missing(Object.keys(SIGNALS), names)).toEqual([]);
  });

  test('an approval that is given, denied and timed out', () => {
    const inputs = events.flatMap((event) => event.activityTaskScheduledEventAttributes?.input ?? []);
    const decisions = inputs.flatMap(valuesIn).map((value) => value?.reply?.decision);

    expect(missing(['allow', 'deny', 'timeout'], decisions)).toEqual([]);
  });

  test('a session, a batch and a delivery that continue as new with a child running', () => {
    const heirs = RUNS.map(startOf).filter(({ continuedExecutionRunId }) => continuedExecutionRunId);
    const parents = heirs.filter(({ input }) => {
      const [, { children, items } = {}] = valuesIn(input);
      return (children ?? items)?.length > 0;
    });

    expect(new Set(parents.map(({ workflowType }) => workflowType.name))).toEqual(
      new Set(['agentSession', 'agentBatch', 'batchDelivery']),
    );
  });
});

test('a history that the code does not match fails to replay', async () => {
  const text = recorded(VERSIONS[0], 'histories/max-turns.json');
  const renamed = text.replace('"callModel"', '"askModel"');
  const wouldGoOn = text.replaceAll('"maxTurns":1', '"maxTurns":2');

  const outcomes = await replay([text, renamed, wouldGoOn].flatMap(historiesIn));

  expect(outcomes.map(({ error }) => error?.name)).toEqual([
    undefined,
    'DeterminismViolationError',
    'DeterminismViolationError',
  ]);
});
