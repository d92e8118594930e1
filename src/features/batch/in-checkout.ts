import path from 'node:path';
import { SessionStore } from '../../agent/state/session-store';
import type { ItemStep } from '../../core/batch-ports';
import { Superseded } from '../../core/errors';
import type { Failure, ItemRecord } from '../../core/item-record';
import type { ItemOutcome, Sealed, SessionEnded } from '../../core/item-transitions';
import { clip, some } from '../../core/text';
import type { Fields } from '../../engines/templates/placeholders';
import { fillShell } from '../../engines/templates/template';
import type { Capture, Checkout } from '../../platform/checkouts/checkout';
import type { Work } from '../../platform/git/commits';
import { redacted } from '../../platform/secrets/redaction';
import { FileRecords } from '../../platform/store/records';
import { checksOf, type IsolatedBatch, tipOf } from './batches';
import { messageFor } from './commits';
import { codemodFailed, type ItemWorkspace } from './item-workspace';
import { coveredBy, distinct, type JobChecks, setupOf, verifyOf } from './job-checks';
import { JobCommandRunner } from './job-commands';
import { placeName } from './ledger';

const MAX_DIFF_CHARS = 20_000;

/** An item's work, with the verdict of its checks if it was worth asking them. */
interface Candidate extends Omit<Capture, 'unstaged' | 'outdated'> {
  readonly failure?: Failure;
  readonly log?: string;
}

/** A step of an item that has a checkout of its own. */
export class InCheckout implements ItemWorkspace {
  readonly name: string;
  readonly cwd: string;
  private readonly checkout: Checkout;
  /** Undefined for the gathering stage. */
  private readonly fields: Fields | undefined;
  private readonly store: SessionStore;
  private readonly commands: JobCommandRunner;
  private readonly checks: JobChecks;
  /** The outcome of the last check of this step's session. */
  private readonly verdicts: FileRecords;
  /** Set once the session has ended, if its files cannot have changed since it passed. */
  private passed: Candidate | undefined;

  constructor(
    readonly batch: IsolatedBatch,
    readonly step: ItemStep,
    record: ItemRecord | undefined,
    signal: AbortSignal,
  ) {
    const { host, plan, repository } = batch;
    this.name = placeName(step.batchId, step.index, record ?? {});
    this.checkout = repository.checkout(this.name);
    this.cwd = this.checkout.cwd;
    this.fields = plan.items[step.index]?.fields;
    this.store = new SessionStore(host, this.name);
    this.commands = new JobCommandRunner(host, this.store, plan.brief.heritage, signal);
    this.checks = checksOf(batch, signal);
    this.verdicts = new FileRecords(path.join(this.store.folder, 'verdicts'), host.cipher);
  }

  /** At the branch's tip, which has what the item depends on, or where its work on another host began. */
  async prepare(record: ItemRecord): Promise<ItemOutcome> {
    const { batch, checkout, fields, cwd } = this;
    const { work, standing } = record;
    const { journal } = this.store;
    const key = this.keyOf('base', record);
    if (work) await batch.remote?.obtain(work.commit);
    let base = await journal.resultOf<string>(key);
    if (base === undefined) {
      const commit = await this.once(this.keyOf('start', record), async () => {
        const start = standing === 'moved' && work ? work.base : await tipOf(batch);
        if (!start) throw new Error(`The branch ${batch.plan.branch} has been deleted.`);
        return start;
      });
      const setup = fields && setupOf(batch.plan.job, fields);
      const assertDue = async (): Promise<void> => {
        await this.assertDue();
        if (await journal.has(key)) throw new Superseded();
      };
      const failure = await this.checks.runner.prepare({ checkout, commit, setup, user: key, assertDue });
      if (failure) return { kind: 'command_failed', failure };
      base = await this.once(key, async () => (setup ? checkout.markPrepared() : commit));
    }
    const prepared = base;
    const conflicts = work
      ? await this.once(this.keyOf('overlay', record), () => checkout.overlay(work, prepared))
      : [];
    return { kind: 'prepared', base, conflicts, cwd };
  }

