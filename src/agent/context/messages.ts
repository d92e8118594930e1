import type Anthropic from '@anthropic-ai/sdk';
import { GO_ON } from '../../engines/model/notes';
import type { CallResult, Part } from '../state/entries';
import { callsIn, isThinking } from './conversation';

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
export function toMessages(parts: readonly Part[], marked: ReadonlySet<Part> = new Set()): ApiMessage[] {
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
      add(
        'user',
        callsIn(part.content).map(({ id }) => resultBlock(id, part.results)),
      );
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

function contentOf(
  text: string,
  { image, tools }: Partial<CallResult> = {},
): Anthropic.ToolResultBlockParam['content'] {
  if (tools) return tools.map(({ name }) => ({ type: 'tool_reference', tool_name: name }));
  if (!image) return text;
  return [
    { type: 'text', text },
    { type: 'image', source: image },
  ];
}

function resultBlock(id: string, results: readonly CallResult[]): Anthropic.ToolResultBlockParam {
  const result = results.find(({ toolUseId }) => toolUseId === id);
  const text = result?.text.trim() ? result.text : '(no output)';
  return {
    type: 'tool_result',
    tool_use_id: id,
    content: contentOf(text, result),
    ...(result?.status !== 'ok' && { is_error: true }),
  };
}
