import { existsSync } from 'node:fs';
import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { arrayFromPayloads } from '@temporalio/common';
import { asking } from '../../../client/connection';
import type { Environment } from '../../../core/environment';
import { messageOf, UserError } from '../../../core/errors';
import type { Running, Witness } from '../../../features/gc/census';
import type { TemporalTarget } from '../../../platform/configuration/temporal';
import { ServiceRegistry } from '../../services/service-registry';
import { namedServer, ownServer } from '../../services/services';

const ANSWER_LIMIT_MS = 120_000;
const RUNNING =
  "ExecutionStatus = 'Running' AND WorkflowType IN ('agentSession', 'agentBatch', 'agentDream', 'agentCompensation')";

/** Nobody can say which sessions are running. */
export class NoWitness extends UserError {}

/** Asks every server on which this home may have sessions: the one that is named, and its own if it has had one. */
export class TemporalWitness implements Witness {
  constructor(private readonly env: Environment) {}

  async running(): Promise<Running> {
    const inputs = await this.askAll(async (client) => {
      const found: unknown[] = [];
      for await (const { workflowId, runId } of client.workflow.list({ query: RUNNING }))
        found.push({ workflowId }, ...(await inputOf(client, workflowId, runId)));
      return found;
    });
    const values = (...fields: string[]): string[] =>
      inputs
        .flatMap((input) => fields.map((field): unknown => Reflect.get(Object(input), field)))
        .filter((value) => typeof value === 'string');
    return {
      sessionIds: values('workflowId', 'resume', 'retry', 'sessionId'),
      environmentIds: values('environmentId'),
    };
  }

  runningAmong(ids: readonly string[]): Promise<string[]> {
    return this.askAll(async (client) => {
      const running: string[] = [];
      for (const id of ids) {
        const described = await client.workflow.getHandle(id).describe().catch(unlessUnknown);
        if (described?.status.name === 'RUNNING') running.push(id);
      }
      return running;
    });
  }

  private async askAll<T>(ask: (client: Client) => Promise<T[]>): Promise<T[]> {
    const answers = (await this.servers()).map((target) =>
      asking(target, this.env, ANSWER_LIMIT_MS, ask).catch((error: unknown) => {
        const cause = error instanceof Error && error.cause ? error.cause : error;
        throw new NoWitness(`Temporal at ${target.connection.address} cannot say what is running: ${messageOf(cause)}`);
      }),
    );
    return (await Promise.all(answers)).flat();
  }

  private async servers(): Promise<TemporalTarget[]> {
    const { env } = this;
    if (env.LONGHAUL_STORE)
      throw new NoWitness('With LONGHAUL_STORE set, this home does not show what a session needs.');
    const named = env.TEMPORAL_ADDRESS ? [await namedServer(env.TEMPORAL_ADDRESS, env)] : [];
    if (named.length > 0 && !existsSync(new ServiceRegistry(env).database)) return named;
    const own = await ownServer(env);
    if (own) return [...named, own];
    throw new NoWitness("Longhaul's own server is down, and only it knows what is running. Run `longhaul up` first.");
  }
}

/** The arguments of a run. Those of a compensation are a list. */
async function inputOf({ workflowService, options }: Client, workflowId: string, runId: string): Promise<unknown[]> {
  const { history } = await workflowService.getWorkflowExecutionHistory({
    namespace: options.namespace,
    execution: { workflowId, runId },
    maximumPageSize: 1,
  });
  let payloads = history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
  const { payloadConverter, payloadCodecs } = options.loadedDataConverter;
  const context = { type: 'workflow', namespace: options.namespace, workflowId } as const;
  for (const codec of payloadCodecs.toReversed()) payloads = await codec.decode(payloads, context);
  return arrayFromPayloads(payloadConverter, payloads).flat();
}

function unlessUnknown(error: unknown): undefined {
  if (error instanceof WorkflowNotFoundError) return undefined;
  throw error;
}
