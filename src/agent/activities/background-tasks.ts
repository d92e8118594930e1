import type { Task } from '../../core/effects';
import type { EventOf } from '../../core/events';
import type { Commands } from '../../platform/commands/commands';
import { clearPlaceholders } from '../../platform/sandbox/placeholders';
import { discardSandboxIn } from '../../platform/sandbox/sandbox';
import type { ContextView } from '../context/conversation';
import type { SessionStore } from '../state/session-store';
import { conclusionIn } from '../subagents/child-life';
import { howItEnded, reportOnChild, reportOnTask } from '../tools/result-texts';

const MAX_CONCLUSION_CHARS = 20_000;

interface EndedTask {
  readonly note: string;
  readonly event: EventOf<'task_ended'>;
}

/** `children` are those that the workflow knows to be running. */
export async function endedTasks(
  store: SessionStore,
  commands: Commands,
  tasks: readonly Task[],
  children: readonly string[],
): Promise<EndedTask[]> {
  const { outputs } = store;
  const ended: EndedTask[] = [];
  for (const task of tasks) {
    const { id: taskId, toolUseId, summary, childId } = task;
    const add = (how: string, note: string): unknown =>
      ended.push({ event: { type: 'task_ended', id: toolUseId, taskId, summary, how }, note });
    const exit = childId ? undefined : await commands.exitOf(toolUseId);
    if (exit) add(howItEnded(exit), await reportOnTask(task, exit, outputs));
    if (!childId || children.includes(childId)) continue;
    const conclusion = await conclusionIn(store.of(childId).journal);
    const text = await outputs.fit(`${toolUseId}.conclusion`, reportOnChild(conclusion).text, MAX_CONCLUSION_CHARS);
    add(`ended (${conclusion?.reason ?? 'terminated'})`, `Task ${taskId} (${summary}) has ended. It reports:\n${text}`);
  }
  return ended;
}

/** Ends the background tasks, and whatever else the session's commands left running. */
export async function endTasks(
  commands: Commands,
  sessionFolder: string,
  view: ContextView,
  signal: AbortSignal,
): Promise<void> {
  await Promise.all(
    view.toolState.tasks
      .filter(({ childId }) => !childId)
      .map(async ({ toolUseId }) => {
        await commands.stop(toolUseId, 'session_end');
        await commands.awaitExit(toolUseId, signal);
      }),
  );
  await commands.endAll();
  await discardSandboxIn(sessionFolder);
  await clearPlaceholders(view.setup.sandbox?.reserved ?? []);
}
