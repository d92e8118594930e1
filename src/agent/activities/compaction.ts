import { type Demand, type Layer, planContext } from '../../core/context-plan';
import type { Compacted } from '../../core/outcomes';
import type { Step } from '../../core/ports';
import { MAX_SUMMARY_FAILURES } from '../../core/recovery';
import type { Spend } from '../../core/spend';
import { snapshotOf, type View } from '../context/conversation';
import { applyPlan, partsAt, withBriefing } from '../context/layers';
import { fillerOf, loadOf } from '../context/load';
import { withoutOutdated } from '../context/outdated';
import { tokensIn, workingWindow } from '../context/size';
import { fire } from '../session/hooks';
import type { Attempt, Session, StepScope } from '../session/session';
import type { AppliedLayer, Change, EpochEntry } from '../state/entries';
import type { SessionStore } from '../state/session-store';
import { foundEntry, storeEntry } from './steps';
import { Summariser } from './summariser';

const SUMMARISING: readonly Layer[] = ['collapse', 'autocompact'];

type CompactionEntry = EpochEntry<Extract<Change, { cause: 'compaction' }>>;

export function isCompactionDue({ conversation, step }: StepScope): boolean {
  const layers = layersFor({ kind: 'when_due' }, step);
  return planContext(loadOf(conversation), conversation.setup.settings.context, layers) !== undefined;
}

export function shouldStage(view: View, step: Step): boolean {
  const { stageAt } = view.setup.settings.context;
  return step.summaryFailures === 0 && tokensIn(view) >= stageAt * workingWindow(view.setup);
}

/** Applies the layers that are due, cheapest first, and opens one new epoch for them all. */
export async function compact(scope: StepScope, demand: Demand): Promise<Compacted> {
  const { session, conversation, key } = scope;
  const { attempts, events } = session.store;
  const entry = (await foundEntry<CompactionEntry>(scope)) ?? (await storeEntry(scope, await compacted(scope, demand)));
  const { applied, filler, failure } = entry.change;
  const [tokensBefore, isManual] = [tokensIn(conversation), demand.kind === 'manual'];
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

async function compacted(scope: StepScope, demand: Demand): Promise<CompactionEntry> {
  const { session, conversation, step, attempt } = scope;
  const summariser = new Summariser(scope, demand);
  const applied: AppliedLayer[] = [];
  let view: View = conversation;
  for (const layer of layersFor(demand, step)) {
    const isMet = demand.kind === 'drain' && applied.length > 0;
    const plan = planContext(loadOf(view), view.setup.settings.context, [layer], isMet ? undefined : demand);
    if (plan && SUMMARISING.includes(layer)) summariser.failure ??= await objectionOfHooks(scope, demand);
    if (!plan || summariser.failure) continue;
    const apply = (): ReturnType<typeof applyPlan> => applyPlan(view, plan, summariser);
    // One that was asked for may come during a pause.
    const isInTurn = SUMMARISING.includes(layer) && demand.kind !== 'manual';
    const done = await (isInTurn
      ? session.checkpointer.whileSummarising(conversation, step, { layer, signal: attempt.signal }, apply)
      : apply());
    if (!done) continue;
    applied.push(done.applied);
    view = withoutOutdated(done.view, conversation.parts);
  }
  return {
    kind: 'epoch',
    change: { cause: 'compaction', applied, filler: fillerOf(conversation), failure: summariser.failure },
    // Whatever the estimate could not explain may have been in what is gone.
    snapshot: snapshotOf({ ...(await briefed(scope, view, applied)), gauge: { ...view.gauge, offset: 0 } }),
  };
}

async function objectionOfHooks(
  { session, conversation, key, attempt }: StepScope,
  demand: Demand,
): Promise<string | undefined> {
  const fields =
    demand.kind === 'manual'
      ? ({ trigger: 'manual', custom_instructions: demand.instructions ?? null } as const)
      : ({ trigger: 'auto', custom_instructions: null } as const);
  const { stop, block = stop } = await fire(
    session,
    conversation,
    { hook_event_name: 'PreCompact', ...fields },
    { key, signal: attempt.signal },
  );
  return block === undefined ? undefined : `A PreCompact hook objects: ${block}`;
}

/** Adds what the model must not lose: where its work stands, and what hooks have to say after a summary. */
async function briefed(scope: StepScope, view: View, applied: readonly AppliedLayer[]): Promise<View> {
  const { session, conversation, step, key, attempt } = scope;
  const firing = { key: `${key}-start`, signal: attempt.signal };
  const { context } = applied.some(({ layer }) => SUMMARISING.includes(layer))
    ? await fire(session, view, { hook_event_name: 'SessionStart', source: 'compact' }, firing)
    : { context: [] };
  const changed = await session.checkpointer.changedSinceStart(conversation, step, attempt.signal);
  const changedFiles = [...new Set([...changed, ...view.toolState.changedFiles])];
  const parts = [...view.parts, ...context.map((text) => ({ kind: 'note', turn: view.turns, text }) as const)];
  return withBriefing({ ...view, parts, toolState: { ...view.toolState, changedFiles } });
}

function layersFor({ kind }: Demand, { summaryFailures }: Step): Layer[] {
  if (kind === 'reactive' || kind === 'manual') return ['autocompact'];
  if (summaryFailures >= MAX_SUMMARY_FAILURES) return ['snip', 'microcompact'];
  return kind === 'drain' ? ['snip', 'microcompact', 'collapse'] : ['snip', 'microcompact', 'collapse', 'autocompact'];
}
