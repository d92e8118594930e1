import type { WorkerHost } from '../src/agent/session/host';
import { SessionStore } from '../src/agent/state/session-store';
import type { DeliveryActivities } from '../src/core/delivery-ports';
import { messageOf, Superseded, UserError } from '../src/core/errors';
import { oneLine } from '../src/core/text';
import { RateLimited } from '../src/engines/forges/forge';
import type { Forges } from '../src/engines/forges/forges';
import { Deliveries } from '../src/features/delivery/deliveries';
import { Postponed } from '../src/platform/commands/slots';
import { flushingEvents, notYet } from './attempt';
import type { searchAttributeProbe } from './temporal';

const FAULT_PAUSE_MS = { least: 1000, most: 300_000 };
/** A forge that is away for a moment is no news. */
const NOTABLE_OUTAGE_MS = 15_000;

export function deliveryActivities(
  host: WorkerHost,
  forges: Forges,
  withIndexing: ReturnType<typeof searchAttributeProbe>,
): DeliveryActivities {
  const deliveries = new Deliveries(host, forges);
  const outages = new Map<string, { since: number; isTold: boolean }>();

  /** Has the activity tried again, after a pause that grows with the outage. */
  function later(batchId: string, error: unknown): never {
    const outage = outages.get(batchId) ?? { since: Date.now(), isTold: false };
    const lastedMs = Date.now() - outage.since;
    const waitMs = error instanceof RateLimited ? error.waitMs : Math.min(lastedMs / 4, FAULT_PAUSE_MS.most);
    const why = oneLine(messageOf(error), 500);
    const isNotable = lastedMs + waitMs > NOTABLE_OUTAGE_MS;
    if (isNotable && !outage.isTold)
      new SessionStore(host, batchId).notify(`The delivery waits, and keeps trying. ${why}`);
    outages.set(batchId, { ...outage, isTold: isNotable || outage.isTold });
    throw notYet(why, Math.max(waitMs, FAULT_PAUSE_MS.least));
  }

  /** With `outlastsRefusals`, it also waits for what the user has to mend, such as a token that has expired. */
  function patiently<T>(
    batchId: string,
    work: (signal: AbortSignal) => Promise<T>,
    outlastsRefusals = false,
  ): Promise<T> {
    return flushingEvents(host, batchId, async ({ signal }) => {
      const result = await work(signal).catch((error: unknown) => {
        const isFinal = error instanceof UserError && !outlastsRefusals;
        if (signal.aborted || isFinal || error instanceof Superseded || error instanceof Postponed) throw error;
        return later(batchId, error);
      });
      outages.delete(batchId);
      return result;
    });
  }

  return {
    openDelivery: (request) =>
      patiently(request.batchId, async (signal) => withIndexing(await deliveries.open(request, signal))),
    async advanceDelivery({ known, followsUntil, ...ref }) {
      const isFollowing = known !== undefined && Date.now() < followsUntil;
      const { news, pauseMs } = await patiently(
        ref.batchId,
        async (signal) => (await deliveries.of(ref, signal)).next(followsUntil, signal),
        isFollowing,
      );
      if (news.digest === known) throw notYet('Nothing is new.', Math.max(pauseMs, 1));
      return news;
    },
    finishFix: ({ fix, ...ref }) => patiently(ref.batchId, (signal) => deliveries.finishFix(ref, fix, signal)),
    closeDelivery: (request) => patiently(request.batchId, (signal) => deliveries.close(request, signal)),
  };
}
