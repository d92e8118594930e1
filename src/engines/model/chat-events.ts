// The chunks of a chat completion as events of the Messages API, so that one reader holds both APIs to the same rules.
import { APIError } from '@anthropic-ai/sdk';
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';
import { describeIssues } from '../../core/parse';
import { REASONING_FIELDS } from './blocks';
import { framesOf, maybe, type StreamedUsage, type StreamEvent } from './stream-events';

const count = maybe(z.int().nonnegative());
const words = maybe(z.string());
const usageSchema = z.object({
  prompt_tokens: count,
  completion_tokens: count,
  total_tokens: count,
  prompt_tokens_details: maybe(z.object({ cached_tokens: count, cache_write_tokens: count })),
});
const pieceSchema = z.object({
  index: maybe(z.number()),
  id: words,
  // Some servers parse the arguments on the way.
  function: z.object({ name: words, arguments: z.unknown().optional() }).nullish(),
});
const deltaSchema = z.object({
  content: z
    .string()
    .or(z.array(z.object({ text: words })).transform((parts) => parts.map(({ text }) => text).join('')))
    .nullish(),
  refusal: words,
  reasoning_content: words,
  reasoning: words,
  tool_calls: z.array(pieceSchema).nullish(),
});
/** A server that cannot stream sends one whole `message`. */
const choiceSchema = z.object({ delta: deltaSchema.nullish(), message: deltaSchema.nullish(), finish_reason: words });
const chunkSchema = z.object({ choices: z.array(choiceSchema).nullish(), usage: maybe(usageSchema) });

type ChatDelta = z.infer<typeof deltaSchema>;
type CallPiece = z.infer<typeof pieceSchema>;

/** Throws at an error or a chunk that cannot be read. Without a finish reason, it gives no stop reason either. */
export async function* chatEventsOf(
  response: Response,
  toolNames: ReadonlyMap<string, string>,
): AsyncGenerator<StreamEvent> {
  const blocks = new ChatBlocks(toolNames);
  let hasStarted = false;
  for await (const { event, data } of await framesOf(response)) {
    if (data.startsWith('[DONE]')) return;
    const fields = tryOrUndefined(() => JSON.parse(data) as Record<string, unknown> | null);
    if (event === 'error' || fields?.error) throw new APIError(undefined, fields ?? undefined, data, response.headers);
    // What was lost may be the middle of a command.
    if (fields === undefined && data.startsWith('{')) throw new Error('A chunk of the stream was cut short.');
    if (!fields?.choices && !fields?.usage) continue;
    const parsed = chunkSchema.safeParse(fields);
    if (!parsed.success) throw new Error(`A chunk of the stream is malformed. ${describeIssues(parsed.error)}`);

    const { choices, usage } = parsed.data;
    if (!hasStarted) yield { type: 'message_start' };
    hasStarted = true;
    const [{ delta, message, finish_reason } = {}] = choices ?? [];
    yield* blocks.add(delta ?? message ?? {});
    if (usage) yield { type: 'message_delta', usage: usageOf(usage) };
    if (finish_reason) yield* blocks.finish(finish_reason);
  }
}

/** Here the prompt's count includes what was cached. Some servers count reasoning only in the total. */
function usageOf(usage: z.infer<typeof usageSchema>): StreamedUsage {
  const { prompt_tokens: prompt = 0, completion_tokens: output = 0, total_tokens: total = 0 } = usage;
  const { cached_tokens: read = 0, cache_write_tokens: written = 0 } = usage.prompt_tokens_details ?? {};
  return {
    input_tokens: Math.max(0, prompt - read - written),
    cache_read_input_tokens: read,
    cache_creation_input_tokens: written,
    output_tokens: Math.max(output, prompt > 0 ? total - prompt : 0),
  };
}

interface ArrivingCall {
  /** The server's, which it may use for every call or leave out. */
  readonly label: number | undefined;
  id: string | undefined;
  name: string;
  json: string;
  /** Of its block, once that has been announced. */
  index?: number;
}

