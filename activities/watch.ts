import { Context } from '@temporalio/activity';
import type { WorkflowRef } from '../src/core/family';
import { attempt, notYet } from './attempt';

export function endedAmong(workflows: readonly WorkflowRef[]): Promise<string[]> {
  return attempt(async () => {
    const ended: string[] = [];
    for (const workflow of workflows) if (await hasEnded(workflow)) ended.push(workflow.workflowId);
    if (ended.length > 0) return ended;
    throw notYet('Still running.');
  });
}

async function hasEnded({ workflowId, firstRunId }: WorkflowRef): Promise<boolean> {
  const described = await Context.current().client.workflow.getHandle(workflowId).describe().catch(unlessNotFound);
  if (!described) return true;
  const { status, raw } = described;
  const isRunning = status.name === 'RUNNING' || status.name === 'CONTINUED_AS_NEW';
  return !isRunning || (raw.workflowExecutionInfo?.firstRunId || firstRunId) !== firstRunId;
}

export function unlessNotFound(error: unknown): undefined {
  if (error instanceof Error && error.name === 'WorkflowNotFoundError') return undefined;
  throw error;
}
