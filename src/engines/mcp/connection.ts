import { createRequire } from 'node:module';
import {
  Client,
  isInputRequiredResult,
  ProtocolError,
  type Request,
  type RequestOptions,
  SseError,
  UrlElicitationRequiredError,
} from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { codeOf, messageOf } from '../../core/errors';
import { describeIssues } from '../../core/parse';
import { clip, plural } from '../../core/text';
import { redacted, secretsIn } from '../../platform/secrets/redaction';
import { callResultSchema, type ListedTool, pageSchema, toolSchema } from './content';
import type { CallRetry, CallStep, Elicit } from './elicitation';
import { MAX_WAIT_SECONDS, type ServerEntry } from './entry';
import { DeadlineError, McpFailure, type RequestOutcome, type Untimed, withTimeout } from './failure';
import type { Reaper } from './reaper';
import { ServerRequests } from './server-requests';
import {
  isClosed,
  localLink,
  MAX_MESSAGE_BYTES,
  mayBeOlder,
  needsLogin,
  remoteLink,
  rootOf,
  type ServerLink,
  statusOf,
} from './transports';

const { version } = createRequire(__filename)('longhaul/package.json') as { version: string };
const CLIENT = { name: 'longhaul', version };
/** The deadlines are Longhaul's, so the SDK's own minute must never come first. */
const NO_TIMEOUT = { timeout: 2 * MAX_WAIT_SECONDS * 1000 };
/** A server of 2025-11-25 or before. */
const OLDER = { kind: 'legacy' } as const;
const MAX_LISTED = 20_000;
const MAX_CAUSE_CHARS = 2000;

/** A server as it is reached: with its variables expanded. */
export interface ResolvedServer {
  readonly name: string;
  readonly entry: ServerEntry;
  readonly cwd: string;
  readonly env: Environment;
  /** The names of those that its entry uses. */
  readonly variables: readonly string[];
  /** The folders that it is told to work in, if any. */
  readonly roots: readonly string[];
}

export interface CallOptions {
  readonly seconds: number;
  readonly signal?: AbortSignal;
  readonly progress?: (text: string) => void;
  /** Without it, a question is declined. */
  readonly elicit?: Elicit;
  readonly retry?: CallRetry;
}

interface ConnectionOptions {
  readonly home: string;
  readonly reaper: Reaper;
  readonly connectSeconds: number;
  onToolsChanged(): void;
  /** It is not to be used for anything new. */
  onBroken(): void;
}

/** One session with one server. It is never opened twice: the pool makes another. */
export class Connection {
  private readonly client: Client;
  private readonly requests: ServerRequests;
  private link: ServerLink | undefined;
  private listing: Promise<ListedTool[]> | undefined;
  private closing: Promise<void> | undefined;
  private isProbing = false;
  private hasOverflowed = false;
  /** Undefined while the list is out of date. */
  listed: readonly ListedTool[] | undefined;

  constructor(
    private readonly target: ResolvedServer,
    private readonly options: ConnectionOptions,
  ) {
    // An older local server may ignore the question which revision it speaks, and must have time left to start.
    const probe = { timeoutMs: (options.connectSeconds * 1000) / (target.entry.type === 'stdio' ? 2 : 1) };
    this.client = new Client(CLIENT, { versionNegotiation: { mode: 'auto', probe }, logger: {} });
    this.requests = new ServerRequests(this.client, target.roots);
  }

  async open(): Promise<void> {
    const { client, options } = this;
    const { entry } = this.target;
    try {
      if (entry.type === 'sse') await this.connect(OLDER);
      else
        await this.connect().catch((error: unknown) =>
          mayBeOlder(error) ? this.connect(OLDER) : Promise.reject(error),
        );
    } catch (error) {
      const verb = entry.type === 'stdio' ? 'started' : 'reached';
      const advice = error instanceof DeadlineError ? ' If it is only slow, raise mcp.connectSeconds.' : '';
      throw this.failure(`could not be ${verb}: ${this.causeOf(error)}.${advice}`, 'unsent');
    }
    client.onclose = () => {
      void this.close();
      options.onBroken();
    };
    client.onerror = (error) => this.onStreamError(error);
    client.setNotificationHandler('notifications/tools/list_changed', () => {
      this.listing = this.listed = undefined;
      options.onToolsChanged();
    });
    // Without it, a call of a tool that has changed is still answered with an error.
    if (this.isStateless && client.getServerCapabilities()?.tools?.listChanged)
      client.listen({ toolsListChanged: true }).catch(() => undefined);
  }

