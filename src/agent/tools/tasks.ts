import { z } from 'zod';
import type { Task } from '../../core/effects';
import type { Exit } from '../../platform/commands/command-runner';
import { digest } from '../../platform/files/digest';
import { type BuiltInTool, defineTool, MAX_RESULT_CHARS, SESSION_ONLY, type ToolOutput } from './define-tool';
import { reportOnChild, reportOnTask } from './result-texts';
import type { ContextWith } from './tool-context';

const TASK_PREFIXES = { bash: 'b', agent: 'a', teammate: 't', batch: 'w' } as const;
const DEFAULT_WAIT_MS = 600_000;
const MAX_WAIT_MS = 3_600_000;

type TaskService = 'commands' | 'outputs' | 'delegation' | 'handedBack';

/** The same on every attempt at the call that starts the task. */
export function taskIdOf(type: keyof typeof TASK_PREFIXES, toolUseId: string): string {
  return `${TASK_PREFIXES[type]}${digest(toolUseId).slice(0, 8)}`;
}

const task_id = z.string().describe('The id that you were given when the task started');

export const taskStop: BuiltInTool<TaskService> = defineTool({
  name: 'TaskStop',
  description: 'Ends a background task, with every process that it started.',
  input: z.object({ task_id }),
  subject: (input) => input.task_id,
  ...SESSION_ONLY,
  maxResultChars: MAX_RESULT_CHARS,
  handoff(input, context) {
    const { childId } = find(input.task_id, context);
    return childId === undefined ? undefined : { kind: 'stop', childId };
  },
  async run(input, context) {
    const task = find(input.task_id, context);
    if (task.childId) return reportEnded(task.id, task.childId, context);
    await context.commands.stop(task.toolUseId, 'task_stop');
    return report(task, await context.commands.awaitExit(task.toolUseId, context.signal), context);
  },
});

export const taskWait: BuiltInTool<TaskService> = defineTool({
  name: 'TaskWait',
  description: 'Waits until a background task ends. Use it when you have nothing else to do, instead of sleeping.',
  input: z.object({
    task_id,
    timeout: z
      .int()
      .positive()
      .optional()
      .describe(`In milliseconds: ${DEFAULT_WAIT_MS} by default, ${MAX_WAIT_MS} at most`),
  }),
  subject: (input) => input.task_id,
  ...SESSION_ONLY,
  onInterrupt: 'cancel',
  maxResultChars: MAX_RESULT_CHARS,
  handoff({ task_id: id, timeout = DEFAULT_WAIT_MS }, context) {
    const { childId } = find(id, context);
    return childId === undefined ? undefined : { kind: 'wait', childId, timeoutMs: Math.min(timeout, MAX_WAIT_MS) };
  },
  async run({ task_id: id, timeout = DEFAULT_WAIT_MS }, context) {
    const task = find(id, context);
    if (context.handedBack?.isRunning) return withTime({ text: `Task ${id} is still running.` });
    if (task.childId) return reportEnded(task.id, task.childId, context);
    const timer = AbortSignal.timeout(Math.min(timeout, MAX_WAIT_MS));
    const exit = await context.commands
      .awaitExit(task.toolUseId, AbortSignal.any([context.signal, timer]))
      .catch((error: unknown) => {
        if (!timer.aborted) throw error;
        return undefined;
      });
    return withTime(await report(task, exit, context));
  },
});

/** With the time, one wait differs from the last, and patience is not taken for being stuck. */
function withTime(output: ToolOutput): ToolOutput {
  return { ...output, text: `At ${new Date().toISOString()}: ${output.text}` };
}

async function reportEnded(
  taskId: string,
  childId: string,
  { delegation }: ContextWith<TaskService>,
): Promise<ToolOutput> {
  const { text } = reportOnChild(await delegation.conclusionOf(childId));
  return { text: `Task ${taskId} has ended. ${text}`, effects: [{ kind: 'task_ended', taskId }] };
}

function find(id: string, { state }: ContextWith<TaskService>): Task {
  const task = state.tasks.find((running) => running.id === id || running.name === id);
  if (task) return task;
  throw new Error(
    `No task ${id} is running. Running: ${state.tasks.map((running) => running.id).join(', ') || 'none'}.`,
  );
}

async function report(task: Task, exit: Exit | undefined, { outputs }: ContextWith<TaskService>): Promise<ToolOutput> {
  return { text: await reportOnTask(task, exit, outputs), effects: exit && [{ kind: 'task_ended', taskId: task.id }] };
}
