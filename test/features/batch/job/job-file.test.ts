import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { messageOf } from '../../../../src/core/errors';
import { batchInputSchema, jobSchema, stagesOf } from '../../../../src/core/job';
import { readJobFile } from '../../../../src/features/batch/job/job-file';
import { scratch } from '../../../support/scratch';
import { userError } from './planning';

const read = (text: string) => readJobFile(scratch({ 'job.yaml': text }).path('job.yaml'));

test('YAML and JSON give the same job, with its defaults', async () => {
  const job = { prompt: 'Fix {{item}}', items: { glob: 'x/*' }, protect: ['a'], isolation: 'worktree', concurrency: 8 };
  expect(await read('\uFEFFprompt: Fix {{item}} # why\r\nitems: { glob: "x/*" }\r\nprotect: a\r\n')).toEqual(job);
  expect(await read(JSON.stringify(job, null, '\t'))).toEqual(job);
});

test('a job that has been read is valid input for a batch', async () => {
  const input = { ...(await read('codemod: fix\nitems: [a, b]\ndependsOn: { a: b }\nallowedTools: Bash')), cwd: '/x' };
  expect(batchInputSchema.parse(input)).toEqual(input);
  expect(batchInputSchema.safeParse({ ...input, cwd: 'x' }).success).toBe(false);
});

test('what looks like a number or a truth value stays as written', async () => {
  const job = await read(
    'prompt: p\nitems: [007, 1.10, null, { item: 1e3, v: 0x10 }]\ndependsOn: { 007: [1.10], 1.10: }\nverify: true\ncanary: 2',
  );
  expect(job).toMatchObject({
    items: ['007', '1.10', 'null', { item: '1e3', v: '0x10' }],
    dependsOn: { '007': ['1.10'], '1.10': [] },
    verify: 'true',
    canary: 2,
  });
});

test('an item file is looked for beside the job, and then in the current folder, unless it is in a repo', async () => {
  const folder = scratch({ 'job.yaml': 'prompt: p\nitems: { file: list.txt }' });
  expect((await readJobFile(folder.path('job.yaml'))).items).toEqual({ file: path.resolve('list.txt') });
  folder.write('list.txt', 'a');
  expect((await readJobFile(folder.path('job.yaml'))).items).toEqual({ file: folder.path('list.txt') });
  folder.write('job.yaml', 'prompt: p\nitems: { file: list.txt }\nrepo: /app');
  expect((await readJobFile(folder.path('job.yaml'))).items).toEqual({ file: 'list.txt' });
});

