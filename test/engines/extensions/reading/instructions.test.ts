import type { Found, Instruction } from '../../../../src/engines/extensions/definitions';
import { findInstructions, instructionsBeneath } from '../../../../src/engines/extensions/instructions';
import { machine, markdown } from './places';

const OPEN = { isDenied: () => false, excludes: [] };
const texts = ({ found }: Found<Instruction>) => found.map(({ text }) => text.replaceAll(/Imported from .*\n/g, ''));
const read = (files: Record<string, string>) => findInstructions(machine(files).places, OPEN);

test('instructions come from the most general to the most particular', async () => {
  const { places } = machine({
    'managed/CLAUDE.md': 'managed',
    'home/.claude/CLAUDE.md': 'user',
    'home/.claude/rules/a.md': 'user rule',
    'work/CLAUDE.md': 'above',
    'work/app/CLAUDE.md': '\uFEFF项目\r\nproject\r\n',
    'work/app/.claude/CLAUDE.md': 'hidden',
    'work/app/CLAUDE.local.md': 'local',
    'work/app/AGENTS.md': 'not read',
    'work/app/.claude/rules/deep/b.md': markdown('description: b', 'project rule'),
    'work/app/.claude/rules/c.md': markdown('paths: src/**', 'not yet'),
  });
  expect(texts(await findInstructions(places, OPEN)).join()).toBe(
    'managed,user,user rule,above,项目\nproject,hidden,local,project rule',
  );
  expect(texts(await findInstructions({ ...places, isBare: true }, OPEN))).toEqual(['managed']);
});

test("AGENTS.md is read when the only CLAUDE.md is the user's", async () => {
  const disk = machine({ 'home/.claude/CLAUDE.md': 'user', 'home/app/AGENTS.md': 'agents' });
  expect(texts(await findInstructions({ ...disk.places, root: disk.path('home/app') }, OPEN))).toEqual([
    'user',
    'agents',
  ]);
});

test('imported text follows the importing text, under the name of its file, and only once', async () => {
  const disk = machine({
    'work/app/CLAUDE.md': 'See @docs/a.md, and (@~/mine.md#top).\nEnd.',
    'work/app/CLAUDE.local.md': '@docs/a.md',
    'work/app/docs/a.md': 'A @../CLAUDE.md @my\\ notes.md',
    'work/app/docs/my notes.md': 'Notes',
    'home/mine.md': 'Mine',
  });
  const { found, notices } = await findInstructions(disk.places, OPEN);
  expect(found.map(({ text }) => text.replaceAll(disk.dir, '').split('\n\n'))).toEqual([
    [
      'See @docs/a.md, and (@~/mine.md#top).\nEnd.',
      'Imported from /work/app/docs/a.md:\nA @../CLAUDE.md @my\\ notes.md',
      'Imported from /work/app/docs/my notes.md:\nNotes',
      'Imported from /home/mine.md:\nMine',
    ],
    ['@docs/a.md'],
  ]);
  expect(notices).toEqual([]);
});

test('imports go four hops deep', async () => {
  const chain = Object.fromEntries([1, 2, 3, 4, 5].map((hop) => [`work/app/${hop}.md`, `hop${hop} @${hop + 1}.md`]));
  const result = await read({ 'work/app/CLAUDE.md': '@1.md', ...chain });
  expect(texts(result)[0]?.match(/hop\d/g)).toEqual(['hop1', 'hop2', 'hop3', 'hop4']);
  expect(result.notices).toEqual([expect.stringMatching(/5\.md.*4 imports deep/)]);
});

test('code, addresses and package names are no imports, and no errors', async () => {
  const text =
    'Use `see @a.md` or ``x ` @a.md``.\n````\n```\n@a.md\n````\n~~~\n@a.md\n~~~\nme@a.md @scope/package @ann @src';
  const result = await read({ 'work/app/CLAUDE.md': text, 'work/app/a.md': 'A', 'work/app/src/b': '' });
  expect([texts(result), result.notices]).toEqual([[text], []]);
});

test('a missing import is pointed out', async () => {
  expect((await read({ 'work/app/CLAUDE.md': '@docs/gone.md' })).notices).toEqual([
    expect.stringMatching(/@docs\/gone.md, which was not found/),
  ]);
});

test('block comments are removed with their imports, except in code or if they never end', async () => {
  const kept = '```\n<!-- shown -->\n```\n<!-- open\nFour';
  const text = `One\n<!-- a\n@a.md\n-->\nTwo\n<!-- b --> Three\n${kept}`;
  expect(texts(await read({ 'work/app/CLAUDE.md': text, 'work/app/a.md': 'A' }))).toEqual([`One\nTwo\nThree\n${kept}`]);
});

