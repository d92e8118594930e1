import { randomUUID } from 'node:crypto';
import { type DeliverOptions, deliverSchema } from '../../core/delivery';
import { UserError } from '../../core/errors';
import type { Budget } from '../../core/limits';
import { parseOrExplain } from '../../core/parse';
import { oneLine, plural, some } from '../../core/text';
import { forgeRepositoryOf } from '../../engines/forges/address';
import type { BatchPlan } from '../../features/batch/state/batch-plan';
import { isIsolated, openBatch } from '../../features/batch/state/batches';
import { Ledger } from '../../features/batch/state/ledger';
import { CommitSources } from '../../features/delivery/branch-commits';
import { deliverablePlanOf, deliveryKeys, type PlannedPull } from '../../features/delivery/delivery-store';
import { remoteUrlOf } from '../../features/delivery/destination';
import { BranchSplit } from '../../features/delivery/splitting';
import { SupervisorLink } from '../../platform/commands/commands';
import { Environments } from '../../platform/commands/environment';
import { storageIn } from '../../platform/store/storage';
import { detachFrom } from '../follow/detach';
import { followBatch } from '../follow/follow-batch';
import { hasTerminal } from '../view/prompt';
import { print, printJson, say } from '../view/terminal';
import { connect } from './connect';

/** Every other flag overrides the field of the same name under the job's `deliver`. */
interface DeliverFlags extends DeliverOptions {
  outputFormat: 'text' | 'json';
  dryRun?: boolean;
  detach?: boolean;
  maxBudgetUsd?: Budget;
}

const SPLITTING = ['forge', 'remote', 'base', 'splitBy', 'maxFiles'] as const;

export async function deliver(id: string, flags: DeliverFlags): Promise<void> {
  const { outputFormat, dryRun, detach, maxBudgetUsd, ...given } = flags;
  const overrides = parseOrExplain(deliverSchema, given, 'The delivery');
  const storage = storageIn(process.env);
  const ledger = new Ledger(storage, id);
  const plan = await deliverablePlanOf(ledger);
  const stored = await ledger.store.journal.read(deliveryKeys.plan);
  if (stored && SPLITTING.some((field) => field in overrides))
    say(
      `${id} has been split before, so its pull requests stay as they are, and so does their base unless it is gone.`,
    );
  if (dryRun) return show(stored?.pulls ?? (await splitOf(ledger, plan, overrides)), outputFormat);

  const approvalTimeout = plan.job.approvalTimeout ?? (detach || hasTerminal() ? undefined : '0s');
  await using client = await connect({ startsWork: true });
  const handle = await client.deliver(id, { deliver: overrides, maxBudgetUsd, approvalTimeout });
  await (detach ? detachFrom('batch', handle, outputFormat) : followBatch(handle, outputFormat));
}

/** It asks no forge and runs no check, so it knows only the needs that the job declares. */
async function splitOf(ledger: Ledger, plan: BatchPlan, overrides: DeliverOptions): Promise<PlannedPull[]> {
  const { env } = process;
  const storage = storageIn(env);
  const host = {
    ...storage,
    queue: '',
    environments: new Environments(storage.home, env),
    supervisor: new SupervisorLink(''),
  };
  // Under another name it gets a pool of its own, and so cannot remove that of a delivery which is running.
  const batch = { ...(await openBatch(host, new Ledger(storage, `dry-run-${randomUUID()}`), plan)), ledger };
  if (!isIsolated(batch)) throw new UserError('A batch without isolation has no branch.');
  const options = { ...plan.job.deliver, ...overrides };
  const { kind } = forgeRepositoryOf(await remoteUrlOf(plan.job, options, batch.repository), options.forge, env);
  const branch = { batch, sources: new CommitSources(batch), options, runId: plan.runId };
  const { commits } = await branch.sources.undelivered();
  const pulls = await (await BranchSplit.of(branch, commits, commits[0]?.parent ?? batch.plan.base, kind)).pulls();
  await batch.repository.pool.remove();
  return pulls;
}

async function show(pulls: readonly PlannedPull[], format: 'text' | 'json'): Promise<void> {
  const shown = pulls.map(({ title, branch, items, files, owners, after }) => ({
    title,
    branch,
    items,
    files,
    owners,
    after: after.map((index) => index + 1),
  }));
  if (format === 'json') return printJson({ dry_run: true, pull_requests: shown });
  for (const [index, { title, items, files, owners, after }] of shown.entries()) {
    const facts = [
      `${plural(files.length, 'file')}: ${some(items)}`,
      owners.length > 0 && `for ${some(owners)}`,
      after.length > 0 && `after ${after.join(', ')}`,
    ];
    print(`${index + 1}. ${oneLine(title, 200)}\n   ${facts.filter(Boolean).join('; ')}`);
  }
  say(`${plural(pulls.length, 'pull request')}. Nothing was sent.`);
}
