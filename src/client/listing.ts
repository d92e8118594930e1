import type { WorkflowExecutionInfo } from '@temporalio/client';
import type { Memo } from '../core/visibility';

/** A session or a batch that a user started. */
export interface Listed extends Omit<Memo, 'reason'> {
  readonly id: string;
  readonly kind: 'session' | 'batch';
  /** `running`, a terminal reason, `incomplete` for a batch, or how Temporal ended it, such as `terminated`. */
  readonly status: string;
  /** In milliseconds since 1970. */
  readonly startedAt: number;
}

export const LISTED_RUNS =
  'WorkflowType IN ("agentSession", "agentBatch") AND ParentWorkflowId IS NULL AND ExecutionStatus != "ContinuedAsNew"';

export function listedOf({ workflowId, type, status, startTime, memo }: Omit<WorkflowExecutionInfo, 'raw'>): Listed {
  const { reason, ...facts } = (memo ?? {}) as Memo;
  return {
    id: workflowId,
    kind: type === 'agentBatch' ? 'batch' : 'session',
    status: (status.name === 'COMPLETED' && reason) || status.name.toLowerCase(),
    startedAt: startTime.getTime(),
    ...facts,
  };
}
