import path from 'node:path';
import type { ItemStep } from '../../../core/batch-ports';
import { Superseded } from '../../../core/errors';
import type { Failure, ItemOutcome, ItemRecord, KeptWork, OutcomeOf } from '../../../core/item-record';
import { clip, some } from '../../../core/text';
import { type Fields, fillShell } from '../../../engines/templates/template';
import type { Capture } from '../../../platform/checkouts/capture';
import type { Checkout } from '../../../platform/checkouts/checkout';
import type { CommitRange } from '../../../platform/git/commits';
import { redacted } from '../../../platform/secrets/redaction';
import type { Journal } from '../../../platform/store/journal';
import { FileRecords } from '../../../platform/store/records';
import { checksOf, coveredBy, type JobChecks, setupOf, type WorkVerdict } from '../checks/job-checks';
import { commandsOf, type JobCommandRunner } from '../checks/job-commands';
import { messageFor } from '../job/commit-message';
import { type IsolatedBatch, keepWork, tipOf } from '../state/batches';
import { batchKeys, stepPart } from '../state/journal-keys';
import { itemName } from '../state/ledger';
import { codemodFailed, type ItemWorkspace, type SessionPlacement } from './workspace';

const MAX_DIFF_CHARS = 20_000;

/** An item's work, with the verdict of its checks if it was worth asking them. */
type CheckedWork = Omit<Capture, 'unstaged' | 'outdated'> & WorkVerdict;

/** A step of an item that has a checkout of its own. */
export class InCheckout implements ItemWorkspace {
  readonly name: string;
  readonly cwd: string;
  readonly checkout: Checkout;
  /** Undefined for the gathering stage. */
  private readonly fields: Fields | undefined;
  private readonly journal: Journal;
  private readonly commands: JobCommandRunner;
  private readonly checks: JobChecks;
  /** The outcome of the last check of this step's session. */
  private readonly verdicts: FileRecords;
  /** Set once the session has ended, if its files cannot have changed since it passed. */
  private passed: CheckedWork | undefined;

  constructor(
    readonly batch: IsolatedBatch,
    readonly step: ItemStep,
    record: ItemRecord | undefined,
    signal: AbortSignal,
  ) {
    const { host, plan, repository } = batch;
    this.name = itemName(step.batchId, step.index, record?.moves?.length);
    this.checkout = repository.checkout(this.name);
    this.cwd = this.checkout.cwd;
    this.fields = plan.items[step.index]?.fields;
    this.commands = commandsOf(batch, this.name, signal);
    this.journal = this.commands.store.journal;
    this.checks = checksOf(batch, signal);
    this.verdicts = new FileRecords(path.join(this.commands.store.folder, 'verdicts'), host.cipher);
  }

  /** At the branch's tip, which has what the item depends on, or where its work on another host began. */
  async prepare({ work, standing, restarts }: ItemRecord): Promise<ItemOutcome> {
    const { batch, checkout, fields, journal, cwd } = this;
    const { seq } = this.step;
    const prepared = batchKeys.preparedCommit(seq, restarts);
    // A retry finds the checkout changed, so it must take what the first attempt found.
    const once: Journal['once'] = (key, find) => this.exclusively(() => journal.once(key, find));
    if (work) await batch.remote?.obtain(work.commit);
    let base = await journal.read(prepared);
    if (base === undefined) {
      const commit = await once(batchKeys.startCommit(seq, restarts), async () => {
        const start = standing === 'moved' && work ? work.base : await tipOf(batch);
        if (!start) throw new Error(`The branch ${batch.plan.branch} has been deleted.`);
        return start;
      });
      const setup = fields && setupOf(batch.plan.job, fields);
      const assertDue = async (): Promise<void> => {
        await this.assertCurrent();
        if (await journal.exists(prepared)) throw new Superseded();
      };
      const user = stepPart(seq, 'base', restarts);
      const failure = await this.checks.runner.prepare({ checkout, commit, setup, user, assertDue });
      if (failure) return { kind: 'failed', failure };
      base = await once(prepared, async () => (setup ? checkout.markPrepared() : commit));
    }
    const conflicts = work ? await once(batchKeys.conflicts(seq, restarts), () => checkout.overlay(work, base)) : [];
    return { kind: 'prepared', base, conflicts, cwd };
  }

