import { types } from 'node:util';
import { UnauthorizedError } from '@modelcontextprotocol/sdk/client/auth.js';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport, SseError } from '@modelcontextprotocol/sdk/client/sse.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport, StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { OAuthError } from '@modelcontextprotocol/sdk/server/auth/errors.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import { McpError, type Request, ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { codeOf, messageOf } from '../../core/errors';
import { describeIssues } from '../../core/parse';
import { clip, plural, tail } from '../../core/text';
import { endProcesses, TAG_VARIABLE } from '../../platform/processes/process-table';
import { redacted, secretsIn } from '../../platform/secrets/redaction';
import { type ListedTool, pageSchema, toolSchema } from './content';
import { type LocalEntry, MAX_WAIT_SECONDS, type RemoteEntry, type ServerEntry } from './entry';
import { DeadlineError, McpFailure, type RequestOutcome, withTimeout } from './failure';
import { fetchFor, urlOf } from './http';
import { LoginFile, workerProvider } from './oauth';
import type { Reaper } from './reaper';

const CLIENT = { name: 'longhaul', version: '0.1.0' };
/** The deadlines are Longhaul's, so the SDK's own minute must never come first. */
const NO_TIMEOUT = { timeout: 2 * MAX_WAIT_SECONDS * 1000 };
const MAX_LISTED = 20_000;
const MAX_CAUSE_CHARS = 2000;
const STDERR_CHARS = 2000;
/** The SDK copies a message again for each chunk of it, so a much longer one would hold up the worker. */
const MAX_MESSAGE_BYTES = 10 * 1024 * 1024;
const END_SESSION_SECONDS = 2;

/** A server as it is reached: with its variables expanded. */
export interface ResolvedServer {
  readonly name: string;
  readonly entry: ServerEntry;
  readonly cwd: string;
  readonly env: Environment;
  /** The names of those that its entry uses. */
  readonly variables: readonly string[];
}

export interface CallOptions {
  readonly seconds: number;
  readonly signal?: AbortSignal;
  readonly progress?: (text: string) => void;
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
  private readonly client = new Client(CLIENT);
  /** Ends what closing the transport would leave behind. */
  private end: (() => Promise<void>) | undefined;
  /** The end of what a local server wrote there. */
  private stderr = '';
  private listing: Promise<ListedTool[]> | undefined;
  private closing: Promise<void> | undefined;
  private isProbing = false;
  private hasOverflowed = false;
  /** Undefined while the list is out of date. */
  listed: readonly ListedTool[] | undefined;

  constructor(
    private readonly target: ResolvedServer,
    private readonly options: ConnectionOptions,
  ) {}

  async open(): Promise<void> {
    const { client, options } = this;
    const { entry } = this.target;
    client.onclose = () => {
      void this.close();
      options.onBroken();
    };
    try {
      const transport = entry.type === 'stdio' ? this.localTransport(entry) : await this.remoteTransport(entry);
      if (this.closing) throw new Error('the worker is stopping');
      await withTimeout(options.connectSeconds, () => client.connect(transport, NO_TIMEOUT));
    } catch (error) {
      const verb = entry.type === 'stdio' ? 'started' : 'reached';
      const advice = error instanceof DeadlineError ? ' If it is only slow, raise mcp.connectSeconds.' : '';
      throw this.failure(`could not be ${verb}: ${this.causeOf(error)}.${advice}`, 'unsent');
    }
    client.onerror = (error) => this.onStreamError(error);
    client.setNotificationHandler(ToolListChangedNotificationSchema, () => {
      this.listing = this.listed = undefined;
      options.onToolsChanged();
    });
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
    return this.attempt(call, async (signal) => {
      const answer = await this.client.request({ method, params }, z.unknown(), {
        ...NO_TIMEOUT,
        signal,
        onprogress: ({ progress, total, message }) =>
          call.progress?.(message ?? (total === undefined ? `${progress}` : `${progress} of ${total}`)),
      });
      return schema.parse(answer);
    });
  }

  close(): Promise<void> {
    return (this.closing ??= (async () => {
      await this.end?.();
      await this.client.close();
    })().catch(() => undefined));
  }

  private localTransport({ command, args, env: own }: LocalEntry): Transport {
    const tag = this.options.reaper.newTag();
    const inherited = Object.entries(this.target.env).filter((pair): pair is [string, string] => pair[1] !== undefined);
    const transport = new StdioClientTransport({
      command,
      args,
      cwd: this.target.cwd,
      env: { ...Object.fromEntries(inherited), ...own, [TAG_VARIABLE]: tag },
      stderr: 'pipe',
      maxBufferSize: MAX_MESSAGE_BYTES,
    });
    const decoder = new TextDecoder();
    transport.stderr?.on('data', (chunk: Buffer) => {
      this.stderr = tail(this.stderr + decoder.decode(chunk, { stream: true }), STDERR_CHARS);
    });
    this.end = () => endProcesses(tag);
    return transport;
  }

  private async remoteTransport(entry: RemoteEntry): Promise<Transport> {
    const url = urlOf(entry);
    const hasOwnToken = Object.keys(entry.headers).some((name) => name.toLowerCase() === 'authorization');
    const authProvider = hasOwnToken ? undefined : await workerProvider(new LoginFile(this.options.home, url));
    const options = { authProvider, fetch: fetchFor(entry) };
    if (entry.type === 'sse') return new SSEClientTransport(url, options);
    const transport = new StreamableHTTPClientTransport(url, options);
    // The server may be gone already, which is often why the connection is closed.
    this.end = () => withTimeout(END_SESSION_SECONDS, () => transport.terminateSession()).catch(() => undefined);
    return transport;
  }

  private async attempt<T>({ seconds, signal }: CallOptions, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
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
      await withTimeout(this.options.connectSeconds, (signal) => this.client.ping({ ...NO_TIMEOUT, signal }));
      return undefined;
    } catch (error) {
      if (error instanceof DeadlineError) return 'silent';
      return this.outcomeOf(error) === 'refused' ? undefined : 'gone';
    } finally {
      this.isProbing = false;
    }
  }

  private outcomeOf(error: unknown): RequestOutcome {
    if (error instanceof McpError) return this.closing ? 'unknown' : 'refused';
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
    if (error instanceof McpError && this.closing) return entry.type === 'stdio' ? 'it exited' : 'it went away';
    const status = statusOf(error);
    const message = messageOf(rootOf(error)) || (codeOf(rootOf(error)) ?? 'no reason was given');
    return clip(`${status ? `HTTP ${status}, ` : ''}${message}`, MAX_CAUSE_CHARS).replace(/[.\s]+$/, '');
  }

  private failure(what: string, outcome: RequestOutcome): McpFailure {
    const stderr = outcome === 'refused' ? '' : this.stderr.trim();
    const quoted = stderr ? ` Its stderr ends with:\n${stderr}` : '';
    // A server that is refused a key often quotes it, and this text is stored.
    const { name, env, variables } = this.target;
    const secrets = secretsIn(env, variables);
    return new McpFailure(`The MCP server ${name} ${redacted(`${what}${quoted}`, secrets)}`, outcome);
  }
}

function statusOf(error: unknown): number | undefined {
  const code = error instanceof StreamableHTTPError || error instanceof SseError ? error.code : undefined;
  return code !== undefined && code > 0 ? code : undefined;
}

function needsLogin(error: unknown): boolean {
  return error instanceof UnauthorizedError || error instanceof OAuthError || statusOf(error) === 401;
}

/** `fetch` says only that it failed, and keeps the reason in `cause`. */
function rootOf(error: unknown): unknown {
  return types.isNativeError(error) && error.name === 'TypeError' && error.cause ? error.cause : error;
}
