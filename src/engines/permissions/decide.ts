import type { Mode } from '../../core/session-api';
import { oneLine } from '../../core/text';
import { sandboxObjection } from '../../platform/sandbox/path-rules';
import { proveReadOnly } from '../../platform/shell/read-only';
import { pathGrant, pathObjections } from './path-checks';
import { coversEither, type PathUse, pathUsesOfCall } from './path-uses';
import { type PermissionContext, type Policy, withRules, workingRoots } from './policy';
import type { Access, Decision, Rationale, PermissionGrant, PermissionObjection, Request } from './request';
import { readRule } from './rule-syntax';
import { compileRules, coversCall, granted, grantedBy, hostOf, ruledOut, ungranted } from './rules';
import { gitObjections, shellGrant, shellObjections } from './shell-checks';

export interface CallSituation {
  readonly cwd: string;
  readonly mode: Mode;
  /** The verdict of the PreToolUse hooks, unless they denied the call or had none. */
  readonly hookSays?: 'allow' | 'ask';
}

/** Objections come first, and nothing overrides one. Only a call that meets none can be allowed. */
export async function decidePermission(request: Request, policy: Policy, situation: CallSituation): Promise<Decision> {
  const { cwd, hookSays } = situation;
  const isBarred = situation.mode === 'bypassPermissions' && policy.switches.disableBypassPermissionsMode;
  const mode = isBarred ? 'default' : situation.mode;
  const context: PermissionContext = { policy, mode, cwd };
  const pathUses = await pathUsesOfCall(request.access, context);

  const objections = await objectionsTo(request, pathUses, context);
  if (hookSays === 'ask') objections.push({ behaviour: 'ask', why: "A PreToolUse hook wants the user's approval." });
  const denial = objections.find(({ behaviour }) => behaviour === 'deny');
  if (denial) return { ...denial, behaviour: 'deny' };
  if (objections[0]) return ask(objections[0], context);

  if (mode === 'bypassPermissions') return { behaviour: 'allow', why: 'The mode bypassPermissions allows it.' };
  const { isGranted, ...reason } = await grantFor(request, pathUses, context);
  if (isGranted) return { ...reason, behaviour: 'allow' };
  if (hookSays === 'allow') return { behaviour: 'allow', why: 'A PreToolUse hook allows it.' };
  const mayClassify = mode === 'auto' && !mayHideDenied(request.access, policy);
  return mayClassify ? { ...reason, behaviour: 'ask', mayClassify } : ask(reason, context);
}

async function objectionsTo(
  request: Request,
  pathUses: PathUse[],
  context: PermissionContext,
): Promise<PermissionObjection[]> {
  const { policy, mode } = context;
  const { access } = request;
  const objections = [
    ...(access.kind === 'shell' && access.isUnconfined ? leavingSandbox(policy) : []),
    ...policy.rules
      .filter((rule) => rule.behaviour !== 'allow' && coversCall(rule, request))
      .map((rule) => ruledOut(rule, subjectOf(request))),
    ...(access.kind === 'shell' ? shellObjections(access, policy) : []),
    ...(await Promise.all(pathUses.map((pathUse) => pathObjections(pathUse, context)))).flat(),
  ];
  // A command meets the sandbox as it runs.
  for (const { real, use } of access.kind === 'shell' ? [] : pathUses) {
    const why = sandboxObjection(policy.sandbox, real, use);
    if (why) objections.push({ behaviour: policy.sandbox?.requiredBy ? 'deny' : 'ask', why });
  }
  if (access.kind === 'url' && !hostOf(access.url)) {
    objections.push({ behaviour: 'deny', why: 'The URL has no host to judge; give a whole one, with https://.' });
  }
  if (mode === 'plan' && !isReadOnly(access)) {
    const why = 'Plan mode allows only what provably just reads. Use a plainer call, or say what should be done.';
    objections.push({ behaviour: 'deny', why });
  }
  if (access.kind === 'shell') objections.push(...(await gitObjections(access.script, pathUses, context)));
  return objections;
}

