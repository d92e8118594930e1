import type Anthropic from '@anthropic-ai/sdk';
import type { ModelRequest } from '../../engines/model/model';
import type { CallResult, Part } from '../state/entries';
import { callsIn, type Conversation, isThinking } from './conversation';
import { GO_ON } from './prompts';
import { outputReserve, tokensIn } from './size';

const ESCALATED_OUTPUT_TOKENS = 64_000;
/** The API allows four breakpoints, and the shared prefix has one. */
const FREE_BREAKPOINTS = 3;

export function turnRequest(conversation: Conversation, isEscalated: boolean): ModelRequest {
  const { system, model, options } = conversation.setup;
  const marked = partsToCache(conversation);
  const own = { type: 'text', text: system.session, ...(marked.size < FREE_BREAKPOINTS && CACHED) } as const;
  return {
    model: model.id,
    max_tokens: outputLimit(conversation, isEscalated),
    tools: toolsOf(conversation),
    system: [{ type: 'text', text: system.shared, ...CACHED }, ...(system.session ? [own] : [])],
    messages: toMessages(conversation.parts, marked),
    // Hidden thinking streams nothing, and would look like a stall.
    ...(model.thinksAdaptively && { thinking: { type: 'adaptive', display: 'summarized' } }),
    ...(options.effort && { output_config: { effort: options.effort } }),
  };
}

/** A question that follows the conversation, and so reads it from the cache. */
export function requestOnPrefix(conversation: Conversation, instruction: string): ModelRequest {
  // The breakpoint stays at the end of the last turn's request: what follows will never be read again.
  const sent = lastSent(conversation).slice(-1);
  const parts = [...conversation.parts, { kind: 'note', turn: conversation.turns, text: instruction } as const];
  return { ...turnRequest(conversation, false), messages: toMessages(parts, new Set(sent)) };
}

/** A deferred tool is no part of the prefix: the API shows it where a result refers to it. Its first definition stays. */
function toolsOf({ setup, parts }: Conversation): Anthropic.Tool[] {
  const byName = new Map(setup.tools.map((tool) => [tool.name, tool]));
  const results = parts.flatMap((part) => (part.kind === 'round' ? part.results : []));
  for (const tool of results.flatMap(({ tools = [] }) => tools)) {
    if (!byName.has(tool.name)) byName.set(tool.name, { ...tool, defer_loading: true });
  }
  return [...byName.values()];
}

export function outputLimit(conversation: Conversation, isEscalated: boolean): number {
  const { setup } = conversation;
  const room = setup.model.contextWindow - tokensIn(conversation);
  const escalated = isEscalated ? Math.min(ESCALATED_OUTPUT_TOKENS, setup.model.maxOutputTokens, room) : 0;
  return Math.max(outputReserve(setup), escalated);
}

/** The parts that made up the last request of this epoch, and so are in the cache. */
export function lastSent({ parts, turns, epochTurns }: Conversation): readonly Part[] {
  const lastAnswer = parts.findLastIndex(({ kind }) => kind === 'round');
  return turns > epochTurns ? parts.slice(0, lastAnswer) : [];
}

/**
 * The cache is written only at a breakpoint, and looks back only 20 blocks from one. So they go at the end of this
 * request, at the end of the last, and after the rounds that are already cleared, which the next microcompact keeps.
 * A first request has one before its workspace is named, up to where other sessions of the project begin alike.
 */
function partsToCache(conversation: Conversation): Set<Part> {
  const { parts, settledAt, turns } = conversation;
  const settled = parts.filter((part) => part.kind === 'round' && settledAt.includes(part.id)).reverse();
  const common =
    turns === 0 ? parts[parts.findIndex((part) => 'topic' in part && part.topic === 'workspace') - 1] : undefined;
  const wanted = [parts.at(-1), lastSent(conversation).at(-1), ...settled, common].filter((part) => part !== undefined);
  return new Set(wanted.slice(0, FREE_BREAKPOINTS));
}

export const CACHED = { cache_control: { type: 'ephemeral' } } as const;

export interface ApiMessage {
  role: 'user' | 'assistant';
  content: Anthropic.ContentBlockParam[];
}

/**
 * The one step from parts to a request's messages, valid whatever the parts are: the roles alternate, the user comes
 * first and last, nothing is blank, and each call is answered once, at the start of the next message. The transcript
 * has already made all text well-formed. Each of `marked` ends in a cache breakpoint.
 */
function toMessages(parts: readonly Part[], marked: ReadonlySet<Part> = new Set()): ApiMessage[] {
  const messages: ApiMessage[] = [];
  const add = (role: ApiMessage['role'], content: readonly Anthropic.ContentBlockParam[]): void => {
    const blocks = content.filter((block) => block.type !== 'text' || block.text.trim() !== '');
    if (blocks.every(isThinking)) return;
    if (role === 'assistant' && messages.at(-1)?.role !== 'user') add('user', [{ type: 'text', text: GO_ON }]);
    const last = messages.at(-1);
    if (last?.role === role) last.content.push(...blocks);
    else messages.push({ role, content: blocks });
  };

  for (const part of parts) {
    if (part.kind === 'round') {
      add('assistant', part.content);
      const results = callsIn(part.content).map(({ id }) => resultBlock(id, part.results));
      add('user', results);
    } else {
      add('user', [{ type: 'text', text: part.kind === 'user' ? part.text : `<longhaul>\n${part.text}\n</longhaul>` }]);
    }
    const last = messages.at(-1);
    if (marked.has(part) && last?.role === 'user') last.content.push(...last.content.splice(-1).map(withBreakpoint));
  }
  if (messages.at(-1)?.role !== 'user') add('user', [{ type: 'text', text: GO_ON }]);
  return messages;
}

function withBreakpoint(block: Anthropic.ContentBlockParam): Anthropic.ContentBlockParam {
  return { ...block, ...CACHED };
}

function resultBlock(id: string, results: readonly CallResult[]): Anthropic.ToolResultBlockParam {
  const result = results.find(({ toolUseId }) => toolUseId === id);
  const text = result?.text.trim() ? result.text : '(no output)';
  const { image, tools } = result ?? {};
  const references = tools?.map(({ name }) => ({ type: 'tool_reference', tool_name: name }) as const);
  const withImage = image && [{ type: 'text', text } as const, { type: 'image', source: image } as const];
  const content = references ?? withImage ?? text;
  return { type: 'tool_result', tool_use_id: id, content, ...(result?.status !== 'ok' && { is_error: true }) };
}
