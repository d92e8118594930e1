import { Connection, isGrpcServiceError } from '@temporalio/client';
import { msToTs, tsToMs } from '@temporalio/common';
import { SHARED_TASK_QUEUE } from '../../core/session-api';
import { SEARCH_ATTRIBUTES } from '../../core/visibility';
import type { Tls } from '../../platform/configuration/temporal';
import { recordEarlierPayloads } from '../../platform/store/codecs';
import { type PayloadVisitor, visitPayloads } from './gate/payloads';
import { markerNamespace } from './server';
import type { WithoutTimeLimit } from './service-registry';

const namespace = 'default';
const RETENTION = '30 days';
const KEYWORD = 2;
const CALL_LIMIT_MS = 2000;
const READ_ALL_LIMIT_MS = 10 * 60_000;

/** Throws unless the server of `database` answers at `address`. It then keeps sessions 30 days, and can search them. */
export function prepareServer(address: string, database: string, tls?: Tls): Promise<void> {
  return withServer({ address, tls }, async ({ workflowService, operatorService }) => {
    await workflowService.describeNamespace({ namespace: markerNamespace(database) });
    await workflowService.updateNamespace({
      namespace,
      config: { workflowExecutionRetentionTtl: msToTs(RETENTION) },
    });
    const { customAttributes } = await operatorService.listSearchAttributes({ namespace });
    const missing = Object.values(SEARCH_ATTRIBUTES).filter((name) => !(name in customAttributes));
    if (missing.length === 0) return;
    const searchAttributes = Object.fromEntries(missing.map((name) => [name, KEYWORD]));
    await operatorService.addSearchAttributes({ namespace, searchAttributes });
  });
}

/** Where payloads are sealed, makes sure that those from before the key are on record, so that they stay valid. */
export function prepareSealing(
  address: string,
  sealKeyFile: string,
  tls: Tls,
  withoutTimeLimit: WithoutTimeLimit,
): Promise<void> {
  const words = 'Reading the sessions from before the encryption key. This is done once.';
  return recordEarlierPayloads(sealKeyFile, (beforeMs, note) => {
    const find = (server: Connection): Promise<void> => findEarlierPayloads(server.workflowService, beforeMs, note);
    return withoutTimeLimit(words, () => withServer({ address, tls }, find, READ_ALL_LIMIT_MS));
  });
}

/** Throws unless the worker with this pid asks for work. */
export function checkWorker(address: string, pid: number, tls?: Tls): Promise<void> {
  return withServer({ address, tls }, async ({ workflowService }) => {
    const { pollers } = await workflowService.describeTaskQueue({
      namespace,
      taskQueue: { name: SHARED_TASK_QUEUE },
    });
    if (!pollers.some(({ identity }) => identity?.startsWith(`${pid}@`))) throw new Error('it does not poll for work');
  });
}

// A connection for each try: one that has been refused waits a second before it tries again.
async function withServer(
  server: { address: string; tls: Tls | undefined },
  calls: (connection: Connection) => Promise<void>,
  limitMs = CALL_LIMIT_MS,
): Promise<void> {
  const connection = Connection.lazy({
    ...server,
    interceptors: [],
    channelArgs: {
      'grpc.enable_http_proxy': 0,
      'grpc.use_local_subchannel_pool': 1,
      'grpc.max_receive_message_length': -1,
    },
  });
  await connection.withDeadline(Date.now() + limitMs, () => calls(connection)).finally(() => connection.close());
}

const [RUNNING, CONTINUED_AS_NEW] = [1, 6];
const [ALL_EVENTS, CLOSE_EVENT] = [1, 2];
const NOT_FOUND = 5;

type WorkflowService = Connection['workflowService'];
type Time = Parameters<typeof tsToMs>[0];

/**
 * Visits what is still to be read of the payloads from before `beforeMs`: the histories of open workflows, the memos
 * and results of closed sessions, and schedules. The server is open to others by now, so nothing later counts.
 */
async function findEarlierPayloads(service: WorkflowService, beforeMs: number, note: PayloadVisitor): Promise<void> {
  const isEarlier = (time: Time): boolean => Boolean(time) && tsToMs(time) < beforeMs;

  for await (const page of pages((nextPageToken) => service.listWorkflowExecutions({ namespace, nextPageToken }))) {
    for (const { execution, status, startTime, closeTime, parentExecution, memo } of page.executions) {
      const workflowId = execution?.workflowId ?? '';
      const wasOpen = Number(status) === RUNNING || !isEarlier(closeTime);
      if (!isEarlier(startTime) || (!wasOpen && (parentExecution || Number(status) === CONTINUED_AS_NEW))) continue;
      if (!wasOpen) visitPayloads(memo, workflowId, note);
      const request = { namespace, execution, historyEventFilterType: wasOpen ? ALL_EVENTS : CLOSE_EVENT };
      for await (const { history } of pages((nextPageToken) =>
        service.getWorkflowExecutionHistory({ ...request, nextPageToken }).catch(ignoreNotFound),
      )) {
        const events = history?.events?.filter(({ eventTime }) => isEarlier(eventTime));
        visitPayloads(events, workflowId, note);
      }
    }
  }

  for await (const page of pages((nextPageToken) => service.listSchedules({ namespace, nextPageToken }))) {
    for (const { scheduleId } of page.schedules) {
      const { schedule, info } =
        (await service.describeSchedule({ namespace, scheduleId }).catch(ignoreNotFound)) ?? {};
      if (isEarlier(info?.updateTime ?? info?.createTime)) visitPayloads(schedule, '', note);
    }
  }
}

/** A list may still show what has been deleted, or has passed its retention. */
function ignoreNotFound(error: unknown): undefined {
  if (isGrpcServiceError(error) && Number(error.code) === NOT_FOUND) return undefined;
  throw error;
}

async function* pages<Page extends { nextPageToken: Uint8Array }>(
  fetchPage: (token: Uint8Array | undefined) => Promise<Page | undefined>,
): AsyncGenerator<Page> {
  let token: Uint8Array | undefined;
  do {
    const page = await fetchPage(token);
    if (!page) return;
    yield page;
    token = page.nextPageToken;
  } while (token.length > 0);
}
