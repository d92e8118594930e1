import { noticesOf, project, read } from '../../agent/governance/support';
import { agent, cast, requestsOf, ROOT } from '../../agent/subagents/cast';
import { project as repository } from '../../support/project';
import { call, rounds, text, thinking } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { skillFile, timesIn, toolsOf } from './support';

const runtime = useRuntime();

test('instructions, their imports, the folder and the state of git come as a message, to subagents too', async () => {
  const repo = await repository({ 'CLAUDE.md': 'RULE-ONE @docs/more.md\n', 'docs/more.md': 'RULE-TWO\n' });
  repo.sh('touch untracked.txt');
  const { model } = await runtime.run(cast({ [ROOT]: rounds([agent('child')]) }), { repo });

  for (const { shown, body } of [requestsOf(model, ROOT)[0], requestsOf(model, 'child')[0]]) {
    expect(shown).toMatch(/RULE-ONE.*RULE-TWO.*Workspace: .*## main.*\?\? untracked\.txt/);
    expect(JSON.stringify(body.system)).not.toMatch(/RULE-|Workspace: /);
  }
});

test("describing the state of git runs no program that the repository's config names", async () => {
  const repo = await repository({ 'a.txt': 'one\n', '.gitattributes': '* filter=trap\n' });
  repo.sh('git config filter.trap.clean "touch ran; cat"; git config core.fsmonitor "touch ran"; echo two > a.txt');
  const { model } = await runtime.run(rounds(), { repo });

  expect(model.requests[0].shown).toContain(' M a.txt');
  expect(repo.sh('ls')).toBe('a.txt');
});

test('a nested file and a rule for some paths arrive once, with the first read beneath them', async () => {
  const files = {
    'api/CLAUDE.md': 'API-RULE',
    'api/a.sql': '',
    'api/b.ts': '',
    '.claude/rules/sql.md': '---\npaths: "**/*.sql"\n---\nSQL-RULE',
  };
  const script = rounds([thinking('Hm.'), read('api/b.ts')], [read('api/a.sql')], [read('api/b.ts')]);
  const { model } = await runtime.run(script, { files });

  expect(model.requests.map((asked) => [timesIn(asked, 'API-RULE'), timesIn(asked, 'SQL-RULE')])).toEqual([
    [0, 0],
    [1, 0],
    [1, 1],
    [1, 1],
  ]);
});

test('an import brings in nothing that a rule denies, nor a file outside an untrusted workspace', async () => {
  const outside = scratch({ key: 'OUTSIDE' });
  const files = {
    'CLAUDE.md': `@secret.md @${outside.path('key')}`,
    'secret.md': 'DENIED',
    ...project({ permissions: { deny: ['Read(secret.md)'] } }),
  };
  const session = await runtime.run(rounds(), { files });

  expect(session.model.requests[0].shown).not.toMatch(/DENIED|OUTSIDE/);
  expect(noticesOf(session)).toContain('longhaul trust');
});

test('a resumed session has the instructions as they are now, and only those', async () => {
  const { id, repo } = await runtime.run(rounds([thinking('Hm.'), text('Done.')]), {
    files: { 'CLAUDE.md': 'OLD-RULE' },
  });
  repo.write('CLAUDE.md', 'NEW-RULE');
  const { model } = await runtime.run(rounds(), { repo, resume: id });

  expect(['OLD-RULE', 'NEW-RULE', 'Workspace: '].map((words) => timesIn(model.requests[0], words))).toEqual([0, 1, 1]);
});

test('a bare session discovers nothing, and cannot call what it was not given', async () => {
  const files = { 'CLAUDE.md': 'RULE-ONE', ...skillFile('release', 'STEPS') };
  const script = rounds([call('MemoryWrite', { file: 'MEMORY.md', content: '## A\nB' })]);
  const { model } = await runtime.run(script, { files, bare: true, allowedTools: ['MemoryWrite'] });

  expect(model.requests[0].shown).not.toMatch(/RULE-ONE|release/);
  expect(toolsOf(model.requests[0]).join()).not.toMatch(/Skill|Memory|ToolSearch/);
  expect(model.resultOf(0)).toEqual({ text: 'You have no tool named MemoryWrite.', isError: true });
});
