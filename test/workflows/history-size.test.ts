// The server's work for each event is what limits a small machine, so an event more is a decision, and not an accident.
import { calling, costing, finished, inSessions, useFakeBatches } from './batches';

const { start, workflows } = useFakeBatches();

/** The histories of an item without a checkout and of its session, which gives these answers and then finishes. */
async function historiesAfter(...answers: object[]) {
  const batch = await start(
    { hasQuickSteps: true, maxBudgetUsd: 100 },
    {
      ...inSessions((_, turn) => answers[turn] ?? finished()),
      runTool: () => ({ status: 'ok', preview: '', fingerprint: '' }),
    },
  );
  await batch.workflow.result();
  const eventsOf = async (id: string) => {
    const handle = workflows.client.workflow.getHandle(id);
    await handle.result();
    return (await handle.fetchHistory()).events;
  };
  return { item: await eventsOf(`${batch.id}-item-1`), session: await eventsOf(`${batch.id}/0/1`) };
}

const activityOf = (event) => event.activityTaskScheduledEventAttributes?.activityType.name;

/** Without workflow tasks, which the server joins as it likes, and what takes over from a local activity on a slow machine. */
function commandsIn(events): string[] {
  const kinds = events.map(
    (event) =>
      activityOf(event) ??
      event.markerRecordedEventAttributes?.markerName ??
      Object.keys(event)
        .find((key) => key.endsWith('Attributes'))
        .replace(/EventAttributes$/, ''),
  );
  return kinds.filter((kind) => !/^(workflowTask|activityTask|openSession|advanceItem)/.test(kind));
}

test('a turn of reads adds 6 events, and a turn with a command 12', async () => {
  const { session } = await historiesAfter(costing(0.01, 0), calling({}, 0.01));

  const turns = session.flatMap((event, at) => (activityOf(event) === 'callModel' ? at : []));
  expect([turns[1] - turns[0], turns[2] - turns[1]]).toEqual([6, 12]);
});

test('an item without a checkout keeps its books in local activities, and sends one signal', async () => {
  const { item, session } = await historiesAfter();

  expect(commandsIn(item)).toEqual([
    'workflowExecutionStarted',
    'timerStarted',
    'core_local_activity',
    'startChildWorkflowExecutionInitiated',
    'childWorkflowExecutionStarted',
    'childWorkflowExecutionCompleted',
    'core_local_activity',
    'signalExternalWorkflowExecutionInitiated',
    'externalWorkflowExecutionSignaled',
    'workflowExecutionCompleted',
  ]);
  expect(commandsIn(session)).toEqual([
    'workflowExecutionStarted',
    'core_patch',
    'upsertWorkflowSearchAttributes',
    'core_local_activity',
    'callModel',
    'closeSession',
    'core_local_activity',
    'workflowExecutionCompleted',
  ]);
});
