import { setTimeout as sleep } from 'node:timers/promises';
import type { SeededRandom } from './random';

export const FAULTS = {
  kill: 'workers killed',
  stall: 'workers stalled and taken over',
  freeze: 'stalls of every worker',
  server: 'servers killed',
  reboot: 'reboots',
  supervisor: 'supervisors killed',
  disk: 'full disks',
  stream: 'streams broken',
  rateLimit: 'answers of 429',
  dryAccount: 'dry accounts',
  lostReply: 'replies of the forge lost',
  killAtWrite: 'workers killed at a write to the forge',
  forgeLimit: 'rate limits of the forge',
} as const;
export type FaultKind = keyof typeof FAULTS;

/** Each fault mends what it broke, and says whether it hit any work. `nth` counts the tries of its kind from 0. */
export type Faults = Record<FaultKind, (nth: number) => Promise<boolean>>;

/** The mix, dealt again and again. A run of fewer faults takes it from the top. */
// prettier-ignore
const FAULT_MIX: readonly FaultKind[] = [
  'kill', 'stall', 'stream', 'rateLimit', 'supervisor', 'disk', 'server', 'stream', 'lostReply', 'disk',
  'reboot', 'freeze', 'stream', 'dryAccount', 'supervisor', 'lostReply', 'killAtWrite', 'forgeLimit', 'lostReply', 'rateLimit',
  'stall', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream', 'dryAccount', 'supervisor', 'disk', 'stream',
  'kill', 'stream', 'rateLimit', 'supervisor', 'disk', 'stream', 'rateLimit', 'stall', 'rateLimit', 'disk',
  'stream', 'rateLimit', 'killAtWrite', 'disk', 'stream', 'rateLimit', 'lostReply', 'killAtWrite', 'stream', 'forgeLimit',
];

/** A fault of the whole machine takes turns with those that stop or start one of its processes. */
const OF_THE_MACHINE: readonly FaultKind[] = ['freeze', 'reboot'];
const OF_A_PROCESS: readonly FaultKind[] = ['kill', 'stall', 'server', 'killAtWrite'];

function rivalsOf(kind: FaultKind): FaultKind[] {
  if (OF_THE_MACHINE.includes(kind)) return [...OF_THE_MACHINE, ...OF_A_PROCESS];
  return OF_A_PROCESS.includes(kind) ? [kind, ...OF_THE_MACHINE] : [kind];
}

const MOST_AT_ONCE = 10;
const MOST_GAP_MS = 600;
const RETRY_MS = 100;

/** Deals faults in an order that follows from the seed. Those of one kind take turns, and different kinds overlap. */
export class FaultScheduler {
  readonly hits = new Map<FaultKind, number>();
  lastHitAt = Date.now();
  private readonly tries = new Map<FaultKind, number>();

  constructor(
    private readonly faults: Faults,
    private readonly random: SeededRandom,
    private readonly signal: AbortSignal,
  ) {}

  get total(): number {
    return [...this.hits.values()].reduce((a, b) => a + b, 0);
  }

  async run(count: number, isPossible: (kind: FaultKind) => boolean): Promise<void> {
    const queues = new Map<FaultKind, Promise<void>>();
    const underWay = new Set<Promise<void>>();
    for (const [at, kind] of this.deal(count, FAULT_MIX.filter(isPossible)).entries()) {
      while (underWay.size >= MOST_AT_ONCE) await Promise.race(underWay);
      await sleep(this.random.between(`gap ${at}`, 0, MOST_GAP_MS));
      const fault: Promise<void> = Promise.all(rivalsOf(kind).flatMap((rival) => queues.get(rival) ?? []))
        .then(() => this.injectUntilHit(kind))
        .then(() => void underWay.delete(fault));
      // One that fails stays under way, where the next wait finds it.
      fault.catch(() => undefined);
      queues.set(kind, fault);
      underWay.add(fault);
    }
    await Promise.all(underWay);
  }

  private deal(count: number, deck: readonly FaultKind[]): FaultKind[] {
    const dealt: FaultKind[] = [];
    while (dealt.length < count)
      dealt.push(...this.random.shuffled(`deck ${dealt.length}`, deck.slice(0, count - dealt.length)));
    return dealt;
  }

  /** A fault that hit nothing is not counted, and is tried again. */
  private async injectUntilHit(kind: FaultKind): Promise<void> {
    for (let hasHit = false; !hasHit; await sleep(RETRY_MS, undefined, { signal: this.signal })) {
      const nth = this.tries.get(kind) ?? 0;
      this.tries.set(kind, nth + 1);
      hasHit = await this.faults[kind](nth);
    }
    this.hits.set(kind, (this.hits.get(kind) ?? 0) + 1);
    this.lastHitAt = Date.now();
  }
}
