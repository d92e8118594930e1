import path from 'node:path';
import { protectedBy } from '../../engines/checks/protect-patterns';
import type { ItemStep } from '../../core/batch-ports';
import { Session } from '../../session/session';
import type { Repository, Work, Worktree } from '../../platform/git/repository';
import type { Batch } from './batches';
import { Bench, type Failure } from './bench';
import type { PlannedItem } from './job/plan';
import { fillGlob, fillShell } from './job/template';
import { type ItemRecord, placeName } from './ledger';

const MAX_DIFF_CHARS = 20_000;
const MAX_NAMED_FILES = 5;

/** Where one step of an item happens: its worktree, or else the user's folder. */
export class ItemPlace {
  /** Undefined for the gathering stage. */
  readonly item: PlannedItem | undefined;
  readonly worktree: Worktree | undefined;
  readonly cwd: string;
  readonly name: string;
  private readonly session: Session;
  private readonly bench: Bench;

  constructor(
    readonly batch: Batch,
    readonly step: ItemStep,
    record: ItemRecord | undefined,
    signal: AbortSignal,
  ) {
    const { host, plan, repository } = batch;
    this.item = plan.items[step.index];
    this.name = placeName(step.batchId, step.index, record ?? {});
    this.worktree = repository?.worktree(this.name);
    this.cwd = this.worktree?.cwd ?? plan.brief.root;
    this.session = new Session(host, this.name);
    this.bench = new Bench(this.session, plan.brief.heritage, this.cwd, signal);
  }

  get protect(): string[] | undefined {
    const { item } = this;
    return item && this.batch.plan.job.protect?.map((pattern) => fillGlob(pattern, item.fields));
  }

  /** At the branch's tip, which has what the item depends on. */
  async open(): Promise<void> {
    const { repository, remote, plan } = this.batch;
    if (!repository || !plan.branch) return;
    const tip = await (remote ?? repository).tipOf(plan.branch);
    if (!tip) throw new Error(`The branch ${plan.branch} has been deleted.`);
    await this.whileDue(async () => this.worktree?.open(tip));
  }

  /** Where the work of another host began. */
  async openAt({ base, commit }: Work): Promise<void> {
    await this.batch.remote?.obtain(commit);
    await this.worktree?.open(base);
  }

  /** Publishes the files as they are, so that another host could go on from them. */
  async checkpoint({ base, repair }: ItemRecord): Promise<void> {
    const { repository, remote } = this.batch;
    if (!repository || !remote || !this.worktree || !base || repair) return;
    const work = { base, commit: await this.worktree.snapshot() };
    if (await this.mayLeave(repository, work)) await remote.publish(this.name, work);
  }

  /** Undefined if the job has no such command, or it passed. */
  async run(field: 'setup' | 'verify' | 'codemod', purpose: string = field): Promise<Failure | undefined> {
    const template = this.batch.plan.job[field];
    return template === undefined
      ? undefined
      : this.bench.run(field, this.keyOf(purpose), fillShell(template, this.item?.fields ?? {}));
  }

  snapshot(name: string): Promise<string | undefined> {
    return this.once(name, async () => this.worktree?.snapshot());
  }

  async overlay({ work, base }: ItemRecord): Promise<string[]> {
    const { worktree } = this;
    if (!worktree || !work || !base) return [];
    const conflicts = await this.once('overlay', async () => {
      await this.batch.remote?.obtain(work.commit);
      await worktree.reset(base);
      return worktree.overlay(work);
    });
    return conflicts ?? [];
  }

  async hasChanged({ base }: ItemRecord): Promise<boolean> {
    const commit = await this.snapshot('codemod-result');
    return (
      base !== undefined &&
      commit !== undefined &&
      (await this.batch.repository?.changedPaths({ base, commit }))?.length !== 0
    );
  }

  /**
   * Takes an item out of the agents' hands. Its work is put under a ref before its worktree goes, whatever its standing,
   * and it stays `ready` only if it changed something, and nothing that it must not.
   */
  async seal(record: ItemRecord): Promise<ItemRecord> {
    const { repository, plan } = this.batch;
    const { job } = plan;
    if (job.setup ?? job.verify ?? job.codemod) await this.whileDue(() => this.bench.clear());
    if (!repository || !this.worktree) return record.standing === 'ready' ? this.done(record) : record;
    const sealed = await this.once('sealed', () => this.captured(repository, record));
    await this.whileDue(async () => this.worktree?.remove());
    return sealed ?? record;
  }

