import { spawnSync } from 'node:child_process';
import fs from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import { UserError } from '../../core/errors';
import { Playbook, readPlaybookFile, textOfPlaybook } from '../../features/batch/learning/playbook';
import { Ledger } from '../../features/batch/state/ledger';
import { storageIn } from '../../platform/store/storage';
import { print, say } from '../view/terminal';

export async function playbook(id: string, { edit, set }: { edit?: boolean; set?: string }): Promise<void> {
  const storage = storageIn(process.env);
  const { playbookOf = id } = await new Ledger(storage, id).plan();
  const book = new Playbook(storage, playbookOf);
  const seen = await book.current();
  const text = textOfPlaybook(seen);
  if (!edit && set === undefined) {
    if (text) print(text);
    else say(`The playbook of ${id} is empty.`);
    for (const sent of seen.guidance) say(`Guidance: ${sent}`);
    return;
  }
  const { number } = await book.replace(seen, set === undefined ? await edited(text) : await readPlaybookFile(set));
  say(number > seen.number ? 'Saved. Items that start from now on get it.' : 'Nothing was changed.');
}

/** The file is left in place if it cannot be taken, so that the edit is not lost. */
async function edited(text: string): Promise<string> {
  const folder = await fs.mkdtemp(path.join(os.tmpdir(), 'longhaul-'));
  const file = path.join(folder, 'playbook.md');
  await fs.writeFile(file, `${text}\n`);
  const editor = process.env.VISUAL || process.env.EDITOR || 'vi';
  const { status } = spawnSync('sh', ['-c', `${editor} "$1"`, 'sh', file], { stdio: 'inherit' });
  if (status !== 0) throw new UserError(`${editor} failed, so the playbook is as it was. Your copy is ${file}.`);
  const saved = await readPlaybookFile(file);
  await fs.rm(folder, { recursive: true });
  return saved;
}
