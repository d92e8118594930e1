// A batch has no session of its own to run its Notification hooks, which are those that its items inherit.
import { existsSync } from 'node:fs';
import type { HookFiring } from '../../agent/session/hooks';
import { hooksFor, notificationAbout, type TreeNews } from '../../agent/session/notifications';
import { SecretScope } from '../../agent/session/secret-scope';
import type { BatchResult } from '../../core/batch-api';
import { totalsOf } from '../../core/batch-progress';
import { taskOf } from '../../core/job';
import { dollars } from '../../core/text';
import { fireHooks } from '../../engines/hooks/fire';
import { hooksOf } from '../../engines/hooks/settings';
import { Commands } from '../../platform/commands/commands';
import { thaw } from '../../platform/configuration/layer';
import type { Batch } from './state/batches';

export function endingOfBatch({
  counts,
  branch,
  costUsd,
  isEstimate,
  remaining,
  left,
  problem,
}: BatchResult): TreeNews {
  const totals = `${totalsOf(counts) || 'No item ended'}${branch ? `, on ${branch}` : ''}`;
  const findings = remaining === 0 ? 'No finding is left.' : left?.split('\n')[0];
  return {
    kind: 'batch_end',
    why: [`${totals}, ${dollars(costUsd, isEstimate)}.`, findings, problem].filter(Boolean).join(' '),
  };
}

export async function notifyOfBatch(batch: Batch, news: TreeNews, { key, signal }: HookFiring): Promise<void> {
  const { host, ledger, plan } = batch;
  const { batchId, store } = ledger;
  const { heritage: inherited } = plan.brief;
  const hooks = hooksFor(news, hooksOf(inherited.layers.map(thaw)).hooks);
  // The batch that has all the repositories tells once for them.
  if (hooks.length === 0 || plan.partOf) return;

  const env = await host.environments.forUsersPrograms(inherited.environmentId, inherited.variables);
  const secrets = await new SecretScope(host.environments, inherited).known();
  const knownSecrets = async (): Promise<typeof secrets> => secrets;
  // The checkout of a `repo` is gone by the time that the batch has ended.
  const root = existsSync(inherited.lineage.projectRoot) ? inherited.lineage.projectRoot : host.home;
  await fireHooks(hooks, notificationAbout({ type: 'batch', id: batchId, task: taskOf(plan.job) }, news, secrets), {
    key,
    signal,
    store,
    root,
    cwd: root,
    sessionId: batchId,
    transcriptPath: store.folder,
    permissionMode: inherited.mode,
    commands: new Commands(store, host.supervisor, async () => env, { known: knownSecrets }),
    env,
    knownSecrets,
    meetsCondition: async () => false,
    audit: (record) => store.events.emit({ type: 'hook', ...record }),
  });
}
