// The stages of the pipeline that decide whether a call may run.
import path from 'node:path';
import { cutDetail, MAX_DETAIL_CHARS, type PendingApproval, type UserDecision } from '../../core/approvals';
import type { Decider } from '../../core/events';
import type { CallResumption } from '../../core/ports';
import { oneLine, visible } from '../../core/text';
import { type HookEvent, notificationOf } from '../../engines/hooks/events';
import type { Verdict } from '../../engines/hooks/verdict';
import { decidePermission, missingRules } from '../../engines/permissions/decide';
import type { Decision, Rationale } from '../../engines/permissions/request';
import { digest } from '../../platform/files/digest';
import { redacted } from '../../platform/secrets/redaction';
import { Outputs } from '../../platform/store/outputs';
import { fire } from '../session/hooks';
import { type Classification, sessionKeys } from '../state/journal-keys';
import { isWithheld, isWithinTools } from '../tools/availability';
import { givenTools } from '../tools/offer';
import { rethrowIfOurs } from '../tools/result-texts';
import type { CallContext } from '../tools/tool-context';
import { type Refusal, requestOf, type ToolCall } from '../tools/tool-registry';
import { allowedBySavedRules, rulesToOffer, saveAnswer } from './always-allow';
import type { ToolCallScope } from './call-scope';
import { classify } from './classifier';
import { canAskUser } from './questions';

const DENIAL_CHARS = { subject: 80, why: 400 };
const NOT_FOR_THE_CLASSIFIER = 'It may destroy something for good, which the mode auto does not allow unasked.';

export interface Admitted extends ToolCall {
  /** What hooks have for the model. */
  readonly notes?: readonly string[];
  readonly answers?: UserDecision['answers'];
}

/** A call, as the hooks so far have left it. */
interface HookedCall extends Admitted {
  /** The input that a hook put in the place of the model's. */
  readonly rewritten?: Verdict['updatedInput'];
  readonly verdict?: Verdict;
}

type Admission = Admitted | Refusal | PendingApproval;

/** A tool that is hidden by a rule is denied by that rule. One that the agent was not given is refused here. */
export async function validate({ session, conversation, use, context }: ToolCallScope): Promise<ToolCall | Refusal> {
  const { setup } = conversation;
  const { lineage } = setup;
  const isShown = use.name.startsWith('mcp__') || givenTools(setup).includes(use.name);
  // A fork is shown its parent's tools, but must not leave plan mode while its parent stays in it.
  const isGiven = isShown && !(lineage.agentType && use.name === 'ExitPlanMode');
  if ((lineage.rootId !== session.id && !isGiven) || isWithheld(setup, use.name))
    return { refusal: `You have no tool named ${use.name}.` };
  const call = await session.host.toolRegistry.validate(use, context);
  if ('refusal' in call || (await isWithinTools(setup, call, context.state.cwd))) return call;
  return { refusal: `That is not among your tools: ${setup.allowlists.map((list) => list.join(', ')).join('; ')}.` };
}

export function preToolUse(scope: ToolCallScope, call: ToolCall): Promise<HookedCall | Refusal> {
  const event = { hook_event_name: 'PreToolUse', ...hookFields(call), tool_use_id: scope.use.id } as const;
  return runHooks(scope, call, 'pre', event);
}

/** In `auto` mode the classifier is asked while the hooks run, since they seldom change the call. */
export async function classifyEarly(scope: ToolCallScope, call: ToolCall): Promise<Classification | undefined> {
  const decision = scope.context.state.mode === 'auto' ? await byRules(scope.context, call) : undefined;
  const mayClassify = decision?.behaviour === 'ask' && decision.mayClassify && !(await isDestructive(scope, call));
  return mayClassify ? classify(scope, call, 'original') : undefined;
}

/** Asks, in turn, whoever may decide: the rules, the classifier, the permission hooks and the user. */
export async function permit(
  scope: ToolCallScope,
  call: HookedCall,
  asking: CallResumption,
  early: Classification | undefined,
): Promise<Admission> {
  // A no stands, whatever the rules would say by now.
  const { reply } = asking;
  if (reply?.decision === 'deny')
    return deny(scope, call, 'user', { why: `The user said no. ${reply.reason ?? ''}`.trim() });
  if (reply?.decision === 'timeout')
    return deny(scope, call, 'timeout', { why: `${reply.why} Nobody answered in time.` });

  await saveAnswer(scope, reply);

  const ofHook = call.verdict?.permission;
  const ruled = await byRules(scope.context, call, ofHook?.behaviour);
  const decision = (!reply && (await allowedBySavedRules(scope, call, ruled))) || ruled;
  if (decision.behaviour === 'deny') return deny(scope, call, 'policy', decision);
  if (decision.behaviour === 'allow' && call.tool.questions)
    return askUser(scope, call, asking, { why: 'The agent has a question.' });
  if (decision.behaviour === 'allow') return allow(scope, call, 'policy', decision);
  if (!decision.mayClassify) {
    const why = ofHook?.behaviour === 'ask' ? `${decision.why} ${ofHook.reason}` : decision.why;
    return askHooks(scope, call, asking, { ...decision, why });
  }
  if (await isDestructive(scope, call))
    return askHooks(scope, call, asking, { ...decision, why: `${NOT_FOR_THE_CLASSIFIER} ${decision.why}` });
  const classification = !call.rewritten && early ? early : await classify(scope, call, 'rewritten');
  if (classification.isApproved) return allow(scope, call, 'classifier', classification);
  return askHooks(scope, call, asking, { ...decision, why: `${classification.why} ${decision.why}` });
}

