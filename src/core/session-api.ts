import type { PendingApproval } from './approvals';
import type { Spend } from './spend';
import type { TerminalReason, TransitionCounts, Transition } from './state';

export const SHARED_TASK_QUEUE = 'longhaul';

/** A workflow task that dies with its worker is handed on only after this long. The default is 10 s. */
export const WORKFLOW_TASK_TIMEOUT = '4s';

export interface PermissionDenial {
  tool_name: string;
  tool_use_id: string;
  tool_input: unknown;
  /** Names the call, why it was denied, and the rules that would allow it, if any would. */
  explanation?: string;
}

/** Release 0.1.0 stored no explanation. */
export function explanationOf({ tool_name, explanation }: PermissionDenial): string {
  return explanation ?? `A call of ${tool_name} was denied.`;
}

export interface SessionResult extends Spend {
  reason: TerminalReason;
  /** The model's last words if the session completed, and otherwise why it stopped. */
  result: string;
  turns: number;
  transitions: TransitionCounts;
  permissionDenials: PermissionDenial[];
  /** The last words as JSON, if a schema was given and the session completed. */
  structuredOutput?: unknown;
  /** Messages that came too late for this run. They are in the transcript, and the model sees them on a resume. */
  unansweredMessages?: number;
}

export type Phase =
  | 'starting'
  | 'model'
  | 'tools'
  | 'compacting'
  | 'checking'
  | 'waiting'
  | 'idle'
  | 'paused'
  | 'interrupted'
  | 'closing'
  | 'closed';

export interface SessionStatus {
  phase: Phase;
  /** Why it holds: the account refuses it or one of its children. The phase is then `paused`. */
  why?: string;
  turn: number;
  costUsd: number;
  /** A model with no known price was counted at the highest known one. */
  isEstimate?: true;
  recentTransitions: readonly Transition['reason'][];
  /** The ids of the running subagents and batches. */
  children: readonly string[];
  queuedMessages: number;
  /** The latest signals that were not valid, and why. A signal has no reply in which to say so. */
  refusedSignals: readonly string[];
  pendingApprovals: PendingApproval[];
}

/** From the one that lets least happen unasked to the one that lets most. */
export const MODES = ['plan', 'dontAsk', 'default', 'acceptEdits', 'auto', 'bypassPermissions'] as const;
export type Mode = (typeof MODES)[number];

export function isLooser(mode: Mode, than: Mode): boolean {
  return MODES.indexOf(mode) > MODES.indexOf(than);
}
