import { reportDataOf } from '../../../../src/features/batch/report/data';
import { reportPage } from '../../../../src/features/batch/report/page';
import { batchKeys } from '../../../../src/features/batch/state/journal-keys';
import { Ledger } from '../../../../src/features/batch/state/ledger';
import { scratch } from '../../../support/scratch';

async function ledgerOf(records, job = {}, total = records.length) {
  const ledger = new Ledger({ home: scratch().dir }, 'batch');
  const items = Array.from({ length: total }, (_, n) => ({ item: `item-${n}`, fields: {}, dependsOn: [] }));
  await ledger.keepPlan({ runId: 'run', job: { prompt: 'Go.', ...job }, items, brief: { root: '/' }, branch: null });
  for (const [index, record] of records.entries())
    await ledger.write({ index, seq: 1 }, { reason: 'So.', stage: 0, costUsd: 1, ...record });
  return ledger;
}

const pageOf = async (ledger: Ledger) => reportPage(await reportDataOf(ledger, () => undefined));

test('an unchanged item needs nobody if the job allows it', async () => {
  const records = [{ standing: 'merged' }, { standing: 'unchanged' }];
  const strict = await pageOf(await ledgerOf(records));
  const lenient = await pageOf(await ledgerOf(records, { allowUnchanged: true }));

  expect(strict).toMatch(/<h1>1 of 2 items succeeded.*What needs you/s);
  expect(lenient).toContain('<h1>2 of 2 items succeeded');
  expect(lenient).not.toContain('What needs you');
});

test("the cost is the whole batch's, while it runs and once it has ended", async () => {
  const ledger = await ledgerOf([{ standing: 'done' }, { standing: 'done', costUsd: 2 }], {}, 1);
  expect(await pageOf(ledger)).toContain('<b>$3.00</b> spent');

  await ledger.store.journal.write(batchKeys.ending, { costUsd: 4 });
  expect(await pageOf(ledger)).toContain('<b>$4.00</b> spent');
});

test('details share a fixed room, in which many successes take nothing from a failure', async () => {
  const details = { diff: '+line\n'.repeat(500), answer: 'word '.repeat(500), log: `${'.'.repeat(3000)}The cause.` };
  const records = Array.from({ length: 21 }, (_, n) => ({ standing: n === 0 ? 'failed' : 'merged', ...details }));

  const [failed, ...merged] = (await reportDataOf(await ledgerOf(records), () => undefined, 10_000)).items;

  expect(failed).toMatchObject(details);
  expect(merged.flatMap(({ diff, answer, log }) => [diff, answer, log]).join('')).toHaveLength(10_000);
  expect(merged[0]).toMatchObject({
    diff: expect.stringMatching(/^\+line.*…$/s),
    log: expect.stringMatching(/cause\.$/),
  });
});
