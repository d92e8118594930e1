import { ActivityCancellationType, CancellationScope, condition } from '@temporalio/workflow';
import type { HandedBack, Handoff } from '../src/core/family';
import type { Limits } from '../src/core/limits';
import type { ToolCalls } from '../src/core/outcomes';
import type { Asking } from '../src/core/ports';
import { Round } from '../src/core/scheduler';
import { oneLine } from '../src/core/text';
import type { CallReport } from '../src/core/tool-calls';
import { activity } from './activities';
import { usesGrants } from './budget';
import { unopened } from './carried';
import type { Loop } from './loop';

const DEFAULT_APPROVAL_TIMEOUT_MS = 24 * 3_600_000;

/** Runs the calls of an answer that have yet to run, each as an activity whose id is its toolUseId. */
export function runToolRound(loop: Loop, { head, calls, spend }: ToolCalls): Promise<CallReport[]> {
  const { sessionId, controls, children } = loop;
  const { approvalTimeoutMs = DEFAULT_APPROVAL_TIMEOUT_MS } = controls.requests.limits;
  const running = new Map<string, CancellationScope>();
  const started = new Map<string, string>();
  const isCalledOff = (): boolean => round.cause !== undefined;

  // In a history of 0.1.0, the children of a round and the session itself have equal shares of what is left.
  const left = loop.budgetLeftUsd;
  const shares = calls.filter(({ startsChild }) => startsChild).length + 1;
  const shareUsd = left === undefined ? undefined : Math.max(0, left - spend.costUsd) / shares;

  const round: Round = new Round({
    async run({ toolUseId, summary }) {
      const call = { sessionId, head, toolUseId };
      const tool = activity(summary, { activityId: toolUseId, cancellationType: ActivityCancellationType.TRY_CANCEL });
      const asking: { -readonly [Key in keyof Asking]: Asking[Key] } = { canAsk: approvalTimeoutMs > 0 };
      while (!round.cause) {
        const scope = new CancellationScope();
        running.set(toolUseId, scope);
        const answer = await scope.run(() => tool.runTool(call, asking));
        if ('status' in answer) return answer;
        if (isCalledOff()) break;
        if ('kind' in answer) {
          if (answer.kind === 'start') started.set(toolUseId, answer.childId);
          asking.handedBack = await runHandoff(loop, answer, { summary, shareUsd, isCalledOff });
        } else {
          asking.reply = await controls.approvals.ask(answer, approvalTimeoutMs, isCalledOff);
        }
      }
      return round.cause ?? 'user';
    },

    async stop({ toolUseId, summary }, cause) {
      const call = { sessionId, head, toolUseId };
      // Cancelling only detaches the activity from its command. Ending the command takes another one.
      running.get(toolUseId)?.cancel();
      await children.stop(started.get(toolUseId) ?? '');
      return activity(oneLine(`Stop ${summary}`)).stopTool(call, cause);
    },

    callOff({ toolUseId, summary }) {
      const worker = activity(oneLine(`Call off ${summary}`));
      // A cancellation calls this from the scope that it has cancelled. The round waits for the call, not for this.
      CancellationScope.nonCancellable(() => worker.callOffTool({ sessionId, head, toolUseId })).catch(() => undefined);
    },
  });

  return controls.during(
    'tools',
    (cause) => round.interrupt(cause),
    () => round.run(calls),
  );
}

interface HandoffOptions {
  readonly summary: string;
  /** What 0.1.0 set aside for a new child. */
  readonly shareUsd: number | undefined;
  readonly isCalledOff: () => boolean;
}

/** Does the workflow's part of a tool call. */
async function runHandoff(
  { children, controls, budget }: Loop,
  handoff: Handoff,
  { summary, shareUsd, isCalledOff }: HandoffOptions,
): Promise<HandedBack> {
  const { childId: id } = handoff;
  const isOver = (): boolean => !children.running.has(id) || isCalledOff();
  switch (handoff.kind) {
    case 'start': {
      const { workflow, isBackground, canAsk, maxToolCalls } = handoff;
      const approvalTimeoutMs = canAsk ? controls.requests.limits.approvalTimeoutMs : 0;
      const granted = usesGrants() ? budget.firstGrant() : { maxBudgetUsd: shareUsd };
      const limits: Limits = { ...granted, approvalTimeoutMs, maxToolCalls };
      children.start({
        id,
        workflow,
        args: (parent) => [null, workflow === 'agentSession' ? unopened(limits, parent) : { limits, parent }],
        summary,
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
      await condition(isOver, handoff.timeoutMs, { summary });
  }
  return { isRunning: children.running.has(id) };
}
