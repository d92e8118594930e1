import { StringDecoder } from 'node:string_decoder';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { Environment } from '../../core/environment';
import { tail } from '../../core/text';
import { endProcesses, TAG_VARIABLE } from '../../platform/processes/process-tree';
import { within } from './deadline';
import type { Entry, LocalEntry, RemoteEntry } from './entry';
import { fetchFor, urlOf } from './http';
import { LoginFile, workerProvider } from './oauth';
import type { Reaper } from './reaper';

const STDERR_CHARS = 2000;
/** The SDK copies a message again for each chunk of it, so a much longer one would hold up the worker. */
export const MAX_MESSAGE_BYTES = 10 * 1024 * 1024;
const FAREWELL_SECONDS = 2;

/** A server as it is reached: with its variables expanded. */
export interface Target {
  readonly name: string;
  readonly entry: Entry;
  readonly cwd: string;
  readonly env: Environment;
  /** The names of those that its entry uses. */
  readonly variables: readonly string[];
}

export interface Line {
  readonly transport: Transport;
  /** The end of what the server wrote there. */
  stderr(): string;
  /** Ends what closing the transport would leave behind. */
  end(): Promise<void>;
}

export async function lineTo(target: Target, home: string, reaper: Reaper): Promise<Line> {
  const { entry } = target;
  return entry.type === 'stdio' ? localLine(entry, target, reaper.newTag()) : remoteLine(entry, home);
}

function localLine({ command, args, env: own }: LocalEntry, { cwd, env }: Target, tag: string): Line {
  const inherited = Object.entries(env).filter((pair): pair is [string, string] => pair[1] !== undefined);
  const transport = new StdioClientTransport({
    command,
    args,
    cwd,
    env: { ...Object.fromEntries(inherited), ...own, [TAG_VARIABLE]: tag },
    stderr: 'pipe',
    maxBufferSize: MAX_MESSAGE_BYTES,
  });
  const decoder = new StringDecoder();
  let stderr = '';
  transport.stderr?.on('data', (chunk: Buffer) => (stderr = tail(stderr + decoder.write(chunk), STDERR_CHARS)));
  return { transport, stderr: () => stderr.trim(), end: () => endProcesses(tag) };
}

async function remoteLine(entry: RemoteEntry, home: string): Promise<Line> {
  const url = urlOf(entry);
  const hasOwnToken = Object.keys(entry.headers).some((name) => name.toLowerCase() === 'authorization');
  const authProvider = hasOwnToken ? undefined : await workerProvider(new LoginFile(home, url));
  const options = { authProvider, fetch: fetchFor(entry) };
  if (entry.type === 'sse') {
    return { transport: new SSEClientTransport(url, options), stderr: () => '', end: async () => undefined };
  }
  const transport = new StreamableHTTPClientTransport(url, options);
  // The server may be gone already, which is often why the line is ended.
  const end = (): Promise<void> => within(FAREWELL_SECONDS, () => transport.terminateSession()).catch(() => undefined);
  return { transport, stderr: () => '', end };
}
