import { promptTokens, type Spend, type Usage } from '../../core/spend';
import { paying } from '../../platform/commands/slots';
import { untilStored } from '../../platform/store/blob-store';
import type { EventLog } from '../../platform/store/event-log';
import { CHARS_PER_TOKEN } from './answer-reader';
import type { Answer, Fault, Model, ModelRequest, StreamOptions } from './model';
import { type ModelProfile, spendOf } from './profiles';
import { type RequestAttempt, type RequestLog, spendOfAll } from './request-log';

const FIRST_BACKOFF_MS = 500;
const MAX_BACKOFF_MS = 30_000;
const OVERLOADS_BEFORE_FALLBACK = 3;
/** What fails this often after it has begun will fail again, and unlike an outage it costs money. */
const MAX_PAYMENTS = 3;
/** An overload passes, so the last payment is kept until it has had time to. */
const LAST_PAYMENT_WAIT_MS = 180_000;

/** A transient fault. The activity fails with it, and Temporal tries again after the delay. */
export class RetryLater extends Error {
  constructor(
    why: string,
    readonly delayMs: number,
  ) {
    super(why);
  }
}

export interface ModelCall extends Omit<StreamOptions, 'stallMs'> {
  /** The same for every attempt at this call. */
  readonly id: string;
  /** Of this attempt. */
  readonly number: number;
  readonly request: ModelRequest;
  readonly model: ModelProfile;
  readonly settings: { readonly outageMinutes: number; readonly streamStallSeconds: number };
  readonly budgetLeftUsd?: number;
  /** Whether another model could be asked, if this one stays overloaded. */
  readonly hasFallback: boolean;
}

type FinalFault = Exclude<Fault, { kind: 'transient' }>;

const OVER_BUDGET: FinalFault = { kind: 'over_budget', why: 'The budget is spent.' };

export type Asked =
  | { readonly kind: 'answered'; readonly answer: Answer; readonly last: RequestAttempt }
  | { readonly kind: 'failed'; readonly fault: FinalFault; readonly spend: Spend };

/** Makes one attempt at a model call and accounts for it. Throws `RetryLater` if another attempt may do better. */
export async function ask(
  api: Model,
  { attempts, events }: { attempts: RequestLog; events: EventLog },
  question: ModelCall,
): Promise<Asked> {
  const { id, number, purpose, request, model, settings, signal, onText, onBlock } = question;
  const earlier = number > 1 ? await attempts.under(`${id}.`) : [];
  const heldForMs = api.rateLimits.heldForMs(model.id);
  if (heldForMs > 0 && number === 1)
    events.emit({ type: 'retry', attempt: number, why: 'The key is waiting out a rate limit.', delayMs: heldForMs });
  using _slot = await api.slots.take(signal);
  await api.rateLimits.cleared(model.id, signal, api.slots.closed);
  // A request that begins during a drain might be cut off, and bought again.
  await api.slots.leaveIfClosed();
  // An attempt that died with its worker had no chance to look at the budget.
  if (earlier.length > 0 && isSpent(earlier, question))
    return { kind: 'failed', fault: OVER_BUDGET, spend: spendOfAll(earlier) };

  const startedAt = performance.now();
  const soFar = (usage: Usage): RequestAttempt => ({
    number,
    spend: spendOf(usage, model),
    lostMs: performance.now() - startedAt,
  });
  // Chat Completions and some gateways count only at the end, which a broken stream never reaches.
  const atWork = (usage: Usage): RequestAttempt =>
    promptTokens(usage) > 0 ? soFar(usage) : asEstimate(soFar({ ...usage, input_tokens: guessTokens(request) }));
  const note = (stage: 'begun' | 'ended', attempt: RequestAttempt): Promise<void> =>
    untilStored(() => attempts.note(id, stage, attempt), signal);
  const onBegun = (usage: Usage): void => {
    // An answer that is already being paid for does not wait for this note.
    note('begun', atWork(usage)).catch(() => undefined);
    question.onBegun?.(usage);
  };
  const stallMs = settings.streamStallSeconds * 1000;
  const streamed = await paying(() => api.stream(request, { purpose, stallMs, signal, onBegun, onText, onBlock }));

  const isAnswered = !('fault' in streamed);
  const last = isAnswered || streamed.usage.output_tokens > 0 ? atWork(streamed.usage) : soFar(streamed.usage);
  const spend = spendOfAll([...earlier, last]);
  events.emit({ type: 'request', purpose, model: model.id, ms: Math.round(last.lostMs), isAnswered, ...last.spend });
  if (isAnswered) return { kind: 'answered', answer: { ...streamed, model: model.id, spend }, last };

  const fault = signal.aborted ? undefined : streamed.fault;
  if (fault?.kind === 'transient' && fault.status === 429) api.rateLimits.hold(model.id, fault.retryAfterMs);
  const tries = [...earlier, { ...last, fault }];
  const failures = sinceHold(earlier).filter((attempt) => attempt.fault).length;
  const backoffMs = Math.max(backoffAfter(failures), waitForLastPayment(tries, question));
  await note('ended', { ...last, fault, lostMs: last.lostMs + backoffMs });
  if (!fault) throw signal.reason;
  if (fault.kind !== 'transient') return { kind: 'failed', fault, spend };

  const final = whyGiveUp(tries, fault.why, question);
  if (final) return { kind: 'failed', fault: final, spend };
  const delayMs = Math.max(backoffMs, fault.retryAfterMs ?? 0);
  events.emit({ type: 'retry', attempt: number, why: fault.why, delayMs, status: fault.status });
  throw new RetryLater(fault.why, delayMs);
}

