import { judge, type CallSituation } from './judge';
import { type Policy, withRules } from './policy';
import type { Request } from './request';

/** For a script that needs more, the tool's bare name is the shorter advice. */
const MAX_RULES = 5;

/**
 * The allow rules with which a call would run unasked, or undefined if no rule would do. Each part of a script needs
 * its own, so they are found by adding one at a time and judging the call again.
 */
export async function missingRules(
  request: Request,
  policy: Policy,
  situation: CallSituation,
): Promise<string[] | undefined> {
  const origin = { scope: 'flags', source: 'allowedTools', base: policy.root, isTrusted: true } as const;
  const judgeWith = async (allow: string[]): ReturnType<typeof judge> =>
    judge(request, (await withRules(policy, { allow }, origin)).policy, situation);

  for (const rules: string[] = []; rules.length <= MAX_RULES;) {
    const { behaviour, missingRule } = await judgeWith(rules);
    if (behaviour === 'allow') return rules.length > 0 ? rules : undefined;
    if (missingRule === undefined) return undefined;
    const rule = inAnyFolder(missingRule, policy.root);
    if (rule === request.tool || rules.includes(rule)) break;
    rules.push(rule);
  }
  return (await judgeWith([request.tool])).behaviour === 'allow' ? [request.tool] : undefined;
}

/** Each item of a batch has a folder of its own, and one rule has to serve them all. */
function inAnyFolder(rule: string, root: string): string {
  return rule.replace(`(${root}/`, '(*/');
}
