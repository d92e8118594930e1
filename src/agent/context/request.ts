import type Anthropic from '@anthropic-ai/sdk';
import type { ModelRequest } from '../../engines/model/model';
import { effortFor } from '../../engines/model/profiles';
import type { CallResult, Part } from '../state/entries';
import { callsIn, type Conversation, isThinking } from './conversation';
import { mediaBlocks } from './media';
import { type CacheTtl, commonEnd, isBatchItem, lastSent, ttlOf } from './prompt-cache';
import { GO_ON } from './prompts';
import { outputReserve, tokensIn } from './size';

/** Enough for nearly any answer. One that runs away is still stopped at half of what current models can write. */
const FIRST_OUTPUT_TOKENS = 64_000;
/** The API allows four breakpoints, and the shared prompt has one. */
const FREE_BREAKPOINTS = 3;

/** In the messages. It follows its part, or with `isAtAnswer` comes between a round's answer and its results. */
interface CacheBreakpoint {
  readonly part: Part;
  readonly ttl: CacheTtl;
  readonly isAtAnswer?: boolean;
}

export function turnRequest(conversation: Conversation, isEscalated: boolean): ModelRequest {
  const { setup, parts } = conversation;
  const ttl = ttlOf(conversation);
  // The next item may start long after this one did, and only an item's first request reads the common part.
  const common = isBatchItem(setup) ? commonEnd(conversation) : undefined;
  const breakpoints = partsToCache(conversation).map((part) => ({ part, ttl: part === common ? '1h' : ttl }) as const);
  return requestOf(conversation, parts, breakpoints, outputLimit(conversation, isEscalated));
}

/** A question that follows the conversation, and so reads it from the cache. It will itself never be read again. */
export function requestOnPrefix(conversation: Conversation, instruction: string): ModelRequest {
  const parts = [...conversation.parts, { kind: 'note', turn: conversation.turns, text: instruction } as const];
  return requestOf(conversation, parts, aroundLastAnswer(conversation, '5m'), outputLimit(conversation, false));
}

/**
 * Reads the last request from the cache, and writes its answer for an hour. An entry stands for all that comes before
 * it, so the next turn finds the whole context, and only the answer was paid for at the one-hour price.
 */
export function refreshRequest(conversation: Conversation): ModelRequest {
  const parts = conversation.parts.slice(0, lastSent(conversation).length + 1);
  return requestOf(conversation, parts, aroundLastAnswer(conversation, '1h'), 1);
}

/** Where the last turn's entry ends, and where that of a refresh does. */
function aroundLastAnswer(conversation: Conversation, ttl: CacheTtl): CacheBreakpoint[] {
  const sent = lastSent(conversation);
  const [end, round] = [sent.at(-1), conversation.parts[sent.length]];
  return end && round
    ? [
        { part: end, ttl },
        { part: round, ttl, isAtAnswer: true },
      ]
    : [];
}

/** Whatever follows a conversation has the same tools, thinking and effort, or it would miss the cache. */
function requestOf(
  conversation: Conversation,
  parts: readonly Part[],
  breakpoints: readonly CacheBreakpoint[],
  max_tokens: number,
): ModelRequest {
  const { system, model, options } = conversation.setup;
  // No five-minute breakpoint may come before a one-hour one.
  const cached = cachedFor(breakpoints.some(({ ttl }) => ttl === '1h') ? '1h' : '5m');
  const own = { type: 'text', text: system.session, ...(breakpoints.length < FREE_BREAKPOINTS && cached) } as const;
  const effort = effortFor(
    model,
    conversation.toolState.skills.findLast((skill) => skill.effort)?.effort ?? options.effort,
  );
  return {
    model: model.id,
    max_tokens,
    tools: toolsOf(conversation),
    system: [{ type: 'text', text: system.shared, ...cached }, ...(system.session ? [own] : [])],
    messages: toMessages(parts, breakpoints),
    // Notes between calls come as thinking, and hidden thinking streams nothing, which would look like a stall.
    ...(model.thinksAdaptively && { thinking: { type: 'adaptive', display: 'summarized' } }),
    ...(effort && { output_config: { effort } }),
  };
}

/** A deferred tool is no part of the prefix: the API shows it where a result refers to it. Its first definition stays. */
function toolsOf({ setup, parts }: Conversation): Anthropic.Tool[] {
  const byName = new Map(setup.tools.map((tool) => [tool.name, tool]));
  const results = parts.flatMap((part) => (part.kind === 'round' ? part.results : []));
  for (const tool of results.flatMap(({ tools = [] }) => tools)) {
    if (!byName.has(tool.name)) byName.set(tool.name, { ...tool, defer_loading: true });
  }
  // The API otherwise holds back each parameter until it is whole, and a large one would look like a stall. The stored
  // profile decides, since thinking is signed together with the tools that its session began with.
  const eager = setup.model.eagerInputStreaming && { eager_input_streaming: true };
  return [...byName.values()].map((tool) => ({ ...tool, ...eager }));
}

