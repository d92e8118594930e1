import { condition } from '@temporalio/workflow';
import type { HandedBack, Handoff } from '../src/core/family';
import type { Limits } from '../src/core/limits';
import { usesGrants } from './budget';
import { unopened } from './carried';
import type { Loop } from './loop';

export interface Terms {
  readonly summary: string;
  /** What 0.1.0 set aside for a new child. */
  readonly shareUsd: number | undefined;
  readonly isCalledOff: () => boolean;
}

/** Does the workflow's part of a tool call. */
export async function takeOver(
  { children, controls, budget }: Loop,
  handoff: Handoff,
  terms: Terms,
): Promise<HandedBack> {
  const { childId: id } = handoff;
  const isOver = (): boolean => !children.running.has(id) || terms.isCalledOff();
  switch (handoff.kind) {
    case 'start': {
      const { workflow, isBackground, canAsk, maxToolCalls } = handoff;
      const approvalTimeoutMs = canAsk ? controls.wishes.limits.approvalTimeoutMs : 0;
      const granted = usesGrants() ? budget.firstGrant() : { maxBudgetUsd: terms.shareUsd };
      const limits: Limits = { ...granted, approvalTimeoutMs, maxToolCalls };
      children.start({
        id,
        workflow,
        args: (parent) => [null, workflow === 'agentSession' ? unopened(limits, parent) : { limits, parent }],
        summary: terms.summary,
        isDetached: isBackground,
        limits,
        note: null,
      });
      if (limits.grant?.isPaused) controls.showChildrenPaused(true);
      if (!isBackground) await condition(isOver);
      break;
    }
    case 'message':
      return { isRunning: await children.signal(id, 'message', { text: handoff.text }) };
    case 'stop':
      await children.stop(id);
      break;
    case 'wait':
      await condition(isOver, handoff.timeoutMs, { summary: terms.summary });
  }
  return { isRunning: children.running.has(id) };
}
