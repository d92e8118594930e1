import { AccountRefused } from '../../core/errors';
import { ask, type ModelCall, paymentsLeft } from '../../engines/model/ask';
import { meaningOf, type Model, type ModelRequest, type StreamedAnswer } from '../../engines/model/model';
import type { ModelProfile } from '../../engines/model/profiles';
import { digest } from '../../platform/files/digest';
import { untilStored } from '../../platform/store/blob-store';
import { callsIn, textIn } from '../context/conversation';
import type { SessionSetup } from '../state/entries';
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

/** Nothing waits for these, so no session holds for them. */
const EXTRAS = ['memory', 'dream', 'label'];
const REFUSED = 'It ended in refusal.';

/**
 * A model call outside the conversation, paid for once. Its cost is found under the step's key. Throws `AccountRefused`,
 * of which it records nothing.
 */
export async function askSideCall(scope: StepScope, call: SideCall): Promise<SideAnswer> {
  const { setup } = scope.conversation;
  const askInstead = (model: ModelProfile, name: string): Promise<SideAnswer> =>
    askInStep(scope, { ...call, name: `${call.name}-${name}`, model, request: requestFor(model, call.request) });
  const answer = await askInStep(scope, call).catch((error: unknown) => {
    const own = error instanceof AccountRefused && secondChoice(call.model, 'account', setup);
    return own ? askInstead(own, 'own') : Promise.reject(error);
  });
  const fallback = 'failure' in answer && answer.failure === REFUSED && secondChoice(call.model, 'model', setup);
  return fallback ? askInstead(fallback, 'fallback') : answer;
}

/** Who is asked once a side call to `first` has been refused. */
export function secondChoice(
  first: ModelProfile,
  refusedBy: 'account' | 'model',
  setup: SessionSetup,
): ModelProfile | undefined {
  const { model, fallbackModel, options } = setup;
  if (refusedBy === 'model' && options.fallbackModel === undefined) return undefined;
  // The key may be barred from only the first. And the session's model may itself be the fallback by now.
  return (refusedBy === 'account' ? [model] : [fallbackModel, model]).find((other) => other && other.id !== first.id);
}

/** A request for the model's reasoning is refused by them all. */
export function mayAnotherAnswer({ stopReason, stopDetails }: StreamedAnswer): boolean {
  return stopReason === 'refusal' && stopDetails?.category !== 'reasoning_extraction';
}

/** Without what only some models take. */
function requestFor(model: ModelProfile, request: ModelRequest): ModelRequest {
  const { thinking: _, output_config: __, ...common } = request;
  return { ...common, model: model.id, max_tokens: Math.min(request.max_tokens, model.maxOutputTokens) };
}

async function askInStep(scope: StepScope, { name, ...question }: SideCall): Promise<SideAnswer> {
  const { session, conversation, step, attempt, key } = scope;
  const { model, settings, runId } = conversation.setup;
  const { journal, attempts } = session.store;
  const id = `${key}-${name}`;
  // The limit on payments holds for the request, under whatever name and in whatever step it is asked again.
  const givenUp = sessionKeys.sideAnswer(`given-up-${digest([runId, question.request])}`);
  const earlier = await journal.read(givenUp);
  if (earlier) return earlier;

  const answer = await askOnce(session.host.model, session.store, {
    ...question,
    ...attempt,
    id,
    settings,
    budgetLeftUsd: step.budgetLeftUsd && step.budgetLeftUsd - (await attempts.spendUnder(key)).costUsd,
    // Nobody stands in for an overloaded judge, so it waits as a turn does.
    hasFallback: question.model.id !== model.id && question.purpose !== 'judge',
  });
  const isGivenUp = 'failure' in answer && paymentsLeft(await attempts.under(`${id}.`)) <= 0;
  return isGivenUp ? journal.write(givenUp, answer) : answer;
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
  if (asked.kind === 'failed' && asked.fault.kind === 'account' && !EXTRAS.includes(question.purpose))
    throw new AccountRefused(asked.fault.why);
  if (asked.kind === 'failed') return journal.write(key, { failure: asked.fault.why });

  const { content, stopReason, stopDetails } = asked.answer;
  const calls = callsIn(content);
  // The words before a call ("Let me look first") are not the answer.
  const isWhole = meaningOf(stopReason) === 'whole' && (wantsCalls || calls.length === 0);
  const whole = { text: textIn(content), ...(wantsCalls && { calls }) };
  const ending = stopDetails?.category ? `${stopReason} (${stopDetails.category})` : stopReason;
  const failure = mayAnotherAnswer(asked.answer) ? REFUSED : `It ended in ${ending}.`;
  // The cost comes first: an attempt that finds the answer does not ask again what it cost.
  await untilStored(() => attempts.note(id, 'ended', asked.last), signal);
  return untilStored(() => journal.write(key, isWhole ? whole : { failure }), signal);
}