/** `max_tokens` reserves nothing, so only the model's own limits bound it. */
export function outputLimit(conversation: Conversation, isEscalated: boolean): number {
  const { setup } = conversation;
  const { contextWindow, maxOutputTokens, mayOverrun } = setup.model;
  const room = contextWindow - tokensIn(conversation);
  // The prompt's size is partly an estimate, and other servers refuse a request that could outgrow their window.
  const first = Math.min(FIRST_OUTPUT_TOKENS, mayOverrun ? room : Math.floor(room / 2));
  return Math.max(outputReserve(setup), Math.min(isEscalated ? room : first, maxOutputTokens));
}

/**
 * The cache is written only at a breakpoint, and looks back only 20 blocks from one. So they go at the end of this
 * request, at the end of the last, and after the rounds that are already cleared, which the next microcompact keeps.
 * A first request has one up to where other sessions of the project begin alike.
 */
function partsToCache(conversation: Conversation): Part[] {
  const ends = [conversation.parts.at(-1), lastSent(conversation).at(-1)];
  const wanted = [...ends, ...settledIn(conversation), commonEnd(conversation)];
  return wanted.filter((part) => part !== undefined).slice(0, FREE_BREAKPOINTS);
}

/** The newest first. */
function settledIn({ parts, settledAt }: Conversation): Part[] {
  return parts.filter((part) => part.kind === 'round' && settledAt.includes(part.id)).reverse();
}

function cachedFor(ttl: CacheTtl): { cache_control: Anthropic.CacheControlEphemeral } {
  return { cache_control: { type: 'ephemeral', ...(ttl === '1h' && { ttl }) } };
}

export interface ApiMessage {
  role: 'user' | 'assistant';
  content: Anthropic.ContentBlockParam[];
}

/**
 * The one step from parts to a request's messages, valid whatever the parts are: the roles alternate, the user comes
 * first and last, nothing is blank, and each call is answered once, at the start of the next message. The transcript
 * has already made all text well-formed.
 */
function toMessages(parts: readonly Part[], breakpoints: readonly CacheBreakpoint[]): ApiMessage[] {
  const messages: ApiMessage[] = [];
  const add = (role: ApiMessage['role'], content: readonly Anthropic.ContentBlockParam[]): void => {
    const blocks = content.filter((block) => block.type !== 'text' || block.text.trim() !== '');
    if (blocks.every(isThinking)) return;
    if (role === 'assistant' && messages.at(-1)?.role !== 'user') add('user', [{ type: 'text', text: GO_ON }]);
    const last = messages.at(-1);
    if (last?.role === role) last.content.push(...blocks);
    else messages.push({ role, content: blocks });
  };
  const mark = (role: ApiMessage['role'], part: Part): void => {
    const { ttl } =
      breakpoints.find((one) => one.part === part && Boolean(one.isAtAnswer) === (role === 'assistant')) ?? {};
    const last = messages.at(-1);
    if (!ttl || last?.role !== role) return;
    const index = last.content.findLastIndex((block) => !isThinking(block));
    last.content = last.content.map((block, at) => (at === index ? { ...block, ...cachedFor(ttl) } : block));
  };

  for (const part of parts) {
    if (part.kind === 'round') {
      add('assistant', part.content);
      mark('assistant', part);
      const results = callsIn(part.content).map(({ id }) => resultBlock(id, part.results));
      add('user', results);
    } else {
      const text = part.kind === 'user' ? part.text : `<longhaul>\n${part.text}\n</longhaul>`;
      add('user', [{ type: 'text', text }, ...mediaBlocks(part)]);
    }
    mark('user', part);
  }
  if (messages.at(-1)?.role !== 'user') add('user', [{ type: 'text', text: GO_ON }]);
  return messages;
}

function resultBlock(id: string, results: readonly CallResult[]): Anthropic.ToolResultBlockParam {
  const result = results.find(({ toolUseId }) => toolUseId === id);
  const text = result?.text.trim() ? result.text : '(no output)';
  const references = result?.tools?.map(({ name }) => ({ type: 'tool_reference', tool_name: name }) as const);
  const media = result ? mediaBlocks(result) : [];
  const content = references ?? (media.length > 0 ? [{ type: 'text', text } as const, ...media] : text);
  return { type: 'tool_result', tool_use_id: id, content, ...(result?.status !== 'ok' && { is_error: true }) };
}