  offers(capability: 'tools' | 'prompts' | 'resources'): boolean {
    return this.client.getServerCapabilities()?.[capability] !== undefined;
  }

  tools(seconds: number): Promise<ListedTool[]> {
    if (this.listing) return this.listing;
    const listing = this.offers('tools')
      ? this.list('tools/list', 'tools', toolSchema, { seconds })
      : Promise.resolve([]);
    listing.then(
      (tools) => this.listing === listing && (this.listed = tools),
      () => this.listing === listing && (this.listing = undefined),
    );
    return (this.listing = listing);
  }

  /** Every page of a list, under one deadline, without the items that cannot be read. */
  list<T>(method: string, key: string, schema: z.ZodType<T>, call: CallOptions): Promise<T[]> {
    return this.attempt(call, async (signal) => {
      const items: unknown[] = [];
      const cursors = new Set<string | undefined>();
      for (let cursor: string | undefined; !cursors.has(cursor) && items.length < MAX_LISTED;) {
        cursors.add(cursor);
        // The SDK leaves a listener on the signal of each request, so each page gets its own.
        const options = { ...NO_TIMEOUT, signal: AbortSignal.any([signal]) };
        const page = await this.client.request({ method, params: { cursor } }, pageSchema, options);
        for (const item of z.array(z.unknown()).parse(page[key])) items.push(item);
        cursor = page.nextCursor || undefined;
      }
      return items.flatMap((item) => schema.safeParse(item).data ?? []);
    });
  }

  request<T>(method: string, params: Request['params'], schema: z.ZodType<T>, call: CallOptions): Promise<T> {
    return this.interactive(call, async (options) =>
      schema.parse(await this.client.request({ method, params }, z.unknown(), options)),
    );
  }

  callTool({ name, inputSchema }: ListedTool, input: Record<string, unknown>, call: CallOptions): Promise<CallStep> {
    const params = { name, arguments: input, ...call.retry };
    if (!this.isStateless) return this.request('tools/call', params, callResultSchema, call);
    // The schema says which arguments also go into headers.
    const toolDefinition = { name, inputSchema: { ...inputSchema, type: 'object' as const } };
    return this.interactive(call, async (options) => {
      const answer: unknown = await this.client.callTool(params, {
        ...options,
        toolDefinition,
        allowInputRequired: true,
      });
      return isInputRequiredResult(answer) ? this.requests.inputNeededBy(answer) : callResultSchema.parse(answer);
    });
  }

  close(): Promise<void> {
    return (this.closing ??= (async () => {
      await this.link?.end();
      await this.client.close();
    })().catch(() => undefined));
  }

  private async connect(prior?: { kind: 'legacy' }): Promise<void> {
    const { entry, cwd, env } = this.target;
    const { home, reaper, connectSeconds } = this.options;
    await this.link?.end();
    const link = entry.type === 'stdio' ? localLink(entry, cwd, env, reaper.newTag()) : await remoteLink(entry, home);
    if (this.closing) throw new Error('the worker is stopping');
    this.link = link;
    await withTimeout(connectSeconds, () => this.client.connect(link.transport, { ...NO_TIMEOUT, prior }));
  }

  private get isStateless(): boolean {
    return this.client.getProtocolEra() === 'modern';
  }

  /** A request about which the server may ask the user. */
  private interactive<T>(call: CallOptions, send: (options: RequestOptions) => Promise<T>): Promise<T> {
    return this.attempt(call, async (signal, untimed) => {
      using _request = this.requests.track(call.elicit, untimed);
      return await send({
        ...NO_TIMEOUT,
        signal,
        onprogress: ({ progress, total, message }) =>
          call.progress?.(message ?? (total === undefined ? `${progress}` : `${progress} of ${total}`)),
      });
    });
  }

