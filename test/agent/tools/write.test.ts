import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { read } from '../../../src/agent/tools/read';
import { write } from '../../../src/agent/tools/write';
import { latin1, utf8, utf16be, workbench } from './workbench';

test('a new file gets its folders, its content verbatim and the usual mode', async () => {
  const bench = workbench({ usual: '' });
  await bench.call(write, { file_path: 'a/b/c', content: 'é\r\n$&\n' });
  expect(bench.read('a/b/c')).toBe('é\r\n$&\n');
  expect(fs.statSync(bench.path('a/b/c')).mode).toBe(fs.statSync(bench.path('usual')).mode);
});

test('an existing file must have been read and be unchanged', async () => {
  const bench = workbench({ f: 'a' });
  const attempt = () => bench.call(write, { file_path: 'f', content: 'new' });
  await expect(attempt()).rejects.toThrow('you have not read it');
  await bench.call(read, { file_path: 'f' });
  bench.write('f', 'b');
  await expect(attempt()).rejects.toThrow('has changed since');
  expect(bench.read('f')).toBe('b');
});

test.each([
  ['a BOM and CRLF are kept', utf8('\uFEFFa\r\n'), 'é\nb\r\n', utf8('\uFEFFé\r\nb\r\n')],
  ['a BOM is not doubled', utf8('\uFEFFa'), '\uFEFFb', utf8('\uFEFFb')],
  ['one odd CRLF does not spread', utf8('a\nb\r\nc\n'), 'x\ny\n', utf8('x\ny\n')],
  ['UTF-16 is kept', utf16be('a\n'), 'é\n', utf16be('é\n')],
  ['a line that is not UTF-8 is kept', latin1('a\ncafé\n'), 'caf\uFFFD\nb\n', latin1('café\nb\n')],
  ['a binary file becomes UTF-8', utf8('\0\r\n'), 'é\n', utf8('é\n')],
  ['the same content is a success', utf8('a'), 'a', utf8('a')],
])('%s', async (_, before, content, after) => {
  const bench = workbench({ f: before });
  await bench.call(read, { file_path: 'f' });
  await bench.call(write, { file_path: 'f', content });
  expect(bench.bytes('f')).toEqual(after);
});

test.each(['th\uFFFD', 'ü'])('a file that is not valid UTF-8 is not replaced by %j', async (content) => {
  const bench = workbench({ f: latin1('café') });
  await bench.call(read, { file_path: 'f' });
  await expect(bench.call(write, { file_path: 'f', content })).rejects.toThrow('not valid UTF-8');
  expect(bench.bytes('f')).toEqual(latin1('café'));
});

test('the owner is kept', async () => {
  const bench = workbench({ f: 'a' });
  if (process.getuid?.() === 0) fs.chownSync(bench.path('f'), 1234, 5678);
  const { uid, gid } = fs.statSync(bench.path('f'));
  await bench.call(read, { file_path: 'f' });
  await bench.call(write, { file_path: 'f', content: 'b' });
  expect(fs.statSync(bench.path('f'))).toMatchObject({ uid, gid });
});

test('a dangling link stays a link, and its target is created', async () => {
  const bench = workbench();
  fs.symlinkSync('made/real', bench.path('link'));
  const { effects } = await bench.call(write, { file_path: 'link', content: 'a' });
  expect(effects).toMatchObject([{ kind: 'file_written', path: bench.path('made/real') }]);
  expect(fs.readlinkSync(bench.path('link'))).toBe('made/real');
  expect(bench.read('link')).toBe('a');
});

test.each([
  ['.', 'is a folder'],
  ['fifo', 'not a regular file'],
  ['f/below', 'could not be written (ENOTDIR'],
  ['loop', 'could not be written (ELOOP'],
])('"%s" is refused: %s', async (file_path, message) => {
  const bench = workbench({ f: '' });
  execFileSync('mkfifo', [bench.path('fifo')]);
  fs.symlinkSync('loop', bench.path('loop'));
  await expect(bench.call(write, { file_path, content: 'a' })).rejects.toThrow(message);
});
