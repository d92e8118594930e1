import type { Spend, Usage } from '../../../src/core/spend';
import type { Bill } from '../api';
import { type Evidence, grouped, sum, type CheckReport } from './evidence';

/** Dollars per million tokens. They are given to Longhaul in its settings, and worked out again here. */
export const PRICES = {
  'claude-opus-5-6': { input: 4, output: 20, cacheWrite: 5, cacheRead: 0.2 },
  'claude-haiku-5-5': { input: 0.1, output: 0.5, cacheWrite: 0.125, cacheRead: 0.01 },
};

/** The server gives up on an attempt this long after it last heard of it. */
const HEARTBEAT_TIMEOUT_MS = 3000;
const ROUNDING = 1e-9;

const MEASURES: Record<string, (spend: Spend) => number> = {
  'tokens written to the cache': ({ usage }) => usage.cache_creation_input_tokens,
  'tokens read from the cache': ({ usage }) => usage.cache_read_input_tokens,
  'output tokens': ({ usage }) => usage.output_tokens,
  dollars: ({ costUsd }) => costUsd,
};

/** The requests that asked one thing, and how many outages came upon them. */
interface RequestGroup {
  readonly bills: readonly Bill[];
  readonly answers: readonly Bill[];
  readonly outages: number;
  readonly deaths: number;
}

/** Each session and batch must report no more than it was billed, and no less than it can have known of. */
export function checkCosts(evidence: Evidence): CheckReport {
  const { sessions, batches, deliveries, bills } = evidence;
  const byPayer = grouped(bills, ({ payer }) => payer);
  const violations: string[] = [];
  let [reportedUsd, leastUsd, boughtAgain] = [0, 0, 0];
  for (const { id, result } of [...sessions, ...batches, ...deliveries]) {
    const own = byPayer.get(id) ?? [];
    const groups = [...grouped(own, ({ requestKey }) => requestKey).values()].map((same) => groupOf(same, evidence));
    for (const { answers, deaths } of groups) {
      boughtAgain += Math.max(0, answers.length - 1);
      if (answers.length > 1 + deaths)
        violations.push(
          `${id} bought one ${answers[0]?.purpose} ${answers.length} times, though its worker died ${deaths} times: ${answers.map(({ worker, at }) => `on worker ${worker} at ${new Date(at).toISOString()}`).join(', ')}.`,
        );
    }
    if (!result) continue;
    for (const [name, measure] of Object.entries(MEASURES)) {
      const least = sum(groups.map((group) => leastFor(group, measure)));
      const [reported, most] = [measure(result), sum(own.map((bill) => measure(priced(bill))))];
      if (reported < least - ROUNDING || reported > most + ROUNDING)
        violations.push(`${id} reports ${reported} ${name}, which is not between ${least} and ${most}.`);
      if (name === 'dollars') [reportedUsd, leastUsd] = [reportedUsd + reported, leastUsd + least];
    }
  }
  const billedUsd = sum(bills.map((bill) => priced(bill).costUsd));
  const figures = [
    `$${reportedUsd.toFixed(2)} reported of $${billedUsd.toFixed(2)} billed, where the least allowed was $${leastUsd.toFixed(2)}`,
    `${boughtAgain} answers bought again`,
  ];
  return { figures: figures.join('; '), violations };
}

function groupOf(bills: readonly Bill[], evidence: Evidence): RequestGroup {
  const [first, last] = [bills[0]?.at ?? 0, bills.at(-1)?.at ?? 0];
  const outages = evidence.outages.filter(
    ({ worker, from, to }) =>
      (worker === undefined || bills.some((bill) => bill.worker === worker)) &&
      from <= last &&
      to + HEARTBEAT_TIMEOUT_MS >= first,
  );
  const deaths = outages.filter(({ isDeath }) => isDeath).length;
  return { bills, answers: bills.filter(({ brokenBy }) => !brokenBy), outages: outages.length, deaths };
}

/**
 * After an outage, only the answer that was used is sure to be known. Otherwise the input of each broken stream is too,
 * unless a reset took the start of the stream with it. The API never says what the output of a broken stream came to.
 */
function leastFor({ bills, answers, outages }: RequestGroup, measure: (spend: Spend) => number): number {
  const used = answers.length > 0 ? Math.min(...answers.map((bill) => measure(priced(bill)))) : 0;
  const broken = outages > 0 ? [] : bills.filter(({ brokenBy }) => brokenBy && brokenBy !== 'reset');
  return used + sum(broken.map((bill) => measure(priced(bill, { ...bill.usage, output_tokens: 0 }))));
}

function priced(bill: Bill, usage: Usage = bill.usage): Spend {
  const prices = new Map(Object.entries(PRICES)).get(bill.model);
  if (!prices) throw new Error(`A request went to ${bill.model}, which has no price here.`);
  const microDollars =
    usage.input_tokens * prices.input +
    usage.cache_creation_input_tokens * prices.cacheWrite +
    usage.cache_read_input_tokens * prices.cacheRead +
    usage.output_tokens * prices.output;
  return { usage, costUsd: microDollars / 1e6 };
}
