import fs from 'node:fs';
import { edit } from '../../../src/agent/tools/edit';
import { glob } from '../../../src/agent/tools/glob';
import { grep } from '../../../src/agent/tools/grep';
import { read } from '../../../src/agent/tools/read';
import { write } from '../../../src/agent/tools/write';
import { compileRules } from '../../../src/engines/permissions/rules';
import { linksBelow } from '../../../src/platform/files/links';
import { scratch } from '../../support/scratch';
import { workbench } from './workbench';

/** A repository in which `private/` is denied, beside a folder that is outside it and one that the sandbox hides. */
async function repository(files: Record<string, string>, links: Record<string, string> = {}) {
  const bench = workbench({ '.git/HEAD': '', '.gitignore': 'dist\n*.log\n', 'private/plan.md': 'needle', ...files });
  const outside = scratch({ 'open/a.md': 'needle', 'hidden/a.md': 'needle' });
  for (const [link, target] of Object.entries(links))
    fs.symlinkSync(target.replace('OUT', outside.dir), bench.path(link));
  const anchors = { roots: [bench.dir], userHome: '/', base: '/' };
  const { rules } = await compileRules({ deny: ['Read(private/**)'] }, 'a test', anchors);
  const paths = { readable: [], writable: [], reserved: [], readOnly: [], hidden: [outside.path('hidden')] };
  const sandbox = { kind: 'seatbelt', scratch: outside.path('scratch'), ...paths };
  const policy = { ...bench.context().policy, rules, sandbox };
  const says = (tool, input) =>
    bench.call(tool, input, { policy }).then(
      ({ text }) => text,
      ({ message }) => message,
    );
  return { ...bench, outside, says };
}

describe('symbolic links', () => {
  const FILES = { 'CLAUDE.md': 'needle', 'lib/a.py': 'needle', 'src/b.ts': '', '.env': 'needle=1' };
  const LINKS = {
    'AGENTS.md': 'CLAUDE.md',
    'src/shared.py': '../lib/a.py',
    'src/lib': '../lib',
    'gone.md': 'nowhere.md',
    'loop.md': 'loop.md',
    'settings.txt': '.env',
    'latest.log': 'CLAUDE.md',
    'denied.md': 'private/plan.md',
    'far.md': 'OUT/open/a.md',
    'hidden.md': 'OUT/hidden/a.md',
    away: 'OUT/open',
  };

  test('Glob lists them, unless git ignores them or their target is closed', async () => {
    const { says } = await repository(FILES, LINKS);
    const listed = async (pattern) => (await says(glob, { pattern })).split('\n\n')[0].split('\n').sort();

    expect(await says(glob, { pattern: 'AGENTS.md' })).toBe('AGENTS.md\n\n[Symbolic links: AGENTS.md -> CLAUDE.md]');
    expect(await listed('*.{md,log}')).toEqual(['AGENTS.md', 'CLAUDE.md', 'far.md', 'gone.md', 'loop.md']);
    expect(await listed('src/*')).toEqual(['src/b.ts', 'src/lib', 'src/shared.py']);
    expect(await listed('src/lib/*')).toEqual(['src/lib/a.py']);
    expect(await says(glob, { pattern: '*/a.md' })).toMatch(
      /^No files match\..* only if you name it: away, src\/lib\.$/,
    );
  });

  test('Grep reads through those that stay in the workspace, with its filters', async () => {
    const { says } = await repository(FILES, LINKS);
    const found = (more) => says(grep, { pattern: 'needle', ...more });

    expect((await found({})).split('\n').sort()).toEqual([
      '.env',
      'AGENTS.md',
      'CLAUDE.md',
      'lib/a.py',
      'src/shared.py',
    ]);
    expect(await found({ glob: 'AGENTS.md', output_mode: 'content' })).toBe('AGENTS.md:1:needle');
    expect(await found({ path: 'src', output_mode: 'count' })).toBe('src/shared.py:1');
    expect(await found({ path: 'src', type: 'ts' })).toBe('No matches.');
  });

  test('those in an ignored folder are found only from there, and a listing that is cut says so', async () => {
    const links = { 'dist/a': '..', 'src/dist/b': '..', 'src/gen/c': '..', 'src/d': '..' };
    const files = { 'dist/x': '', 'src/dist/x': '', 'src/gen/x': '', 'src/.gitignore': 'gen' };
    const { dir, path, context } = await repository(files, links);

    expect(await linksBelow(dir, context())).toEqual({ links: [path('src/d')], isComplete: true });
    expect(await linksBelow(path('dist'), context())).toEqual({ links: [path('dist/a')], isComplete: true });
    expect(await linksBelow(dir, { ...context(), maxBytes: 4 })).toEqual({ links: [], isComplete: false });
  });

  test('Read says where a broken one leads', async () => {
    const { says } = await repository(FILES, LINKS);
    expect(await says(read, { file_path: 'gone.md' })).toContain('symbolic link to nowhere.md');
  });
});

