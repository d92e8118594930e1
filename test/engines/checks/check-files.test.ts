import fs from 'node:fs';
import { isCheckFile, originalsOf, putBack } from '../../../src/engines/checks/check-files';
import { scratch } from '../../support/scratch';

const words = (text: string) => text.trim().split(/\s+/);

async function originals(before, after, job = {}) {
  const sides = { before, after };
  const changed = Object.keys({ ...before, ...after }).filter((file) => before[file] !== after[file]);
  const read = async (side, file) => (file in sides[side] ? Buffer.from(sides[side][file]) : undefined);
  const found = await originalsOf(changed, read, { command: 'npm test', mayEdit: () => false, ...job });
  return { ...found, originals: found.originals.map(({ path, content }) => ({ path, content: content?.toString() })) };
}

test.each(
  words(`test/sum.js packages/a/test.js src/a.spec.tsx src/__snapshots__/a.snap pkg/a_test.go pkg/testdata/in.txt
    test_a.py ../conftest.py sitecustomize.py src/test/java/A.java Api.Tests/A.cs spec/a_spec.rb jest.config.js
    vitest.config.mts tsconfig.build.json .eslintrc.json .eslintignore .npmrc pytest.ini tox.ini .golangci.yml Makefile
    check.sh run-tests.sh scripts/verify.js packages/a/scripts/lint.py .ci/run .cargo/config.toml checks/a.js
    expected/a.txt packages/a/snapshots/a.json packages/typescript-config/base.json jest.preset.js .husky/pre-commit`),
)('%s belongs to the check', (file) => {
  expect(isCheckFile(file, 'npm test')).toBe(true);
});

test.each(
  words(`src/checkout.ts src/validate.js src/checks/x.ts src/tools/verify.ts src/latest.ts src/contest.py Contest.java
    deploy.sh scripts/release.js README.md package-lock.json docs/testing.md tests/__pycache__/a.pyc src/lint.ts
    node_modules/a/test/a.js sum.js numpy/testing/a.py packages/checks/a.js packages/eslint-config-strict/index.js`),
)('%s does not', (file) => {
  expect(isCheckFile(file, 'node sum.js && npm run lint')).toBe(false);
});

test.each([
  ['check.js', 'node ./check.js'],
  ['app/verify.py', 'cd app && python verify.py'],
  ['app/verify.py', 'python -m app.verify'],
  ['expected.txt', 'node sum.js | diff - expected.txt'],
  ['scripts/run.js', 'node scripts/run.js'],
  ['strict.json', 'tsc --project=strict.json'],
])('%s belongs to `%s`, which names it', (file, command) => {
  expect([isCheckFile(file, command), isCheckFile(file, 'make')]).toEqual([true, false]);
});

test('a file that the script of a package names belongs to the check', async () => {
  const manifest = { 'package.json': '{"scripts": {"test": "node check.js", "start": "node validate.js"}}' };

  const found = await originals({ ...manifest, 'check.js': 'a', 'validate.js': 'a' }, manifest);

  expect(found.originals).toEqual([{ path: 'check.js' }]);
});

test('so does one that a recipe names', async () => {
  const makefile = { Makefile: 'check: verify.js\n\tnode check.js\n' };

  const found = await originals({ ...makefile, 'check.js': 'a', 'verify.js': 'a' }, makefile, { command: 'make' });

  expect(found.originals).toEqual([{ path: 'check.js' }]);
});

test('files that the job may edit are listed apart', async () => {
  const found = await originals(
    {},
    { 'test/a.js': '', 'test/b.js': '', 'a.js': '' },
    { mayEdit: (file) => file.endsWith('a.js') },
  );

  expect(found).toEqual({ originals: [{ path: 'test/b.js' }], edited: ['test/a.js'] });
});

describe.each([
  [
    'package.json',
    (check, need) => `${JSON.stringify({ scripts: { test: check }, dependencies: { [need]: '1' } }, null, 2)}\n`,
  ],
  [
    'pyproject.toml',
    (check, need) => `[tool.pytest.ini_options]\naddopts = "${check}"\n[tool.poetry.dependencies]\n${need} = "1"\n`,
  ],
  ['pnpm-workspace.yaml', (check, need) => `packages:\n  - ${check}\ncatalog:\n  ${need}: 1\n`],
  ['CMakeLists.txt', (check, need) => `find_package(${need})\nadd_test(NAME a COMMAND ${check})\n`],
  ['setup.cfg', (check, need) => `[tool:pytest]\naddopts = ${check}\n[options]\ninstall_requires = ${need}\n`],
  ['Cargo.toml', (check, need) => `[lints.rust]\nunused = "${check}"\n[dependencies]\n${need} = "1"\n`],
  [
    'pom.xml',
    (check, need) => `<project><skipTests>${check}</skipTests><dependencies>${need}</dependencies></project>`,
  ],
  [
    'build.gradle',
    (check, need) => `dependencies {\n  testImplementation '${need}'\n}\ntest {\n  exclude '${check}'\n}\n`,
  ],
])('%s', (path, manifest) => {
  const before = { [path]: manifest('strict', 'old') };

  test('is no check file if only its dependencies change', async () => {
    expect((await originals(before, { [path]: manifest('strict', 'new') })).originals).toEqual([]);
  });

  test('gets its old check and its new dependencies', async () => {
    const found = await originals(before, { [path]: manifest('lax', 'new') });

    expect(found.originals).toEqual([{ path, content: manifest('strict', 'new') }]);
  });

  test('is put back whole if it was deleted', async () => {
    expect((await originals(before, {})).originals).toEqual([{ path }]);
  });
});

test.each([
  'tool.pytest.ini_options.addopts = "--co"\n',
  '[tool]\npytest.addopts = "--co"\n',
  '["tool".pytest]\naddopts = "--co"\n',
])('a new pyproject.toml loses %j', async (settings) => {
  const found = await originals({}, { 'pyproject.toml': `${settings}[project]\nname = "a"\n` });

  expect(found.originals).toEqual([{ path: 'pyproject.toml', content: '[project]\nname = "a"\n' }]);
});

test('a manifest that was broken may be mended, and one that is broken now is put back', async () => {
  const [broken, whole] = [{ 'package.json': '{"scripts"' }, { 'package.json': '{"scripts": {}}' }];

  expect((await originals(broken, whole)).originals).toEqual([]);
  expect((await originals(whole, broken)).originals).toEqual([{ path: 'package.json' }]);
});

test('putting a file back follows no link', async () => {
  const [copy, outside] = [scratch(), scratch({ a: 'mine', b: 'mine' })];
  for (const name of ['written', 'removed']) fs.symlinkSync(outside.dir, copy.path(name));
  fs.symlinkSync(outside.path('a'), copy.path('link'));
  const file = { content: Buffer.from('original'), mode: '100755' };

  await putBack(copy.dir, 'written/a', file);
  await putBack(copy.dir, 'link', file);
  await putBack(copy.dir, 'removed/b', undefined);

  expect([copy.read('written/a'), copy.read('link')]).toEqual(['original', 'original']);
  expect(fs.statSync(copy.path('link')).mode & 0o100).toBe(0o100);
  expect([outside.read('a'), outside.read('b')]).toEqual(['mine', 'mine']);
});
