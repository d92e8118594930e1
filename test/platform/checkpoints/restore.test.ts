import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { COMMIT, workspace } from './workspace';

test('a restore undoes what commands did, and can itself be undone', async () => {
  const { checkpoints, sh, read, exists } = workspace({ 'a.txt': 'one\n', 'docs/README.md': 'hello\n' });
  sh(`${COMMIT}; echo uncommitted > mine.txt`);
  const start = await checkpoints.take();
  sh('echo two > a.txt; rm -r docs; mkdir -p new/deep; echo new > new/deep/b.txt');

  const { undo, changes, skipped } = await checkpoints.restore(start);
  expect(changes).toEqual([
    { path: 'a.txt', kind: 'modified' },
    { path: 'docs/README.md', kind: 'added' },
    { path: 'new/deep/b.txt', kind: 'deleted' },
  ]);
  expect([skipped, exists('new'), sh('git status --porcelain')]).toEqual([[], false, '?? mine.txt\n']);

  await checkpoints.restore(undo);
  expect([read('a.txt'), read('new/deep/b.txt'), exists('docs')]).toEqual(['two\n', 'new\n', false]);
});

test('a file that does not differ is not touched', async () => {
  const { checkpoints, write, path } = workspace({ a: 'one', same: 'same' });
  const start = await checkpoints.take();
  const { ino, ctimeMs } = fs.statSync(path('same'));
  write('a', 'two');
  await checkpoints.restore(start);
  expect(fs.statSync(path('same'))).toMatchObject({ ino, ctimeMs });
});

test('files with odd names come back', async () => {
  const { checkpoints, dir } = workspace();
  const names = ['line\nbreak', '--force', ':(top)*', '"quoted"', 'back\\slash', 'git~1', ' ', 'caf\xe9'];
  const files = names
    .filter((name) => process.platform === 'linux' || name !== 'caf\xe9')
    .map((name) => Buffer.from(`${dir}/${name}`, 'latin1'));
  const empty = await checkpoints.take();
  for (const file of files) fs.writeFileSync(file, file);

  const { undo } = await checkpoints.restore(empty);
  expect(fs.readdirSync(dir)).toEqual([]);
  await checkpoints.restore(undo);
  for (const file of files) expect(fs.readFileSync(file)).toEqual(file);
});

test('hundreds of files come back', async () => {
  const files = Array.from({ length: 300 }, (_, at) => [`d${at % 7}/f${at}`, `${at}\r\n`] as const);
  const { checkpoints, sh, read } = workspace({ ...Object.fromEntries(files), '.gitattributes': '* text' });
  const start = await checkpoints.take();
  sh('rm -r d*');
  await checkpoints.restore(start);
  expect(files.map(([name]) => [name, read(name)])).toEqual(files);
});

test('files that were ignored or too large at the checkpoint are not deleted as if they were new', async () => {
  const { open, sh, read } = workspace({ '.gitignore': '.env\nvendor/\n*.log', '.env': 'key', big: 'x'.repeat(99) });
  const checkpoints = open({ limits: { fileBytes: 50 } });
  sh('mkdir vendor logs; touch vendor/lib logs/a.log');
  const start = await checkpoints.take();
  sh('rm .gitignore; echo small > big; touch logs/new.txt');

  const { changes, skipped } = await checkpoints.restore(start);
  expect(changes.map(({ path }) => path)).toEqual(['.gitignore', 'logs/new.txt']);
  expect(skipped).toEqual(
    ['.env', 'big', 'logs/a.log', 'vendor/lib'].map((path) => ({ path, kind: 'deleted', reason: 'not_covered' })),
  );
  expect(read('.env')).toBe('key');
});

test('a file that has become ignored is restored, and the undo holds what it replaced', async () => {
  const { checkpoints, sh, read } = workspace({ notes: 'one\n' });
  const start = await checkpoints.take();
  sh('printf "notes\\nlater" > .gitignore; echo two > notes; echo mine > later');

  const { undo } = await checkpoints.restore(start);
  expect([read('notes'), read('later')]).toEqual(['one\n', 'mine\n']);
  await checkpoints.restore(undo);
  expect([read('notes'), read('later')]).toEqual(['two\n', 'mine\n']);
});

