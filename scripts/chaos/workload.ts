import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchResult } from '../../src/core/batch-api';
import { messageOf, UserError } from '../../src/core/errors';
import type { SessionResult } from '../../src/core/session-api';
import { Ledger } from '../../src/features/batch/state/ledger';
import { PullRecords } from '../../src/features/delivery/delivery-store';
import { storageIn } from '../../src/platform/store/storage';
import { createRepository } from '../../test/support/rig/broken-repository';
import type { Rig } from '../../test/support/rig/rig';
import { LAST_LINE, promptFor } from './agent';
import type { CommandLog } from './command-log';
import { CODEMOD, createForgeRepository, DELIVERED_FILES, review } from './deliveries';
import type { FaultyForge } from './forge';

const SESSIONS_AT_ONCE = 3;
const RETRY_MS = 500;

export const NOTES = 'notes';
export const BRANCH = 'result';
/** Of each item of a batch. Two share one, so the second to merge conflicts, and is repaired. */
export const ITEM_FILES = ['shared', 'shared', 'one', 'two'];

export interface StartedRun<Result> {
  readonly id: string;
  readonly cwd: string;
  result?: Result;
  failure?: string;
}

export const itemOf = (batchId: string, index: number): string => `${batchId}.i${index}`;

/** Some sessions, one batch and one delivery at a time, each in a new repository, and each followed by another. */
export class Workload {
  readonly sessions: StartedRun<SessionResult>[] = [];
  readonly batches: StartedRun<BatchResult>[] = [];
  readonly deliveries: StartedRun<BatchResult>[] = [];

  constructor(
    private readonly rig: Rig,
    private readonly log: CommandLog,
    private readonly forge: FaultyForge,
    private readonly folder: string,
  ) {}

  /** Returns once `enough` has fired and all that was started has ended. */
  async run(enough: AbortSignal): Promise<void> {
    const repeat = async (work: () => Promise<void>): Promise<void> => {
      while (!enough.aborted) await work();
    };
    const sessions = Array.from({ length: SESSIONS_AT_ONCE }, () => repeat(() => this.session()));
    await Promise.all([...sessions, repeat(() => this.batch()), repeat(() => this.delivery())]);
  }

  /** Commands run in the sandbox, and may also write the command log. */
  private get options(): { allowedTools: string[]; approvalTimeout: string } {
    return { allowedTools: ['Bash', 'Edit', `Edit(/${this.log.folder}/**)`], approvalTimeout: '0s' };
  }

  private session(): Promise<void> {
    const run = this.add(this.sessions, 's', [NOTES]);
    const { id, cwd } = run;
    const input = { ...this.options, cwd, prompt: promptFor(id, NOTES), verify: this.log.check(id, NOTES) };
    return this.startAndAwait(run, () => this.rig.client.start(input, id), this.rig.client.attach(id));
  }

  private batch(): Promise<void> {
    const run = this.add(this.batches, 'b', ITEM_FILES);
    const { id, cwd } = run;
    const job = {
      ...this.options,
      cwd,
      prompt: promptFor('{{item}}', '{{file}}'),
      items: ITEM_FILES.map((file, index) => ({ item: itemOf(id, index), file })),
      verify: this.log.check('{{item}}', '{{file}}', 'by-product'),
      commitMessage: '{{item}}',
      branch: BRANCH,
      concurrency: 3,
    };
    return this.startAndAwait(run, () => this.rig.client.batch(job, id), this.rig.client.attachBatch(id));
  }

  private async delivery(): Promise<void> {
    const { client } = this.rig;
    const run = this.add(this.deliveries, 'd', DELIVERED_FILES);
    const { id, cwd } = run;
    await createForgeRepository(this.forge, id, cwd);
    const job = {
      ...this.options,
      cwd,
      prompt: promptFor('{{item}}', '{{file}}'),
      items: DELIVERED_FILES.map((file, index) => ({ item: itemOf(id, index), file })),
      codemod: CODEMOD,
      verify: `! grep -q ${LAST_LINE} {{file}}`,
      deliver: { forge: 'gitea', splitBy: 'item', follow: '1h', pollEvery: '1s' } as const,
    };
    const batch = client.attachBatch(id);
    const ledger = new Ledger(storageIn(this.rig.env), id);
    const isAtRest = async (number: number): Promise<boolean> => {
      const records = await new PullRecords(ledger).refresh();
      return DELIVERED_FILES.some((_, at) => records.at(at).number === number && records.at(at).answered.length > 0);
    };
    const over = new AbortController();
    await Promise.all([
      this.startAndAwait(run, () => client.batch(job, id), batch).finally(() => over.abort()),
      review(this.forge, id, isAtRest, over.signal),
    ]);
  }

  private add<Result>(runs: StartedRun<Result>[], prefix: string, files: readonly string[]): StartedRun<Result> {
    const id = `${prefix}${runs.length + 1}`;
    const contents = Object.fromEntries(files.map((file) => [file, `${LAST_LINE}\n`]));
    const run = { id, cwd: createRepository(path.join(this.folder, id), contents, 'Begin') };
    runs.push(run);
    return run;
  }

  /** A start fails while the server is away or the disk is full. It may have taken effect all the same. */
  private async startAndAwait<Result>(
    run: StartedRun<Result>,
    start: () => Promise<unknown>,
    handle: { result(): Promise<Result> },
  ): Promise<void> {
    const isStarted = async (): Promise<boolean> =>
      Boolean((await this.rig.client.describe(run.id)) ?? (await start()));
    const rethrowIfRefused = (error: unknown): false => {
      if (error instanceof UserError && !error.message.includes('is still running')) throw error;
      return false;
    };
    while (!(await isStarted().catch(rethrowIfRefused))) await sleep(RETRY_MS);
    await handle.result().then(
      (result) => (run.result = result),
      (error: unknown) => (run.failure = messageOf(error)),
    );
  }
}
