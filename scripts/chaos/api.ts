import { setTimeout as sleep } from 'node:timers/promises';
import type { Usage } from '../../src/core/spend';
import { digest } from '../../src/platform/files/digest';
import { type Asked, breakOff, type Reply, wait } from '../../test/support/rig/script';
import type { ScriptedModel } from '../../test/support/rig/scripted-model';
import { type Agent, taskIn } from './agent';
import { WORKER_HEADER } from './workers';
import type { Dice } from './random';

export type Break = Parameters<typeof breakOff>[0];

/** What the API charged for one request. */
export interface Bill {
  /** The session or batch that should count it. */
  readonly payer: string;
  /** The same for every request that asks the same. */
  readonly question: string;
  readonly purpose: string;
  readonly model: string;
  readonly worker: string;
  readonly at: number;
  readonly usage: Usage;
  readonly brokenBy: Break | undefined;
}

interface Trap {
  readonly how: Break | 'rate_limit';
  readonly sprung: (worker: string) => void;
}

/** Stands between the agent and the workers: takes its time over answers, spoils some, and keeps the bills. */
export class Api {
  readonly bills: Bill[] = [];
  requests = 0;
  private readonly streaming = new Set<Asked>();
  private readonly broken = new WeakMap<Asked, Break>();
  private readonly traps: Trap[] = [];

  constructor(
    model: ScriptedModel,
    private readonly agent: Agent,
    private readonly dice: Dice,
  ) {
    const script = (asked: Asked): Reply => {
      // A long run makes too many to keep.
      model.requests.length = 0;
      return this.reply(asked);
    };
    model.play(script, { onBilled: (asked, usage) => this.bill(asked, usage) });
  }

  /** Spoils a coming request, and gives the worker that made it. */
  spoil(how: Trap['how']): Promise<string> {
    return new Promise((sprung) => this.traps.push({ how, sprung }));
  }

  isStreamingTo(worker: string): boolean {
    return [...this.streaming].some((asked) => workerOf(asked) === worker);
  }

  private reply(asked: Asked): Reply {
    const label = `request ${(this.requests += 1)}`;
    const steps = this.agent.answer(asked);
    const pause = wait(async () => {
      this.streaming.add(asked);
      await sleep(this.dice.between(label, 100, 500));
      this.streaming.delete(asked);
    });
    // If every request could be spoilt, the work would do little but back off.
    const trap = this.requests % 2 === 0 ? this.traps.shift() : undefined;
    if (!trap) return [...steps, pause];
    if (trap.how === 'rate_limit') {
      trap.sprung(workerOf(asked));
      return { status: 429, message: 'Too many requests', headers: { 'retry-after': '1' } };
    }
    this.broken.set(asked, trap.how);
    const arrived = steps.slice(0, this.dice.between(`${label} cut`, 0, steps.length));
    return [...arrived, pause, wait(() => trap.sprung(workerOf(asked))), breakOff(trap.how)];
  }

  private bill(asked: Asked, usage: Usage): void {
    const { purpose, shown, body } = asked;
    this.bills.push({
      payer: taskIn(asked).task.replace(/\..*/, ''),
      question: digest([purpose, shown]),
      purpose,
      model: body.model,
      worker: workerOf(asked),
      at: Date.now(),
      usage,
      brokenBy: this.broken.get(asked),
    });
  }
}

function workerOf({ headers }: Asked): string {
  const worker = headers[WORKER_HEADER];
  if (typeof worker !== 'string') throw new Error('A request does not say which worker made it.');
  return worker;
}
