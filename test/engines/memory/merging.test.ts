import fs from 'node:fs';
import { parse } from 'yaml';
import { afterWrite } from '../../../src/engines/memory/write';
import { memoryIn } from './support';

const PAST = { expires: '2020-01-01' };

describe('Markdown', () => {
  test('an entry replaces the one of the same heading in place, and new ones go last', async () => {
    const { write, plain } = memoryIn();
    await write('MEMORY.md', '## Build\nold\n\n## Style\ntabs\n');
    await write('MEMORY.md', '## Deploy\nFridays\n## build \nnew\n### Detail\nmore');
    expect(plain('MEMORY.md')).toBe('## build \nnew\n### Detail\nmore\n\n## Style\ntabs\n\n## Deploy\nFridays\n');
  });

  test('a heading alone removes its entry, and changes nothing if there is none', async () => {
    const { write, plain } = memoryIn();
    await write('MEMORY.md', '## Build\nold\n\n## Style\ntabs\n');
    expect([await write('MEMORY.md', '## Build\n'), await write('MEMORY.md', '## Build\n')]).toEqual([true, false]);
    expect(plain('MEMORY.md')).toBe('## Style\ntabs\n');
  });

  test('a heading inside a code fence belongs to the entry around it', async () => {
    const { write, plain } = memoryIn();
    const script = '## Script\n````md\n```\n## Build\n```\n# not a title\n````\n';
    await write('MEMORY.md', script);
    await write('MEMORY.md', '## Build\nmake\n');
    expect(plain('MEMORY.md')).toBe(`${script}\n## Build\nmake\n`);
  });

  test('a fence that the user left open swallows no later entry, and the model may leave none open', async () => {
    const { edit, write, plain } = memoryIn();
    edit('MEMORY.md', '## Script\n```sh\nmake\n\n## Style\ntabs\n');
    await write('MEMORY.md', '## Script\nnone\n');
    expect(plain('MEMORY.md')).toBe('## Script\nnone\n\n## Style\ntabs\n');
    await expect(write('MEMORY.md', '## Script\n```sh\nmake')).rejects.toThrow('code fence');
  });

  test('a fence that the user left open is not closed by the code of a later entry', async () => {
    const { edit, write, plain } = memoryIn();
    edit('MEMORY.md', '## Script\n```\nmake\n\n## Style\ntabs\n');
    await expect(write('MEMORY.md', '## Deploy\n```\nship\n```\n')).rejects.toThrow('Ask the user to close it');
    expect(plain('MEMORY.md')).toBe('## Script\n```\nmake\n\n## Style\ntabs\n');
  });

  test('lines without a heading are added to General, each once', async () => {
    const { write, plain } = memoryIn();
    await write('MEMORY.md', '# Memory\n\n- one\n');
    await write('MEMORY.md', '# Memory\n- one\n- two\n# Later\n- three');
    expect(plain('MEMORY.md')).toBe('# Memory\n\n## General\n- one\n- two\n### Later\n- three\n');
    await expect(write('MEMORY.md', '- four', { expires: '1d' })).rejects.toThrow('## heading');
  });

  test.each([
    ['subheadings', '### Live\n- port 80', '### Staging\n- port 80'],
    ['a nested list', '- Live\n  - port 80', '- Staging\n  - port 80'],
    ['a table', '| live |\n| --- |\n| 80 |', '| staging |\n| --- |\n| 80 |'],
    ['labels', 'Live:\n- port 80', 'Staging:\n- port 80'],
  ])('text with %s and no heading keeps the lines that General already has', async (_, first, second) => {
    const { write, plain } = memoryIn();
    for (const content of [first, second, second]) await write('MEMORY.md', content);
    expect(plain('MEMORY.md')).toBe(`## General\n${first}\n${second}\n`);
  });

  test('a fact that is made of known lines is still new', async () => {
    const { write } = memoryIn();
    await write('MEMORY.md', 'Live:\n- port 80\nStaging:\n- port 81');
    expect(await write('MEMORY.md', 'Staging:\n- port 80')).toBe(true);
  });

  test("the user's titles and the text outside any entry are kept", async () => {
    const { edit, write, plain } = memoryIn();
    edit('MEMORY.md', '# Shop\nBy hand.\n\n## Build\nold\n\n# Appendix\nAlso by hand.');
    await write('MEMORY.md', '## Build\nnew');
    expect(plain('MEMORY.md')).toBe('# Shop\nBy hand.\n\n## Build\nnew\n\n# Appendix\nAlso by hand.\n');
  });

  test.each([
    ['UTF-8 with a BOM', (text: string) => Buffer.from(`\uFEFF${text}`), 'utf8'],
    ['UTF-16', (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le'), 'utf16le'],
    ['Latin-1', (text: string) => Buffer.from(text, 'latin1'), 'latin1'],
  ] as const)('a file in %s with CRLF stays so', async (_, encode, encoding) => {
    const { edit, write, pathOf } = memoryIn();
    edit('MEMORY.md', encode('## Build\r\nold\r\n\r\n## Café\r\nnaïve\r\n'));
    await write('MEMORY.md', '## Build\nnew\n');
    const saved = fs.readFileSync(pathOf('MEMORY.md'), encoding).replace(/<!--.*-->\r\n/, '');
    expect(saved).toBe(encode('## Build\r\nnew\r\n\r\n## Café\r\nnaïve\r\n').toString(encoding));
  });

  test('lines that end in a bare CR are lines', async () => {
    const { edit, write, plain } = memoryIn();
    edit('MEMORY.md', '## Build\rold\r## Style\rtabs\r');
    await write('MEMORY.md', '## Build\nnew');
    expect(plain('MEMORY.md')).toBe('## Build\nnew\n\n## Style\ntabs\n');
  });

  test.each(['notes.md', 'user/notes.md', 'dialogue.md', 'topics/deploy.md'])('%s is replaced whole', async (file) => {
    const { write, plain } = memoryIn();
    await write(file, '## One\nfirst\n');
    await write(file, '## Two\nsecond\n');
    expect(plain(file)).toBe('## Two\nsecond\n');
  });

  test('a note that was written by sections keeps their dates', async () => {
    const { edit, read } = memoryIn();
    edit('deploy.md', '## Old\n<!-- memory: {expires: 2020-01-01} -->\nSTALE\n\n## New\nFRESH\n');
    expect(await read('deploy.md')).toBe('## New\nFRESH\n');
  });
});

describe('YAML', () => {
  const FILE = 'user/profile.yaml';

  test('maps merge at every depth, lists are replaced, and a key without a value is removed', async () => {
    const { write, raw } = memoryIn();
    await write(FILE, 'name: Ada\nage: 36\nhome:\n  city: Oslo\n  zip: "0150"\npets: [cat]\nwork:\n  desk: 4\n');
    await write(FILE, 'home: {city: Bergen}\npets:\n  - dog\nage:\nwork:\n  desk: null\n');
    expect(parse(raw(FILE))).toEqual({ name: 'Ada', home: { city: 'Bergen', zip: '0150' }, pets: ['dog'] });
  });

  test("the user's comments and spellings are kept", async () => {
    const { edit, write, plain } = memoryIn();
    const before = '# Mine\nzip: 01234\nnode: 1.10\nhome:\n  # moved in May\n  city: Oslo # for now\n';
    edit(FILE, `\uFEFF${before.replaceAll('\n', '\r\n')}`);
    await write(FILE, 'home:\n  city: Bergen\n');
    expect(plain(FILE)).toBe(`\uFEFF${before.replace('Oslo', 'Bergen').replaceAll('\n', '\r\n')}`);
  });

  test.each([
    ['only comments', '# Fill me in\n', 'city: Oslo', '# Fill me in'],
    ['a comment above a removed key', '# About me\nage: 36\ncity: Oslo\n', 'age:', '# About me'],
    ['a comment in a map that is emptied', 'home:\n  # Since May\n  city: Oslo\n', 'home: {city: null}', '# Since May'],
    ['a comment under a key without a value', 'home: # To do\nage: 36\n', 'home: {city: Oslo}', '# To do'],
  ])('a file with %s keeps the comment', async (_, before, content, comment) => {
    const { edit, write, raw } = memoryIn();
    edit(FILE, before);
    expect(await write(FILE, content)).toBe(true);
    expect(raw(FILE)).toContain(comment);
    await write(FILE, 'name: Ada');
    expect(parse(raw(FILE))).toMatchObject({ name: 'Ada' });
    expect(raw(FILE)).toContain(comment);
  });

  test.each([
    ['name: Ada\nmotto: a: b\n', /not valid YAML.*line 2.*Ask the user/],
    ['name: Ada\n---\nname: Bo\n', /not valid YAML/],
    ['- Ada\n', /not a YAML map/],
  ])('the broken file %j is still shown, and is left as it is', async (broken, why) => {
    const { edit, write, raw, recall } = memoryIn();
    edit(FILE, broken);
    await expect(write(FILE, 'city: Oslo')).rejects.toThrow(why);
    expect(raw(FILE)).toBe(broken);
    expect(await recall()).toContain(broken);
  });

  test('content that is not a map is refused with an example', async () => {
    await expect(memoryIn().write(FILE, 'lives in Oslo')).rejects.toThrow('city: Oslo');
  });
});

describe('metadata', () => {
  test('an entry carries its type, source, date, confidence and expiry', () => {
    const write = { file: 'MEMORY.md', content: '## Freeze\nNo deploys.', type: 'feedback', expires: '2d' } as const;
    expect(afterWrite('', write, 'my --> session', Date.parse('2027-03-01T10:00Z')).split('\n')[1]).toBe(
      '<!-- memory: {type: feedback, source: "my --\\u003e session", created: 2027-03-01, confidence: medium, expires: 2027-03-03T10:00:00.000Z} -->',
    );
  });

  test.each([
    ['MEMORY.md', '## Old\nSTALE', '## New\nFRESH'],
    ['user/profile.yaml', 'trip:\n  to: STALE', 'trip:\n  bag: FRESH'],
    ['user/profile.yaml', 'trip: [STALE]', 'bag: FRESH'],
  ])('an expired entry of %s is neither loaded nor read', async (file, stale, fresh) => {
    const { write, read, recall, raw } = memoryIn();
    await write(file, stale, PAST);
    await write(file, fresh, { expires: '30d' });
    for (const shown of [await read(file), await recall()]) expect(shown.match(/STALE|FRESH/g)).toEqual(['FRESH']);
    expect(raw(file)).toContain('STALE');
  });

  test.each([
    ['MEMORY.md', '## Trip\nRome'],
    ['user/profile.yaml', 'trip: Rome'],
    ['dialogue.md', 'Rome'],
  ])('what has expired in %s comes back when it is written again', async (file, content) => {
    const { write, recall } = memoryIn();
    await write(file, content, PAST);
    expect(await recall()).toBe('');
    await write(file, content);
    expect(await recall()).toContain('Rome');
  });

  test.each([
    ['MEMORY.md', '## Trip\nRome'],
    ['user/profile.yaml', 'trip:\n  to: Rome'],
  ])('writing back what was read from %s leaves its metadata alone', async (file, content) => {
    const { write, read } = memoryIn();
    await write(file, content, { expires: '30d' });
    expect(await write(file, await read(file))).toBe(false);
  });

  test('an expiry that the user has garbled never comes, and one from the model is refused', async () => {
    const { edit, write, read } = memoryIn();
    edit('MEMORY.md', '## Trip\n<!-- memory: {expires: 01/02/2020} -->\nRome\n');
    expect(await read('MEMORY.md')).toContain('Rome');
    await expect(write('MEMORY.md', '## A\nb', { expires: 'soon' })).rejects.toThrow('such as 30d');
  });
});

test('a YAML value that a # would cut short is refused, and the old one stays', async () => {
  const { write, plain } = memoryIn();
  await write('profile.yaml', 'chat:\n  channel: "#old"');
  await expect(write('profile.yaml', 'chat:\n  channel: #deploys')).rejects.toThrow('quotes');
  expect(plain('profile.yaml')).toBe('chat:\n  channel: "#old"\n');
  await write('profile.yaml', 'chat:\n  channel:\n  # It has moved.\n  room: ops\nphone:\n# Gone.');
  expect(plain('profile.yaml')).toBe('chat:\n  room: ops\n');
});

test('a YAML value that differs only after a # is saved', async () => {
  const { write, plain } = memoryIn();
  for (const ticket of [12, 13]) await write('profile.yaml', `blocker: ticket #${ticket}`);
  expect(plain('profile.yaml')).toBe('blocker: ticket #13\n');
});
