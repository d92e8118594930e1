import fs from 'node:fs';
import path from 'node:path';
import { hooked, onTerminal } from '../../agent/governance/support';
import { project } from '../../support/project';
import { bash, call, text } from '../../support/rig/script';
import { itemOf, like, running, useBatches } from './batches';

const { start, follow, runtime } = useBatches();

test('a dry run shows the order and the prompts, and starts nothing', async () => {
  const batch = await start({ items: { command: 'echo app; echo core' }, dependsOn: { app: 'core' } }, running(), {
    flags: ['--dry-run'],
  });

  expect((await batch.ended).items).toEqual([
    { item: 'core', after: [], prompt: 'Work on «core».' },
    { item: 'app', after: ['core'], prompt: 'Work on «app».' },
  ]);
  await expect(batch.workflow.describe()).rejects.toThrow(/not found/);
});

test.each([
  [{ branch: 'main' }, /main exists/],
  [{ outputSchema: { type: 'nonsense' } }, /not a valid JSON Schema/],
  [{ verify: 'nodee {{item}}' }, /verify cannot run: the program nodee was not found/],
  [{ setup: 'echo no registry; false' }, /setup exited with code 1.*\nno registry/],
])('a dry run refuses %j, as the run would', async (fields, cause) => {
  const { dir, outer } = await project();
  outer.write('job.json', JSON.stringify({ prompt: 'Go.', items: ['a'], ...fields }));

  const run = await runtime.rig.longhaul(['batch', outer.path('job.json'), '--dry-run'], { cwd: dir }).ended;

  expect(run).toMatchObject({ code: 1, stdout: '', stderr: like(cause) });
  expect(fs.readdirSync(runtime.rig.home, { recursive: true }).filter((name) => /dry-run/.test(name))).toEqual([]);
});