describe('near misses', () => {
  const NAMES = ['README.md', 'ci.yaml', 'src/user_card.tsx', 'src/api/index.ts', 'lib/index.ts', 'dist/bundle.js'];
  const FILES = Object.fromEntries(NAMES.map((name) => [name, '']));

  test.each([
    ['readme.md', 'with another spelling: README.md'],
    ['Src/UserCard.tsx', 'with another spelling: src/user_card.tsx'],
    ['ci.yml', 'with another extension: ci.yaml'],
    ['README', 'with another extension: README.md'],
    ['api/index.ts', 'in another folder: src/api/index.ts, lib/index.ts'],
    ['bundle.js', 'in another folder: dist/bundle.js'],
  ])('of the path %s: found %s', async (file_path, hint) => {
    const { says, path } = await repository(FILES);
    const expected = `${path(file_path)} does not exist. Found ${hint}.`;
    expect(await says(read, { file_path })).toBe(expected);
    expect(await says(edit, { file_path, old_string: 'a', new_string: 'b' })).toBe(expected);
    expect(await says(grep, { pattern: 'a', path: file_path })).toBe(expected);
  });

  test.each([
    ['readme*', 'with another spelling: README.md'],
    ['**/*.yml', 'with another extension: ci.yaml'],
    ['src/user_card.js', 'with another extension: src/user_card.tsx'],
    ['bundle.js', 'among what git ignores: dist/bundle.js'],
    ['lib/user_*', 'in another folder: src/user_card.tsx'],
    ['api', 'as a folder: src/api/'],
  ])('of the glob %s: found %s', async (pattern, hint) => {
    const { says } = await repository(FILES);
    expect(await says(glob, { pattern })).toBe(`No files match. Found ${hint}.`);
    expect(await says(grep, { pattern: 'a', glob: pattern })).toContain(`Found ${hint}.`);
  });

  test.each([
    { glob: 'dist/*.js' },
    { path: 'node_modules/foo', glob: '*.js' },
    { path: 'dist/bundle.js', glob: '*.js' },
  ])('are not named if %j covers a file that git ignores', async (where) => {
    const ignoring = { '.gitignore': 'dist\nnode_modules\n', 'node_modules/foo/lib/a.js': '' };
    const { says } = await repository({ ...FILES, ...ignoring });
    expect(await says(grep, { pattern: 'absent', ...where })).toBe('No matches.');
  });

  test('name a misspelt folder, and nothing that is unlike, denied or outside the workspace', async () => {
    const { says, outside } = await repository(FILES);

    expect(await says(glob, { pattern: 'SRC/*.tsx' })).toContain('Found with another spelling: src/.');
    expect(await says(glob, { pattern: '*.py' })).toBe('No files match.');
    expect(await says(grep, { pattern: 'absent', glob: '*.ts' })).toBe('No matches.');
    expect(await says(glob, { pattern: 'PLAN.md' })).toBe('No files match.');
    for (const file_path of ['plan.md', outside.path('open/A.md')])
      expect(await says(read, { file_path })).toContain('does not exist. Check the path');
  });
});

describe('hard links', () => {
  test('the model is told which names keep the old content, less those that it may not read', async () => {
    const { says, path, read: content } = await repository({ 'a.conf': 'old' });
    for (const name of ['b.conf', 'private/c.conf']) fs.linkSync(path('a.conf'), path(name));
    await says(read, { file_path: 'a.conf' });

    const first = await says(edit, { file_path: 'a.conf', old_string: 'old', new_string: 'new' });
    const second = await says(write, { file_path: 'a.conf', content: 'newer' });

    expect(first).toMatch(/had 2 other hard links.* The old content stays in b\.conf\. .*`ln -f`/);
    expect(second).not.toContain('hard link');
    expect(['a.conf', 'b.conf', 'private/c.conf'].map(content)).toEqual(['newer', 'old', 'old']);
  });

  test("a package manager's store is not written through", async () => {
    const { says, path, outside } = await repository({ 'node_modules/x/package.json': '' });
    const file_path = path('node_modules/x/a.md');
    fs.linkSync(outside.path('open/a.md'), file_path);
    await says(read, { file_path });

    expect(await says(write, { file_path, content: 'patched' })).toContain('had 1 other hard link');
    expect(outside.read('open/a.md')).toBe('needle');
  });
});
