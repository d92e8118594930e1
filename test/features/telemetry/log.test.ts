import fs from 'node:fs';
import { finished } from 'node:stream/promises';
import { openLogFile } from '../../../src/features/telemetry/log';
import { scratch } from '../../support/scratch';

test('a log keeps its newest lines in three files, and only ten files of ended workers stay', async () => {
  const noProcess = 2 ** 22 + 1;
  const home = scratch(
    Object.fromEntries(Array.from({ length: 12 }, (_, at) => [`logs/worker-${noProcess + at}.jsonl`, ''])),
  );

  const log = await openLogFile(home.dir);
  for (let line = 0; line < 22; line += 1) log.write(`${line} ${'x'.repeat(1024 * 1024)}\n`);
  await finished(log.end());

  const name = `worker-${process.pid}.jsonl`;
  const numbers = ['.2', '.1', ''].flatMap((end) => home.lines(`logs/${name}${end}`).map((line) => parseInt(line)));
  expect(numbers).toEqual(Array.from({ length: 12 }, (_, at) => at + 10));
  expect(fs.readdirSync(home.path('logs'))).toHaveLength(13);
});
