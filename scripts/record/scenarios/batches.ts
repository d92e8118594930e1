import assert from 'node:assert/strict';
import type { BatchHandle } from '../../../src/client/run-handle';
import type { Counts } from '../../../src/core/batch-api';
import { until } from '../../../test/support/rig/program';
import { bash, rounds } from '../../../test/support/rig/script';
import { cast, DONE, held, inOrder, silence, UNTIL_GO } from '../scripts';
import { inPhase, question, type Scenario } from '../scenario';

async function endsWith(batch: BatchHandle, expected: Partial<Counts>): Promise<void> {
  const { counts, items } = await batch.result();
  assert.deepEqual(counts, { ...counts, ...expected }, `${batch.id} ended with ${JSON.stringify(items)}`);
}

export const BATCHES: Record<string, Scenario> = {
  /** Both items change one line, so the later one conflicts and is sent back. */
  async 'batch-repair'(stage) {
    const [early, late] = [held([bash('echo early > notes.txt')]), held([bash('echo late > notes.txt')])];
    const script = cast({
      early: inOrder([early.script]),
      late: inOrder([late.script, DONE, [bash('echo early and late > notes.txt')]]),
    });
    const batch = await stage.batch(script, {
      items: ['early', 'late'],
      verify: 'grep -q {{item}} notes.txt',
      finalCheck: 'grep -q and notes.txt',
      branch: 'result',
    });
    await stage.untilAsked(2);
    early.open();
    await until('the first merge', async () => (await batch.status()).counts.merged === 1);
    late.open();
    await endsWith(batch, { merged: 2 });
  },

  /** One item passes its own check and breaks the final one, so it is taken off the branch, repaired and merged again. */
  async 'batch-taken-off'(stage) {
    const script = cast({
      careful: inOrder([[bash('touch careful')]]),
      careless: inOrder([[bash('touch careless junk')], DONE, [bash('rm junk')]]),
    });
    const batch = await stage.batch(script, {
      items: ['careless', 'careful'],
      verify: 'test -e {{item}}',
      finalCheck: 'test ! -e junk',
      branch: 'result',
      concurrency: 1,
    });
    await endsWith(batch, { merged: 2 });
    assert.ok(stage.rig.model.requests.some(({ shown }) => shown.includes('taken off the branch')));
  },

  async 'batch-canary'(stage) {
    const batch = await stage.batch(silence, {
      prompt: undefined,
      items: ['canary', 'heir', 'other'],
      dependsOn: { heir: 'canary' },
      codemod: `touch {{item}}; [ {{item}} = other ] || [ -e ${stage.cwd}/mended ]`,
      isolation: 'none',
      canary: 1,
    });
    await inPhase(batch, 'paused');
    await batch.signal('resume', undefined);
    await endsWith(batch, { failed: 1, skipped: 1, done: 1 });

    stage.write('mended', '');
    const retry = await stage.rig.client.batch({ retry: batch.id }, 'batch-retry');
    await stage.keep(retry.id);
    await endsWith(retry, { done: 2 });
  },

  /** It pauses at its budget, and continues as new while its item waits for approval. */
  async 'batch-budget'(stage) {
    const batch = await stage.batch(rounds([bash('cat notes.txt')], [bash('touch approved')]), {
      items: ['one'],
      isolation: 'none',
      allowedTools: [],
      approvalTimeout: '1h',
      maxBudgetUsd: 0.002,
    });
    await inPhase(batch, 'paused');
    await batch.signal('setLimits', { maxBudgetUsd: 5 });
    const asked = await question(batch, 'approved');
    await stage.fillHistory();
    await batch.signal('setLimits', { deadline: '1h' });
    await batch.approve(asked);
    await endsWith(batch, { done: 1 });
  },

  async 'batch-cancel'(stage) {
    const batch = await stage.batch(silence, { items: ['busy', 'unbegun'], concurrency: 1 });
    await stage.untilAsked(1);
    await batch.signal('pause', undefined);
    await batch.cancel();
    await endsWith(batch, { skipped: 2 });
  },

  /** It is cancelled while its setup is being tried on a sample, and so has no plan and no result. */
  async 'batch-cancel-planning'(stage) {
    const batch = await stage.batch(silence, { items: ['unbegun'], setup: `cd ${stage.cwd}; ${UNTIL_GO}` });
    await stage.untilExists('begun');
    await batch.cancel();
    await assert.rejects(batch.result());
    assert.equal((await stage.workflow().describe()).status.name, 'CANCELLED');
  },

  /** With a `repo`, a batch watches its hosts and publishes its items' progress. */
  async 'batch-repo'(stage) {
    const repo = `${stage.cwd}.git`;
    stage.git('clone', '--quiet', '--bare', '.', repo);
    const batch = await stage.batch(cast({ one: rounds([bash('touch one')]) }), {
      prompt: undefined,
      stages: [{ prompt: '{{item}}' }, { prompt: 'Sum up {{results}}', gather: true }],
      items: ['one'],
      repo,
      branch: 'result',
    });
    await endsWith(batch, { merged: 1 });
  },
};