test('files, folders and symlinks can take one another’s place', async () => {
  const { checkpoints, sh } = workspace({ file: 'one', 'folder/deep/a': 'one', plain: 'one' });
  sh(`ln -s file link; ${COMMIT}`);
  const start = await checkpoints.take();
  sh('rm -r file folder link plain; mkdir -p file/empty link; touch file/a folder link/a; ln -s nowhere plain');

  const { undo, skipped } = await checkpoints.restore(start);
  expect([skipped, sh('git status --porcelain')]).toEqual([[], '']);
  await checkpoints.restore(undo);
  expect(await checkpoints.take()).toBe(undo);
});

test('nothing that no checkpoint holds is destroyed to make room', async () => {
  const { open, sh, read } = workspace({ '.gitignore': '*.log', out: 'one', grows: 'one' });
  const checkpoints = open({ limits: { fileBytes: 10 } });
  const start = await checkpoints.take();
  sh('rm out; mkdir out; echo mine > out/a.log; echo more than ten bytes > grows');

  const { skipped } = await checkpoints.restore(start);
  expect(skipped).toEqual(['grows', 'out'].map((path) => ({ path, kind: 'added', reason: 'in_the_way' })));
  expect([read('out/a.log'), read('grows')]).toEqual(['mine\n', 'more than ten bytes\n']);
});

test('a restore never writes through a link', async () => {
  const { checkpoints, sh, outside, read } = workspace({ 'covered/a': '1', 'ignored/a': '1', soft: '1', hard: '1' });
  sh(COMMIT);
  const start = await checkpoints.take();
  outside.write('elsewhere/a', 'theirs');
  sh('rm -r covered ignored soft hard; echo ignored > .gitignore');
  sh('ln -s ~/elsewhere covered; ln -s ~/elsewhere ignored; ln -s ~/elsewhere/a soft; ln ~/elsewhere/a hard');

  const { skipped } = await checkpoints.restore(start);
  expect(outside.read('elsewhere/a')).toBe('theirs');
  expect(['covered/a', 'soft', 'hard'].map(read)).toEqual(['1', '1', '1']);
  expect(skipped).toEqual([{ path: 'ignored/a', kind: 'added', reason: 'in_the_way' }]);
});

test('a file that is written after the undo was taken is left alone', async () => {
  const { checkpoints, sh, read } = workspace({ a: 'one' });
  const start = await checkpoints.take();
  sh('echo two > a; echo two > b');
  const { skipped } = await checkpoints.restore(start, () => sleep(20).then(() => sh('echo late | tee a b')));
  expect(skipped.map(({ reason }) => reason)).toEqual(['changed_meanwhile', 'changed_meanwhile']);
  expect([read('a'), read('b')]).toEqual(['late\n', 'late\n']);
});

test('nothing is written until the undo has been recorded', async () => {
  const { checkpoints, write, read } = workspace({ a: 'one' });
  const start = await checkpoints.take();
  write('a', 'two');
  await expect(checkpoints.restore(start, () => Promise.reject(new Error('disk full')))).rejects.toThrow('disk full');
  expect(read('a')).toBe('two');
});

test('private files stay private and scripts stay executable', async () => {
  const { checkpoints, sh, mode } = workspace({ edited: '1', deleted: '1', script: '1', plain: '1' });
  sh('chmod 640 edited; chmod 600 deleted; chmod 750 script; chmod 644 plain');
  const start = await checkpoints.take();
  sh('echo 2 > edited; rm deleted; chmod a-x script; chmod a+x plain');
  await checkpoints.restore(start);
  expect(['edited', 'deleted', 'script', 'plain'].map(mode)).toEqual([0o640, 0o600, 0o750, 0o644]);
});
