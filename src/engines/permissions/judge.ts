import type { Mode } from '../../core/modes';
import { oneLine } from '../../core/text';
import { sandboxObjection } from '../../platform/sandbox/path-rules';
import { proveReadOnly } from '../../platform/shell/read-only';
import { pathGrant, pathObjections } from './path-checks';
import { type PathUse, pathUseOf, pathUsesOfScript, spellingsOf } from './path-uses';
import { type Policy, withRules, workingRoots } from './policy';
import type { Access, Decision, Grounds, PermissionGrant, PermissionObjection, Request } from './request';
import { readRule } from './rule-syntax';
import { compileRules, coversCall, coversPath, granted, grantedBy, hostOf, ruledOut, ungranted } from './rules';
import { gitObjections, shellGrant, shellObjections } from './shell-checks';

export interface CallSituation {
  readonly cwd: string;
  readonly mode: Mode;
  /** The verdict of the PreToolUse hooks, unless they denied the call or had none. */
  readonly hookSays?: 'allow' | 'ask';
}

interface JudgedCall extends CallSituation {
  readonly request: Request;
  readonly policy: Policy;
  readonly pathUses: PathUse[];
}

/** Objections come first, and nothing overrides one. Only a call that meets none can be allowed. */
export async function judge(request: Request, policy: Policy, situation: CallSituation): Promise<Decision> {
  const isBarred = situation.mode === 'bypassPermissions' && policy.switches.disableBypassPermissionsMode;
  const mode = isBarred ? 'default' : situation.mode;
  const pathUses = await pathUsesOf(request.access, situation.cwd, policy);
  const call: JudgedCall = { ...situation, mode, request, policy, pathUses };

  const objections = await objectionsTo(call);
  const objection = objections.find(({ behaviour }) => behaviour === 'deny') ?? objections[0];
  if (objection) return objection.behaviour === 'deny' ? { ...objection, behaviour: 'deny' } : ask(objection, call);

  if (mode === 'bypassPermissions') return { behaviour: 'allow', why: 'The mode bypassPermissions allows it.' };
  const { isGranted, ...reason } = await grantFor(call);
  if (isGranted) return { ...reason, behaviour: 'allow' };
  if (call.hookSays === 'allow') return { behaviour: 'allow', why: 'A PreToolUse hook allows it.' };
  return mode === 'auto' && !mayHideDenied(call)
    ? { ...reason, behaviour: 'ask', mayClassify: true }
    : ask(reason, call);
}

function pathUsesOf(access: Access, cwd: string, { userHome }: Policy): Promise<PathUse[]> {
  if (access.kind === 'shell') return pathUsesOfScript(access.script, { cwd, userHome });
  if (access.kind !== 'read' && access.kind !== 'edit') return Promise.resolve([]);
  const isDeep = access.kind === 'read' && access.search === 'whole';
  return Promise.all(access.paths.map((file) => pathUseOf(access.kind, cwd, file, isDeep)));
}

async function objectionsTo({
  request,
  policy,
  pathUses,
  mode,
  cwd,
  hookSays,
}: JudgedCall): Promise<PermissionObjection[]> {
  const { access } = request;
  const objections = [
    ...(access.kind === 'shell' && access.isUnconfined ? leavingSandbox(policy) : []),
    ...policy.rules
      .filter((rule) => rule.behaviour !== 'allow' && coversCall(rule, request))
      .map((rule) => ruledOut(rule, subjectOf(request))),
    ...(access.kind === 'shell' ? shellObjections(access, policy) : []),
    ...(await Promise.all(pathUses.map((pathUse) => pathObjections(pathUse, policy, mode)))).flat(),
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
    const why = 'Plan mode allows only what provably just reads; present the plan with ExitPlanMode to leave it.';
    objections.push({ behaviour: 'deny', why });
  }
  if (access.kind === 'shell')
    objections.push(...(await gitObjections({ policy, mode, cwd, script: access.script }, pathUses)));
  if (hookSays === 'ask') objections.push({ behaviour: 'ask', why: "A PreToolUse hook wants the user's approval." });
  return objections;
}

function leavingSandbox({ sandbox }: Policy): PermissionObjection[] {
  if (!sandbox) return [];
  const { requiredBy: source } = sandbox;
  if (source) return [{ behaviour: 'deny', why: `${source} lets no command run outside the sandbox.`, source }];
  const why = "It would run OUTSIDE the sandbox, with all of the user's rights, so only the user's approval allows it.";
  return [{ behaviour: 'ask', why }];
}

async function grantFor({ request, policy, pathUses, mode, cwd }: JudgedCall): Promise<PermissionGrant> {
  const { tool, access } = request;
  const rules = policy.rules.filter((rule) => rule.behaviour === 'allow' && coversCall(rule, request));
  const rule = rules.find(({ specifier }) => specifier) ?? rules[0];
  if (rule) return grantedBy(rule);
  switch (access.kind) {
    case 'harmless':
    case 'named':
      return granted(`${tool} needs no rule.`);
    case 'read':
    case 'edit': {
      const grants = pathUses.map((pathUse) => pathGrant(pathUse, policy, mode));
      return grants.find(({ isGranted }) => !isGranted) ?? grants[0] ?? ungranted(subjectOf(request), tool);
    }
    case 'shell':
      return shellGrant(access, policy, mode, cwd);
    case 'url':
      return ungranted(subjectOf(request), `WebFetch(domain:${hostOf(access.url)})`);
    case 'unknown':
      return ungranted(subjectOf(request), tool);
  }
}

/** A question that only a person may answer, or a denial where nobody may be asked. */
function ask(reason: Grounds, { mode, policy }: JudgedCall): Decision {
  const file = policy.switches.denyInsteadOfPrompting;
  if (mode !== 'dontAsk' && !file) return { ...reason, behaviour: 'ask', mayClassify: false };
  const cause = file ? `${file} sets denyInsteadOfPrompting` : 'the mode is dontAsk';
  return { ...reason, behaviour: 'deny', why: `${reason.why.slice(0, -1)} (nobody is asked, because ${cause}).` };
}

function isReadOnly(access: Access): boolean {
  if (access.kind === 'shell') return proveReadOnly(access.script) !== undefined;
  return access.kind === 'unknown' ? access.isReadOnly === true : access.kind !== 'edit';
}

function mayHideDenied({ request: { access }, policy }: JudgedCall): boolean {
  const isDoubtful = access.kind === 'shell' && access.script.doubts.length > 0;
  return isDoubtful && policy.rules.some(({ behaviour }) => behaviour === 'deny');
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
  const files = (await pathUsesOf(access, cwd, policy)).flatMap(spellingsOf);
  return rules.some((rule) => rule.tool === family && files.some((file) => coversPath(rule, file)));
}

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
