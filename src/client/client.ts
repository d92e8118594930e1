import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import {
  type Client,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowExecutionInfo,
  type WorkflowHandle,
  WorkflowNotFoundError,
} from '@temporalio/client';
import type { z } from 'zod';
import { assertIdIsFresh, assertNoSessionHas, SessionStore } from '../agent/state/session-store';
import { retryInputSchema } from '../core/batch-ports';
import { deliveryInputSchema } from '../core/delivery-ports';
import type { Environment } from '../core/environment';
import { UserError } from '../core/errors';
import { assertJobFits, batchInputSchema, type Job, needsItemFile, taskOf } from '../core/job';
import { parseOrExplain } from '../core/parse';
import type { CallRef } from '../core/ports';
import { SHARED_TASK_QUEUE, WORKFLOW_TASK_TIMEOUT } from '../core/session-api';
import { sessionInputSchema } from '../core/session-input';
import { oneLine } from '../core/text';
import { asMarkdown, idFor, type Memo } from '../core/visibility';
import { Environments } from '../platform/commands/environment';
import type { TemporalTarget } from '../platform/configuration/temporal';
import { longhaulHome } from '../platform/configuration/variables';
import { digest } from '../platform/files/digest';
import { codecsFor } from '../platform/store/codecs';
import { publish } from '../platform/store/files';
import { hostQueue } from '../platform/store/host-queue';
import { storageIn } from '../platform/store/storage';
import { connectTo } from './connection';
import { hasWords, withWordsMasked } from './masking';
import { type HasApprovals, type BatchHandle, RunHandle, type SessionHandle, type WhileOpen } from './run-handle';

/** A session or a batch that a user started. */
export interface Listed extends Omit<Memo, 'reason'> {
  readonly id: string;
  readonly kind: 'session' | 'batch';
  /** `running`, a terminal reason, `incomplete` for a batch, or how Temporal ended it, such as `terminated`. */
  readonly status: string;
  /** In milliseconds since 1970. */
  readonly startedAt: number;
}

const LISTED_RUNS =
  'WorkflowType IN ("agentSession", "agentBatch", "batchDelivery") AND ParentWorkflowId IS NULL AND ExecutionStatus != "ContinuedAsNew"';

export class LonghaulClient {
  private readonly waits = new Set<AbortController>();
  private readonly environments: Environments;
  private isClosed = false;

  private constructor(
    private readonly temporal: Client,
    private readonly env: Environment,
    private readonly isEncrypted: boolean,
  ) {
    this.environments = new Environments(longhaulHome(env), env);
  }

  /** `notify` is told when a call has to wait for the server. */
  static async connect(
    target: TemporalTarget,
    env: Environment,
    notify?: (line: string) => void,
  ): Promise<LonghaulClient> {
    const isEncrypted = codecsFor(target, env).some(({ encrypts }) => encrypts);
    return new LonghaulClient(await connectTo(target, env, notify), env, isEncrypted);
  }

  /** Starts a session, whose commands get this client's environment if it runs on this host. */
  async start(given: z.input<typeof sessionInputSchema>, id?: string): Promise<SessionHandle> {
    const input = await this.masked(parseOrExplain(sessionInputSchema, given, 'The input'), given.cwd);
    const task = input.title ?? input.prompt;
    const sessionId = id ?? input.resume ?? this.newId(task);
    const storage = storageIn(this.env);
    const { home, bucket } = storage;
    if (sessionId !== input.resume) await this.unlessRunning(sessionId, assertIdIsFresh(storage, sessionId));
    const isHere = input.resume === undefined ? existsSync(input.cwd ?? '') : !bucket;
    const taskQueue = (isHere && (await hostQueue(home))) || SHARED_TASK_QUEUE;
    return this.launch('agentSession', sessionId, taskQueue, input, task ?? `Resume ${input.resume}`);
  }

