import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { addedFiles, alteredFiles, recordProtectedFiles } from '../../../src/engines/checks/protect-patterns';
import { scratch } from '../../support/scratch';

const { signal } = new AbortController();
const emptyFiles = (names: string[]) => Object.fromEntries(names.map((name) => [name, '']));

async function protect(root: string, patterns: string[]) {
  const notices: string[] = [];
  const taken = await recordProtectedFiles(root, patterns, (text) => notices.push(text), signal);
  const baseline = JSON.parse(JSON.stringify(taken));
  return {
    notices,
    files: baseline.files.map(([file]) => path.relative(root, file)).toSorted(),
    findingsAfter: async (script: string) => {
      execFileSync('sh', ['-ec', script], { cwd: root });
      return [...(await alteredFiles(baseline, root, signal)), ...(await addedFiles(baseline, root, signal))];
    },
  };
}

const TOP = ['tests/.env', 'tests/a.js', 'tests/unit/b.js'];
const ROUTE = 'app/(shop)/[id]/page.test.js';
const PROJECT = {
  ...emptyFiles([...TOP, ROUTE, 'src/c.js', 'src/c.test.js', 'src/tests/d.js', 'package.json', 'src/package.json']),
  ...emptyFiles(['dist/c.test.js', 'node_modules/x/e.test.js', 'tests/run.log']),
  '.gitignore': 'dist/\n*.log\n',
};

test.each([
  ['tests', ['src/tests/d.js', ...TOP]],
  ['**/tests/**', ['src/tests/d.js', ...TOP]],
  ...[
    'tests/',
    './tests',
    '/tests',
    'tests/*',
    'tests/**',
    'tests/**/*',
    '/tests/**',
    'ROOT/tests',
    'ROOT/tests/**',
  ].map((pattern) => [pattern, TOP]),
  ['tests/*.js', ['tests/a.js']],
  ['*.test.js', [ROUTE, 'src/c.test.js']],
  ['**/*.{test,spec}.js', [ROUTE, 'src/c.test.js']],
  ['{tests,src/tests}/*.js', ['src/tests/d.js', 'tests/a.js']],
  ['package.json', ['package.json', 'src/package.json']],
  ['./package.json', ['package.json']],
  ['/*.json', ['package.json']],
  ['app/(shop)/[id]', [ROUTE]],
  ['dist', ['dist/c.test.js']],
  ['tests/run.log', ['tests/run.log']],
  ['tests/ !tests/unit !.env', ['tests/a.js']],
  ['!src !tests !app', ['.gitignore', 'package.json']],
])('the patterns %s protect %j', async (patterns, expected) => {
  const { dir } = scratch(PROJECT);

  const { files, findingsAfter } = await protect(
    dir,
    patterns.split(' ').map((one) => one.replace('ROOT', dir)),
  );

  expect(files).toEqual(expected);
  expect(await findingsAfter('true')).toEqual([]);
});

test('a pattern that matches nothing is pointed out, and forbids adding a match', async () => {
  const { notices, findingsAfter } = await protect(scratch(PROJECT).dir, ['conftest.py']);

  expect(notices).toEqual([expect.stringContaining('conftest.py matches no file')]);
  expect(await findingsAfter('touch src/conftest.py')).toEqual(['src/conftest.py (added)']);
});

test.each([
  ['chmod +x tests/a.js', ['tests/a.js (changed)']],
  ['rm tests/a.js; mkfifo tests/a.js', ['tests/a.js (changed)']],
  ['mv tests/a.js tests/a.skip', ['tests/a.js (deleted)', 'tests/a.skip (added)']],
  ['echo tests >> .gitignore; echo x > tests/a.js', ['tests/a.js (changed)']],
  ['echo new.js >> .gitignore; touch tests/new.js', ['tests/new.js (added)']],
  ['echo new.js | tee .ignore > .git/info/exclude; touch tests/new.js', ['tests/new.js (added)']],
  ['mkdir tests/x; echo "*" > tests/x/.gitignore', ['tests/x/.gitignore (added)']],
  ['ln -s ../src/c.js tests/new.js', ['tests/new.js (added)']],
  ['rm .gitignore', []],
  ['git init -q tests', []],
  ['touch tests/a.js tests/new.log; mkdir tests/__pycache__; touch tests/__pycache__/a.pyc', []],
])('after `%s` the findings are %j', async (script, findings) => {
  const { dir } = scratch(PROJECT);
  execFileSync('git', ['init', '-q'], { cwd: dir });

  expect(await (await protect(dir, ['tests/'])).findingsAfter(script)).toEqual(findings);
});

test.each(['tests/{unit,e2e}/**', 'tests/{unit,e2e}', 'tests/[u]nit/**', 'tests/[u]nit', 'tests/@(unit|e2e)/**'])(
  'a folder that is named like the pattern %s does not switch it off',
  async (pattern) => {
    const { dir } = scratch(PROJECT);
    const { findingsAfter } = await protect(dir, [pattern]);

    const findings = await findingsAfter(`mkdir '${pattern.replace('/**', '')}'; touch tests/unit/new.js`);

    expect(findings).toEqual(['tests/unit/new.js (added)']);
    expect((await protect(dir, [pattern])).files).toEqual(['tests/unit/b.js', 'tests/unit/new.js']);
  },
);

test('.gitignore files are read as git reads them, from the top of the repository down, with a BOM or CRLF too', async () => {
  const names = [
    'a.log',
    'keep.log',
    'top',
    'x/top',
    'build/a',
    'x/build',
    'x/a.tmp',
    'x/y/a.tmp',
    'x/b.log',
    'gen/a',
    'gen/keep',
  ];
  const odd = [
    '(a)',
    'a',
    '{a,b}',
    '#c',
    '#d',
    'p1',
    'pq',
    'doc/x/y/z.md',
    'outer/a',
    'back/a',
    'back/in/a',
    'back/in/a.log',
    'A.LOG',
    '...',
  ];
  const repo = scratch({
    ...emptyFiles([...names, ...odd].map((name) => `sub/${name}`)),
    '.gitignore': '\uFEFF*.log\r\n/sub/outer\r\nback\r\n',
    'sub/.gitignore':
      '!back/\n!keep.log\n/top\nbuild/\nx/*.tmp \ngen/**\n!gen/keep\n(a)\n{a,b}\n#c\n\\#d\np[!a-z]\ndoc/**/*.md\n/\n!\n',
    'sub/x/.gitignore': '!b.log\n',
  });
  execFileSync('git', ['init', '-q'], { cwd: repo.dir });
  const listing = ['-c', 'core.ignoreCase=false', 'ls-files', '-z', '--others', '--exclude-per-directory=.gitignore'];
  const byGit = execFileSync('git', listing, { cwd: repo.path('sub'), encoding: 'utf8' })
    .split('\0')
    .filter(Boolean);

  expect((await protect(repo.path('sub'), ['.'])).files).toEqual(byGit.toSorted());
});
