import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import fc from 'fast-check';
import { loadShellParser } from '../../../src/platform/shell/parser';
import { proveReadOnly } from '../../../src/platform/shell/read-only';
import { scratch } from '../../support/scratch';
import { composed, PLAIN_CONTEXTS, SEED, TREACHEROUS_CONTEXTS } from './compositions';
import { READING } from './examples';

function repository() {
  // A careless glob would hand `-om` to sort, which would then write `m`.
  const folder = scratch({ 'a.txt': 'foo\n', 'a.json': '{}', 'a.ts': '', 'b c.txt': '', 'src/b.ts': '', '-om': '' });
  const env = { PATH: process.env.PATH, HOME: folder.dir, GIT_CONFIG_NOSYSTEM: '1', GIT_OPTIONAL_LOCKS: '0' };
  const bash = (command: string) => spawnSync('bash', ['-c', command], { cwd: folder.dir, env, stdio: 'ignore' });
  const contents = () =>
    fs
      .readdirSync(folder.dir, { recursive: true, encoding: 'utf8' })
      .sort()
      .map((name) => [name, fs.statSync(folder.path(name)).isFile() && fs.readFileSync(folder.path(name), 'base64')]);

  const commit = 'git -c user.name=Test -c user.email=test@example.invalid -c maintenance.auto=false commit -qm First';
  expect(bash(`git init -q --template= && git add . && ${commit} && echo bar >> a.txt`).status).toBe(0);
  return { bash, contents };
}

test('bash leaves the folder unchanged by every command that is proved read-only', async () => {
  const parser = await loadShellParser();
  const { bash, contents } = repository();
  const reading = READING.map(([command]) => command);
  const writing = ['touch m', '\\touch m', 'echo a >m', '[ a > m ]', 'sort *', 'uniq a.txt m', 'git branch m'];
  const mixed = composed([...reading, ...writing], [...PLAIN_CONTEXTS, ...TREACHEROUS_CONTEXTS]);
  const candidates = [...reading, ...writing, ...fc.sample(mixed, { seed: SEED, numRuns: 150 })];
  const proved = candidates.filter((command) => proveReadOnly(parser.parse(command)));
  expect(proved.length).toBeGreaterThan(reading.length * 2);

  const before = contents();
  for (const command of proved) {
    bash(command);
    expect({ command, contents: contents() }).toEqual({ command, contents: before });
  }

  bash('sort *');
  expect(contents()).not.toEqual(before);
});
