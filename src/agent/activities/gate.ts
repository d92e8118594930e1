import path from 'node:path';
import { cutDetail, MAX_DETAIL_CHARS, type PendingApproval, type UserDecision } from '../../core/approvals';
import type { Decider } from '../../core/events';
import type { Asking } from '../../core/ports';
import { visible } from '../../core/text';
import type { HookEvent } from '../../engines/hooks/events';
import type { Verdict } from '../../engines/hooks/verdict';
import type { Decision, Grounds } from '../../engines/permissions/request';
import { digest } from '../../platform/files/digest';
import { redacted } from '../../platform/secrets/redaction';
import { Outputs } from '../../platform/store/outputs';
import { fire } from '../session/hooks';
import { isWithinTools } from '../tools/offer';
import { requestOf, vet } from '../tools/pipeline';
import type { Call, Refusal } from '../tools/tool-registry';
import { audit, judged, type ToolCallScope } from './call-scope';
import { checkpointQuestion } from './checkpointing';
import { classify, type Opinion } from './classifier';
import { explainDenial } from './denial-explanation';

export interface Admitted extends Call {
  /** What hooks have for the model. */
  readonly notes?: readonly string[];
  readonly answers?: UserDecision['answers'];
}

export type Admission = Admitted | Refusal | PendingApproval;

/** Asks, in turn, whoever may decide: the pre-hooks, the rules, the classifier, the permission hooks and the user. */
export class Gate {
  private readonly notes: string[] = [];
  private written: Verdict['updatedInput'];

  constructor(
    private readonly scope: ToolCallScope,
    private readonly asking: Asking,
    private call: Call,
  ) {}

  async pass(): Promise<Admission> {
    const { scope, call: original } = this;
    const { id } = scope.use;
    const [before, early] = await Promise.all([
      this.hear('pre', { hook_event_name: 'PreToolUse', ...this.fields(), tool_use_id: id }),
      this.classifyEarly(),
    ]);
    if ('refusal' in before) return before;
    // A no stands, whatever the rules would say by now.
    const { reply } = this.asking;
    if (reply?.decision === 'deny') return this.deny('user', { why: `The user said no. ${reply.reason ?? ''}`.trim() });
    if (reply?.decision === 'timeout') return this.deny('timeout', { why: `${reply.why} Nobody answered in time.` });

    const decision = await judged(scope, this.call, before.permission?.behaviour);
    if (decision.behaviour === 'deny') return this.deny('policy', decision);
    if (decision.behaviour === 'allow') {
      return this.call.tool.questions
        ? this.askUser({ why: 'The agent has a question.' })
        : this.allow('policy', decision);
    }
    if (decision.mayClassify) {
      const opinion = this.call === original && early ? early : await classify(scope, this.call, 'rewritten');
      if (opinion.isApproved) return this.allow('classifier', opinion);
      return this.askHooks({ ...decision, why: `${opinion.why} ${decision.why}` });
    }
    const wish = before.permission?.behaviour === 'ask' ? ` ${before.permission.reason}` : '';
    return this.askHooks({ ...decision, why: decision.why + wish });
  }

  private async classifyEarly(): Promise<Opinion | undefined> {
    const { scope, call } = this;
    const decision = scope.context.state.mode === 'auto' ? await judged(scope, call) : undefined;
    return decision?.behaviour === 'ask' && decision.mayClassify ? classify(scope, call, 'original') : undefined;
  }

  private async askHooks(grounds: Grounds): Promise<Admission> {
    if (this.scope.conversation.setup.policy.switches.denyInsteadOfPrompting) return this.deny('policy', grounds);
    const verdict = await this.hear('request', { hook_event_name: 'PermissionRequest', ...this.fields() });
    if ('refusal' in verdict) return verdict;
    if (!verdict.permission && !verdict.updatedInput) return this.askUser(grounds);

    const decision = await judged(this.scope, this.call, verdict.permission?.behaviour);
    if (decision.behaviour === 'ask') return this.askUser(decision);
    const { source } = verdict.permission ?? decision;
    return decision.behaviour === 'deny'
      ? this.deny('policy', decision)
      : this.allow('hook', { why: 'A PermissionRequest hook allows it.', source });
  }

