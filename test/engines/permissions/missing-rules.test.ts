import { missingRules } from '../../../src/engines/permissions/decide';
import type { Request } from '../../../src/engines/permissions/request';
import { bash, permissionFixture, fetchOf, read, type Setting, unknown, write } from './fixture';

async function adviceFor(requestIn: (cwd: string) => Request, setting?: Setting) {
  const { policy, cwd } = await permissionFixture(setting);
  return missingRules(requestIn(cwd), policy, { cwd, mode: policy.mode });
}

const command = (text: string) => (cwd: string) => bash(text.replaceAll('<cwd>', cwd));

test.each<[string, (cwd: string) => Request, string[]]>([
  ['a command', command("sed -i 's/a/b/' <cwd>/a.txt"), ['Bash(sed *)']],
  ['a subcommand', command('npm test -- a'), ['Bash(npm test *)']],
  ['a file that looks like a subcommand', command('mkdir alpha'), ['Bash(mkdir *)']],
  [
    'a compound command',
    command('npm ci && npm test | tail -3; make'),
    ['Bash(npm ci *)', 'Bash(npm test *)', 'Bash(make *)'],
  ],
  ['a redirection', command('echo a > <cwd>/a.txt'), ['Edit']],
  ['a command and its redirection', command('node gen.js > out.txt'), ['Bash(node *)', 'Edit']],
  ['a wrapper', command('timeout 5 cargo build'), ['Bash(cargo build *)']],
  ["a program in the item's folder", command('<cwd>/node_modules/.bin/tsc -p .'), ['Bash(*/node_modules/.bin/tsc *)']],
  ['a program with a space in its name', command('"./my tool" -x'), ['Bash']],
  ['a computed command', command('npm ci; $TOOL run'), ['Bash']],
  ['a long script', command('a1; a2; a3; a4; a5; a6; a7'), ['Bash']],
  ['a new file', (cwd) => write(`${cwd}/new.txt`), ['Edit']],
  ['a file elsewhere', () => read('../outside/b.txt'), ['Read']],
  ['a page', () => fetchOf('https://example.com/a'), ['WebFetch(domain:example.com)']],
  ['a tool of a server', () => unknown('mcp__db__query'), ['mcp__db__query']],
])('the rules that are named for %s allow it, in another folder too', async (_, requestIn, rules) => {
  expect(await adviceFor(requestIn)).toEqual(rules);

  const { verdict, cwd } = await permissionFixture({ flags: { allowedTools: rules } });
  expect(await verdict(requestIn(cwd))).toBe('allow');
});

test('a rule that the session has is not named again', async () => {
  const flags = { allowedTools: ['Bash(npm *)'] };
  expect(await adviceFor(command('npm ci && make'), { flags })).toEqual(['Bash(make *)']);
});

test.each<[string, (cwd: string) => Request, Setting]>([
  ['a deny rule', command('make && rm a.txt'), { user: { deny: ['Bash(rm *)'] } }],
  ['an ask rule', command('git push'), { user: { ask: ['Bash(git push *)'] } }],
  ['plan mode', command('make'), { flags: { permissionMode: 'plan' } }],
  ['a protected path', (cwd) => write(`${cwd}/.git/config`), {}],
])('no rule is named where %s objects', async (_, requestIn, setting) => {
  expect(await adviceFor(requestIn, setting)).toBeUndefined();
});
