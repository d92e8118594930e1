import { isDeepStrictEqual } from 'node:util';
import { type ActiveSkill, initialToolState } from '../../core/effects';
import { UserError } from '../../core/errors';
import type { Budget } from '../../core/limits';
import type { Opening, Position } from '../../core/ports';
import type { SessionInput } from '../../core/session-input';
import { oneLine } from '../../core/text';
import { variablesFromHooks } from '../../engines/hooks/env-file';
import type { HookEvent } from '../../engines/hooks/events';
import { redacted } from '../../platform/secrets/redaction';
import { secretVariablesIn } from '../../platform/secrets/variables';
import { placeOf } from '../../platform/store/storage';
import { type Conversation, snapshotOf, usersMessages, type View, withInput } from '../context/conversation';
import { withoutOutdated } from '../context/outdated';
import { UNCALIBRATED } from '../context/size';
import { Skills, withSkills } from '../extensions/skills';
import { invokedBy } from '../extensions/slash-commands';
import { standingAtStart } from '../extensions/standing';
import { fire, hookContext } from '../session/hooks';
import { Session } from '../session/session';
import { BRIEF_KEY, type ChildSpec, CONCLUSION_KEY, type Conclusion } from '../state/child-specs';
import type { EpochEntry, News, Setup } from '../state/entries';
import { assertIdIsFresh } from '../state/fresh-id';
import { announceSubagent, forkedFrom, openWorktree } from '../subagents/child-life';
import { serversOf } from '../tools/offer';
import { inheritCheckStart, needsBaseline } from './check-start';
import { markPosition } from './position';
import { baselineOf, keepBaseline, takeBaseline } from './protected-files';
import { setUp, setUpChild } from './setup';
import { resultsFor } from './steps';
import { endTasks } from './tasks';

const RESUMED =
  'The session was closed here, and has now been resumed. Files may have changed, and no background task is running.';

/** The session that is resumed. */
interface Earlier {
  readonly session: Session;
  readonly position: Position;
  readonly view: View;
}

interface Beginning {
  readonly prompt?: string;
  /** What the user wrote of the prompt, which may be a slash command. */
  readonly command?: string;
  readonly earlier?: Earlier;
  readonly keepsBaseline: boolean;
  /** The work is still held against the check as it was at the earlier session's start. */
  readonly keepsCheckStart: boolean;
  /** Left out: those of the user turn that is taken up again. */
  readonly skills?: readonly ActiveSkill[];
}

export async function openSession(
  session: Session,
  runId: string,
  input: SessionInput | undefined,
  signal: AbortSignal,
): Promise<Opening> {
  const { transcript } = session.store;
  const entry =
    (await transcript.find<EpochEntry>(null, runId)) ??
    (await transcript.append(
      null,
      runId,
      await (input ? usersEntry(session, runId, input, signal) : childsEntry(session, runId, signal)),
    ));
  const conversation = session.after(undefined, entry);
  const { head, turns, setup } = conversation;
  await markPosition(session.store, conversation, 0);
  if (setup.environmentId !== input?.environmentId) await session.host.environments.discard(input?.environmentId);
  const prompt = input?.prompt && redacted(input.prompt, await session.secrets(conversation));
  await announceStart(session, conversation, prompt);
  const task = oneLine(prompt ?? usersMessages(conversation)[0]?.text ?? 'Resume');
  const listing = { memo: { task, cwd: setup.lineage.projectRoot, model: setup.model.id } };
  const { maxTurns, maxToolCalls } = setup.agent ?? {};
  const limits = { maxTurns, maxToolCalls, maxBudgetUsd: setup.maxBudgetUsd };
  return {
    head,
    earlierTurns: turns,
    limits,
    listing,
    needsBaseline: await needsBaseline({ store: session.store, setup }),
  };
}

async function announceStart(session: Session, conversation: Conversation, prompt: string | undefined): Promise<void> {
  const { setup, toolState } = conversation;
  const { rootRunId, caller, agentType } = setup.lineage;
  const { skills } = await session.catalog(toolState);
  session.store.events.emit({
    type: 'started',
    id: setup.runId,
    cwd: setup.root,
    model: setup.model.id,
    permissionMode: toolState.mode,
    tools: setup.tools.map(({ name }) => name),
    mcpServers: serversOf(setup).map(({ name }) => name),
    skills: skills.map(({ name }) => name),
    prompt,
    rootRunId,
    caller,
    agentType,
  });
  announceSubagent(session, conversation);
}

