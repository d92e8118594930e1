import type { Task } from '../../core/effects';
import type { EventOf } from '../../core/events';
import { clearPlaceholders } from '../../platform/sandbox/placeholders';
import { discardSandboxIn } from '../../platform/sandbox/scratch';
import type { Conversation, View } from '../context/conversation';
import type { Session } from '../session/session';
import { Delegation } from '../subagents/delegation';
import { howItEnded, reportOnChild, reportOnTask } from '../tools/task-reports';

const MAX_CONCLUSION_CHARS = 20_000;

interface EndedTask {
  readonly note: string;
  readonly event: EventOf<'task_ended'>;
}

/** `children` are those that the workflow knows to be running. */
export async function endedTasks(
  session: Session,
  view: Conversation,
  tasks: readonly Task[],
  children: readonly string[],
): Promise<EndedTask[]> {
  const { outputs } = session.store;
  const ended: EndedTask[] = [];
  for (const task of tasks) {
    const { id: taskId, toolUseId, summary, childId } = task;
    const add = (how: string, note: string): unknown =>
      ended.push({ event: { type: 'task_ended', id: toolUseId, taskId, summary, how }, note });
    const exit = childId ? undefined : await session.commands(view).exitOf(toolUseId);
    if (exit) add(howItEnded(exit), await reportOnTask(task, exit, outputs));
    if (!childId || children.includes(childId)) continue;
    const conclusion = await new Delegation(session, view, view.toolState).conclusionOf(childId);
    const text = await outputs.fit(`${toolUseId}.conclusion`, reportOnChild(conclusion).text, MAX_CONCLUSION_CHARS);
    add(`ended (${conclusion?.reason ?? 'terminated'})`, `Task ${taskId} (${summary}) has ended. It reports:\n${text}`);
  }
  return ended;
}

/** Ends the background tasks, and whatever else the session's commands left running. */
export async function endTasks(session: Session, view: View, signal: AbortSignal): Promise<void> {
  const commands = session.commands(view);
  await Promise.all(
    view.toolState.tasks
      .filter(({ childId }) => !childId)
      .map(async ({ toolUseId }) => {
        await commands.stop(toolUseId, 'session_end');
        await commands.awaitExit(toolUseId, signal);
      }),
  );
  await commands.endAll();
  await discardSandboxIn(session.store.folder);
  await clearPlaceholders(view.setup.sandbox?.reserved ?? []);
}
