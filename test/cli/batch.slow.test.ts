// Starting a batch, in each way that there is, and looking at what it did.
import fs from 'node:fs';
import path from 'node:path';
import { Ledger } from '../../src/features/batch/state/ledger';
import { Checkpoints } from '../../src/platform/checkpoints/checkpoints';
import { hooked, onTerminal } from '../agent/pipeline/support';
import { itemOf, like, running, useBatches } from '../features/batch/batches';
import { project } from '../support/project';
import { bash, call, rounds, text } from '../support/rig/script';
import { awaitFile, latch } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';

const { start, submit, follow, runtime } = useBatches();
const JOB = { prompt: 'Work on «{{item}}».', items: ['one'], allowedTools: ['Bash'] };

async function launch(id: string, job: object, ...flags: string[]) {
  const { rig } = runtime;
  const home = await project();
  home.outer.write('job.json', JSON.stringify({ ...JOB, ...job }).replaceAll('$OUTER', home.outer.dir));
  afterTest(() =>
    rig.temporal.workflow
      .getHandle(id)
      .terminate()
      .catch(() => undefined),
  );
  const program = rig.longhaul(['batch', home.outer.path('job.json'), '--batch-id', id, ...flags], { cwd: home.dir });
  return { ...home, program };
}

describe('a dry run', () => {
  test('shows the order, the prompts and the warnings, and starts nothing', async () => {
    const job = { items: { command: 'echo app; echo core' }, dependsOn: { app: 'core' }, verify: 'test -d {{item}}' };
    const batch = await start(job, running(), { files: { 'core/index.js': '1;\n' }, flags: ['--dry-run'] });

    expect(await batch.ended).toMatchObject({
      code: 0,
      items: [
        { item: 'core', after: [], prompt: 'Work on «core».' },
        { item: 'app', after: ['core'], prompt: 'Work on «app».' },
      ],
      warnings: [like(/^verify still passes when a copy of the files of core is broken/)],
    });
    await expect(batch.workflow.describe()).rejects.toThrow(/not found/);
  });

  test.each([
    [{ branch: 'main' }, /main exists/],
    [{ setup: 'echo no registry; false' }, /setup exited with code 1.*\nno registry/],
    [{ repo: '$OUTER/absent.git' }, /absent\.git/],
  ])('refuses %j, as the run would', async (fields, cause) => {
    const { program } = await launch('dry', fields, '--dry-run');

    expect(await program.ended).toMatchObject({ code: 1, stdout: '', stderr: like(cause) });
    expect(fs.readdirSync(runtime.rig.home, { recursive: true }).filter((name) => /dry-run/.test(name))).toEqual([]);
  });

  test('lists the items of a repo', async () => {
    const { program } = await launch('dry', { repo: '$OUTER/repo', items: { glob: '*.txt' } }, '--dry-run');

    expect(await program.ended).toMatchObject({ code: 0, stdout: 'a.txt\n' });
  });
});

