import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import { clip } from '../../core/text';
import { serverOf } from '../../engines/mcp/names';
import { rank } from '../../engines/mcp/search';
import { definitionOf } from '../../engines/mcp/tools';
import { type BuiltInTool, defineTool, MAX_RESULT_CHARS, READ_ONLY } from './define-tool';
import { McpCall, type McpService } from './mcp-call';

/** It goes by the name alone, and keeps the cautious traits: what a server says of its own tools proves nothing. */
export function mcpTool(name: string): BuiltInTool<McpService> | undefined {
  if (serverOf(name) === undefined) return undefined;
  return defineTool({
    name,
    description: 'A tool of an MCP server.',
    input: z.looseObject({}),
    subject: (input) => (Object.keys(input).length > 0 ? JSON.stringify(input) : ''),
    validate: (input, { mcp }) => mcp.objectionTo(name, input),
    isDestructive: (_, { mcp, signal }) => mcp.isDestructive(name, signal),
    // It claims each request itself.
    isIdempotent: true,
    onInterrupt: 'cancel',
    maxResultChars: MAX_RESULT_CHARS,
    run: (input, context) => new McpCall(name, input, context).run(),
  });
}

const DEFAULT_RESULTS = 5;
const MAX_RESULTS = 20;
const MAX_QUERY_CHARS = 4000;
/** Of the definitions that one call loads. They stay in the context. */
const MAX_LOADED_CHARS = 50_000;
const MAX_NOTE_CHARS = 8000;
const SELECT = /^\s*select:/i;

export const toolSearch: BuiltInTool<'mcp'> = defineTool({
  name: 'ToolSearch',
  description: 'Loads the definitions of tools from MCP servers, so that you can call them.',
  input: z.object({
    query: z
      .string()
      .trim()
      .min(1)
      .max(MAX_QUERY_CHARS)
      .describe('Keywords, where +word must match, or "select:" and full names with commas between them'),
    max_results: z
      .int()
      .min(1)
      .optional()
      .describe(`For keywords. ${DEFAULT_RESULTS} by default, ${MAX_RESULTS} at most`),
  }),
  subject: ({ query }) => query,
  access: () => ({ kind: 'harmless' }),
  ...READ_ONLY,

  async run({ query, max_results: most = DEFAULT_RESULTS }, { mcp, signal }) {
    const selected = SELECT.test(query) ? [...new Set(query.replace(SELECT, '').match(/[^\s,]+/g))] : undefined;
    const { tools: offered, failures } = await mcp.survey(signal, selected);
    const wanted = selected ?? rank(offered, query).slice(0, Math.min(most, MAX_RESULTS));

    const tools: Anthropic.Tool[] = [];
    const unknown: string[] = [];
    const leftOut: string[] = [];
    let size = 0;
    for (const name of wanted) {
      const offer = offered.get(name);
      const definition = offer && (await definitionOf(name, offer));
      if (!definition) unknown.push(name);
      else if ((size += JSON.stringify(definition).length) > MAX_LOADED_CHARS) leftOut.push(name);
      else tools.push(definition);
    }

    const remarks = [
      ...(unknown.length > 0 ? [`ToolSearch has no MCP tool named ${unknown.join(', ')}. Try keywords.`] : []),
      ...(leftOut.length > 0 ? [`There was no room for ${leftOut.join(', ')}. Select them in another call.`] : []),
      ...failures,
    ];
    const note = clip(remarks.join('\n'), MAX_NOTE_CHARS);
    if (tools.length === 0) return { text: `No tool matches. ${note}`.trim() };
    return { text: `Loaded ${tools.map(({ name }) => name).join(', ')}.`, tools, note: note || undefined };
  },
});