  private async captured(repository: Repository, record: ItemRecord): Promise<ItemRecord> {
    const { base, standing } = record;
    const commit = base && (await this.worktree?.snapshot());
    const changed = base && commit ? await repository.changedPaths({ base, commit }) : [];
    if (!base || !commit || changed.length === 0) return standing === 'ready' ? this.withoutChange(record) : record;

    const { work, ref } = await this.keep(repository, `${this.name}${record.repair ? '-repair' : ''}`, {
      base,
      commit,
    });
    const kept = { ...record, work, ref, diff: await repository.diff(work, MAX_DIFF_CHARS) };
    if (!this.item) return standing === 'ready' ? this.done(kept) : kept;

    const isProtected = protectedBy(this.cwd, this.protect ?? []);
    const touched = changed.filter((file) => isProtected(path.join(this.cwd, file)));
    const trespass = touched.length > 0 && `It changed protected files: ${named(touched)}.`;
    if (standing !== 'ready') return trespass ? { ...kept, reason: `${record.reason} ${trespass}` } : kept;
    if (trespass) return { ...kept, standing: 'failed', reason: trespass };
    return { ...kept, ...(await this.objectionTo(repository, record, work)) };
  }

  private async keep(repository: Repository, name: string, work: Work): Promise<{ ref: string; work: Work }> {
    const { remote } = this.batch;
    if (remote && (await this.mayLeave(repository, work))) return remote.publish(name, work);
    return { work, ref: await repository.keep(name, work.commit) };
  }

  /** A file that git-crypt would have encrypted must not reach the remote as it is. */
  private async mayLeave(repository: Repository, work: Work): Promise<boolean> {
    return (await repository.filteredPaths(work)).length === 0;
  }

  private done(record: ItemRecord): ItemRecord {
    const isChecked = this.batch.plan.job.verify !== undefined && this.item !== undefined;
    return { ...record, standing: 'done', reason: isChecked ? 'Its check passed.' : 'It finished, and has no check.' };
  }

  private withoutChange(record: ItemRecord): ItemRecord {
    const { repair, reason } = record;
    if (!this.item) return this.done(record);
    if (!repair) return { ...record, standing: 'unchanged', reason: 'No file was changed.' };
    // `allowUnchanged` must not excuse a change that was needed and then given up.
    const standing = repair.conflicts.length > 0 ? 'conflict' : 'failed';
    return { ...record, standing, reason: `${reason} The repair dropped its change.` };
  }

  private async objectionTo(
    repository: Repository,
    { repair }: ItemRecord,
    work: Work,
  ): Promise<Partial<ItemRecord> | undefined> {
    const filtered = await repository.filteredPaths(work);
    if (filtered.length > 0) {
      const reason = `It wrote files that need a git filter, such as git-crypt or LFS, and worktrees run none: ${named(filtered)}.`;
      return { standing: 'failed', reason };
    }
    const hasMarkers = repair && (await this.worktree?.hasConflictMarkers([...repair.conflicts]));
    return hasMarkers ? { standing: 'conflict', reason: 'The agent left conflict markers.' } : undefined;
  }

  /** A retry finds the worktree changed, so it must take what the first attempt found. */
  private once<T>(name: string, find: () => Promise<T | undefined>): Promise<T | undefined> {
    const { journal } = this.session.store;
    return this.whileDue(async () => {
      const stored = await journal.resultOf<T>(this.keyOf(name));
      const found = stored ?? (await find());
      return stored ?? (found === undefined ? undefined : journal.finish(this.keyOf(name), found));
    });
  }

  /** Once the step is on record, the worktree and its processes are a later step's, which a late attempt must leave be. */
  private whileDue<T>(work: () => Promise<T>): Promise<T> {
    const { batch, step, worktree } = this;
    if (!worktree) return work();
    return worktree.alone(async () => {
      if (await batch.ledger.read({ index: step.index, seq: step.seq + 1 }))
        throw new Error('Another attempt has finished this step.');
      return work();
    });
  }

  private keyOf(purpose: string): string {
    return `${this.step.seq}-${purpose}`;
  }
}

function named(files: string[]): string {
  const others = files.length - MAX_NAMED_FILES;
  return `${files.slice(0, MAX_NAMED_FILES).join(', ')}${others > 0 ? ` and ${others} more` : ''}`;
}
