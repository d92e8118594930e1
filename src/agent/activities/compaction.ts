import {
  type CompactionTrigger,
  type CompactionLayer,
  type CompactionPlan,
  planContext,
} from '../../core/context-plan';
import type { Compacted, NoAnswer } from '../../core/outcomes';
import type { Step } from '../../core/ports';
import { MAX_SUMMARY_FAILURES } from '../../core/recovery';
import { NO_SPEND, type Spend } from '../../core/spend';
import { scan } from '../../engines/extensions/catalog';
import { type Conversation, snapshotOf, type ContextView, withoutOutdated } from '../context/conversation';
import { applyPlan, type Compactor, digestOfParts, partsAt, withBriefing } from '../context/layers';
import { describeUsage, loadOf } from '../context/load';
import { estimateJson, tokensIn, tokensOf, workingWindow } from '../context/size';
import { summaryIn, summaryRequest } from '../context/summary-request';
import { fire } from '../session/hooks';
import { type Attempt, foundEntry, type Session, type StepScope, storeEntry } from '../session/session';
import { askSideCall } from '../session/side-call';
import type { AppliedLayer, EpochCause, EpochEntry, Part } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';
import { beginStep } from './steps';

const SUMMARISING: readonly CompactionLayer[] = ['collapse', 'autocompact'];

type CompactionEntry = EpochEntry<Extract<EpochCause, { cause: 'compaction' }>>;

export function isCompactionDue({ conversation, step }: StepScope): boolean {
  const layers = layersFor({ kind: 'when_due' }, step);
  return planContext(loadOf(conversation), conversation.setup.settings.context, layers) !== undefined;
}

export function shouldStage(view: ContextView, step: Step): boolean {
  const { stageAt } = view.setup.settings.context;
  return step.summaryFailures === 0 && tokensIn(view) >= stageAt * workingWindow(view.setup);
}

/** Applies the layers that are due, cheapest first, and opens one new epoch for them all. */
export async function compact(scope: StepScope, trigger: CompactionTrigger): Promise<Compacted> {
  const { session, conversation, key } = scope;
  const { attempts, events } = session.store;
  const entry =
    (await foundEntry<CompactionEntry>(scope)) ?? (await storeEntry(scope, await compacted(scope, trigger)));
  const { applied, filler, failure } = entry.change;
  const [tokensBefore, isManual] = [tokensIn(conversation), trigger.kind === 'manual'];
  for (const [index, { layer, freedTokens }] of applied.entries())
    events.emit({ type: 'compacted', id: `${key}.${index}`, layer, freedTokens, tokensBefore, isManual });
  if (isManual && applied.length === 0) {
    session.store.notify(`Nothing was compacted. ${failure ?? 'Those turns hold nothing to summarise.'}`);
  }
  return {
    kind: 'compacted',
    // An epoch costs the cache, so one that changed nothing is not entered.
    head: applied.length > 0 ? session.conversations.after(conversation, entry).head : conversation.head,
    spend: await attempts.spendUnder(key),
    layers: applied.map(({ layer }) => layer),
    freedTokens: applied.reduce((total, { freedTokens }) => total + freedTokens, 0),
    filler,
    failure,
  };
}

export async function stageSummaries(session: Session, step: Step, attempt: Attempt): Promise<Spend> {
  const conversation = await session.conversations.at(step.head);
  const scope = { session, conversation, step, attempt, key: stagingKey(session.store, step) };
  const plan = planContext(loadOf(conversation), conversation.setup.settings.context, ['collapse'], { kind: 'drain' });
  const summariser = new Summariser(scope, { kind: 'when_due' });
  for (const group of plan?.groups ?? []) {
    if (plan && !summariser.failure) await summariser.summarise(partsAt(conversation, group), conversation, plan);
  }
  return spendOfStaging(session.store, step);
}

export function spendOfStaging(store: SessionStore, step: Step): Promise<Spend> {
  return store.attempts.spendUnder(stagingKey(store, step));
}

function stagingKey({ transcript }: SessionStore, { head }: Step): string {
  return transcript.idOf(head, 'staging');
}

async function compacted(scope: StepScope, trigger: CompactionTrigger): Promise<CompactionEntry> {
  const { session, conversation, step, attempt } = scope;
  const summariser = new Summariser(scope, trigger);
  const applied: AppliedLayer[] = [];
  let view: ContextView = conversation;
  for (const layer of layersFor(trigger, step)) {
    const isMet = trigger.kind === 'drain' && applied.length > 0;
    // What a snip has just freed does not put off a microcompact, or the cache would be lost again in a few turns.
    const load = { ...loadOf(view), ...(layer === 'microcompact' && { tokens: tokensIn(conversation) }) };
    const plan = planContext(load, view.setup.settings.context, [layer], isMet ? undefined : trigger);
    if (plan && SUMMARISING.includes(layer)) summariser.failure ??= await objectionOfHooks(scope, trigger);
    if (!plan || summariser.failure) continue;
    const apply = (): ReturnType<typeof applyPlan> => applyPlan(view, plan, summariser);
    // One that was asked for may come during a pause.
    const isInTurn = SUMMARISING.includes(layer) && trigger.kind !== 'manual';
    const done = await (isInTurn
      ? session.checkpointer.whileSummarising(conversation, step, { layer, signal: attempt.signal }, apply)
      : apply());
    if (!done) continue;
    applied.push(done.applied);
    view = withoutOutdated(done.view, conversation.parts);
  }
  return {
    kind: 'epoch',
    change: { cause: 'compaction', applied, filler: describeUsage(conversation), failure: summariser.failure },
    // Whatever the estimate could not explain may have been in what is gone.
    snapshot: snapshotOf({ ...(await briefed(scope, view, applied)), gauge: { ...view.gauge, offset: 0 } }),
  };
}

