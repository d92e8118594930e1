// What the transitions of an item ask of the place where it is worked on: a checkout, or the user's folder.
import type { ChildSpec } from '../../../agent/state/child-specs';
import type { ItemStep } from '../../../core/batch-ports';
import type { ItemRecord } from '../../../core/item-record';
import type { ItemOutcome, Sealed, SessionEnded } from '../../../core/item-transitions';
import { whyCannotRun } from '../../../engines/checks/startup-failure';
import type { CheckRun } from '../../../engines/checks/verdict';
import type { Fields } from '../../../engines/templates/placeholders';
import { fillText } from '../../../engines/templates/template';
import type { Batch } from '../state/batches';

export type SessionPlacement = Pick<ChildSpec, 'item'> & { readonly variables?: Record<string, string> };

/** For one step of one item. Each action may be asked for again after a crash, and then has the same outcome. */
export interface ItemWorkspace {
  readonly batch: Batch;
  readonly step: ItemStep;
  /** Starts the ids of its sessions. */
  readonly name: string;
  readonly cwd: string;
  /** Finds out how things stand after a session, or after a wait for the budget. */
  inspect(ended?: SessionEnded): Promise<ItemOutcome>;
  prepare(record: ItemRecord): Promise<ItemOutcome>;
  codemod(record: ItemRecord): Promise<ItemOutcome>;
  seal(record: ItemRecord): Promise<ItemOutcome>;
  /** What is known when `seal` has failed. */
  sealFailed(reason: string): Sealed;
  /** What the spec of a session needs to work here. The last stage's is checked. */
  forSession(record: ItemRecord, isLast: boolean): Promise<SessionPlacement>;
  /** Publishes the files as they are, so that another host could go on from them. */
  checkpoint(record: ItemRecord): Promise<void>;
  /** Once the step is on record, and the item is out of the agents' hands. */
  release(): Promise<void>;
}

/** The outcome of a codemod that did not pass. */
export function codemodFailed(run: CheckRun, template: string, fields: Fields, cwd: string): ItemOutcome {
  const why = whyCannotRun(run, { script: fillText(template, fields), task: '', cwd, mayEdit: () => false });
  const failure = { reason: `codemod ${why ?? run.failure}.`, log: run.log };
  return why ? { kind: 'command_failed', failure } : { kind: 'codemod_ran', failure, hasWorked: false };
}
