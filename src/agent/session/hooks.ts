import { existsSync } from 'node:fs';
import type { ActiveSkill, ToolState } from '../../core/effects';
import { type EventName, type HookEvent, subjectOf } from '../../engines/hooks/events';
import { fireHooks, type HookContext } from '../../engines/hooks/fire';
import { type Hook, matching } from '../../engines/hooks/hook';
import type { Verdict } from '../../engines/hooks/verdict';
import { meetsCondition } from '../../engines/permissions/decide';
import type { Request } from '../../engines/permissions/request';
import { Commands } from '../../platform/commands/commands';
import { untilStored } from '../../platform/store/blob-store';
import type { ContextView } from '../context/conversation';
import {
  removeLeftTranscriptFiles,
  removeTranscriptFile,
  transcriptFileOf,
  updateTranscriptFile,
} from './hook-transcript';
import type { Session } from './session';

/** A subagent's life and its prompts are its parent's business, not the user's. */
const USERS_EVENTS: readonly EventName[] = ['SessionStart', 'UserPromptSubmit', 'SessionEnd'];

export interface HookFiring {
  /** The same on every attempt. */
  readonly key: string;
  readonly signal: AbortSignal;
  /** For a tool's events: the call, and the state that the calls before it left. */
  readonly request?: Request;
  readonly state?: ToolState;
}

export async function fire(
  session: Session,
  view: ContextView,
  event: HookEvent,
  firing: HookFiring,
): Promise<Verdict> {
  const { store, host } = session;
  if (host.cipher && event.hook_event_name === 'SessionEnd') await removeLeftTranscriptFiles(store);
  const hooks = activeHooks(view.setup, (firing.state ?? view.toolState).skills);
  const { agentType: agent_type } = view.setup.lineage;
  if (agent_type && USERS_EVENTS.includes(event.hook_event_name)) return { context: [] };
  if (matching(hooks, event.hook_event_name, subjectOf(event)).length === 0) return { context: [] };
  // Where the store is encrypted, the conversation lies on disk in plain text only while hooks run.
  const transcriptPath = transcriptFileOf(store, host.cipher && `${firing.key}.transcript`);
  const input = {
    ...event,
    ...(agent_type && { agent_id: session.id, agent_type }),
    ...(event.hook_event_name === 'SessionStart' && { model: view.setup.model.id }),
    ...(event.hook_event_name === 'SubagentStop' && { agent_transcript_path: transcriptPath }),
  };
  try {
    await untilStored(() => updateTranscriptFile(store, view, transcriptPath), firing.signal);
    return await fireHooks(hooks, input, { ...(await hookContext(session, view, firing)), transcriptPath });
  } finally {
    if (host.cipher) await removeTranscriptFile(store, transcriptPath);
  }
}

/** A skill's hooks count while it is loaded, and for good if the agent's own file names it. */
export function activeHooks(
  { hooks, agent }: ContextView['setup'],
  loaded: readonly Pick<ActiveSkill, 'source'>[],
): Hook[] {
  return hooks.filter(
    ({ skill, source }) =>
      skill === undefined || agent?.skills.includes(skill) || loaded.some((one) => one.source === source),
  );
}

export async function hookContext(session: Session, view: ContextView, firing: HookFiring): Promise<HookContext> {
  const { key, signal, request, state = view.toolState } = firing;
  const { root, policy, lineage } = view.setup;
  const { store } = session;
  const env = await session.host.environments.forUsersPrograms(view.setup.environmentId, view.setup.variables);
  return {
    key,
    signal,
    store,
    // A worktree may lack a hook's script, or hold one that the agent has changed.
    root: lineage.projectRoot,
    // A guard must not fail because the agent removed the folder that it stood in.
    cwd: existsSync(state.cwd) ? state.cwd : root,
    // As in Claude Code, a subagent works within the session of the user, and has an `agent_id` of its own.
    sessionId: lineage.agentType ? lineage.rootId : session.id,
    transcriptPath: transcriptFileOf(store),
    permissionMode: state.mode,
    commands: new Commands(store, session.host.supervisor, async () => env, { known: () => session.secrets(view) }),
    env,
    knownSecrets: () => session.secrets(view),
    meetsCondition: async (rule) => request !== undefined && meetsCondition(rule, request, policy, state.cwd),
    audit: (record) => store.events.emit({ type: 'hook', ...record }),
  };
}
