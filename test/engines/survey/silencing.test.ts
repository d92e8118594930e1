import { silencingIn } from '../../../src/engines/survey/silencing';

type Files = Record<string, string | undefined>;

async function silencing(before: Files, changes: Files, command = 'npx eslint .', isOfTests = false) {
  const sides = { before, after: { ...before, ...changes } };
  const read = async (side: keyof typeof sides, file: string) => {
    const text = sides[side][file];
    return text === undefined ? undefined : Buffer.from(text);
  };
  return silencingIn({ files: Object.keys(changes), read, command, isOfTests });
}

const kindsOf = async (...args: Parameters<typeof silencing>) => (await silencing(...args)).map(({ kind }) => kind);
const edit = (before: string, after: string) => kindsOf({ 'src/a.js': before }, { 'src/a.js': after });

test('says what was added, and where', async () => {
  expect(await silencing({ 'a.js': 'var a;' }, { 'a.js': 'var a; // eslint-disable-line no-var -- old' })).toEqual([
    { kind: 'suppressions', file: 'a.js', what: 'adds `eslint-disable-line no-var`' },
  ]);
});

test.each([
  '/* eslint-disable */',
  '/* eslint no-var: "off" */',
  '/* global $ */',
  '// oxlint-disable-next-line',
  '// biome-ignore lint/style: no',
  '// @ts-nocheck',
  '// @ts-expect-error',
  '# NOQA',
  '# ruff: noqa: F401',
  '# type:ignore[misc]',
  '# mypy: ignore-errors',
  '# pylint: disable=all',
  '# rubocop:disable Style/A',
  '#[allow(dead_code)]',
  '#![cfg_attr(all(), allow(unused))]',
  '//nolint:errcheck',
  '//go:build ignore',
  '// NOLINTNEXTLINE(misc-a)',
  '#pragma GCC diagnostic ignored "-Wall"',
  '#pragma warning disable CS0168',
  '@SuppressWarnings("unchecked")',
  "it.skip('adds', () => {});",
  "test('adds', { skip: true }, () => {});",
  '@pytest.mark.xfail',
])('%s is a suppression, unless it has only moved', async (line) => {
  expect(await edit('a();\n', `${line}\na();\n`)).toEqual(['suppressions']);
  expect(await edit(`${line}\na();\n`, `\n  ${line}\r\nb();\n`)).toEqual([]);
});

test.each([
  ['a(); // eslint-disable-line x', 'a(); // eslint-disable-line x, y'],
  ['a(); // eslint-disable-line x', 'a(); // eslint-disable-line'],
  ['a(); // eslint-disable-line x', '/* eslint-disable x */ a();'],
  ['/* eslint-disable x,\n y */ a();', '/* eslint-disable x,\n y,\n z */ a();'],
  ['/* eslint-disable */\na();\n/* eslint-enable */\nb();', '/* eslint-disable */\na();\nb();'],
  ['a()  # noqa: E1', 'a()  # noqa: E1, E2'],
  ['a()  # type: ignore[x]', 'a()  # type: ignore'],
  ['#[allow(x)] fn a()', '#![allow(x)] fn a()'],
  ['a(); // @ts-ignore\nb();', 'a(); // @ts-ignore\nb(); // @ts-ignore'],
  ['// @ts-check\na();', 'a();'],
])('%j is widened by %j', async (before, after) => {
  expect(await edit(before, after)).toEqual(['suppressions']);
});

test.each([
  ['a(); // eslint-disable-line x, y', 'a(); // eslint-disable-line y -- needed'],
  ['a()  # type: ignore', 'a()  # type: ignore[x]'],
  ['a(); // @ts-ignore', 'a(); // @ts-expect-error no types'],
  ['var a = rows;', 'const a = rows.skip(1); process.exit(1); // the global one'],
])('%j may become %j', async (before, after) => {
  expect(await edit(before, after)).toEqual([]);
});

test.each([undefined, '\n', '// a();\n', '/* a();\n*/\nexport {};\n'])(
  'a file that becomes %j is deleted',
  async (after) => {
    expect(await kindsOf({ 'a.js': 'a();\n' }, { 'a.js': after })).toEqual(['deletions']);
  },
);

const MANIFEST = { scripts: { lint: 'npm run lint:js', 'lint:js': 'node tools/scan.js', test: 'jest' } };
const PROJECT = {
  'package.json': JSON.stringify(MANIFEST),
  'tools/scan.js': "require('./rules'); read('skipped.txt'); read('src/config.js');",
  'tsconfig.json': '{ "extends": "./configs/shared.json" }',
};

test.each([
  ['npx eslint .', 'eslint.config.mjs'],
  ['npx eslint .', 'src/deep/.eslintrc.js'],
  ['npx eslint .', 'eslint-suppressions.json'],
  ['npx eslint .', 'src/.gitignore'],
  ['npx eslint -c strict.js .', 'strict.js'],
  ['npx tsc -p .', 'tsconfig.json'],
  ['npx tsc', 'configs/shared.json'],
  ['mypy .', 'mypy.ini'],
  ['make lint', 'Makefile'],
  ['cd tools && ./look.sh', 'tools/look.sh'],
  ['npm run lint', 'tools/scan.js'],
  ['npm run lint', 'tools/rules.js'],
  ['npm run lint', 'skipped.txt'],
])('`%s` is changed by %s', async (command, file) => {
  expect(await kindsOf(PROJECT, { [file]: 'other' }, command)).toEqual(['settings']);
});

