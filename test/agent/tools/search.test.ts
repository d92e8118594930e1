import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { glob } from '../../../src/agent/tools/glob';
import { grep } from '../../../src/agent/tools/grep';
import { ripgrep } from '../../../src/agent/tools/ripgrep';
import { workbench } from './workbench';

const NAMES = ['a.ts', '.hidden/b.ts', 'src/c.ts', 'src/deep/d.js', 'app/(shop)/[id]/e.tsx', '-f.md'];
const IGNORED = ['.git/g.ts', 'dist/h.ts', 'src/generated.ts'];

const repository = () =>
  workbench({
    '.gitignore': 'dist\ngenerated.ts\n',
    ...Object.fromEntries([...NAMES, ...IGNORED].map((name) => [name, 'needle\n'])),
  });

test.each([
  ['*.ts', ['.hidden/b.ts', 'a.ts', 'src/c.ts']],
  ['**/*.ts', ['.hidden/b.ts', 'a.ts', 'src/c.ts']],
  ['./*.ts', ['a.ts']],
  ['src/*', ['src/c.ts']],
  ['src/', ['src/c.ts', 'src/deep/d.js']],
  ['src/**/*.{js,ts}', ['src/c.ts', 'src/deep/d.js']],
  ['src/c.ts', ['src/c.ts']],
  ['app/(shop)/[id]/*.tsx', ['app/(shop)/[id]/e.tsx']],
  ['**/(shop)/**', ['app/(shop)/[id]/e.tsx']],
  ['-f*', ['-f.md']],
  ['dist/*', ['dist/h.ts']],
])('Glob and Grep both take %s to mean %j', async (pattern, expected) => {
  const bench = repository();
  expect((await bench.text(glob, { pattern })).split('\n').sort()).toEqual(expected);
  expect((await bench.text(grep, { pattern: 'needle', glob: pattern })).split('\n').sort()).toEqual(expected);
});

test('a glob that reaches outside shows in the paths of the call', () => {
  const context = workbench().context();
  const reached = (pattern: string) => [
    ...glob.access(glob.sanitise({ pattern }, context)).paths,
    ...grep.access(grep.sanitise({ pattern: 'x', glob: pattern }, context)).paths,
  ];
  expect(reached('/srv/app/**/*.ts')).toEqual(['/srv/app', '/srv/app']);
  expect(reached('/*')).toEqual(['/', '/']);
  expect(reached('src/../../*')).toEqual([path.dirname(context.root), path.dirname(context.root)]);
});

test.each(['*/../../*', '{..,.}/outside', 'link*/*'])(
  '%s finds nothing outside the folder searched',
  async (pattern) => {
    const bench = workbench({ outside: '', 'in/sub/f': '' });
    fs.symlinkSync('..', bench.path('in/link'));
    expect(await bench.text(glob, { pattern, path: 'in' })).toMatch(/^No files match\./);
  },
);

describe('Glob', () => {
  test('the newest files come first, and a cut list says so', async () => {
    const names = Array.from({ length: 210 }, (_, i) => `f${i}`);
    const bench = workbench(Object.fromEntries(names.map((name) => [name, ''])));
    names.forEach((name, i) => fs.utimesSync(bench.path(name), i + 1, i + 1));
    const [list, notice] = (await bench.text(glob, { pattern: '*' })).split('\n\n');
    expect(list.split('\n')).toEqual(names.toReversed().slice(0, 200));
    expect(notice).toMatch('the newest 200');
  });

  test('even * brings back nothing that git ignores', async () => {
    const found = await repository().text(glob, { pattern: '*' });
    expect(found.split('\n').sort()).toEqual([...NAMES, '.gitignore'].sort());
  });
});

