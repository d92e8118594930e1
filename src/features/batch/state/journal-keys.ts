// Every record in the journals of a batch. The names are stored, so none of them may change.
import { sessionKeys } from '../../../agent/state/journal-keys';
import type { BatchSpec } from '../../../agent/subagents/delegation';
import type { CampaignProgress } from '../../../core/batch-api';
import type { BrokenCheck, Failure, MergeOutcome } from '../../../core/item-record';
import type { CheckRun } from '../../../engines/checks/verdict';
import { claimKey, type JournalKey, resultKey } from '../../../platform/store/journal';

/** Some candidates for a merge, landed one on another from the branch's tip. */
export interface TrialMerge {
  readonly tip: string;
  readonly top: string;
  /** What becomes of each if `top` passes. */
  readonly outcomes: MergeOutcome[];
}

/** `unfixed` is the survey's, which may name those at fault by their positions in the group. */
export type TrialVerdict =
  | { readonly rejection: BrokenCheck }
  | { readonly unfixed: Failure; readonly culprits: readonly [number, Failure][] }
  | { readonly commits: string[] };

export interface BatchEnding {
  readonly problem?: string;
  readonly costUsd: number;
  readonly campaign?: CampaignEnding;
}

/** What a campaign has come to. */
export interface CampaignEnding extends CampaignProgress {
  /** What is left and why, in sentences. */
  readonly left?: string;
  /** By item, how many findings it has left, the most first. */
  readonly leftByItem: readonly (readonly [string, number])[];
}

/** Names one part of an item's step. It is done anew after each restart in a new checkout. */
export const stepPart = (seq: number, purpose: string, restarts = 0): string =>
  `${seq}-${purpose}${restarts > 0 ? `-${restarts}` : ''}`;

export const batchKeys = {
  // The batch's own journal
  /** The job that the Batch tool left, with the rights of the session that called it. */
  spec: { name: sessionKeys.childSpec.name } as JournalKey<BatchSpec>,
  /** What is known only once it has ended. */
  ending: resultKey<BatchEnding>('batch.ending'),
  /** The id of its one retry. */
  retriedAs: claimKey<string>('batch.retried'),

  // An item's journal
  startCommit: (seq: number, restarts?: number) => resultKey<string>(stepPart(seq, 'start', restarts)),
  /** Its checkout as `setup` left it. */
  preparedCommit: (seq: number, restarts?: number) => resultKey<string>(stepPart(seq, 'base', restarts)),
  /** The files that conflicted when its earlier work was applied. */
  conflicts: (seq: number, restarts?: number) => resultKey<string[]>(stepPart(seq, 'overlay', restarts)),
  checkoutLost: (during: string) => resultKey<true>(`${during}-lost`),

  // The journal of the commands that check the user's folder
  checkRun: (check: string) => resultKey<CheckRun>(`${check}.run`),
  checkedSnapshot: (check: string) => resultKey<string>(`${check}.tree`),

  // The merge queue's journal
  trial: (trial: string) => resultKey<TrialMerge>(trial),
  verdict: (trial: string) => resultKey<TrialVerdict>(`${trial}-verdict`),
  /** False if someone else had moved the branch. */
  branchMoved: (trial: string) => resultKey<boolean>(`${trial}-move`),
  /** By item, the commit that an earlier lead pushed for it. */
  landedEarlier: (group: number) => resultKey<Record<number, string | undefined>>(`landed-${group}`),
  /** The checks that fail at this tip, though no item is at fault. */
  branchProblems: (tip: string) => resultKey<string[]>(`checked-${tip}`),
};
