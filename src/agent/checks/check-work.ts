import type { Checked } from '../../core/outcomes';
import type { CheckOptions } from '../../core/ports';
import { oneLine } from '../../core/text';
import type { StopCause } from '../../core/tool-calls';
import { compileSchema } from '../../engines/checks/answer-schema';
import { addedFiles, alteredFiles } from '../../engines/checks/protect-patterns';
import type { CheckFailure } from '../../engines/checks/verdict';
import type { HookEvent } from '../../engines/hooks/events';
import { stopHooks } from '../../engines/hooks/fire';
import { matching } from '../../engines/hooks/hook';
import { withValuesShown } from '../../engines/templates/template';
import { redacted } from '../../platform/secrets/redaction';
import type { Journal } from '../../platform/store/journal';
import { lastWords, type ContextView } from '../context/conversation';
import { withoutMiddle } from '../context/plain-text';
import { fire } from '../session/hooks';
import { type StepScope, storeEntry } from '../session/session';
import type { ChildSpec } from '../state/child-specs';
import { sessionKeys } from '../state/journal-keys';
import { judge } from './judge';
import { removeCopy } from './original-files';
import { aboutRequiredTools } from './required-tools';
import { verifyWork } from './verify';
import { announceCheck, commandKey, stopVerify } from './verify-command';

const MAX_LISTED_FILES = 50;
/** Of an objection, in history and in the session's result. */
const WHY_CHARS = 2000;

/** Has the batch check an item's work. The same `key` gives the same answer. */
export type CheckItem = (item: NonNullable<ChildSpec['item']>, key: string) => Promise<CheckFailure | undefined>;

export async function needsCheck(
  journal: Journal,
  { setup: { options, hooks, lineage } }: ContextView,
): Promise<boolean> {
  if (matching(hooks, lineage.agentType ? 'SubagentStop' : 'Stop', lineage.agentType).length > 0) return true;
  const checks = [options.verify, options.protect, options.jsonSchema, options.judge, options.requiredTools];
  if (checks.some((one) => one !== undefined)) return true;
  return (await journal.read(sessionKeys.childSpec))?.item !== undefined;
}

/** Decides whether the work is done. The model's word counts for nothing here, and it hears of any objection. */
export async function checkWork(scope: StepScope, options: CheckOptions, checkItem: CheckItem): Promise<Checked> {
  const { session, conversation, key } = scope;
  const { journal, attempts, events } = session.store;
  const { objection } = await journal.once(sessionKeys.checkVerdict(key), () => verdictOn(scope, options, checkItem));
  const spend = await attempts.spendUnder(key);
  const summary = oneLine(objection?.why ?? 'The check passed.', 200);
  events.emit({ type: 'checked', id: key, passed: !objection, summary });
  // The model can do nothing about a judge that is silent.
  if (!objection || objection.by === 'no_verdict')
    return { kind: 'checked', head: conversation.head, spend, objection };

  const text = `The work is not done. ${objection.why}\n\nPut that right, and then give your final answer again.`;
  const entry = await storeEntry(scope, { kind: 'input', results: [], prose: [{ kind: 'note', text }], effects: [] });
  const { head } = session.conversations.after(conversation, entry);
  return { kind: 'checked', head, spend, objection: { ...objection, why: withoutMiddle(objection.why, WHY_CHARS) } };
}

export async function stopChecks(scope: StepScope, cause: StopCause): Promise<void> {
  const { session, conversation, step, key } = scope;
  const hasCommand = conversation.setup.options.verify !== undefined;
  if (step.transition.reason === 'start' && hasCommand) await stopVerify(scope, 'baseline', cause);
  if (step.transition.reason !== 'final_check') return;
  await stopHooks(key, { store: session.store, commands: session.commands(conversation) });
  if (!hasCommand) return;
  for (const kind of ['verify', 'originals', 'control'] as const) await stopVerify(scope, kind, cause);
  await removeCopy(session.store);
}

async function verdictOn(
  scope: StepScope,
  { isStopHookActive }: CheckOptions,
  checkItem: CheckItem,
): Promise<Pick<Checked, 'objection'>> {
  const { session, conversation, key, attempt } = scope;
  // A command that has begun was let through before, and may have added files since.
  const hasBegun = await session.store.journal.exists(sessionKeys.callClaim(commandKey(scope, 'verify')));
  const before = hasBegun
    ? undefined
    : ((await aboutRequiredTools(scope)) ??
      (await aboutSchema(conversation)) ??
      (await aboutProtectedFiles(scope, { andAdded: true })));
  const why = before ?? (await aboutCommand(scope, checkItem));
  if (why) return { objection: { by: 'check', why: redacted(why, await session.secrets(conversation)) } };

  const { agentType: agent_type } = conversation.setup.lineage;
  const fields = { stop_hook_active: isStopHookActive, last_assistant_message: lastWords(conversation) };
  const event: HookEvent = agent_type
    ? { hook_event_name: 'SubagentStop', ...fields, agent_id: session.id, agent_type }
    : { hook_event_name: 'Stop', ...fields };
  const { stop, block } = await fire(session, conversation, event, { key, signal: attempt.signal });
  if (stop !== undefined) return { objection: { by: 'hook_stop', why: `A Stop hook ended the session: ${stop}` } };
  if (block !== undefined) return { objection: { by: 'hook', why: `A Stop hook objects: ${block}` } };
  return { objection: await judge(scope) };
}

async function aboutSchema(conversation: ContextView): Promise<string | undefined> {
  const { jsonSchema } = conversation.setup.options;
  const problems = jsonSchema && (await compileSchema(jsonSchema))(lastWords(conversation));
  return problems ? `The final answer must be JSON that fits the schema, and nothing else.\n${problems}` : undefined;
}

async function aboutProtectedFiles(scope: StepScope, { andAdded }: { andAdded: boolean }): Promise<string | undefined> {
  const { session, conversation, attempt } = scope;
  const { root, runId } = conversation.setup;
  const recorded = await session.store.journal.read(sessionKeys.protectedFiles(runId));
  if (!recorded) return undefined;
  const altered = await alteredFiles(recorded, root, attempt.signal);
  const files = andAdded ? [...altered, ...(await addedFiles(recorded, root, attempt.signal))] : altered;
  if (files.length === 0) return undefined;
  return `Protected files must be exactly as they were at the start, and these are not:\n${files.slice(0, MAX_LISTED_FILES).join('\n')}`;
}

async function aboutCommand(scope: StepScope, checkItem: CheckItem): Promise<string | undefined> {
  const { session, conversation } = scope;
  const { verify } = conversation.setup.options;
  const item = (await session.store.journal.read(sessionKeys.childSpec))?.item;
  let objection: CheckFailure | undefined;
  if (item) {
    const key = commandKey(scope, 'verify');
    const shown = withValuesShown(verify ?? 'the item', conversation.setup.variables);
    const title = `Verify ${redacted(shown, await session.secrets(conversation))}`;
    const end = announceCheck(session.store.events, key, title);
    objection = await checkItem(item, key);
    end(!objection, objection?.log ?? '');
  } else if (verify !== undefined) objection = await verifyWork(scope, verify);
  else return undefined;
  if (objection) return `${objection.reason.replace(/\.$/, '')}.\n${objection.log}`.trimEnd();
  // The command ran the agent's code, which may have rewritten the tests. The files that it added are its own.
  return aboutProtectedFiles(scope, { andAdded: false });
}
