import { call, rounds } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { agentFile, skillFile } from './support';

const runtime = useRuntime();

const moduleOf = (name: string) => `module.exports = ({ defineTool, z }) => [
  defineTool({ name: '${name}', description: 'Greets.', input: z.object({}), run: () => ({ text: 'Hello.' }) })];`;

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
  const startWith = (module: string) => {
    rig.configure({ toolModules: [module] });
    return rig.longhaul(['run', 'Work.', '--allowedTools', 'Greet'], { cwd: folder.dir }).ended;
  };
  expect((await startWith(good)).stderr).toContain('start the worker again');

  rig.configure({ toolModules: [bad, twin, good] });
  await rig.replaceWorker();
  rig.model.play(rounds([call('Greet', {})]));
  expect((await startWith(bad)).stderr).toContain('bad.mjs is not loaded. Oops');
  expect((await startWith(twin)).stderr).toContain('the same name: Read');
  expect((await startWith(good)).code).toBe(0);
  expect(rig.model.resultOf(0).text).toBe('Hello.');
});