async function usersEntry(
  session: Session,
  runId: string,
  input: SessionInput,
  signal: AbortSignal,
): Promise<EpochEntry> {
  const passed = (name: string): unknown => input.profile && session.store.events.emit({ type: 'milestone', name });
  try {
    passed('a worker has the session');
    if (input.resume !== session.id) await assertIdIsFresh(session.host, session.id);
    const earlier = input.resume === undefined ? undefined : await recall(session, input.resume, signal);
    const made = await setUp(session, runId, input, earlier?.view, signal);
    const maxBudgetUsd = input.maxBudgetUsd ?? (earlier && (await budgetOf(earlier))) ?? made.settings.maxBudgetUsd;
    const setup = { ...made, maxBudgetUsd };
    passed('settings, skills, agents and servers found');
    const keepsBaseline = isDeepStrictEqual(setup.options.protect, earlier?.view.setup.options.protect);
    const { prompt } = input;
    const skills = prompt ? [] : undefined;
    const beginning = { prompt, command: prompt, earlier, keepsBaseline, keepsCheckStart: true, skills };
    const entry = await firstEntry(session, setup, beginning, signal);
    passed('instructions and memory read, hooks run');
    return entry;
  } catch (error) {
    if (error instanceof UserError)
      for (const id of [input.environmentId, runId]) await session.host.environments.discard(id);
    throw error;
  }
}

async function budgetOf({ session, view: { setup } }: Earlier): Promise<Budget | undefined> {
  return (await session.store.budgets.latest(setup.runId)) ?? setup.maxBudgetUsd;
}

async function childsEntry(session: Session, runId: string, signal: AbortSignal): Promise<EpochEntry> {
  const { journal } = session.store;
  try {
    const brief = await journal.resultOf<ChildSpec>(BRIEF_KEY);
    if (!brief) throw new UserError('The input is missing.');
    const { prompt, command, resume, fork, heritage } = brief;
    await openWorktree(session, brief);
    const earlier = resume === undefined ? undefined : await recall(session, resume, signal);
    const setup = await setUpChild(session, runId, brief, earlier?.view, signal);
    const { skills } = earlier?.view.toolState ?? heritage;
    const keepsCheckStart = !prompt || brief.originalTree !== undefined;
    const beginning = { prompt, command, earlier, keepsBaseline: !prompt, keepsCheckStart, skills };
    if (!fork) return await firstEntry(session, setup, beginning, signal);
    const parent = await new Session(session.host, fork.sessionId).at(fork.head);
    return { kind: 'epoch', change: { cause: 'start', from: fork }, snapshot: forkedFrom(parent, setup, brief) };
  } catch (error) {
    if (error instanceof UserError)
      await journal.finish<Conclusion>(CONCLUSION_KEY, { reason: 'model_error', text: error.message });
    throw error;
  }
}

async function firstEntry(
  session: Session,
  setup: Setup,
  beginning: Beginning,
  signal: AbortSignal,
): Promise<EpochEntry> {
  const { earlier, keepsBaseline, keepsCheckStart } = beginning;
  const before = earlier?.view ?? { turns: 0, parts: [], gauge: UNCALIBRATED, toolState: initialToolState(setup.root) };
  // An item that has moved to another host has its files at other paths.
  const { cwd } = earlier?.view.setup.root === setup.root ? before.toolState : { cwd: setup.root };
  const toolState = { ...before.toolState, cwd, tasks: [], mode: setup.policy.mode, catalog: setup.catalog };
  const blank = { ...before, setup, settledAt: [], denials: [], toolState };
  const skills = beginning.skills ?? (await new Skills(session, blank, toolState, signal).renewed());
  const source = earlier ? (earlier.session === session ? 'resume' : 'fork') : 'startup';
  const view = await begun(session, { ...blank, toolState: { ...toolState, skills } }, source, beginning, signal);

  // A baseline that was taken afresh would bless whatever the earlier run did to the files.
  const inherited = earlier && keepsBaseline ? await baselineOf(earlier.session, earlier.view.setup) : undefined;
  const run = { store: session.store, setup };
  if (earlier && keepsCheckStart)
    await inheritCheckStart({ store: earlier.session.store, setup: earlier.view.setup }, run);
  // Where the check runs first, the protected files are recorded after it.
  if (inherited || !(await needsBaseline(run)))
    await keepBaseline(session, setup, inherited ?? (await takeBaseline(session, setup, signal)));
  return { kind: 'epoch', change: { cause: 'start', from: earlier?.position }, snapshot: snapshotOf(view) };
}

