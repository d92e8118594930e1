import path from 'node:path';
import { pathToFileURL } from 'node:url';
import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import { messageOf, UserError } from '../../core/errors';
import { describeIssues } from '../../core/parse';
import { oneLine } from '../../core/text';
import type { CallFacts } from '../../core/tool-calls';
import { flawIn } from '../../engines/model/blocks';
import type { Request } from '../../engines/permissions/request';
import { firstMaskIn } from '../../platform/secrets/redaction';
import { loadShellParser } from '../../platform/shell/parser';
import type { ToolUse } from '../state/entries';
import { agent, sendMessage } from './agent';
import { askUserQuestion, exitPlanMode } from './ask-user';
import { createBash } from './bash';
import { batch } from './batch';
import { type AnyTool, defineTool } from './define-tool';
import { edit } from './edit';
import { glob } from './glob';
import { grep } from './grep';
import { mcpTool, toolSearch } from './mcp';
import { memoryRead, memoryWrite } from './memory';
import { progress, todoWrite } from './notes';
import { read } from './read';
import { forTheModel } from './result-texts';
import { skill } from './skill';
import { taskStop, taskWait } from './tasks';
import type { CallContext } from './tool-context';
import { webFetch } from './web-fetch';
import { webSearch } from './web-search';
import { write } from './write';

/** A call of a known tool, with an input that fits its schema. */
export interface ToolCall {
  readonly tool: AnyTool;
  readonly input: unknown;
}

/** Why a call will not run, in words for the model. */
export interface Refusal {
  readonly refusal: string;
  /** Set if it was for want of permission: the same in words for the user. */
  readonly denial?: string;
  readonly isUsersDenial?: boolean;
  /** Why a hook wants the session to end. */
  readonly stop?: string;
}

export async function builtInTools(): Promise<AnyTool[]> {
  const shell = await loadShellParser();
  const working = [read, write, edit, glob, grep, createBash(shell), webFetch, webSearch];
  const organising = [todoWrite, progress, askUserQuestion, exitPlanMode];
  const knowing = [skill, toolSearch, memoryRead, memoryWrite];
  return [...working, ...organising, ...knowing, agent, sendMessage, batch, taskWait, taskStop];
}

/** The tools of one worker. */
export class ToolRegistry {
  private readonly byName: ReadonlyMap<string, AnyTool>;
  /** In order of name: any other order would depend on who registered first, and miss the cache. */
  readonly definitions: Anthropic.Tool[];

  constructor(tools: readonly AnyTool[]) {
    const sorted = tools.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    this.byName = new Map(sorted.map((tool) => [tool.name, tool]));
    const twin = sorted.find((tool, index) => tool.name === sorted[index + 1]?.name);
    if (twin) throw new Error(`Two tools have the same name: ${twin.name}.`);
    this.definitions = sorted.map(({ name, description, input }) => {
      const { $schema: _, ...schema } = z.toJSONSchema(input, { io: 'input' });
      return { name, description, input_schema: { ...schema, type: 'object' } };
    });
  }

  parse({ name, input }: ToolUse): ToolCall | Refusal {
    const tool = this.byName.get(name) ?? mcpTool(name);
    if (!tool) return { refusal: `There is no tool named ${name}. Use one of those that you were given.` };
    const flaw = flawIn(input);
    if (flaw)
      return { refusal: `The input of ${name} ${flaw}, so it was not run. Call it again with one JSON object.` };
    const parsed = tool.input.safeParse(input);
    if (!parsed.success) return { refusal: `The input of ${name} is not valid. ${describeIssues(parsed.error)}` };
    return { tool, input: parsed.data };
  }

  /** Checks the schema and the tool's own conditions, and gives the input its canonical form. */
  async validate(use: ToolUse, context: CallContext): Promise<ToolCall | Refusal> {
    const parsed = this.parse(use);
    if ('refusal' in parsed) return parsed;
    const { tool, input } = parsed;
    try {
      const problem = (await tool.validate(input, context)) || misusedMask(parsed);
      return problem ? { refusal: problem } : { tool, input: tool.sanitise(input, context) };
    } catch (error) {
      return { refusal: forTheModel(error, context) };
    }
  }

  /** What the workflow needs in order to schedule a call. */
  factsOf(use: ToolUse): CallFacts {
    const call = this.parse(use);
    const known = 'tool' in call ? call : undefined;
    return {
      toolUseId: use.id,
      summary: oneLine(`${use.name} ${known?.tool.subject(known.input) ?? '(not valid)'}`),
      isConcurrencySafe: known?.tool.isConcurrencySafe(known.input) ?? false,
      isCommand: this.byName.get(use.name)?.isCommand ?? false,
      startsChild: known?.tool.startsChild ?? false,
      onInterrupt: known?.tool.onInterrupt ?? 'wait',
    };
  }
}

export function requestOf({ tool, input }: ToolCall): Request {
  return { tool: tool.name, input, access: tool.access(input) };
}

/** Edit and Write put a secret back where its mask stood. Any other tool would write or send the mask itself. */
function misusedMask({ tool, input }: ToolCall): string | undefined {
  const mask = firstMaskIn(JSON.stringify(input));
  if (!mask || !['shell', 'unknown'].includes(tool.access(input).kind) || tool.isReadOnly(input)) return undefined;
  return `${mask} only stands for a secret, so this was not run. Leave it out, use its variable, or change its file with Edit.`;
}

const toolsSchema = z.array(z.custom<AnyTool>((tool) => typeof Reflect.get(Object(tool), 'handoff') === 'function'));

/** The custom tools that a worker loaded as it started. */
export class ToolModules {
  private constructor(
    readonly toolRegistry: ToolRegistry,
    /** By each name in the settings: the tools that it added, or why it added none. */
    readonly outcomes: ReadonlyMap<string, readonly AnyTool[] | string>,
  ) {}

  /** A broken module does not keep the worker from the sessions that are under way. */
  static async load(home: string, names: readonly string[], others: readonly AnyTool[]): Promise<ToolModules> {
    const outcomes = new Map<string, readonly AnyTool[] | string>();
    let [tools, toolRegistry] = [others, new ToolRegistry(others)];
    for (const name of new Set(names)) {
      try {
        const added = await toolsIn(path.resolve(home, name));
        toolRegistry = new ToolRegistry([...tools, ...added]);
        tools = [...tools, ...added];
        outcomes.set(name, added);
      } catch (error) {
        outcomes.set(name, messageOf(error));
      }
    }
    return new ToolModules(toolRegistry, outcomes);
  }

  /** Keeps a session from starting without tools that the user counts on. */
  expect(names: readonly string[]): void {
    for (const name of names) {
      const outcome = this.outcomes.get(name) ?? 'It was not in the settings when the worker started.';
      if (typeof outcome === 'string')
        throw new UserError(`toolModules: ${name} is not loaded. ${outcome}\nMend that, and start the worker again.`);
    }
  }
}

async function toolsIn(file: string): Promise<AnyTool[]> {
  const { default: exported } = (await import(pathToFileURL(file).href)) as {
    default?: ((kit: object) => unknown) | AnyTool[];
  };
  const parsed = toolsSchema.safeParse(typeof exported === 'function' ? await exported({ defineTool, z }) : exported);
  if (parsed.success) return parsed.data;
  throw new Error('Its default export must be a list of tools made with defineTool, or a function that returns one.');
}
