import type Anthropic from '@anthropic-ai/sdk';
import { digest } from '../../../src/platform/files/digest';

export type Request = Anthropic.MessageCreateParams;
export type Block = Anthropic.ContentBlockParam;

export function blocksOf({ content }: { content: string | Block[] }): Block[] {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content;
}

/** Every reason for which the Messages API would refuse this request with a 400, as far as its rules are known. */
export function objectionsTo(request: Request): string[] {
  return [aboutParameters, aboutContent, aboutPairing, aboutBreakpoints, aboutThinking].flatMap((rule) => [
    ...rule(request),
  ]);
}

/** A thinking block is signed together with the tools, the system prompt and all the messages before its own. */
export function signatureAt({ tools, system, messages }: Request, index: number): string {
  const earlier = messages
    .slice(0, index)
    .flatMap((message) => blocksOf(message).filter(({ type }) => type !== 'thinking'));
  return digest(withoutBreakpoints([undeferred(tools), system, earlier]));
}

/** A deferred tool is shown where a result refers to it, and so is no part of the prefix. */
export function undeferred(tools: Request['tools'] = []): Request['tools'] {
  return tools.filter((tool) => !('defer_loading' in tool && tool.defer_loading));
}

export function withoutBreakpoints(value: unknown): string {
  return JSON.stringify(value, (key, inner: unknown) => (key === 'cache_control' ? undefined : inner));
}

function* aboutParameters(request: Request): Generator<string> {
  if (!request.model) yield 'model is missing';
  if (!Number.isInteger(request.max_tokens) || request.max_tokens < 1) yield 'max_tokens must be a positive integer';
  for (const name of ['temperature', 'top_p', 'top_k']) if (name in request) yield `${name} is no longer taken`;
  if (request.thinking?.type === 'adaptive' && request.model.includes('-4-5'))
    yield 'this model has no adaptive thinking';
  const names = new Set<string>();
  for (const { name, input_schema } of (request.tools ?? []) as Anthropic.Tool[]) {
    if (!/^[\w-]{1,128}$/.test(name) || names.has(name)) yield `the tool name ${name} is malformed or repeated`;
    if (['oneOf', 'anyOf', 'allOf'].some((key) => key in input_schema)) yield `the schema of ${name} is a union`;
    names.add(name);
  }
}

function* aboutContent(request: Request): Generator<string> {
  const { messages, system = [] } = request;
  if (messages.at(0)?.role !== 'user' || messages.at(-1)?.role !== 'user')
    yield 'a user message must come first and last';
  if (messages.some((message) => blocksOf(message).length === 0)) yield 'a message is empty';
  for (const block of [{ content: system }, ...messages].flatMap(blocksOf)) {
    const inner = block.type === 'tool_result' && Array.isArray(block.content) ? block.content : [];
    if ([block, ...inner].some((part) => part.type === 'text' && part.text.trim() === ''))
      yield 'a text block is blank';
    for (const part of inner) {
      if (part.type !== 'tool_reference') continue;
      if (!request.tools?.some((tool) => 'name' in tool && tool.name === part.tool_name))
        yield `the tool reference ${part.tool_name} has no definition`;
    }
    if (block.type === 'tool_result' && block.is_error && !block.content?.length) yield 'an error result is empty';
    if (block.type === 'tool_use' && !/^[\w-]+$/.test(block.id)) yield `the id ${block.id} is malformed`;
  }
  // JSON.stringify escapes a surrogate only when it stands alone.
  if (/(?<!\\)(\\\\)*\\ud[89a-f]/.test(JSON.stringify(request))) yield 'no low surrogate in string';
}

function* aboutPairing({ messages }: Request): Generator<string> {
  const used = new Set<string>();
  let awaited: string[] = [];
  for (const message of messages) {
    const blocks = blocksOf(message);
    const answered = blocks.flatMap((block, index) =>
      block.type === 'tool_result' ? { id: block.tool_use_id, index } : [],
    );
    if (answered.some(({ index }, position) => index !== position)) yield 'results must come before any other block';
    if (
      answered
        .map(({ id }) => id)
        .toSorted()
        .join() !== awaited.toSorted().join()
    ) {
      yield `the calls [${awaited.join()}] must be answered, exactly, by the next message`;
    }
    awaited = blocks.flatMap((block) => (block.type === 'tool_use' ? block.id : []));
    for (const id of awaited) {
      if (used.has(id)) yield `the id ${id} is used twice`;
      used.add(id);
    }
  }
}

function* aboutBreakpoints({ tools = [], system = [], messages }: Request): Generator<string> {
  const marked = [...tools, ...[{ content: system }, ...messages].flatMap(blocksOf)].filter(
    (part) => 'cache_control' in part,
  );
  if (marked.length > 4) yield 'there are more than four cache breakpoints';
  if (marked.some(({ type }) => type?.includes('thinking'))) yield 'thinking cannot take a cache breakpoint';
}

function* aboutThinking(request: Request): Generator<string> {
  for (const [index, message] of request.messages.entries()) {
    for (const block of blocksOf(message)) {
      if (block.type === 'thinking' && block.signature !== signatureAt(request, index)) {
        yield 'The block is bound to a different conversation';
      }
    }
  }
}