  async codemod(record: ItemRecord): Promise<ItemOutcome> {
    const { checkout, commands, fields = {}, cwd } = this;
    const { codemod = '', setup } = this.batch.plan.job;
    const key = stepPart(this.step.seq, 'codemod', record.restarts);
    const ran = await commands.run(key, fillShell(codemod, fields), { checkout, hasInstalls: setup === undefined });
    if (await this.isLost(key)) return { kind: 'files_lost' };
    if (ran.failure !== undefined) return codemodFailed(ran, codemod, fields, cwd);
    const checked = await this.checkedWork(record, key);
    const { failure, work } = checked;
    this.passed = failure ? undefined : checked;
    return { kind: 'codemod_ran', failure, hasWorked: work.commit !== work.base };
  }

  /** What the spec of a session needs to work here. The last stage's is checked. */
  async forSession(record: ItemRecord, isLast: boolean): Promise<SessionPlacement> {
    const { batchId, index, seq } = this.step;
    const { setup, verify } = this.batch.plan.job;
    this.passed = undefined;
    const environment = await this.commands.environment();
    const variables = await this.checkout.variables(environment, { hasInstalls: setup === undefined, command: verify });
    const hasChecks =
      verify ?? record.repair ?? this.batch.plan.rounds ?? (await this.checks.hooksOn('', '', this.fields ?? {}));
    return { variables, item: isLast && hasChecks ? { batchId, index, seq: seq + 1 } : undefined };
  }

  /** What the agent is told. A deleted checkout, or work that no commit can hold, is for the next step to deal with. */
  async check(record: ItemRecord, key: string): Promise<Failure | undefined> {
    await this.verdicts.remove(String(this.step.seq));
    if (!(await this.checkout.isOpen())) return undefined;
    const checked = await this.checkedWork(record, key);
    await this.verdicts.create(String(this.step.seq), checked);
    return checked.failure;
  }

  /** Finds out how things stand after a session, or after a wait for the budget. */
  async inspect(ended?: OutcomeOf<'session_ended'>): Promise<ItemOutcome> {
    const last = await this.verdicts.read<CheckedWork>(String(this.step.seq));
    const isLost = await this.isLost(String(this.step.seq));
    // A Stop hook runs after the check, and may change files.
    const isFinal = isLost || !this.batch.plan.brief.heritage.layers.some(({ values }) => values.hooks);
    if (ended?.reason === 'completed' && isFinal) this.passed = last;
    if (isLost && !this.passed) return { kind: 'files_lost' };
    return ended ? { ...ended, failure: last?.failure } : { kind: 'due' };
  }

  /** The work is put under a ref however the item ended. */
  async seal(record: ItemRecord): Promise<ItemOutcome> {
    const { batch, checkout, fields } = this;
    await this.exclusively(async () => {
      if (batch.plan.job.setup) await this.checks.runner.end(checkout);
      await this.commands.end();
    });
    if (this.step.isCancelled && record.base && batch.remote && record.host !== batch.host.queue) {
      // Its checkout is on another host, so only its last checkpoint can be kept.
      const published = await batch.remote.publishedAs(this.name);
      return { kind: 'sealed', kept: published && { ref: published.ref } };
    }
    if (!this.passed && (!record.base || !(await checkout.isOpen()))) return { kind: 'sealed' };
    const key = record.standing === 'ready' ? stepPart(this.step.seq, 'seal', record.restarts) : undefined;
    const { work, inSubmodules, unfiltered, failure, log } = this.passed ?? (await this.checkedWork(record, key));
    const changed = (await batch.repository.changes(work)).map((change) => change.path);
    const kept = changed.length > 0 ? await this.keep(record, work, changed) : undefined;

    const touched = fields ? changed.filter(coveredBy(this.cwd, batch.plan.job.protect, fields)) : [];
    const keptIn = inSubmodules.length + unfiltered.length > 0 ? checkout.root : undefined;
    const violations = [
      touched.length > 0 && `It changed protected files: ${some(touched)}.`,
      inSubmodules.length > 0 &&
        `It changed files inside a submodule, which the branch cannot hold: ${some(inSubmodules)}.`,
      unfiltered.length > 0 &&
        `It wrote files that would be stored in clear, because their git filter is not set up here or does not cover them: ${some(unfiltered)}.`,
      keptIn && `They are kept in ${keptIn}.`,
    ];
    const violation = violations.filter(Boolean).join(' ') || undefined;
    return { kind: 'sealed', kept, keptIn, violation, failure, log };
  }