/** Sorts deltas into blocks. The pieces of several calls may come in any order, so no call ends before the answer. */
class ChatBlocks {
  private readonly calls: ArrivingCall[] = [];
  private blocks = 0;
  private prose: { readonly type: string; readonly index: number } | undefined;
  private refusal = '';

  constructor(private readonly toolNames: ReadonlyMap<string, string>) {}

  *add(delta: ChatDelta): Generator<StreamEvent> {
    const field = REASONING_FIELDS.find((name) => delta[name]);
    if (field) yield* this.addProse({ type: 'thinking', signature: field }, { thinking: delta[field] });
    if (delta.content) yield* this.addProse({ type: 'text' }, { text: delta.content });
    this.refusal += delta.refusal ?? '';
    for (const piece of delta.tool_calls ?? []) yield* this.addPiece(piece);
  }

  *finish(reason: string): Generator<StreamEvent> {
    for (const call of this.calls) if (call.index === undefined) yield* this.announce(call);
    yield { type: 'content_block_stop' };
    const { refusal: explanation } = this;
    const stop_reason = reason === 'stop' && this.calls.length > 0 ? 'tool_use' : reason;
    yield {
      type: 'message_delta',
      delta: explanation ? { stop_reason: 'refusal', stop_details: { explanation } } : { stop_reason },
    };
  }

  private *addProse(
    content_block: { type: string; signature?: string },
    delta: { text?: string; thinking?: string },
  ): Generator<StreamEvent> {
    if (this.prose?.type !== content_block.type) {
      if (this.prose) yield { type: 'content_block_stop', index: this.prose.index };
      this.prose = { type: content_block.type, index: this.blocks++ };
      yield { type: 'content_block_start', index: this.prose.index, content_block };
    }
    yield { type: 'content_block_delta', index: this.prose.index, delta };
  }

  private *addPiece({ index: label, id, function: called }: CallPiece): Generator<StreamEvent> {
    const given = called?.arguments ?? '';
    const piece = {
      label,
      id,
      name: called?.name ?? '',
      json: typeof given === 'string' ? given : JSON.stringify(given),
    };
    const alike = this.calls.filter((one) => one.label === (label ?? one.label));
    const last = (id && alike.findLast((one) => one.id === id)) || alike.at(-1);
    // A call that was delivered twice must not run twice.
    if (id && last?.id === id && last.name === piece.name && last.json === piece.json && isWholeJson(last.json)) return;

    const call: ArrivingCall = last && !beginsAnother(piece, last) ? last : { label, id, name: '', json: '' };
    if (call !== last) this.calls.push(call);
    call.id ||= id;
    call.name ||= piece.name;
    call.json += piece.json;
    if (call.index !== undefined)
      yield { type: 'content_block_delta', index: call.index, delta: { partial_json: piece.json } };
    else if (call.name) yield* this.announce(call);
  }

  private *announce(call: ArrivingCall): Generator<StreamEvent> {
    const { id, name, json } = call;
    const index = (call.index = this.blocks++);
    yield {
      type: 'content_block_start',
      index,
      content_block: { type: 'tool_use', id, name: this.toolNames.get(name) ?? name },
    };
    yield { type: 'content_block_delta', index, delta: { partial_json: json } };
  }
}

/** Servers repeat a call's id and name with each piece, or give every call the same index and id, or none. */
function beginsAnother(piece: ArrivingCall, last: ArrivingCall): boolean {
  if (!piece.name || !last.name) return false;
  if (piece.name !== last.name) return true;
  if (piece.id && last.id && piece.id !== last.id) return last.json === '' || isWholeJson(last.json);
  return isWholeJson(last.json) && (piece.json.trim() !== '' || !piece.id);
}

function isWholeJson(json: string): boolean {
  return json.trimEnd().endsWith('}') && tryOrUndefined((): unknown => JSON.parse(json)) !== undefined;
}
