import { ActivityCancellationType, CancellationScope, condition } from '@temporalio/workflow';
import type { HandedBack, Handoff, ParentRef } from '../src/core/family';
import type { Limits } from '../src/core/limits';
import { isAccountRefusal, type ToolCalls } from '../src/core/outcomes';
import type { CallResumption, CallRef } from '../src/core/ports';
import { ToolScheduler } from '../src/core/scheduler';
import { oneLine } from '../src/core/text';
import type { CallFacts, CallReport } from '../src/core/tool-calls';
import { activity } from './activities';
import { usesGrants } from './budget';
import { type Loop, unopened } from './loop';

const DEFAULT_APPROVAL_TIMEOUT_MS = 24 * 3_600_000;

/** Runs the calls of an answer that have yet to run, each as an activity whose id is its toolUseId. */
export function runToolRound(loop: Loop, { head, calls, spend }: ToolCalls): Promise<CallReport[]> {
  const { sessionId, controls, approvals, children, accountHold, budgetLeftUsd } = loop;
  const { approvalTimeoutMs = DEFAULT_APPROVAL_TIMEOUT_MS } = controls.requests.limits;
  const running = new Map<string, CancellationScope>();
  const started = new Map<string, string>();
  const isCalledOff = (): boolean => scheduler.cause !== undefined;

  // In a history of 0.1.0, the children of a round and the session itself have equal shares of what is left.
  const shares = calls.filter(({ startsChild }) => startsChild).length + 1;
  const shareUsd = budgetLeftUsd === undefined ? undefined : Math.max(0, budgetLeftUsd - spend.costUsd) / shares;

  /** Does the workflow's part of a call. */
  async function runHandoff(handoff: Handoff, { toolUseId, summary }: CallFacts): Promise<HandedBack> {
    const { childId: id } = handoff;
    const isOver = (): boolean => !children.running.has(id) || isCalledOff();
    switch (handoff.kind) {
      case 'start':
        started.set(toolUseId, id);
        startChild(loop, handoff, summary, shareUsd);
        if (!handoff.isBackground) await condition(isOver);
        break;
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

  const scheduler: ToolScheduler = new ToolScheduler({
    async run(call) {
      const { toolUseId, summary } = call;
      const tool = activity(summary, { activityId: toolUseId, cancellationType: ActivityCancellationType.TRY_CANCEL });
      let asking: CallResumption = { canAsk: approvalTimeoutMs > 0 };
      while (!isCalledOff()) {
        const scope = new CancellationScope();
        running.set(toolUseId, scope);
        const answer = await scope.run(() =>
          accountHold.run(() => tool.runTool({ sessionId, head, toolUseId }, asking), isCalledOff),
        );
        if (isAccountRefusal(answer)) {
          accountHold.lift();
          break;
        }
        if ('status' in answer) return answer;
        if (isCalledOff()) break;
        if ('kind' in answer) asking = { ...asking, handedBack: await runHandoff(answer, call) };
        else asking = { ...asking, reply: await approvals.ask(answer, approvalTimeoutMs, isCalledOff) };
      }
      return scheduler.cause ?? 'user';
    },

    async stop({ toolUseId, summary }, cause) {
      // Cancelling only detaches the activity from its command. Ending the command takes another one.
      running.get(toolUseId)?.cancel();
      await children.stop(started.get(toolUseId) ?? '');
      return activity(oneLine(`Stop ${summary}`)).stopTool({ sessionId, head, toolUseId }, cause);
    },

    callOff({ toolUseId, summary }) {
      const worker = activity(oneLine(`Call off ${summary}`));
      // A cancellation calls this from the scope that it has cancelled. The round waits for the call, not for this.
      CancellationScope.nonCancellable(() => worker.callOffTool({ sessionId, head, toolUseId })).catch(() => undefined);
    },
  });
  return controls.during('tools', scheduler, () => scheduler.run(calls));
}

function startChild(
  { children, controls, budget }: Loop,
  { childId: id, workflow, isBackground, canAsk, maxToolCalls }: Extract<Handoff, { kind: 'start' }>,
  summary: string,
  shareUsd: number | undefined,
): void {
  const approvalTimeoutMs = canAsk ? controls.requests.limits.approvalTimeoutMs : 0;
  const granted = usesGrants() ? budget.firstGrant() : { maxBudgetUsd: shareUsd };
  const limits: Limits = { ...granted, approvalTimeoutMs, maxToolCalls };
  const args = (parent: ParentRef): unknown[] => [
    null,
    workflow === 'agentSession' ? unopened(limits, parent) : { limits, parent },
  ];
  children.start({ id, workflow, args, summary, isDetached: isBackground, limits, note: null });
  if (limits.grant?.isPaused) controls.showChildrenPaused(true);
}

/** Undoes calls in the order given, for a rewind. Only a worker has the tools that know how. */
export async function agentCompensation(calls: readonly CallRef[]): Promise<string[]> {
  const outcomes: string[] = [];
  for (const call of calls) outcomes.push(await activity(`Compensate ${call.toolUseId}`).compensateTool(call));
  return outcomes;
}
