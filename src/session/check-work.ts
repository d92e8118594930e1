import { lastWords, type View } from '../context/conversation';
import { withoutMiddle } from '../context/plain-text';
import type { Checked } from '../core/outcomes';
import type { CheckOptions } from '../core/ports';
import { oneLine } from '../core/text';
import type { StopCause } from '../core/tool-calls';
import type { HookEvent } from '../hooks/events';
import { stopHooks } from '../hooks/fire';
import { matching } from '../hooks/hook';
import { fire } from './hooks';
import { storeEntry, type Work } from './steps';
import { howItEnded } from '../tools/task-reports';
import { compileSchema } from '../engines/checks/answer-schema';
import { judge } from './judge';
import { addedFiles, alteredFiles, baselineOf } from '../engines/checks/protected-files';

const OUTPUT_CHARS = 10_000;
const MAX_LISTED_FILES = 50;
/** Of an objection, in history and in the session's result. */
const WHY_CHARS = 2000;

type Verdict = Pick<Checked, 'objection'>;

export function needsCheck({ setup: { options, hooks, lineage } }: View): boolean {
  if (matching(hooks, lineage.agentType ? 'SubagentStop' : 'Stop', lineage.agentType).length > 0) return true;
  return [options.verify, options.protect, options.jsonSchema, options.judge].some((option) => option !== undefined);
}

/** Decides whether the work is done. The model's word counts for nothing here, and it hears of any objection. */
export async function checkWork(work: Work, options: CheckOptions): Promise<Checked> {
  const { session, conversation, key } = work;
  const { journal, attempts, events } = session.store;
  const { objection } =
    (await journal.resultOf<Verdict>(key)) ?? (await journal.finish(key, await verdictOn(work, options)));
  const spend = await attempts.spendUnder(key);
  events.emit({
    type: 'checked',
    id: key,
    passed: !objection,
    summary: oneLine(objection?.why ?? 'The check passed.', 200),
  });
  if (!objection) return { kind: 'checked', head: conversation.head, spend };

  const text = `The work is not done. ${objection.why}\n\nPut that right, and then give your final answer again.`;
  const entry = await storeEntry(work, { kind: 'input', results: [], prose: [{ kind: 'note', text }], effects: [] });
  const { head } = session.after(conversation, entry);
  return { kind: 'checked', head, spend, objection: { ...objection, why: withoutMiddle(objection.why, WHY_CHARS) } };
}

export async function stopChecks({ session, conversation, step, key, attempt }: Work, cause: StopCause): Promise<void> {
  if (step.transition.reason !== 'final_check') return;
  const commands = session.commands(conversation);
  await commands.stop(verifyKey(key), cause);
  await stopHooks(key, { store: session.store, commands });
  if (await session.store.journal.has(verifyKey(key))) await commands.awaitExit(verifyKey(key), attempt.signal);
}

const verifyKey = (key: string): string => `${key}-verify`;

async function verdictOn(work: Work, { mayJudge, isStopHookActive }: CheckOptions): Promise<Verdict> {
  const hasBegun = await work.session.store.journal.has(verifyKey(work.key));
  const why =
    (hasBegun ? undefined : ((await aboutSchema(work)) ?? (await aboutProtectedFiles(work, { andAdded: true })))) ??
    (await aboutCommand(work));
  if (why) return { objection: { by: 'check', why } };

  const { session, conversation, key, attempt } = work;
  const { agentType: agent_type } = conversation.setup.lineage;
  const fields = { stop_hook_active: isStopHookActive, last_assistant_message: lastWords(conversation) };
  const event: HookEvent = agent_type
    ? { hook_event_name: 'SubagentStop', ...fields, agent_id: session.id, agent_type }
    : { hook_event_name: 'Stop', ...fields };
  const { stop, block } = await fire(session, conversation, event, { key, signal: attempt.signal });
  if (stop !== undefined) return { objection: { by: 'hook_stop', why: `A Stop hook ended the session: ${stop}` } };
  if (block !== undefined) return { objection: { by: 'hook', why: `A Stop hook objects: ${block}` } };
  const doubt = mayJudge ? await judge(work) : undefined;
  return doubt ? { objection: { by: 'judge', why: doubt } } : {};
}

async function aboutSchema({ conversation }: Work): Promise<string | undefined> {
  const { jsonSchema } = conversation.setup.options;
  const problems = jsonSchema && (await compileSchema(jsonSchema))(lastWords(conversation));
  return problems ? `The final answer must be JSON that fits the schema, and nothing else.\n${problems}` : undefined;
}

async function aboutProtectedFiles(work: Work, { andAdded }: { andAdded: boolean }): Promise<string | undefined> {
  const { session, conversation, attempt } = work;
  const { setup } = conversation;
  const baseline = await baselineOf(session, setup);
  if (!baseline) return undefined;
  const files = [
    ...(await alteredFiles(baseline, setup, attempt.signal)),
    ...(andAdded ? await addedFiles(baseline, setup, attempt.signal) : []),
  ];
  if (files.length === 0) return undefined;
  return `Protected files must be exactly as they were at the start, and these are not:\n${files.slice(0, MAX_LISTED_FILES).join('\n')}`;
}

async function aboutCommand(work: Work): Promise<string | undefined> {
  const { session, conversation, attempt } = work;
  const { root, options, settings, sandbox } = conversation.setup;
  if (options.verify === undefined) return undefined;
  const { events, outputs } = session.store;
  const key = verifyKey(work.key);
  const summary = oneLine(`Verify ${options.verify}`);
  events.emit({ type: 'tool_start', toolUseId: key, summary });
  const exit = await session
    .commands(conversation)
    .run(
      key,
      { script: options.verify, cwd: root, sandbox, timeoutMs: settings.verifyTimeoutMinutes * 60_000 },
      { signal: attempt.signal, progress: (text) => events.emit({ type: 'tool_progress', toolUseId: key, text }) },
    );
  const hasPassed = exit.kind === 'exited' && exit.code === 0;
  const output = await outputs.excerpt(key, OUTPUT_CHARS);
  events.emit({
    type: 'tool_end',
    toolUseId: key,
    tool: 'Verify',
    summary,
    status: hasPassed ? 'ok' : 'error',
    output,
  });
  // The command ran the agent's code, which may have rewritten the tests. The files that it added are its own.
  if (hasPassed) return aboutProtectedFiles(work, { andAdded: false });
  return `\`${options.verify}\` ${howItEnded(exit)}.\n${output}`.trimEnd();
}
