import { CancellationScope, condition, sleep } from '@temporalio/workflow';
import type { RoundLabel, RoundRef } from '../src/core/ports';
import type { Spend } from '../src/core/spend';
import { activity, interruptible } from './activities';

/** With more under way, the cheap model is not keeping up, and further rounds go without. */
const MAX_RUNNING = 3;
/** How long the end of a session waits for its last labels. */
const GRACE_MS = 2000;

/** Has rounds of calls labelled beside the turns that follow them. No turn waits for a label. */
export class LabelWriter {
  private readonly running = new Set<CancellationScope>();

  constructor(private readonly onSpent: (spend: Spend) => unknown) {}

  get isRunning(): boolean {
    return this.running.size > 0;
  }

  start(round: RoundRef): void {
    if (this.running.size >= MAX_RUNNING) return;
    const scope = new CancellationScope();
    this.running.add(scope);
    void this.label(round, scope)
      .catch(() => undefined)
      .finally(() => this.running.delete(scope));
  }

  /** Once this has settled, all that labels have cost has been handed on. */
  async stop({ mayWait }: { mayWait: boolean }): Promise<void> {
    const isIdle = (): boolean => !this.isRunning;
    if (isIdle()) return;
    if (mayWait) await condition(isIdle, GRACE_MS, { summary: 'Waiting for the last label' });
    for (const scope of this.running) scope.cancel();
    await condition(isIdle);
  }

  private async label(round: RoundRef, scope: CancellationScope): Promise<void> {
    const { title, spend }: RoundLabel = await scope
      .run(() => interruptible('Label the round').labelRound(round))
      .catch(async () => ({ spend: await activity('The label was given up').abandonLabel(round) }));
    this.onSpent(spend);
    // A row of the timeline is named as it starts, so the label needs one of its own.
    if (title !== undefined) await sleep(1, { summary: title });
  }
}