  /** Publishes the files as they are, so that another host could go on from them. */
  async checkpoint({ base, repair }: ItemRecord): Promise<void> {
    const { remote } = this.batch;
    if (remote && base && !repair && (await this.checkout.isOpen()))
      await remote.publish(this.name, (await this.checkout.capture(base)).work);
  }

  /** Once the step is on record, and the item is out of the agents' hands. */
  release(): Promise<void> {
    const { batch, step, checkout } = this;
    return checkout.alone(async () => {
      // After a further record the checkout is a repair's, which a late attempt must leave be.
      if (!(await batch.ledger.read({ index: step.index, seq: step.seq + 2 }))) await checkout.release();
    });
  }

  /** The files as a commit. With a `key` they are checked, unless they cannot be merged anyway. */
  private async checkedWork(record: ItemRecord, key: string | undefined): Promise<CheckedWork> {
    const { checkout, checks, fields, step } = this;
    const conflicts = record.repair?.conflicts ?? [];
    const { unstaged, outdated, ...capture } = await checkout.alone(() => checkout.capture(record.base));
    if (outdated) {
      const reason = `It went back to an older commit, and there changed ${some(outdated)}, which other work has changed since.`;
      return { ...capture, failure: { reason, log: `Commit your change, and run: git rebase ${capture.work.base}` } };
    }
    const marked = await checkout.stillInConflict(conflicts.filter((file) => !checks.isGenerated(file)));
    if (marked.length > 0)
      return { ...capture, failure: { reason: `There are still conflict markers in ${some(marked)}.` } };
    if (key === undefined || !fields || capture.inSubmodules.length + capture.unfiltered.length > 0) return capture;

    const message = messageFor(this.batch.plan, step.batchId, step.index);
    const run = { name: this.name, key, fields };
    return { ...capture, ...(await checks.onItem(capture.work, unstaged, record, message, run)) };
  }

  private async keep({ repair }: ItemRecord, work: CommitRange, changed: string[]): Promise<KeptWork> {
    await this.assertCurrent();
    const kept = await keepWork(this.batch, repair ? `${this.name}-repair` : this.name, work);
    // It is cut last, since half of a secret would not be known for one.
    const diff = await this.batch.repository.diff(work, 2 * MAX_DIFF_CHARS);
    const secrets = await this.commands.secrets.known([], this.cwd);
    const shown = redacted(diff, secrets);
    return { ...kept, diff: clip(shown, MAX_DIFF_CHARS), files: shown.length > MAX_DIFF_CHARS ? changed : undefined };
  }

  /** A retry may find the checkout made anew, and must take the same path. */
  private async isLost(during: string): Promise<boolean> {
    const key = batchKeys.checkoutLost(during);
    if (await this.journal.exists(key)) return true;
    if (await this.checkout.isOpen()) return false;
    await this.assertCurrent();
    return this.journal.write(key, true);
  }

  /** With the checkout's lock, unless the step has been overtaken. */
  private exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.checkout.alone(() => this.assertCurrent().then(work));
  }

  /** Once the step is on record, the checkout and its processes are a later step's. */
  private async assertCurrent(): Promise<void> {
    const { index, seq } = this.step;
    if (await this.batch.ledger.read({ index, seq: seq + 1 })) throw new Superseded();
  }
}
