import path from 'node:path';
import { z } from 'zod';
import { oneLine } from '../../core/text';
import { outputOf } from '../../engines/mcp/content';
import { McpFailure } from '../../engines/mcp/failure';
import { serverOf } from '../../engines/mcp/names';
import { defineTool, MAX_RESULT_CHARS, type Tool } from './define-tool';

const MAY_HAVE_RUN =
  'Outcome unknown: the call may have done all, part or none of its work, and it was not run again. Check before you repeat it.';

/** It goes by the name alone, and keeps the cautious traits: what a server says of its own tools proves nothing. */
export function mcpTool(name: string): Tool | undefined {
  if (serverOf(name) === undefined) return undefined;
  return defineTool({
    name,
    description: 'A tool of an MCP server.',
    input: z.looseObject({}),
    subject: (input) => (Object.keys(input).length > 0 ? JSON.stringify(input) : ''),
    validate: (input, { mcp }) => mcp.objectionTo(name, input),
    onInterrupt: 'cancel',
    maxResultChars: MAX_RESULT_CHARS,

    async run(input, { mcp, signal, progress, outputs, toolUseId }) {
      try {
        const answer = await mcp.call(name, input, {
          signal,
          progress: (text) => progress(`${oneLine(text)}\n`),
        });
        return await outputOf(answer, path.join(outputs.folder, toolUseId));
      } catch (error) {
        if (!(error instanceof McpFailure)) throw error;
        const text = error.fate === 'unknown' ? `${MAY_HAVE_RUN}\n${error.message}` : `Not run: ${error.message}`;
        return { text, isError: true };
      }
    },
  });
}
