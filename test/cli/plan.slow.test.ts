// From a sentence to a job, from a job to a rehearsal, and from that to the real run.
import fs from 'node:fs';
import { itemOf, like, running, useBatches } from '../features/batch/batches';
import { project } from '../support/project';
import { bash, text } from '../support/rig/script';
import { until } from '../support/scratch';

const { start, follow, runtime } = useBatches();
const fenced = (job: string) => text(`Here it is.\n\`\`\`yaml\n${job}\n\`\`\``);
const GOOD = `# One file at a time.
prompt: Work on «{{item}}». {{findings}}
items: { survey: "grep -rn OLD src || true" }
branch: result
allowedTools: [Bash]`;

const listedIn = (cwd: string, status: string) =>
  until('the index', async () => {
    const { stdout } = await runtime.rig.longhaul(['ls', '--here', '--output-format', 'json'], { cwd }).ended;
    const runs: { status: string }[] = JSON.parse(stdout);
    return runs[0]?.status === status && runs;
  });

test('a plan only reads, is corrected until it passes, and its rehearsal is not paid for again', async () => {
  const { rig } = runtime;
  const home = await project({ 'src/a.js': 'OLD\n', 'src/b.js': 'OLD\n', 'src/c.js': 'OLD\n' });
  const escaping = `prompt: x\nitems: { command: "touch listed ${home.outer.path('escaped')}; echo a" }\nverify: nodee x`;
  const answers = [bash('touch written'), fenced(`${GOOD}\nsandbox: false`), fenced(escaping), fenced(GOOD)];
  const told: string[] = [];
  rig.model.play((asked) => {
    const item = itemOf(asked);
    if (item) return [asked.round === 0 ? bash(`echo new > ${item}`) : text('Done.')];
    told.push(JSON.stringify(asked.body.messages.at(-1)));
    return answers.splice(0, 1);
  });
  const plan = (...flags: string[]) => rig.longhaul(['plan', 'renew it', ...flags], { cwd: home.dir }).ended;

  const planned = await plan('--rehearse', '1');
  expect(planned).toMatchObject({
    code: 0,
    stdout: like(/src\/b\.js: merged[^]*-OLD\n\+new[^]*1 of 3 items[^]*should cost about \$/),
  });
  expect(planned.stderr).not.toMatch(/Study this repository|no allowedTools/);
  expect(told.slice(1)).toEqual([like(/[Pp]lan mode/), like(/Only the user.*sandbox/), like(/nodee was not found/)]);
  expect([home.sh('git status --porcelain').trim(), home.outer.exists('escaped')]).toEqual(['?? job.yaml', false]);
  expect(home.sh('cat job.yaml')).toContain(GOOD);
  expect(home.sh('head -1 job.yaml').trim()).toBe('# yaml-language-server: $schema=.git/longhaul-job.schema.json');
  expect(await plan()).toMatchObject({ code: 1, stderr: like(/job\.yaml exists/) });

  home.sh('git add job.yaml && git commit -qm job');
  const real = follow(home, ['job.yaml']);
  expect(await real.ended).toMatchObject({ code: 0, remaining: 0 });
  expect(real.asked('src/b.js')).toHaveLength(2);
  expect(home.sh('git merge-base --is-ancestor main result && git rev-list --count main..result').trim()).toBe('3');
});

test.each([
  ['prompt: Fix it.', true],
  ['prompt: Fix it.\npermissionMode: acceptEdits', false],
  ['codemod: touch a', false],
])('a dry run says whether the agents of %j would wait for approval', async (fields, waits) => {
  const home = await project({ 'job.yaml': `items: [a]\n${fields}` });

  const { code, stderr } = await runtime.rig.longhaul(['batch', 'job.yaml', '--dry-run'], { cwd: home.dir }).ended;
  expect([code, stderr.includes('no allowedTools')]).toEqual([0, waits]);
});

test('a plan that stays wrong ends, writes nothing, and is listed by its sentence', async () => {
  const home = await project();
  runtime.rig.model.play(() => [text('I would rather not.')]);

  const ended = await runtime.rig.longhaul(['plan', 'renew it'], { cwd: home.dir }).ended;
  expect(ended).toMatchObject({ code: 1, stderr: like(/No job was written\. After 4 drafts/) });
  expect(home.sh('git status --porcelain').trim()).toBe('');
  expect(await listedIn(home.dir, 'completed')).toMatchObject([
    { id: like(/^plan-renew-it-[0-9a-f]{12}$/), task: 'Plan: renew it' },
  ]);
});

