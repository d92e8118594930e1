import { proxySinks, setCurrentDetails, workflowInfo } from '@temporalio/workflow';
import { sessionDetails } from '../src/core/details';
import type { EventSinks } from '../src/core/events';
import type { Outcome } from '../src/core/outcomes';
import type { Phase, SessionStatus } from '../src/core/session-api';
import { addSpend } from '../src/core/spend';
import type { Move } from '../src/core/state';
import type { ListedPhase } from '../src/core/visibility';
import { listPhase } from './listing';
import type { Loop } from './loop';

const { events } = proxySinks<EventSinks>();

const LISTED_AS: Partial<Record<Phase, ListedPhase>> = { idle: 'idle', interrupted: 'idle', paused: 'paused' };

export function statusOf({ controls, state, children, uncollected, answer }: Loop): SessionStatus {
  const { costUsd, isEstimate } = [...uncollected, answer].reduce(addSpend, state.spend);
  return {
    phase: controls.phase,
    turn: state.turns,
    costUsd,
    isEstimate,
    recentTransitions: state.recent,
    children: [...children.running.keys()],
    queuedMessages: controls.wishes.messages.length,
    refusedSignals: controls.signals.refused,
    pendingApprovals: [...controls.approvals.pending, ...children.approvals],
  };
}

/** Keeps the Web UI and whoever follows the session abreast of what it is doing. */
export function showStatus(loop: Loop): void {
  const { phase, pendingApprovals } = statusOf(loop);
  showDetails(loop);
  if (phase !== 'closed') listPhase(pendingApprovals.length > 0 ? 'approval' : (LISTED_AS[phase] ?? 'running'));
}

/** It adds nothing to history, so the history of any release replays through it. */
export function showRefusal(loop: Loop, why: string): void {
  showDetails(loop);
  events.emit({ type: 'notice', text: `A signal was refused, and did nothing. ${why}` });
}

function showDetails(loop: Loop): void {
  setCurrentDetails(sessionDetails(statusOf(loop), loop.controls.wishes.limits, loop.sessionId));
}

export function showPhase(loop: Loop): void {
  const { phase } = loop.controls;
  showStatus(loop);
  if (phase === 'idle' || phase === 'waiting' || phase === 'paused' || phase === 'interrupted')
    events.emit({ type: 'waiting', phase });
}

/** Tells of the transition that the loop has just taken. */
export function showStep({ state, controls, earlierTurns }: Loop, startedAt: number, cause: Outcome | Move): void {
  const { reason } = state.transition;
  const reports = 'reports' in cause ? cause.reports : [];
  events.emit({
    type: 'step',
    id: `${workflowInfo().firstExecutionRunId}.${state.step}.${reason}`,
    turn: earlierTurns + state.turns,
    reason,
    costUsd: state.spend.costUsd,
    isEstimate: state.spend.isEstimate,
    ms: Date.now() - startedAt,
    toolCalls: reports.length,
    failedCalls: reports.filter(({ status }) => status !== 'ok').length,
    ...controls.takeTally(),
  });
}
