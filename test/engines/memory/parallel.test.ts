import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { afterTest } from '../../support/scratch';
import { memoryIn } from './support';

const WRITER = `
const [built, home, name, count, signal] = process.argv.slice(1);
const { Memory } = require(built + '/memory');
const { afterWrite } = require(built + '/write');
const fs = require('node:fs/promises');
const { rename } = fs;
if (signal) {
  fs.rename = (...paths) => {
    fs.rename = rename;
    require('node:fs').writeSync(1, 'about to rename');
    process.kill(process.pid, signal);
    return rename(...paths);
  };
}
for (let n = 0; n < count; n++) {
  const write = { file: 'MEMORY.md', content: '## ' + name + n + '\\nfrom ' + name };
  new Memory(home, '/srv/shop').change(write.file, name + n, (text) => afterWrite(text, write, name, Date.now()));
}`;

/** A process that writes `count` entries at once. It sends itself `signal` just before it puts one in place. */
function writer(home: string, name: string, count: number, signal = '') {
  const built = path.join(__dirname, '../../../dist/src/engines/memory');
  const child = spawn(process.execPath, ['-e', WRITER, built, home, name, String(count), signal]);
  afterTest(() => child.kill('SIGKILL'));
  return { child, exited: once(child, 'exit') };
}

test('no entry is lost when four processes write ten each at once', async () => {
  const { home, plain } = memoryIn();
  const exits = await Promise.all(['a', 'b', 'c', 'd'].map((name) => writer(home, name, 10).exited));
  expect(exits).toEqual(Array(4).fill([0, null]));
  expect(new Set(plain('MEMORY.md').match(/^## .*/gm)).size).toBe(40);
});

test('a write that is retried does not undo a later one', async () => {
  const { write, plain } = memoryIn();
  await write('MEMORY.md', '## Build\nfirst', {}, 'call');
  await write('MEMORY.md', '## Build\nlater');
  expect(await write('MEMORY.md', '## Build\nfirst', {}, 'call')).toBe(true);
  expect(plain('MEMORY.md')).toBe('## Build\nlater\n');
});

test('a removal that found nothing does not remove a later entry when it is retried', async () => {
  const { write, plain } = memoryIn();
  await write('MEMORY.md', '## Build', {}, 'call');
  await write('MEMORY.md', '## Build\nlater');
  expect(await write('MEMORY.md', '## Build', {}, 'call')).toBe(false);
  expect(plain('MEMORY.md')).toBe('## Build\nlater\n');
});

test('a writer that is killed halfway blocks nobody, and its retry does not undo what came after', async () => {
  const { home, write, plain } = memoryIn();
  expect(await writer(home, 'a', 1, 'SIGKILL').exited).toEqual([null, 'SIGKILL']);
  await write('MEMORY.md', '## a0\nlater');
  await writer(home, 'a', 1).exited;
  expect(plain('MEMORY.md')).toBe('## a0\nlater\n');
});

test('what the user edits between a crash and the retry is kept', async () => {
  const { home, edit, plain } = memoryIn();
  await writer(home, 'a', 1, 'SIGKILL').exited;
  edit('MEMORY.md', '## Mine\nby hand\n');
  await writer(home, 'a', 1).exited;
  expect(plain('MEMORY.md')).toBe('## Mine\nby hand\n\n## a0\nfrom a\n');
});

test('a writer that stalls blocks nobody, and undoes nothing when it wakes', async () => {
  const { home, write, plain } = memoryIn();
  const { child, exited } = writer(home, 'a', 1, 'SIGSTOP');
  await once(child.stdout, 'data');
  await write('MEMORY.md', '## Later\nkept');
  const waking = setInterval(() => child.kill('SIGCONT'), 20);
  expect(await exited.finally(() => clearInterval(waking))).toEqual([0, null]);
  expect(plain('MEMORY.md')).toBe('## a0\nfrom a\n\n## Later\nkept\n');
});