/** For a call that no hook matches: admits it if the rules alone allow it. */
export async function admitUnasked(scope: ToolCallScope): Promise<ToolCall | undefined> {
  const call = await validate(scope);
  if ('refusal' in call || call.tool.questions) return undefined;
  const decision = await byRules(scope.context, call);
  return decision.behaviour === 'allow' ? allow(scope, call, 'policy', decision) : undefined;
}

/** A call that an earlier attempt admitted, with what its hooks made of it. */
export async function asAdmitted({ session, use, context }: ToolCallScope): Promise<Admitted | Refusal> {
  const parsed = session.host.toolRegistry.parse(use);
  if ('refusal' in parsed) return parsed;
  const changes = await context.journal.read(sessionKeys.admitted(use.id));
  return { tool: parsed.tool, input: parsed.tool.sanitise(parsed.input, context), ...changes };
}

function byRules({ policy, state }: CallContext, call: ToolCall, hookSays?: 'allow' | 'ask'): Promise<Decision> {
  return decidePermission(requestOf(call), policy, { cwd: state.cwd, mode: state.mode, hookSays });
}

/** A tool that fails to say is taken to be. */
async function isDestructive({ context }: ToolCallScope, { tool, input }: ToolCall): Promise<boolean> {
  try {
    return await tool.isDestructive(input, context);
  } catch (error) {
    rethrowIfOurs(error, context);
    return true;
  }
}

async function askHooks(
  scope: ToolCallScope,
  asked: HookedCall,
  asking: CallResumption,
  rationale: Rationale,
): Promise<Admission> {
  if (scope.context.policy.switches.denyInsteadOfPrompting) return deny(scope, asked, 'policy', rationale);
  const call = await runHooks(scope, asked, 'request', { hook_event_name: 'PermissionRequest', ...hookFields(asked) });
  if ('refusal' in call) return call;
  const { permission, updatedInput } = call.verdict ?? {};
  if (!permission && !updatedInput) return askUser(scope, call, asking, rationale);

  const decision = await byRules(scope.context, call, permission?.behaviour);
  if (decision.behaviour === 'ask') return askUser(scope, call, asking, decision);
  if (decision.behaviour === 'deny') return deny(scope, call, 'policy', decision);
  const { source } = permission ?? decision;
  return allow(scope, call, 'hook', { why: 'A PermissionRequest hook allows it.', source });
}

async function askUser(
  scope: ToolCallScope,
  call: HookedCall,
  asking: CallResumption,
  rationale: Rationale,
): Promise<Admission> {
  const { session, conversation, use } = scope;
  const { state, signal } = scope.context;
  const { reply } = asking;
  const { why } = rationale;
  if (!canAskUser(scope.context, asking))
    return deny(scope, call, 'policy', { ...rationale, why: `${why} Nobody can be asked in this session.` });
  if (reply?.why === why)
    return { ...allow(scope, call, 'user', { why: reply.reason ?? 'The user approved it.' }), answers: reply.answers };

  const { lineage } = conversation.setup;
  const shown = await approvalFor(scope, call, why);
  const approval = { ...shown, rules: shown.isDestructive ? undefined : await rulesToOffer(scope, call, rationale) };
  audit(scope, call, 'ask', 'policy', rationale);
  await session.checkpointer.beforeQuestion(conversation, use, state, signal);
  session.store.emitUp(lineage, { type: 'approval_needed', ...approval });
  const notification_type = call.tool.questions ? 'elicitation_dialog' : 'permission_prompt';
  // Not the approval's summary: that has been cut, and a secret that has been cut is not recognised.
  const what = redacted(`${call.tool.name} ${call.tool.subject(call.input)}`, await scope.context.knownSecrets());
  const message = `Longhaul: ${lineage.rootId} waits for your answer: ${oneLine(what)}`;
  await runHooks(scope, call, `notify-${digest(why)}`, notificationOf(notification_type, message));
  return approval;
}

