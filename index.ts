// The library. It loads the worker's code only for `createWorker`.
import type { Tool } from './src/agent/tools/define-tool';
import { namedServer, reachTemporal } from './src/cli/services/services';
import { LonghaulClient } from './src/client/client';
import type { Environment } from './src/core/environment';
import { UserError } from './src/core/errors';
import { visible } from './src/core/text';
import type { LonghaulWorker } from './worker';

export { z } from 'zod';
export type { BatchHandle, RunEvent, SessionHandle } from './src/client/run-handle';
export type { PendingApproval } from './src/core/approvals';
export type { BatchResult, BatchStatus } from './src/core/batch-api';
export type { SessionResult, SessionStatus } from './src/core/session-api';
export type { SessionInput } from './src/core/session-input';
export { defineTool, type Tool, type ToolOutput } from './src/agent/tools/define-tool';
export type { ToolContext } from './src/agent/tools/tool-context';
export type { Listed } from './src/client/client';
export { type LonghaulClient, type LonghaulWorker, UserError };

export interface Options {
  /** By default `process.env`. It is read as the command line reads it. */
  readonly env?: Environment;
}

/** Connects to the server that TEMPORAL_ADDRESS names, or else starts Longhaul's own services in the background. */
export async function connect({ env = process.env }: Options = {}): Promise<LonghaulClient> {
  return LonghaulClient.connect(await reachTemporal(env, (line) => console.error(visible(line))), env);
}

/** A worker in this process, with tools of your own, for the server that TEMPORAL_ADDRESS names. */
export async function createWorker(options: Options & { tools?: readonly Tool[] } = {}): Promise<LonghaulWorker> {
  const { env = process.env, tools } = options;
  if (!env.TEMPORAL_ADDRESS) {
    throw new UserError("createWorker needs TEMPORAL_ADDRESS. For Longhaul's own worker, use the toolModules setting.");
  }
  const worker = await import('./worker/index.js');
  return worker.createWorker(await namedServer(env.TEMPORAL_ADDRESS, env), env, tools);
}
