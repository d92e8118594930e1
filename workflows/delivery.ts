import { CancellationScope, makeContinueAsNewFunc, workflowInfo } from '@temporalio/workflow';
import type { BatchResult } from '../src/core/batch-api';
import { type DeliveryFacts, type DeliveryInput, deliveryInputSchema } from '../src/core/delivery-ports';
import { limitsOf } from '../src/core/limits';
import { activity, showingCause } from './activities';
import { DeliveryControls } from './delivery-controls';
import { type DeliveryCarried, DeliveryDriver } from './delivery-driver';
import { listEnd, listStart } from './listing';
import { findHost, isHistoryLong, nextRun, parseInput } from './runs';

/**
 * Opens a batch's pull requests, and sees them through. It has the batch's id: a batch continues as this, and passes
 * `carried` and null for the input. `longhaul deliver` starts it anew.
 */
export async function batchDelivery(rawInput: unknown, carried?: DeliveryCarried): Promise<BatchResult> {
  const input = carried && rawInput === null ? undefined : parseInput(deliveryInputSchema, rawInput ?? {});
  const { maxBudgetUsd, approvalTimeoutMs } = limitsOf(input ?? {}, Date.now());
  const start = carried ?? { limits: { maxBudgetUsd, approvalTimeoutMs }, environmentId: input?.environmentId };
  const delivery = new DeliveryDriver(start);
  const controls = new DeliveryControls(delivery);

  return CancellationScope.nonCancellable(async () => {
    if (!delivery.facts) delivery.begin(await showingCause(open(delivery, input, carried?.result)));
    while (!delivery.isOver) {
      delivery.budget.settle();
      if (isHistoryLong() && delivery.canBeCarried)
        await makeContinueAsNewFunc<typeof batchDelivery>(nextRun())(null, delivery.carried);
      const step = delivery.nextStep();
      await (step ? step() : controls.untilThereIsNews());
    }

    const result = await showingCause(delivery.close());
    controls.showDetails('closed');
    const { failed, conflict, skipped } = result.counts;
    // The result of `longhaul deliver` speaks only of the delivery, but a list shows the batch.
    const isWhole = result.rounds !== undefined || failed + conflict + skipped === 0;
    listEnd(result.isSuccess && isWhole ? 'completed' : 'incomplete', result);
    return delivery.parent.reportEnd(result);
  });
}

async function open(delivery: DeliveryDriver, input?: DeliveryInput, result?: BatchResult): Promise<DeliveryFacts> {
  const { workflowId: batchId } = workflowInfo();
  delivery.host ??= await findHost({ retry: batchId, environmentId: input?.environmentId });
  const opener = activity('Open the delivery', { taskQueue: delivery.host });
  const facts = await opener.openDelivery({ ...delivery.ref, deliver: input?.deliver, result });
  if (input) listStart(facts.listing, { isChild: false, batch: batchId });
  return facts;
}
