// Histories in Temporal's JSON, less what a replay never reads, and with payloads that can be read and searched.
import type { Client } from '@temporalio/client';
import { historyFromJSON, historyToJSON } from '@temporalio/common/lib/proto-utils';
import { PADDING } from './scenario';

type History = ReturnType<typeof historyFromJSON>;

export interface Execution {
  readonly workflowId: string;
  readonly runId: string;
}

export interface Run {
  readonly workflowId: string;
  readonly history: History;
}

/** Some of these name the machine, and the others only take room. */
const UNREAD = new Set([
  'identity',
  'taskId',
  'version',
  'requestId',
  'workerVersion',
  'userMetadata',
  'stackTrace',
  'meteringMetadata',
]);
const JSON_PLAIN = Buffer.from('json/plain').toString('base64');

/** These runs, and all that they started or continued as. */
export async function runsFrom(temporal: Client, executions: readonly Execution[]): Promise<Run[]> {
  const runs: Run[] = [];
  for (const { workflowId, runId } of executions) {
    const history = await temporal.workflow.getHandle(workflowId, runId).fetchHistory();
    const sequels = (history.events ?? []).flatMap((event) => {
      const child = event.childWorkflowExecutionStartedEventAttributes?.workflowExecution;
      const next = child?.runId ?? event.workflowExecutionContinuedAsNewEventAttributes?.newExecutionRunId;
      return next ? { workflowId: child?.workflowId ?? workflowId, runId: next } : [];
    });
    runs.push({ workflowId, history }, ...(await runsFrom(temporal, sequels)));
  }
  return runs;
}

/** One event a line. */
export function historiesAsText(runs: readonly Run[]): string {
  const texts = runs.map(({ workflowId, history }) => {
    const { events } = JSON.parse(historyToJSON(history), compact) as { events: unknown[] };
    const lines = events.map((event) => JSON.stringify(event));
    return `{"workflowId":${JSON.stringify(workflowId)},"events":[\n${lines.join(',\n')}\n]}`;
  });
  return `[${texts.join(',\n')}]\n`;
}

export function historiesIn(text: string): Run[] {
  const runs = JSON.parse(text, expand) as { workflowId: string; events: object[] }[];
  return runs.map(({ workflowId, events }) => ({
    workflowId,
    history: historyFromJSON({ events: events.map(typed) }),
  }));
}

/** An event's attributes are named after its type. */
function typed(event: object): object {
  const [, first = '', rest] = /\b(\w)(\w+)EventAttributes\b/.exec(Object.keys(event).join(' ')) ?? [];
  return { ...event, eventType: `${first.toUpperCase()}${rest}` };
}

function compact(key: string, value: unknown): unknown {
  const { kind, metadata, data } = (value ?? {}) as { kind?: string; metadata?: Record<string, string>; data?: string };
  if (UNREAD.has(key) || key === 'eventType' || kind === 'TASK_QUEUE_KIND_STICKY') return undefined;
  if (metadata?.encoding !== JSON_PLAIN || data === undefined) return value;
  const { encoding: _, ...more } = metadata;
  const json: unknown = JSON.parse(Buffer.from(data, 'base64').toString());
  return { $json: json === PADDING ? '' : json, ...more };
}

function expand(_: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || !('$json' in value)) return value;
  const { $json, ...more } = value;
  return { metadata: { encoding: JSON_PLAIN, ...more }, data: Buffer.from(JSON.stringify($json)).toString('base64') };
}
