import fs from 'node:fs';
import path from 'node:path';
import { noticesOf, project, read } from '../../agent/pipeline/support';
import { agent, cast, failed, ok, requestsOf, resultsOf, ROOT } from '../../agent/subagents/cast';
import { project as repository } from '../../support/project';
import { call, rounds, text, thinking } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { agentFile, serve, skillFile, timesIn, toolsOf } from './support';

const runtime = useRuntime();

const ask = (subagent_type: string, prompt: string) => agent(prompt, { subagent_type });
const moduleOf = (name: string) => `module.exports = ({ defineTool, z }) => [
  defineTool({ name: '${name}', description: 'Greets.', input: z.object({}), run: () => ({ text: 'Hello.' }) })];`;

test("instructions and git's state come as a message, to subagents too, and no program that git's config names is run", async () => {
  const repo = await repository({
    'CLAUDE.md': 'RULE-ONE @docs/more.md\n',
    'docs/more.md': 'RULE-TWO\n',
    'a.txt': 'one\n',
    '.gitattributes': '* filter=trap\n',
  });
  repo.sh('git config filter.trap.clean "touch ran; cat"; git config core.fsmonitor "touch ran"');
  repo.sh('echo two > a.txt; touch untracked.txt');
  const { model } = await runtime.run(cast({ [ROOT]: rounds([agent('child')]) }), { repo });

  for (const { shown, body } of [requestsOf(model, ROOT)[0], requestsOf(model, 'child')[0]]) {
    expect(shown).toMatch(/RULE-ONE.*RULE-TWO.*Workspace: .*## main.* M a\.txt.*\?\? untracked\.txt/);
    expect(JSON.stringify(body.system)).not.toMatch(/RULE-|Workspace: /);
  }
  expect(repo.outer.exists('repo/ran')).toBe(false);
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

test('an import brings in nothing denied or outside an untrusted workspace, and a resume reads instructions anew', async () => {
  const files = {
    'CLAUDE.md': `OLD-RULE @secret.md @${scratch({ key: 'OUTSIDE' }).path('key')}`,
    'secret.md': 'DENIED',
    ...project({ permissions: { deny: ['Read(secret.md)'] } }),
  };
  const session = await runtime.run(rounds([thinking('Hm.'), text('Done.')]), { files });
  expect(session.model.requests[0].shown).not.toMatch(/DENIED|OUTSIDE/);
  expect(noticesOf(session)).toContain('longhaul trust');

  session.repo.write('CLAUDE.md', 'NEW-RULE');
  const { model } = await runtime.run(rounds(), { repo: session.repo, resume: session.id });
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

test('catalog lists each agent, skill and tool with its source, and names what is broken or lacking', async () => {
  const { rig } = runtime;
  const everything = {
    command: process.execPath,
    args: [require.resolve('@modelcontextprotocol/server-everything/dist/index.js')],
  };
  const repo = scratch({
    ...agentFile('reviewer'),
    ...skillFile('post', 'Steps', { metadata: { blog: { requires: { env: ['BLOG_KEY'] } } } }),
    '.claude/skills/broken/SKILL.md': '---\nname: broken\n',
    '.mcp.json': JSON.stringify({ mcpServers: { all: everything } }),
    'greet.cjs': moduleOf('Greet'),
  });
  rig.configure({ toolModules: [repo.path('greet.cjs')] });
  const { code, stdout, stderr } = await rig.longhaul(['catalog', '--trust'], { cwd: repo.dir }).ended;

  expect(code).toBe(0);
  expect(stdout.split('\n').map((line) => line.replaceAll(repo.dir, '.').replaceAll(/ +/g, ' '))).toEqual(
    expect.arrayContaining([
      'agent Explore built in',
      'agent reviewer ./.claude/agents/reviewer.md',
      'skill post ./.claude/skills/post/SKILL.md',
      'tool Bash built in',
      'tool Greet ./greet.cjs',
      'tool mcp__all__echo ./.mcp.json',
    ]),
  );
  expect(stderr).toMatch(/broken\/SKILL\.md[^]*post needs BLOG_KEY/);
});

test('--profile prints checkpoints from the entry file to the worker', async () => {
  runtime.rig.configure({});
  runtime.rig.model.play(rounds());
  const { stderr } = await runtime.rig.longhaul(['run', 'Work.', '--profile'], { cwd: scratch().dir }).ended;

  const names = [...stderr.matchAll(/^ *\d+ ms {2}(.*)$/gm)].map(([, name]) => name);
  expect(names[0]).toBe('the entry file began');
  expect(names).toEqual(expect.arrayContaining(['connected to Temporal', 'instructions and memory read, hooks run']));
});

test('a module of tools is served, and one that is broken stops new sessions with its cause', async () => {
  const { rig } = runtime;
  const folder = scratch({
    'good.cjs': moduleOf('Greet'),
    'twin.cjs': moduleOf('Read'),
    'bad.mjs': 'throw new Error("Oops")',
  });
  const [good, twin, bad] = ['good.cjs', 'twin.cjs', 'bad.mjs'].map(folder.path);
  const runWith = (module: string) =>
    runtime.run(rounds([call('Greet', {})]), { settings: { toolModules: [module] }, allowedTools: ['Greet'] });
  await expect(runWith(good)).rejects.toThrow('start the worker again');

  rig.configure({ toolModules: [bad, twin, good] });
  await rig.replaceWorker();
  await expect(runWith(bad)).rejects.toThrow('bad.mjs is not loaded. Oops');
  await expect(runWith(twin)).rejects.toThrow('the same name: Read');
  const { model, result } = await runWith(good);
  expect([result.reason, model.resultOf(0).text]).toEqual(['completed', 'Hello.']);
});

test('the example assistant learns where the user lives, and plans an outing there', async () => {
  const { rig } = runtime;
  const folder = scratch();
  fs.cpSync(path.join(__dirname, '../../../docs/examples/assistant'), folder.dir, { recursive: true });
  const GEOCODING_URL = await serve(({ url }, response) => {
    const name = new URL(url, 'http://localhost').searchParams.get('name');
    response.end(JSON.stringify({ results: [{ name, country: 'Norway', latitude: 60.4, longitude: 5.3 }] }));
  });
  rig.configure({ toolModules: [folder.path('geocode.mjs')] });
  await rig.replaceWorker({ GEOCODING_URL });
  const run = (prompt: string) =>
    rig.longhaul(['run', '--trust', '--agent', 'host', prompt], { cwd: folder.dir }).ended;
  rig.model.play(
    cast({
      'I live in Bergen, and I like hills': rounds([ask('profile', 'Record')]),
      Record: rounds([call('MemoryWrite', { file: 'user/profile.yaml', content: 'town: Bergen\nlikes: hills\n' })]),
      '/plan-outing Saturday': rounds(
        [ask('profile', 'Recall'), ask('general-purpose', 'Anything')],
        [ask('weather', 'Forecast')],
        [ask('notes', 'Save')],
      ),
      Recall: rounds([call('MemoryRead', { file: 'user/profile.yaml' })]),
      Forecast: rounds([call('Geocode', { place: 'Bergen' })]),
      Save: rounds(
        [call('MemoryWrite', { file: 'notes/saturday.md', content: 'Walk up Ulriken.' })],
        [call('MemoryRead', { file: 'notes/saturday.md' })],
      ),
    }),
  );

  expect(await run('I live in Bergen, and I like hills')).toMatchObject({ code: 0 });
  expect(await run('/plan-outing Saturday')).toMatchObject({ code: 0 });

  const [host] = requestsOf(rig.model, '/plan-outing Saturday');
  expect(toolsOf(host)).toEqual(['Agent', 'Skill']);
  expect(host.shown).toContain('the forecast there on Saturday');
  expect(resultsOf(rig.model, '/plan-outing Saturday')[1]).toEqual(failed('not among your tools'));
  expect(resultsOf(rig.model, 'Recall')).toEqual([ok('town: Bergen')]);
  expect(toolsOf(requestsOf(rig.model, 'Forecast')[0])).toEqual(['Geocode', 'WebFetch']);
  expect(resultsOf(rig.model, 'Forecast')).toEqual([ok('Bergen, Norway: latitude 60.4')]);
  expect(resultsOf(rig.model, 'Save')[1]).toEqual(ok('Walk up Ulriken.'));
});
