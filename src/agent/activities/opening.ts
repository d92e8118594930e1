import { isDeepStrictEqual } from 'node:util';
import { type ActiveSkill, initialToolState } from '../../core/effects';
import { UserError } from '../../core/errors';
import type { Budget } from '../../core/limits';
import type { Opening, Position } from '../../core/ports';
import type { SessionInput } from '../../core/session-input';
import { oneLine } from '../../core/text';
import { durationMs } from '../../core/time';
import { variablesFromHooks } from '../../engines/hooks/env-file';
import type { HookEvent } from '../../engines/hooks/events';
import type { Environments } from '../../platform/commands/environment';
import { redacted } from '../../platform/secrets/redaction';
import { secretVariablesIn } from '../../platform/secrets/variables';
import { placeOf } from '../../platform/store/storage';
import { inheritCheckStart, inheritProtectedFiles, keepProtectedFiles, needsBaseline } from '../checks/check-start';
import {
  type Conversation,
  snapshotOf,
  usersMessages,
  type ContextView,
  withInput,
  withoutOutdated,
} from '../context/conversation';
import { conversationAt, latestConversation } from '../context/conversations';
import { UNCALIBRATED } from '../context/size';
import { pinnedAtStart } from '../extensions/pinned-context';
import { Skills, withSkills } from '../extensions/skills';
import { invokedBy, unknownCommandIn } from '../extensions/slash-commands';
import { fire, hookContext } from '../session/hooks';
import type { Session } from '../session/session';
import type { EpochEntry, SessionSetup } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import { assertIdIsFresh, type SessionStore } from '../state/session-store';
import { announceSubagent, forkedFrom, openWorktree } from '../subagents/child-life';
import { serversOf } from '../tools/availability';
import type { Audience } from '../tools/offer';
import { attachedTo } from './attachments';
import { endTasks } from './background-tasks';
import { setUp, setUpChild } from './setup';
import { markPosition, resultsFor } from './steps';

const RESUMED =
  'The session was closed here, and has now been resumed. Files may have changed, and no background task is running.';

/** The session that is resumed. */
interface ResumedSession {
  readonly store: SessionStore;
  readonly position: Position;
  readonly view: ContextView;
}

interface StartOptions {
  readonly prompt?: string;
  /** What the user wrote of the prompt, which may be a slash command. */
  readonly command?: string;
  /** The files that the user has attached to it. */
  readonly files?: readonly string[];
  /** The prompt without what it quotes from others. */
  readonly usersWords?: string;
  /** What the runtime has to tell the model before the prompt. */
  readonly notes?: readonly string[];
  readonly earlier?: ResumedSession;
  readonly keepsProtectedFiles: boolean;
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
  canAsk = true,
): Promise<Opening> {
  const audience = { canAsk, isChat: durationMs(input?.idleTimeout ?? '0s') > 0 };
  const { transcript } = session.store;
  const entry =
    (await transcript.find<EpochEntry>(null, runId)) ??
    (await transcript.append(
      null,
      runId,
      await (input
        ? usersEntry(session, runId, input, audience, signal)
        : childsEntry(session, runId, audience, signal)),
    ));
  const conversation = session.conversations.after(undefined, entry);
  const { head, turns, setup } = conversation;
  await markPosition(session.store, conversation, 0);
  if (setup.environmentId !== input?.environmentId) await session.host.environments.discard(input?.environmentId);
  const masked = async (text: string | undefined): Promise<string | undefined> =>
    text && redacted(text, await session.secrets(conversation));
  const prompt = await masked(input?.prompt);
  await announceStart(session.store, conversation, prompt);
  const task = oneLine((await masked(input?.title)) ?? prompt ?? usersMessages(conversation)[0]?.text ?? 'Resume');
  const listing = { memo: { task, cwd: setup.lineage.projectRoot, model: setup.model.id } };
  const { maxTurns, maxToolCalls } = setup.agent ?? {};
  const limits = { maxTurns, maxToolCalls, maxBudgetUsd: setup.maxBudgetUsd };
  const run = { store: session.store, setup };
  return { head, earlierTurns: turns, limits, listing, needsBaseline: await needsBaseline(run) };
}