test('a batch that is refused at planning is listed with its task, in its folder', async () => {
  const home = await project({ 'job.yaml': 'items: { command: exit 3 }\nprompt: Fix {{item}}.\nsandbox: false' });

  expect(await runtime.rig.longhaul(['batch', 'job.yaml'], { cwd: home.dir }).ended).toMatchObject({ code: 1 });
  expect(await listedIn(home.dir, 'failed')).toMatchObject([{ kind: 'batch', task: 'Fix {{item}}.' }]);
});

test('without a sandbox, a plan is refused before anything is spent', async () => {
  const home = await project();
  home.outer.write('bin/bwrap', '#!/bin/sh\necho No namespaces here. >&2; exit 1');
  fs.chmodSync(home.outer.path('bin/bwrap'), 0o755);
  runtime.rig.model.play(() => [fenced(GOOD)]);
  const env = { PATH: `${home.outer.path('bin')}:${process.env.PATH}` };

  const { code, stderr } = await runtime.rig.longhaul(['plan', 'renew it'], { cwd: home.dir, env }).ended;
  expect([code, runtime.rig.model.requests]).toEqual([1, []]);
  expect(stderr).toMatch(/only in the sandbox.*No namespaces here(?!.*--no-sandbox)/s);
});

test("the retry of a rehearsal does the rest, and --model takes the place of the job's models", async () => {
  const job = { items: ['a', 'b'], models: ['haiku', 'sonnet'], sandbox: false };
  const first = await start(job, running(), { flags: ['--rehearse', '1'] });
  await first.ended;

  expect(await follow(first, ['--retry', first.id, '--model', 'opus']).ended).toMatchObject({ code: 0 });
  expect(['a', 'b'].map((item) => first.asked(item).at(-1).body.model)).toEqual([like(/opus/), like(/haiku/)]);
});

test('a second rehearsal takes other items, and the real run still has the final check of a corrected job', async () => {
  const first = await start({ items: ['a', 'b'], sandbox: false }, running(), { flags: ['--rehearse', '1'] });
  const job = first.outer.path('job.json');
  expect((await first.ended).rehearsal).toMatchObject({
    of: 2,
    items: [{ item: 'b', diff: like(/\+b/) }],
    projection: { cost_usd: { likely: expect.closeTo(2 * (await first.ended).total_cost_usd) } },
  });
  expect((await follow(first, [job, '--rehearse', '1']).ended).rehearsal.items).toMatchObject([{ item: 'a' }]);

  first.outer.write(
    'job.json',
    JSON.stringify({ ...JSON.parse(first.outer.read('job.json')), finalCheck: 'test -f c.txt' }),
  );
  expect(await follow(first, [job]).ended).toMatchObject({
    code: 1,
    problem: like(/finalCheck/),
    counts: { merged: 2 },
  });
  expect([first.asked('a').length, first.asked('b').length]).toEqual([2, 2]);
});

test('a rehearsal that conflicts with later commits is refused, and deleting its branch starts over', async () => {
  const first = await start({ items: ['a'], sandbox: false }, running(), { flags: ['--rehearse', '1'] });
  const job = first.outer.path('job.json');
  await first.ended;
  first.sh('echo mine > a.txt && git add a.txt && git commit -qm mine');
  expect(await first.cli('batch', job)).toMatchObject({
    code: 1,
    stderr: like(/conflicts with later commits, in a\.txt/),
  });

  first.sh('git branch -D result');
  expect(await follow(first, [job]).ended).toMatchObject({ code: 0, stderr: like(/is gone, so this starts over/) });
  expect(first.sh('git show result:a.txt').trim()).toBe('a');
  expect(await first.cli('batch', job)).toMatchObject({ code: 1, stderr: like(/The branch result exists/) });
});

test("a dry run shows a survey's findings by item", async () => {
  const job = { prompt: '{{findings}}', items: { survey: 'grep -rn OLD src' } };
  const batch = await start(job, running(), { files: { 'src/a.js': 'OLD\nOLD\n' }, flags: ['--dry-run'] });

  expect(await batch.ended).toMatchObject({
    findings: 2,
    items: [{ item: 'src/a.js', findings: 2, prompt: 'src/a.js:1:1: OLD\nsrc/a.js:2:1: OLD' }],
  });
});

test('a dry run tries each of the repos, and one that is refused fails alone', async () => {
  const job = { items: { glob: '*.md' }, repos: ['$OUTER/absent.git', '$OUTER/repo'] };
  const batch = await start(job, running(), { flags: ['--dry-run'] });

  expect(await batch.ended).toMatchObject({
    code: 1,
    items: [{ item: 'a.md', repo: batch.dir }],
    repos: [{ problem: like(/absent\.git/) }, { repo: batch.dir }],
  });
});