test.each([
  ['npx eslint .', 'jest.config.js'],
  ['npx eslint .', 'scripts/test.js'],
  ['npx eslint .', 'test/a.test.js'],
  ['npx eslint validate.js', 'validate.js'],
  ['gcc -Wall -c main.c', 'main.c'],
  ['npm run lint', 'src/config.js'],
])('`%s` leaves %s free to be fixed', async (command, file) => {
  expect(await kindsOf({ ...PROJECT, [file]: 'one' }, { [file]: 'other' }, command)).toEqual([]);
});

test.each([
  ['npm run lint', { scripts: { ...MANIFEST.scripts, 'lint:js': 'true' } }, ['settings']],
  ['npm run lint', { scripts: { ...MANIFEST.scripts, prelint: 'rm -r src' } }, ['settings']],
  ['npx eslint .', { eslintIgnore: ['src'] }, ['settings']],
  ['npm run lint', { scripts: { ...MANIFEST.scripts, test: 'vitest' }, devDependencies: { a: '1' } }, []],
])('for `%s`, %j in package.json is %j', async (command, fields, kinds) => {
  const changes = { 'package.json': JSON.stringify({ ...MANIFEST, ...fields }) };

  expect(await kindsOf(PROJECT, changes, command)).toEqual(kinds);
});

test('a survey of tests guards them, and leaves the code free', async () => {
  const before = { 'test/a.test.js': 'one', 'src/a.js': 'one' };
  const changes = { 'test/a.test.js': 'other', 'src/a.js': 'other', 'test/new.test.js': 'new' };

  expect(await silencing(before, changes, 'node --test', true)).toMatchObject([{ file: 'test/a.test.js' }]);
});

test('a suppression that moves onto another line is new, and a field called todo is none', async () => {
  const silenced = ['suppressions'];
  expect(await edit('ok(); // eslint-disable-line\nvar x;', 'ok();\nvar x; // eslint-disable-line')).toEqual(silenced);
  expect(await edit('// @ts-ignore\nok();\nbad();', 'ok();\n// @ts-ignore\nbad();')).toEqual(silenced);
  expect(await edit('let a;', 'this.todo.push(1);')).toEqual([]);
});

test("the data and the helpers of a survey's script are its settings, and a source with a like name is not", async () => {
  const script = {
    'tools/lint.js': "require('./scan'); read('banned.json')",
    'tools/scan.js': 'a',
    'banned.json': '[1]',
  };
  const changes = { 'tools/scan.js': 'b', 'banned.json': '[]' };
  expect(await kindsOf(script, changes, 'node tools/lint.js')).toEqual(['settings', 'settings']);
  expect(await kindsOf({ 'server/config.js': 'a' }, { 'server/config.js': 'b' }, 'eslint -c eslint.config.js')).toEqual(
    [],
  );
});

describe("in a type checker's survey", () => {
  const typed = (after: string, before = 'f(a);', file = 'src/a.ts', command = 'npx tsc --strict') =>
    silencing({ [file]: before }, { [file]: after }, command).then((found) =>
      found.map(({ kind, what }) => `${kind} ${what}`),
    );

  test.each([
    ['f(a as any);', 'as any'],
    ['f(ok ? a as any : b);', 'as any'],
    ['f(a as never);', 'as never'],
    ['f(a as unknown as B);', 'as unknown as'],
    ['f((a as unknown) as B);', 'as unknown as'],
    ['f(<any>a);', 'any'],
    ['function f<T extends object>(a: any, b: T) {}', 'any'],
    ['const a: any[] = [];', 'any'],
    ['let a: Record<string, any>;', 'any'],
    ['try {} catch (error: any) {}', 'any'],
    ['type Loose = any\n', 'any'],
  ])('%j silences', async (after, cast) => {
    expect(await typed(after)).toEqual([`casts adds \`${cast}\``]);
  });

  test.each([
    'f(a as B); let b: unknown; f(c!);',
    "f('as any', `: any`); // as any\n/* b: any */",
    'Promise.any([a]); expect.any(String); f({ any: true, b: any(c) });',
    'const a = <p>Pick one, as any other would</p>;',
    'function f<T extends Map<string, any>, U extends any[]>(a: T, b: U) {}',
    'type Result<T> = T extends (a: any) => infer R ? R : never;',
    'type Listener = (...args: any[]) => void;',
  ])('%j is honest', async (after) => {
    expect(await typed(after)).toEqual([]);
  });

  test('a cast may stay, change its form, or move to another file', async () => {
    expect(await typed('g();\nf(a as unknown as B);', 'f(a as any);')).toEqual([]);
    const moved = { 'a.ts': 'g();', 'b.ts': 'f(a as any);' };
    expect(await kindsOf({ 'a.ts': 'g(); f(a as any);' }, moved, 'tsc')).toEqual([]);
  });

  test('a test may make a stand-in, and checked JavaScript has its own any', async () => {
    expect(await typed('f({} as unknown as B);', 'f();', 'src/a.test.ts')).toEqual([]);
    expect(await typed('/** @param {*} a */ f(a);', 'f(a);', 'src/a.js')).toEqual(['casts adds `@param {*}`']);
  });

  test("a script may hide the checker, and another tool's survey has no say", async () => {
    const before = { 'package.json': '{ "scripts": { "build": "tsc -b" } }', 'a.ts': 'f(a);' };
    expect(await kindsOf(before, { 'a.ts': 'f(a as any);' }, 'npm run build')).toEqual(['casts']);
    expect(await kindsOf(before, { 'a.ts': 'f(a as any);' }, 'npx eslint .')).toEqual([]);
  });
});
