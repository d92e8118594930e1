// A request of the Messages API, in the terms of Chat Completions.
import type Anthropic from '@anthropic-ai/sdk';
import type OpenAI from 'openai';
import { digest } from '../../platform/files/digest';
import { REASONING_FIELDS } from './blocks';
import type { ModelRequest } from './model';

const MAX_ID_CHARS = 40;
const MAX_NAME_CHARS = 64;
const DIGEST_CHARS = 8;

/** How one server departs from the others. */
export interface ChatDialect {
  readonly limitField?: 'max_tokens' | 'max_completion_tokens';
  /** It takes tools only with reasoning turned off. */
  readonly toolsNeedNoEffort?: true;
  readonly lacksStreamOptions?: true;
}

type ChatMessage = OpenAI.ChatCompletionMessageParam;
type MessageBlock =
  | Anthropic.ContentBlockParam
  | Exclude<Anthropic.ToolResultBlockParam['content'], string | undefined>[number];

export function chatRequestOf(request: ModelRequest, dialect: ChatDialect): OpenAI.ChatCompletionCreateParamsStreaming {
  const { model, max_tokens, system, messages, output_config } = request;
  const tools = clientTools(request).map(functionOf);
  const instructions = textOf(blocksIn(system), '\n\n');
  const reasoning_effort = dialect.toolsNeedNoEffort && tools.length > 0 ? 'none' : output_config?.effort;
  return {
    model,
    stream: true,
    ...(!dialect.lacksStreamOptions && { stream_options: { include_usage: true } }),
    [dialect.limitField ?? 'max_tokens']: max_tokens,
    ...(reasoning_effort && { reasoning_effort }),
    ...(tools.length > 0 && { tools }),
    messages: [
      ...(instructions ? [{ role: 'system', content: instructions } as const] : []),
      ...messages.flatMap(({ role, content }) => (role === 'assistant' ? fromAssistant : fromUser)(blocksIn(content))),
    ],
  };
}

/** The tools' own names, by those that are sent. */
export function toolNamesIn(request: ModelRequest): Map<string, string> {
  return new Map(clientTools(request).map(({ name }) => [within(MAX_NAME_CHARS, name), name]));
}

function clientTools({ tools = [] }: ModelRequest): Anthropic.Tool[] {
  return tools.filter((tool) => 'input_schema' in tool);
}

function functionOf({ name, description, input_schema }: Anthropic.Tool): OpenAI.ChatCompletionFunctionTool {
  // OpenAI refuses an array without `items`, and a tool without `properties`.
  const withItems = (_: string, value: unknown): unknown =>
    [Reflect.get(Object(value), 'type')].flat().includes('array') ? { items: {}, ...(value as object) } : value;
  const parameters = JSON.parse(
    JSON.stringify({ properties: {}, ...input_schema }, withItems),
  ) as OpenAI.FunctionParameters;
  return { type: 'function', function: { name: within(MAX_NAME_CHARS, name), description, parameters } };
}

/** Claude's thinking and the blocks of its server's tools mean nothing here. What they led to is in the text. */
function fromAssistant(blocks: readonly MessageBlock[]): ChatMessage[] {
  const tool_calls = blocks
    .filter((block) => block.type === 'tool_use')
    .map(({ id, name, input }) => ({
      id: within(MAX_ID_CHARS, id),
      type: 'function' as const,
      function: { name: within(MAX_NAME_CHARS, name), arguments: JSON.stringify(input) },
    }));
  const content = textOf(blocks, '');
  if (tool_calls.length === 0) return content ? [{ role: 'assistant', content }] : [];
  // Some servers insist on getting back the reasoning that led to a call.
  const reasoning = REASONING_FIELDS.flatMap((field): [string, string][] => {
    const own = blocks.flatMap((block) =>
      block.type === 'thinking' && block.signature === field ? block.thinking : [],
    );
    return own.length > 0 ? [[field, own.join('')]] : [];
  });
  return [{ role: 'assistant', content: content || null, tool_calls, ...Object.fromEntries(reasoning) }];
}

/** A tool's message holds only text, so its images and PDFs follow in one of the user's. */
function fromUser(blocks: readonly MessageBlock[]): ChatMessage[] {
  const results = blocks.filter((block) => block.type === 'tool_result');
  const answers = results.map(({ tool_use_id, content, is_error }): ChatMessage => {
    const text = textOf(blocksIn(content), '\n') || '(no output)';
    return {
      role: 'tool',
      tool_call_id: within(MAX_ID_CHARS, tool_use_id),
      content: is_error ? `Error: ${text}` : text,
    };
  });
  const shown = results.flatMap(({ tool_use_id, content }): OpenAI.ChatCompletionContentPart[] => {
    const media = blocksIn(content)
      .flatMap(partOf)
      .filter(({ type }) => type !== 'text');
    const caption = `<longhaul>\nThis is part of the result of ${within(MAX_ID_CHARS, tool_use_id)}.\n</longhaul>`;
    return media.length > 0 ? [{ type: 'text', text: caption }, ...media] : [];
  });
  const parts = [...shown, ...blocks.flatMap(partOf)];
  if (parts.length === 0) return answers;
  // Not every server takes a list.
  const content = parts.every(({ type }) => type === 'text') ? textOf(blocks, '\n\n') : parts;
  return [...answers, { role: 'user', content }];
}

function partOf(block: MessageBlock): OpenAI.ChatCompletionContentPart[] {
  if (block.type === 'text') return [{ type: 'text', text: block.text }];
  if ((block.type !== 'image' && block.type !== 'document') || block.source.type !== 'base64') return [];
  const url = `data:${block.source.media_type};base64,${block.source.data}`;
  return block.type === 'image'
    ? [{ type: 'image_url', image_url: { url } }]
    : [{ type: 'file', file: { filename: 'document.pdf', file_data: url } }];
}

function textOf(blocks: readonly MessageBlock[], separator: string): string {
  const texts = blocks.flatMap((block) => {
    if (block.type === 'tool_reference') return `You can now call ${within(MAX_NAME_CHARS, block.tool_name)}.`;
    return block.type === 'text' ? block.text : [];
  });
  return texts.join(separator);
}

function blocksIn(content: string | readonly MessageBlock[] = []): readonly MessageBlock[] {
  return typeof content === 'string' ? [{ type: 'text', text: content }] : content;
}

/** The same short form in every request, so that a call still matches its result and the cache still holds. */
function within(length: number, name: string): string {
  if (name.length <= length) return name;
  return `${name.slice(0, length - DIGEST_CHARS - 1)}_${digest(name).slice(0, DIGEST_CHARS)}`;
}