/** The view with what stands and with the prompt, once the hooks have had their say. */
async function begun(
  session: Session,
  blank: View,
  source: 'startup' | 'resume' | 'fork',
  beginning: Beginning,
  signal: AbortSignal,
): Promise<View> {
  const { runId: key, agent, lineage } = blank.setup;
  const opener = source === 'startup' && lineage.agentType === undefined ? agent?.initialPrompt : undefined;
  const prompt = [opener, beginning.prompt].filter(Boolean).join('\n\n');
  const notes = source === 'startup' ? [] : [RESUMED];
  async function hear(view: View, event: HookEvent): Promise<void> {
    const name = event.hook_event_name;
    const { stop, block = stop, context } = await fire(session, view, event, { key: `${key}-${name}`, signal });
    if (block !== undefined) throw new UserError(`A ${name} hook kept the session from starting: ${block}`);
    notes.push(...context);
  }

  await hear(blank, { hook_event_name: 'SessionStart', source });
  const exported = await variablesFromHooks(key, await hookContext(session, blank, { key, signal }));
  const hooked = { ...blank, setup: await withExported(session, blank.setup, exported) };
  if (prompt) await hear(hooked, { hook_event_name: 'UserPromptSubmit', prompt });

  const own = await new Skills(session, hooked, hooked.toolState, signal).agentsOwn();
  const policy = await withSkills(
    hooked.setup.policy,
    own.map(({ active }) => active),
  );
  const view = { ...hooked, setup: { ...hooked.setup, policy } };
  const standing = await standingAtStart(session, view, own);
  const invoked: News[] = [];
  // An untrusted file does not speak for the user.
  for (const [index, command] of [agent?.isTrusted && opener, beginning.command].entries()) {
    if (command) invoked.push(await invokedBy(command, session, view, { key: `${key}-command-${index}`, signal }));
  }
  const prose = await session.masked(view, [
    ...standing,
    ...notes.map((text) => ({ kind: 'note', text }) as const),
    ...(prompt ? [{ kind: 'user', text: prompt } as const] : []),
    ...invoked.flatMap((news) => news.prose),
  ]);
  return withoutOutdated(withInput(view, { results: [], prose, effects: invoked.flatMap(({ effects }) => effects) }));
}

/** A secret that a hook exports is meant for commands. It joins the caller's in a file of the run's own, off the transcript. */
async function withExported({ host }: Session, setup: Setup, exported: Record<string, string>): Promise<Setup> {
  const { names } = secretVariablesIn(exported);
  const variables = Object.fromEntries(
    Object.entries({ ...setup.variables, ...exported }).filter(([name]) => !names.includes(name)),
  );
  if (names.length === 0) return { ...setup, variables };
  const env = await host.environments.ofCaller(setup.environmentId, exported);
  const environmentId = await host.environments.handOver(env, setup.runId);
  return { ...setup, variables, environmentId, passEnv: setup.passEnv && [...setup.passEnv, ...names] };
}

/** It needs only the store, so it works after Temporal has forgotten the session, or if it was terminated mid-round. */
async function recall(current: Session, sessionId: string, signal: AbortSignal): Promise<Earlier> {
  const session = sessionId === current.id ? current : new Session(current.host, sessionId);
  const head = await session.store.latest.get();
  if (!head) throw new UserError(`resume: there is no session ${sessionId} in ${placeOf(current.host)}.`);
  const last: Conversation = await session.at(head);
  const view = withInput(last, { results: await resultsFor(session, last), prose: [], effects: [] });
  if (session === current) await endTasks(session, view, signal);
  return { session, position: { sessionId, head }, view };
}
