import { grep } from '../../../src/agent/tools/grep';
import { read } from '../../../src/agent/tools/read';
import { write } from '../../../src/agent/tools/write';
import { utf16le, workbench } from '../../agent/tools/workbench';
import { githubToken, madeUp, privateKey } from './samples';

const PASSWORD = 'purple-otter-sings';
const MASK = '[redacted DB_PASSWORD]';
const ENV = `PORT=3000\nDB_PASSWORD=${PASSWORD}\n`;
const [FIRST, SECOND] = [githubToken('first'), githubToken('second')];
const TOKEN = '[redacted GITHUB_TOKEN]';

async function rewritten(bench: ReturnType<typeof workbench>, file_path: string, content: string) {
  if (bench.exists(file_path)) await bench.call(read, { file_path });
  await bench.call(write, { file_path, content });
  return bench.read(file_path);
}

describe('Edit', () => {
  test.each([
    ['PORT=3000', 'PORT=4000', ENV.replace('3000', '4000')],
    [`DB_PASSWORD=${MASK}`, `DB_PASSWORD=${MASK}\nDEBUG=1`, `${ENV}DEBUG=1\n`],
    [`PORT=3000\nDB_PASSWORD=${MASK}`, `DB_PASSWORD="${MASK}"\nPORT=1`, `DB_PASSWORD="${PASSWORD}"\nPORT=1\n`],
    ['DB_PASSWORD', 'PG_PASSWORD', ENV.replace('DB_', 'PG_')],
    ['DB_PASSWORD', '# DB_PASSWORD', ENV.replace('DB_', '# DB_')],
    [`DB_PASSWORD=${MASK}\n`, '', 'PORT=3000\n'],
    [MASK, 'changeme', ENV.replace(PASSWORD, 'changeme')],
  ])('turns %j into %j around the secret', async (before, after, expected) => {
    const bench = workbench({ '.env': ENV });
    expect(String(await bench.edited('.env', before, after))).toBe(expected);
    expect(bench.diffs.join() + JSON.stringify(await bench.records.read('toolu_2.claim'))).not.toContain(PASSWORD);
  });

  test('keeps the encoding and the line ends', async () => {
    const bench = workbench({ '.env': utf16le(ENV.replaceAll('\n', '\r\n')) });
    expect(await bench.edited('.env', MASK, `${MASK}\nA=1`)).toEqual(utf16le(`${ENV}A=1\n`.replaceAll('\n', '\r\n')));
  });

  test('answers a right guess as it does a wrong one', async () => {
    const bench = workbench({ '.env': ENV });
    const answers = [];
    for (const guess of ['=purple', '=orange', `=${PASSWORD}`, `= ${PASSWORD}`])
      answers.push(await bench.edited('.env', guess, '=x').catch(String));
    expect(new Set(answers).size).toBe(1);
    expect(answers[0]).toContain('only as its mask');
  });

  test.each([
    ['copy', 'PORT=3000', `PORT=${MASK}`, 'cannot be copied'],
    ['cut through', '[redacted DB', 'x', 'cuts through a mask'],
    ['uncover', 'DB_PASSWORD=', 'GREETING=', 'no longer be known'],
    ['mangle', MASK, '[REDACTED]', 'overwrite a secret'],
  ])('refuses to %s a mask', async (_, before, after, why) => {
    const bench = workbench({ '.env': ENV });
    await expect(bench.edited('.env', before, after)).rejects.toThrow(why);
    expect(bench.read('.env')).toBe(ENV);
  });

  test('refuses to take the URL away from around a password', async () => {
    const bench = workbench({ 'db.js': `connect('postgres://app:${PASSWORD}@db/app');` });
    await expect(bench.edited('db.js', 'postgres://', '')).rejects.toThrow('no longer be known');
    expect(String(await bench.edited('db.js', '@db/', '@pg/'))).toBe(`connect('postgres://app:${PASSWORD}@pg/app');`);
  });

  test('repeats a mask in its own ordinary file', async () => {
    const jwt = `eyJ${madeUp('a')}.eyJ${madeUp('b')}.${madeUp('c', 43)}`;
    const [line, shown] = [`accepts('${jwt}');\n`, "accepts('[redacted JWT]');\n"];
    const bench = workbench({ 'a.test.js': `${line}// End.\n` });
    expect(String(await bench.edited('a.test.js', '// End.\n', shown + shown.replace('accepts', 'keeps')))).toBe(
      line + line + line.replace('accepts', 'keeps'),
    );
  });

  test.each([
    ['stands for two values', `f('${FIRST}', '${SECOND}');`, TOKEN, 'cannot be copied'],
    ['would be uncovered', `f('redis://:${PASSWORD}@db');`, '[redacted URL_PASSWORD]', 'no longer be known'],
  ])('does not repeat a mask that %s', async (_, source, mask, why) => {
    const bench = workbench({ 'a.js': source });
    await expect(bench.edited('a.js', ';', `; g('${mask}');`)).rejects.toThrow(why);
    expect(bench.read('a.js')).toBe(source);
  });

  test('keeps apart two secrets that have the same mask', async () => {
    const bench = workbench({
      'a.js': `use('${FIRST}', 1);\nuse('${SECOND}', 2);\n`,
      'b.js': `f('${FIRST}', '${SECOND}');`,
    });
    expect(String(await bench.edited('a.js', `use('${TOKEN}', 1);\n`, ''))).toBe(`use('${SECOND}', 2);\n`);
    expect(String(await bench.edited('b.js', 'f(', 'g('))).toBe(`g('${FIRST}', '${SECOND}');`);
    await expect(bench.edited('b.js', `'${TOKEN}', `, '')).rejects.toThrow('several secrets');
  });

  test('shows what the model wrote as it is, even if a .env calls it a secret', async () => {
    const bench = workbench({ '.env': 'A_TOKEN="wipe(everything)"', 'a.js': 'go();\n' });
    await bench.edited('a.js', 'go()', 'wipe(everything)');
    expect(bench.diffs[0]).toContain('+wipe(everything);');
  });
});

