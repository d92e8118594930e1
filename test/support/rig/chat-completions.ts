// The scripted model's second face: OpenAI's Chat Completions, with its rules and its way of streaming.
import { randomUUID } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type OpenAI from 'openai';
import { promptTokens, type Usage } from '../../../src/core/spend';
import type { Block, Request } from './api-rules';
import { type Asked, type ChatRequest, halves, playBreak, type Step } from './script';

const PARAMETERS = /^(model|messages|stream|stream_options|max_(completion_)?tokens|reasoning_effort|tools)$/;
const FIELDS = /^(role|content|tool_calls|tool_call_id)$/;
const NAME = /^[\w-]{1,64}$/;
const FINISH_REASONS: Record<string, string> = { end_turn: 'stop', max_tokens: 'length', refusal: 'content_filter' };

/** Every reason for which OpenAI would refuse this request with a 400, as far as its rules are known. */
export function* objectionsToChat(request: ChatRequest): Generator<string> {
  const { model, messages, tools } = request;
  for (const key of Object.keys(request)) if (!PARAMETERS.test(key)) yield `Unknown parameter: ${key}`;
  if (model.startsWith('openai/')) yield 'invalid model ID';
  if (model.startsWith('gpt-5') && 'max_tokens' in request) yield 'max_tokens is not supported with this model';
  if (tools && (tools.length === 0 || tools.length > 128)) yield 'tools must have 1 to 128 entries';
  for (const tool of tools ?? []) {
    if (tool.type !== 'function' || !NAME.test(tool.function.name)) yield 'a tool is malformed';
    else if (!tool.function.parameters?.properties) yield 'object schema missing properties';
  }
  if (/"(cache_control|defer_loading)"/.test(JSON.stringify(request))) yield 'a field of the Messages API is unknown';

  let awaited: string[] = [];
  for (const message of messages) {
    for (const key of Object.keys(message)) if (!FIELDS.test(key)) yield `Unknown parameter: messages.${key}`;
    for (const part of Array.isArray(message.content) ? message.content : []) {
      if (part.type !== 'text' && message.role !== 'user') yield `only a user's message may hold a ${part.type}`;
      const url = part.type === 'image_url' ? part.image_url.url : part.type === 'file' && part.file.file_data;
      if (part.type !== 'text' && !/^data:(image\/\w+|application\/pdf);base64,/.test(url || ''))
        yield `a part of the type ${part.type} is malformed`;
    }
    if (message.role === 'tool') {
      if (!awaited.includes(message.tool_call_id)) yield 'a tool message answers no call of the message before';
      awaited = awaited.filter((id) => id !== message.tool_call_id);
      continue;
    }
    if (awaited.length > 0) yield `the calls ${awaited.join()} have no tool messages`;
    const calls = message.role === 'assistant' ? message.tool_calls : undefined;
    if (calls?.length === 0 || (!calls && !message.content?.length)) yield 'a message is empty';
    awaited = calls?.map(({ id }) => id) ?? [];
    if (awaited.some((id) => id.length > 40) || new Set(awaited).size < awaited.length)
      yield "a call's id is not valid";
    if (calls?.some((call) => call.type !== 'function' || !NAME.test(call.function.name))) yield 'a call is malformed';
  }
  if (awaited.length > 0) yield 'the last calls have no tool messages';
}

/** As much of it as scripts look at, so that one script serves both APIs. */
export function asMessagesRequest({ model, messages }: ChatRequest): Request {
  const blocksIn = (message: OpenAI.ChatCompletionMessageParam): Block[] => {
    const text = typeof message.content === 'string' ? message.content : JSON.stringify(message.content);
    if (message.role !== 'tool') return [{ type: 'text', text }];
    return [{ type: 'tool_result', tool_use_id: message.tool_call_id, content: text }];
  };
  return { model, max_tokens: 1, messages: messages.map((message) => ({ role: 'user', content: blocksIn(message) })) };
}

export async function streamChunks(
  response: ServerResponse,
  asked: Asked,
  steps: readonly Step[],
  usage: Usage,
): Promise<void> {
  const send = (data: object): Promise<unknown> =>
    new Promise((sent) => response.write(`data: ${JSON.stringify(data)}\n\n`, sent));
  const add = (delta: object, finish_reason: string | null = null): Promise<unknown> =>
    send({ object: 'chat.completion.chunk', choices: [{ index: 0, delta, finish_reason }], usage: null });

  response.writeHead(200, { 'content-type': 'text/event-stream' });
  await add({ role: 'assistant', content: '' });
  let index = 0;
  let reason: string | undefined;
  for (const step of steps) {
    if (step.kind === 'text') for (const content of halves(step.text)) await add({ content });
    if (step.kind === 'wait') await step.until();
    if (step.kind === 'stop') reason = FINISH_REASONS[step.reason];
    if (step.kind === 'call') {
      const id = step.id ?? `toolu_${asked.round}_${index}_${randomUUID().slice(0, 8)}`;
      await add({ tool_calls: [{ index, id, type: 'function', function: { name: step.name, arguments: '' } }] });
      for (const piece of halves(step.json)) await add({ tool_calls: [{ index, function: { arguments: piece } }] });
      index += 1;
    }
    if (step.kind !== 'break') continue;
    const overloaded = { error: { message: 'The engine is currently overloaded.', type: 'server_error', code: 503 } };
    return playBreak(step.how, response, {
      overload: () => send(overloaded),
      ping: () => response.write(': ping\n\n'),
    });
  }
  await add({}, reason ?? (index > 0 ? 'tool_calls' : 'stop'));
  const counts = {
    prompt_tokens: promptTokens(usage),
    completion_tokens: usage.output_tokens,
    prompt_tokens_details: {
      cached_tokens: usage.cache_read_input_tokens,
      cache_write_tokens: usage.cache_creation_input_tokens,
    },
  };
  if (asked.chat?.stream_options?.include_usage) await send({ choices: [], usage: counts });
  response.end('data: [DONE]\n\n');
}
