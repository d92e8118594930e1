import fs from 'node:fs';
import { backUpBeforeUpgrade } from '../../../src/cli/services/server-launch';
import { scratch } from '../../support/scratch';

function home(files: Record<string, string> = {}) {
  const folder = scratch(files);
  const start = (version: string) => {
    const script = `#!/bin/sh\necho 'temporal version 9.9.9 (Server ${version}, UI 2.49.1)'\n`;
    fs.writeFileSync(folder.path('temporal'), script, { mode: 0o755 });
    return backUpBeforeUpgrade(folder.path('temporal.db'), folder.path('temporal'), {}, (_, work) => work());
  };
  return { folder, start };
}

test('the database and its log are copied before a newer server, and going back leaves that copy alone', async () => {
  const { folder, start } = home();
  expect(await start('1.9.0')).toBeUndefined();
  folder.write('temporal.db', 'old');
  folder.write('temporal.db-wal', 'latest writes');
  expect(await start('1.9.0')).toBeUndefined();

  expect(await start('1.31.0')).toBe(folder.path('backup'));
  folder.write('temporal.db', 'migrated');
  expect([await start('1.9.0'), await start('1.31.0')]).toEqual([undefined, undefined]);

  const copies = ['', '-wal', '.version'].map((ending) => folder.read(`backup/temporal.db${ending}`));
  expect(copies).toEqual(['old', 'latest writes', '1.9.0']);
});

test('a database whose server is not known is copied', async () => {
  const { folder, start } = home({ 'temporal.db': 'of an earlier release' });

  await start('1.31.0');

  expect(folder.read('backup/temporal.db')).toBe('of an earlier release');
});