test.each([
  ['prompt: {{item}} needs work', /job\.yaml:2: .*starts with \{\{.*in quotes/],
  ['prompt: {{item}}', /:2: .*in quotes/],
  ['prompt: p\nverify: {{item}}/run', /:3: .*in quotes/],
  ['prompt: p\nprotect: [src/{{item}}]', /:3: .*in quotes/],
  ['prompt: p\nprotect: **/test.js', /:3: .*in quotes/],
  ['prompt: p\nverify: ! grep var x', /:3: .*in quotes/],
  ['prompt: p\noutputSchema: { [a]: b }', /:3: .*a list or a map as a key/],
  ['prompt: Goal: fix it', /:2: .*in quotes/],
  ['prompt: Fix bug #12 in {{item}}', /:2: .*as a comment/],
  ['prompt: p\nprompt: q', ':3: Map keys must be unique'],
  ['prompt: p\nverfy: x', ':3: verfy: is not a known key'],
  ['prompt: p\njsonSchema: x', ':3: jsonSchema: is not a known key'],
  ['prompt: p\nconcurrency: 201', ':3: concurrency:'],
  ['prompt: p\nbranch: b\nisolation: none', ':3: branch: needs isolation: worktree'],
  ['verify: x', 'prompt: is missing'],
  ['prompt: p\nstages: [{ prompt: q }]', ':2: prompt: cannot stand beside stages'],
  ['stages:\n  - prompt: p\n    modle: m', ':4: stages.0.modle: is not a known key'],
  ['stages: [{ prompt: p, gather: true }]', 'needs a stage before it'],
  ['stages: [{ prompt: p, gather: true }, { prompt: q }]', 'only for the last stage'],
  ['stages: [{ prompt: p }]\noutputSchema: {}', 'a stage takes its own'],
])('%j is refused with its line', async (text, message) => {
  await expect(read(`items: [a]\n${text}`)).rejects.toMatchObject(userError(message));
});

test.each([
  ['check: x', 'check: is not a known key. Did you mean verify?'],
  ['test_command: x', 'test_command: is not a known key. Did you mean verify?'],
  ['task: x', 'task: is not a known key. Did you mean prompt?'],
  ['budget: 5', 'budget: is not a known key. Did you mean maxBudgetUsd?'],
  ['max-turns: 5', 'max-turns: is not a known key. Did you mean maxTurns?'],
  ['concurency: 5', 'concurency: is not a known key. Did you mean concurrency?'],
  ['splitBy: item', 'splitBy: is not a known key. Did you mean splitBy, under deliver?'],
  ['groupBy: rule', 'groupBy: is not a known key. Did you mean groupBy, under items?'],
  ['deliver: { groupBy: item }', 'deliver.groupBy: is not a known key. Did you mean splitBy?'],
  ['stages: [{ prompt: p, modle: m }]', 'stages.0.modle: is not a known key. Did you mean model?'],
  [
    'stages: [{ prompt: p, check: x }]',
    'stages.0.check: is not a known key. Did you mean verify, at the top of the job?',
  ],
  ['name: x', 'name: is not a known key'],
  ['version: 1', 'version: is not a known key'],
  ['constructor: 1', 'constructor: is not a known key'],
  ['"": 1', ': is not a known key'],
])('%j is refused with the key that was meant, if that is clear', async (text, message) => {
  const refusal = await read(`items: [a]\ncodemod: x\n${text}`).then(() => 'accepted', messageOf);
  expect(refusal.replace(/^.*job\.yaml:3: /, '')).toBe(message);
});

test.each([
  ['', 'A job is a map'],
  ['prompt: p', 'items: is missing'],
  ['```yaml\nprompt: p\nitems: [a]\n```', ':1: This line is a Markdown fence'],
  ['// Why.\n{\n  "prompt": "p",\n  "items": ["a"]\n}', ':1: A comment starts with #'],
  ['prompt:\u00A0p\nitems: [a]', ':1: This line has a no-break space'],
  ['prompt: p\nitems: { glb: x }', ':2: items'],
  ['prompt: p\nitems: { glob: x, file: y }', ':2: items'],
])('%j is no job', async (text, message) => {
  await expect(read(text)).rejects.toMatchObject(userError(message));
});

test('a branch name is valid if git says so', () => {
  for (const branch of 'a|a/b|é|a.b|a@b|a b|-a|a..b|a/|/a|a//b|.a|a/.b|a.|a.lock|a.lock/b|a@{b|a~|a:b|a\\b|HEAD'.split(
    '|',
  )) {
    const isValid = spawnSync('git', ['check-ref-format', '--branch', branch]).status === 0;
    expect([branch, jobSchema.safeParse({ prompt: 'p', items: [], branch }).success]).toEqual([branch, isValid]);
  }
});

test('a prompt is one stage, a lone codemod is none, and a gathering stage stands apart', () => {
  const gather = { prompt: 'q', gather: true } as const;
  expect(stagesOf({ prompt: 'p', outputSchema: {} })).toEqual({ each: [{ prompt: 'p', outputSchema: {} }] });
  expect(stagesOf({})).toEqual({ each: [] });
  expect(stagesOf({ stages: [{ prompt: 'p' }, gather] })).toEqual({ each: [{ prompt: 'p' }], gather });
});