  async codemod(record: ItemRecord): Promise<ItemOutcome> {
    const { checkout, fields = {}, cwd } = this;
    const { codemod = '' } = this.batch.plan.job;
    const key = this.keyOf('codemod', record);
    const ran = await this.commands.run(key, fillShell(codemod, fields), { checkout, hasInstalls: this.hasInstalls });
    if (await this.isLost(`${key}-lost`)) return { kind: 'files_lost' };
    if (ran.failure !== undefined) return codemodFailed(ran, codemod, fields, cwd);
    const candidate = await this.candidate(record, key);
    const { failure, work } = candidate;
    this.passed = failure ? undefined : candidate;
    return { kind: 'codemod_ran', failure, hasWorked: work.commit !== work.base };
  }

  async forSession(record: ItemRecord, isLast: boolean): ReturnType<ItemWorkspace['forSession']> {
    const { batchId, index, seq } = this.step;
    this.passed = undefined;
    const variables = await this.checkout.variables(await this.commands.environment(), {
      hasInstalls: this.hasInstalls,
      command: this.batch.plan.job.verify,
    });
    const hasChecks = Boolean(
      this.batch.plan.job.verify ?? record.repair ?? (await this.checks.hooksOn('', '', this.fields ?? {})),
    );
    return { variables, item: isLast && hasChecks ? { batchId, index, seq: seq + 1 } : undefined };
  }

  /** What the agent is told. A deleted checkout, or work that no commit can hold, is for the next step to deal with. */
  async check(record: ItemRecord, key: string): Promise<Failure | undefined> {
    await this.verdicts.remove(String(this.step.seq));
    if (!(await this.checkout.isOpen())) return undefined;
    const candidate = await this.candidate(record, key);
    await this.verdicts.create(String(this.step.seq), candidate);
    return candidate.failure;
  }

  async takeBack(ended: SessionEnded | undefined): Promise<ItemOutcome> {
    const last = await this.verdicts.read<Candidate>(String(this.step.seq));
    const isLost = await this.isLost(`${this.step.seq}-lost`);
    // A Stop hook runs after the check, and may change files.
    const isFinal = isLost || !this.batch.plan.brief.heritage.layers.some(({ values }) => values.hooks);
    if (ended?.reason === 'completed' && isFinal) this.passed = last;
    if (isLost && !this.passed) return { kind: 'files_lost' };
    return ended ? { ...ended, failure: last?.failure } : { kind: 'due' };
  }

  /** The work is put under a ref whatever its standing. */
  async seal(record: ItemRecord): Promise<ItemOutcome> {
    const { batch, checkout, fields } = this;
    await checkout.alone(() => this.assertDue().then(() => this.endCommands()));
    if (!this.passed && (!record.base || !(await checkout.isOpen()))) return { kind: 'sealed' };
    const key = record.standing === 'ready' ? this.keyOf('seal', record) : undefined;
    const { work, inSubmodules, unfiltered, failure, log } = this.passed ?? (await this.candidate(record, key));
    const changed = (await batch.repository.changes(work)).map((change) => change.path);
    const kept =
      changed.length > 0 ? await this.keep(`${this.name}${record.repair ? '-repair' : ''}`, work) : undefined;

    const touched = fields ? changed.filter(coveredBy(this.cwd, batch.plan.job.protect, fields)) : [];
    const keptIn = inSubmodules.length + unfiltered.length > 0 ? checkout.root : undefined;
    const trespasses = [
      touched.length > 0 && `It changed protected files: ${some(touched)}.`,
      inSubmodules.length > 0 &&
        `It changed files inside a submodule, which the branch cannot hold: ${some(inSubmodules)}.`,
      unfiltered.length > 0 &&
        `It wrote files that would be stored in clear, because their git filter is not set up here or does not cover them: ${some(unfiltered)}.`,
      keptIn && `They are kept in ${keptIn}.`,
    ];
    const trespass = trespasses.filter(Boolean).join(' ') || undefined;
    return { kind: 'sealed', kept, keptIn, trespass, failure, log };
  }

