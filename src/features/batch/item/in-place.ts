// With `isolation: none`, items work side by side in the user's folder.
import path from 'node:path';
import { checkpointsOf } from '../../../agent/session/host-git';
import type { ItemStep } from '../../../core/batch-ports';
import type { Check, Failure } from '../../../core/item-record';
import type { ItemOutcome, Sealed, SessionEnded } from '../../../core/item-transitions';
import { originalsOf } from '../../../engines/checks/check-files';
import { putBack } from '../../../engines/checks/put-back';
import { type CheckRun, objectionTo } from '../../../engines/checks/verdict';
import type { Fields } from '../../../engines/templates/placeholders';
import { fillShell } from '../../../engines/templates/template';
import { copyWorkspace } from '../../../platform/checkouts/workspace-copy';
import { removeLargeTree } from '../../../platform/files/file-programs';
import { coveredBy, setupOf, verifyOf } from '../checks/job-checks';
import { commandsOf, type JobCommandRunner } from '../checks/job-commands';
import type { Batch } from '../state/batches';
import { batchKeys } from '../state/journal-keys';
import { itemName } from '../state/ledger';
import { codemodFailed, type ItemWorkspace } from './workspace';

/** A step of such an item. Its agent's session checks its own work. */
export class InPlace implements ItemWorkspace {
  readonly name: string;
  readonly cwd: string;
  /** Undefined for the gathering stage. */
  private readonly fields: Fields | undefined;
  private readonly checks: InPlaceChecks;

  constructor(
    readonly batch: Batch,
    readonly step: ItemStep,
    signal: AbortSignal,
  ) {
    this.name = itemName(step.batchId, step.index);
    this.cwd = batch.plan.brief.root;
    this.fields = batch.plan.items[step.index]?.fields;
    this.checks = new InPlaceChecks(batch, this.name, signal);
  }

  async prepare(): Promise<ItemOutcome> {
    const { cwd, fields } = this;
    const setup = fields && setupOf(this.batch.plan.job, fields);
    const ran = setup && (await this.checks.commands.runUntilKnown({ cwd }, `${this.step.seq}-setup`, setup));
    if (ran?.failure === undefined) return { kind: 'prepared', conflicts: [], cwd };
    return { kind: 'command_failed', failure: { reason: `setup ${ran.failure}.`, log: ran.log } };
  }

  async codemod(): Promise<ItemOutcome> {
    const { cwd, fields = {}, checks } = this;
    const { job } = this.batch.plan;
    const { seq } = this.step;
    const verify = verifyOf(job, fields);
    const baseline = verify && (await checks.run(verify, `${seq}-baseline`));
    const ran = await checks.commands.runIn({ cwd }, `${seq}-codemod`, fillShell(job.codemod ?? '', fields));
    if (ran.failure !== undefined) return codemodFailed(ran, job.codemod ?? '', fields, cwd);
    const failure = verify && (await checks.failureOf(verify, `${seq}-verify`, [fields], baseline));
    return { kind: 'codemod_ran', failure, hasWorked: baseline?.failure !== undefined };
  }

  async seal(): Promise<ItemOutcome> {
    await this.checks.commands.end();
    return { kind: 'sealed' };
  }

  inspect = async (ended?: SessionEnded): Promise<ItemOutcome> => ended ?? { kind: 'due' };
  sealFailed = (): Sealed => ({});
  forSession = async (): Promise<object> => ({});
  checkpoint = async (): Promise<void> => undefined;
  release = async (): Promise<void> => undefined;
}

/** For the checks that no session runs: that of a codemod, and the final one. */
export class InPlaceChecks {
  readonly commands: JobCommandRunner;

  constructor(
    private readonly batch: Pick<Batch, 'host' | 'plan'>,
    storeName: string,
    private readonly signal: AbortSignal,
  ) {
    this.commands = commandsOf(batch, storeName, signal);
  }

  run(check: Check, key: string): Promise<CheckRun> {
    const { commands, batch } = this;
    const place = { cwd: batch.plan.brief.root };
    return commands.journal.once(batchKeys.checkRun(key), () => commands.runCheck(place, key, check));
  }

  /** The check files of `editors` may have changed. Any others are also tried as they were before the batch, in a copy. */
  async failureOf(
    check: Check,
    key: string,
    editors: readonly Fields[],
    baseline?: CheckRun,
  ): Promise<Failure | undefined> {
    const { host, plan } = this.batch;
    const { commands, signal } = this;
    const { store, journal } = commands;
    const { root, originalTree: before } = plan.brief;
    const checkpoints = await checkpointsOf({ host, store }, root);
    const after = before && (await journal.once(batchKeys.checkedSnapshot(key), () => checkpoints.take(signal)));
    const changed = before && after ? (await checkpoints.changes(before, after)).map((change) => change.path) : [];
    const read = async (side: 'before' | 'after', file: string): Promise<Buffer | undefined> =>
      (await checkpoints.read({ before, after }[side] ?? '', file))?.content;
    const mayEdit = (file: string): boolean =>
      editors.some((fields) => coveredBy(root, plan.job.mayEditChecks, fields)(file));
    const { originals, edited } = await originalsOf(changed, read, { command: check.text, mayEdit });

    const folder = path.join(store.folder, 'check-copy');
    const withOriginals = async (): Promise<CheckRun> => {
      // A retry must not copy over a run that is under way.
      const attempt = `${key}-originals-${Date.now()}`;
      await commands.end(`${key}-originals`);
      const { cwd, env: variables } = await copyWorkspace(root, folder, await commands.environment(), check.text);
      for (const { path: file, content } of originals)
        await putBack(cwd, file, content ? { content, mode: '100644' } : await checkpoints.read(before ?? '', file));
      return commands.runCheck({ cwd, variables }, attempt, check).finally(() => removeLargeTree(folder));
    };
    const objection = await objectionTo({
      name: check.name,
      touched: originals.map((original) => original.path),
      edited,
      expectsTests: baseline?.tests !== undefined,
      mayEdit,
      onWork: () => this.run(check, key),
      withOriginals,
      baseline: async () => baseline,
    });
    return objection && { ...objection, reason: `${objection.reason}.` };
  }
}
