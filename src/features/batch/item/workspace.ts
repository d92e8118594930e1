// Where an item is worked on. With `isolation: none`, items work side by side in the user's folder.
import path from 'node:path';
import { checkpointsOf } from '../../../agent/session/host';
import type { ChildSpec } from '../../../agent/state/child-specs';
import type { ItemStep } from '../../../core/batch-ports';
import type { Check, Failure, ItemOutcome, ItemRecord, OutcomeOf } from '../../../core/item-record';
import { originalsOf, putBack } from '../../../engines/checks/check-files';
import { startupFailureOf } from '../../../engines/checks/startup-failure';
import { type CheckRun, failureOf } from '../../../engines/checks/verdict';
import { type Fields, fillShell, fillText } from '../../../engines/templates/template';
import { copyWorkspace } from '../../../platform/checkouts/workspace-copy';
import { removeLargeTree } from '../../../platform/files/file-programs';
import { coveredBy, setupOf, verifyOf } from '../checks/job-checks';
import { commandsOf, type JobCommandRunner } from '../checks/job-commands';
import type { BatchPlan } from '../state/batch-plan';
import type { Batch } from '../state/batches';
import { batchKeys } from '../state/journal-keys';
import { itemName } from '../state/ledger';

export type SessionPlacement = Pick<ChildSpec, 'item'> & { readonly variables?: Record<string, string> };

/** For one step of one item. Each action may be asked for again after a crash, and then has the same outcome. */
export interface ItemWorkspace {
  readonly batch: Batch;
  readonly step: ItemStep;
  /** Starts the ids of its sessions. */
  readonly name: string;
  readonly cwd: string;
  prepare(record: ItemRecord): Promise<ItemOutcome>;
  codemod(record: ItemRecord): Promise<ItemOutcome>;
  seal(record: ItemRecord): Promise<ItemOutcome>;

  // Only `InCheckout` has the rest.
  readonly checkout?: { readonly root: string };
  inspect?(ended?: OutcomeOf<'session_ended'>): Promise<ItemOutcome>;
  forSession?(record: ItemRecord, isLast: boolean): Promise<SessionPlacement>;
  checkpoint?(record: ItemRecord): Promise<void>;
  release?(): Promise<void>;
}

/** The outcome of a codemod that did not pass. */
export function codemodFailed(run: CheckRun, template: string, fields: Fields, cwd: string): ItemOutcome {
  const why = startupFailureOf(run, { script: fillText(template, fields), task: '', cwd, mayEdit: () => false })?.why;
  const failure = { reason: `codemod ${why ?? run.failure}.`, log: run.log };
  return why ? { kind: 'failed', failure } : { kind: 'codemod_ran', failure, hasWorked: false };
}

/** In the user's folder, an agent's session checks its own work. */
export function inPlace(batch: Batch, step: ItemStep, signal: AbortSignal): ItemWorkspace {
  const { plan } = batch;
  const { seq, index } = step;
  const { codemod = '' } = plan.job;
  const cwd = plan.brief.root;
  const name = itemName(step.batchId, index);
  const fields = plan.items[index]?.fields;
  const commands = commandsOf(batch, name, signal);
  return {
    batch,
    step,
    name,
    cwd,
    async prepare() {
      const setup = fields && setupOf(plan.job, fields);
      const ran = setup && (await commands.runUntilKnown({ cwd }, `${seq}-setup`, setup));
      if (ran?.failure === undefined) return { kind: 'prepared', conflicts: [], cwd };
      return { kind: 'failed', failure: { reason: `setup ${ran.failure}.`, log: ran.log } };
    },
    async codemod() {
      const own = fields ?? {};
      const check = verifyOf(plan.job, own);
      const baseline = check && (await checkOnce(commands, cwd, check, `${seq}-baseline`));
      const ran = await commands.runIn({ cwd }, `${seq}-codemod`, fillShell(codemod, own));
      if (ran.failure !== undefined) return codemodFailed(ran, codemod, own, cwd);
      const failure = check && (await checkInPlace(plan, commands, check, `${seq}-verify`, [own], baseline));
      return { kind: 'codemod_ran', failure, hasWorked: baseline?.failure !== undefined };
    },
    seal: () => commands.end().then(() => ({ kind: 'sealed' })),
  };
}

function checkOnce(commands: JobCommandRunner, cwd: string, check: Check, key: string): Promise<CheckRun> {
  return commands.journal.once(batchKeys.checkRun(key), () => commands.runCheck({ cwd }, key, check));
}

/**
 * For the checks that no session runs: that of a codemod, and the final one. The check files of `editors` may have
 * changed. Any others are also tried as they were before the batch, in a copy.
 */
export async function checkInPlace(
  { job, brief: { root, originalTree: before } }: BatchPlan,
  commands: JobCommandRunner,
  check: Check,
  key: string,
  editors: readonly Fields[],
  baseline?: CheckRun,
): Promise<Failure | undefined> {
  const { store, journal, signal } = commands;
  const checkpoints = await checkpointsOf(commands.host, commands.store.folder, root);
  const after = before && (await journal.once(batchKeys.checkedSnapshot(key), () => checkpoints.take(signal)));
  const changed = before && after ? (await checkpoints.changes(before, after)).map((change) => change.path) : [];
  const read = async (side: 'before' | 'after', file: string): Promise<Buffer | undefined> =>
    (await checkpoints.read({ before, after }[side] ?? '', file))?.content;
  const mayEdit = (file: string): boolean => editors.some((fields) => coveredBy(root, job.mayEditChecks, fields)(file));
  const { originals, edited } = await originalsOf(changed, read, { command: check.text, mayEdit });
  const objection = await failureOf({
    name: check.name,
    touched: originals.map((original) => original.path),
    edited,
    expectsTests: baseline?.tests !== undefined,
    mayEdit,
    baseline: async () => baseline,
    onWork: () => checkOnce(commands, root, check, key),
    async withOriginals() {
      const folder = path.join(store.folder, 'check-copy');
      // A retry must not copy over a run that is under way.
      const attempt = `${key}-originals-${Date.now()}`;
      await commands.end(`${key}-originals`);
      const { cwd, env: variables } = await copyWorkspace(root, folder, await commands.environment(), check.text);
      for (const { path: file, content } of originals)
        await putBack(cwd, file, content ? { content, mode: '100644' } : await checkpoints.read(before ?? '', file));
      return commands.runCheck({ cwd, variables }, attempt, check).finally(() => removeLargeTree(folder));
    },
  });
  return objection && { ...objection, reason: `${objection.reason}.` };
}
