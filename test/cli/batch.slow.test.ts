import fs from 'node:fs';
import { Ledger } from '../../src/features/batch/ledger';
import { Checkpoints } from '../../src/platform/checkpoints/checkpoints';
import { itemOf, running, useBatches } from '../features/batch/batches';
import { project } from '../support/project';
import { call, rounds, text } from '../support/rig/script';
import { awaitFile, latch } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';

const { start, follow, runtime } = useBatches();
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

test('a list of items that never ends is refused', async () => {
  const { program } = await launch('endless', { items: { command: 'yes' } });

  expect(await program.ended).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/items\.command.*(32 MB|size limit)/),
  });
});

describe('diff', () => {
  test("shows the batch's own commits, with no program of the repository's, until the branch is deleted", async () => {
    const before = "echo '* diff=loud' > .git/info/attributes; git config diff.loud.textconv 'echo converted'";
    const batch = await start({ items: ['one', 'two'] }, running(), { before });
    expect(await batch.ended).toMatchObject({ code: 0, warnings: expect.any(Array) });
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
    const batch = await start({ items: ['one'] }, running(), { files: { 'sub/a.md': 'a\n' } });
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
    const batch = await start({ items: ['one'] });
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
    const batch = await start({ items: ['one'], isolation: 'none' });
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
  const { program, dir } = await launch('warned', {});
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

test('the Batch tool vets a regenerate command and a test report as it does the rest', async () => {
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
