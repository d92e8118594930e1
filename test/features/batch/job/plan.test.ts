import { execFileSync } from 'node:child_process';
import { jobSchema, MAX_ITEMS } from '../../../../src/core/job';
import { parseOrExplain } from '../../../../src/core/parse';
import { scratch } from '../../../support/scratch';
import { itemsOf, plan, userError } from './planning';

const numbered = (count: number) => Array.from({ length: count }, (_, n) => `p${n}`);

describe('items', () => {
  test('an item is named after its last path part', async () => {
    expect(await plan({ items: ['packages/a/', 7] })).toEqual([
      { item: 'packages/a/', fields: { item: 'packages/a/', name: 'a' }, dependsOn: [] },
      { item: '7', fields: { item: '7', name: '7' }, dependsOn: [] },
    ]);
  });

  test('every item gets every column, and a name column is the name', async () => {
    const planned = await plan({ items: [{ path: 'x/a', Name: 'Alpha' }, { size: 2, path: 'x/b' }, 'x/c'] });
    expect(planned.map(({ fields }) => fields)).toEqual([
      { item: 'x/a', name: 'Alpha', path: 'x/a', size: '' },
      { item: 'x/b', name: 'b', path: 'x/b', size: '2' },
      { item: 'x/c', name: 'c', path: 'x/c', size: '' },
    ]);
  });

  test.each([' a\r\n\nb\n', '["a","b"]', '{"id":"a"}\n{"id":"b"}'])('a command may print %j', async (output) => {
    expect(await itemsOf({ items: { command: 'list' } }, { output })).toEqual(['a', 'b']);
  });

  test.each([
    ['an empty list', [], 'no items'],
    ['an empty item', ['a', ' '], 'entry 2: the item is empty'],
    ['a duplicate', ['a', 'b', './a/'], 'entry 3: "./a/" is a duplicate of items, entry 1'],
    ['a NUL', [{ item: 'a', note: 'x\0' }], 'note holds a NUL'],
    ['an over-long item', ['x'.repeat(5000)], 'over 4,096 characters'],
    ['an over-long value', [{ item: 'a', note: 'x'.repeat(40_000) }], 'note is over 32,000'],
    ['one item too many', numbered(MAX_ITEMS + 1), 'more than 20,000 items'],
  ])('%s is refused', async (_, items, message) => {
    await expect(plan({ items })).rejects.toMatchObject(userError(message));
  });
});

describe('globs', () => {
  test.each([
    ['packages/*', ['packages/README.md', 'packages/a', 'packages/b']],
    ['./packages/*/', ['packages/a', 'packages/b']],
    ['packages/.*', ['packages/.gitkeep']],
    ['**/*.js', ['app/(shop)/page.js', 'packages/a/src/i.js', 'packages/b/i.js', 'top.js']],
    ['*.js', ['top.js']],
    ['*/', ['app', 'packages']],
    ['app/(shop)/*', ['app/(shop)/page.js']],
    ['{app,packages}/*/', ['app/(shop)', 'packages/a', 'packages/b']],
    ['packages/a', ['packages/a']],
  ])('%s lists what git would see, sorted', async (glob, expected) => {
    expect(await itemsOf({ items: { glob } }, { cwd: repository() })).toEqual(expected);
  });

  test('a name that a command would take for an option is given as a path', async () => {
    const cwd = scratch({ '--version': '', a: '' }).dir;

    expect(await itemsOf({ items: { glob: '*' } }, { cwd })).toEqual(['./--version', 'a']);
  });

  test.each(['nowhere/*', 'packages/dist/*', 'top.js/*'])('%s matches nothing and is refused', async (glob) => {
    await expect(plan({ items: { glob } }, { cwd: repository() })).rejects.toMatchObject(userError('no items'));
  });

  function repository() {
    const files = ['b/i.js', 'a/src/i.js', 'dist/i.js', 'README.md', '.gitkeep'].map((file) => `packages/${file}`);
    const empty = Object.fromEntries([...files, 'top.js', 'app/(shop)/page.js'].map((file) => [file, '']));
    const { dir } = scratch({ ...empty, '.gitignore': 'dist/\n' });
    execFileSync('git', ['init', '-q', dir]);
    return dir;
  }
});

