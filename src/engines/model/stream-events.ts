// The events of a response, checked. Gateways write them too, so little of the API's own shape can be relied on.
import { APIError } from '@anthropic-ai/sdk';
import { Stream } from '@anthropic-ai/sdk/core/streaming';
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';
import { describeIssues } from '../../core/parse';

/** A field that is missing, null or of another type counts as not given. */
export const maybe = <T extends z.ZodType>(schema: T): z.ZodCatch<z.ZodOptional<T>> =>
  schema.optional().catch(undefined);

const count = maybe(z.int().nonnegative());
const usageSchema = z.object({
  input_tokens: count,
  cache_creation_input_tokens: count,
  cache_read_input_tokens: count,
  output_tokens: count,
  cache_creation: maybe(z.object({ ephemeral_1h_input_tokens: count })),
  server_tool_use: maybe(z.object({ web_search_requests: count })),
});
const words = maybe(z.string());
const position = maybe(z.coerce.number());
const blockSchema = z.looseObject({ type: z.string() });
const stopSchema = z.object({
  stop_reason: words,
  stop_details: maybe(z.object({ category: words, explanation: words })),
});

const eventSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('message_start'), message: maybe(z.object({ usage: maybe(usageSchema) })) }),
  z.object({ type: z.literal('content_block_start'), index: position, content_block: blockSchema }),
  z.object({
    type: z.literal('content_block_delta'),
    index: position,
    delta: z.object({
      text: words,
      // Some gateways parse it on the way.
      partial_json: z.unknown().optional(),
      thinking: words,
      signature: words,
      citation: maybe(blockSchema),
    }),
  }),
  z.object({ type: z.literal('content_block_stop'), index: position }),
  z.object({ type: z.literal('message_delta'), delta: maybe(stopSchema), usage: maybe(usageSchema) }),
  z.object({ type: z.literal('message_stop') }),
]);
const EVENT_TYPES = new Set<unknown>(eventSchema.options.map(({ shape }) => shape.type.value));
const messageSchema = z.looseObject({ content: z.array(blockSchema) });

export type StreamEvent = z.infer<typeof eventSchema>;
export type StreamedUsage = z.infer<typeof usageSchema>;
export type RawBlock = z.infer<typeof blockSchema>;

/** Leaves out pings and unknown events, and throws at an error or an event that cannot be read. */
export async function* eventsOf(response: Response): AsyncGenerator<StreamEvent> {
  for await (const { event, data } of await framesOf(response, framesOfMessage)) {
    const fields = tryOrUndefined(() => JSON.parse(data) as Record<string, unknown> | null) ?? {};
    // The SDK goes by an event's name alone, which some gateways leave out.
    const type = fields.type ?? event;
    if (event === 'error' || type === 'error' || (fields.error && !EVENT_TYPES.has(type)))
      throw new APIError(undefined, fields.error ? fields : undefined, data, response.headers);
    // What was lost may be the middle of a command.
    if (!type && data.startsWith('{') && !data.endsWith('}')) throw new Error('An event of the stream was cut short.');
    if (!EVENT_TYPES.has(type)) continue;
    const parsed = eventSchema.safeParse({ ...fields, type });
    if (!parsed.success) throw new Error(`An event of the stream is malformed. ${describeIssues(parsed.error)}`);
    yield parsed.data;
  }
}

interface Frame {
  readonly event: string | null;
  readonly data: string;
}

/** A gateway that cannot stream answers with the whole message, and another calls its stream JSON. */
export async function framesOf(
  response: Response,
  ofWhole = (data: string): Frame[] => [{ event: null, data }],
): Promise<AsyncIterable<Frame> | Frame[]> {
  if (!response.headers.get('content-type')?.includes('json')) return Stream.rawEvents(response);
  const probe = response.clone().body?.getReader();
  const first = (await probe?.read())?.value as Uint8Array | undefined;
  probe?.cancel().catch(() => undefined);
  if (/^\s*(event|data)?:/.test(Buffer.from(first ?? []).toString())) return Stream.rawEvents(response);
  return ofWhole((await response.text()).trim());
}

function framesOfMessage(data: string): Frame[] {
  const { data: message } = messageSchema.safeParse(tryOrUndefined((): unknown => JSON.parse(data)));
  if (!message) return [{ event: null, data }];
  const frame = (event: StreamEvent['type'], fields: object): Frame => ({ event, data: JSON.stringify(fields) });
  return [
    frame('message_start', { message: { usage: message.usage } }),
    ...message.content.flatMap((content_block, index) => [
      frame('content_block_start', { index, content_block }),
      frame('content_block_stop', { index }),
    ]),
    frame('message_delta', { delta: { ...message, content: undefined }, usage: message.usage }),
    frame('message_stop', {}),
  ];
}
