import { clip } from '../../core/text';
import { compileSchema } from '../checks/answer-schema';
import type { ListedTool } from './messages';

const MAX_QUOTED_CHARS = 8000;
/** A server's regular expression could keep the whole worker busy, so a schema with one is left to the server. */
const HAS_PATTERN = /"pattern":"|"patternProperties":/;

/** What is wrong with an input. Whatever cannot be checked here, the server checks. */
export async function flawOf(name: string, tool: ListedTool, input: unknown): Promise<string | undefined> {
  if (HAS_PATTERN.test(JSON.stringify(tool.inputSchema))) return undefined;
  const check = await compileSchema(tool.inputSchema).catch(() => undefined);
  const flaws = check?.(JSON.stringify(input));
  // Any other complaint is about the limit on an answer's length, which an input does not have.
  if (!flaws?.startsWith('answer')) return undefined;
  return `The input of ${name} is not valid.\n${flaws.replace(/^answer/gm, 'input')}\n${currentSchema(tool)}`;
}

/** The definition that the model has may be older, or simplified. */
export function currentSchema({ inputSchema }: ListedTool): string {
  return `Its schema is now: ${clip(JSON.stringify(inputSchema), MAX_QUOTED_CHARS)}`;
}
