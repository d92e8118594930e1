import type { Request } from '@modelcontextprotocol/client';
import { z } from 'zod';
import { UserError } from '../../core/errors';
import type { Connection, CallOptions } from './connection';
import { blockSchema, textOfContent } from './content';
import { byFullName } from './names';

const promptSchema = z.object({
  name: z.string().min(1),
  description: z.string().optional().catch(undefined),
  arguments: z.array(z.object({ name: z.string(), required: z.boolean().catch(false) })).catch([]),
});
const promptResultSchema = z.object({ messages: z.array(z.object({ role: z.string(), content: blockSchema })) });

type Prompt = z.infer<typeof promptSchema>;

export async function promptsOf(server: string, open: Connection, options: CallOptions): Promise<Map<string, Prompt>> {
  if (!open.offers('prompts')) return new Map();
  return byFullName(server, await open.list('prompts/list', 'prompts', promptSchema, options));
}

/** The words fill the prompt's arguments in order, and the last argument takes all that are left. */
export function argumentsFor(command: string, prompt: Prompt, words: readonly string[]): Record<string, string> {
  const declared = prompt.arguments;
  const missing = declared.slice(words.length).filter(({ required }) => required);
  if (missing.length > 0) {
    const usage = declared.map(({ name, required }) => (required ? `<${name}>` : `[${name}]`)).join(' ');
    throw new UserError(
      `/${command} needs ${missing.map(({ name }) => name).join(' and ')}. Write: /${command} ${usage}`,
    );
  }
  const valueAt = (index: number): string =>
    words.slice(index, index === declared.length - 1 ? undefined : index + 1).join(' ');
  return Object.fromEntries(declared.slice(0, words.length).map(({ name }, index) => [name, valueAt(index)]));
}

export async function promptText(open: Connection, params: Request['params'], options: CallOptions): Promise<string> {
  const { messages } = await open.request('prompts/get', params, promptResultSchema, options);
  const isDialogue = messages.some(({ role }) => role !== 'user');
  const parts = messages.map(({ role, content }) => `${isDialogue ? `${role}: ` : ''}${textOfContent(content)}`);
  return parts.join('\n\n').toWellFormed();
}