async function objectionOfHooks(scope: StepScope, trigger: CompactionTrigger): Promise<string | undefined> {
  const { session, conversation, key, attempt } = scope;
  const fields =
    trigger.kind === 'manual'
      ? ({ trigger: 'manual', custom_instructions: trigger.instructions ?? null } as const)
      : ({ trigger: 'auto', custom_instructions: null } as const);
  const event = { hook_event_name: 'PreCompact', ...fields } as const;
  const { stop, block = stop } = await fire(session, conversation, event, { key, signal: attempt.signal });
  return block === undefined ? undefined : `A PreCompact hook objects: ${block}`;
}

/** Adds what the model must not lose: where its work stands, and what hooks have to say after a summary. */
async function briefed(scope: StepScope, view: ContextView, applied: readonly AppliedLayer[]): Promise<ContextView> {
  const { session, conversation, step, key, attempt } = scope;
  const firing = { key: `${key}-start`, signal: attempt.signal };
  const { context } = applied.some(({ layer }) => SUMMARISING.includes(layer))
    ? await fire(session, view, { hook_event_name: 'SessionStart', source: 'compact' }, firing)
    : { context: [] };
  const changed = await session.checkpointer.changedSinceStart(conversation, step, attempt.signal);
  const changedFiles = [...new Set([...changed, ...view.toolState.changedFiles])];
  const parts = [...view.parts, ...context.map((text) => ({ kind: 'note', turn: view.turns, text }) as const)];
  return withBriefing({ ...view, parts, toolState: { ...view.toolState, changedFiles } }, session.store.outputs);
}

function layersFor({ kind }: CompactionTrigger, { summaryFailures }: Step): CompactionLayer[] {
  if (kind === 'reactive' || kind === 'manual') return ['autocompact'];
  if (summaryFailures >= MAX_SUMMARY_FAILURES) return ['snip', 'microcompact'];
  return kind === 'drain' ? ['snip', 'microcompact', 'collapse'] : ['snip', 'microcompact', 'collapse', 'autocompact'];
}

/** A summary that is longer than this share of its original is of no use. */
const MAX_SUMMARY_SHARE = 0.5;

/** Gets summaries from the model, or from the journal if they were staged. */
class Summariser implements Compactor {
  failure: string | undefined;
  readonly outputs: Compactor['outputs'];

  constructor(
    private readonly scope: StepScope,
    private readonly trigger: CompactionTrigger,
  ) {
    this.outputs = scope.session.store.outputs;
  }

  async summarise(parts: readonly Part[], view: ContextView, { layer }: CompactionPlan): Promise<string | undefined> {
    const { scope, trigger } = this;
    const { journal } = scope.session.store;
    const name = digestOfParts(parts);
    const instructions = trigger.kind === 'manual' ? trigger.instructions : undefined;
    const key = sessionKeys.summary(instructions ? `${name}-${scope.key}` : name);
    const staged = await journal.read(key);
    if (staged !== undefined) return staged;

    // The model sees no turn numbers in its own context, so it can sum up only the whole of it.
    const cached: Conversation | undefined =
      layer === 'autocompact' && trigger.kind === 'when_due' ? scope.conversation : undefined;
    const job = { parts, view, cached, instructions, failures: scope.step.summaryFailures };
    const answer = await askSideCall(scope, { name, purpose: 'summary', ...summaryRequest(job) });
    if ('failure' in answer) return this.fail(answer.failure);

    const summary = summaryIn(answer.text);
    const original = parts.reduce((total, part) => total + tokensOf(part, view.gauge), 0);
    if (summary === undefined) return this.fail('The answer held no summary.');
    const isTooLong =
      trigger.kind !== 'manual' && estimateJson(summary) * view.gauge.density > original * MAX_SUMMARY_SHARE;
    return isTooLong ? this.fail('It was hardly shorter than what it summarised.') : journal.write(key, summary);
  }

  private fail(why: string): undefined {
    this.failure = `A summary failed. ${why}`;
    return undefined;
  }
}

/** Does what the next turn would begin with: loads the conversation, finds the skills, and compacts if that is due. */
export async function prepareTurn(session: Session, step: Step, attempt: Attempt): Promise<Compacted | NoAnswer> {
  const startedAt = performance.now();
  const scope = await beginStep(session, step, attempt);
  const { head, setup } = scope.conversation;
  session.scanned = { catalog: await scan(setup.places), at: Date.now() };
  const compacted = isCompactionDue(scope) ? await compact(scope, { kind: 'when_due' }) : undefined;
  session.store.events.emit({ type: 'prepared', ms: Math.round(performance.now() - startedAt) });
  return compacted ?? { kind: 'abandoned', head, spend: NO_SPEND };
}