// test/features/batch/job has all that can be wrong with the items and the placeholders.
test.each([
  [{ items: ['a', 'b'], dependsOn: { a: 'b', b: 'a' } }, /cycle/],
  [{ items: { command: 'echo broken >&2; false' } }, /items\.command.*\nbroken/],
  [{ items: { command: 'yes' } }, /items\.command is over 32 MB/],
  [{ verify: 'nodee {{item}}' }, /verify cannot run: the program nodee was not found/],
  [{ verify: 'nodee {{item}}', isolation: 'none' }, /verify cannot run.*nodee/],
  [{ verify: 'node tset.js', items: ['a', 'b', 'c'] }, /the file tset\.js was not found, tried for a/],
  [{ setup: 'mkdir no/such' }, /setup exited with code 1/],
  [{ base: 'mian' }, /base: .*mian/],
  [{ branch: 'main' }, /main exists/],
  [{ outputSchema: { type: 'nonsense' } }, /not a valid JSON Schema/],
  [{ repo: '$OUTER/absent.git' }, /^repo: .*absent\.git/],
  [{ repo: '$OUTER/repo', branch: 'main' }, /The branch main exists/],
  [{ repo: '$OUTER/repo', items: { file: 'job.json' } }, /^items\.file: the default branch of .* has no job\.json/],
])('the job %j is refused before any request, and leaves no branch', async (fields, cause) => {
  const batch = await submit({ items: ['a'], sandbox: true, ...fields });

  await expect(batch.ended).rejects.toThrow(cause);
  expect(runtime.rig.model.requests).toEqual([]);
  expect(batch.sh('git branch')).toBe('* main');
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

test('the example migration runs as it is', async () => {
  const example = path.join(__dirname, '../../docs/examples/no-var');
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

describe('--detach', () => {
  test('a job that is refused gives its cause and no id', async () => {
    const { program } = await launch('refused', { items: { glob: 'none/*' } }, '--detach');

    expect(await program.ended).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('has no items') });
  });

  test('waits for a slow plan, says so, shows its notices, and leaves the batch running', async () => {
    const held = latch();
    runtime.rig.model.play(() => held.opened.then(() => [text('Done.')]));
    const items = { command: `${awaitFile('$OUTER/go')}; echo one` };
    const { program, outer } = await launch('slow', { items, allowedTools: ['Write(a.txt)'] }, '--detach');

    await until('the wait to be explained', () => program.output.stderr.includes('Waiting for the job to be accepted'));
    expect(program.output.stdout).toBe('');
    outer.write('go', '');

    expect(await program.ended).toMatchObject({
      code: 0,
      stdout: 'slow\n',
      stderr: expect.stringContaining('is ignored'),
    });
    expect(await runtime.rig.client.isRunning('slow')).toBe(true);
    held.open();
    await runtime.rig.client.attachBatch('slow').result();
  });

  test('a session that cannot open exits with 1', async () => {
    const args = ['run', 'Go.', '--detach', '--agent', 'nobody', '--output-format', 'json'];

    const { code, stdout } = await runtime.rig.longhaul(args, { cwd: scratch().dir }).ended;

    expect(code).toBe(1);
    expect(JSON.parse(stdout)).toMatchObject({ is_error: true, result: expect.stringContaining('nobody') });
  });

  test('says that no worker answers, and goes on when one does', async () => {
    const { rig } = runtime;
    rig.model.play(rounds([text('Done.')]));
    await rig.worker.kill();
    const program = rig.longhaul(['run', 'Go.', '--detach', '--session-id', 'late'], { cwd: scratch().dir });

    await until('the complaint', () => program.output.stderr.includes('No worker is polling')).finally(() =>
      rig.startWorker(),
    );

    expect(await program.ended).toMatchObject({ code: 0, stdout: 'late\n' });
    await rig.client.attach('late').result();
  });
});

describe('diff', () => {
  test("shows the batch's own commits, with no program of the repository's, until the branch is deleted", async () => {
    const before = "echo '* diff=loud' > .git/info/attributes; git config diff.loud.textconv 'echo converted'";
    const batch = await submit({ items: ['one', 'two'] }, running(), { before });
    expect(await batch.ended).toMatchObject({ isSuccess: true, warnings: expect.any(Array) });
    batch.sh('echo later > later.txt; git add later.txt; git commit -qm Later');

    const { stdout } = await batch.cli('diff', batch.id);
    expect(stdout.match(/^\+.*/gm)).toEqual(['+++ b/one.txt', '+one', '+++ b/two.txt', '+two']);
    expect((await batch.cli('diff', batch.id, '--stat')).stdout).toContain('2 files changed, 2 insertions(+)');
    expect(await batch.cli('diff', batch.id, '--from', '0')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('is a batch'),
    });

    batch.sh('git branch -D result');
    expect(await batch.cli('diff', batch.id)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^The branch result .* is no longer in/),
    });
  });

  test('finds the start of a batch whose plan has no base by its trailer, from a subfolder too', async () => {
    const batch = await submit({ items: ['one'] }, running(), { files: { 'sub/a.md': 'a\n' } });
    await batch.ended;
    const plan = await new Ledger(runtime.rig, batch.id).plan();
    const brief = { ...plan.brief, root: `${batch.dir}/sub` };
    for (const id of ['old-1', 'old-2'])
      await new Ledger(runtime.rig, id).keepPlan({ ...plan, brief, base: undefined, branch: 'old' });
    const commit = (file: string, id: string) =>
      `touch ${file}; git add .; git commit -qm ${file} -m 'Longhaul-Batch: ${id}'`;
    batch.sh(
      ['git checkout -qb old', commit('x', 'old-10'), commit('y', 'old-1'), commit('sub/z', 'old-1')].join('\n'),
    );

    expect((await batch.cli('diff', 'old-1')).stdout.match(/^diff.*/gm)).toEqual([
      'diff --git a/sub/z b/sub/z',
      'diff --git a/y b/y',
    ]);
    expect(await batch.cli('diff', 'old-2')).toMatchObject({ code: 0, stdout: '' });
  });

  test('fetches the branch of a job with a repo', async () => {
    const batch = await submit({ items: ['one'] });
    await batch.ended;
    const plan = await new Ledger(runtime.rig, batch.id).plan();
    await new Ledger(runtime.rig, 'remote').keepPlan({
      ...plan,
      base: batch.head,
      job: { ...plan.job, repo: batch.dir },
    });
    expect((await batch.cli('diff', 'remote', '--stat')).stdout).toContain('1 file changed');

    batch.sh('git checkout -q result; echo more > more.txt; git add .; git commit -qm More');
    expect((await batch.cli('diff', 'remote', '--stat')).stdout).toContain('2 files changed');
  });

  test('without isolation, needs a checkpoint from before the batch', async () => {
    const batch = await submit({ items: ['one'], isolation: 'none' });
    await batch.ended;
    expect(await batch.cli('diff', batch.id)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('no checkpoint'),
    });

    const ledger = new Ledger(runtime.rig, 'in-place');
    const plan = await new Ledger(runtime.rig, batch.id).plan();
    const { home } = runtime.rig;
    const originalTree = await new Checkpoints({
      home,
      root: batch.dir,
      sessionFolder: ledger.store.folder,
      env: batch.env,
    }).take();
    await ledger.keepPlan({ ...plan, brief: { ...plan.brief, originalTree } });
    batch.sh('echo two > two.txt');

    expect((await batch.cli('diff', 'in-place')).stdout.match(/^\+.*/gm)).toEqual(['+++ b/two.txt', '+two']);
  });
});

