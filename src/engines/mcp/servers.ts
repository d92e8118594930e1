import fs from 'node:fs/promises';
import path from 'node:path';
import type Anthropic from '@anthropic-ai/sdk';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import type { McpServer } from './config';
import type { CallOptions, Connection, ResolvedServer } from './connection';
import type { CallRetry, CallStep } from './elicitation';
import { expandVariables, type McpSettings, type ServerEntry } from './entry';
import { McpFailure, unlessAborted } from './failure';
import { serverOf } from './names';
import { type CallFollower, OpenCall } from './open-call';
import type { McpPool } from './pool';
import { argumentsFor, promptsOf, promptText } from './prompts';
import { directoryOf } from './search';
import { callTool, definitionOf, inputProblem, type McpInput, type McpTool, toolsByName } from './tools';

interface McpScope {
  readonly servers: readonly McpServer[];
  readonly cwd: string;
  /** The workspace, and the folders that the user added to it. By default only `cwd`. */
  readonly roots?: readonly string[];
  readonly settings: McpSettings;
  readonly environment: () => Promise<Environment>;
  isOffered(toolName: string): boolean;
  /** For the user. */
  notify(text: string): void;
}

interface McpItem {
  readonly name: string;
  readonly kind: 'tool' | 'prompt';
  readonly description: string;
  readonly source: string;
}

interface ToolSurvey {
  readonly tools: Map<string, McpTool>;
  /** Why each server that is missing from `tools` is. */
  readonly failures: string[];
}

/** The servers of one session. All state is the pool's, so this costs nothing to make or to drop. */
export class McpServers {
  constructor(
    private readonly pool: McpPool,
    private readonly scope: McpScope,
  ) {}

  /** Connects in the background. What fails is told to the user, and tried again when it is needed. */
  warmUp(): void {
    this.surveyAndNotify(this.scope.servers).catch(() => undefined);
  }

  directory(): string {
    return directoryOf(
      this.scope.servers.map((server) => {
        const known = this.pool.toolNames.guess(server, this.scope.cwd);
        const offered = typeof known === 'object' ? known.filter((name) => this.scope.isOffered(name)) : known;
        return { name: server.name, known: offered };
      }),
    );
  }

  isDirectoryKnown(): boolean {
    return this.scope.servers.every((server) => this.pool.toolNames.get(server, this.scope.cwd) !== undefined);
  }

  async alwaysLoaded(signal: AbortSignal): Promise<Anthropic.Tool[]> {
    const servers = this.scope.servers.filter(({ entry }) => entry.alwaysLoad);
    const tools = await this.surveyAndNotify(servers, signal);
    return Promise.all([...tools].map(([name, tool]) => definitionOf(name, tool)));
  }

  async inventory(signal: AbortSignal): Promise<McpItem[]> {
    const lists = this.scope.servers.map(async (server) => {
      const itemsOf = (kind: McpItem['kind'], named: ReadonlyMap<string, { description?: string }>): McpItem[] =>
        [...named].map(([name, { description = '' }]) => ({ name, kind, description, source: server.source }));
      const items: McpItem[] = [];
      try {
        await this.warnOfUnset(server);
        items.push(...itemsOf('tool', await this.toolsOf(server, signal)));
        const prompts = await this.use(server, signal, (open) => promptsOf(server.name, open, this.listing(signal)));
        items.push(...itemsOf('prompt', prompts));
      } catch (error) {
        signal.throwIfAborted();
        this.scope.notify(messageOf(error));
      }
      return items;
    });
    return (await Promise.all(lists)).flat();
  }

  /** `name` is the command's, without its slash. */
  async prompt(name: string, args: readonly string[], signal: AbortSignal): Promise<string | undefined> {
    const server = this.serverFor(name);
    if (!server) return undefined;
    try {
      return await this.use(server, signal, async (connection) => {
        const prompt = (await promptsOf(server.name, connection, this.listing(signal))).get(name);
        if (!prompt) return undefined;
        const params = { name: prompt.name, arguments: argumentsFor(name, prompt, args) };
        return promptText(connection, params, { seconds: this.callSeconds(server), signal });
      });
    } catch (error) {
      throw error instanceof McpFailure ? new UserError(error.message) : error;
    }
  }

  async release(): Promise<void> {
    await Promise.all(this.scope.servers.map(async (server) => this.pool.release(await this.targetOf(server))));
  }

  /** The tools of every server, or only of those that could have one of `names`. */
  survey(signal: AbortSignal, names?: readonly string[]): Promise<ToolSurvey> {
    const isWanted = (server: McpServer): boolean => names?.some((name) => serverOf(name) === server.name) ?? true;
    return this.surveyOf(this.scope.servers.filter(isWanted), signal);
  }

  /** Why a call cannot run, as far as that is known without starting or asking a server. */
  async objectionTo(name: string, input: McpInput): Promise<string | undefined> {
    const server = this.serverFor(name);
    if (!server) return noSuchTool(name);
    const connection = this.pool.peek(await this.targetOf(server));
    if (!connection?.listed) return undefined;
    const tool = toolsByName(server.name, connection.listed, connection.offers('resources')).get(name);
    return tool ? inputProblem(name, tool, input) : noSuchTool(name);
  }

  /** A server is believed when it warns of a tool. One that cannot be asked might have. */
  async isDestructive(name: string, signal: AbortSignal): Promise<boolean> {
    const { tools, failures } = await this.survey(signal, [name]);
    return failures.length > 0 || tools.get(name)?.annotations?.destructiveHint === true;
  }

