import { addSpend, NO_SPEND, type Spend } from '../../core/spend';
import type { Records } from '../../platform/store/records';
import type { Fault } from './model';

/** One request to the model. */
export interface RequestAttempt {
  readonly number: number;
  readonly spend: Spend;
  /** Missing if it was answered, was cancelled, or died with its worker. */
  readonly fault?: Fault;
  /** The time that it took, and the back-off after it. */
  readonly lostMs: number;
}

/**
 * The requests made for model calls. Each is noted as soon as the API has counted its input, so that even one that
 * dies with its worker is paid for in the session's total, and again when it has ended.
 */
export class RequestLog {
  constructor(private readonly records: Records) {}

  async note(callId: string, stage: 'begun' | 'ended', request: RequestAttempt): Promise<void> {
    await this.records.create(`${callId}.${request.number}.${stage}`, request);
  }

  /** The last word on each request of the calls whose ids start with `prefix`. */
  async under(prefix: string): Promise<RequestAttempt[]> {
    const keys = await this.latestKeys(prefix);
    const found = await Promise.all(keys.map((key) => this.records.read<RequestAttempt>(key)));
    return found.filter((request) => request !== undefined);
  }

  /** What the requests of each call are known to have cost, by the call's id. */
  async spendByCall(): Promise<Map<string, Spend>> {
    const byCall = new Map<string, Spend>();
    for (const key of await this.latestKeys('')) {
      const callId = key.split('.').slice(0, -2).join('.');
      const request = await this.records.read<RequestAttempt>(key);
      if (request) byCall.set(callId, addSpend(byCall.get(callId) ?? NO_SPEND, request.spend));
    }
    return byCall;
  }

  async spendUnder(prefix: string): Promise<Spend> {
    return spendOfAll(await this.under(prefix));
  }

  private async latestKeys(prefix: string): Promise<string[]> {
    const keys = (await this.records.keys(prefix)).toSorted();
    return [...new Map(keys.map((key) => [key.slice(0, key.lastIndexOf('.')), key])).values()];
  }
}

export function spendOfAll(requests: readonly RequestAttempt[]): Spend {
  return requests.map(({ spend }) => spend).reduce(addSpend, NO_SPEND);
}
