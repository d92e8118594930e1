// One pass over a delivery's pull requests: it polls, answers, sends and opens, as far as each is due.
import { DEFAULT_POLL_EVERY, deliveryProgressOf } from '../../core/delivery';
import type { DeliveryNews } from '../../core/delivery-ports';
import { afterRetry, countsAsOpen, dueOutboxOf, wantedFixOf } from '../../core/delivery-state';
import { UserError } from '../../core/errors';
import { oneLine } from '../../core/text';
import { durationMs } from '../../core/time';
import { RateLimited } from '../../engines/forges/forge';
import { digest } from '../../platform/files/digest';
import { type Delivery, fetchTip, Pull } from './delivery';
import { deliveryKeys } from './delivery-store';
import { answerSighting, noteSighting } from './following';
import { openPull, preparePull } from './opening';
import { sendOutbox } from './outbox';
import { PullWatcher, type Sighting } from './pull-watcher';

/** After this long a pass opens no more, so that its progress is shown and the open ones are polled. */
const OPENING_MS = 20_000;
/** How soon the store is looked at again while a fix or a reply is under way. The forge is not polled any sooner. */
const BUSY_PAUSE_MS = 2000;
/** A person may reopen one. Each costs a request, so after the first poll they take turns. */
const CLOSED_A_POLL = 2;

const isLost = ({ record: { status } }: Pull): boolean => status === 'closed' || status === 'failed';

export class DeliveryPasses {
  private readonly pollMs: number;
  private readonly watcher: PullWatcher;
  private pollDueAt = 0;
  private writesDueAt = 0;
  private closedTurn: number | undefined;
  /** The commits of the base branches at the last poll. */
  private bases = new Map<string, string>();
  /** By pull request, whether it conflicts at the two commits of `key`. */
  private readonly conflicts = new Map<number, { key: string; hasConflict: boolean }>();

  constructor(readonly delivery: Delivery) {
    this.pollMs = durationMs(delivery.options.pollEvery ?? DEFAULT_POLL_EVERY);
    this.watcher = new PullWatcher(this.pollMs);
  }

  /** `pauseMs` is how long there is no use in another. */
  async next(followsUntil: number, signal: AbortSignal): Promise<{ news: DeliveryNews; pauseMs: number }> {
    const { delivery } = this;
    await delivery.records.refresh();
    const pulls = Pull.allOf(delivery, signal);
    const isFollowing = Date.now() < followsUntil;
    if (Date.now() >= this.pollDueAt) await this.poll(pulls, isFollowing);
    for (const pull of pulls) {
      const outbox = dueOutboxOf(pull.record);
      // A push is git's, and so not among the writes that are limited.
      if (outbox?.push ?? (outbox && this.mayWrite)) await sendOutbox(pull).catch(this.holdWrites);
    }
    const isBusy = await this.openDue(pulls);
    if (isFollowing && followsUntil < Number.MAX_SAFE_INTEGER) await this.tellOfFollowing(followsUntil);

    const fixes = pulls.flatMap(({ record, index, name }) => {
      const fix = wantedFixOf(record);
      return fix ? { id: fix.id, pull: index, summary: oneLine(`Fix ${name}`) } : [];
    });
    const isUnderWay = fixes.length > 0 || pulls.some(({ record }) => dueOutboxOf(record));
    const isAwaited = pulls.some(({ record: { status } }) => status === 'open' || status === 'waiting');
    const isOver = !isBusy && !isUnderWay && !(isFollowing && isAwaited);
    const progress = deliveryProgressOf(delivery.records.resultsOf(delivery.plan));
    const news = { progress, fixes, isBusy, isOver };
    const dueAt = Math.min(this.pollDueAt, isFollowing ? followsUntil : Infinity, isBusy ? this.writesDueAt : Infinity);
    const pauseMs = Math.min(dueAt - Date.now(), isUnderWay ? BUSY_PAUSE_MS : Infinity);
    return { news: { ...news, digest: digest(news) }, pauseMs };
  }

  private get mayWrite(): boolean {
    return Date.now() >= this.writesDueAt;
  }

  /** The hour's writes may be spent while reads still pass, so the polls and the fixes go on. */
  private readonly holdWrites = (error: unknown): void => {
    if (!(error instanceof RateLimited) || error.waitMs <= this.pollMs) throw error;
    if (this.mayWrite) this.delivery.batch.ledger.store.notify(error.message);
    this.writesDueAt = Date.now() + error.waitMs;
  };

  /** Whoever waits for the result should know for how long. */
  private async tellOfFollowing(until: number): Promise<void> {
    const { store, batchId } = this.delivery.batch.ledger;
    const key = deliveryKeys.following(until);
    if ((await store.journal.exists(key)) || !(await store.journal.create(key, true)).created) return;
    const end = `${new Date(until).toISOString().slice(0, 16).replace('T', ' ')} UTC`;
    store.notify(
      `Following the pull requests until all are merged or closed, or until ${end}. That goes on after Ctrl-C. To stop it: longhaul cancel ${batchId}`,
    );
  }