async function approvalFor(scope: ToolCallScope, { tool, input }: ToolCall, why: string): Promise<PendingApproval> {
  const { session, use, context } = scope;
  const dryRun = await Promise.resolve()
    .then(() => tool.dryRun?.(input, context))
    .catch(() => undefined);
  // What the model wrote is shown as it is: a mask over it could hide the very thing that has to be judged.
  const isModels = dryRun === undefined || ['shell', 'edit'].includes(tool.access(input).kind);
  const text = dryRun ?? JSON.stringify(input, null, 2);
  const detail = (isModels ? text : redacted(text, await context.knownSecrets())).toWellFormed();
  // Not among the outputs, which the model may read: a diff quotes a file that it has no right to yet.
  const details = new Outputs(path.join(session.store.folder, 'approvals'));
  const isLong = detail.length > MAX_DETAIL_CHARS;
  const file = isLong ? await details.keep(`${use.id}.${digest(why)}`, visible(detail)) : undefined;
  const { toolUseId, summary } = session.host.toolRegistry.factsOf({ ...use, input });
  const questions = tool.questions?.(input);
  const whole = { sessionId: session.id, toolUseId, tool: tool.name, summary, why, detail, questions };
  const mark = (await isDestructive(scope, { tool, input })) && { isDestructive: true };
  return cutDetail({ ...whole, ...mark }, MAX_DETAIL_CHARS, file);
}

function hookFields({ tool, input }: ToolCall): { tool_name: string; tool_input: unknown } {
  return { tool_name: tool.name, tool_input: input };
}

/** An input that the hooks write is validated like the model's. */
async function runHooks(
  scope: ToolCallScope,
  before: HookedCall,
  stage: string,
  event: HookEvent,
): Promise<HookedCall | Refusal> {
  const { session, conversation, use, context } = scope;
  const { signal, state } = context;
  const firing = { key: `${use.id}.${stage}`, signal, state, request: requestOf(before) };
  const verdict = await fire(session, conversation, event, firing);
  const { stop, block = stop, updatedInput } = verdict;
  const call = { ...before, verdict, notes: [...(before.notes ?? []), ...verdict.context] };
  const hook = `A ${event.hook_event_name} hook`;
  if (block !== undefined) return { ...(await deny(scope, call, 'hook', { why: `${hook} objects: ${block}` })), stop };
  if (!updatedInput) return call;

  const valid = await session.host.toolRegistry.validate({ ...use, input: updatedInput }, context);
  if ('refusal' in valid) return { refusal: `${hook} rewrote the input. ${valid.refusal}` };
  if (await isWithinTools(conversation.setup, valid, state.cwd)) return { ...call, ...valid, rewritten: updatedInput };
  return { refusal: `${hook} rewrote the input to a call that is not among your tools.` };
}

function allow(scope: ToolCallScope, call: HookedCall, by: Decider, rationale: Rationale): Admitted {
  audit(scope, call, 'allow', by, rationale);
  return call;
}

async function deny(scope: ToolCallScope, call: HookedCall, by: Decider, rationale: Rationale): Promise<Refusal> {
  audit(scope, call, 'deny', by, rationale);
  const refusal = [`Permission denied. ${rationale.why}`, ...(call.notes ?? [])].join('\n');
  return { refusal, denial: await explainDenial(scope.context, call, by, rationale), isUsersDenial: by === 'user' };
}

function audit(
  { session: { host, store }, conversation, use }: ToolCallScope,
  { rewritten }: HookedCall,
  behaviour: Decision['behaviour'],
  by: Decider,
  { why, rule, source }: Rationale,
): void {
  const { toolUseId, summary } = host.toolRegistry.factsOf({ ...use, input: rewritten ?? use.input });
  const event = { type: 'permission', toolUseId, summary, behaviour, by, why, rule, source } as const;
  if (by === 'user' || by === 'timeout') store.emitUp(conversation.setup.lineage, event);
  else store.events.emit(event);
}

/** For the user: which call was denied, why, and what would allow it. Paths are relative, so that items read alike. */
async function explainDenial(context: CallContext, call: ToolCall, by: Decider, rationale: Rationale): Promise<string> {
  const { policy, state } = context;
  const secrets = await context.knownSecrets();
  const shown = (text: string, length = DENIAL_CHARS.why): string =>
    oneLine(redacted(text, secrets).replaceAll(`${policy.root}/`, '').replaceAll(policy.root, '.'), length);
  const subject = shown(call.tool.subject(call.input), DENIAL_CHARS.subject);
  const denied = `${call.tool.name}${subject && `(${subject})`} was denied`;

  const wasUnanswered = by === 'timeout' || (by === 'policy' && rationale.missingRule !== undefined);
  const rules = wasUnanswered && (await missingRules(requestOf(call), policy, { cwd: state.cwd, mode: state.mode }));
  const since = by === 'timeout' ? 'nobody answered in time' : 'nobody could be asked';
  if (rules) return `${denied}, since ${since}. To allow it, add ${shown(rules.join(' and '))} to allowedTools.`;
  const manager = policy.switches.allowManagedPermissionRulesOnly;
  if (manager && rationale.missingRule !== undefined)
    return `${denied}, since ${since}. Only a rule in ${manager} can allow it.`;
  return `${denied}. ${shown(rationale.why)}`;
}
