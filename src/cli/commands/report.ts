import fs from 'node:fs/promises';
import path from 'node:path';
import { type Client, WorkflowFailedError, WorkflowNotFoundError } from '@temporalio/client';
import { SessionStore } from '../../agent/state/session-store';
import { queryServer } from '../../client/connection';
import type { BatchStatus } from '../../core/batch-api';
import { messageOf, UserError } from '../../core/errors';
import { reportDataOf } from '../../features/batch/report/data';
import { reportPage } from '../../features/batch/report/page';
import type { WorkflowState } from '../../features/batch/report/state';
import { fixIdsOf, pullRequestsOf } from '../../features/delivery/delivery-store';
import { storageIn } from '../../platform/store/storage';
import { namedServer, ownServer, webUiLink } from '../services/services';
import { print } from '../view/terminal';

const STATE_LIMIT_MS = 5000;

export async function report(id: string, { output }: { output?: string }): Promise<void> {
  const storage = storageIn(process.env);
  const linkTo = await webUiLink(process.env);
  const data = await reportDataOf(storage, id, { linkTo, stateOf, pullRequestsOf, fixIdsOf });
  const { folder } = new SessionStore(storage, id);
  const file = path.resolve(output ?? path.join(folder, 'report.html'));
  if (!output) await fs.mkdir(folder, { recursive: true, mode: 0o700 });
  await fs.writeFile(file, reportPage(data)).catch((error: unknown) => {
    throw new UserError(`The report could not be written: ${messageOf(error)}`);
  });
  print(file);
}

/** It starts no server and waits for none, since the rest of a report needs only the store. */
async function stateOf(batchId: string): Promise<WorkflowState> {
  const { env } = process;
  try {
    const target = await (env.TEMPORAL_ADDRESS ? namedServer(env.TEMPORAL_ADDRESS, env) : ownServer(env));
    if (!target) return { kind: 'no_server' };
    return await queryServer(target, env, STATE_LIMIT_MS, (client) => stateOn(client, batchId));
  } catch (error) {
    return error instanceof WorkflowNotFoundError ? { kind: 'closed' } : { kind: 'no_server' };
  }
}

async function stateOn(client: Client, batchId: string): Promise<WorkflowState> {
  const workflow = client.workflow.getHandle(batchId);
  const how = (await workflow.describe()).status.name.toLowerCase().replace('_', ' ');
  if (how === 'running') {
    const status = await workflow.query<BatchStatus>('status').catch(() => undefined);
    return status ? { kind: 'open', status } : { kind: 'no_worker' };
  }
  const failure: unknown = how === 'completed' ? undefined : await workflow.result().catch((error: unknown) => error);
  return {
    kind: 'closed',
    how,
    why: failure instanceof WorkflowFailedError ? (failure.cause ?? failure).message : undefined,
  };
}
