import fs from 'node:fs';
import { taskIdOf } from '../../../src/agent/tools/tasks';
import { MAX_OUTPUT_BYTES } from '../../../src/platform/store/outputs';
import { processIn } from '../../support/processes';
import { bash, breakOff, call, text, wait } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';

const runtime = useRuntime();

const CALL_ID = 'toolu_0_0_task';
const task_id = taskIdOf('bash', CALL_ID);
const SERVER = 'sleep 600 & echo $! > child; echo listening; echo $$ > shell; wait';
const SERVER_IS_UP = bash('until [ -s shell ]; do sleep 0.02; done');

const inBackground = (command: string, more = {}) =>
  call('Bash', { command, run_in_background: true, ...more }, CALL_ID);
const taskWait = (more = {}) => call('TaskWait', { task_id, ...more });
const alive = async (repo) =>
  (await Promise.all(['shell', 'child'].map((name) => processIn(repo.dir, repo.read(name))))).filter(Boolean).length;

/** One reply for each request, and then "Done." */
function inOrder(...replies) {
  return () => replies.shift() ?? [text('Done.')];
}

test('a task gives its id at once, survives its worker, and TaskWait gets its real end', async () => {
  const work = inBackground(`echo x >> ledger; echo FIRST; ${awaitFile('go')}; echo LAST; exit 7`);
  const { repo, result, model, events } = await runtime.start(inOrder([work], [taskWait()]));
  await until('the wait', () => events.some(({ summary }) => summary?.startsWith('TaskWait')));

  await runtime.rig.replaceWorker();
  repo.write('go', '');

  expect((await result()).transitions).toEqual({ next_turn: 2, completed: 1 });
  expect(model.resultOf(0).text).toMatch(/^Started task b[0-9a-f]{8}\./);
  expect(model.resultOf(1).text).toMatch(/exited with code 7.*FIRST\nLAST$/s);
  expect(model.requests[2].shown.match(/exited with code/g)).toHaveLength(1);
  expect(repo.lines('ledger')).toEqual(['x']);
});

test('a task that ends during the last answer is reported once, and the model gets another turn', async () => {
  const ended = latch();
  const script = inOrder(
    [inBackground(`${awaitFile('go')}; echo BUILT`)],
    [wait(() => ended.opened), text('Done.')],
    [breakOff('close')],
  );
  const { repo, result, model, events, records } = await runtime.start(script);
  await until('the last answer', () => model.requests.length === 2);

  repo.write('go', '');
  await until('the exit', () => records('journal', /exit/).length > 0);
  ended.open();

  expect((await result()).transitions).toEqual({ next_turn: 1, task_notification: 1, completed: 1 });
  expect(model.requests.at(-1).shown.match(/exited with code 0.*?BUILT/g)).toHaveLength(1);
  expect(events.filter(({ type }) => type === 'task_ended')).toMatchObject([{ taskId: task_id }]);
});

test('TaskWait gives up after its timeout, TaskStop ends the whole tree, and then the id is unknown', async () => {
  const checked = latch();
  const taskStop = call('TaskStop', { task_id });
  const script = inOrder(
    [inBackground(SERVER), SERVER_IS_UP],
    [taskWait({ timeout: 1 })],
    [taskStop],
    [wait(() => checked.opened), taskStop],
  );
  const { repo, result, model } = await runtime.start(script, { allowedTools: ['Bash'] });
  await until('the stop', () => model.requests.length === 4);

  expect(await alive(repo)).toBe(0);
  checked.open();

  await result();
  expect(model.resultOf(1).text).toContain('is still running');
  expect(model.resultOf(2).text).toMatch(/TaskStop was called.*listening/s);
  expect(model.resultOf(3)).toEqual({ text: `No task ${task_id} is running. Running: none.`, isError: true });
});

test('a task with a timeout of its own is ended by it', async () => {
  const { model } = await runtime.run(inOrder([inBackground('sleep 600', { timeout: 50 }), taskWait()]));

  expect(model.resultOf(0, 1).text).toContain('timed out');
});

test('a task ends with a session that completes', async () => {
  const { repo, result } = await runtime.run(inOrder([inBackground(SERVER), SERVER_IS_UP]));

  expect([result.reason, await alive(repo)]).toEqual(['completed', 0]);
});

test('an interrupt ends the wait and leaves the task, which ends when the session is cancelled', async () => {
  const { repo, result, workflow, events } = await runtime.start(
    inOrder([inBackground(SERVER), SERVER_IS_UP, taskWait()]),
  );
  await until('the wait', () => events.some(({ summary }) => summary?.startsWith('TaskWait')));

  await workflow.signal('interrupt');
  await until('the hold', async () => (await workflow.query('status')).phase === 'interrupted');
  expect(await alive(repo)).toBe(2);
  await workflow.cancel();

  expect([(await result()).reason, await alive(repo)]).toEqual(['cancelled', 0]);
});

test('the output of a task is bounded on disk and in the request, and the model is told that it was cut', async () => {
  const { model, store } = await runtime.run(inOrder([inBackground('yes | head -c 200000000; echo LAST'), taskWait()]));

  expect(model.resultOf(0, 1).text).toMatch(/LAST\s+\[[\d,]+ bytes of output did not fit/);
  expect(model.requests[1].shown.length).toBeLessThan(5000);
  expect(fs.statSync(store.outputs.fileOf(CALL_ID)).size).toBeLessThan(MAX_OUTPUT_BYTES + 1000);
});