  /** Throws an McpFailure, which says whether the call may have run. By `id`, it is found again if it stays open. */
  call(
    name: string,
    input: McpInput,
    { id, retry, ...follower }: CallFollower & { id: string; retry?: CallRetry },
  ): Promise<CallStep> {
    const { calls } = this.pool;
    const call = new OpenCall(
      (options) => this.send(name, input, { ...options, retry }),
      () => calls.delete(id),
    );
    calls.set(id, call);
    return call.next(follower);
  }

  /** Undefined if it was another worker's. */
  openCall(id: string): OpenCall | undefined {
    return this.pool.calls.get(id);
  }

  private async send(name: string, input: McpInput, options: Omit<CallOptions, 'seconds'>): Promise<CallStep> {
    const server = this.serverFor(name);
    if (!server) throw new McpFailure(noSuchTool(name), 'unsent');
    return this.use(server, options.signal, async (connection) => {
      const available = await unlessAborted(this.list(server, connection), options.signal).catch(beforeTheCall);
      const tool = available.get(name);
      const problem = tool && (await inputProblem(name, tool, input));
      if (!tool || problem) throw new McpFailure(problem ?? noSuchTool(name), 'unsent');
      return callTool(tool, connection, input, { ...options, seconds: this.callSeconds(server) });
    });
  }

  private async surveyAndNotify(servers: readonly McpServer[], signal?: AbortSignal): Promise<ToolSurvey['tools']> {
    await Promise.all(servers.map((server) => this.warnOfUnset(server)));
    const { tools, failures } = await this.surveyOf(servers, signal);
    for (const failure of failures) this.scope.notify(failure);
    return tools;
  }

  private async surveyOf(servers: readonly McpServer[], signal?: AbortSignal): Promise<ToolSurvey> {
    const results = await Promise.allSettled(servers.map((server) => this.toolsOf(server, signal)));
    signal?.throwIfAborted();
    return {
      tools: new Map(results.flatMap((result) => (result.status === 'fulfilled' ? [...result.value] : []))),
      failures: results.flatMap((result) => (result.status === 'rejected' ? [messageOf(result.reason)] : [])),
    };
  }

  private async toolsOf(server: McpServer, signal?: AbortSignal): Promise<Map<string, McpTool>> {
    const { toolNames } = this.pool;
    const { cwd } = this.scope;
    try {
      const available = await this.use(server, signal, (open) => unlessAborted(this.list(server, open), signal));
      return new Map([...available].filter(([name]) => this.scope.isOffered(name)));
    } catch (error) {
      // Names that were known stay, or one bad moment would put the directory into the conversation twice more.
      if (!signal?.aborted && !toolNames.get(server, cwd)) toolNames.set(server, cwd, 'failed');
      throw error;
    }
  }

  private async list(server: McpServer, connection: Connection): Promise<Map<string, McpTool>> {
    const tools = await connection.tools(this.scope.settings.connectSeconds);
    const available = toolsByName(server.name, tools, connection.offers('resources'));
    this.pool.toolNames.set(server, this.scope.cwd, [...available.keys()]);
    return available;
  }

  private async use<T>(
    server: McpServer,
    signal: AbortSignal | undefined,
    work: (connection: Connection) => Promise<T>,
  ): Promise<T> {
    // If this listing fails, the next use lists again and reports it.
    const onToolsChanged = (connection: Connection): void => void this.list(server, connection).catch(() => undefined);
    return this.pool.use(await this.targetOf(server), { settings: this.scope.settings, signal, onToolsChanged }, work);
  }

  private async targetOf({ name, entry }: McpServer): Promise<ResolvedServer> {
    const env = await this.scope.environment();
    const { entry: expanded, used } = expandVariables(entry, env);
    const { cwd, roots = [cwd] } = this.scope;
    return {
      name,
      entry: expanded,
      cwd,
      env,
      variables: used,
      roots: (await hasOwnFolder(expanded, cwd)) ? [] : roots,
    };
  }

  private async warnOfUnset({ name, source, entry }: McpServer): Promise<void> {
    for (const variable of expandVariables(entry, await this.scope.environment()).unset) {
      this.scope.notify(
        `The MCP server ${name} in ${source} uses \${${variable}}, which is not set and stays as written.`,
      );
    }
  }

  private serverFor(fullName: string): McpServer | undefined {
    return this.scope.servers.find(({ name }) => name === serverOf(fullName));
  }

  private listing(signal: AbortSignal): CallOptions {
    return { seconds: this.scope.settings.connectSeconds, signal };
  }

  private callSeconds({ entry }: McpServer): number {
    return entry.timeout === undefined ? this.scope.settings.callSeconds : entry.timeout / 1000;
  }
}

/**
 * Whether its last argument is a folder. A server such as server-filesystem would put the roots in that folder's place,
 * and so lose the one that the user gave it and gain others.
 */
async function hasOwnFolder(entry: ServerEntry, cwd: string): Promise<boolean> {
  const last = entry.type === 'stdio' ? entry.args.at(-1) : undefined;
  if (!last) return false;
  return (
    /^~(\/|$)/.test(last) ||
    fs.stat(path.resolve(cwd, last)).then(
      (stats) => stats.isDirectory(),
      () => false,
    )
  );
}

function noSuchTool(name: string): string {
  return `There is no tool named ${name}, or no longer. ToolSearch finds those that there are.`;
}

/** Whatever became of the listing, the call itself was not sent. */
function beforeTheCall(error: unknown): never {
  throw error instanceof McpFailure && error.outcome !== 'stale' ? new McpFailure(error.message, 'unsent') : error;
}
