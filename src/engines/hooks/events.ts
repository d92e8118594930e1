interface ToolFields {
  readonly tool_name: string;
  readonly tool_input: unknown;
  readonly tool_use_id: string;
}

interface StopFields {
  /** Whether the agent is already carrying on because of such a hook. */
  readonly stop_hook_active: boolean;
  readonly last_assistant_message: string;
}

/** What a hook reads about each event, under the names that Claude Code gives it. */
interface EventFields {
  SessionStart: { readonly source: 'startup' | 'resume' | 'clear' | 'compact' | 'fork'; readonly model?: string };
  UserPromptSubmit: { readonly prompt: string };
  PreToolUse: ToolFields;
  PermissionRequest: Omit<ToolFields, 'tool_use_id'>;
  PostToolUse: ToolFields & { readonly tool_response: unknown; readonly duration_ms?: number };
  PostToolUseFailure: ToolFields & {
    readonly error: string;
    readonly is_interrupt?: boolean;
    readonly duration_ms?: number;
  };
  PreCompact: { readonly trigger: 'manual' | 'auto'; readonly custom_instructions: string | null };
  Stop: StopFields;
  SubagentStop: StopFields & {
    readonly agent_id: string;
    readonly agent_type: string;
    readonly agent_transcript_path?: string;
  };
  Notification: { readonly notification_type: string; readonly message: string; readonly text?: string };
  SessionEnd: { readonly reason: string };
}

export type EventName = keyof EventFields;

export type HookEvent = {
  [Name in EventName]: EventFields[Name] & {
    readonly hook_event_name: Name;
    readonly agent_id?: string;
    readonly agent_type?: string;
  };
}[EventName];

export type Tier = 'observe' | 'influence' | 'block';

interface EventTraits {
  readonly tier: Tier;
  /** What exit code 2 makes of stderr: a reason to block, context for the model, or a message for the user. */
  readonly objection: 'block' | 'context' | 'message';
  /** The field that a matcher is tried on. Without one, matchers are ignored. */
  readonly subject?: string;
  readonly printsContext?: true;
  readonly timeoutSeconds?: number;
}

export const DEFAULT_TIMEOUT_SECONDS = 600;

export const EVENTS: Readonly<Record<EventName, EventTraits>> = {
  SessionStart: { tier: 'influence', objection: 'message', subject: 'source', printsContext: true },
  UserPromptSubmit: { tier: 'block', objection: 'block', printsContext: true, timeoutSeconds: 30 },
  PreToolUse: { tier: 'block', objection: 'block', subject: 'tool_name' },
  PermissionRequest: { tier: 'block', objection: 'message', subject: 'tool_name' },
  PostToolUse: { tier: 'influence', objection: 'context', subject: 'tool_name' },
  PostToolUseFailure: { tier: 'influence', objection: 'context', subject: 'tool_name' },
  PreCompact: { tier: 'block', objection: 'block', subject: 'trigger' },
  Stop: { tier: 'block', objection: 'block' },
  SubagentStop: { tier: 'block', objection: 'block', subject: 'agent_type' },
  Notification: { tier: 'observe', objection: 'message', subject: 'notification_type' },
  SessionEnd: { tier: 'observe', objection: 'message', subject: 'reason', timeoutSeconds: 1.5 },
};

/** A chat service's webhook reads `text`, and so takes the event as it is. */
export function notificationOf(notification_type: string, message: string): HookEvent {
  return { hook_event_name: 'Notification', notification_type, message, text: message };
}

export function isEventName(name: string): name is EventName {
  return Object.hasOwn(EVENTS, name);
}

export function subjectOf(event: HookEvent): string | undefined {
  const { subject } = EVENTS[event.hook_event_name];
  return subject && String(Reflect.get(event, subject));
}
