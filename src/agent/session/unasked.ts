import type { ToolState } from '../../core/effects';
import { judge } from '../../engines/permissions/judge';
import type { Policy } from '../../engines/permissions/policy';
import type { View } from '../context/conversation';
import { isWithinTools } from '../tools/offer';
import { requestOf } from '../tools/pipeline';
import type { Call, Refusal } from '../tools/tool-registry';
import { hasToolHooks } from './hooks';

/**
 * The runtime does some things outside any tool call, such as a skill's inline command or a batch's check, and then
 * asks no hook and no person. So the call that does the same must need neither. Says why not, if it does.
 */
export async function objectionTo(
  call: Call | Refusal,
  view: View,
  policy: Policy,
  { cwd, mode }: Pick<ToolState, 'cwd' | 'mode'>,
): Promise<string | undefined> {
  if ('refusal' in call) return call.refusal;
  const { name } = call.tool;
  if (hasToolHooks(view, name)) return `A hook watches ${name}.`;
  if (!(await isWithinTools(view.setup, call, cwd))) return `This agent's tools do not cover that use of ${name}.`;
  const { behaviour, why } = await judge(requestOf(call), policy, { cwd, mode });
  return behaviour === 'allow' ? undefined : why;
}
