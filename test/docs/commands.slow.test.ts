// Runs the shell blocks of the docs as they are written, each page in a repository of its own.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { ATTENDED, waiting } from '../agent/pipeline/support';
import { createBrokenRepository } from '../support/rig/broken-repository';
import { LONGHAUL, Program } from '../support/rig/program';
import { type Asked, bash, call, text } from '../support/rig/script';
import { useRuntime } from '../support/runtime';
import { scratch, until } from '../support/scratch';
import { blocksOf, PAGES, ROOT } from './pages';

const runtime = useRuntime();

/** Blocks that cannot run here, by a part of their text, and what covers them instead. */
const ELSEWHERE = {
  'npm run demo': 'test/cli/demo.slow.test.ts',
  'npm install git+': 'test/install.check.ts',
  'longhaul mcp login': 'test/engines/mcp/remote.slow.test.ts',
  'longhaul plan': 'test/cli/plan.slow.test.ts',
  '--agent host': 'test/engines/extensions/start-up.slow.test.ts',
};

const FIX = "sed -i.old 's/(numbers.length + 1)/numbers.length/' average.js && rm average.js.old";
const question = (words: string) => ({ question: words, options: [{ label: 'A' }, { label: 'B' }] });

function model({ round, shown }: Asked) {
  const item = /packages\/\w+/.exec(shown)?.[0];
  if (shown.includes('Publish the release')) return [bash(`touch published-${round}`)];
  if (shown.includes('Port the parser')) return new Promise<never>(() => undefined);
  const fix = { file_path: `${item}/index.js`, old_string: 'const sum', new_string: 'let sum' };
  if (item) return [[call('Read', { file_path: fix.file_path }), call('Edit', fix)][round] ?? text('Done.')];
  if (round > 0) return [text('Done.')];
  if (shown.includes('Ask me')) return [call('AskUserQuestion', { questions: [question('One?'), question('Two?')] })];
  if (shown.includes('Fix the failing test')) return [bash(FIX)];
  return [text('Done.')];
}

function open(page: string) {
  const { rig } = runtime;
  rig.model.play(model);
  const folder = scratch({ 'bin/longhaul': `#!/bin/sh\nexec '${process.execPath}' '${LONGHAUL}' "$@"\n` });
  fs.chmodSync(folder.path('bin/longhaul'), 0o755);
  fs.symlinkSync(process.env.TEMPORAL_CLI_PATH, folder.path('bin/temporal'));
  const cwd = createBrokenRepository(folder.dir);
  fs.writeFileSync(path.join(cwd, 'package.json'), '{ "scripts": { "test": "node test.js" } }');
  const author = { GIT_AUTHOR_NAME: 'User', GIT_COMMITTER_NAME: 'User', EMAIL: 'user@example.com' };
  const env = { ...rig.env, ...author, PATH: `${folder.path('bin')}:${process.env.PATH}` };
  const unrun = blocksOf(page, 'sh').filter((block) => !Object.keys(ELSEWHERE).some((part) => block.includes(part)));

  /** Runs the next block, and gives its stdout. */
  async function next(variables = {}) {
    const block = unrun.shift().replaceAll('/tmp/', `${folder.dir}/`).replaceAll('/srv/app', cwd);
    const script = block.replace('cp -r docs/', `cp -r '${ROOT}'/docs/`);
    const shell = new Program('bash', ['-eo', 'pipefail', '-c', script], { cwd, env: { ...env, ...variables } });
    const { code, stdout, stderr } = await shell.ended;
    if (code !== 0) throw new Error(`${block}\nended with ${code}:\n${stdout}${stderr}`);
    return stdout;
  }
  const start = (prompt: string) => runtime.start(model, { ...ATTENDED, prompt, cwd });
  const git = (...args: string[]) => execFileSync('git', args, { cwd, env, encoding: 'utf8' });
  return { cwd, unrun, next, start, git };
}

/** For the pages whose blocks need something to act on, or show something that can be checked. */
const WALKS: Record<string, (page: ReturnType<typeof open>) => Promise<void>> = {
  async 'README.md'({ cwd, next, git }) {
    const job = 'prompt: Fix the failing test\nitems: [one]\nverify: npm test\nallowedTools: [Bash]\nbranch: fixed\n';
    fs.writeFileSync(path.join(cwd, 'job.yaml'), job);
    git('add', '.');
    git('commit', '-m', 'Add a job');

    expect(await next()).toMatch(/^\+module.exports.*1 merged.*report\.html/ms);
    expect(git('status', '--short')).toBe('');
    expect(await next()).toContain('"reason":"completed"');
  },

  async 'docs/temporal.md'({ cwd, next }) {
    const { temporal, model: api } = runtime.rig;
    const workflow = temporal.workflow.getHandle('release');
    await next();
    const [first] = await waiting({ workflow });
    expect(await next()).toContain(first.toolUseId);
    await next({ call: first.toolUseId });
    await waiting({ workflow }, 1, [first]);
    expect(fs.existsSync(path.join(cwd, 'published-0'))).toBe(true);
    expect(api.requests.at(-1).shown).toContain('Leave out the changelog.');
    expect(await next()).toContain('"reason":"cancelled"');

    await next();
    const nightly = temporal.schedule.getHandle('nightly');
    const { action } = await until('the first night', async () => (await nightly.describe()).info.recentActions[0]);
    expect(await temporal.workflow.result(action.workflow.workflowId)).toMatchObject({ reason: 'completed' });
    await nightly.delete();
    await next();
    await next();
  },

  async 'docs/approvals.md'({ next, start }) {
    const session = await start('Publish the release');
    const [first] = await waiting(session);
    expect(await next({ id: session.id })).toContain('Approved');
    const [second] = await waiting(session, 1, [first]);
    expect(await next({ id: session.id, call: second.toolUseId })).toContain('Denied');

    const asking = await start('Ask me');
    await waiting(asking);
    await next({ id: asking.id });
    expect(await asking.result()).toMatchObject({ reason: 'completed' });
  },

  async 'docs/steering.md'({ next, start }) {
    expect(await next()).toContain('"refusedSignals":null');
    const closed = await start('Say hello');
    await closed.result();
    await next({ id: closed.id });
  },

  async 'docs/context.md'({ next, start }) {
    const { id, workflow } = await start('Port the parser');
    await next({ id });
    expect(await workflow.query('status')).toMatchObject({ refusedSignals: [] });
  },
};

test.each(PAGES.filter((page) => blocksOf(page, 'sh').length > 0))('the commands in %s work', async (name) => {
  const page = open(name);

  if (WALKS[name]) await WALKS[name](page);
  else while (page.unrun.length > 0) await page.next();

  expect(page.unrun).toEqual([]);
});

test.each(Object.entries(ELSEWHERE))('the block with "%s" is still there, and so is %s', (part, file) => {
  expect(PAGES.flatMap((page) => blocksOf(page, 'sh')).join()).toContain(part);
  expect(fs.existsSync(path.join(ROOT, file))).toBe(true);
});
