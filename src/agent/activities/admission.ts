import type { Asking } from '../../core/ports';
import { isWithheld, isWithinTools } from '../tools/offer';
import { forTheModel, vet } from '../tools/pipeline';
import type { Call, Refusal } from '../tools/tool-registry';
import { audit, judged, type ToolCallScope } from './call-scope';
import { type Admission, type Admitted, Gate } from './gate';

const keyOf = (toolUseId: string): string => `${toolUseId}.admitted`;

/** The stages before a call runs: schema, validate, sanitise, pre-hook, permission. The first refusal stops it. */
export async function admit(scope: ToolCallScope, asking: Asking): Promise<Admission> {
  const { session, use, context } = scope;
  const { journal } = session.store;
  // A call that was claimed has been admitted, and may since have changed the very things that it would be judged by.
  if (await journal.claimOf(use.id)) return asAdmitted(scope);

  const call = await vetted(scope);
  if ('refusal' in call) return call;
  const admission = await new Gate(scope, asking, call)
    .pass()
    .catch((error: unknown) => ({ refusal: forTheModel(error, context) }));
  if ('input' in admission && (admission.input !== call.input || admission.notes?.length)) {
    await journal.finish(keyOf(use.id), { input: admission.input, notes: admission.notes });
  }
  return admission;
}

/** A call that has been admitted, with what its hooks made of it. */
export async function asAdmitted({ session, use, context }: ToolCallScope): Promise<Admitted | Refusal> {
  const parsed = session.host.toolRegistry.parse(use);
  if ('refusal' in parsed) return parsed;
  const changes = await session.store.journal.resultOf<Partial<Admitted>>(keyOf(use.id));
  return { tool: parsed.tool, input: parsed.tool.sanitise(parsed.input, context), ...changes };
}

/** The same for a call that no hook matches, if the rules alone allow it. */
export async function admitUnasked(scope: ToolCallScope): Promise<Call | undefined> {
  const call = await vetted(scope);
  if ('refusal' in call || call.tool.questions) return undefined;
  const decision = await judged(scope, call);
  if (decision.behaviour !== 'allow') return undefined;
  audit(scope, 'allow', 'policy', decision);
  return call;
}

/** A tool that is hidden by a rule is denied by that rule. One that the agent was not given is refused here. */
async function vetted({ session, conversation, use, context }: ToolCallScope): Promise<Call | Refusal> {
  const { setup } = conversation;
  const { tools, lineage } = setup;
  const isShown = use.name.startsWith('mcp__') || tools.some(({ name }) => name === use.name);
  // A fork is shown its parent's tools, but must not leave plan mode while its parent stays in it.
  const isGiven = isShown && !(lineage.agentType && use.name === 'ExitPlanMode');
  if ((lineage.rootId !== session.id && !isGiven) || isWithheld(setup, use.name)) {
    return { refusal: `You have no tool named ${use.name}.` };
  }
  const call = await vet(use, session.host.toolRegistry, context);
  if ('refusal' in call || (await isWithinTools(setup, call, context.state.cwd))) return call;
  return { refusal: `That is not among your tools: ${setup.allowlists.map((list) => list.join(', ')).join('; ')}.` };
}