test('a terminal shows a bar that moves as items end', async () => {
  const { rig } = runtime;
  const { dir, outer } = await project();
  const job = { prompt: 'Work on «{{item}}».', items: ['one', 'two'], concurrency: 1, isolation: 'none' };
  outer.write('job.json', JSON.stringify(job));
  rig.model.play(async (asked) => {
    await terminal.sees(itemOf(asked) === 'one' ? '░ 0/2 · 1 working' : '█░░░░░░░░░░░░ 1/2 · 1 done');
    return [text('Done.')];
  });

  const terminal = onTerminal(['batch', outer.path('job.json')], { cwd: dir, env: rig.env });

  expect(await terminal.ended()).toEqual({ code: 0, screen: like(/\r.\[K2 done, \$0\.\d\d\r\n/) });
});

test.each([
  [{ items: ['a', './a'] }, /twice|duplicate|same/i],
  [{ items: { glob: 'nothing/*' } }, /nothing\/\*/],
  [{ items: { command: 'echo broken >&2; false' } }, /items\.command.*\nbroken/],
  [{ items: ['a', 'b'], dependsOn: { a: 'b', b: 'a' } }, /cycle/],
  [{ items: { command: 'yes' } }, /items\.command is over 32 MB/],
  [{ verify: 'test {{itme}}' }, /itme/],
  [{ verify: 'nodee {{item}}' }, /verify cannot run.*nodee/],
  [{ verify: 'nodee {{item}}', isolation: 'none' }, /verify cannot run.*nodee/],
  [{ verify: 'node tset.js', items: ['a', 'b', 'c'] }, /the file tset\.js was not found, tried for a/],
  [{ setup: 'mkdir no/such' }, /setup exited with code 1/],
  [{ base: 'mian' }, /base: .*mian/],
  [{ branch: 'main' }, /main exists/],
  [{ outputSchema: { type: 'nonsense' } }, /schema/i],
])('the job %j is refused before any request, and leaves no branch', async (fields, cause) => {
  const { rig } = runtime;
  const { dir, sh } = await project();
  rig.model.play(() => [text('Done.')]);

  const batch = await rig.client.batch({ prompt: 'Go.', items: ['a'], cwd: dir, ...fields });

  await expect(batch.result()).rejects.toThrow(cause);
  expect(rig.model.requests).toEqual([]);
  expect(sh('git branch')).toBe('* main');
});

test("Temporal's own command line starts a batch, in which allowUnchanged excuses an idle item", async () => {
  const { rig } = runtime;
  const { dir, sh } = await project();
  const agent = running({ idle: [] });
  rig.model.play((asked) => agent(itemOf(asked), asked));
  const job = { prompt: 'Work on «{{item}}».', items: ['one', 'idle'], allowedTools: ['Bash'], allowUnchanged: true };
  const args = 'workflow execute --type agentBatch --task-queue longhaul --output json --input'.split(' ');

  const { stdout } = await rig.temporalCommand([...args, JSON.stringify({ ...job, cwd: dir })]).ended;

  const { result } = JSON.parse(stdout);
  expect(result).toMatchObject({ isSuccess: true, branch: like(/^longhaul\//), counts: { merged: 1, unchanged: 1 } });
  expect(sh(`git show ${result.branch}:one.txt`)).toBe('one');
});

test("the Batch tool runs a plan with its session's rights and at its cost, and no command beyond them", async () => {
  const { dir, sh, outer } = await project();
  const stages = [{ prompt: 'Work on «{{item}}».' }, { prompt: 'Work on «all». {{results}}', gather: true }];
  const calls = [
    call('Batch', { prompt: 'Go.', items: ['one'], verify: `touch ${outer.path('escaped')}` }),
    call('Batch', { stages, items: ['one'], branch: 'result' }),
  ];
  const { result, model } = await runtime.run(
    (asked) => {
      const item = itemOf(asked);
      if (item === '') return [calls[asked.round] ?? text('Done.')];
      if (item === 'all') return [text('In sum.')];
      const work = [bash(`touch ${outer.path('escaped')}`), call('Write', { file_path: 'one.txt', content: 'one' })];
      return [work[asked.round] ?? text('Done.')];
    },
    { cwd: dir, allowedTools: ['Batch', 'Write'] },
  );

  expect(model.resultOf(0)).toEqual({ isError: true, text: like(/only what this session may/) });
  expect(model.requests.findLast((asked) => !itemOf(asked)).shown).toMatch(/1 merged.*In sum\..*merged: one/s);
  expect(outer.exists('escaped')).toBe(false);
  expect(sh('git show result:one.txt')).toBe('one');
  expect(model.requests.find(itemOf).body.tools.map(({ name }) => name)).not.toContain('Batch');
  expect(result.usage).toEqual(model.billed);
});

test('the Batch tool takes a codemod and a final check', async () => {
  const { dir, sh } = await project();
  const job = { items: ['one'], codemod: 'touch {{item}}.txt', finalCheck: 'test -f two.txt', branch: 'result' };

  const { model } = await runtime.run(({ round }) => [round === 0 ? call('Batch', job) : text('Done.')], {
    cwd: dir,
    allowedTools: ['Batch', 'Bash'],
  });

  expect(model.resultOf(0)).toEqual({ isError: true, text: like(/final/i) });
  expect(sh('git diff --name-only main result')).toBe('one.txt');
  expect(model.requests).toHaveLength(2);
});

const PLANNER = { '.claude/agents/planner.md': '---\nname: planner\ndescription: Plans.\ntools: Batch\n---\nPlan.' };

test.each([
  ['a hook', hooked({ PreToolUse: ['Bash|Read', 'exit 2'] }), /A hook watches (Bash|Read)/],
  ["an agent's list of tools", { files: PLANNER, agent: 'planner' }, /tools do not cover that use of (Bash|Read)/],
  ['a deny rule', { disallowedTools: ['Bash(touch *)', 'Read(list.txt)'] }, /Bash\(touch|Read\(list/],
])('the Batch tool is no way around %s', async (_, limit, cause) => {
  const fields = [
    ...['setup', 'codemod', 'verify', 'finalCheck'].map((field) => ({ [field]: 'touch escaped' })),
    { items: { file: 'list.txt' } },
  ];
  const calls = fields.map((field) => call('Batch', { prompt: 'Go.', items: ['one'], isolation: 'none', ...field }));

  const { model } = await runtime.run(({ round }) => [calls[round] ?? text('Done.')], {
    allowedTools: ['Batch', 'Bash'],
    ...limit,
  });

  expect(calls.map((__, round) => model.resultOf(round))).toEqual(
    calls.map(() => ({ isError: true, text: like(cause) })),
  );
});

test('the example migration runs as it is', async () => {
  const example = path.join(__dirname, '../../../docs/examples/no-var');
  const names = fs.readdirSync(example, { recursive: true, encoding: 'utf8' }).filter((name) => path.extname(name));
  const home = await project(
    Object.fromEntries(names.map((name) => [name, fs.readFileSync(path.join(example, name), 'utf8')])),
  );
  const file_path = 'packages/cart/index.js';
  const fix = { file_path, old_string: 'const sum', new_string: 'let sum' };
  runtime.rig.model.play(({ round }) => [[call('Read', { file_path }), call('Edit', fix)][round] ?? text('Done.')]);

  const result = await follow(home, ['job.yaml']).ended;

  expect(result).toMatchObject({ code: 0, branch: 'no-var', counts: { merged: 3 } });
  expect(runtime.rig.model.requests).toHaveLength(3);
  expect(home.sh('git grep -lw var no-var -- packages || true')).toBe('');
});