  private async poll(all: readonly Pull[], isFollowing: boolean): Promise<void> {
    const { delivery } = this;
    const startedAt = Date.now();
    const pulls = [...all.filter(({ record }) => record.status === 'open'), ...this.nextClosed(all)];
    const numbers = pulls.flatMap(({ record }) => record.number ?? []);
    const forge = await delivery.openForge();
    const sightings = await this.watcher.poll(forge, numbers, startedAt);
    const names = new Set([
      ...sightings.flatMap(({ state, base }) => (state === 'open' ? base : [])),
      ...all.flatMap(({ record, baseBranch }) => (record.status === 'waiting' ? baseBranch : [])),
    ]);
    this.bases = await forge.fetch(delivery.batch.repository.layout.git, [...names]);
    for (const pull of pulls) {
      const seen = sightings.find(({ number }) => number === pull.record.number);
      const open = seen?.state === 'open' ? seen : undefined;
      const isUnderWay = (pull.record.fix ?? pull.record.outbox) !== undefined;
      // While it is being fixed or answered, only a change of its state is news.
      if (open && isUnderWay && pull.record.status === 'open') continue;
      const base = (open && this.bases.get(open.base)) ?? '';
      await noteSighting(pull, seen, open && base ? await this.hasConflict(pull, open, base) : false);
      if (open && isFollowing && !isUnderWay && this.hasRoomForFix(all)) await answerSighting(pull, open, base);
    }
    this.pollDueAt = startedAt + this.pollMs;
    this.closedTurn = (this.closedTurn ?? 0) + CLOSED_A_POLL;
  }

  private nextClosed(all: readonly Pull[]): Pull[] {
    const { closedTurn } = this;
    const closed = all.filter(({ record }) => record.status === 'closed');
    return closed.filter((_, at) => closedTurn === undefined || (at + closedTurn) % closed.length < CLOSED_A_POLL);
  }

  /** Git works that out here, which costs the forge no request. */
  private async hasConflict({ index }: Pull, { commit: head, head: branch }: Sighting, base: string): Promise<boolean> {
    const { repository } = this.delivery.batch;
    const key = `${head} ${base}`;
    const known = this.conflicts.get(index);
    if (known?.key === key) return known.hasConflict;
    const tip = (await repository.commitOf(head)) ?? (await fetchTip(this.delivery, branch));
    const hasConflict = tip === head && (await repository.divergence(head, base)).conflicts !== undefined;
    this.conflicts.set(index, { key, hasConflict });
    return hasConflict;
  }

  /** True if it has left some for the next pass. */
  private async openDue(pulls: readonly Pull[]): Promise<boolean> {
    const until = Date.now() + OPENING_MS;
    let open = pulls.filter(({ record }) => countsAsOpen(record)).length;
    for (const pull of pulls) {
      const lacked = pulls[pull.record.lacks ?? -1];
      if (lacked && !isLost(lacked)) await pull.update(afterRetry(pull.record));
      const { record } = pull;
      const isDue = record.status === 'waiting' ? await this.hasTurn(pull, pulls, open) : record.status === 'opening';
      if (!isDue) continue;
      if (Date.now() > until || !this.mayWrite) return true;
      await this.open(pull).catch(this.holdWrites);
      if (!this.mayWrite) return true;
      open += Number(countsAsOpen(pull.record)) - Number(countsAsOpen(record));
    }
    return false;
  }

  /** Notes what it waits for, if that is another pull request. */
  private async hasTurn(pull: Pull, pulls: readonly Pull[], open: number): Promise<boolean> {
    const { record, planned } = pull;
    const needed = planned.after.flatMap((index) => pulls[index] ?? []).filter((one) => one.record.status !== 'merged');
    const lost = needed.find(isLost);
    if (lost) await pull.fail(`It needs ${lost.name}, which was not merged.`, { ...record, lacks: lost.index });
    else if (needed[0]) await pull.update({ ...record, reason: `It waits for ${needed[0].name}.` });
    const waitsForBase = record.waitsForBase !== undefined && record.waitsForBase === this.bases.get(pull.baseBranch);
    if (needed.length > 0 || record.fix || waitsForBase) return false;
    // It may turn out to need a fix.
    return open < (this.delivery.options.maxOpen ?? Infinity) && this.hasRoomForFix(pulls);
  }

  private async open(pull: Pull): Promise<void> {
    try {
      if (pull.record.status === 'waiting') await preparePull(pull);
      if (pull.record.status === 'opening') await openPull(pull);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      if (pull.record.number === undefined) return pull.fail(error.message);
      await this.delivery.batch.ledger.warn(`${pull.name} lacks its labels or reviewers. ${error.message}`);
      await pull.update({ ...pull.record, status: 'open' });
    }
  }

  private hasRoomForFix(pulls: readonly Pull[]): boolean {
    return pulls.filter(({ record }) => wantedFixOf(record)).length < this.delivery.batch.plan.job.concurrency;
  }
}
