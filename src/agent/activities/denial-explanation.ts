import type { Decider } from '../../core/events';
import { oneLine } from '../../core/text';
import { missingRules } from '../../engines/permissions/missing-rules';
import type { Grounds } from '../../engines/permissions/request';
import { redacted } from '../../platform/secrets/redaction';
import { requestOf } from '../tools/pipeline';
import type { Call } from '../tools/tool-registry';
import type { ToolCallScope } from './call-scope';

const SUBJECT_CHARS = 80;
const WHY_CHARS = 400;

/** For the user: which call was denied, why, and what would allow it. Paths are relative, so that items read alike. */
export async function explainDenial(
  { context }: ToolCallScope,
  call: Call,
  by: Decider,
  grounds: Grounds,
): Promise<string> {
  const { policy, state } = context;
  const secrets = await context.knownSecrets();
  const shown = (text: string, length: number): string =>
    oneLine(redacted(text, secrets).replaceAll(`${policy.root}/`, '').replaceAll(policy.root, '.'), length);
  const subject = shown(call.tool.subject(call.input), SUBJECT_CHARS);
  const denied = `${call.tool.name}${subject && `(${subject})`} was denied`;

  const wasUnanswered = by === 'timeout' || (by === 'policy' && grounds.missingRule !== undefined);
  const rules = wasUnanswered && (await missingRules(requestOf(call), policy, { cwd: state.cwd, mode: state.mode }));
  const since = by === 'timeout' ? 'nobody answered in time' : 'nobody could be asked';
  if (rules)
    return `${denied}, since ${since}. To allow it, add ${shown(rules.join(' and '), WHY_CHARS)} to allowedTools.`;
  const manager = policy.switches.allowManagedPermissionRulesOnly;
  if (manager && grounds.missingRule !== undefined)
    return `${denied}, since ${since}. Only a rule in ${manager} can allow it.`;
  return `${denied}. ${shown(grounds.why, WHY_CHARS)}`;
}
