import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { z } from 'zod';
import { messageOf, UserError } from '../../core/errors';
import { defineTool, type Tool } from './define-tool';
import { ToolRegistry } from './tool-registry';

const toolsSchema = z.array(z.custom<Tool>((tool) => typeof Reflect.get(Object(tool), 'handoff') === 'function'));

/** The custom tools that a worker loaded as it started. */
export class ToolModules {
  private constructor(
    readonly toolRegistry: ToolRegistry,
    /** By each name in the settings: the tools that it added, or why it added none. */
    readonly outcomes: ReadonlyMap<string, readonly Tool[] | string>,
  ) {}

  /** A broken module does not keep the worker from the sessions that are under way. */
  static async load(home: string, names: readonly string[], others: readonly Tool[]): Promise<ToolModules> {
    const outcomes = new Map<string, readonly Tool[] | string>();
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

async function toolsIn(file: string): Promise<Tool[]> {
  const { default: exported } = (await import(pathToFileURL(file).href)) as {
    default?: ((kit: object) => unknown) | Tool[];
  };
  const parsed = toolsSchema.safeParse(typeof exported === 'function' ? await exported({ defineTool, z }) : exported);
  if (parsed.success) return parsed.data;
  throw new Error('Its default export must be a list of tools made with defineTool, or a function that returns one.');
}
