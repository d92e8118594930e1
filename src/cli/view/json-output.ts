// `--output-format json` and `stream-json`, in the shapes that scripts written for Claude Code expect.
import { randomUUID } from 'node:crypto';
import type { EventOf, LoggedEvent } from '../../core/events';
import type { SessionResult } from '../../core/session-api';
import { addSpend, NO_SPEND, type Spend } from '../../core/spend';
import type { TerminalReason } from '../../core/state';

const SUBTYPES: Partial<Record<TerminalReason, string>> = {
  completed: 'success',
  max_turns: 'error_max_turns',
  max_budget: 'error_max_budget_usd',
};

type ResultFields = Omit<SessionResult, 'reason' | 'transitions'> & { reason: TerminalReason | null };

export class JsonRenderer {
  private readonly byModel = new Map<string, Spend>();
  private startedAt: number | undefined;
  private lastAt = 0;
  private apiMs = 0;
  private stopReason: string | null = null;

  constructor(private readonly sessionId: string | null) {}

  /** The line that an event makes in `stream-json`, if any. `parent` is the call that started the subagent. */
  take(event: LoggedEvent, parent: string | null = null): object | undefined {
    if (event.type === 'request') this.count(event);
    if (parent === null) {
      if (event.type === 'started') this.begin(event.at);
      if (event.type === 'answer') this.stopReason = event.stopReason;
      this.lastAt = event.at;
    }
    const message = messageOf(event);
    const line = message ? { type: message.role, message, parent_tool_use_id: parent } : !parent && systemLineOf(event);
    return line ? this.stamped(line) : undefined;
  }

  result(ending: ResultFields): object {
    const { reason, result, usage } = ending;
    const isError = reason !== 'completed';
    return this.stamped({
      type: 'result',
      subtype: (reason && SUBTYPES[reason]) ?? 'error_during_execution',
      is_error: isError,
      result,
      errors: isError ? [result] : undefined,
      structured_output: ending.structuredOutput,
      unanswered_messages: ending.unansweredMessages,
      duration_ms: this.lastAt - (this.startedAt ?? this.lastAt),
      duration_api_ms: this.apiMs,
      num_turns: ending.turns,
      stop_reason: this.stopReason,
      total_cost_usd: ending.costUsd,
      cost_is_estimate: ending.isEstimate,
      usage,
      modelUsage: Object.fromEntries([...this.byModel].map(([model, spend]) => [model, modelUsageOf(spend)])),
      permission_denials: ending.permissionDenials,
      terminal_reason: reason,
    });
  }

  /** The result line for an error that left no session to report on. */
  static error(message: string): object {
    return new JsonRenderer(null).result({
      ...NO_SPEND,
      reason: null,
      result: message,
      turns: 0,
      permissionDenials: [],
    });
  }

  /** The log of a resumed session holds several runs, and the result is the last one's. */
  private begin(at: number): void {
    this.startedAt = at;
    this.apiMs = 0;
    this.byModel.clear();
  }

  private count({ model, ms, usage, costUsd }: EventOf<'request'>): void {
    this.apiMs += ms;
    this.byModel.set(model, addSpend(this.byModel.get(model) ?? NO_SPEND, { usage, costUsd }));
  }

  private stamped(line: object): object {
    return { ...line, session_id: this.sessionId, uuid: randomUUID() };
  }
}

function messageOf(event: LoggedEvent): ({ role: 'assistant' | 'user' } & Record<string, unknown>) | undefined {
  if (event.type === 'answer') {
    const { id, model, content, stopReason, usage } = event;
    return {
      id,
      type: 'message',
      role: 'assistant',
      model,
      content,
      stop_reason: stopReason,
      stop_sequence: null,
      usage,
    };
  }
  if (event.type === 'tool_end' && event.id) {
    const { toolUseId, output, status } = event;
    return {
      role: 'user',
      content: [{ type: 'tool_result', tool_use_id: toolUseId, content: output, is_error: status !== 'ok' }],
    };
  }
  return event.type === 'message_consumed'
    ? { role: 'user', content: [{ type: 'text', text: event.text }] }
    : undefined;
}

function systemLineOf(event: LoggedEvent): object | undefined {
  switch (event.type) {
    case 'started': {
      const { cwd, model, tools, mcpServers, permissionMode, skills } = event;
      // Servers connect in the background, and the session does not wait for them.
      const mcp_servers = mcpServers.map((name) => ({ name, status: 'pending' }));
      const facts = { cwd, model, tools, mcp_servers, permissionMode, slash_commands: skills, skills };
      return { type: 'system', subtype: 'init', ...facts };
    }
    case 'retry': {
      // Retries are bounded by time, not by a count.
      const { attempt, delayMs, why, status = null } = event;
      const facts = { attempt, max_retries: null, retry_delay_ms: delayMs, error_status: status, error: why };
      return { type: 'system', subtype: 'api_retry', ...facts };
    }
    case 'compacted': {
      const compact_metadata = { trigger: event.isManual ? 'manual' : 'auto', pre_tokens: event.tokensBefore };
      return { type: 'system', subtype: 'compact_boundary', compact_metadata };
    }
    default:
      return undefined;
  }
}

function modelUsageOf({ usage, costUsd }: Spend): object {
  return {
    inputTokens: usage.input_tokens,
    outputTokens: usage.output_tokens,
    cacheReadInputTokens: usage.cache_read_input_tokens,
    cacheCreationInputTokens: usage.cache_creation_input_tokens,
    costUSD: costUsd,
  };
}
