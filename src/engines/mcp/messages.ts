/** What servers send. These are looser than the SDK's schemas, by which one odd tool would cost the whole list. */
import { z } from 'zod';

const text = z.string().optional().catch(undefined);

export const toolSchema = z.object({
  name: z.string().min(1),
  description: text,
  inputSchema: z.record(z.string(), z.unknown()).catch({}),
  execution: z.object({ taskSupport: text }).optional().catch(undefined),
});
export type ListedTool = z.infer<typeof toolSchema>;

export const promptSchema = z.object({
  name: z.string().min(1),
  description: text,
  arguments: z.array(z.object({ name: z.string(), required: z.boolean().catch(false) })).catch([]),
});

/** A resource, a template for some, or the content of one. */
export const resourceSchema = z.object({
  uri: text,
  uriTemplate: text,
  name: text,
  description: text,
  mimeType: text,
  text,
  blob: text,
});
export type Resource = z.infer<typeof resourceSchema>;

const blockSchema = resourceSchema.extend({ type: z.string(), data: text, resource: resourceSchema.optional() });
export type Block = z.infer<typeof blockSchema>;

export const callResultSchema = z.object({
  content: z.array(blockSchema).nullish(),
  structuredContent: z.unknown().optional(),
  isError: z.boolean().nullish(),
});
export type CallAnswer = z.infer<typeof callResultSchema>;

export const readResultSchema = z.object({ contents: z.array(resourceSchema) });
export const promptResultSchema = z.object({ messages: z.array(z.object({ role: z.string(), content: blockSchema })) });
export const pageSchema = z.looseObject({ nextCursor: text });
