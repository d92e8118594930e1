import fs from 'node:fs';
import fc from 'fast-check';
import { edit } from '../../../src/agent/tools/edit';
import { read } from '../../../src/agent/tools/read';
import { latin1, utf8, utf16be, utf16le, workbench } from './workbench';

const edited = (content: string | Buffer, from: string, to: string, all = false) =>
  workbench({ f: content }).edited('f', from, to, all);

test.each([
  ['a newline matches CRLF', 'a\r\nb\r\nc\r\n', 'a\nb', 'a\nB', 'a\r\nB\r\nc\r\n'],
  ['CRLF matches a newline', 'a\nb\n', 'a\r\nb', 'a\r\nx\r\nb', 'a\nx\nb\n'],
  ['new lines follow their neighbours', 'a\nb\nc\r\nd\n', 'c', 'c\nx', 'a\nb\nc\r\nx\r\nd\n'],
  ['changed lines keep their own ends', 'a\r\nb\nc\r\n', 'a\nb\nc', 'A\nB\nC', 'A\r\nB\nC\r\n'],
  ['context keeps its own ends', 'a\r\nb\nc\r\nd', 'a\nb\nc\nd', 'x\na\nb\nc\nd', 'x\r\na\r\nb\nc\r\nd'],
  ['a last line without an end stays so', 'a\r\nb', 'b', 'b\nc', 'a\r\nb\r\nc'],
  ['a leading newline takes its carriage return along', 'a\r\nb\r\n', '\nb', '', 'a\r\n'],
  ['a BOM stays', '\uFEFFx = 1', 'x = 1', 'y = 2', '\uFEFFy = 2'],
  ['an emoji can become its neighbour', '😀', '😀', '😁', '😁'],
  ['tabs survive', 'all:\n\tcc a.c\n', 'cc a.c', 'cc b.c', 'all:\n\tcc b.c\n'],
])('%s', async (_, content, from, to, expected) => {
  expect((await edited(content, from, to)).toString()).toBe(expected);
});

test('dollar sequences are written literally, once and with replace_all', async () => {
  expect(await edited('X', 'X', "$$ $& $'")).toEqual(utf8("$$ $& $'"));
  expect(await edited('X\r\nX\n', 'X', "$$\n$& $'", true)).toEqual(utf8("$$\r\n$& $'\r\n$$\n$& $'\n"));
});

test.each([
  ['UTF-16LE', utf16le],
  ['UTF-16BE', utf16be],
])('%s stays what it is', async (_, encode) => {
  expect(await edited(encode('café\r\nñ'), 'café', 'thé\nüber')).toEqual(encode('thé\r\nüber\r\nñ'));
});

describe('a file that is not valid UTF-8', () => {
  const mixed = (first: string, last: string) => Buffer.concat([utf8(`✓${first}ü`), latin1('é'), utf8(last)]);

  test.each([
    ['the context', latin1('é=1\r\nñ'), '\uFFFD=1\n\uFFFD', '\uFFFD=2\nb\n\uFFFD', latin1('é=2\r\nb\r\nñ')],
    ['a line that is carried over', latin1('a\r\né\r\nb'), 'a\n\uFFFD\nb', 'A\n\uFFFD\nB', latin1('A\r\né\r\nB')],
    ['all but a line that is removed', latin1('// é\nñ'), '// \uFFFD\n', '', latin1('ñ')],
    ['the UTF-8 that it has', mixed('a', 'b'), 'aü\uFFFD', '✓ü\uFFFD', mixed('✓', 'b')],
  ])('keeps the bytes of %s', async (_, content, from, to, expected) => {
    expect(await edited(content, from, to)).toEqual(expected);
  });

  test('shows no secret, and keeps the bytes of each', async () => {
    const env = (port: number) => latin1(`# Clé\nDB_PASSWORD=purple-öttér-sings\nPORT=${port}\n`);
    const source = (name: string) => latin1(`${name}('grüne-wiese-4711');`);
    const bench = workbench({ '.env': env(1), '.env.local': 'API_TOKEN=grüne-wiese-4711', 'a.js': source('login') });
    const mask = '[redacted DB_PASSWORD]';

    expect(await bench.text(read, { file_path: '.env' })).toContain(`DB_PASSWORD=${mask}\n`);
    expect(await bench.text(read, { file_path: 'a.js' })).toContain("login('[redacted API_TOKEN]')");
    expect(await bench.edited('.env', `${mask}\nPORT=1`, `${mask}\nPORT=2`)).toEqual(env(2));
    expect(await bench.edited('a.js', 'login', 'signIn')).toEqual(source('signIn'));
    expect(bench.diffs.join()).not.toMatch(/purple|wiese/);
  });
});

test('U+FFFD is a character like any other in a file that is valid', async () => {
  expect(await edited('\uFFFD a', '\uFFFD a', 'é \uFFFD')).toEqual(utf8('é \uFFFD'));
});