describe('Write', () => {
  test('puts each secret back', async () => {
    const { pem } = privateKey();
    const source = `const a = '${FIRST}';\nconst b = '${SECOND}';\nconst key = \`\n${pem}\`;\nlogin('${PASSWORD}');\n`;
    const bench = workbench({ '.env': ENV, 'a.js': source });
    const shown = (await bench.text(read, { file_path: 'a.js' })).replace(/^ *\d+\t/gm, '');
    const changed = (text: string) => `// New.\n${text.replace('const b', 'let b').replace('login', 'signIn')}`;
    expect(shown).not.toMatch(/ghp_|otter|MII/);
    expect(await rewritten(bench, 'a.js', changed(`${shown}\n`))).toBe(changed(source));
  });

  test.each(['new.txt', 'old.txt', '.env.local'])('never takes a secret or its mask to %s', async (name) => {
    const bench = workbench({ '.env': ENV, 'old.txt': 'old' });
    await expect(rewritten(bench, name, `DB_PASSWORD=${MASK}`)).rejects.toThrow('cannot be copied');
    expect([bench.names(), bench.read('old.txt')]).toEqual([['.env', 'old.txt'], 'old']);
  });

  test('leaves a mask that was only ever text', async () => {
    const bench = workbench({ '.env': ENV, 'notes.md': `It prints ${MASK}.` });
    expect(await rewritten(bench, 'notes.md', `It shows ${MASK}!`)).toBe(`It shows ${MASK}!`);
  });
});

describe('a window on a file shows no part of a secret', () => {
  test('in Read', async () => {
    const bench = workbench({ '.env': ENV, 'key.txt': privateKey().pem });
    expect(await bench.text(read, { file_path: '.env', offset: 2, limit: 1, column: 16 })).toBe(`2\t${MASK.slice(3)}`);
    expect(await bench.text(read, { file_path: 'key.txt', offset: 5, limit: 1 })).toMatch(
      /^5\t\[redacted PRIVATE_KEY\]\n/,
    );
  });

  test('in Grep', async () => {
    const { pem, lines } = privateKey();
    const bench = workbench({ '.env': ENV, 'key.txt': pem, 'long.txt': `${'x '.repeat(243)}${PASSWORD}` });
    const found = (input: object) => bench.text(grep, { pattern: '.', output_mode: 'content', ...input });
    expect(await found({ path: '.env', pattern: 'WORD=.{10}|PORT=\\d+', '-o': true })).toBe(
      '1:PORT=3000\n2:[redacted SECRET]',
    );
    expect(await found({ path: 'long.txt' })).not.toContain('purple');
    const key = await found({ path: 'key.txt' });
    expect(lines.filter((line) => line.length > 8 && key.includes(line))).toEqual([]);
  });
});
