import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fc from 'fast-check';
import { redacted, redacting, secretsIn } from '../../../src/platform/secrets/redaction';
import { scratch } from '../../support/scratch';
import { shellIn } from '../commands/shell';

const ENV = { TOKEN: 'p@ss "密码"/1', LONGER: 'p@ss "密码"/1-and-more', PIN: '123', WORD: 'acted' };
const SECRETS = secretsIn(ENV, [...Object.keys(ENV), 'UNSET']);

function stream() {
  const chunks: Buffer[] = [];
  const output = redacting({ write: (chunk) => void chunks.push(chunk), close: () => undefined }, SECRETS);
  return { output, written: () => Buffer.concat(chunks) };
}

test('a secret is redacted as it is, in JSON, in a URL and in base64', () => {
  const { TOKEN } = ENV;
  const forms = [
    TOKEN,
    JSON.stringify(TOKEN).slice(1, -1),
    encodeURIComponent(TOKEN),
    Buffer.from(TOKEN).toString('base64'),
  ];
  expect(redacted(forms.join(' '), SECRETS)).toBe(Array(4).fill('[redacted TOKEN]').join(' '));
});

test('a long secret that was echoed into base64 is redacted', () => {
  const KEY = 'k3y-'.repeat(25);
  const encoded = execFileSync('base64', { input: `${KEY}\n`, encoding: 'utf8' }).trim();
  expect(redacted(encoded, secretsIn({ KEY }, ['KEY']))).toBe('[redacted KEY]\n[redacted KEY]');
});

test('a secret may be as long as a variable can be', () => {
  const KEY = 'k3y-'.repeat(30_000);
  expect(redacted(`<${KEY}>`, secretsIn({ KEY }, ['KEY']))).toBe('<[redacted KEY]>');
});

test('the longest secret wins, a short one is left, and a mark is not redacted again', () => {
  const once = redacted(`${ENV.LONGER} 123 acted`, SECRETS);
  expect(once).toBe('[redacted LONGER] 123 [redacted WORD]');
  expect(redacted(once, SECRETS)).toBe(once);
});

test('where the chunks end makes no difference', () => {
  const parts = fc.array(fc.constantFrom(ENV.TOKEN, ENV.LONGER, 'p@ss', '-and', '密', 'act', 'ed', '\n'));
  fc.assert(
    fc.property(parts, fc.integer({ min: 1, max: 40 }), (all, size) => {
      const bytes = Buffer.from(all.join(''));
      const { output, written } = stream();
      for (let at = 0; at < bytes.length; at += size) output.write(bytes.subarray(at, at + size));
      output.close();
      expect(written().toString()).toBe(redacted(all.join(''), SECRETS));
    }),
  );
});

test('only what could start a secret is held back, and bytes that are not text pass unchanged', () => {
  const { output, written } = stream();
  output.write(Buffer.from('\xff\0 ready p@', 'latin1'));
  expect(written().toString('latin1')).toBe('\xff\0 ready ');
  output.write(Buffer.from('x'));
  expect(written().toString('latin1')).toBe('\xff\0 ready p@x');
});

test('the supervisor writes no secret to either file', async () => {
  const folder = scratch();
  await shellIn(folder.path('home'), { cwd: folder.dir }).link.submit({
    journalFolder: folder.path('journal'),
    key: 'one',
    tag: randomUUID(),
    script: 'printf %s "${TOKEN:0:3}"; sleep 0.1; echo "${TOKEN:3}"; printf "%s p@" "$TOKEN" >&2',
    cwd: folder.dir,
    env: { PATH: process.env.PATH, ...ENV },
    secrets: secretsIn(ENV, ['TOKEN']),
    timeoutMs: 30_000,
    outputFile: folder.path('out'),
    stderrFile: folder.path('err'),
    maxOutputBytes: 10_000,
  });
  expect([folder.read('out'), folder.read('err')]).toEqual(['[redacted TOKEN]\n', '[redacted TOKEN] p@']);
});
