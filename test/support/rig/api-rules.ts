import type { IncomingHttpHeaders } from 'node:http';
import type Anthropic from '@anthropic-ai/sdk';
import { plainId } from '../../../src/engines/model/model-ids';
import { digest } from '../../../src/platform/files/digest';

export type Request = Anthropic.MessageCreateParams;
export type Block = Anthropic.ContentBlockParam;

export function blocksOf({ content }: { content: string | Block[] }): Block[] {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content;
}

/** Every reason for which the Messages API would refuse this request with a 400, as far as its rules are known. */
export function objectionsTo(request: Request): string[] {
  return [
    aboutParameters,
    aboutModel,
    aboutContent,
    aboutBlocks,
    aboutPairing,
    aboutBreakpoints,
    aboutThinking,
  ].flatMap((rule) => [...rule(request)]);
}

export function objectionsToHeaders({ thinking }: Request, headers: IncomingHttpHeaders): string[] {
  const showsUpdates = thinking && 'display' in thinking && String(thinking.display) === 'updates';
  return showsUpdates && !headers['anthropic-beta']?.includes('thinking-display-updates')
    ? ['updates need their beta']
    : [];
}

/**
 * A thinking block is signed together with the tools, the system prompt and all the messages before its own. The part
 * after the dot names the thinking before it, since the oldest may be left out but none in between.
 */
export function signatureAt({ tools, system, messages }: Request, index: number): string {
  const earlier = messages.slice(0, index).flatMap(blocksOf);
  const prefix = [undeferred(tools), system, earlier.filter(({ type }) => type !== 'thinking')];
  const [previous = ''] = earlier.findLast((block) => block.type === 'thinking')?.signature.split('.') ?? [];
  return `${digest(withoutBreakpoints(prefix))}.${previous}`;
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
  if (request.tools?.length && !undeferred(request.tools)?.length) yield 'every tool is deferred';
  const names = new Set<string>();
  for (const { name, input_schema, type } of (request.tools ?? []) as Anthropic.Tool[]) {
    if (type?.startsWith('web_search')) continue;
    if (!/^[\w-]{1,128}$/.test(name) || names.has(name)) yield `the tool name ${name} is malformed or repeated`;
    if (['oneOf', 'anyOf', 'allOf'].some((key) => key in input_schema)) yield `the schema of ${name} is a union`;
    if (input_schema.type !== 'object') yield `the schema of ${name} is not that of an object`;
    names.add(name);
  }
}

/** Nothing is known of a gateway's own models. */
function* aboutModel({ model, max_tokens, thinking, tool_choice, output_config }: Request): Generator<string> {
  const [, family, major, minor = 0] = /^claude-([a-z]+)-(\d)(?:-(\d))?$/.exec(plainId(model)) ?? [];
  if (!family) return;
  const [version, effort] = [Number(`${major}.${minor}`), output_config?.effort];
  const isEarly = version <= 4.5;
  const mustThink = family !== 'haiku' && version >= (family === 'fable' ? 5.2 : 5.5);
  const isAboveHigh = effort === 'xhigh' || effort === 'max';
  if (max_tokens > (isEarly ? 64_000 : 128_000)) yield 'max_tokens is over the limit of this model';
  if (effort && (isEarly ? family !== 'opus' || isAboveHigh : version === 4.6 && effort === 'xhigh'))
    yield `this model does not take the effort ${effort}`;
  if (thinking?.type === 'adaptive' && isEarly) yield 'this model has no adaptive thinking';
  if (thinking?.type === 'enabled' && version >= 4.7) yield 'this model takes no budget for thinking';
  if (thinking?.type === 'disabled' && (mustThink || isAboveHigh)) yield 'thinking cannot be turned off here';
  if (mustThink && (tool_choice?.type === 'any' || tool_choice?.type === 'tool')) yield 'a tool cannot be forced';
}

const FIELDS = new Map([
  ['text', ['text', 'citations']],
  ['thinking', ['thinking', 'signature']],
  ['redacted_thinking', ['data']],
  ['tool_use', ['id', 'name', 'input', 'caller', 'toolset_name']],
]);
const IN_ANSWERS =
  /^(text|(redacted_)?thinking|\w*tool_use|\w+_tool_result|container_upload|compaction|fallback|mcp_tool_listing)$/;
const MAX_REQUEST_BYTES = 32_000_000;
const MAX_IMAGE_BYTES = 10 * 1024 * 1024;

function* aboutBlocks({ messages }: Request): Generator<string> {
  for (const message of messages) {
    const blocks = blocksOf(message);
    const isAnswer = message.role === 'assistant';
    for (const block of blocks) {
      const known = ['type', 'cache_control', ...(FIELDS.get(block.type) ?? Object.keys(block))];
      for (const key of Object.keys(block)) if (!known.includes(key)) yield `${block.type}.${key} is not permitted`;
      if (block.type !== 'text' && IN_ANSWERS.test(block.type) !== isAnswer)
        yield `a ${block.type} block cannot be in a message of the ${message.role}`;
      if (block.type === 'text' && block.citations && !isAnswer) yield "a user's text cannot have citations";
      if (block.type === 'tool_use' && !block.name) yield 'a call has no name';
      if (block.type === 'tool_use' && Object.prototype.toString.call(block.input) !== '[object Object]')
        yield "a call's input must be an object";
      if (
        block.type === 'server_tool_use' &&
        !blocks.some((other) => 'tool_use_id' in other && other.tool_use_id === block.id)
      )
        yield "a server tool's call has no result";
      for (const part of block.type === 'tool_result' && Array.isArray(block.content) ? block.content : [block]) {
        if (part.type === 'image' && part.source.type === 'base64' && part.source.data.length > MAX_IMAGE_BYTES)
          yield 'an image is over 10 MB';
        if (part.type === 'document' && part.source.type === 'base64' && !atob(part.source.data).startsWith('%PDF-'))
          yield 'The PDF specified was not valid';
      }
    }
  }
}

function* aboutContent(request: Request): Generator<string> {
  const { messages, system = [] } = request;
  if (messages.at(0)?.role !== 'user' || messages.at(-1)?.role !== 'user')
    yield 'a user message must come first and last';
  if (JSON.stringify(request).length > MAX_REQUEST_BYTES) yield 'the request is over 32 MB';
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
  if (marked.some((part) => 'defer_loading' in part && part.defer_loading))
    yield 'a deferred tool cannot take a cache breakpoint';
  const ttls = marked.map((part) => ('cache_control' in part && part.cache_control?.ttl) || '5m');
  if (ttls.includes('5m') && ttls.indexOf('5m') < ttls.lastIndexOf('1h')) yield 'a 1h breakpoint follows a 5m one';
}

function* aboutThinking(request: Request): Generator<string> {
  for (const [index, message] of request.messages.entries()) {
    for (const block of blocksOf(message)) {
      if (block.type !== 'thinking') continue;
      const expected = signatureAt(request, index);
      const isOldest = expected.endsWith('.');
      if (isOldest ? !block.signature.startsWith(expected) : block.signature !== expected)
        yield 'The block is bound to a different conversation';
    }
  }
}
