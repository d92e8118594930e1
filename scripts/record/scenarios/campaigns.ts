import assert from 'node:assert/strict';
import { git } from '../../../test/support/rig/broken-repository';
import { until } from '../../../test/support/rig/program';
import { bash, type Script, text } from '../../../test/support/rig/script';
import type { Scenario } from '../scenario';
import { heldReply } from '../scripts';

/** It reports the first of two words that the notes still have. */
const SURVEY = `for word in first second; do if grep -q $word notes.txt; then echo "notes.txt:1:1: error: has $word"; exit 1; fi; done`;

export const CAMPAIGNS: Record<string, Scenario> = {
  /** Two rounds. In the first, the cheap model leaves the finding, and the dear one fixes it. */
  async 'campaign-rounds'(context) {
    const script: Script = ({ purpose, round, body, shown }) => {
      if (purpose === 'lesson') return [text('Replace the word.')];
      if (round > 0) return [text('Done.')];
      if (shown.includes('has second')) return [bash('echo clean > notes.txt')];
      return [bash(body.model.includes('opus') ? 'echo second > notes.txt' : 'echo more >> notes.txt')];
    };
    const job = { items: { survey: SURVEY }, models: ['haiku', 'opus'], verifyAttempts: 1, branch: 'result' };
    const { rounds, remaining } = await (await context.batch(script, job)).result();
    assert.deepEqual([rounds?.length, remaining, git(context.cwd, 'show', 'result:notes.txt').trim()], [2, 0, 'clean']);
  },

  /** Guidance reaches a running item, which fails all the same, and passes on the one more try that the playbook earns it. */
  async 'batch-guidance'(context) {
    const first = heldReply([bash('touch wrong')]);
    const script: Script = (asked) => {
      if (asked.purpose === 'lesson') return [text('Touch the right file.')];
      if (asked.round > 0) return [text('Done.')];
      return asked.shown.includes('Touch the right file.') ? [bash('touch right')] : first.script(asked);
    };
    const batch = await context.batch(script, { items: ['one'], verify: 'test -e right', verifyAttempts: 1 });
    await context.untilAsked(1);
    await batch.signal('message', { text: 'Mind the name.' });
    const session = context.rig.client.attach(`${batch.id}-item-1-session-1`);
    await until('the guidance', async () => (await session.status()).queuedMessages > 0);
    first.open();
    assert.ok((await batch.result()).isSuccess);
  },
};
