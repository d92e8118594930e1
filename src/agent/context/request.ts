import type Anthropic from '@anthropic-ai/sdk';
import type { ModelRequest } from '../../engines/model/anthropic';
import type { Part } from '../state/entries';
import type { Conversation } from './conversation';
import { CACHED, toMessages } from './messages';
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
