// What became of a batch's items, as the user is told it.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import type { ItemResult } from '../../../core/batch-api';
import { isSuccess } from '../../../core/batch-progress';
import type { ItemRecord } from '../../../core/item-record';
import type { Ledger } from './ledger';

/** For the user. */
export function reasonOf({ reason, moves = [] }: ItemRecord): string {
  if (moves.length === 0) return reason;
  const sources = moves.map((move) => (move === 'start' ? 'from the start' : 'from its last checkpoint'));
  return `${reason} Its host was lost, and it went on ${sources.join(', and then ')}.`.trim();
}

/** In a bucket, each read is a round trip. */
const READ_TOGETHER = 32;

type ResultLine = ItemResult & { readonly answer?: string; readonly ref?: string };

/** An item that has not ended is reported as skipped, unless only those that have are asked for. */
export async function itemResults(ledger: Ledger, which: 'all' | 'ended' = 'all'): Promise<ItemResult[]> {
  const results: ItemResult[] = [];
  for await (const { answer: _, ref: __, ...result } of resultLines(ledger, which)) results.push(result);
  return results;
}

/** One JSON line an item, with its answer. All the answers together may not fit in memory. */
export async function keepResults(ledger: Ledger, key: string): Promise<string> {
  async function* lines(): AsyncGenerator<string> {
    for await (const line of resultLines(ledger, 'all')) yield `${JSON.stringify(line)}\n`;
  }
  const { outputs } = ledger.store;
  const file = outputs.fileOf(key);
  const draft = `${file}.${randomUUID()}`;
  await fs.mkdir(outputs.folder, { recursive: true, mode: 0o700 });
  await fs.writeFile(draft, lines(), { mode: 0o600, flush: true });
  await fs.rename(draft, file);
  return file;
}

/** `all` is the whole outcome: with what a rehearsal did, and without a failure that a later round has taken up. */
async function* resultLines(ledger: Ledger, which: 'all' | 'ended'): AsyncGenerator<ResultLine> {
  const { items, job } = await ledger.plan();
  for await (const [repo, part] of ledger.parts())
    for await (const line of resultLines(part, which)) yield { repo, ...line };
  const rehearsal = which === 'all' && (await ledger.rehearsal());
  if (rehearsal)
    for await (const line of resultLines(rehearsal, 'all')) if (isSuccess(line.status, job.allowUnchanged)) yield line;
  const superseded = new Set(which === 'all' ? items.map(({ supersedes }) => supersedes) : []);
  for (let from = 0; from < items.length; from += READ_TOGETHER) {
    const page = items.slice(from, from + READ_TOGETHER);
    const ends = await Promise.all(page.map((_, offset) => ledger.endOf(from + offset)));
    for (const [offset, { item, round }] of page.entries()) {
      const end = ends[offset];
      if (end?.standing !== 'merged' && superseded.has(from + offset)) continue;
      if (end) {
        const { standing: status, moves, answer, ref } = end;
        yield { item, status, reason: reasonOf(end), moves, round, answer, ref };
      } else if (which === 'all') yield { item, status: 'skipped', reason: 'The batch did not get to it.', round };
    }
  }
}
