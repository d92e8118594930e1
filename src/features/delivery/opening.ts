// Takes a pull request from its place in the split to the forge.
import { some } from '../../core/text';
import { inertLine } from '../../engines/forges/inert-text';
import { batchTrailerOf, messageFor } from '../batch/job/commit-message';
import { type Delivery, fetchTip, type Pull } from './delivery';
import { type DeliveredCommit, pullRecordsOf } from './delivery-store';
import { destinationAt } from './destination';
import { beginFix } from './fixes';
import { PullChecks } from './pull-checks';
import { descriptionOf, pushedMessageFor } from './pull-text';

/** Checks it by itself on the base as that is now, and settles the commits that it is opened with. */
export async function preparePull(pull: Pull): Promise<void> {
  const base = await settleBase(pull);
  const { delivery, record } = pull;
  const { repository } = delivery.batch;
  const checks = await PullChecks.ofPull(pull);
  const verdict = await checks.trial(await commitsOf(pull), base);
  if ('failure' in verdict) {
    const awaited = await firstOpenBefore(pull);
    if (awaited) return pull.update({ ...record, waitsForBase: base, reason: `It waits for ${awaited}.` });
    const own = await workOnStart(pull, checks);
    if (!own) return pull.failOnBase(verdict.failure.reason);
    await pull.keep('rework', own);
    return beginFix(pull, { cause: 'stale', head: base, base, answers: [], work: own, failure: verdict.failure });
  }
  if (verdict.commit === base)
    return pull.update({ ...record, status: 'merged', reason: `${pull.baseBranch} has its changes already.` });

  const commit = (await repository.signed({ base, commit: verdict.commit })).at(-1) ?? verdict.commit;
  await pull.keep('push', { base, commit });
  await pull.update({
    ...record,
    status: 'opening',
    reason: undefined,
    opened: { base, commit, checks: verdict.checks },
  });
}

/** Each step first looks for its own effect, so all may be repeated until the record says that it is open. */
export async function openPull(pull: Pull): Promise<void> {
  const { delivery, planned, record } = pull;
  const { batch, options, plan } = delivery;
  const forge = await delivery.openForge();
  const { branch: head, owners } = planned;
  let found = await forge.findPull(head);
  if (!found) {
    // If it has moved, a person has built on the push of an earlier attempt.
    await forge.push(batch.repository.layout.git, head, '', record.opened?.commit ?? '');
    const text = { title: inertLine(planned.title), body: await descriptionOf(pull) };
    pull.signal.throwIfAborted();
    found = await forge.openPull({ ...text, head, base: pull.baseBranch, isDraft: options.draft });
  }
  const { number, url, state } = found;
  await pull.update({ ...record, number, url });
  if (state === 'open') {
    const unknown = await forge.addLabels(number, options.labels ?? []);
    if (unknown.length > 0) await batch.ledger.warn(`${plan.url} has no label ${some(unknown)}.`);
    const unasked = options.draft ? [] : await forge.requestReviews(number, owners);
    if (unasked.length > 0) await batch.ledger.warn(`${some(unasked)} could not be asked to review.`);
  }
  await pull.update({ ...pull.record, status: state });
  batch.ledger.store.notify(`Opened ${url}: ${planned.title}`);
}

/** Gives the commit of its base. Once that branch has been renamed, or merged and deleted, a base is chosen anew. */
async function settleBase(pull: Pull): Promise<string> {
  const { batch, options, openForge } = pull.delivery;
  const known = await fetchTip(pull.delivery, pull.baseBranch);
  if (known) return known;
  const { base, tip } = await destinationAt(await openForge(), batch.plan, options, batch.repository);
  await batch.ledger.warn(`The branch ${pull.baseBranch} is gone, so pull requests are opened against ${base}.`);
  await pull.update({ ...pull.record, baseBranch: base });
  return tip;
}

/** With the messages that they are pushed with. */
async function commitsOf({ planned, record: { reworked }, delivery }: Pull): Promise<DeliveredCommit[]> {
  const commits: DeliveredCommit[] = [];
  for (const commit of planned.commits) commits.push({ ...commit, message: await messageToPush(delivery, commit) });
  if (!reworked) return commits;
  const trailer = batchTrailerOf(delivery.batch.ledger.batchId);
  const [only, other] = commits;
  const message = only && !other ? only.message : `${inertLine(planned.title)}\n\n${trailer}`;
  return [{ id: reworked.commit, parent: reworked.base, message }];
}

/** What a person has written or reworded stays as it is. */
async function messageToPush({ sources }: Delivery, { source, message }: DeliveredCommit): Promise<string> {
  const plan = source && (await sources.planOf(source.batchId));
  if (!plan || message.trimEnd() !== messageFor(plan, source.batchId, source.index).toWellFormed()) return message;
  return pushedMessageFor(plan, source.batchId, source.index);
}

/** Its commits as one change, where they were made. Undefined if they cannot be told apart from the others there. */
async function workOnStart(pull: Pull, checks: PullChecks): Promise<{ base: string; commit: string } | undefined> {
  const { planned, record, delivery } = pull;
  if (record.reworked) return record.reworked;
  const needed = new Set(planned.after);
  for (const index of needed) for (const other of delivery.plan.pulls[index]?.after ?? []) needed.add(other);
  const before = [...needed].sort((a, b) => a - b).flatMap((index) => delivery.plan.pulls[index]?.commits ?? []);
  const base = await checks.apply(before, delivery.plan.start);
  if (!('commit' in base)) return undefined;
  const own = await checks.apply(planned.commits, base.commit);
  return 'commit' in own ? { base: base.commit, commit: own.commit } : undefined;
}

/** A retry's work was made on that of the batches before it, and may hold once theirs has been merged. */
async function firstOpenBefore({ delivery: { plan, sources, openForge } }: Pull): Promise<string | undefined> {
  for (const ledger of plan.earlier.map((batchId) => sources.ledgerOf(batchId))) {
    const unmerged = (await pullRecordsOf(ledger)).filter(({ status }) => status !== 'merged');
    const seen = await (await openForge()).pulls(unmerged.flatMap(({ number }) => number ?? []));
    const open = seen.find(({ state }) => state === 'open')?.url;
    if (open ?? unmerged.some(({ status }) => status === 'waiting')) return open ?? `the work of ${ledger.batchId}`;
  }
  return undefined;
}
