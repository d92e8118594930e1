import { z } from 'zod';
import { messageOf } from '../../core/errors';
import { describeIssues } from '../../core/parse';
import { wellFormed } from '../../core/text';
import { type EventName, EVENTS } from './events';
import { type Hook, hookNameOf } from './hook';
import type { HookReply } from './run-hook';
import type { HookEffects } from './verdict';

const OBJECTION_CODE = 2;
/** From here up, a code comes from `timeout`, from a shell that could not start the program, or from a signal. */
const FIRST_ABNORMAL_CODE = 124;
/** An interpreter that cannot load a script exits with 1, as the script itself might. */
const NOT_LOADED = /Cannot find (module|package)|No module named|Module not found|LoadError|Could not open input file/;

/** What a hook's reply means. */
export interface HookResult {
  readonly outcome: 'ok' | 'failed' | 'interrupted' | 'started';
  readonly effects: HookEffects;
  /** For the user. */
  readonly messages: readonly (string | undefined)[];
}

const text = z.string().nullish();
const toolInput = z.record(z.string(), z.unknown()).optional();

const specificOutput = z.object({
  hookEventName: z.string(),
  additionalContext: text,
  permissionDecision: z.enum(['allow', 'deny', 'ask', 'defer']).optional(),
  permissionDecisionReason: text,
  decision: z.object({ behavior: z.enum(['allow', 'deny']), updatedInput: toolInput, message: text }).optional(),
  updatedInput: toolInput,
  updatedToolOutput: z.unknown().optional(),
});

export const jsonOutput = z.object({
  continue: z.boolean().optional(),
  stopReason: text,
  systemMessage: text,
  decision: z.enum(['block', 'approve']).optional(),
  reason: text,
  hookSpecificOutput: specificOutput.optional(),
});

type HookOutput = z.infer<typeof jsonOutput>;

export function resultOf(reply: HookReply, hook: Hook): HookResult {
  switch (reply.kind) {
    case 'started':
      return { outcome: 'started', effects: {}, messages: [] };
    case 'interrupted':
      return { outcome: 'interrupted', effects: whenInterrupted(hook), messages: [] };
    case 'failed':
      return failing({ outcome: 'ok', effects: {}, messages: [] }, reply.why, hook);
    case 'exited':
      return whenExited(reply, hook);
  }
}

function whenExited({ code, stdout, stderr }: Extract<HookReply, { kind: 'exited' }>, hook: Hook): HookResult {
  const isJson = stdout.startsWith('{');
  const parsed = isJson ? parse(stdout, hook.event) : {};
  const output: HookOutput = typeof parsed === 'string' ? {} : parsed;
  const problem = typeof parsed === 'string' ? `its output is not valid: ${parsed}` : undefined;
  const printed = !isJson && code === 0 && stdout && EVENTS[hook.event].printsContext ? { context: stdout } : {};
  const effects = { ...effectsIn(output, hook), ...printed };
  const result: HookResult = { outcome: 'ok', effects, messages: [output.systemMessage ?? undefined] };

  if (code === OBJECTION_CODE) {
    const why = stderr || reasonIn(output) || `${title(hook)} objected and gave no reason.`;
    return objecting(result, why, EVENTS[hook.event].objection);
  }
  if (code === 0) return problem === undefined ? result : failing(result, problem, hook);
  const hasAnswered = code < FIRST_ABNORMAL_CODE && problem === undefined && !NOT_LOADED.test(stderr);
  return failing(result, `it exited with code ${code}${stderr && `: ${stderr}`}`, hook, hasAnswered);
}

/** The output, or what is wrong with it. */
function parse(stdout: string, event: EventName): HookOutput | string {
  try {
    const { data, error } = jsonOutput.safeParse(wellFormed(JSON.parse(stdout) as unknown));
    if (error) return describeIssues(error);
    const named = data.hookSpecificOutput?.hookEventName ?? event;
    return named === event ? data : `hookSpecificOutput.hookEventName must be ${event}`;
  } catch (error) {
    return messageOf(error);
  }
}

function effectsIn(output: HookOutput, hook: Hook): HookEffects {
  const { additionalContext, permissionDecision, decision, updatedInput, updatedToolOutput } =
    output.hookSpecificOutput ?? {};
  const decisions = [permissionDecision, decision?.behavior, output.decision];
  const says = (...words: typeof decisions): boolean => words.some((word) => decisions.includes(word));
  // Only PreToolUse ever took "approve" as a permission. Elsewhere scripts say it to mean "no objection".
  const allows = says('allow') || (says('approve') && hook.event === 'PreToolUse');
  const behaviour = says('ask', 'defer') ? 'ask' : allows ? 'allow' : undefined;
  const reason = reasonIn(output) ?? `${title(hook)} gave no reason.`;
  const refusal = says('deny', 'block') ? reason : undefined;
  const isFeedback = EVENTS[hook.event].objection === 'context';
  return {
    block: isFeedback ? undefined : refusal,
    permission: behaviour && { behaviour, reason, source: hook.source },
    updatedInput: updatedInput ?? decision?.updatedInput,
    updatedOutput: typeof updatedToolOutput === 'string' ? updatedToolOutput : JSON.stringify(updatedToolOutput),
    context: lines(isFeedback && refusal, additionalContext),
    stop: output.continue === false ? output.stopReason || `${title(hook)} stopped the agent.` : undefined,
  };
}

function reasonIn({ reason, hookSpecificOutput: specific }: HookOutput): string | undefined {
  return specific?.permissionDecisionReason || specific?.decision?.message || reason || undefined;
}

function objecting(result: HookResult, why: string, as: 'block' | 'context' | 'message'): HookResult {
  const effects = { ...result.effects, permission: undefined, updatedInput: undefined };
  if (as === 'message') return { ...result, effects, messages: [...result.messages, why] };
  return { ...result, effects: { ...effects, [as]: as === 'block' ? why : lines(effects.context, why) } };
}

function failing(result: HookResult, why: string, hook: Hook, hasAnswered = false): HookResult {
  const { event, handler, source } = hook;
  const message = `${title(hook)} failed: ${why}`;
  const failed: HookResult = { ...result, outcome: 'failed', messages: [...result.messages, message] };
  if (handler.onFailure === 'block') {
    return objecting(failed, message, EVENTS[event].objection === 'context' ? 'context' : 'block');
  }
  if (handler.onFailure === 'continue' || event !== 'PreToolUse' || hasAnswered) return failed;
  const permission = { behaviour: 'ask', reason: message, source } as const;
  return { ...failed, effects: { ...failed.effects, permission, updatedInput: undefined } };
}

/** A guard that was cut short has let nothing through. To block a stop, though, would keep the agent going. */
function whenInterrupted(hook: Hook): HookEffects {
  const isGuard = EVENTS[hook.event].tier === 'block' && hook.event !== 'Stop' && hook.event !== 'SubagentStop';
  return isGuard ? { block: `${title(hook)} was interrupted.` } : {};
}

function title({ event, handler }: Hook): string {
  return `The ${event} hook \`${hookNameOf(handler)}\``;
}

export function lines(...parts: readonly (string | false | null | undefined)[]): string | undefined {
  return parts.filter(Boolean).join('\n') || undefined;
}
