import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { homedir } from 'node:os';
import { read } from '../../../src/agent/tools/read';
import { latin1, utf8, utf16be, utf16le, workbench } from './workbench';

const shown = (content: string | Buffer, window = {}) =>
  workbench({ f: content }).text(read, { file_path: 'f', ...window });

describe('text', () => {
  test('lines are numbered, whatever ends them', async () => {
    expect(await shown('a\r\n\n\tc')).toBe('1\ta\n2\t\n3\t\tc');
  });

  test('a window says how to get the rest', async () => {
    expect(await shown('a\nb\nc\nd\n', { offset: 2, limit: 2 })).toBe(
      '2\tb\n3\tc\n\n[Lines 2-3 of 4. Read on with offset=4.]',
    );
  });

  test('the effect has the real path and the hash of the whole file, even for a window through a link', async () => {
    const content = 'line\n'.repeat(200_000);
    const bench = workbench({ real: content });
    fs.symlinkSync('real', bench.path('link'));
    const { effects } = await bench.call(read, { file_path: 'link', limit: 1 });
    const hash = createHash('sha256').update(content).digest('hex');
    expect(effects).toEqual([{ kind: 'file_read', path: bench.path('real'), hash }]);
  });

  test('following the notices gives every line once, each page within the result limit', async () => {
    const lines = Array.from({ length: 3000 }, (_, i) => `${i} ${'é'.repeat(i % 200)}`);
    const bench = workbench({ f: lines.join('\n') });
    const seen: string[] = [];
    for (let offset = 1; offset;) {
      const page = await bench.text(read, { file_path: 'f', offset });
      expect(page.length).toBeLessThan(read.maxResultChars);
      seen.push(...Array.from(page.matchAll(/^ *\d+\t(.*)$/gm), (row) => row[1]));
      offset = Number(/offset=(\d+)/.exec(page)?.[1]);
    }
    expect(seen).toEqual(lines);
  });

  test.each(['', 'a'])('a huge line of emoji after "%s" can be read in well-formed pieces', async (lead) => {
    const line = lead + '\u{1F600}'.repeat(100_000);
    const bench = workbench({ f: `${line}\r\n` });
    let seen = '';
    for (let window = {}, column = 1; column; window = { limit: 1, column }) {
      const page = await bench.text(read, { file_path: 'f', ...window });
      expect(page.isWellFormed() && page.length < read.maxResultChars).toBe(true);
      seen += /\t([^…]*)/.exec(page)?.[1];
      column = Number(/column=(\d+)/.exec(page)?.[1]);
    }
    expect(seen === line).toBe(true);
  });

  test('a long line does not hide the lines after it', async () => {
    expect(await shown(`${'x'.repeat(3_000_000)}\nnext`)).toMatch(/x… \[Cut: .*3,000,000.*column=2001.\]\n2\tnext$/);
  });

  test.each([
    ['UTF-8 with a BOM', utf8('\uFEFFcafé\r\n')],
    ['UTF-16LE', utf16le('café\r\n')],
    ['UTF-16BE', utf16be('café\r\n')],
  ])('%s is shown as its text', async (_, bytes) => {
    expect(await shown(bytes)).toBe('1\tcafé');
  });

  test('one stray byte does not garble the UTF-8 around it', async () => {
    expect(await shown(Buffer.concat([utf8('✓ 💩'), latin1('é'), utf8('é')]))).toBe('1\t✓ 💩\uFFFDé');
  });

  test.each([utf8, utf16le, utf16be])('no character is cut where a chunk of the file ends', async (encode) => {
    const line = `a${'💩'.repeat(20_000)}`;
    expect((await shown(encode(line), { limit: 1 })) === `1\t${line}`).toBe(true);
  });
});

describe('what has no lines to show', () => {
  test('an empty file and a binary file say what they are', async () => {
    expect(await shown('')).toMatch(/is empty/);
    expect(await shown('ELF\0\0\0')).toMatch(/binary file of 6 bytes/);
  });

  test('an offset past the end gives the number of lines', async () => {
    await expect(shown('a\nb\n', { offset: 3 })).rejects.toThrow('has only 2 lines');
  });

  test.each([
    ['missing', 'does not exist'],
    ['f/below', 'does not exist'],
    ['.', 'is a folder'],
    ['fifo', 'not a regular file'],
    ['/dev/zero', 'not a regular file'],
  ])('"%s" is refused: %s', async (file_path, message) => {
    const bench = workbench({ f: '' });
    execFileSync('mkfifo', [bench.path('fifo')]);
    await expect(bench.call(read, { file_path })).rejects.toThrow(message);
  });
});

describe('images', () => {
  function png(width: number, height: number, size = 100) {
    const bytes = Buffer.alloc(size);
    bytes.write('89504e470d0a1a0a0000000d49484452', 'hex');
    bytes.writeUInt32BE(width, 16);
    bytes.writeUInt32BE(height, 20);
    return bytes;
  }

  test.each([
    ['image/png', png(2000, 10, 3 * 2 ** 20)],
    ['image/gif', Buffer.from('R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7', 'base64')],
    ['image/webp', Buffer.from('UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==', 'base64')],
    ['image/jpeg', Buffer.from('ffd8ffe000104a46494600010100000100010000ffc0000b080001000101011100ffd9', 'hex')],
  ])('%s is known by its content', async (mediaType, bytes) => {
    const { image } = await workbench({ 'a.txt': bytes }).call(read, { file_path: 'a.txt' });
    expect(image).toEqual({ mediaType, data: bytes.toString('base64') });
  });

  test.each([
    ['a broken header', png(10, 10).subarray(0, 12)],
    ['nothing to shrink behind its header', png(10, 8001)],
  ])('an image with %s is refused', async (_, bytes) => {
    await expect(shown(bytes)).rejects.toThrow('damaged image');
  });
});

test('a path that starts with ~ is under the home folder', () => {
  expect(read.access(read.sanitise({ file_path: '~/a' }, workbench().context())).paths).toEqual([`${homedir()}/a`]);
});

test('an aborted read stops', async () => {
  const reading = workbench({ f: 'a' }).call(read, { file_path: 'f' }, { signal: AbortSignal.abort() });
  await expect(reading).rejects.toMatchObject({ name: 'AbortError' });
});