describe('Grep', () => {
  const files = { 'a.js': 'one\r\nTwo two\r\n--flag\r\n', 'b.py': 'two\nx\ny\nz\ntwo\n', binary: 'two\0' };
  const content = { output_mode: 'content' } as const;

  test.each([
    [{}, 'a.js\nb.py'],
    [{ output_mode: 'count' as const }, 'a.js:1\nb.py:2'],
    [{ type: 'py' }, 'b.py'],
    [{ glob: '!*.py' }, 'a.js'],
    [{ type: 'py', glob: '*.js' }, 'No matches.'],
    [{ pattern: 'absent' }, 'No matches.'],
    [{ pattern: '--flag' }, 'a.js'],
    [{ pattern: 'one$' }, 'a.js'],
    [{ path: 'b.py', glob: '*.py' }, 'b.py'],
    [{ offset: 5 }, 'The results end at offset 2. Use a lower offset.'],
    [content, 'a.js:2:Two two\nb.py:1:two\nb.py:5:two'],
    [{ ...content, path: 'a.js', '-n': false }, 'Two two'],
    [{ ...content, path: 'a.js', '-i': true, '-o': true }, '2:Two\n2:two'],
    [{ path: 'b.py', output_mode: 'count' as const }, 'b.py:2'],
    [{ ...content, glob: '*.py', '-A': 1 }, 'b.py:1:two\nb.py:2-x\n--\nb.py:5:two'],
    [{ ...content, glob: '*.js', '-B': 1 }, 'a.js:1-one\na.js:2:Two two'],
    [{ ...content, pattern: 'y', '-C': 1 }, 'b.py:2-x\nb.py:3:y\nb.py:4-z'],
    [{ ...content, pattern: 'y', context: 1, '-A': 0 }, 'b.py:2-x\nb.py:3:y'],
    [{ ...content, pattern: 'x.y\\nz', multiline: true }, 'b.py:2:x\nb.py:3:y\nb.py:4:z'],
    [{ ...content, pattern: 'one.*Two', multiline: true }, 'a.js:1:one\na.js:2:Two two'],
    [
      { ...content, offset: 1, head_limit: 1 },
      'b.py:1:two\n\n[There is more. Narrow the search, or go on with offset=2.]',
    ],
  ])('%j gives %j', async (options, expected) => {
    expect(await workbench(files).text(grep, { pattern: 'two', ...options })).toBe(expected);
  });

  test('output is bounded by 250 lines, or else by size', async () => {
    const bench = workbench({ f: 'match\n'.repeat(500_000) });
    expect(await bench.text(grep, { ...content, pattern: 'm' })).toMatch(/f:250:match\n\n.*offset=250/);
    const all = await bench.text(grep, { ...content, pattern: 'm', head_limit: 0 });
    expect(all).toMatch(/f:1000:match.*There is more/s);
    expect(all.length).toBeLessThan(grep.maxResultChars);
  });

  test('a huge line is cut into well-formed text', async () => {
    const bench = workbench({ f: `${'😀'.repeat(500_000)}\n😀` });
    expect(await bench.text(grep, { ...content, pattern: '😀' })).toMatch(/^f:1:😀{248}…\nf:2:😀$/u);
  });

  test.each([
    [{ pattern: '(' }, 'unclosed group'],
    [{ type: 'nonesuch' }, 'unrecognized file type'],
    [{ path: 'missing' }, 'does not exist'],
    [{ path: 'fifo' }, 'not a regular file'],
  ])('%j is refused: %s', async (options, message) => {
    const bench = workbench(files);
    execFileSync('mkfifo', [bench.path('fifo')]);
    await expect(bench.call(grep, { pattern: 'two', ...options })).rejects.toThrow(message);
  });
});

describe('a search that does not end', () => {
  function stuck() {
    const bench = workbench();
    execFileSync('mkfifo', [bench.path('patterns')]);
    return { flags: [`--file=${bench.path('patterns')}`], within: bench.dir, separator: '\n' as const };
  }

  test('is stopped at the time limit, with a warning', async () => {
    const search = { ...stuck(), signal: new AbortController().signal, timeLimitMs: 50 };
    expect(await ripgrep(search, () => true)).toMatch('is incomplete');
  });

  test('is stopped by an abort', async () => {
    const search = { ...stuck(), signal: AbortSignal.timeout(50) };
    await expect(ripgrep(search, () => true)).rejects.toMatchObject({ name: expect.stringMatching(/Abort|Timeout/) });
  });
});
