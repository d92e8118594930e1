import fs from 'node:fs';
import fc from 'fast-check';
import { glob } from '../../../src/agent/tools/glob';
import { grep } from '../../../src/agent/tools/grep';
import { protectedBy } from '../../../src/engines/checks/protect-patterns';
import { sandboxLimits } from '../../../src/engines/permissions/policy';
import { globMatcher } from '../../../src/platform/files/glob';
import { workbench } from '../../agent/tools/workbench';
import { permissionFixture, write } from '../../engines/permissions/fixture';
import { itemsOf } from '../../features/batch/job/planning';
import { layer, machine } from '../sandbox/confined';

const NAMES = [
  '[...slug]',
  '[[...slug]]',
  '[post-id]',
  '[id=integer]',
  '[x+2e]',
  '(shop)',
  '(..)(..)photo',
  '(a|b)',
  '@(modal)',
  'copy (1) Old(2)',
  '{{cookiecutter.name}}',
  '{a,b}',
  '{1..3}',
  'open[{',
];
const inEach = (tail: string) => NAMES.map((name) => `app/${name}/${tail}`);
const files = (names: string[]) => Object.fromEntries(names.map((name) => [name, 'needle']));

test.each(NAMES)('Glob, Grep, protect and items.glob find the folder %s', async (name) => {
  const bench = workbench(files(inEach('a.ts')));
  const file = `app/${name}/a.ts`;
  for (const pattern of [`app/${name}/**`, `**/${name}/*.{ts,tsx}`, `*/${name}/[a-c].ts`]) {
    expect(await bench.text(glob, { pattern })).toBe(file);
    expect(await bench.text(grep, { pattern: 'needle', glob: pattern })).toBe(file);
    // After a choice in braces, as after any wildcard, `/**` matches the folder too.
    const folders = ['app/{a,b}/**', 'app/{1..3}/**'].includes(pattern) ? [`app/${name}`] : [];
    expect(await itemsOf({ items: { glob: pattern } }, { cwd: bench.dir })).toEqual([...folders, file]);
    const covers = protectedBy(bench.dir, [pattern]);
    expect(inEach('a.ts').filter((one) => covers(bench.path(one)))).toEqual([file]);
  }
});

test.each(NAMES)('a rule covers the folder %s before it exists, and no other', async (name) => {
  for (const pattern of [`app/${name}/**`, `**/${name}/*.ts`]) {
    const { verdicts } = await permissionFixture({ user: { allow: ['Edit'], deny: [`Edit(${pattern})`] } });
    const expected = NAMES.map((one) => (one === name ? 'deny' : 'allow'));
    expect(await verdicts(inEach('a.ts').map(write))).toEqual(expected);
  }
});

test('a denial holds for a command that spells the folder without quotes', async () => {
  const user = { allow: ['Bash'], deny: ['Edit(app/\\[...slug\\]/**)'] };
  const { verdicts } = await permissionFixture({ user, files: files(['repo/app/s/a.ts']) });

  expect(await verdicts(['mkdir -p app/[...slug]/new', 'touch app/s/b.ts'])).toEqual(['deny', 'allow']);
});

test('a folder that exists is all that an allow rule or a search means, while a denial keeps its class too', async () => {
  const setting = { files: files(['repo/app/[id]/a.ts', 'repo/app/i/a.ts']) };
  const calls = ['app/[id]/a.ts', 'app/i/a.ts'].map(write);
  const allowing = await permissionFixture({ ...setting, user: { allow: ['Edit(app/[id]/**)'] } });
  const denying = await permissionFixture({ ...setting, user: { deny: ['Edit(app/[id]/**)'] } });

  expect(await allowing.verdicts(calls)).toEqual(['allow', 'ask']);
  expect(await denying.verdicts(calls)).toEqual(['deny', 'deny']);
  expect(await workbench(setting.files).text(glob, { pattern: 'repo/app/[id]/*' })).toBe('repo/app/[id]/a.ts');
});