describe('dependencies', () => {
  test('items go by level, and otherwise as given', async () => {
    const planned = await plan({
      items: ['x/app', 'x/ui', 'x/db', 'x/core'],
      dependsOn: { app: ['ui', 'x/db'], ui: 'core' },
    });
    expect(planned.map(({ item, dependsOn }) => [item, dependsOn])).toEqual([
      ['x/db', []],
      ['x/core', []],
      ['x/ui', [1]],
      ['x/app', [0, 2]],
    ]);
  });

  test('a column does the same, as a list or as text', async () => {
    const items = [{ item: 'c', 'Depends on': 'a; b' }, { item: 'b', dependsOn: ['a'] }, 'a'];
    expect((await plan({ items })).map(({ dependsOn }) => dependsOn)).toEqual([[], [0], [0, 1]]);
  });

  test('a chain through the most items that a batch takes is ordered', async () => {
    const items = numbered(MAX_ITEMS).map((item, n) => ({ item, dependsOn: n + 1 < MAX_ITEMS ? `p${n + 1}` : '' }));
    expect((await plan({ items })).at(-1)).toMatchObject({ item: 'p0', dependsOn: [MAX_ITEMS - 2] });
  });

  test.each([
    [{ a: ['b'], b: ['c'], c: ['b'] }, 'cycle: b → c → b.'],
    [{ a: ['a'] }, 'cycle: a → a.'],
    [{ a: ['z'] }, '"z" is not among the items'],
    [{ z: ['a'] }, '"z" is not among the items'],
    [{ a: ['lib'] }, 'could be x/lib or y/lib'],
  ])('%j is refused', async (dependsOn, message) => {
    await expect(plan({ items: ['a', 'b', 'c', 'x/lib', 'y/lib'], dependsOn })).rejects.toMatchObject(
      userError(message),
    );
  });
});

describe('placeholders', () => {
  const first = { prompt: 'Read {{item}}' };

  test('a later stage sees the previous result, and a gathering one all results', async () => {
    const stages = [first, { prompt: '{{name}} {{previous}}' }, { prompt: '{{results}}', gather: true }];
    expect(await itemsOf({ stages })).toEqual(['a']);
  });

  test.each([
    [{ prompt: '{{itme}}' }, 'prompt: {{itme}} is not a known placeholder. Known here: {{item}}, {{name}}.'],
    [{ prompt: '${{ github.sha }}' }, 'write \\{{github.sha}}'],
    [{ protect: '{{owner}}/**' }, 'protect: {{owner}}'],
    [{ setup: 'echo {{previous}}' }, 'setup: {{previous}}'],
    [{ finalCheck: 'test {{item}}' }, 'finalCheck: {{item}} is not a known placeholder. None can stand here.'],
    [{ stages: [{ prompt: '{{previous}}' }] }, 'stages.0.prompt: {{previous}}'],
    [{ stages: [first, { prompt: '{{item}}', gather: true }] }, 'Known here: {{results}}.'],
  ])('%j is refused', async (job, message) => {
    await expect(plan(job)).rejects.toMatchObject(userError(message));
  });
});

test.each([
  [{ items: { survey: 'lint', groupBy: 'Folder' } }, /items: groupBy: .*"file"\|"folder"\|"rule"/],
  [{ items: { survey: 'lint' }, isolation: 'none' }, /items\.survey: needs isolation: worktree/],
  [{ items: ['a'], rounds: 2 }, /rounds: goes with items\.survey/],
  [{ items: ['a'], model: 'opus', models: ['haiku'] }, /models: cannot stand beside model/],
])('a job with %j is refused, with the cause', (fields, cause) => {
  expect(() => parseOrExplain(jobSchema, { prompt: 'Go.', ...fields }, 'The job')).toThrow(cause);
});
