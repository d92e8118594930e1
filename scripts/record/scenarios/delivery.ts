import assert from 'node:assert/strict';
import { startGitHub } from '../../../test/support/github';
import { git } from '../../../test/support/rig/broken-repository';
import { until } from '../../../test/support/rig/program';
import { bash } from '../../../test/support/rig/script';
import { inPhase, pendingApproval, type Scenario } from '../scenario';
import { DONE, inOrder } from '../scripts';

export const DELIVERY: Record<string, Scenario> = {
  /** A comment is answered by a fix that waits for approval across a new run. Then it is cancelled, and delivered again. */
  async delivery(context) {
    const { rig, cwd, name } = context;
    const github = await startGitHub(cwd);
    git(cwd, 'remote', 'add', 'origin', github.url);
    await rig.replaceWorker(github.env);

    const script = inOrder([[bash('touch work')], DONE, [bash('mkdir more && cp work more')]]);
    const deliver = { follow: '1h', pollEvery: '1s' };
    const batch = await context.batch(script, { items: ['one'], allowedTools: ['Bash(touch:*)'], deliver });
    await until('the pull request', async () => (await batch.status()).delivery?.counts.open === 1);
    github.add(1, 'comments', 'reviewer', { body: 'More, please.' });
    const approval = await pendingApproval(batch, 'mkdir');
    await context.fillHistory();
    await batch.approve(approval);
    await until('the reply', () => github.pullAt(1).comments.length === 2);

    await batch.signal('pause', undefined);
    await inPhase(batch, 'paused');
    await batch.signal('resume', undefined);
    await batch.signal('setLimits', { deadline: '2h' });
    await batch.cancel();
    await batch.result();

    Object.assign(github.pullAt(1), { state: 'closed', mergedAt: new Date().toISOString() });
    const again = await rig.client.deliver(name);
    await context.record(name);
    assert.equal((await again.result()).pull_requests?.[0]?.state, 'merged');
    assert.deepEqual(github.violations, []);
    await Promise.all([github.stop(), rig.replaceWorker()]);
  },
};
