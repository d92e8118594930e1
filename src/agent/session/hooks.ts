import { existsSync } from 'node:fs';
import path from 'node:path';
import type { ToolState } from '../../core/effects';
import { type EventName, type HookEvent, subjectOf } from '../../engines/hooks/events';
import { fireHooks, type HookContext } from '../../engines/hooks/fire';
import { matching } from '../../engines/hooks/hook';
import type { Verdict } from '../../engines/hooks/verdict';
import { meetsCondition } from '../../engines/permissions/decide';
import type { Request } from '../../engines/permissions/request';
import { Commands } from '../../platform/commands/commands';
import type { View } from '../context/conversation';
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

export async function fire(session: Session, view: View, event: HookEvent, firing: HookFiring): Promise<Verdict> {
  const { hooks, lineage } = view.setup;
  const { agentType: agent_type } = lineage;
  if (agent_type && USERS_EVENTS.includes(event.hook_event_name)) return { context: [] };
  if (matching(hooks, event.hook_event_name, subjectOf(event)).length === 0) return { context: [] };
  return fireHooks(
    hooks,
    agent_type ? { ...event, agent_id: session.id, agent_type } : event,
    await hookContext(session, view, firing),
  );
}

export async function hookContext(session: Session, view: View, firing: HookFiring): Promise<HookContext> {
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
    sessionId: session.id,
    transcriptPath: path.join(store.folder, 'transcript'),
    permissionMode: state.mode,
    commands: new Commands(store, session.host.supervisor, async () => env, { known: () => session.secrets(view) }),
    env,
    knownSecrets: () => session.secrets(view),
    meetsCondition: async (rule) => request !== undefined && meetsCondition(rule, request, policy, state.cwd),
    audit: (record) => store.events.emit({ type: 'hook', ...record }),
  };
}
