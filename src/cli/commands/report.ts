import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, UserError } from '../../core/errors';
import { Ledger } from '../../features/batch/ledger';
import { reportDataOf } from '../../features/batch/report-source';
import { reportPage } from '../../features/batch/report/page';
import { storageIn } from '../../platform/store/storage';
import { webUiLink } from '../services/web-ui';
import type { Wiring } from '../services/wiring';
import { print } from '../view/terminal';

export async function report(id: string, { output }: { output?: string }, { env }: Wiring): Promise<void> {
  const ledger = new Ledger(storageIn(env), id);
  const data = await reportDataOf(ledger, await webUiLink(env));
  const file = path.resolve(output ?? path.join(ledger.store.folder, 'report.html'));
  if (!output) await fs.mkdir(ledger.store.folder, { recursive: true, mode: 0o700 });
  await fs.writeFile(file, reportPage(data)).catch((error: unknown) => {
    throw new UserError(`The report could not be written: ${messageOf(error)}`);
  });
  print(file);
}
