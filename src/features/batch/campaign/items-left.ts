// Names the items that a campaign has left. It only reads the ledger, so the command line can ask too.
import { isSuccess } from '../../../core/batch-progress';
import { hasEnded } from '../../../core/item-record';
import { oneLine, plural } from '../../../core/text';
import type { Finding } from '../../../engines/survey/findings';
import type { CampaignEnding } from '../state/journal-keys';
import type { Ledger } from '../state/ledger';

const MAX_NAMED_ITEMS = 10;
const REASON_CHARS = 300;

type LeftByItem = CampaignEnding['leftByItem'];

export function mostFirst(byItem: ReadonlyMap<string, readonly Finding[]>): LeftByItem {
  return [...byItem].map(([item, { length }]) => [item, length] as const).sort((a, b) => b[1] - a[1]);
}

/** A line for each of the first few, with its number of findings and why it still has them. */
export async function linesOfLeft(ledger: Ledger, left: LeftByItem): Promise<string[]> {
  const lines: string[] = [];
  for (const [item, findings] of left.slice(0, MAX_NAMED_ITEMS))
    lines.push(`  ${oneLine(item)} (${findings}): ${await whyLeft(ledger, item)}`);
  const others = left.length - lines.length;
  return others > 0 ? [...lines, `  and ${plural(others, 'more item')}`] : lines;
}

/** For a campaign that has paused, with the findings as its round began with them. Undefined if no item is left. */
export async function leftInRound(ledger: Ledger): Promise<string | undefined> {
  const texts: string[] = [];
  for await (const [repo, part] of ledger.parts()) {
    const left = await leftInRound(part);
    if (left) texts.push(`${repo}: ${left}`);
  }
  const { items, rounds = [] } = await ledger.plan();
  const byItem = new Map<string, readonly Finding[]>();
  for (const [index, { item, round }] of items.entries()) {
    if (round !== rounds.length) continue;
    const end = await ledger.endOf(index);
    if (!end || !isSuccess(end.standing)) byItem.set(item, await ledger.findingsOf(index));
  }
  const heading = `Round ${rounds.length} has ${plural(byItem.size, 'item')} left.`;
  if (byItem.size > 0) texts.push(heading, ...(await linesOfLeft(ledger, mostFirst(byItem))));
  return texts.join('\n') || undefined;
}

async function whyLeft(ledger: Ledger, item: string): Promise<string> {
  const index = (await ledger.plan()).items.findLastIndex((one) => one.item === item);
  const { record } = index < 0 ? {} : await ledger.latestOf(index);
  if (record && !hasEnded(record)) return 'Its work is not finished.';
  return record && !isSuccess(record.standing) ? oneLine(record.reason, REASON_CHARS) : 'No agent has had these yet.';
}
