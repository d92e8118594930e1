import type { EventOf } from '../../core/events';
import { clip } from '../../core/text';
import { claimKey, resultKey } from '../../platform/store/journal';
import type { Outputs } from '../../platform/store/outputs';
import { type HookResult, lines, resultOf } from './answer';
import { DEFAULT_TIMEOUT_SECONDS, EVENTS, type HookEvent, subjectOf } from './events';
import { distinct, type Hook, matching, hookNameOf } from './hook';
import { type HookEnvironment, runHook } from './run-hook';
import { type HookEffects, merge, overruled, type Verdict, withinTier } from './verdict';

const MAX_TEXT_CHARS = 10_000;
/** Node's timers fire at once beyond this. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export interface HookContext extends HookEnvironment {
  /** Names this one event in the session. It is a valid file name, and the same on a retry. */
  readonly key: string;
  readonly sessionId: string;
  readonly transcriptPath: string;
  readonly permissionMode: string;
  /** Whether the event's tool call matches a permission rule. */
  readonly meetsCondition: (rule: string) => Promise<boolean>;
  readonly audit: (record: HookRecord) => void | Promise<void>;
}

/** A crash just after the audit repeats a record, with the same key. Its `effects` are those within the hook's tier. */
export type HookRecord = Omit<EventOf<'hook'>, 'type'>;

/** For one event. The names are stored, so none of them may change. */
const eventKeys = {
  chosen: (key: string) => claimKey<Hook[]>(`${key}.hooks`),
  stop: (key: string) => claimKey<'user'>(`${key}.hooks.stop`),
  verdict: (key: string) => resultKey<Verdict>(`${key}.hooks`),
};
const runKey = (key: string, index: number): string => `${key}.hook-${index}`;

/** Runs an event's hooks side by side. With the same key, it runs none again and gives the same verdict. */
export async function fireHooks(hooks: readonly Hook[], event: HookEvent, context: HookContext): Promise<Verdict> {
  const { key, store } = context;
  const { journal } = store;
  const candidates = matching(hooks, event.hook_event_name, subjectOf(event));
  if (candidates.length === 0) return { context: [] };
  const earlier = await journal.read(eventKeys.verdict(key));
  if (earlier) return earlier;

  // The choice is recorded, because the hooks may change what their conditions test.
  const chosen = await journal.write(eventKeys.chosen(key), await choose(candidates, context));
  // `stopHooks` looks for the claim after asking, so one side always sees the other.
  if (await journal.exists(eventKeys.stop(key))) await stopHooks(key, context);

  const input = JSON.stringify({
    session_id: context.sessionId,
    transcript_path: context.transcriptPath,
    cwd: context.cwd,
    permission_mode: context.permissionMode,
    ...event,
  });
  const results = await Promise.all(
    chosen.map(async (hook, index) => {
      const run = { key: runKey(key, index), input, timeoutMs: timeoutOf(hook) };
      const { outcome, messages, effects: asked } = resultOf(await runHook(hook, run, context), hook);
      const { effects, dropped } = withinTier(asked, hook.event);
      const result = { outcome, effects, messages: [...dropped, ...messages] };
      return { run, hook, result, capped: await capped(effects, run.key, store.outputs) };
    }),
  );

  const verdict = merge(results.map((each) => each.capped));
  for (const { run, hook, result } of results) await context.audit(recordOf(run.key, hook, result, verdict));
  return journal.write(eventKeys.verdict(key), verdict);
}

/** Ends the hooks of `key`, or keeps them from starting. Whoever fires them gets a verdict at once. */
export async function stopHooks(
  key: string,
  { store, commands }: Pick<HookEnvironment, 'store' | 'commands'>,
): Promise<void> {
  await store.journal.write(eventKeys.stop(key), 'user');
  const chosen = (await store.journal.read(eventKeys.chosen(key))) ?? [];
  await Promise.all(chosen.map((_, index) => commands.stop(runKey(key, index), 'user')));
}

async function choose(candidates: readonly Hook[], { meetsCondition }: HookContext): Promise<Hook[]> {
  const met = await Promise.all(candidates.map(async ({ handler }) => !handler.if || meetsCondition(handler.if)));
  const due = candidates.filter((_, index) => met[index]);
  return distinct(due, ({ handler, variables }) => [{ ...handler, if: undefined, timeout: undefined }, variables]);
}

function timeoutOf({ event, handler }: Hook): number {
  const seconds = handler.timeout ?? EVENTS[event].timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS;
  return Math.min(seconds * 1000, MAX_TIMEOUT_MS);
}

/** Long text for the model is stored, where it can read the rest. Text for the user is cut. */
async function capped(effects: HookEffects, key: string, outputs: Outputs): Promise<HookEffects> {
  const { block, context, stop, permission } = effects;
  return {
    ...effects,
    block: block && (await outputs.fit(`${key}.reason`, block, MAX_TEXT_CHARS)),
    context: context && (await outputs.fit(`${key}.context`, context, MAX_TEXT_CHARS)),
    stop: stop && clip(stop, MAX_TEXT_CHARS),
    permission: permission && { ...permission, reason: clip(permission.reason, MAX_TEXT_CHARS) },
  };
}

function recordOf(key: string, hook: Hook, { outcome, effects, messages }: HookResult, verdict: Verdict): HookRecord {
  const hasBlocked = outcome === 'ok' && effects.block !== undefined;
  const message = lines(...overruled(effects, verdict), ...messages, hasBlocked && effects.block);
  return {
    key,
    event: hook.event,
    source: hook.source,
    hook: hookNameOf(hook.handler),
    outcome: hasBlocked ? 'blocked' : outcome,
    effects: Object.keys(effects),
    message: message && clip(message, MAX_TEXT_CHARS),
  };
}
