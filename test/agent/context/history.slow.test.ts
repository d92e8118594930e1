import { bash, call, rounds, text } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { imagesIn, PIXEL, playing } from './long-session';

const runtime = useRuntime();

test('300 calls on top of 800 KB of conversation continue as new, and history holds none of the bulk', async () => {
  const script = playing(20, (turn) => [
    text(turn === 0 ? 'word'.repeat(200_000) : 'More.'),
    ...Array.from({ length: 15 }, (_, index) => bash(`printf '%5000s' ${turn}-${index} | tee last`)),
  ]);
  const settings = { context: { maxTokens: 900_000 } };
  const { id, result, workflow } = await runtime.run(script, { settings, api: { isLean: true } });

  const last = await workflow.fetchHistory();
  const { continuedExecutionRunId } = last.events[0].workflowExecutionStartedEventAttributes;
  const before = await runtime.rig.temporal.workflow.getHandle(id, continuedExecutionRunId).describe();
  expect(result).toMatchObject({ reason: 'completed', turns: 21 });
  expect(before.status.name).toBe('CONTINUED_AS_NEW');
  expect(before.historySize).toBeLessThan(800_000);
});

test('an image of 3 MB reaches the model by way of the store, not of history', async () => {
  const files = { 'large.png': Buffer.concat([PIXEL, Buffer.alloc(3_000_000)]) };
  const script = rounds([bash('touch first'), call('Read', { file_path: 'large.png' })]);
  const { model, workflow } = await runtime.run(script, { files });

  expect(model.requests.map(imagesIn)).toEqual([[], ['large']]);
  expect((await workflow.describe()).historySize).toBeLessThan(100_000);
});