function isSpent(tries: RequestAttempt[], { budgetLeftUsd = Infinity }: ModelCall): boolean {
  return spendOfAll(tries).costUsd >= budgetLeftUsd;
}

function whyGiveUp(tries: RequestAttempt[], why: string, question: ModelCall): FinalFault | undefined {
  const { settings, hasFallback } = question;
  if (isSpent(tries, question)) return OVER_BUDGET;
  const recent = sinceHold(tries);
  const overloads = recent.filter(({ fault }) => fault?.kind === 'transient' && fault.isOverload).length;
  if (hasFallback && overloads >= OVERLOADS_BEFORE_FALLBACK) return { kind: 'overloaded', why };
  if (paymentsLeft(tries) <= 0) {
    if (hasFallback && overloads > 0) return { kind: 'overloaded', why };
    const what = `The same request failed ${MAX_PAYMENTS} times after its answer had begun, and each may have been charged.`;
    return { kind: 'lasting', why: `${what} The last fault: ${why}` };
  }
  // Summed, not read off the clock: a night with the laptop shut is not an outage.
  const outageMs = recent.reduce((sum, { lostMs }) => sum + lostMs, 0);
  if (outageMs < settings.outageMinutes * 60_000) return undefined;
  return { kind: 'lasting', why: `The API kept failing for ${settings.outageMinutes} minutes. The last fault: ${why}` };
}

export function paymentsLeft(tries: RequestAttempt[]): number {
  return MAX_PAYMENTS - tries.filter(({ fault }) => fault?.kind === 'transient' && fault.mayBeCharged).length;
}

function waitForLastPayment(tries: RequestAttempt[], { hasFallback, settings }: ModelCall): number {
  const fault = tries.at(-1)?.fault;
  const isPaidOverload = fault?.kind === 'transient' && fault.isOverload && fault.mayBeCharged;
  if (hasFallback || !isPaidOverload || paymentsLeft(tries) !== 1) return 0;
  return Math.min(LAST_PAYMENT_WAIT_MS, settings.outageMinutes * 60_000);
}

/** A session that has held for its account starts afresh. */
function sinceHold(tries: RequestAttempt[]): RequestAttempt[] {
  const held = Math.max(0, ...tries.filter(({ fault }) => fault?.kind === 'account').map(({ number }) => number));
  return tries.filter(({ number }) => number > held);
}

/** Behind a gateway that counts nothing, no budget would ever be reached. An image's bytes say little of its tokens. */
function guessTokens({ tools, system, messages }: ModelRequest): number {
  const text = JSON.stringify([tools, system, messages], (key, value: unknown) => (key === 'source' ? '' : value));
  return Math.ceil(text.length / CHARS_PER_TOKEN);
}

function asEstimate(attempt: RequestAttempt): RequestAttempt {
  return { ...attempt, spend: { ...attempt.spend, isEstimate: true } };
}

/** With jitter, so that a hundred sessions do not come back in the same instant. */
function backoffAfter(failures: number): number {
  return Math.round(Math.min(FIRST_BACKOFF_MS * 2 ** failures, MAX_BACKOFF_MS) * (0.75 + Math.random() / 4));
}
