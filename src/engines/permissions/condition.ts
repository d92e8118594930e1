import { coversCall } from './call-rules';
import { pathUsesOf } from './judge';
import { type Policy, workingRoots } from './policy';
import type { Request } from './request';
import { readRule } from './rule-syntax';
import { compileRules, coversPath } from './rules';
import { shellObjections } from './shell-checks';
import { spellingsOf } from './touches';

/** Whether a call matches a rule that is used as a condition, such as a hook's `if`. In doubt, it does. */
export async function meetsCondition(text: string, request: Request, policy: Policy, cwd: string): Promise<boolean> {
  const { tool, access } = request;
  const family = access.kind === 'read' ? 'Read' : access.kind === 'edit' ? 'Edit' : undefined;
  const condition = family && text.startsWith(`${tool}(`) ? family + text.slice(tool.length) : text;
  if ('malformed' in readRule(condition, 'ask')) return true;

  const anchors = { roots: workingRoots(policy), userHome: policy.userHome, base: policy.root };
  const { rules } = await compileRules({ ask: [condition] }, 'a condition', anchors);
  if (rules.some((rule) => coversCall(rule, request))) return true;
  if (access.kind === 'shell') return shellObjections(access, { ...policy, rules }).length > 0;
  const files = (await pathUsesOf(access, cwd, policy)).flatMap(spellingsOf);
  return rules.some((rule) => rule.tool === family && files.some((file) => coversPath(rule, file)));
}