  async batch(given: z.input<typeof batchInputSchema | typeof retryInputSchema>, id?: string): Promise<BatchHandle> {
    if (id !== undefined) await this.unlessRunning(id, assertNoSessionHas(storageIn(this.env), id));
    if (!('retry' in given)) {
      const parsed = parseOrExplain(batchInputSchema, given, 'The job');
      const masked = await this.masked(parsed, parsed.cwd);
      const batchId = id ?? this.newId(taskOf(masked));
      const job = await this.fitted(masked, batchId);
      return this.launch('agentBatch', batchId, SHARED_TASK_QUEUE, job, taskOf(job));
    }
    const input = await this.masked(parseOrExplain(retryInputSchema, given, 'The input'));
    const batchId = id ?? this.newId('retry');
    if (input.job) {
      const job = await this.fitted(input.job, batchId);
      // The workflow takes these from its input, before it has a plan.
      input.deadline ??= job.deadline;
      input.approvalTimeout ??= job.approvalTimeout;
      input.job = job;
    }
    return this.launch('agentBatch', batchId, SHARED_TASK_QUEUE, input, `Retry ${input.retry}`);
  }

  /** Opens the pull requests of a batch that has ended, or goes on with those that it has. */
  async deliver(batchId: string, given: z.input<typeof deliveryInputSchema> = {}): Promise<BatchHandle> {
    const input = parseOrExplain(deliveryInputSchema, given, 'The input');
    if (await this.isRunning(batchId))
      throw new UserError(`The batch ${batchId} is still running. Wait for it, or cancel it first.`);
    return this.launch('batchDelivery', batchId, SHARED_TASK_QUEUE, input, `Deliver ${batchId}`);
  }

  /** A session that was started before. Its events begin at the offset `from`. */
  attach(sessionId: string, { from = 0 } = {}): SessionHandle {
    return this.handle(this.workflowOf(sessionId), from);
  }

  attachBatch(batchId: string, { from = 0 } = {}): BatchHandle {
    return this.handle(this.workflowOf(batchId), from);
  }

  /** Those that Temporal still has: the running ones, and then the latest to close. Children are left out. */
  async *list({ isRunning = false } = {}): AsyncGenerator<Listed> {
    const query = isRunning ? `${LISTED_RUNS} AND ExecutionStatus = "Running"` : LISTED_RUNS;
    const seen = new Set<string>();
    for await (const run of this.temporal.workflow.list({ query })) {
      // A session that was resumed is there once for each time.
      if (!seen.has(run.workflowId)) yield listedOf(run);
      seen.add(run.workflowId);
    }
  }

  async describe(id: string): Promise<Listed | undefined> {
    try {
      return listedOf(await this.workflowOf(id).describe());
    } catch (error) {
      if (error instanceof WorkflowNotFoundError) return undefined;
      throw error;
    }
  }

  async isRunning(id: string): Promise<boolean> {
    return (await this.describe(id))?.status === 'running';
  }

