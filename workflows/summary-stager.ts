import { CancellationScope } from '@temporalio/workflow';
import type { Step } from '../src/core/ports';
import type { Spend } from '../src/core/spend';
import { activity, interruptible } from './activities';

/** Has summaries written beside the turns, ahead of the collapse that needs them. */
export class SummaryStager {
  private running: { scope: CancellationScope; ended: Promise<void> } | undefined;
  private hasStaged = false;

  constructor(private readonly onSpent: (spend: Spend) => unknown) {}

  get isRunning(): boolean {
    return this.running !== undefined;
  }

  /** Once for each time that the window nears the threshold. */
  follow(isDue: boolean, step: Step): void {
    if (isDue && !this.hasStaged && !this.running) {
      const scope = new CancellationScope();
      const ended = scope
        .run(() => interruptible('Stage summaries').stageSummaries(step))
        .catch(() => activity('Staging was interrupted').abandonStaging(step))
        .then((spend) => {
          this.onSpent(spend);
          this.running = undefined;
        });
      this.running = { scope, ended };
    }
    this.hasStaged = isDue;
  }

  cancel(): void {
    this.running?.scope.cancel();
  }

  async ended(): Promise<void> {
    await this.running?.ended;
  }
}