test('bytes outside the match never change', async () => {
  const bench = workbench();
  const text = (...units: string[]) => fc.string({ unit: fc.constantFrom('a', '\t', '\n', '\r\n', 'é', ...units) });
  const bytes = fc.uint8Array({ min: 1, max: 0xfd }).map((array) => Buffer.from(array));
  const forms = fc.constantFrom(utf8, utf16le, utf16be, (body: string) => utf8(`\uFEFF${body}`));
  const sides = fc.oneof(
    fc.tuple(forms, text('💩', '\r', '\uDC80'), text('💩', '\r', '\uD83D')).map(([encode, before, after]) => {
      return (middle: string) => encode(before + middle + after);
    }),
    fc.tuple(bytes, bytes).map(([before, after]) => {
      return (middle: string) => Buffer.concat([before, utf8(middle), after]);
    }),
  );
  const property = fc.asyncProperty(sides, fc.stringMatching(/^[ -~]*$/), async (around, replacement) => {
    bench.write('f', around('<old\r\ntext\n>'));
    expect(await bench.edited('f', '<old\ntext\n>', `[${replacement}]`)).toEqual(around(`[${replacement}]`));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test('the mode and a symbolic link are kept', async () => {
  const bench = workbench({ real: 'a' });
  fs.chmodSync(bench.path('real'), 0o4551);
  fs.symlinkSync('real', bench.path('link'));
  await bench.edited('link', 'a', 'b');
  expect(bench.read('real')).toBe('b');
  expect(fs.statSync(bench.path('real')).mode & 0o7777).toBe(0o4551);
  expect(fs.readlinkSync(bench.path('link'))).toBe('real');
});

test('a second edit needs no second read', async () => {
  const bench = workbench({ f: 'x\na' });
  await bench.edited('f', 'a', 'b');
  expect(await bench.text(edit, { file_path: 'f', old_string: 'b', new_string: 'c' })).toBe(
    `Replaced 1 occurrence (line 2) in ${bench.path('f')}.`,
  );
});

describe('refusals', () => {
  test.each([
    ['an ambiguous match', 'x\ny\nx\n', 'x', 'z', '2 occurrences (lines 1, 3)'],
    ['overlapping matches', 'aaa', 'aa', 'b', '2 occurrences (line 1)'],
    ['text that is not there', 'a', 'b', 'c', 'old_string is not in'],
    ['an empty old_string', 'a', '', 'b', 'old_string is empty'],
    ['an edit that changes nothing', 'a\n', 'a\n', 'a\r\n', 'are the same'],
    ['half of a surrogate pair', '😀', '\uD83D', 'a', 'surrogate'],
    ['a letter of unknown encoding', latin1('café'), 'caf', 'thé', 'not valid UTF-8, so nothing was changed: "é"'],
    ['moving a byte that cannot be shown', latin1('café a'), 'caf\uFFFD a', 'a caf\uFFFD', 'only stands for bytes'],
    [
      'an edit across lines that only look alike',
      latin1('a\né\nü\nb'),
      'a\n\uFFFD\n\uFFFD\nb',
      'A\n\uFFFD\nB',
      'only stands',
    ],
    ['a binary file', 'a\0', 'a', 'b', 'binary file'],
    ['a file over the size limit', 'a'.padEnd(16 * 2 ** 20 + 1), 'a', 'b', 'over the 16 MB'],
  ])('%s leaves the folder as it was', async (_, content, from, to, message) => {
    const bench = workbench({ f: content });
    await expect(bench.edited('f', from, to)).rejects.toThrow(message);
    expect(bench.bytes('f').equals(Buffer.from(content))).toBe(true);
    expect(bench.names()).toEqual(['f']);
  });

  test('replace_all cannot grow a file past the size limit', async () => {
    await expect(edited('a'.repeat(100_000), 'a', 'b'.repeat(10_000), true)).rejects.toThrow('over the 16 MB');
  });

  test('spaces in place of a tab are shown as the difference', async () => {
    await expect(edited('# make\nall:\n\tcc a.c\n', 'all:\n    cc a.c', 'all:')).rejects.toThrow(
      'first at line 3 (→ is a tab, · a space):\nfile:       →cc·a.c\nold_string: ····cc·a.c',
    );
  });

  test('a file must exist, have been read, and be as it was read', async () => {
    const bench = workbench();
    const attempt = () => bench.call(edit, { file_path: 'f', old_string: 'a', new_string: 'b' });
    await expect(attempt()).rejects.toThrow('does not exist');
    bench.write('f', 'a');
    await expect(attempt()).rejects.toThrow('you have not read it');
    await bench.call(read, { file_path: 'f' });
    bench.write('f', 'a!');
    await expect(attempt()).rejects.toThrow('has changed since you read it');
  });
});
