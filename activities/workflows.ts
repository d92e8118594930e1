import { Context } from '@temporalio/activity';
import { sessionKeys } from '../src/agent/state/journal-keys';
import { SessionStore } from '../src/agent/state/session-store';
import type { ChildRef, WorkflowRef } from '../src/core/family';
import type { Spend } from '../src/core/spend';
import { familyOf, storedSpendOf } from '../src/features/batch/state/stored-spend';
import type { Storage } from '../src/platform/store/storage';
import { attempt, notYet } from './attempt';

export function endedAmong(workflows: readonly WorkflowRef[]): Promise<string[]> {
  return attempt(async () => {
    const ended: string[] = [];
    for (const workflow of workflows) if (await hasEnded(workflow)) ended.push(workflow.workflowId);
    if (ended.length > 0) return ended;
    throw notYet('Still running.');
  });
}

/** Those in the background would otherwise go on spending, uncounted, until they noticed that their parent is gone. */
export function abandonChild(storage: Storage, child: ChildRef): Promise<Spend> {
  return attempt(async () => {
    const family = await familyOf(storage, child);
    for (const id of family) {
      if (await new SessionStore(storage, id).journal.read(sessionKeys.conclusion)) continue;
      await Context.current().client.workflow.getHandle(id).cancel().catch(unlessNotFound);
    }
    return storedSpendOf(storage, family);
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