  private async askUser(grounds: Grounds): Promise<Admission> {
    const { canAsk, reply } = this.asking;
    const { why } = grounds;
    const { state, policy } = this.scope.context;
    if (!canAsk || state.mode === 'dontAsk' || policy.switches.denyInsteadOfPrompting) {
      return this.deny('policy', { ...grounds, why: `${why} Nobody can be asked in this session.` });
    }
    if (reply?.why !== why) return this.park(grounds);
    return { ...this.allow('user', { why: reply.reason ?? 'The user approved it.' }), answers: reply.answers };
  }

  private async park(grounds: Grounds): Promise<PendingApproval> {
    const { session, conversation, use, context } = this.scope;
    const { tool, input } = this.call;
    const { why } = grounds;
    const dryRun = await Promise.resolve()
      .then(() => tool.dryRun?.(input, context))
      .catch(() => undefined);
    // Not among the outputs, which the model may read: a diff quotes a file that it has no right to yet.
    const details = new Outputs(path.join(session.store.folder, 'approvals'));
    // What the model wrote is shown as it is: a mask over it could hide the very thing that has to be judged.
    const isModels = dryRun === undefined || ['shell', 'edit'].includes(tool.access(input).kind);
    const text = dryRun ?? JSON.stringify(input, null, 2);
    const detail = (isModels ? text : redacted(text, await context.knownSecrets())).toWellFormed();
    const isLong = detail.length > MAX_DETAIL_CHARS;
    const file = isLong ? await details.keep(`${use.id}.${digest(why)}`, visible(detail)) : undefined;
    const whole: PendingApproval = {
      sessionId: session.id,
      toolUseId: use.id,
      tool: tool.name,
      summary: session.host.toolRegistry.factsOf({ ...use, input }).summary,
      why,
      detail,
      questions: tool.questions?.(input),
    };
    const approval = cutDetail(whole, MAX_DETAIL_CHARS, file);
    this.audit('ask', 'policy', grounds);
    await checkpointQuestion(this.scope);
    session.emitUp(conversation, { type: 'approval_needed', ...approval });
    const notification_type = tool.questions ? 'elicitation_dialog' : 'permission_prompt';
    const message = `Session ${conversation.setup.lineage.rootId} waits for you: ${approval.summary}`;
    await this.hear(`notify-${digest(why)}`, { hook_event_name: 'Notification', notification_type, message });
    return approval;
  }

  /** Fires hooks, and takes on the input that they wrote once it has been vetted like the model's. */
  private async hear(name: string, event: HookEvent): Promise<Verdict | Refusal> {
    const { session, conversation, use, context } = this.scope;
    const { signal, state } = context;
    const verdict = await fire(session, conversation, event, {
      key: `${use.id}.${name}`,
      signal,
      state,
      request: requestOf(this.call),
    });
    const { stop, block = stop, updatedInput } = verdict;
    this.notes.push(...verdict.context);
    if (block !== undefined)
      return { ...(await this.deny('hook', { why: `A ${event.hook_event_name} hook objects: ${block}` })), stop };
    if (!updatedInput) return verdict;

    const call = await vet({ ...use, input: updatedInput }, session.host.toolRegistry, context);
    if ('refusal' in call) return { refusal: `A ${event.hook_event_name} hook rewrote the input. ${call.refusal}` };
    if (!(await isWithinTools(conversation.setup, call, state.cwd))) {
      return { refusal: `A ${event.hook_event_name} hook rewrote the input to a call that is not among your tools.` };
    }
    this.call = call;
    this.written = updatedInput;
    return verdict;
  }

  private fields(): { tool_name: string; tool_input: unknown } {
    return { tool_name: this.call.tool.name, tool_input: this.call.input };
  }

  /** Of the input that was judged, which a hook may have put in the place of the model's. */
  private audit(behaviour: Decision['behaviour'], by: Decider, grounds: Grounds): void {
    const { scope, written } = this;
    audit({ ...scope, use: { ...scope.use, input: written ?? scope.use.input } }, behaviour, by, grounds);
  }

  private allow(by: Decider, grounds: Grounds): Admitted {
    this.audit('allow', by, grounds);
    return { ...this.call, notes: this.notes };
  }

  private async deny(by: Decider, grounds: Grounds): Promise<Refusal> {
    this.audit('deny', by, grounds);
    const denial = await explainDenial(this.scope, this.call, by, grounds);
    return { refusal: [`Permission denied. ${grounds.why}`, ...this.notes].join('\n'), denial };
  }
}
