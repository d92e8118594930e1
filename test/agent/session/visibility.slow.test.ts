import { SEARCH_ATTRIBUTES } from '../../../src/core/visibility';
import { bash, call, rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { playing, reading } from '../context/long-session';
import { ATTENDED, decide, read, waiting, write } from '../governance/support';

const runtime = useRuntime();

async function attributesOf(workflow) {
  const { searchAttributes } = await workflow.describe();
  return Object.fromEntries(
    Object.entries(SEARCH_ATTRIBUTES).map(([field, name]) => [field, searchAttributes[name]?.[0]]),
  );
}

async function timelineOf(workflow) {
  const { events } = await workflow.fetchHistory();
  // The Web UI shows no summary for a local activity, and that of a timer once.
  const shown = events.filter(
    (event) =>
      event.userMetadata?.summary && !event.markerRecordedEventAttributes && !event.timerCanceledEventAttributes,
  );
  return shown.map(({ userMetadata }) => JSON.parse(Buffer.from(userMetadata.summary.data).toString()));
}

const detailsOf = async (workflow) => (await workflow.query('__temporal_workflow_metadata')).currentDetails;

test('the timeline, the details and the index say what a session does, costs and waits for', async () => {
  const script = rounds([read('a')], [call('Bash', { command: 'touch `echo b` --no-create' })]);
  const session = await runtime.start(script, { ...ATTENDED, prompt: 'See ![](x)', files: { a: '' }, maxBudgetUsd: 5 });
  const [parked] = await waiting(session);

  expect(await attributesOf(session.workflow)).toEqual({ repository: session.repo.dir, phase: 'approval' });
  const details = await detailsOf(session.workflow);
  expect(details).toMatch(/^\*\*Waiting for approval\*\* · turn 2 · ` \$0\.\d+ of \$5\.00 `/);
  expect(details).toContain('```\ntouch `echo b` --no-create\n```');
  expect(details).toContain(parked.toolUseId);
  await session.workflow.signal('pause');
  await decide(session, parked, 'deny');
  await until('the pause', async () => (await attributesOf(session.workflow)).phase === 'paused');
  await session.workflow.signal('resume');
  const { costUsd } = await session.result();

  expect((await timelineOf(session.workflow)).map((line) => line.replace(/\$[\d.]+/, '$'))).toEqual([
    'See !\\[](x)',
    'Open the session',
    'Turn 1 (start)',
    'Turn 2 (next_turn) · $ so far · after Read a',
    'Bash touch `echo b` --no-create',
    'Waiting for approval: Bash touch `echo b` --no-create',
    'Bash touch `echo b` --no-create',
    'Paused, and waiting for a resume signal',
    'Turn 3 (next_turn) · $ so far',
    'Close (completed) · $ in all',
  ]);
  expect(await attributesOf(session.workflow)).toMatchObject({ phase: 'closed', reason: 'completed' });
  expect((await session.workflow.describe()).memo).toMatchObject({ task: 'See ![](x)', reason: 'completed', costUsd });
});

test('the memo and the attributes outlast continue-as-new, and a long path is cut to fit', async () => {
  const folder = `${'é'.repeat(100)}/${'é'.repeat(100)}`;
  const repo = scratch({ [`${folder}/a`]: '' });
  // Behind a write, each read is an activity.
  const reads = (turn: number) => Array.from({ length: 40 }, (_, at) => reading(turn * 40 + at)[0]);
  const script = playing(14, (turn) => [bash(`touch ${turn}`), ...reads(turn)]);
  const { workflow, result } = await runtime.run(script, { repo, cwd: repo.path(folder) });

  expect(result.reason).toBe('completed');
  const { memo, runId, raw } = await workflow.describe();
  expect(raw.workflowExecutionInfo.firstRunId).not.toBe(runId);
  expect(memo).toMatchObject({ task: 'Do the work.', cwd: repo.path(folder), reason: 'completed' });
  expect(await attributesOf(workflow)).toMatchObject({ repository: expect.stringMatching(/é…$/), phase: 'closed' });
});

test("a batch's id is on all its descendants, and attach follows it", async () => {
  const { rig } = runtime;
  rig.model.play(rounds([write('made')]));
  const job = { prompt: 'Do {{item}}.', items: ['a'], isolation: 'none', cwd: scratch().dir } as const;
  const batch = await rig.client.batch(job, 'tree');
  const workflow = rig.temporal.workflow.getHandle('tree');
  const [parked] = await waiting({ workflow: { query: () => batch.status() } });

  await until('the index', async () => {
    return (await rig.temporal.workflow.count('LonghaulBatch = "tree" AND LonghaulPhase = "approval"')).count === 2;
  });
  expect(await detailsOf(workflow)).toMatch(/0 of 1 item ended.*1 working.*Write/s);
  expect(await batch.approve(parked)).toBe(true);

  expect(await rig.longhaul(['attach', 'tree']).ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^1 done/),
  });
  expect(await rig.client.describe('tree')).toMatchObject({ kind: 'batch', status: 'completed', task: 'Do {{item}}.' });
});

test('in a namespace that lacks one of the attributes, a session runs without them', async () => {
  const { rig } = runtime;
  await rig.temporal.connection.operatorService.removeSearchAttributes({
    namespace: 'default',
    searchAttributes: [SEARCH_ATTRIBUTES.reason],
  });
  await rig.replaceWorker();

  const { workflow, result } = await runtime.run(rounds());

  expect(result.reason).toBe('completed');
  expect(await attributesOf(workflow)).toEqual({});
});