test('imports and links leave the workspace only if it is trusted', async () => {
  const disk = machine({
    'work/app/CLAUDE.md': '@~/a.md @../b.md @c.md',
    'home/a.md': 'A',
    'work/b.md': 'B',
    'home/c': 'C',
    'home/d': 'D',
  });
  disk.link('work/app/c.md', 'home/c');
  disk.link('work/CLAUDE.md', 'home/d');
  expect(texts(await findInstructions(disk.places, OPEN))).toEqual(['D', '@~/a.md @../b.md @c.md\n\nA\n\nB\n\nC']);
  const untrusted = await findInstructions({ ...disk.places, isTrusted: false }, OPEN);
  expect(texts(untrusted)).toEqual(['@~/a.md @../b.md @c.md']);
  expect(untrusted.notices).toEqual(Array(4).fill(expect.stringContaining('longhaul trust')));
});

test('a deny rule holds for a link and for its target', async () => {
  const disk = machine({ 'work/app/CLAUDE.md': '@to-env @b.env', 'work/app/a.env': 'A', 'work/app/b': 'B' });
  disk.link('work/app/to-env', 'work/app/a.env');
  disk.link('work/app/b.env', 'work/app/b');
  const result = await findInstructions(disk.places, { isDenied: (file) => file.endsWith('.env'), excludes: [] });
  expect(texts(result)).toEqual(['@to-env @b.env']);
  expect(result.notices).toEqual(Array(2).fill(expect.stringContaining('denies')));
});

test('excludes skip any file but a managed one', async () => {
  const { places } = machine({
    'managed/CLAUDE.md': 'managed',
    'work/CLAUDE.md': 'above',
    'work/app/CLAUDE.local.md': 'local',
  });
  const result = await findInstructions(places, { ...OPEN, excludes: ['**/CLAUDE.md'] });
  expect([texts(result), result.notices]).toEqual([['managed', 'local'], []]);
});

test('a file that is too long, or makes the whole too long, is named and skipped', async () => {
  const rules = Object.fromEntries(
    ['a', 'b', 'c'].map((one) => [`work/app/.claude/rules/${one}.md`, one.repeat(900_000)]),
  );
  const result = await read({ 'work/app/CLAUDE.md': 'x'.repeat(2 ** 20 + 1), ...rules });
  expect(texts(result).map((text) => text[0])).toEqual(['a', 'b']);
  expect(result.notices).toEqual([
    expect.stringMatching(/CLAUDE.md.*1 MB/),
    expect.stringMatching(/c\.md.*2 MB in all/),
  ]);
});

test('reading a file brings in the instructions of the folders between the root and it', async () => {
  const disk = machine({
    'work/app/CLAUDE.md': 'root',
    'work/app/.claude/CLAUDE.md': 'root too',
    'work/app/.claude/rules/always.md': 'always',
    'work/app/a/CLAUDE.md': 'a',
    'work/app/a/AGENTS.md': 'not read',
    'work/app/a/b/AGENTS.md': 'b',
    'work/app/c/CLAUDE.md': 'not beneath',
    'work/other/CLAUDE.md': 'outside',
  });
  const files = ['app/a/b/x.ts', 'app/a/y.ts', 'app/.claude/z.json', 'other/x.ts'].map((one) =>
    disk.path(`work/${one}`),
  );
  expect(texts(await instructionsBeneath(disk.places, OPEN, files))).toEqual(['a', 'b']);
  expect(texts(await instructionsBeneath({ ...disk.places, isBare: true }, OPEN, files))).toEqual([]);
});

test.each([
  ['src/**/*.{ts,tsx}, lib/**', 'src/a/b.tsx', 'src/a/b.js'],
  ['**/*.ts', 'a.ts', 'a.js'],
  ['[*.py, *.go]', 'deep/a.go', 'a.js'],
  ['\n  - "docs/"', 'docs/a/b.md', 'docs.md'],
  ['/top.ts', 'top.ts', 'a/top.ts'],
  ['app/(shop)/**', 'app/(shop)/page.tsx', 'app/shop/page.tsx'],
  ['["src/**", "!**/*.test.ts"]', 'src/a.ts', 'src/a.test.ts'],
])('a rule with the paths %j holds for %s and not for %s', async (paths, covered, other) => {
  const disk = machine({ 'work/app/.claude/rules/a.md': markdown(`paths: ${paths}`, 'rule') });
  const after = async (file: string) =>
    texts(await instructionsBeneath(disk.places, OPEN, [disk.path(`work/app/${file}`)]));
  expect([await after(covered), await after(other)]).toEqual([['rule'], []]);
});
