import { changesDependencies, installsDependencies } from '../../../src/engines/checks/dependencies';

const lock = (own: string, left: string) =>
  JSON.stringify({ version: own, packages: { '': { version: own }, 'node_modules/left': { version: left } } });
const pyproject = (version: string, list: string, group = 'a') =>
  `[project]\nversion = "${version}"\ndependencies = [\n  "x[y]",\n  "${list}",\n]\n[dependency-groups]\ndev = ["${group}"]\n`;

test.each([
  ['a/package.json', '{"devDependencies": {"a": "1"}}', '{"devDependencies": {"a": "2"}}', true],
  ['package.json', '{}', '{"overrides": {"a": "2"}}', true],
  ['package.json', '{"name": "a", "dependencies": {}}', '{"dependencies": {}, "name": "a", "version": "2"}', false],
  ['package-lock.json', lock('1', '1'), lock('1', '2'), true],
  ['package-lock.json', lock('1', '1'), lock('2', '1'), false],
  ['pyproject.toml', pyproject('1', 'a'), pyproject('1', 'b'), true],
  ['pyproject.toml', pyproject('1', 'a'), pyproject('1', 'a', 'b'), true],
  ['pyproject.toml', pyproject('1', 'a'), pyproject('2', 'a'), false],
  ['requirements-dev.txt', 'a==1\n', 'a==2\n', true],
  ['requirements.txt', 'a==1\n', '# Why\na==1  # pinned\n', false],
  ['index.js', 'a', 'b', false],
])('a change to %s from %j to %j outdates an install: %s', async (file, before, after, isOutdated) => {
  expect(await changesDependencies(file, async (side) => Buffer.from({ before, after }[side]))).toBe(isOutdated);
});

test('a check may install by itself', () => {
  const commands = ['npm ci && npm test', 'uv run pytest', 'npm test', 'npm run ci'];

  expect(commands.map(installsDependencies)).toEqual([true, true, false, false]);
});
