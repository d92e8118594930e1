import { createHash } from 'node:crypto';
import type { EventOf, SessionEvent } from '../../core/events';
import type { TerminalReason } from '../../core/state';
import { agentLabel, toolLabel } from './facts';
import { type Attributes, type Label, label, modelLabel, phrase } from './labels';

export interface TraceSpan {
  readonly name: Label;
  readonly id: string;
  readonly parentId?: string;
  readonly start: number;
  /** Besides those of the event that ends it. */
  readonly attributes?: Attributes;
}

/** Where an event is in its trace. */
export interface TracePosition {
  readonly traceId: string;
  readonly spanId: string;
  /** The spans that it ends, innermost first. */
  readonly ends: readonly TraceSpan[];
}

const IS_FAILURE: Record<TerminalReason, boolean> = {
  completed: false,
  cancelled: false,
  stop_hook_prevented: false,
  max_turns: true,
  max_budget: true,
  deadline: true,
  prompt_too_long: true,
  max_output_tokens: true,
  verification_failed: true,
  stuck: true,
  refusal: true,
  model_error: true,
};

/**
 * The spans of one session, as a function of its events. Every id is a hash of ids that Temporal or the store keeps,
 * so any worker finds the same ones, and a child names its parent with nothing passed along.
 */
export class SpanTree {
  private traceId: string;
  private runId: string;
  /** Undefined for a log that no session or batch has begun, such as a dream's. */
  private root: TraceSpan | undefined;
  /** The one under way. Undefined once the session has ended. */
  private turn: { readonly id: string; firstEventAt?: number } | undefined;
  private readonly callStarts = new Map<string, number>();
  private requests = 0;

  constructor(
    logId: string,
    private readonly tools: ReadonlySet<string>,
  ) {
    this.runId = logId;
    this.traceId = traceIdOf(logId);
  }

  take(event: SessionEvent, at: number): TracePosition {
    this.startSpans(event, at);
    const ends = this.endSpans(event, at);
    return { traceId: this.traceId, spanId: ends[0]?.id ?? this.current ?? spanIdOf(this.runId), ends };
  }

  private get current(): string | undefined {
    return this.turn?.id ?? this.root?.id;
  }

  private startSpans(event: SessionEvent, start: number): void {
    if (event.type === 'started') {
      this.begin(event.id, event.rootRunId, sessionSpan(event, start));
      this.turn = { id: spanIdOf(event.id, 'first turn') };
    } else if (event.type === 'batch_started') {
      this.begin(event.id, event.id, { name: label('batch'), id: spanIdOf(event.id), start });
    } else if (event.type === 'message_consumed' && this.root && !this.turn) {
      // It came while the session closed. The span that has been exported cannot be made longer.
      this.root = { ...this.root, id: spanIdOf(event.id, 'reopened'), parentId: this.root.id, start };
      this.turn = { id: spanIdOf(event.id, 'first turn') };
    } else if (event.type === 'tool_start' && !this.callStarts.has(event.toolUseId)) {
      // After a crash it is announced again, and has been running all along.
      this.callStarts.set(event.toolUseId, start);
    }
  }

  private endSpans(event: SessionEvent, at: number): TraceSpan[] {
    switch (event.type) {
      case 'batch_ended':
        return this.root ? [this.root] : [];
      case 'request': {
        const id = spanIdOf(this.runId, 'request', (this.requests += 1));
        return [this.child(phrase(label('chat'), modelLabel(event.model)), id, at - event.ms)];
      }
      case 'tool_end': {
        const { id, toolUseId, tool } = event;
        const start = this.callStarts.get(toolUseId) ?? at;
        this.callStarts.delete(toolUseId);
        const spanId = id ? spanIdOf(this.runId, toolUseId) : spanIdOf(this.runId, toolUseId, at);
        return [this.child(phrase(label('execute_tool'), toolLabel(tool, this.tools)), spanId, start)];
      }
      case 'step':
        return this.endTurn(event, at);
      default:
        return [];
    }
  }

  private begin(runId: string, rootRunId: string, root: TraceSpan): void {
    this.runId = runId;
    this.traceId = traceIdOf(rootRunId);
    this.root = root;
    this.callStarts.clear();
  }

  private child(name: Label, id: string, start: number): TraceSpan {
    if (this.turn) this.turn.firstEventAt = Math.min(this.turn.firstEventAt ?? start, start);
    return { name, id, parentId: this.current, start };
  }

  private endTurn({ id, reason, ms }: EventOf<'step'>, at: number): TraceSpan[] {
    const { root, turn = { id: spanIdOf(id) } } = this;
    // `ms` is by the workflow's clock, which stands still during a workflow task.
    const start = Math.max(root?.start ?? 0, Math.min(at - ms, turn.firstEventAt ?? at));
    const ended = { name: label('turn'), id: turn.id, parentId: root?.id, start };
    const isOver = Object.hasOwn(IS_FAILURE, reason);
    const wasOver = !this.turn;
    this.turn = isOver ? undefined : { id: spanIdOf(id, 'next turn') };
    if (!root || !isOver || wasOver) return [ended];
    const failure = IS_FAILURE[reason as TerminalReason] ? label(reason) : undefined;
    return [ended, { ...root, attributes: { ...root.attributes, 'error.type': failure } }];
  }
}

function sessionSpan(started: EventOf<'started'>, start: number): TraceSpan {
  const agent = agentLabel(started.agentType);
  return {
    name: phrase(label('invoke_agent'), agent),
    id: spanIdOf(started.id),
    parentId: parentOf(started),
    start,
    attributes: {
      'gen_ai.operation.name': label('invoke_agent'),
      'gen_ai.provider.name': label('anthropic'),
      'gen_ai.request.model': modelLabel(started.model),
      'gen_ai.agent.name': agent,
    },
  };
}

/** The call that started the session, or the session whose command did, or else the user's batch. */
function parentOf({ id, rootRunId, caller }: EventOf<'started'>): string | undefined {
  if (caller) return caller.toolUseId ? spanIdOf(caller.runId, caller.toolUseId) : spanIdOf(caller.runId);
  return rootRunId === id ? undefined : spanIdOf(rootRunId);
}

function traceIdOf(rootRunId: string): string {
  return hashOf(['trace', rootRunId]).slice(0, 32);
}

function spanIdOf(...parts: (string | number)[]): string {
  return hashOf(parts).slice(0, 16);
}

function hashOf(parts: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex');
}
