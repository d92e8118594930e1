import { DreamSchedule } from '../../../src/engines/memory/dream-schedule';
import { memorySettingsSchema } from '../../../src/engines/memory/settings';
import { memoryIn } from './support';

const HOUR_MS = 3_600_000;

test('the next dream waits for both 24 hours and five more sessions', async () => {
  const schedule = new DreamSchedule(memoryIn().memory);
  const end = (runId: string, hour: number, head = 'head') =>
    schedule.noteSession({ sessionId: runId, runId, head, at: hour * HOUR_MS });
  const isDue = (hour: number) => schedule.isDue(memorySettingsSchema.parse({}), hour * HOUR_MS);
  await end('earlier', 1);
  await schedule.noteDream({ runId: 'last', at: 2 * HOUR_MS });
  for (const runId of ['a', 'b', 'c', 'd']) await end(runId, 3);
  await end('d', 4, 'reopened');
  expect(await isDue(100)).toBe(false);
  await end('e', 5);
  expect([await isDue(25.9), await isDue(26)]).toEqual([false, true]);
});