async function announceStart(
  store: SessionStore,
  conversation: Conversation,
  prompt: string | undefined,
): Promise<void> {
  const { setup, toolState } = conversation;
  const { rootRunId, caller, agentType } = setup.lineage;
  const { skills } = await store.catalog(toolState.catalog);
  store.events.emit({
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
  announceSubagent(store, setup.lineage);
}

async function usersEntry(
  session: Session,
  runId: string,
  input: SessionInput,
  audience: Audience,
  signal: AbortSignal,
): Promise<EpochEntry> {
  const passed = (name: string): unknown => input.profile && session.store.events.emit({ type: 'milestone', name });
  try {
    passed('a worker has the session');
    if (input.resume !== session.id) await assertIdIsFresh(session.host, session.id);
    const earlier = input.resume === undefined ? undefined : await loadResumed(session, input.resume, signal);
    const made = await setUp(session.host, session.store, runId, input, earlier?.view, signal, audience);
    const maxBudgetUsd = input.maxBudgetUsd ?? (earlier && (await budgetOf(earlier))) ?? made.settings.maxBudgetUsd;
    const setup = { ...made, maxBudgetUsd };
    passed('settings, skills, agents and servers found');
    const keepsProtectedFiles = isDeepStrictEqual(setup.options.protect, earlier?.view.setup.options.protect);
    const { prompt, file: files } = input;
    const unknown = prompt && unknownCommandIn(prompt, await session.store.catalog(setup.catalog));
    if (unknown) throw new UserError(`${unknown} Nothing was sent.`);
    const skills = prompt ? [] : undefined;
    const start = { prompt, command: prompt, files, earlier, keepsProtectedFiles, keepsCheckStart: true, skills };
    const entry = await firstEntry(session, setup, start, signal);
    passed('instructions and memory read, hooks run');
    return entry;
  } catch (error) {
    if (error instanceof UserError)
      for (const id of [input.environmentId, runId]) await session.host.environments.discard(id);
    throw error;
  }
}

async function budgetOf({ store, view: { setup } }: ResumedSession): Promise<Budget | undefined> {
  return (await store.budgets.latest(setup.runId)) ?? setup.maxBudgetUsd;
}

async function childsEntry(
  session: Session,
  runId: string,
  audience: Audience,
  signal: AbortSignal,
): Promise<EpochEntry> {
  const { journal } = session.store;
  try {
    const spec = await journal.read(sessionKeys.childSpec);
    if (!spec) throw new UserError('The input is missing.');
    const { prompt, command, resume, fork, heritage } = spec;
    await openWorktree(session.host, journal, spec);
    const earlier = resume === undefined ? undefined : await loadResumed(session, resume, signal);
    const setup = await setUpChild(session.host, session.store, runId, spec, earlier?.view, signal, audience);
    const { skills } = earlier?.view.toolState ?? heritage;
    const keepsCheckStart = !prompt || spec.originalTree !== undefined;
    const start = {
      prompt,
      command,
      earlier,
      keepsProtectedFiles: !prompt,
      keepsCheckStart,
      skills,
      notes: spec.notes,
      usersWords: spec.usersWords,
    };
    if (!fork) return await firstEntry(session, setup, start, signal);
    const parent = await conversationAt(session.host, fork);
    return { kind: 'epoch', change: { cause: 'start', from: fork }, snapshot: forkedFrom(parent, setup, spec) };
  } catch (error) {
    if (error instanceof UserError)
      await journal.write(sessionKeys.conclusion, { reason: 'model_error', text: error.message });
    throw error;
  }
}

async function firstEntry(
  session: Session,
  setup: SessionSetup,
  start: StartOptions,
  signal: AbortSignal,
): Promise<EpochEntry> {
  const { earlier, keepsProtectedFiles, keepsCheckStart } = start;
  const before = earlier?.view ?? { turns: 0, parts: [], gauge: UNCALIBRATED, toolState: initialToolState(setup.root) };
  // An item that has moved to another host has its files at other paths.
  const { cwd } = earlier?.view.setup.root === setup.root ? before.toolState : { cwd: setup.root };
  const toolState = { ...before.toolState, cwd, tasks: [], mode: setup.policy.mode, catalog: setup.catalog };
  const blank = { ...before, setup, settledAt: [], denials: [], toolState };
  const skills = start.skills ?? (await new Skills(session, blank, toolState, signal).renewed());
  const source = earlier ? (earlier.store === session.store ? 'resume' : 'fork') : 'startup';
  const view = await startingView(session, { ...blank, toolState: { ...toolState, skills } }, source, start, signal);

  const run = { store: session.store, setup };
  const from = earlier && { store: earlier.store, setup: earlier.view.setup };
  if (from && keepsProtectedFiles) await inheritProtectedFiles(from, run);
  if (from && keepsCheckStart) await inheritCheckStart(from, run);
  // Where the check runs first, the protected files are recorded after it.
  if (!(await needsBaseline(run))) await keepProtectedFiles(run, signal);
  return { kind: 'epoch', change: { cause: 'start', from: earlier?.position }, snapshot: snapshotOf(view) };
}

/** The view with the pinned context and with the prompt, once the hooks have had their say. */
async function startingView(
  session: Session,
  blank: ContextView,
  source: 'startup' | 'resume' | 'fork',
  start: StartOptions,
  signal: AbortSignal,
): Promise<ContextView> {
  const { runId: key, agent, lineage } = blank.setup;
  const opener = source === 'startup' && lineage.agentType === undefined ? agent?.initialPrompt : undefined;
  const prompt = [opener, start.prompt].filter(Boolean).join('\n\n');
  const notes = [...(source === 'startup' ? [] : [RESUMED]), ...(start.notes ?? [])];
  async function runHooks(view: ContextView, event: HookEvent): Promise<void> {
    const name = event.hook_event_name;
    const { stop, block = stop, context } = await fire(session, view, event, { key: `${key}-${name}`, signal });
    if (block !== undefined) throw new UserError(`A ${name} hook kept the session from starting: ${block}`);
    notes.push(...context);
  }

  await runHooks(blank, { hook_event_name: 'SessionStart', source });
  const exported = await variablesFromHooks(key, await hookContext(session, blank, { key, signal }));
  const hooked = { ...blank, setup: await withExported(session.host.environments, blank.setup, exported) };
  if (prompt) await runHooks(hooked, { hook_event_name: 'UserPromptSubmit', prompt });

  const own = await new Skills(session, hooked, hooked.toolState, signal).agentsOwn();
  const policy = await withSkills(
    hooked.setup.policy,
    own.map(({ active }) => active),
  );
  const view = { ...hooked, setup: { ...hooked.setup, policy } };
  const pinned = await pinnedAtStart(session, view, own);
  const invoked = [await attachedTo(start.usersWords ?? start.prompt ?? '', start.files ?? [], session, view, signal)];
  // An untrusted file does not speak for the user.
  for (const [index, command] of [agent?.isTrusted && opener, start.command].entries()) {
    if (command) invoked.push(await invokedBy(command, session, view, { key: `${key}-command-${index}`, signal }));
  }
  const usersWords = start.usersWords && redacted(start.usersWords, await session.secrets(view));
  const prose = await session.masked(view, [
    ...pinned,
    ...notes.map((text) => ({ kind: 'note', text }) as const),
    ...(prompt ? [{ kind: 'user', text: prompt, usersWords } as const] : []),
    ...invoked.flatMap((news) => news.prose),
  ]);
  return withoutOutdated(withInput(view, { results: [], prose, effects: invoked.flatMap(({ effects }) => effects) }));
}

/** A secret that a hook exports is meant for commands. It joins the caller's in a file of the run's own, off the transcript. */
async function withExported(
  environments: Environments,
  setup: SessionSetup,
  exported: Record<string, string>,
): Promise<SessionSetup> {
  const { names } = secretVariablesIn(exported);
  const variables = Object.fromEntries(
    Object.entries({ ...setup.variables, ...exported }).filter(([name]) => !names.includes(name)),
  );
  if (names.length === 0) return { ...setup, variables };
  const env = await environments.ofCaller(setup.environmentId, exported);
  const environmentId = await environments.handOver(env, setup.runId);
  return { ...setup, variables, environmentId, passEnv: setup.passEnv && [...setup.passEnv, ...names] };
}

/** It needs only the store, so it works after Temporal has forgotten the session, or if it was terminated mid-round. */
async function loadResumed(session: Session, sessionId: string, signal: AbortSignal): Promise<ResumedSession> {
  const store = session.store.of(sessionId);
  const last = await latestConversation(store);
  if (!last) throw new UserError(`resume: there is no session ${sessionId} in ${placeOf(session.host)}.`);
  const view = withInput(last, { results: await resultsFor(store, last), prose: [], effects: [] });
  if (sessionId === session.id) await endTasks(session.commands(view), store.folder, view, signal);
  return { store, position: { sessionId, head: last.head }, view };
}
