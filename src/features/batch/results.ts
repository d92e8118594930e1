import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import type { ItemResult } from '../../core/batch-api';
import { type Ledger, reasonOf } from './ledger';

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

async function* resultLines(ledger: Ledger, which: 'all' | 'ended'): AsyncGenerator<ResultLine> {
  const { items } = await ledger.plan();
  for (let from = 0; from < items.length; from += READ_TOGETHER) {
    const page = items.slice(from, from + READ_TOGETHER);
    const ends = await Promise.all(page.map((_, offset) => ledger.endOf(from + offset)));
    for (const [offset, { item }] of page.entries()) {
      const end = ends[offset];
      if (end)
        yield { item, status: end.standing, reason: reasonOf(end), moves: end.moves, answer: end.answer, ref: end.ref };
      else if (which === 'all') yield { item, status: 'skipped', reason: 'The batch did not get to it.' };
    }
  }
}