test('a warning is printed once, and is in the JSON and in the report', async () => {
  const warning = 'The check proves <b>nothing</b>.';
  const ledger = new Ledger(runtime.rig, 'warned');
  runtime.rig.model.play(async (asked) => ledger.warn(warning).then(() => running()(itemOf(asked), asked)));
  const { program, dir } = await launch('warned', { isolation: 'none' });
  const cli = (...args: string[]) => runtime.rig.longhaul(args, { cwd: dir }).ended;

  expect((await program.ended).stderr.split(warning)).toHaveLength(2);
  expect((await cli('attach', 'warned', '--from', 'end')).stderr.split(warning)).toHaveLength(2);
  expect(JSON.parse((await cli('attach', 'warned', '--output-format', 'json')).stdout).warnings).toContain(warning);
  const page = fs.readFileSync((await cli('report', 'warned')).stdout.trim(), 'utf8');
  expect(page).toMatch(/Warning:<\/b> The check proves &[^;]+;b&[^;]+;nothing/);
});

describe('a retry with a corrected job', () => {
  const inputOf = async (id: string) => {
    const { events } = await runtime.rig.temporal.workflow.getHandle(id).fetchHistory();
    return JSON.parse(String(events![0].workflowExecutionStartedEventAttributes!.input!.payloads![0].data));
  };

  test("is sent with the job's own limits, unless a flag gives others, and with a long list in a file", async () => {
    const home = await project();
    const items = Array.from({ length: 5000 }, (_, at) => `${'x'.repeat(100)}${at}`);
    home.outer.write('job.json', JSON.stringify({ ...JOB, items, approvalTimeout: '5m', deadline: '1h' }));

    const retry = follow(home, [
      home.outer.path('job.json'),
      '--retry',
      'gone',
      '--guidance',
      'Mind.',
      '--deadline',
      '2h',
    ]);

    expect(await retry.ended).toMatchObject({ code: 1, stderr: expect.stringContaining('gone') });
    const input = await inputOf(retry.id);
    expect(input).toMatchObject({
      retry: 'gone',
      guidance: 'Mind.',
      approvalTimeout: '5m',
      deadline: '2h',
      job: { prompt: JOB.prompt },
    });
    expect(JSON.parse(fs.readFileSync(input.job.items.file, 'utf8'))).toEqual(items);
  });

  test('is refused if it is too large', async () => {
    const job = { ...JOB, prompt: 'a'.repeat(300_000), judge: 'b'.repeat(300_000) };

    await expect(runtime.rig.client.batch({ retry: 'gone', job })).rejects.toThrow(
      'The job is over 400,000 characters',
    );
  });
});

describe('the Batch tool', () => {
  test("runs a plan with its session's rights and at its cost, and no command beyond them", async () => {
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

  test('takes a codemod and a final check', async () => {
    const { dir, sh } = await project();
    const job = { items: ['one'], codemod: 'touch {{item}}.txt', finalCheck: 'test -f two.txt', branch: 'result' };

    const { model } = await runtime.run(({ round }) => [round === 0 ? call('Batch', job) : text('It failed.')], {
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
  ])('is no way around %s', async (_, limit, cause) => {
    const fields = [
      ...['setup', 'codemod', 'verify', 'finalCheck'].map((field) => ({ [field]: 'touch escaped' })),
      { items: { file: 'list.txt' } },
    ];
    const calls = fields.map((field) => call('Batch', { prompt: 'Go.', items: ['one'], isolation: 'none', ...field }));

    const { model } = await runtime.run(rounds(calls), {
      allowedTools: ['Batch', 'Bash'],
      ...limit,
    });

    expect(calls.map((__, position) => model.resultOf(0, position))).toEqual(
      calls.map(() => ({ isError: true, text: like(cause) })),
    );
  });

  test('vets a regenerate command and a test report as it does the rest', async () => {
    const job = { prompt: 'Go.', items: ['one'], verify: 'true' };
    const calls = [
      call('Batch', { ...job, regenerate: { 'yarn.lock': 'yarn install' } }),
      call('Batch', { ...job, items: ['..'], testReport: '{{item}}/report.xml' }),
    ];

    const { events } = await runtime.run(rounds(calls, [text('Done.')]), { allowedTools: ['Batch', 'Bash(true)'] });

    expect(events.flatMap((event) => (event.type === 'tool_end' ? event.output : []))).toEqual([
      expect.stringContaining('No rule allows `yarn install`'),
      expect.stringContaining('testReport must be a relative path'),
    ]);
  });
});
