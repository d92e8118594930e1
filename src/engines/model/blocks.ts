// An answer's blocks go back to the API with every later request, so only what it takes may be stored.
import { randomUUID } from 'node:crypto';
import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import { messageOf } from '../../core/errors';
import { isMap } from '../../core/parse';
import type { ModelRequest } from './model';
import type { RawBlock } from './stream-events';

type AnswerBlock = Anthropic.ContentBlockParam;

/** An id is a journal key and a file name. */
const USABLE_ID = /^[\w-]{1,128}$/;
const MAX_NAME_CHARS = 128;
/** Much deeper input would overflow the stack of whatever walks it. */
const MAX_INPUT_DEPTH = 100;
/** The API takes only an object as a call's input, so anything else is stored as text under this key. */
const INVALID_JSON = 'INVALID_JSON';

const typed = z.looseObject({ type: z.string() });
const filled = z.string().min(1);
/** The API refuses a field that it does not know, a blank text, and thinking that it has not signed. */
const plainSchema = z.discriminatedUnion('type', [
  z.object({
    type: z.literal('text'),
    text: z.string().regex(/\S/),
    citations: z.array(typed).min(1).optional().catch(undefined),
  }),
  z.object({ type: z.literal('thinking'), thinking: z.string().catch(''), signature: filled }),
  z.object({ type: z.literal('redacted_thinking'), data: filled }),
]);
/** A search asks for some of these, and a gateway or a custom header may for any. Their shapes are the API's affair. */
const SERVERS_OWN = /^((server|mcp)_tool_use|\w+_tool_result|container_upload|compaction|fallback|mcp_tool_listing)$/;

/** The block as it can be sent back, if it can. `json` is what was streamed as its input. */
export function sendable(raw: RawBlock, json: string, isTaken: (id: string) => boolean): AnswerBlock | undefined {
  const input = (): unknown => inputFrom(json.trim() ? json : JSON.stringify(raw.input ?? {}));
  if (SERVERS_OWN.test(raw.type)) return { ...raw, ...('input' in raw && { input: input() }) } as AnswerBlock;
  if (raw.type !== 'tool_use') return plainSchema.safeParse(raw).data as AnswerBlock | undefined;
  const id = typeof raw.id === 'string' && USABLE_ID.test(raw.id) && !isTaken(raw.id) ? raw.id : newCallId();
  const name = typeof raw.name === 'string' ? raw.name.replace(/[^\w-]/g, '_').slice(0, MAX_NAME_CHARS) : '';
  const caller = typed.safeParse(raw.caller).data as Anthropic.ToolUseBlockParam['caller'];
  return { type: 'tool_use', id, name: name || 'unnamed', input: input(), ...(caller && { caller }) };
}

export function newCallId(): string {
  return `toolu_${randomUUID().replaceAll('-', '')}`;
}

/** Without what the API refuses for its place: half of a server tool's pair, and work that a fallback has overtaken. */
export function inValidOrder(blocks: readonly AnswerBlock[]): AnswerBlock[] {
  const raw: readonly { type: string; id?: string; tool_use_id?: string }[] = blocks;
  const fallback = raw.findLastIndex(({ type }) => type === 'fallback');
  return blocks.filter((block, at) => {
    if (block.type.endsWith('_tool_use')) return raw.slice(at).some((later) => later.tool_use_id === raw[at]?.id);
    if ('tool_use_id' in block)
      return raw.slice(0, at).some(({ type, id }) => type.endsWith('_tool_use') && id === block.tool_use_id);
    return at > fallback || !['thinking', 'redacted_thinking', 'tool_use'].includes(block.type);
  });
}

/** The base64 of the images and PDFs in a block. */
export function mediaDataIn(block: AnswerBlock): string[] {
  const blocks = block.type === 'tool_result' && Array.isArray(block.content) ? block.content : [block];
  return blocks.flatMap((one) =>
    (one.type === 'image' || one.type === 'document') && one.source.type === 'base64' ? one.source.data : [],
  );
}

/** The blocks that hold any, by the paths that the API's errors use. */
export function mediaPathsIn({ messages }: ModelRequest): { path: string; bytes: number }[] {
  return messages.flatMap(({ content }, at) =>
    (Array.isArray(content) ? content : []).flatMap((block, index) =>
      mediaDataIn(block).map((data) => ({ path: `messages.${at}.content.${index}`, bytes: data.length })),
    ),
  );
}

/** The fields in which servers of Chat Completions stream a model's reasoning. The name stands in for a signature. */
export const REASONING_FIELDS = ['reasoning_content', 'reasoning'] as const;

export function withoutForeignThinking(request: ModelRequest): ModelRequest {
  const isForeign = (block: AnswerBlock): boolean =>
    block.type === 'thinking' && REASONING_FIELDS.some((field) => field === block.signature);
  const messages = request.messages.map((message) =>
    message.role === 'assistant' && Array.isArray(message.content)
      ? { ...message, content: message.content.filter((block) => !isForeign(block)) }
      : message,
  );
  return { ...request, messages };
}

/** Release 0.1.0 stored a call's input as it came. */
export function withObjectInput(block: AnswerBlock): AnswerBlock {
  if (block.type !== 'tool_use' || isMap(block.input)) return block;
  return { ...block, input: inputFrom(JSON.stringify(block.input ?? {})) };
}

/** What was wrong with the input that the model wrote, if it could not be stored as it was. */
export function flawIn(input: unknown): string | undefined {
  const json = isMap(input) ? input[INVALID_JSON] : undefined;
  return typeof json === 'string' ? (parsedStrictly(json).flaw ?? `is wrapped in ${INVALID_JSON}`) : undefined;
}

function inputFrom(json: string): unknown {
  return parsedStrictly(json).input ?? { [INVALID_JSON]: json };
}

/** Nothing is mended or completed, since `rm -rf /tmp/x` cut short is still a command. */
function parsedStrictly(json: string): { input?: object; flaw?: string } {
  let input: unknown;
  try {
    input = JSON.parse(json);
  } catch (error) {
    return { flaw: `is not valid JSON (${messageOf(error).toWellFormed()})` };
  }
  if (isMap(input)) return isDeeper(input, MAX_INPUT_DEPTH) ? { flaw: 'is nested too deeply' } : { input };
  const kind = input === null ? 'null' : Array.isArray(input) ? 'array' : typeof input;
  return { flaw: `is a JSON ${kind}, not an object` };
}

function isDeeper(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth === 0 || Object.values(value).some((inner) => isDeeper(inner, depth - 1));
}
