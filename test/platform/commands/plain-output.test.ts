import fs from 'node:fs';
import { CappedOutput } from '../../../src/platform/commands/capped-output';
import { plainOutput, plainText } from '../../../src/platform/commands/plain-output';
import { formsOf } from '../../../src/platform/secrets/redaction';
import { scratch } from '../../support/scratch';

function opened() {
  const file = scratch().path('output');
  const sink = plainOutput(new CappedOutput(file, 1000), formsOf('DB_PASSWORD', 'tr0ub4dor-and-3'));
  return { sink, stored: () => fs.readFileSync(file, 'utf8') };
}

function written(...chunks: Buffer[]) {
  const { sink, stored } = opened();
  for (const chunk of chunks) sink.write(chunk);
  sink.close();
  return stored();
}

const bytesOf = (text: string) => [...Buffer.from(text)].map((byte) => Buffer.of(byte));

test.each([
  ['colours', '\x1b[1;31mré\x1b[38:5:1md\x1b(B\x1b[m\n', 'réd\n'],
  ['a title and a link', '\x1b]0;a b\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\', 'link'],
  ['a progress bar', 'first\n10%\r50%\r100%\nlast', 'first\n100%\nlast'],
  ['a bar that is drawn with escapes', '\x1b[?25l1/2\x1b[2K\x1b[1G2/2\x1b[?25h\r', '2/2'],
  ['CRLF line ends, which stay', 'a\r\nb\r\n', 'a\r\nb\r\n'],
  ['a complaint about a CRLF script, which stays', 'sh: 1: make\r: not found\n', 'sh: 1: make\r: not found\n'],
])('%s, whole or byte by byte', (_, raw, plain) => {
  expect([written(Buffer.from(raw)), written(...bytesOf(raw))]).toEqual([plain, plain]);
  expect(plainText(raw)).toBe(plain);
});

test('a backspace takes back a whole character, but no line end', () => {
  expect(written(Buffer.from('N\bNé\bA\n\bb'))).toBe('NA\nb');
});

test('an escape inside a secret does not hide it from the mask', () => {
  const raw = `is tr0ub\x1b[01;31m\x1b[K4dor\x1b[m\x1b[K-and-3, \x1b[1mghp_\x1b[m${'aB3d'.repeat(9)}\n`;
  for (const stored of [written(Buffer.from(raw)), written(...bytesOf(raw))])
    expect(stored).toMatch(/^is \[redacted DB_PASSWORD\], (?:ghp)?\[redacted GITHUB_TOKEN\]\n$/);
});

test('the file has the current state of a bar, and its earlier states use up no room', () => {
  const { sink, stored } = opened();
  sink.write(Buffer.from('start\n'));
  for (let step = 0; step <= 500; step++) sink.write(Buffer.from(`\r${step} of 500.`));
  expect(stored()).toBe('start\n500 of 500.');
  sink.close();
});
