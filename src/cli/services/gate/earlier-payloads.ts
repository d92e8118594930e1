import { type Connection, isGrpcServiceError } from '@temporalio/client';
import { tsToMs } from '@temporalio/common';
import { type PayloadVisitor, visitPayloads } from './payloads';

const namespace = 'default';
const [RUNNING, CONTINUED_AS_NEW] = [1, 6];
const [ALL_EVENTS, CLOSE_EVENT] = [1, 2];
const NOT_FOUND = 5;

type Service = Connection['workflowService'];
type Time = Parameters<typeof tsToMs>[0];

/**
 * Visits what is still to be read of the payloads from before `beforeMs`: the histories of open workflows, the memos
 * and results of closed sessions, and schedules. The server is open to others by now, so nothing later counts.
 */
export async function findEarlierPayloads(service: Service, beforeMs: number, note: PayloadVisitor): Promise<void> {
  const isEarlier = (time: Time): boolean => Boolean(time) && tsToMs(time) < beforeMs;

  for await (const page of pages((nextPageToken) => service.listWorkflowExecutions({ namespace, nextPageToken }))) {
    for (const { execution, status, startTime, closeTime, parentExecution, memo } of page.executions) {
      const workflowId = execution?.workflowId ?? '';
      const wasOpen = Number(status) === RUNNING || !isEarlier(closeTime);
      if (!isEarlier(startTime) || (!wasOpen && (parentExecution || Number(status) === CONTINUED_AS_NEW))) continue;
      if (!wasOpen) visitPayloads(memo, workflowId, note);
      const request = { namespace, execution, historyEventFilterType: wasOpen ? ALL_EVENTS : CLOSE_EVENT };
      for await (const { history } of pages((nextPageToken) =>
        service.getWorkflowExecutionHistory({ ...request, nextPageToken }).catch(unlessGone),
      )) {
        const events = history?.events?.filter(({ eventTime }) => isEarlier(eventTime));
        visitPayloads(events, workflowId, note);
      }
    }
  }

  for await (const page of pages((nextPageToken) => service.listSchedules({ namespace, nextPageToken }))) {
    for (const { scheduleId } of page.schedules) {
      const { schedule, info } = (await service.describeSchedule({ namespace, scheduleId }).catch(unlessGone)) ?? {};
      if (isEarlier(info?.updateTime ?? info?.createTime)) visitPayloads(schedule, '', note);
    }
  }
}

/** A list may still show what has been deleted, or has passed its retention. */
function unlessGone(error: unknown): undefined {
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
