import fs from 'node:fs';
import { Ledger } from '../../../../src/features/batch/state/ledger';
import { deliveryKeys, PullRecords } from '../../../../src/features/delivery/delivery-store';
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

test('ls and the report show the pull requests of a batch that has ended, and how much is merged', async () => {
  const batch = await submit({ prompt: undefined, items: ['a', 'b'], codemod: 'touch {{item}}.txt' });
  await batch.ended;
  const ledger = new Ledger({ home: runtime.rig.home }, batch.id);
  await ledger.store.journal.write(deliveryKeys.plan, {
    pulls: ['a', 'b'].map((item) => ({ title: item, items: [item] })),
  });
  const records = new PullRecords(ledger);
  for (const [index, status] of ['merged', 'open'].entries())
    await records.write(index, records.at(index), { ...records.at(index), status, url: `https://forge.test/${index}` });

  const totals = '2 pull requests (1 merged, 1 open), 1 of 2 items merged';
  expect((await batch.cli('ls')).stdout).toContain(`${batch.id} has ${totals}.\n  open: https://forge.test/1\n`);
  expect(await reportOf(batch.id)).toContain(`${totals}. This is how Longhaul last saw them`);
});
