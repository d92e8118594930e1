import { z } from 'zod';
import type { Skill } from '../../engines/extensions/definitions';
import { coversCall } from '../../engines/permissions/rules';
import { childOutput } from './agent';
import { type BuiltInTool, defineTool, STARTS_CHILD } from './define-tool';
import { taskIdOf } from './tasks';
import type { ContextWith } from './tool-context';

export const skill: BuiltInTool<'skills' | 'policy' | 'delegation' | 'handedBack'> = defineTool({
  name: 'Skill',
  description: 'Loads one of the skills that you were told of: steps for a kind of task.',
  input: z.object({ skill: z.string(), args: z.string().optional() }),
  subject: (input) => input.skill,
  sanitise: (input) => ({ ...input, skill: input.skill.trim().replace(/^\//, '') }),
  access: ({ skill: name, args }) => ({ kind: 'named', name, args }),
  ...STARTS_CHILD,

  async handoff({ skill: name, args = '' }, context) {
    const { skills, delegation, toolUseId } = context;
    const found = await skillNamed(name, args, context);
    if (!found.runsIn) return undefined;
    const { text, active } = await skills.load(found, args, toolUseId);
    const taskId = taskIdOf('agent', toolUseId);
    const task = { taskId, type: found.runsIn, prompt: text, model: found.model, skill: active, isBackground: false };
    return delegation.prepareAgent(task);
  },

  async run({ skill: name, args = '' }, context) {
    const { skills, toolUseId } = context;
    const found = await skillNamed(name, args, context);
    if (found.runsIn) return childOutput(taskIdOf('agent', toolUseId), name, undefined, context);
    const { text, active } = await skills.load(found, args, toolUseId);
    return {
      text: `Loaded ${name}.`,
      prose: [{ kind: 'skill', topic: `/${found.name}`, text }],
      effects: [{ kind: 'skill', skill: active }],
    };
  },
});

async function skillNamed(
  name: string,
  args: string,
  { skills, state, policy }: ContextWith<'skills' | 'policy'>,
): Promise<Skill> {
  const found = await skills.find(name);
  if (!found) throw new Error(`There is no skill named ${name}.`);
  // The call was judged under the name that it gave.
  const request = { tool: 'Skill', input: {}, access: { kind: 'named', name: found.name, args } } as const;
  if (found.name !== name && policy.rules.some((rule) => rule.behaviour !== 'allow' && coversCall(rule, request)))
    throw new Error(`Call this skill by its full name, ${found.name}.`);
  // The user's command for a skill that runs in a subagent is carried out by way of this tool.
  const isAskedFor = found.runsIn !== undefined && state.skills.some((active) => active.name === found.name);
  if (found.isForModel || isAskedFor) return found;
  throw new Error(`Only the user may start the skill ${name}, with /${name}.`);
}
