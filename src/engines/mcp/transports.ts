// The ways to a server, and what their errors say.
import { types } from 'node:util';
import {
  OAuthError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  type Transport,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import type { Environment } from '../../core/environment';
import { tail } from '../../core/text';
import { endProcesses, TAG_VARIABLE } from '../../platform/processes/process-table';
import type { LocalEntry, RemoteEntry } from './entry';
import { withTimeout } from './failure';
import { fetchFor, urlOf } from './http';
import { LoginFile, workerProvider } from './oauth';

const STDERR_CHARS = 2000;
/** The SDK copies a message again for each chunk of it, so a much longer one would hold up the worker. */
export const MAX_MESSAGE_BYTES = 10 * 1024 * 1024;
const END_SESSION_SECONDS = 2;

export interface ServerLink {
  readonly transport: Transport;
  /** Ends what closing the transport would leave behind. */
  end(): Promise<void>;
  /** The end of what a local server wrote there. */
  stderr(): string;
}

/** With its own class, the SDK would start each server twice: once only to ask which revision it speaks. */
class OneProcessTransport extends StdioClientTransport {}

export function localLink(
  { command, args, env: own }: LocalEntry,
  cwd: string,
  env: Environment,
  tag: string,
): ServerLink {
  const inherited = Object.entries(env).filter((pair): pair is [string, string] => pair[1] !== undefined);
  const transport = new OneProcessTransport({
    command,
    args,
    cwd,
    env: { ...Object.fromEntries(inherited), ...own, [TAG_VARIABLE]: tag },
    stderr: 'pipe',
    maxBufferSize: MAX_MESSAGE_BYTES,
  });
  const decoder = new TextDecoder();
  let stderr = '';
  transport.stderr?.on('data', (chunk: Buffer) => {
    stderr = tail(stderr + decoder.decode(chunk, { stream: true }), STDERR_CHARS);
  });
  return { transport, end: () => endProcesses(tag), stderr: () => stderr };
}

export async function remoteLink(entry: RemoteEntry, home: string): Promise<ServerLink> {
  const url = urlOf(entry);
  const hasOwnToken = Object.keys(entry.headers).some((name) => name.toLowerCase() === 'authorization');
  const authProvider = hasOwnToken ? undefined : await workerProvider(new LoginFile(home, url));
  const options = { authProvider, fetch: fetchFor(entry) };
  const stderr = (): string => '';
  if (entry.type === 'sse')
    return { transport: new SSEClientTransport(url, options), end: async () => undefined, stderr };
  const transport = new StreamableHTTPClientTransport(url, options);
  // The server may be gone already, which is often why the connection is closed.
  const end = (): Promise<void> =>
    withTimeout(END_SESSION_SECONDS, () => transport.terminateSession()).catch(() => undefined);
  return { transport, end, stderr };
}

export function statusOf(error: unknown): number | undefined {
  const code = error instanceof SdkHttpError ? error.status : error instanceof SseError ? error.code : undefined;
  return code !== undefined && code > 0 ? code : undefined;
}

export function needsLogin(error: unknown): boolean {
  return error instanceof UnauthorizedError || error instanceof OAuthError || statusOf(error) === 401;
}

export function isClosed(error: unknown): boolean {
  return error instanceof SdkError && [SdkErrorCode.ConnectionClosed, SdkErrorCode.NotConnected].includes(error.code);
}

/** Some older servers exit or fail when the first request is not `initialize`. */
export function mayBeOlder(error: unknown): boolean {
  return isClosed(error) || (error instanceof SdkError && error.code === SdkErrorCode.EraNegotiationFailed);
}

/** `fetch` says only that it failed, and keeps the reason in `cause`. */
export function rootOf(error: unknown): unknown {
  return types.isNativeError(error) && error.name === 'TypeError' && error.cause ? error.cause : error;
}
