import { setTimeout as sleep } from 'node:timers/promises';
import type { Dice } from './random';
import type { Faults, Kind } from './faults';

/** The mix, dealt again and again. A run of fewer faults takes it from the top. */
// prettier-ignore
const DECK: readonly Kind[] = [
  'kill', 'stall', 'stream', 'rateLimit', 'supervisor', 'disk', 'server', 'stream', 'rateLimit', 'disk',
  'kill', 'stall', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream', 'rateLimit', 'stream', 'rateLimit',
  'stall', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream',
  'rateLimit', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream', 'rateLimit', 'stream', 'rateLimit', 'disk',
];

const MOST_AT_ONCE = 10;
const MOST_GAP_MS = 600;
const RETRY_MS = 100;

/** Deals faults in an order that follows from the seed. Those of one kind take turns, and different kinds overlap. */
export class Storm {
  readonly hits = new Map<Kind, number>();
  lastHitAt = Date.now();
  private readonly tries = new Map<Kind, number>();

  constructor(
    private readonly faults: Faults,
    private readonly dice: Dice,
    private readonly signal: AbortSignal,
  ) {}

  get total(): number {
    return [...this.hits.values()].reduce((a, b) => a + b, 0);
  }

  async blow(count: number, isPossible: (kind: Kind) => boolean): Promise<void> {
    const lines = new Map<Kind, Promise<void>>();
    const underWay = new Set<Promise<void>>();
    for (const [at, kind] of this.deal(count, DECK.filter(isPossible)).entries()) {
      while (underWay.size >= MOST_AT_ONCE) await Promise.race(underWay);
      await sleep(this.dice.between(`gap ${at}`, 0, MOST_GAP_MS));
      const fault: Promise<void> = (lines.get(kind) ?? Promise.resolve())
        .then(() => this.land(kind))
        .then(() => void underWay.delete(fault));
      // One that fails stays under way, where the next wait finds it.
      fault.catch(() => undefined);
      lines.set(kind, fault);
      underWay.add(fault);
    }
    await Promise.all(underWay);
  }

  private deal(count: number, deck: readonly Kind[]): Kind[] {
    const dealt: Kind[] = [];
    while (dealt.length < count)
      dealt.push(...this.dice.shuffled(`deck ${dealt.length}`, deck.slice(0, count - dealt.length)));
    return dealt;
  }

  /** A fault that hit nothing is not counted, and is tried again. */
  private async land(kind: Kind): Promise<void> {
    for (let hasHit = false; !hasHit; await sleep(RETRY_MS, undefined, { signal: this.signal })) {
      const nth = this.tries.get(kind) ?? 0;
      this.tries.set(kind, nth + 1);
      hasHit = await this.faults[kind](nth);
    }
    this.hits.set(kind, (this.hits.get(kind) ?? 0) + 1);
    this.lastHitAt = Date.now();
  }
}
