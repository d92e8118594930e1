import assert from 'node:assert/strict';
import { git } from '../../../test/support/rig/broken-repository';
import { bash, rounds } from '../../../test/support/rig/script';
import { inPhase, type Scenario } from '../scenario';
import { byPrompt } from '../scripts';

export const REPOS: Record<string, Scenario> = {
  /** It waits for a budget and is sent guidance. Then two repositories share three slots, and a third is not there. */
  async 'batch-repos'(context) {
    const repos = ['one', 'two', 'absent'].map((name) => `${context.cwd}-${name}.git`);
    for (const repo of repos.slice(0, 2)) git(context.cwd, 'clone', '--quiet', '--bare', '.', repo);
    const batch = await context.batch(
      byPrompt({ first: rounds([bash('touch first')]), second: rounds([bash('touch second')]) }),
      {
        repos,
        items: ['first', 'second'],
        branch: 'result',
        concurrency: 3,
        maxBudgetUsd: 0.0001,
      },
    );
    await inPhase(batch, 'paused');
    await batch.send('Keep it short.');
    await batch.signal('setLimits', { maxBudgetUsd: 5 });
    const { repos: ended = [] } = await batch.result();
    assert.deepEqual(
      ended.map(({ isSuccess }) => isSuccess),
      [true, true, false],
    );
  },
};