  private async attempt<T>(
    { seconds, signal }: CallOptions,
    work: (signal: AbortSignal, untimed: Untimed) => Promise<T>,
  ): Promise<T> {
    if (this.closing) throw this.failure('has closed the connection.', 'stale');
    try {
      return await withTimeout(seconds, work, signal);
    } catch (error) {
      signal?.throwIfAborted();
      const outcome = this.outcomeOf(error);
      if (outcome === 'stale' || outcome === 'unsent') this.options.onBroken();
      if (error instanceof DeadlineError) void this.probe().then((fault) => fault && this.options.onBroken());
      throw this.failure(
        `${outcome === 'refused' ? 'answered with an error' : 'failed'}: ${this.causeOf(error)}.`,
        outcome,
      );
    }
  }

  private onStreamError(error: Error): void {
    this.hasOverflowed ||= error.message.startsWith('ReadBuffer exceeded');
    // The older transport would reconnect into a session that was never initialised.
    if (error instanceof SseError) return void this.client.close();
    if (!error.message.startsWith('SSE stream disconnected')) return;
    // A dead HTTP server closes nothing, and the SDK would leave its calls waiting until their deadlines.
    void this.probe().then((fault) => (fault === 'gone' ? this.client.close() : undefined));
  }

  private async probe(): Promise<'silent' | 'gone' | undefined> {
    if (this.isProbing || this.closing) return undefined;
    this.isProbing = true;
    try {
      await withTimeout(this.options.connectSeconds, (signal): Promise<unknown> =>
        this.client[this.isStateless ? 'discover' : 'ping']({ ...NO_TIMEOUT, signal }),
      );
      return undefined;
    } catch (error) {
      if (error instanceof DeadlineError) return 'silent';
      return this.outcomeOf(error) === 'refused' ? undefined : 'gone';
    } finally {
      this.isProbing = false;
    }
  }

  private outcomeOf(error: unknown): RequestOutcome {
    if (error instanceof ProtocolError) return 'refused';
    const status = statusOf(error) ?? 0;
    // The protocol says 404 for a session that is gone, but the SDK's own examples say 400.
    if (status === 400 || status === 404) return 'stale';
    const isTurnedAway = needsLogin(error) || (status > 400 && status < 500);
    return isTurnedAway || codeOf(rootOf(error)) === 'ECONNREFUSED' ? 'unsent' : 'unknown';
  }

  private causeOf(error: unknown): string {
    const { name, entry, cwd } = this.target;
    if (needsLogin(error)) return `it wants a login. Run \`longhaul mcp login ${name}\`, or check its "headers"`;
    if (error instanceof z.ZodError) return `its answer is not valid MCP (${describeIssues(error)})`;
    if (entry.type === 'stdio' && codeOf(error) === 'ENOENT') return `${entry.command} was not found from ${cwd}`;
    if (this.hasOverflowed) return `it sent a message of over ${plural(MAX_MESSAGE_BYTES, 'byte')}. Ask for less`;
    if (isClosed(error)) return entry.type === 'stdio' ? 'it exited' : 'it went away';
    if (error instanceof UrlElicitationRequiredError)
      return clip(
        `the user must first visit ${error.elicitations.map(({ url, message }) => `${url} (${message})`).join(' and ')}`,
        MAX_CAUSE_CHARS,
      );
    const status = statusOf(error);
    const message = messageOf(rootOf(error)) || (codeOf(rootOf(error)) ?? 'no reason was given');
    const code = error instanceof ProtocolError ? `MCP error ${error.code}: ` : status ? `HTTP ${status}, ` : '';
    return clip(`${code}${message}`, MAX_CAUSE_CHARS).replace(/[.\s]+$/, '');
  }

  private failure(what: string, outcome: RequestOutcome): McpFailure {
    const stderr = outcome === 'refused' ? '' : this.link?.stderr().trim();
    const quoted = stderr ? ` Its stderr ends with:\n${stderr}` : '';
    // A server that is refused a key often quotes it, and this text is stored.
    const { name, env, variables } = this.target;
    const secrets = secretsIn(env, variables);
    return new McpFailure(`The MCP server ${name} ${redacted(`${what}${quoted}`, secrets)}`, outcome);
  }
}
