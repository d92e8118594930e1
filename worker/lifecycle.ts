import { setTimeout as sleep } from 'node:timers/promises';
import { type NativeConnection, Runtime, type Worker } from '@temporalio/worker';
import type { Slots } from '../src/platform/commands/slots';

const PING_LIMIT_MS = 2000;
/** For what is cancelled at the end of the grace period to wind down, and then again for telling the server. */
const WIND_DOWN_MS = 5000;
const IDLE_POLL_MS = 100;

/** The life of one process's Temporal workers: serving, and then draining. */
export class WorkerLifecycle {
  /** Called once a drain has taken longer than it can need, as when the server is away and cannot be told of it. */
  onOverdue = (): void => undefined;
  private isDraining = false;

  constructor(
    private readonly workers: readonly Worker[],
    private readonly connection: NativeConnection,
    readonly slots: Readonly<Record<'model' | 'command', Slots>>,
    private readonly graceMs: number,
  ) {}

  async serve(): Promise<void> {
    // A wrapper may pass on a SIGTERM that this process got too, so only a second Ctrl-C ends it at once.
    process.on('SIGTERM', this.drain).once('SIGINT', this.drain);
    try {
      const running = this.workers.map((worker) => worker.run().finally(this.drain));
      if (this.isDraining) this.stopPolling();
      await Promise.allSettled(running);
      await Promise.all(running);
    } finally {
      process.off('SIGTERM', this.drain).off('SIGINT', this.drain);
    }
  }

  /** Takes no more tasks, and gives back those that only wait. Temporal cancels the rest after the grace period. */
  readonly drain = (): void => {
    if (this.isDraining) return;
    this.isDraining = true;
    const { model, command } = this.slots;
    const { logger } = Runtime.instance();
    logger.info(`Draining. Model calls in flight: ${model.used}, for ${this.graceMs / 1000} s at most.`);
    this.stopPolling();
    for (const slots of [model, command]) slots.close();
    void this.untilOverdue().then(() => this.onOverdue());
  };

  /** Undefined if the worker takes tasks. */
  async whyNotReady(): Promise<string | undefined> {
    if (this.isDraining) return 'draining';
    if (this.workers.some((worker) => worker.getState() !== 'RUNNING')) return 'starting';
    const { connection } = this;
    return connection
      .withDeadline(Date.now() + PING_LIMIT_MS, () => connection.workflowService.getSystemInfo({}))
      .then(
        () => undefined,
        () => 'Temporal does not answer',
      );
  }

  private stopPolling(): void {
    for (const worker of this.workers) if (worker.getState() === 'RUNNING') worker.shutdown();
  }

  private async untilOverdue(): Promise<void> {
    const isBusy = (): boolean => this.workers.some((worker) => worker.getStatus().numInFlightActivities > 0);
    const deadline = performance.now() + this.graceMs + WIND_DOWN_MS;
    while (isBusy() && performance.now() < deadline) await sleep(IDLE_POLL_MS, undefined, { ref: false });
    await sleep(WIND_DOWN_MS, undefined, { ref: false });
  }
}
