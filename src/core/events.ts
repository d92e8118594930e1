import type Anthropic from '@anthropic-ai/sdk';
import type { PendingApproval } from './approvals';
import type { CompactionLayer } from './context-plan';
import type { Mode, Phase } from './session-api';
import type { Spend, Usage } from './spend';
import type { Transition } from './state';
import type { CallStatus } from './tool-calls';

export type Decider = 'policy' | 'hook' | 'classifier' | 'user' | 'timeout';

/** What happened in one iteration of the loop. It holds nothing that anybody said. */
export interface Counters {
  readonly toolCalls: number;
  readonly failedCalls: number;
  readonly interruptions: number;
  /** Messages that say no more than "continue": a sign that the agent stopped too early. */
  readonly continuePrompts: number;
}

/**
 * What a session tells whoever follows it. After a crash, an event may be logged twice. Those for which that matters
 * have an `id`, by which a reader drops the repeat.
 */
export type SessionEvent =
  | {
      type: 'started';
      id: string;
      cwd: string;
      model: string;
      permissionMode: Mode;
      tools: readonly string[];
      mcpServers: readonly string[];
      skills: readonly string[];
      prompt?: string;
      /** The run that the user started: this one, or that of the session or batch at the root of its tree. */
      rootRunId: string;
      caller?: { runId: string; toolUseId?: string };
      agentType?: string;
    }
  /** These two are of a batch that the user started. `id` is its run. */
  | { type: 'batch_started'; id: string }
  | { type: 'batch_ended'; id: string; isSuccess: boolean; costUsd: number }
  /** `attempt` names one request to the model. A `tombstone` retracts the text that was streamed under it. */
  | { type: 'text'; attempt: string; text: string }
  /** A whole thinking block: a note between calls, or a summary of reasoning. The API does not tell them apart. */
  | { type: 'thinking'; attempt: string; text: string }
  | { type: 'tombstone'; attempt: string }
  | { type: 'retry'; attempt: number; why: string; delayMs: number; status?: number }
  /** One request to the model has ended, whatever it was for and whatever came of it. */
  | ({ type: 'request'; purpose: string; model: string; ms: number; isAnswered: boolean } & Spend)
  /** An answer has entered the conversation. */
  | {
      type: 'answer';
      id: string;
      turn: number;
      model: string;
      content: readonly Anthropic.ContentBlockParam[];
      stopReason: Anthropic.StopReason | null;
      usage: Usage;
    }
  | { type: 'tool_start'; toolUseId: string; summary: string }
  | { type: 'tool_progress'; toolUseId: string; text: string }
  | { type: 'diff'; id: string; toolUseId: string; diff: string }
  /** It has no `id` if the call belonged to an answer that was retracted, or was the user's check. */
  | {
      type: 'tool_end';
      id?: string;
      toolUseId: string;
      tool: string;
      summary: string;
      status: CallStatus;
      output: string;
    }
  /** An iteration of the loop has ended with this transition. `costUsd` is the run's total, with its children's. */
  | ({
      type: 'step';
      id: string;
      turn: number;
      reason: Transition['reason'];
      costUsd: number;
      isEstimate?: true;
      ms: number;
    } & Counters)
  /** What the calls of `turn` came to, in a line. It is written beside the next turn, so it may come at any time after. */
  | { type: 'label'; id: string; turn: number; text: string }
  /** Nothing happens until the user acts, or in the phase `waiting`, until a child ends. */
  | { type: 'waiting'; phase: Extract<Phase, 'idle' | 'waiting' | 'paused' | 'interrupted'> }
  /** The context of the next turn was made ready while the session was idle. */
  | { type: 'prepared'; ms: number }
  | { type: 'message_consumed'; id: string; text: string }
  /** A descendant at any depth has started, or has ended if there is a `reason`. */
  | { type: 'subagent'; id: string; sessionId: string; agentType: string; toolUseId?: string; reason?: string }
  | { type: 'task_ended'; id: string; taskId: string; summary: string; how: string }
  | {
      type: 'compacted';
      id: string;
      layer: CompactionLayer;
      freedTokens: number;
      tokensBefore: number;
      isManual: boolean;
    }
  | { type: 'checked'; id: string; passed: boolean; summary: string }
  | ({ type: 'approval_needed' } & PendingApproval)
  | {
      type: 'permission';
      toolUseId: string;
      summary: string;
      behaviour: 'allow' | 'deny' | 'ask';
      by: Decider;
      why: string;
      rule?: string;
      source?: string;
    }
  | {
      type: 'hook';
      key: string;
      event: string;
      source: string;
      hook: string;
      outcome: string;
      effects: readonly string[];
      message?: string;
    }
  | { type: 'milestone'; name: string }
  | { type: 'notice'; text: string; id?: string };

export interface EventPosition {
  /** In milliseconds since 1970. */
  readonly at: number;
  /** Reading from here gives the events after this one. */
  readonly offset: number;
}

export type LoggedEvent = SessionEvent & EventPosition;
export type EventOf<Type extends SessionEvent['type']> = Extract<SessionEvent, { type: Type }>;

/** How workflow code tells of an event. Temporal calls it a sink: it adds nothing to history, and a replay skips it. */
export type EventSinks = { events: { emit(event: SessionEvent): void } };

/** Has the workers of the host send this workflow's heartbeats now, since only their replies bring a cancellation. */
export type HeartbeatSinks = { heartbeats: { hurry(): void } };
