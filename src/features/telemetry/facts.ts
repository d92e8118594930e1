// What is told of each event. An event or a field that is not named here stays on the machine.
import type { SessionEvent } from '../../core/events';
import { promptTokens } from '../../core/spend';
import { AGENT_TYPES } from '../../engines/extensions/agent-types';
import type { Secrets } from '../../platform/secrets/redaction';
import { type Attributes, idOf, type Label, label, type Labels, modelLabel, oneOf, safeJson, safeText } from './labels';

export interface Facts {
  /** For metrics too. */
  readonly labels?: Labels;
  readonly details?: Attributes;
}

const PURPOSES = new Set(['turn', 'summary', 'judge', 'classify', 'memory', 'dream', 'cache']);
const STOP_REASONS = new Set(['end_turn', 'tool_use', 'max_tokens', 'stop_sequence', 'pause_turn', 'refusal']);

export function factsOf(event: SessionEvent, tools: ReadonlySet<string>): Facts | undefined {
  switch (event.type) {
    case 'started':
      return {
        labels: {
          'gen_ai.request.model': modelLabel(event.model),
          'gen_ai.agent.name': agentLabel(event.agentType),
          'longhaul.permission_mode': label(event.permissionMode),
        },
      };
    case 'request':
      return {
        labels: {
          'gen_ai.operation.name': label('chat'),
          'gen_ai.provider.name': label('anthropic'),
          'gen_ai.request.model': modelLabel(event.model),
          'longhaul.purpose': oneOf(PURPOSES, event.purpose),
          'error.type': event.isAnswered ? undefined : label('unanswered'),
        },
        details: {
          'gen_ai.usage.input_tokens': promptTokens(event.usage),
          'gen_ai.usage.output_tokens': event.usage.output_tokens,
          'gen_ai.usage.cache_read.input_tokens': event.usage.cache_read_input_tokens,
          'gen_ai.usage.cache_creation.input_tokens': event.usage.cache_creation_input_tokens,
          'longhaul.cost_usd': event.costUsd,
        },
      };
    case 'retry':
      return {
        details: {
          'longhaul.attempt': event.attempt,
          'longhaul.delay_ms': event.delayMs,
          'http.response.status_code': event.status,
        },
      };
    case 'answer':
      return {
        labels: { 'longhaul.stop_reason': oneOf(STOP_REASONS, event.stopReason ?? '') },
        details: { 'longhaul.turn': event.turn },
      };
    case 'tool_end':
      return {
        labels: {
          'gen_ai.operation.name': label('execute_tool'),
          'gen_ai.tool.name': toolLabel(event.tool, tools),
          'error.type': event.status === 'ok' ? undefined : label(event.status),
        },
        details: { 'gen_ai.tool.call.id': idOf(event.toolUseId) },
      };
    case 'permission':
      return {
        labels: { 'longhaul.decision': label(event.behaviour), 'longhaul.decider': label(event.by) },
        details: { 'gen_ai.tool.call.id': idOf(event.toolUseId) },
      };
    case 'step':
      return {
        labels: { 'longhaul.transition': label(event.reason) },
        details: {
          'longhaul.turn': event.turn,
          'longhaul.total_cost_usd': event.costUsd,
          'longhaul.tool_calls': event.toolCalls,
          'longhaul.failed_calls': event.failedCalls,
          'longhaul.interruptions': event.interruptions,
          'longhaul.continue_prompts': event.continuePrompts,
        },
      };
    case 'compacted':
      return {
        labels: { 'longhaul.layer': label(event.layer) },
        details: { 'longhaul.tokens_before': event.tokensBefore, 'longhaul.freed_tokens': event.freedTokens },
      };
    case 'checked':
      return { labels: { 'longhaul.passed': event.passed } };
    case 'waiting':
      return { labels: { 'longhaul.phase': label(event.phase) } };
    case 'batch_ended':
      return {
        labels: { 'error.type': event.isSuccess ? undefined : label('unfinished') },
        details: { 'longhaul.total_cost_usd': event.costUsd },
      };
    case 'batch_started':
    case 'message_consumed':
      return {};
    default:
      return undefined;
  }
}

export function contentOf(event: SessionEvent, secrets: Secrets): Attributes | undefined {
  switch (event.type) {
    case 'started':
      return { 'longhaul.prompt': event.prompt === undefined ? undefined : safeText(event.prompt, secrets) };
    case 'message_consumed':
      return { 'longhaul.prompt': safeText(event.text, secrets) };
    case 'answer': {
      const shown = event.content.filter(({ type }) => type === 'text' || type === 'tool_use');
      return { 'longhaul.answer': safeJson(shown, secrets) };
    }
    case 'tool_end':
      // The summary is left out: it was cut short, perhaps in the middle of a secret.
      return {
        'longhaul.tool': safeText(event.tool, secrets),
        'gen_ai.tool.call.result': safeText(event.output, secrets),
      };
    default:
      return undefined;
  }
}

export function agentLabel(type: string | undefined): Label | undefined {
  return type === undefined ? undefined : oneOf(AGENT_TYPES, type, label('custom'));
}

export function toolLabel(name: string, builtIn: ReadonlySet<string>): Label {
  if (name === 'Verify') return label(name);
  return oneOf(builtIn, name, label(name.startsWith('mcp__') ? 'mcp' : 'custom'));
}
