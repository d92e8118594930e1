import { z } from 'zod';
import { oneLine } from '../../core/text';
import { AGENT_TYPES } from '../../engines/extensions/agent-types';
import { MODEL_ALIASES } from '../../engines/model/model-ids';
import { type BuiltInTool, defineTool, STARTS_CHILD, type ToolOutput } from './define-tool';
import { reportOnChild } from './result-texts';
import { taskIdOf } from './tasks';
import type { ContextWith } from './tool-context';

const MAX_MESSAGE_CHARS = 50_000;

/** `usable` has the types that the session may start. The user's own are listed in the conversation. */
export function describeAgentTool(usable: readonly string[]): string {
  const types = [...AGENT_TYPES].flatMap(([name, { purpose }]) => (usable.includes(name) ? `${name} ${purpose}` : []));
  return `Hands a task to a subagent with a context of its own, and gives you only its conclusion. Use it for work that stands apart or would fill your context. Several in one answer run side by side; give those that write different files. Types: ${[...types, 'any that you were told of'].join('; ')}.`;
}

export const agent: BuiltInTool<'delegation' | 'handedBack'> = defineTool({
  name: 'Agent',
  description: describeAgentTool([...AGENT_TYPES.keys()]),
  input: z.object({
    description: z.string().describe('A few words'),
    prompt: z.string().regex(/\S/).describe('The whole task. Only a fork knows what you know'),
    subagent_type: z.string().default('general-purpose'),
    model: z.string().optional(),
    run_in_background: z
      .boolean()
      .optional()
      .describe('Go on meanwhile. You are told when it ends, and do not finish before'),
    name: z
      .string()
      .regex(/^[\w-]{1,40}$/)
      .optional()
      .describe('Stands for its task id, if it runs in the background'),
    isolation: z.literal('worktree').optional(),
    schema: z.record(z.string(), z.unknown()).optional().describe('A JSON Schema that its answer must fit'),
  }),
  subject: ({ description }) => description,
  validate: ({ name }, { delegation, toolUseId }) =>
    name && delegation.isNameTaken(name, toolUseId) ? `Another agent is named ${name}.` : undefined,
  access: ({ subagent_type }) => ({ kind: 'named', name: subagent_type }),
  isConcurrencySafe: () => true,
  ...STARTS_CHILD,

  handoff: ({ subagent_type: type, prompt, model, schema, isolation, name, run_in_background }, context) =>
    context.delegation.prepareAgent({
      taskId: taskIdOf(name ? 'teammate' : 'agent', context.toolUseId),
      type,
      prompt,
      model: model === 'inherit' ? undefined : ((model && MODEL_ALIASES.get(model)) ?? model),
      schema,
      isIsolated: isolation !== undefined,
      isBackground: run_in_background,
    }),
  run: ({ description, name }, context) =>
    childOutput(taskIdOf(name ? 'teammate' : 'agent', context.toolUseId), description, name, context),
});

export const sendMessage: BuiltInTool<'handedBack'> = defineTool({
  name: 'SendMessage',
  description: 'Sends a message to a background agent that is running. It reads it before its next turn.',
  input: z.object({
    to: z.string().describe('Its name or task id'),
    message: z.string().regex(/\S/).max(MAX_MESSAGE_CHARS),
  }),
  subject: ({ to }) => to,
  access: () => ({ kind: 'harmless' }),
  isIdempotent: true,
  handoff({ to, message }, { state }) {
    const { childId } = state.tasks.find(({ id, name }) => !id.startsWith('w') && (id === to || name === to)) ?? {};
    return childId === undefined ? undefined : { kind: 'message', childId, text: message };
  },
  run: ({ to }, { handedBack }) =>
    handedBack?.isRunning ? { text: 'Sent.' } : { text: `Not sent: no agent ${to} is running.`, isError: true },
});

/** A child that is still running becomes a task. One that has ended gives its conclusion. */
export async function childOutput(
  id: string,
  summary: string,
  name: string | undefined,
  context: ContextWith<'delegation' | 'handedBack'>,
): Promise<ToolOutput> {
  const { delegation, toolUseId, handedBack } = context;
  const childId = delegation.childIdOf(id);
  if (!handedBack?.isRunning) return reportOnChild(await delegation.conclusionOf(childId));
  const task = { id, toolUseId, summary: oneLine(summary), childId, name };
  return { text: `Started task ${id}.`, effects: [{ kind: 'task_started', task }] };
}
