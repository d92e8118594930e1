// A supervisor outlives its worker, and so may meet the records of the next release.
import fs from 'node:fs';
import path from 'node:path';
import { commandKeys } from '../../src/platform/commands/command-job';
import { FORMAT } from '../../src/platform/store/format';
import { shellIn } from '../platform/commands/shell';
import { scratch, until } from '../support/scratch';

test('a command is stopped by a request of a later format', async () => {
  const [home, work] = [scratch(), scratch()];
  const { store, commands } = shellIn(home.dir, { cwd: work.dir });
  const command = { script: 'touch begun; sleep 600', cwd: work.dir, timeoutMs: 600_000 };
  await commands.start('long', command, new AbortController().signal);
  await until('the command', () => work.exists('begun'));

  work.write('request', JSON.stringify({ format: FORMAT + 1, value: { because: 'user' } }));
  fs.renameSync(work.path('request'), path.join(store.journalFolder, 'long.stop.claim.json'));

  await until('its exit', () => store.commandJournal.read(commandKeys.exit('long')));
  expect(await commands.exitOf('long')).toEqual({ kind: 'stopped', cause: 'user' });
});
