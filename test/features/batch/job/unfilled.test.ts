import { jobSchema } from '../../../../src/core/job';
import { readJobFile } from '../../../../src/features/batch/job/job-file';
import { planItems } from '../../../../src/features/batch/job/plan';
import { scratch } from '../../../support/scratch';
import { itemsOf, plan, userError } from './planning';

test.each<[string, Record<string, unknown>]>([
  ['branch', { branch: 'fix-{{item}}' }],
  ['base', { base: '{{name}}' }],
  ['judge', { judge: 'Is {{ Item }} done?' }],
  ['appendSystemPrompt', { appendSystemPrompt: 'Ask {{owner}}', items: [{ item: 'a', owner: 'web' }] }],
  ['allowedTools', { allowedTools: ['Read', 'Edit({{item}}/**)'] }],
  ['disallowedTools', { disallowedTools: 'Edit({{item}}/test.js)' }],
  ['addDir', { addDir: '../{{item}}' }],
  ['model', { model: '{{model}}', items: [{ item: 'a', model: 'haiku' }] }],
  ['items.glob', { items: { glob: '{{item}}/*' } }],
  ['regenerate', { regenerate: { '{{item}}/yarn.lock': 'yarn' } }],
  ['regenerate', { regenerate: { '**/yarn.lock': 'cd {{item}} && yarn' } }],
  ['outputSchema', { outputSchema: { properties: { file: { const: '{{item}}' } } } }],
  ['stages.0.model', { stages: [{ prompt: 'Fix', model: '{{item}}' }] }],
])('a placeholder in %s is refused', async (field, job) => {
  await expect(plan(job)).rejects.toMatchObject(
    userError(new RegExp(`^${field}: {{\\w+}} would not be filled here. Placeholders can stand in prompts, setup`)),
  );
});

test('an items.command with a placeholder is refused before it runs', async () => {
  const ran: string[] = [];
  const runCommand = async (script: string) => String(ran.push(script));
  const job = jobSchema.parse({ prompt: 'Fix', items: { command: 'ls {{item}}' } });

  const planning = planItems(job, { cwd: '/', runCommand, signal: new AbortController().signal });

  await expect(planning).rejects.toMatchObject(userError('items.command: {{item}} would not be filled'));
  expect(ran).toEqual([]);
});

test('braces that name no field of the item, or are escaped, may stand anywhere', async () => {
  const job = {
    items: { command: "docker ps --format '{{.Names}}'" },
    appendSystemPrompt: 'Handlebars writes {{title}} and \\{{name}}.',
  };
  expect(await itemsOf(job, { output: 'web\n' })).toEqual(['web']);
  expect(await itemsOf({ items: ['{{name}}', 'b'], dependsOn: { b: '{{name}}' } })).toEqual(['{{name}}', 'b']);
});

test.each(['commitMessage', 'testReport', 'mayEditChecks'])('%s takes the known placeholders only', async (field) => {
  expect(await itemsOf({ verify: 'true', [field]: '{{item}}/{{name}}' })).toEqual(['a']);
  await expect(plan({ verify: 'true', [field]: '{{itme}}' })).rejects.toMatchObject(
    userError(`${field}: {{itme}} is not a known placeholder`),
  );
});

test('a job file keeps a base and a commit message as they are written', async () => {
  const disk = scratch({
    'job.yaml': 'prompt: Fix\nitems: [a]\nbase: 1.10\ncommitMessage: 007\nregenerate: { yarn.lock: true }\n',
    'cut.yaml': 'prompt: Fix\nitems: [a]\ncommitMessage: Fix {{item}}, closes #12\n',
  });
  expect(await readJobFile(disk.path('job.yaml'))).toMatchObject({
    base: '1.10',
    commitMessage: '007',
    regenerate: { 'yarn.lock': 'true' },
  });
  await expect(readJobFile(disk.path('cut.yaml'))).rejects.toMatchObject(
    userError('cut.yaml:3: YAML drops the rest of this commitMessage'),
  );
});
