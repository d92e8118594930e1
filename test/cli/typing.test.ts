// What is made of the user's words before any session sees them.
import fs from 'node:fs';
import path from 'node:path';
import { completionsOf } from '../../src/cli/view/completion';
import { unknownCommand } from '../../src/engines/extensions/unknown-command';
import { ROOT } from '../docs/pages';
import { LONGHAUL, Program } from '../support/rig/program';
import { scratch } from '../support/scratch';

test.each([
  ['reveiw', 'Did you mean /review?'],
  ['Review', 'Did you mean /review?'],
  ['rel', 'Did you mean /kit:release?'],
  ['compcat', 'Did you mean /compact?'],
  ['zzzzzz', '`longhaul catalog` lists them.'],
  ['healthz', 'If it is a path, put a word before it.'],
  ['clear', 'works only in `longhaul chat`'],
])('/%s is answered with: %s', (name, advice) => {
  expect(unknownCommand(name, [{ name: 'review' }, { name: 'kit:release' }])).toContain(advice);
});

test.each(['tmp', 'api/users', 'notes.txt', 'mcp__db__schema'])('/%s is not taken for a mistyped command', (name) => {
  expect(unknownCommand(name, [])).toBeUndefined();
});

test.each([
  ['see @', ['@a\\ b.txt', '@src/']],
  ['see @.', ['@.env']],
  ['@a\\ ', ['@a\\ b.txt']],
  ['@src/m', ['@src/main.ts', '@src/more/']],
  ['@missing/', []],
  ['me@', []],
  ['/mo', ['/mode', '/model']],
  ['/mode a', ['acceptEdits', 'auto']],
])('Tab after %j offers %j', async (line, expected) => {
  const { dir } = scratch({ 'a b.txt': '', '.env': '', 'src/main.ts': '', 'src/more/x': '', 'evil\u001b[2J': '' });

  const [candidates] = await completionsOf(line, dir, async () => ['help', 'mode', 'model']);

  expect(candidates).toEqual(expected);
});

function longhaul(...args: string[]) {
  const { dir } = scratch();
  // No key and no PATH, so whatever got as far as starting work would fail in other words.
  return new Program(process.execPath, [LONGHAUL, ...args], { cwd: dir, env: { HOME: dir } }).ended;
}

test("--version prints the package's", async () => {
  const { version } = JSON.parse(fs.readFileSync(path.join(ROOT, 'package.json'), 'utf8'));

  expect(await longhaul('--version')).toEqual({ code: 0, stdout: `${version}\n`, stderr: '' });
});

test.each([
  [['atach'], 'Did you mean attach?'],
  [['rnu', '-p', 'Fix the test'], 'Did you mean run?'],
  [['--model', 'haiku', 'docter'], 'Did you mean doctor?'],
  [['--output-format', 'text', 'ls'], 'Put the command first'],
  [['chta', '--continue'], 'Did you mean chat?'],
  [['-c', 'yes', '--file', 'gone.png'], '--file: gone.png does not exist.'],
  [['fix', 'the', 'test'], 'put it in quotes'],
  [['Fix it', '--file', 'gone.png'], '--file: gone.png does not exist.'],
  [['Fix it', '--file', '.'], 'is a folder'],
  [['Fix it', '--dangerously-skip-permissions', '--permission-mode', 'plan'], 'leave out --permission-mode plan'],
])('longhaul %j starts nothing', async (args, advice) => {
  expect(await longhaul(...args)).toMatchObject({ code: 1, stderr: expect.stringContaining(advice) });
});
