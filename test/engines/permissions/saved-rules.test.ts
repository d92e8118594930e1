import fs from 'node:fs';
import { decidePermission } from '../../../src/engines/permissions/decide';
import type { Request } from '../../../src/engines/permissions/request';
import { rulesToSave, saveRules, withSavedRules } from '../../../src/engines/permissions/saved-rules';
import { bash, fetchOf, permissionFixture, read, unknown, write } from './fixture';

test.each<[string, () => Request, string[] | undefined]>([
  ['a command', () => bash('npm test -- a'), ['Bash(npm test *)']],
  ['each part of a list', () => bash('npm ci && make'), ['Bash(npm ci *)', 'Bash(make *)']],
  ['only the very command, if it also writes', () => bash('node gen.js > out.txt'), ['Bash(node gen.js > out.txt)']],
  ['nothing that would take all of Bash', () => bash('$TOOL *'), undefined],
  ['edits in the workspace', () => write('a.txt'), ['Edit(/**)']],
  ['one file outside it', () => read('../outside/b.txt'), ['Read(/<dir>/outside/b.txt)']],
  ['a host', () => fetchOf('https://example.com/a'), ['WebFetch(domain:example.com)']],
  ["a server's tool", () => unknown('mcp__db__query'), ['mcp__db__query']],
  ['nothing for a protected file', () => write('.claude/settings.json'), undefined],
  ['nothing against an ask rule', () => bash('git push'), undefined],
])('always allow offers %s', async (_, request, expected) => {
  const { policy, cwd, dir } = await permissionFixture({ user: { ask: ['Bash(git push *)'] } });

  const rules = await rulesToSave(request(), policy, { cwd, mode: 'default' });

  expect(rules).toEqual(expected?.map((rule) => rule.replace('<dir>', dir)));
});

test('rules that are saved at once are all kept, beside what the user wrote, and reach no further than was shown', async () => {
  const { policy, cwd } = await permissionFixture();
  const file = await saveRules(policy.home, cwd, ['Edit(/**)']);
  fs.writeFileSync(file, '\uFEFF{\r\n"permissions": { "allow": ["Edit(/**)"], "deny": ["WebFetch"] }\r\n}');

  await Promise.all(
    [['Bash(make *)'], ['Bash(npm ci *)'], ['Bash(make *)']].map((one) => saveRules(policy.home, cwd, one)),
  );

  expect(JSON.parse(fs.readFileSync(file, 'utf8')).permissions).toEqual({
    allow: ['Edit(/**)', 'Bash(make *)', 'Bash(npm ci *)'],
    deny: ['WebFetch'],
  });
  const widened = await withSavedRules(policy, cwd);
  const requests = [write('src/new.ts'), write('../outside/b.txt'), write('.git/config'), write(file)];
  const decisions = await Promise.all(requests.map((one) => decidePermission(one, widened, { cwd, mode: 'default' })));
  expect(decisions.map(({ behaviour }) => behaviour)).toEqual(['allow', 'ask', 'ask', 'deny']);
});

test('a file that is broken is named, and left as it is', async () => {
  const { policy, cwd } = await permissionFixture();
  const file = await saveRules(policy.home, cwd, ['Bash(make *)']);
  fs.writeFileSync(file, '{ "permissions": ');

  await expect(saveRules(policy.home, cwd, ['Bash(npm ci *)'])).rejects.toThrow(`${file}, line 1`);
  expect(fs.readFileSync(file, 'utf8')).toBe('{ "permissions": ');
});
