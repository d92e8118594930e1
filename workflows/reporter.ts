import { proxySinks, setCurrentDetails, workflowInfo } from '@temporalio/workflow';
import { sessionDetails } from '../src/core/details';
import type { EventOf, EventSinks } from '../src/core/events';
import type { Limits } from '../src/core/limits';
import type { Phase, SessionStatus } from '../src/core/session-api';
import type { State } from '../src/core/state';
import type { CallReport } from '../src/core/tool-calls';
import type { ListedPhase } from '../src/core/visibility';
import { listPhase } from './listing';

const { events } = proxySinks<EventSinks>();

const LISTED_AS: Partial<Record<Phase, ListedPhase>> = { idle: 'idle', interrupted: 'idle', paused: 'paused' };

/** Tells the Web UI and the list of workflows what the session is doing. */
export function showStatus(status: SessionStatus, limits: Limits): void {
  const { phase, pendingApprovals } = status;
  setCurrentDetails(sessionDetails(status, limits, workflowInfo().workflowId));
  if (phase !== 'closed') listPhase(pendingApprovals.length > 0 ? 'approval' : (LISTED_AS[phase] ?? 'running'));
}

export function showPhase(status: SessionStatus, limits: Limits): void {
  const { phase } = status;
  showStatus(status, limits);
  if (phase === 'idle' || phase === 'waiting' || phase === 'paused' || phase === 'interrupted')
    events.emit({ type: 'waiting', phase });
}

/** It adds nothing to history, so the history of any release replays through it. */
export function showRefusal(status: SessionStatus, limits: Limits, why: string): void {
  setCurrentDetails(sessionDetails(status, limits, workflowInfo().workflowId));
  events.emit({ type: 'notice', text: `A signal was refused, and did nothing. ${why}` });
}

/** Tells of the transition that the loop has just taken. */
export function showStep(
  { transition: { reason }, step, spend }: State,
  reports: readonly CallReport[],
  facts: Pick<EventOf<'step'>, 'turn' | 'ms' | 'interruptions' | 'continuePrompts'>,
): void {
  events.emit({
    type: 'step',
    id: `${workflowInfo().firstExecutionRunId}.${step}.${reason}`,
    reason,
    costUsd: spend.costUsd,
    isEstimate: spend.isEstimate,
    toolCalls: reports.length,
    failedCalls: reports.filter(({ status }) => status !== 'ok').length,
    ...facts,
  });
}
