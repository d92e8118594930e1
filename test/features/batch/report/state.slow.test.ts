import fs from 'node:fs';
import { bash, text } from '../../../support/rig/script';
import { sparePort } from '../../../support/rig/spare-port';
import { latch } from '../../../support/runtime';
import { until } from '../../../support/scratch';
import { useBatches } from '../batches';

const { runtime, submit, send } = useBatches();

async function reportOf(id: string, env = {}) {
  const { stdout } = await runtime.rig.longhaul(['report', id], { env }).ended;
  return fs.readFileSync(stdout.trim(), 'utf8');
}

test('the report tells a pause, an absent server and a termination, and then covers the retry', async () => {
  const paused = latch();
  const batch = await submit(
    { items: ['a', 'b'], concurrency: 1, finalCheck: 'test -f c.txt' },
    async (item, { round }) => {
      await paused.opened;
      return [round === 0 ? bash(`touch ${item}.txt`) : text('Done.')];
    },
  );
  await until('the first item', () => batch.asked('a').length > 0);
  await batch.workflow.signal('pause');
  expect(await reportOf(batch.id)).toContain('<h1>Pausing: 0 of 2 items succeeded');
  expect((await batch.cli('ls')).stdout).toContain(`${batch.id} is pausing. It was paused.`);
  expect((await batch.workflow.describe()).searchAttributes.LonghaulPhase).toEqual(['paused']);

  paused.open();
  await batch.when('the pause', ({ why }) => why);
  expect(await reportOf(batch.id, { TEMPORAL_ADDRESS: `127.0.0.1:${await sparePort()}` })).toContain(
    '<h1>State unknown',
  );
  await batch.workflow.terminate('Wrong job');
  expect(await reportOf(batch.id)).toMatch(/<h1>Terminated.*The reason given: Wrong job/s);

  const retry = await send(batch, { retry: batch.id });
  await retry.ended;
  expect(await reportOf(batch.id)).toMatch(
    new RegExp(
      `<h1>Not done: finalCheck exited.*<b>2</b> merged.*${batch.id} → ${retry.id}.*Items left.*<td[^>]*>claude`,
      's',
    ),
  );
});