  unsealed(reason: string): Sealed {
    const keptIn = this.checkout.root;
    return { keptIn, trespass: `Its work could not be saved, and is left in ${keptIn}: ${reason}` };
  }

  async checkpoint({ base, repair }: ItemRecord): Promise<void> {
    const { remote } = this.batch;
    if (remote && base && !repair && (await this.checkout.isOpen()))
      await remote.publish(this.name, (await this.checkout.capture(base)).work);
  }

  leave(): Promise<void> {
    const { batch, step, checkout } = this;
    return checkout.alone(async () => {
      // After a further record the checkout is a repair's, which a late attempt must leave be.
      if (!(await batch.ledger.read({ index: step.index, seq: step.seq + 2 }))) await checkout.release();
    });
  }

  /** The files as a commit. With a `key` they are checked, unless they cannot be merged anyway. */
  private async candidate(record: ItemRecord, key: string | undefined): Promise<Candidate> {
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

    const turn = { name: this.name, key };
    const own = await checks.withoutByProducts(capture.work, unstaged, fields, turn);
    const made = (await checks.regenerate(own, conflicts, fields)) ?? { work: own };
    if ('failure' in made) return { ...capture, ...made };
    const message = messageFor(this.batch.plan, step.batchId, step.index);
    const hooks = made.work.commit === own.base ? undefined : await checks.hooksOn(own.base, message, fields);
    const work = hooks ? await checks.afterHooks(made.work, hooks, turn) : made.work;
    const all = distinct([verifyOf(this.batch.plan.job, fields), ...(record.alsoPasses ?? []), hooks]);
    return { ...capture, work, ...(await checks.onWork(work, all, fields, turn)) };
  }

  private async keep(name: string, work: Work): Promise<Sealed['kept']> {
    const { repository, remote } = this.batch;
    await this.assertDue();
    const kept = remote ? await remote.publish(name, work) : { work, ref: await repository.keep(name, work) };
    // It is cut last, since half of a secret would not be known for one.
    const diff = await repository.diff(work, 2 * MAX_DIFF_CHARS);
    return {
      ...kept,
      diff: clip(redacted(diff, await this.commands.secrets.known([], this.checkout.cwd)), MAX_DIFF_CHARS),
    };
  }

  private async endCommands(): Promise<void> {
    if (this.batch.plan.job.setup) await this.checks.runner.end(this.checkout);
    await this.commands.end();
  }

  /** A retry may find the checkout made anew, and must take the same path. */
  private async isLost(key: string): Promise<boolean> {
    const { journal } = this.store;
    if (await journal.has(key)) return true;
    if (await this.checkout.isOpen()) return false;
    await this.assertDue();
    return journal.finish(key, true);
  }

  /** A retry finds the checkout changed, so it must take what the first attempt found. */
  private once<T>(key: string, find: () => Promise<T>): Promise<T> {
    const { journal } = this.store;
    return this.checkout.alone(async () => {
      await this.assertDue();
      return (await journal.resultOf<T>(key)) ?? journal.finish(key, await find());
    });
  }

  /** Once the step is on record, the checkout and its processes are a later step's. */
  private async assertDue(): Promise<void> {
    const { index, seq } = this.step;
    if (await this.batch.ledger.read({ index, seq: seq + 1 })) throw new Superseded();
  }

  private get hasInstalls(): boolean {
    return this.batch.plan.job.setup === undefined;
  }

  private keyOf(purpose: string, { restarts }: ItemRecord): string {
    return `${this.step.seq}-${purpose}${restarts ? `-${restarts}` : ''}`;
  }
}
