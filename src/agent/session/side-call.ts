import { ask, type ModelCall } from '../../engines/model/ask';
import { meaningOf, type Model, type ModelRequest } from '../../engines/model/model';
import type { ModelProfile } from '../../engines/model/profiles';
import { untilStored } from '../../platform/store/blob-store';
import { callsIn, textIn } from '../context/conversation';
import { sessionKeys, type SideAnswer } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';
import type { StepScope } from './session';

export interface SideCall {
  /** Tells it from the other side calls of the step. */
  readonly name: string;
  readonly purpose: string;
  readonly model: ModelProfile;
  readonly request: ModelRequest;
  /** Whether tool calls are the answer. Nothing runs them. */
  readonly wantsCalls?: boolean;
}

/** A model call outside the conversation, paid for once. Its cost is found under the step's key. */
export async function askSideCall(scope: StepScope, { name, ...question }: SideCall): Promise<SideAnswer> {
  const { session, conversation, step, attempt, key } = scope;
  const { model, settings } = conversation.setup;
  return askOnce(session.host.model, session.store, {
    ...question,
    ...attempt,
    id: `${key}-${name}`,
    settings,
    budgetLeftUsd: step.budgetLeftUsd && step.budgetLeftUsd - (await session.store.attempts.spendUnder(key)).costUsd,
    hasFallback: question.model.id !== model.id,
  });
}

/** The same for a caller that is not a step of a session. */
export async function askOnce(
  api: Model,
  store: SessionStore,
  { wantsCalls, ...question }: ModelCall & Pick<SideCall, 'wantsCalls'>,
): Promise<SideAnswer> {
  const { journal, attempts } = store;
  const { id, signal, budgetLeftUsd = Infinity } = question;
  const key = sessionKeys.sideAnswer(id);
  const stored = await journal.read(key);
  if (stored) return stored;

  if (budgetLeftUsd <= 0) return { failure: 'The budget is spent.' };
  const asked = await ask(api, store, question);
  if (asked.kind === 'failed') return journal.write(key, { failure: asked.fault.why });

  const { content, stopReason } = asked.answer;
  const calls = callsIn(content);
  // The words before a call ("Let me look first") are not the answer.
  const isWhole = meaningOf(stopReason) === 'whole' && (wantsCalls || calls.length === 0);
  const whole = { text: textIn(content), ...(wantsCalls && { calls }) };
  // The cost comes first: an attempt that finds the answer does not ask again what it cost.
  await untilStored(() => attempts.note(id, 'ended', asked.last), signal);
  return untilStored(() => journal.write(key, isWhole ? whole : { failure: `It ended in ${stopReason}.` }), signal);
}
