import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import { messageOf } from '../../core/errors';
import { plural } from '../../core/text';
import { fitImage, imageTypeOf, type ToolImage } from '../../platform/files/image';
import { storing } from '../../platform/store/blob-store';

interface McpOutput {
  text: string;
  image?: ToolImage;
  isError?: boolean;
}

/** A result holds one image. All that is not text is also saved, as `stem` and a number, for Read or a command. */
export async function outputOf({ content, structuredContent, isError }: McpResult, stem: string): Promise<McpOutput> {
  const blocks = content ?? [];
  const parts: string[] = [];
  let image: ToolImage | undefined;
  for (const [index, block] of blocks.entries()) {
    const data = block.data ?? block.resource?.blob;
    if (data === undefined) {
      parts.push(textOfContent(block));
      continue;
    }
    const saved = await save(Buffer.from(data, 'base64'), `${stem}.${index + 1}`, block.resource ?? block);
    parts.push(`[Saved${saved.image && !image ? ' and shown' : ''}: ${saved.text}]`);
    image ??= saved.image;
  }
  if (structuredContent !== undefined && structuredContent !== null && !repeats(blocks, structuredContent)) {
    parts.push(JSON.stringify(structuredContent));
  }
  return { text: parts.join('\n\n'), image, isError: isError ?? false };
}

export function textOfContent(block: McpBlock): string {
  const { type, text, resource } = block;
  if (type === 'text') return text ?? '';
  if (type === 'resource_link') return `[Resource: ${lineOf(block)}]`;
  if (resource?.text !== undefined) return `[Resource: ${lineOf(resource)}]\n${resource.text}`;
  return `[Left out: ${resource?.mimeType ?? block.mimeType ?? type} content]`;
}

export function lineOf({ uri, uriTemplate, name, mimeType, description }: Resource): string {
  return [uri ?? uriTemplate, name, mimeType, description].filter(Boolean).join(' | ');
}

/** Most servers send their structured content in the blocks too: as its JSON, or as its only value. */
function repeats(blocks: readonly McpBlock[], structured: NonNullable<unknown>): boolean {
  const values: unknown[] = Object.values(structured);
  const forms = [structured, ...(values.length === 1 ? values : [])].map(withoutSpaces);
  return blocks.some(({ text, data, resource }) => {
    const encoded = data ?? resource?.blob;
    return encoded ? forms.some((form) => form.includes(encoded)) : forms.includes(withoutSpaces(text ?? ''));
  });
}

function withoutSpaces(value: unknown): string {
  return (typeof value === 'string' ? value : JSON.stringify(value)).replace(/\s/g, '');
}

/** The bytes decide what is an image, since the API refuses one whose declared type is wrong. */
async function save(bytes: Buffer, stem: string, { uri, mimeType }: Resource): Promise<McpOutput> {
  const mediaType = imageTypeOf(bytes);
  const file = `${stem}.${mediaType ? path.basename(mediaType) : 'bin'}`;
  await storing(file, fs.mkdir(path.dirname(file), { recursive: true, mode: 0o700 }));
  await storing(file, fs.writeFile(file, bytes, { mode: 0o600 }));
  if (!mediaType)
    return { text: `${file} (${[uri, mimeType, plural(bytes.length, 'byte')].filter(Boolean).join(', ')})` };

  return fitImage(file, bytes, mediaType).catch((error: unknown) => ({ text: messageOf(error) }));
}

// What servers send. These are looser than the SDK's schemas, by which one odd tool would cost the whole list.

const text = z.string().optional().catch(undefined);

export const toolSchema = z.object({
  name: z.string().min(1),
  description: text,
  inputSchema: z.record(z.string(), z.unknown()).catch({}),
  annotations: z.object({ destructiveHint: z.boolean().optional() }).optional().catch(undefined),
  execution: z.object({ taskSupport: text }).optional().catch(undefined),
});
export type ListedTool = z.infer<typeof toolSchema>;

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
type Resource = z.infer<typeof resourceSchema>;

export const blockSchema = resourceSchema.extend({ type: z.string(), data: text, resource: resourceSchema.optional() });
type McpBlock = z.infer<typeof blockSchema>;

export const callResultSchema = z.object({
  content: z.array(blockSchema).nullish(),
  structuredContent: z.unknown().optional(),
  isError: z.boolean().nullish(),
});
export type McpResult = z.infer<typeof callResultSchema>;

export const readResultSchema = z.object({ contents: z.array(resourceSchema) });
export const pageSchema = z.looseObject({ nextCursor: text });