  /** Has this host's worker undo the calls, and returns what came of each. */
  async compensate(calls: readonly CallRef[]): Promise<string[]> {
    const taskQueue = (await hostQueue(longhaulHome(this.env))) ?? SHARED_TASK_QUEUE;
    const options = { workflowId: `compensation-${randomUUID()}`, taskQueue, args: [calls] };
    return (await this.temporal.workflow.execute('agentCompensation', options)) as string[];
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Sessions go on. */
  close(): Promise<void> {
    this.isClosed = true;
    for (const wait of this.waits) wait.abort();
    return this.temporal.connection.close();
  }

  /** A long poll would keep the process alive after the client has closed. */
  private readonly whileOpen: WhileOpen = async (calls, limitMs) => {
    const wait = limitMs === undefined ? calls : () => this.temporal.withDeadline(Date.now() + limitMs, calls);
    const own = new AbortController();
    // The SDK adds a listener for each poll.
    setMaxListeners(0, own.signal);
    this.waits.add(own);
    try {
      return await this.temporal.withAbortSignal(own.signal, wait);
    } catch (error) {
      // gRPC has one code for this and for a server that breaks a call off.
      throw this.isClosed ? new UserError('The client was closed. The session goes on.', { cause: error }) : error;
    } finally {
      this.waits.delete(own);
    }
  };

  /** With the secrets that this client can know of: those in its environment, in the user's settings, and in the files under `cwd`. */
  private async masked<Input extends object>(input: Input, cwd = process.cwd()): Promise<Input> {
    const settings = path.join(this.env.HOME ?? homedir(), '.claude/settings.json');
    return withWordsMasked(
      input,
      await this.environments.secrets({ roots: cwd.startsWith('/') ? [cwd] : [] }, [settings]),
    );
  }

  /** The job as it can travel through history, with a long list of items in a file. */
  private async fitted<Given extends Job>(job: Given, batchId: string): Promise<Given> {
    assertJobFits(job);
    if (!needsItemFile(job)) return job;
    const list = JSON.stringify(job.items);
    const file = path.join(new SessionStore(storageIn(this.env), batchId).folder, `items-${digest(list)}.json`);
    await publish(file, list);
    return { ...job, items: { file } };
  }

  /** The start itself refuses an id that is running, with better advice. */
  private async unlessRunning(id: string, check: Promise<void>): Promise<void> {
    await check.catch(async (error: unknown) => {
      if (!(await this.isRunning(id))) throw error;
    });
  }

  /** An id is never encrypted, so where payloads are, it says nothing of the task. */
  private newId(task: string | undefined): string {
    return idFor(this.isEncrypted ? undefined : task, randomUUID());
  }

  private workflowOf(id: string): WorkflowHandle {
    if (id === '') throw new UserError('The session id is empty.');
    return this.temporal.workflow.getHandle(id);
  }

  private handle<Result, Status extends HasApprovals>(
    workflow: WorkflowHandle,
    from: number,
  ): RunHandle<Result, Status> {
    const { workflowId: id } = workflow;
    let cwd: string | undefined;
    const mask = async (signal: unknown): Promise<unknown> =>
      hasWords(signal) ? this.masked(signal, (cwd ??= (await this.describe(id))?.cwd)) : signal;
    return new RunHandle(workflow, new SessionStore(storageIn(this.env), id).events, from, this.whileOpen, mask);
  }

  private async launch<Result, Status extends HasApprovals>(
    type: string,
    workflowId: string,
    taskQueue: string,
    input: object & { readonly cwd?: string },
    task: string,
  ): Promise<RunHandle<Result, Status>> {
    const { environments } = this;
    const { events } = new SessionStore(storageIn(this.env), workflowId);
    // The items of a batch that spreads over hosts get each worker's own environment.
    const handing = 'repo' in input && input.repo ? undefined : environments.handOver();
    const [environmentId, offset] = await Promise.all([handing, events.end()]);
    try {
      const workflow = await this.temporal.workflow.start(type, {
        workflowId,
        taskQueue,
        workflowTaskTimeout: WORKFLOW_TASK_TIMEOUT,
        staticSummary: asMarkdown(task),
        // The workflow writes its own once it has opened or planned, which it may never get to.
        memo: { task: oneLine(task), ...(input.cwd && { cwd: input.cwd }) } satisfies Memo,
        args: [{ ...input, environmentId }],
      });
      return this.handle(workflow, offset);
    } catch (error) {
      await environments.discard(environmentId);
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      throw new UserError(`The session ${workflowId} is still running. Send it a message, or choose another id.`);
    }
  }
}

function listedOf({ workflowId, type, status, startTime, memo }: Omit<WorkflowExecutionInfo, 'raw'>): Listed {
  const { reason, ...facts } = (memo ?? {}) as Memo;
  return {
    id: workflowId,
    kind: type === 'agentSession' ? 'session' : 'batch',
    status: (status.name === 'COMPLETED' && reason) || status.name.toLowerCase(),
    startedAt: startTime.getTime(),
    ...facts,
  };
}
