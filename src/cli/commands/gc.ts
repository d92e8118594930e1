import { existsSync } from 'node:fs';
import path from 'node:path';
import { type Client, WorkflowNotFoundError } from '@temporalio/client';
import { arrayFromPayloads } from '@temporalio/common';
import { queryServer } from '../../client/connection';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { firstOf, formatBytes, plural } from '../../core/text';
import { durationMs } from '../../core/time';
import { GarbageCollector } from '../../features/gc/garbage-collector';
import type { TemporalTarget } from '../../platform/configuration/temporal';
import { longhaulHome } from '../../platform/configuration/variables';
import { withLock } from '../../platform/processes/lock';
import { ServiceRegistry } from '../services/service-registry';
import { namedServer, ownServer } from '../services/services';
import { indented, print, printJson, say } from '../view/terminal';

const MAX_NAMED_SESSIONS = 20;
const ANSWER_LIMIT_MS = 120_000;
const RUNNING =
  "ExecutionStatus = 'Running' AND WorkflowType IN ('agentSession', 'agentBatch', 'batchDelivery', 'agentDream', 'agentCompensation')";

interface GcFlags {
  olderThan?: string;
  dryRun?: boolean;
  outputFormat: 'text' | 'json';
}

export async function gc({ olderThan, dryRun = false, outputFormat }: GcFlags): Promise<void> {
  const { env } = process;
  const olderThanMs = olderThan === undefined ? undefined : durationMs(olderThan);
  if (Number.isNaN(olderThanMs))
    throw new UserError(`--older-than needs a duration, such as 30d or 12h, and not ${JSON.stringify(olderThan)}.`);

  const home = longhaulHome(env);
  const collector = new GarbageCollector(env, dryRun);
  async function collect(): Promise<void> {
    // Ctrl-C must not leave sessions without their heads.
    const interrupted = new AbortController();
    const interrupt = (): void => interrupted.abort();
    process.once('SIGINT', interrupt);
    await collector.sweepSessions(new TemporalRuns(env), olderThanMs, interrupted.signal).catch((error: unknown) => {
      if (interrupted.signal.aborted) return;
      if (!(error instanceof CannotTellWhatRuns)) throw error;
      if (olderThan !== undefined) throw new UserError(`Nothing was removed. ${error.message}`);
      collector.notes.push(`Worktrees and environments were left alone. ${error.message}`);
    });
    process.off('SIGINT', interrupt);
    if (interrupted.signal.aborted) throw new UserError('Interrupted. Every session is whole or gone.');
    await collector.sweepFiles();
  }
  if (existsSync(home)) await (dryRun ? collect() : withLock(path.join(home, 'gc', 'lock'), say, collect));

  const { trash, sessions, notes } = collector;
  const removed = [...trash.tallies].map(([kind, tally]) => ({ kind, ...tally }));
  const bytes = removed.reduce((sum, tally) => sum + tally.bytes, 0);
  if (outputFormat === 'json') return printJson({ dry_run: dryRun, bytes, removed, sessions, notes });

  for (const note of notes) say(note);
  // The shortest come first, since a child's name extends its parent's.
  const names = sessions.toSorted((a, b) => a.length - b.length);
  for (const tally of removed) {
    print(`${formatBytes(tally.bytes).padStart(9)}  ${plural(tally.count, tally.kind)}`);
    if (tally.kind === 'session') print(indented(firstOf(names, MAX_NAMED_SESSIONS).join('\n'), ' '.repeat(13)));
  }
  print(removed.length === 0 ? 'Nothing to remove.' : `${dryRun ? 'Would free' : 'Freed'} ${formatBytes(bytes)}.`);
}

class CannotTellWhatRuns extends UserError {}

/** Asks every server on which this home may have sessions: the one that is named, and its own if it has had one. */
class TemporalRuns {
  constructor(private readonly env: Environment) {}

  async running(): Promise<{ sessionIds: string[]; environmentIds: string[] }> {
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
      queryServer(target, this.env, ANSWER_LIMIT_MS, ask).catch((error: unknown) => {
        const cause = error instanceof Error && error.cause ? error.cause : error;
        throw new CannotTellWhatRuns(
          `Temporal at ${target.connection.address} cannot say what is running: ${messageOf(cause)}`,
        );
      }),
    );
    return (await Promise.all(answers)).flat();
  }

  private async servers(): Promise<TemporalTarget[]> {
    const { env } = this;
    if (env.LONGHAUL_STORE)
      throw new CannotTellWhatRuns('With LONGHAUL_STORE set, this home does not show what a session needs.');
    const named = env.TEMPORAL_ADDRESS ? [await namedServer(env.TEMPORAL_ADDRESS, env)] : [];
    if (named.length > 0 && !existsSync(new ServiceRegistry(env).database)) return named;
    const own = await ownServer(env);
    if (own) return [...named, own];
    throw new CannotTellWhatRuns(
      "Longhaul's own server is down, and only it knows what is running. Run `longhaul up` first.",
    );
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
