import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchHandle } from '../../../src/client/run-handle';
import type { Counts } from '../../../src/core/batch-api';
import type { SessionStatus } from '../../../src/core/session-api';
import { git } from '../../../test/support/rig/broken-repository';
import { until } from '../../../test/support/rig/program';
import { bash, rounds, type Script } from '../../../test/support/rig/script';
import { inPhase, pendingApproval, type Scenario } from '../scenario';
import { byPrompt, DONE, heldReply, inOrder, NO_CREDIT, noAnswer, UNTIL_GO } from '../scripts';

/** A session that is over sooner keeps its slot. */
const LONG_SESSION_MS = 3100;

async function endsWith(batch: BatchHandle, expected: Partial<Counts>): Promise<void> {
  const { counts, items } = await batch.result();
  assert.deepEqual(counts, { ...counts, ...expected }, `${batch.id} ended with ${JSON.stringify(items)}`);
}

export const BATCHES: Record<string, Scenario> = {
  /** Both items change one line, so the later one conflicts and is sent back. */
  async 'batch-repair'(context) {
    const [early, late] = [heldReply([bash('echo early > notes.txt')]), heldReply([bash('echo late > notes.txt')])];
    const script = byPrompt({
      early: inOrder([early.script]),
      late: inOrder([late.script, DONE, [bash('echo early and late > notes.txt')]]),
    });
    const batch = await context.batch(script, {
      items: ['early', 'late'],
      verify: 'grep -q {{item}} notes.txt',
      finalCheck: 'grep -q and notes.txt',
      branch: 'result',
    });
    await context.untilAsked(2);
    early.open();
    await until('the first merge', async () => (await batch.status()).counts.merged === 1);
    late.open();
    await endsWith(batch, { merged: 2 });
  },

  /** One item passes its own check and breaks the final one, so it is taken off the branch, repaired and merged again. */
  async 'batch-taken-off'(context) {
    const script = byPrompt({
      careful: inOrder([[bash('touch careful')]]),
      careless: inOrder([[bash('touch careless junk')], DONE, [bash('rm junk')]]),
    });
    const batch = await context.batch(script, {
      items: ['careless', 'careful'],
      verify: 'test -e {{item}}',
      finalCheck: 'test ! -e junk',
      branch: 'result',
      concurrency: 1,
    });
    await endsWith(batch, { merged: 2 });
    assert.ok(context.rig.model.requests.some(({ shown }) => shown.includes('taken off the branch')));
  },

  /** An item yields its slot while it is checked, is sent back, and gets a slot again. */
  async 'batch-slots'(context) {
    const [second, third] = [heldReply([bash('touch second')]), heldReply([bash('touch third')])];
    const slowly: Script = () => sleep(LONG_SESSION_MS, DONE);
    const script = byPrompt({
      first: inOrder([slowly, [bash('touch first')]]),
      second: inOrder([second.script]),
      third: inOrder([third.script]),
    });
    const job = { items: ['first', 'second', 'third'], verify: 'test -e {{item}}', concurrency: 2, lessons: false };
    const batch = await context.batch(script, job);
    await context.untilAsked(3);
    for (const reply of [second, third]) reply.open();
    await endsWith(batch, { merged: 3 });
  },

  /** Two items get ready ahead of their turn. One gets a slot, and a pause turns the other away. */
  async 'batch-ahead'(context) {
    const items = ['first', 'second', 'third', 'fourth', 'fifth'];
    const replies = items.map((item) => heldReply([bash(`touch ${item}`)]));
    const script = byPrompt(
      Object.fromEntries(items.map((item, at) => [item, inOrder([replies[at]?.script ?? DONE])])),
    );
    const batch = await context.batch(script, { items, verify: 'test -e {{item}}', concurrency: 2, lessons: false });
    await context.untilAsked(2);
    await sleep(LONG_SESSION_MS);
    replies[0]?.open();
    const last = context.rig.temporal.workflow.getHandle(`${batch.id}-item-5-session-1`);
    const phase = (): Promise<unknown> => last.query<SessionStatus>('status').then((now) => now.phase, String);
    await until('the last item to be ready', async () => (await phase()) === 'waiting');
    replies[1]?.open();
    await context.untilAsked(6);
    await batch.signal('pause', undefined);
    for (const reply of replies) reply.open();
    await inPhase(batch, 'paused');
    await batch.signal('resume', undefined);
    await endsWith(batch, { merged: 5 });
  },

  async 'batch-canary'(context) {
    const batch = await context.batch(noAnswer, {
      prompt: undefined,
      items: ['canary', 'dependent', 'other'],
      dependsOn: { dependent: 'canary' },
      codemod: `touch {{item}}; [ {{item}} = other ] || [ -e ${context.cwd}/mended ]`,
      isolation: 'none',
      canary: 1,
    });
    await inPhase(batch, 'paused');
    await batch.signal('resume', undefined);
    await endsWith(batch, { failed: 1, skipped: 1, done: 1 });

    context.write('mended', '');
    const retry = await context.rig.client.batch({ retry: batch.id }, 'batch-retry');
    await context.record(retry.id);
    await endsWith(retry, { done: 2 });
  },

  /** It pauses at its budget, and continues as new while its item waits for approval. */
  async 'batch-budget'(context) {
    const batch = await context.batch(rounds([bash('cat notes.txt')], [bash('touch approved')]), {
      items: ['one'],
      isolation: 'none',
      allowedTools: [],
      approvalTimeout: '1h',
      maxBudgetUsd: 0.002,
    });
    await inPhase(batch, 'paused');
    await batch.signal('setLimits', { maxBudgetUsd: 5 });
    const asked = await pendingApproval(batch, 'approved');
    await context.fillHistory();
    await batch.signal('setLimits', { deadline: '1h' });
    await batch.approve(asked);
    await endsWith(batch, { done: 1 });
  },

  async 'batch-cancel'(context) {
    const batch = await context.batch(noAnswer, { items: ['busy', 'unbegun'], concurrency: 1 });
    await context.untilAsked(1);
    await batch.signal('pause', undefined);
    await batch.cancel();
    await endsWith(batch, { skipped: 2 });
  },

  /** It is cancelled while its setup is being tried on a sample, and so has no plan and no result. */
  async 'batch-cancel-planning'(context) {
    const batch = await context.batch(noAnswer, { items: ['unbegun'], setup: `cd ${context.cwd}; ${UNTIL_GO}` });
    await context.untilExists('begun');
    await batch.cancel();
    await assert.rejects(batch.result());
    assert.equal((await context.workflow().describe()).status.name, 'CANCELLED');
  },

  async 'batch-hold'(context) {
    const script = byPrompt({ one: inOrder([NO_CREDIT, [bash('touch one')]]), two: rounds([bash('touch two')]) });
    const batch = await context.batch(script, { items: ['one', 'two'], branch: 'result', concurrency: 1 });
    await inPhase(batch, 'paused');
    await batch.signal('resume', undefined);
    await endsWith(batch, { merged: 2 });
  },

  /** With a `repo`, a batch watches its hosts and publishes its items' progress. */
  async 'batch-repo'(context) {
    const repo = `${context.cwd}.git`;
    git(context.cwd, 'clone', '--quiet', '--bare', '.', repo);
    const batch = await context.batch(byPrompt({ one: rounds([bash('touch one')]) }), {
      prompt: undefined,
      stages: [{ prompt: '{{item}}' }, { prompt: 'Sum up {{results}}', gather: true }],
      items: ['one'],
      repo,
      branch: 'result',
    });
    await endsWith(batch, { merged: 1 });
  },
};
