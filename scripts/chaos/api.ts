import { setTimeout as sleep } from 'node:timers/promises';
import type { Usage } from '../../src/core/spend';
import { digest } from '../../src/platform/files/digest';
import { type Asked, breakOff, type Reply, wait } from '../../test/support/rig/script';
import type { ScriptedModel } from '../../test/support/rig/scripted-model';
import { type ScriptedAgent, taskIn } from './agent';
import type { SeededRandom } from './random';
import { WORKER_HEADER } from './workers';

export type StreamBreak = Parameters<typeof breakOff>[0];

/** What the API charged for one request. */
export interface Bill {
  /** The session or batch that should count it. */
  readonly payer: string;
  /** The same for every request that asks the same. */
  readonly requestKey: string;
  readonly purpose: string;
  readonly model: string;
  readonly worker: string;
  readonly at: number;
  readonly usage: Usage;
  readonly brokenBy: StreamBreak | undefined;
}

interface PendingFault {
  readonly how: StreamBreak | 'rate_limit';
  readonly onInjected: (worker: string) => void;
}

const NO_CREDIT = { status: 400, message: 'Your credit balance is too low to access the Anthropic API.' };
/** A third broken stream ends a session, on purpose. */
const MOST_BREAKS = 2;

/** Stands between the agent and the workers: takes its time over answers, breaks some, and keeps the bills. */
export class FaultyApi {
  readonly bills: Bill[] = [];
  requests = 0;
  private readonly streaming = new Set<Asked>();
  private readonly broken = new WeakMap<Asked, StreamBreak>();
  private readonly pendingFaults: PendingFault[] = [];
  private readonly breaks = new Map<string, number>();
  /** Those that have used an answer. A run whose very first request is refused ends, on purpose. */
  private readonly payersAtWork = new Set<string>();
  /** The tasks that found the account dry, and have not asked since. */
  private readonly refused = new Set<string>();
  private isDry = false;

  constructor(
    model: ScriptedModel,
    private readonly agent: ScriptedAgent,
    private readonly random: SeededRandom,
  ) {
    const script = (asked: Asked): Reply => {
      // A long run makes too many to keep.
      model.requests.length = 0;
      return this.reply(asked);
    };
    model.play(script, { onBilled: (asked, usage) => this.bill(asked, usage) });
  }

  /** Breaks a coming request, and gives the worker that made it. */
  inject(how: PendingFault['how']): Promise<string> {
    return new Promise((onInjected) => this.pendingFaults.push({ how, onInjected }));
  }

  /** Has no credit for `ms`. True if a request was refused for that. */
  async runDry(ms: number): Promise<boolean> {
    this.isDry = true;
    await sleep(ms);
    this.isDry = false;
    return this.refused.size > 0;
  }

  get refusedPayers(): string[] {
    return [...new Set([...this.refused].map(payerOf))];
  }

  isStreamingTo(worker: string): boolean {
    return [...this.streaming].some((asked) => workerOf(asked) === worker);
  }

  private reply(asked: Asked): Reply {
    const label = `request ${(this.requests += 1)}`;
    const { task } = taskIn(asked);
    if (asked.round > 0) this.payersAtWork.add(payerOf(task));
    // A lesson that is refused is given up, so nothing would show that its batch has gone on.
    if (this.isDry && asked.purpose !== 'lesson' && this.payersAtWork.has(payerOf(task))) {
      this.refused.add(task);
      return NO_CREDIT;
    }
    this.refused.delete(task);
    const steps = this.agent.answer(asked);
    const pause = wait(async () => {
      this.streaming.add(asked);
      await sleep(this.random.between(label, 100, 500));
      this.streaming.delete(asked);
    });
    // If every request could be broken, the work would do little but back off.
    const breaks = this.breaks.get(keyOf(asked)) ?? 0;
    const fault = this.requests % 2 === 0 && breaks < MOST_BREAKS ? this.pendingFaults.shift() : undefined;
    if (!fault) return [...steps, pause];
    if (fault.how === 'rate_limit') {
      fault.onInjected(workerOf(asked));
      return { status: 429, message: 'Too many requests', headers: { 'retry-after': '1' } };
    }
    this.broken.set(asked, fault.how);
    this.breaks.set(keyOf(asked), breaks + 1);
    const arrived = steps.slice(0, this.random.between(`${label} cut`, 0, steps.length));
    return [...arrived, pause, wait(() => fault.onInjected(workerOf(asked))), breakOff(fault.how)];
  }

  private bill(asked: Asked, usage: Usage): void {
    const { purpose, body } = asked;
    this.bills.push({
      payer: payerOf(taskIn(asked).task),
      requestKey: keyOf(asked),
      purpose,
      model: body.model,
      worker: workerOf(asked),
      at: Date.now(),
      usage,
      brokenBy: this.broken.get(asked),
    });
  }
}

const payerOf = (task: string): string => task.replace(/\..*/, '');
const keyOf = ({ purpose, shown }: Asked): string => digest([purpose, shown]);

function workerOf({ headers }: Asked): string {
  const worker = headers[WORKER_HEADER];
  if (typeof worker !== 'string') throw new Error('A request does not say which worker made it.');
  return worker;
}