function leavingSandbox({ sandbox }: Policy): PermissionObjection[] {
  if (!sandbox) return [];
  const { requiredBy: source } = sandbox;
  if (source) return [{ behaviour: 'deny', why: `${source} lets no command run outside the sandbox.`, source }];
  const why = "It would run OUTSIDE the sandbox, with all of the user's rights, so only the user's approval allows it.";
  return [{ behaviour: 'ask', why }];
}

async function grantFor(request: Request, pathUses: PathUse[], context: PermissionContext): Promise<PermissionGrant> {
  const { tool, access } = request;
  const rules = context.policy.rules.filter((rule) => rule.behaviour === 'allow' && coversCall(rule, request));
  const rule = rules.find(({ specifier }) => specifier) ?? rules[0];
  if (rule) return grantedBy(rule);
  switch (access.kind) {
    case 'harmless':
    case 'named':
      return granted(`${tool} needs no rule.`);
    case 'read':
    case 'edit': {
      const grants = pathUses.map((pathUse) => pathGrant(pathUse, context));
      return grants.find(({ isGranted }) => !isGranted) ?? grants[0] ?? ungranted(subjectOf(request), tool);
    }
    case 'shell':
      return shellGrant(access, context);
    case 'url':
      return ungranted(subjectOf(request), `WebFetch(domain:${hostOf(access.url)})`);
    case 'unknown':
      return ungranted(subjectOf(request), tool);
  }
}

/** A question that only a person may answer, or a denial where nobody may be asked. */
function ask(reason: Rationale, { mode, policy }: PermissionContext): Decision {
  const file = policy.switches.denyInsteadOfPrompting;
  if (mode !== 'dontAsk' && !file) return { ...reason, behaviour: 'ask', mayClassify: false };
  const cause = file ? `${file} sets denyInsteadOfPrompting` : 'the mode is dontAsk';
  return { ...reason, behaviour: 'deny', why: `${reason.why.slice(0, -1)} (nobody is asked, because ${cause}).` };
}

function isReadOnly(access: Access): boolean {
  if (access.kind === 'shell') return proveReadOnly(access.script) !== undefined;
  return access.kind === 'unknown' ? access.isReadOnly === true : access.kind !== 'edit';
}

function mayHideDenied(access: Access, { rules }: Policy): boolean {
  const isDoubtful = access.kind === 'shell' && access.script.ambiguities.length > 0;
  return isDoubtful && rules.some(({ behaviour }) => behaviour === 'deny');
}

function subjectOf({ tool, access }: Request): string {
  if (access.kind === 'url') return `fetching from ${hostOf(access.url) ?? 'this URL'}`;
  return access.kind === 'named' ? `${tool} ${oneLine(access.name)}` : `this call of ${tool}`;
}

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
  const files = await pathUsesOfCall(access, { policy, mode: policy.mode, cwd });
  return rules.some((rule) => rule.tool === family && files.some((file) => coversEither(rule, file)));
}

/** For a script that needs more, the tool's bare name is the shorter advice. */
const MAX_RULES = 5;

/**
 * The allow rules with which a call would run unasked, or undefined if no rule would do. Each part of a script needs
 * its own, so they are found by adding one at a time and deciding again.
 */
export async function missingRules(
  request: Request,
  policy: Policy,
  situation: CallSituation,
): Promise<string[] | undefined> {
  const origin = { scope: 'flags', source: 'allowedTools', base: policy.root, isTrusted: true } as const;
  const decideWith = async (allow: string[]): Promise<Decision> =>
    decidePermission(request, (await withRules(policy, { allow }, origin)).policy, situation);

  for (const rules: string[] = []; rules.length <= MAX_RULES;) {
    const { behaviour, missingRule } = await decideWith(rules);
    if (behaviour === 'allow') return rules.length > 0 ? rules : undefined;
    if (missingRule === undefined) return undefined;
    const rule = inAnyFolder(missingRule, policy.root);
    if (rule === request.tool || rules.includes(rule)) break;
    rules.push(rule);
  }
  return (await decideWith([request.tool])).behaviour === 'allow' ? [request.tool] : undefined;
}

/** Each item of a batch has a folder of its own, and one rule has to serve them all. */
function inAnyFolder(rule: string, root: string): string {
  return rule.replace(`(${root}/`, '(*/');
}
