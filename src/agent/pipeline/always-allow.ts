// "Always allow": the rules that an approval offers to save, and their effect on a session that is already running.
import type { ApprovalReply } from '../../core/approvals';
import { messageOf } from '../../core/errors';
import { decidePermission } from '../../engines/permissions/decide';
import type { Decision, Rationale } from '../../engines/permissions/request';
import { rulesToSave, saveRules, withSavedRules } from '../../engines/permissions/saved-rules';
import { redacted } from '../../platform/secrets/redaction';
import { requestOf, type ToolCall } from '../tools/tool-registry';
import type { ToolCallScope } from './call-scope';

/** A rule is shown on one line, and travels through history with its approval. */
const MAX_OFFERED_CHARS = 400;

export async function rulesToOffer(
  scope: ToolCallScope,
  call: ToolCall,
  rationale: Rationale,
): Promise<string[] | undefined> {
  const { context } = scope;
  if (!lacksOnlyARule(scope, call, rationale)) return undefined;
  const rules = await rulesToSave(requestOf(call), context.policy, context.state);
  const text = rules?.join(' ') ?? '';
  return text.length <= MAX_OFFERED_CHARS && redacted(text, await context.knownSecrets()) === text ? rules : undefined;
}

/** The call has been approved, and runs even if its rules cannot be saved. */
export async function saveAnswer({ session, conversation }: ToolCallScope, reply?: ApprovalReply): Promise<void> {
  if (!reply?.rules) return;
  const { lineage, policy } = conversation.setup;
  const rules = reply.rules.join(' and ');
  const text = await saveRules(policy.home, lineage.projectRoot, reply.rules).then(
    (file) => file && `Saved ${rules} for this project, in ${file}`,
    (error: unknown) => `${rules} could not be saved: ${messageOf(error)}`,
  );
  if (text) session.store.emitUp(lineage, { type: 'notice', text });
}

/** A session's policy has only the rules that were saved before it started. */
export async function allowedBySavedRules(
  scope: ToolCallScope,
  call: ToolCall,
  decision: Decision,
): Promise<Decision | undefined> {
  if (decision.behaviour !== 'ask' || !lacksOnlyARule(scope, call, decision)) return undefined;
  const { policy, projectRoot, state } = scope.context;
  // A file that has been broken since the start allows nothing. The next start says what is wrong with it.
  const widened = await withSavedRules(policy, projectRoot).catch(() => policy);
  if (widened.rules.length === policy.rules.length) return undefined;
  const again = await decidePermission(requestOf(call), widened, state);
  return again.behaviour === 'allow' ? again : undefined;
}

/** A bare session reads no saved rule, and a plan is approved one at a time. */
function lacksOnlyARule({ conversation }: ToolCallScope, { tool }: ToolCall, { missingRule }: Rationale): boolean {
  return missingRule !== undefined && !conversation.setup.places.isBare && tool.name !== 'ExitPlanMode';
}