test('a folder that is named like a choice in braces is one more match', async () => {
  const names = ['tests/unit/a.ts', 'tests/{unit,e2e}/a.ts'];
  const found = await workbench(files(names)).text(glob, { pattern: 'tests/{unit,e2e}/**' });
  expect(found.split('\n').sort()).toEqual(names);
});

test("the sandbox's lists cover such folders, from its own settings and from rules, and keep a missing one free", async () => {
  const m = machine(files(inEach('key').map((name) => `repo/${name}`)));
  const { policy } = await permissionFixture({
    user: { deny: NAMES.map((name) => `Edit(/${m.path('repo')}/*/${name}/key)`) },
  });
  const filesystem = { denyRead: NAMES.map((name) => `**/${name}/key`), denyWrite: ['new/[...slug]/**'] };
  const request = { denyWrite: sandboxLimits(policy).denyWrite, runsNoCommands: true };

  const { sandbox } = await m.decide(request, [layer('project', { filesystem }, { base: m.path('repo') })]);

  const keys = inEach('key').map((name) => m.path(`repo/${name}`));
  expect(sandbox?.hidden).toEqual(expect.arrayContaining(keys));
  expect(sandbox?.reserved).toEqual(expect.arrayContaining([...keys, m.path('repo/new/[...slug]')]));
  expect(fs.existsSync(m.path('repo/new'))).toBe(false);
});

test("a folder that is named like a choice does not narrow the sandbox's lists", async () => {
  const names = ['repo/keys/a/key', 'repo/keys/{a,b}/key'];
  const m = machine(files(names));
  const settings = layer('project', { filesystem: { denyRead: ['keys/{a,b}/key'] } }, { base: m.path('repo') });

  const { sandbox } = await m.decide({ runsNoCommands: true }, [settings]);

  expect(sandbox?.hidden).toEqual(expect.arrayContaining(names.map((name) => m.path(name))));
});

test.each([
  ['[a-c].ts', ['a.ts', 'b.ts']],
  ['[!a].ts', ['b.ts', '2.ts']],
  ['[^/].ts', ['a.ts', 'b.ts', '2.ts']],
  ['[[:digit:]].ts', ['2.ts']],
  ['{1..3}.ts', ['2.ts']],
  ['{a,{b,c}}.ts', ['a.ts', 'b.ts']],
  ['{a.ts,lib/*}', ['a.ts', 'lib/x (1).js']],
  ['@(a|2).ts', ['a.ts', '2.ts']],
  ['+(a|b).ts', ['a.ts', 'b.ts', 'ab.ts']],
  ['./!(2).ts', ['a.ts', 'b.ts', 'ab.ts']],
  ['*(1).js', ['lib/x (1).js']],
  ['x \\(1\\).js', ['lib/x (1).js']],
])('the glob %s keeps its meaning', (pattern, expected) => {
  const matches = globMatcher('/w', pattern);
  expect(['a.ts', 'b.ts', '2.ts', 'ab.ts', 'lib/x (1).js'].filter((name) => matches(`/w/${name}`))).toEqual(expected);
});

test('any name with brackets, parentheses or braces matches itself', () => {
  const word = fc.string({ unit: fc.constantFrom(...Array.from('abz1.-_ =$')), minLength: 1, maxLength: 6 });
  const wrapped = fc.tuple(fc.constantFrom('[]', '()', '{}', '[[]]', '{{}}', '([])'), word);
  const part = wrapped.map(([ends, text]) => ends.slice(0, ends.length / 2) + text + ends.slice(ends.length / 2));
  const name = fc.tuple(part, fc.array(fc.oneof(part, word), { maxLength: 3 })).map((parts) => parts.flat().join(''));
  fc.assert(
    fc.property(name, (folder) => {
      expect(globMatcher('/w', `**/${folder}/*.ts`)(`/w/app/${folder}/a.ts`)).toBe(true);
    }),
    { numRuns: 1000 },
  );
});
