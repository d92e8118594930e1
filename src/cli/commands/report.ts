import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, UserError } from '../../core/errors';
import { reportDataOf } from '../../features/batch/report/data';
import { reportPage } from '../../features/batch/report/page';
import { Ledger } from '../../features/batch/state/ledger';
import { storageIn } from '../../platform/store/storage';
import { webUiLink } from '../services/services';
import { print } from '../view/terminal';

export async function report(id: string, { output }: { output?: string }): Promise<void> {
  const ledger = new Ledger(storageIn(process.env), id);
  const data = await reportDataOf(ledger, await webUiLink(process.env));
  const file = path.resolve(output ?? path.join(ledger.store.folder, 'report.html'));
  if (!output) await fs.mkdir(ledger.store.folder, { recursive: true, mode: 0o700 });
  await fs.writeFile(file, reportPage(data)).catch((error: unknown) => {
    throw new UserError(`The report could not be written: ${messageOf(error)}`);
  });
  print(file);
}
