import type { PendingApproval } from './approvals';
import type { RepoProgress } from './repos';

/** A workflow through all its continue-as-new runs. A later use of the same id is another one. */
export interface WorkflowRef {
  readonly workflowId: string;
  readonly firstRunId: string;
}

export interface ParentRef extends WorkflowRef {
  /** The child may outlast the run that started it, so Temporal ties the two together no more. */
  readonly isDetached: boolean;
  /** The parent shows the child's progress as part of its own. */
  readonly wantsProgress?: boolean;
}

/** A child has used up its grant. */
export interface BudgetRequest {
  /** What it has spent, and granted to children of its own. */
  readonly committedUsd: number;
  readonly instalments: number;
  /** Its descendants have used up theirs too, so it has nothing to hand back. */
  readonly isExhausted: boolean;
}

/** An item has given up its slot while its work is checked, or has yet to get one. It is `wantedBy` a session that waits for it. */
export interface YieldedSlot {
  readonly wantedBy?: string;
}

/** What a child signals to its parent. */
export interface ChildReport<End> {
  readonly childId: string;
  /** Its own, and its descendants'. */
  readonly approvals?: readonly PendingApproval[];
  /** Where it stands with the grant of this version. */
  readonly budget?: { readonly version: number; readonly request?: BudgetRequest };
  /** Why it or a descendant holds, if one still does. */
  readonly hold?: { readonly why?: string };
  readonly progress?: RepoProgress;
  readonly yielded?: YieldedSlot;
  readonly end?: End;
}

/** A session or a batch, or an item of the batch `id` from its record `seq` on. */
export interface ChildRef {
  readonly id: string;
  readonly item?: { readonly index: number; readonly seq: number };
}

/** What a tool needs done that only the workflow can do. Its `run` is called afterwards. */
export type Handoff = { readonly childId: string } & (
  | {
      readonly kind: 'start';
      readonly workflow: 'agentSession' | 'agentBatch';
      readonly isBackground: boolean;
      readonly canAsk: boolean;
      readonly maxToolCalls?: number;
    }
  | { readonly kind: 'message'; readonly text: string }
  | { readonly kind: 'stop' }
  | { readonly kind: 'wait'; readonly timeoutMs: number }
);

export interface HandedBack {
  /** Whether the child was still running once the workflow had done its part. */
  readonly isRunning: boolean;
}
