import { clip } from '../../core/text';
import { stopKey } from '../../platform/commands/command-job';
import type { Outputs } from '../../platform/store/outputs';
import { type Answer, answerOf, lines } from './answer';
import { envFileVariable } from './env-file';
import { DEFAULT_TIMEOUT_SECONDS, type EventName, EVENTS, type HookEvent, subjectOf } from './events';
import { distinct, type Hook, matching, nameOf } from './hook';
import { type Reply, type Run, runCommand, runHttp, type Site } from './run-hook';
import { merge, overruled, type Verdict, type Wishes, withinTier } from './verdict';

const LAPSED = "it was not run, since the workspace's hooks have changed. `longhaul trust` trusts them again.";
const MAX_TEXT_CHARS = 10_000;
/** Node's timers fire at once beyond this. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

export interface HookContext extends Site {
  /** Names this one event in the session. It is a valid file name, and the same on a retry. */
  readonly key: string;
  readonly sessionId: string;
  readonly transcriptPath: string;
  readonly permissionMode: string;
  /** Whether the event's tool call matches a permission rule. */
  readonly meetsCondition: (rule: string) => Promise<boolean>;
  readonly audit: (record: HookRecord) => void | Promise<void>;
}

export interface HookRecord {
  /** A crash just after the audit repeats a record, with the same key. */
  readonly key: string;
  readonly event: EventName;
  readonly source: string;
  /** Its command or URL. */
  readonly hook: string;
  readonly outcome: Answer['outcome'] | 'blocked';
  /** What it asked for, within its tier. */
  readonly effects: readonly string[];
  /** For the user. */
  readonly message?: string;
}

const firingKey = (key: string): string => `${key}.hooks`;
const runKey = (key: string, index: number): string => `${key}.hook-${index}`;

/** Runs an event's hooks side by side. With the same key, it runs none again and gives the same verdict. */
export async function fireHooks(hooks: readonly Hook[], event: HookEvent, context: HookContext): Promise<Verdict> {
  const { key, store } = context;
  const { journal } = store;
  const candidates = matching(hooks, event.hook_event_name, subjectOf(event));
  if (candidates.length === 0) return { context: [] };
  const earlier = await journal.resultOf<Verdict>(firingKey(key));
  if (earlier) return earlier;

  // The choice is recorded, because the hooks may change what their conditions test.
  const { value: chosen } = await journal.claim(firingKey(key), await choose(candidates, context));
  // `stopHooks` looks for the claim after asking, so one side always sees the other.
  if (await journal.claimOf(stopKey(firingKey(key)))) await stopHooks(key, context);

  const input = JSON.stringify({
    session_id: context.sessionId,
    transcript_path: context.transcriptPath,
    cwd: context.cwd,
    permission_mode: context.permissionMode,
    ...event,
  });
  const heard = await Promise.all(
    chosen.map(async (hook, index) => {
      const run = { key: runKey(key, index), input, timeoutMs: timeoutOf(hook) };
      const { outcome, messages, wishes: asked } = answerOf(await replyOf(hook, run, context), hook);
      const { wishes, dropped } = withinTier(asked, hook.event);
      const answer = { outcome, wishes, messages: [...dropped, ...messages] };
      return { run, hook, answer, capped: await capped(wishes, run.key, store.outputs) };
    }),
  );

  const verdict = merge(heard.map((each) => each.capped));
  for (const { run, hook, answer } of heard) await context.audit(recordOf(run.key, hook, answer, verdict));
  return journal.finish(firingKey(key), verdict);
}

/** Ends the hooks of `key`, or keeps them from starting. Whoever fires them gets a verdict at once. */
export async function stopHooks(key: string, { store, commands }: Pick<Site, 'store' | 'commands'>): Promise<void> {
  await store.journal.claim(stopKey(firingKey(key)), 'user');
  const chosen = (await store.journal.claimOf<Hook[]>(firingKey(key))) ?? [];
  await Promise.all(chosen.map((_, index) => commands.stop(runKey(key, index), 'user')));
}

async function choose(candidates: readonly Hook[], { meetsCondition }: HookContext): Promise<Hook[]> {
  const met = await Promise.all(candidates.map(async ({ handler }) => !handler.if || meetsCondition(handler.if)));
  const due = candidates.filter((_, index) => met[index]);
  return distinct(due, ({ handler }) => ({ ...handler, if: undefined, timeout: undefined }));
}

function timeoutOf({ event, handler }: Hook): number {
  const seconds = handler.timeout ?? EVENTS[event].timeoutSeconds ?? DEFAULT_TIMEOUT_SECONDS;
  return Math.min(seconds * 1000, MAX_TIMEOUT_MS);
}

async function replyOf({ event, handler, hasLapsed }: Hook, run: Run, site: Site): Promise<Reply> {
  if (hasLapsed) return { kind: 'failed', why: LAPSED };
  if (handler.type === 'http') return runHttp(handler, run, site);
  return runCommand(handler, run, event === 'SessionStart' ? envFileVariable(site.store) : {}, site);
}

/** Long text for the model is stored, where it can read the rest. Text for the user is cut. */
async function capped(wishes: Wishes, key: string, outputs: Outputs): Promise<Wishes> {
  const { block, context, stop, permission } = wishes;
  return {
    ...wishes,
    block: block && (await outputs.fit(`${key}.reason`, block, MAX_TEXT_CHARS)),
    context: context && (await outputs.fit(`${key}.context`, context, MAX_TEXT_CHARS)),
    stop: stop && clip(stop, MAX_TEXT_CHARS),
    permission: permission && { ...permission, reason: clip(permission.reason, MAX_TEXT_CHARS) },
  };
}

function recordOf(key: string, hook: Hook, { outcome, wishes, messages }: Answer, verdict: Verdict): HookRecord {
  const hasBlocked = outcome === 'ok' && wishes.block !== undefined;
  const message = lines(...overruled(wishes, verdict), ...messages, hasBlocked && wishes.block);
  return {
    key,
    event: hook.event,
    source: hook.source,
    hook: nameOf(hook.handler),
    outcome: hasBlocked ? 'blocked' : outcome,
    effects: Object.keys(wishes),
    message: message && clip(message, MAX_TEXT_CHARS),
  };
}
