import fs from 'node:fs';
import path from 'node:path';
import Ajv from 'ajv';
import { parse } from 'yaml';
import { referencePages, SCHEMA_FILE } from '../scripts/reference';
import { flagDescription } from '../scripts/reference/commands';
import { bullets } from '../scripts/reference/markdown';
import { jobFileSchema } from '../scripts/reference/schemas';
import { VARIABLES } from '../scripts/reference/variables';
import { defaultSettings } from '../src/agent/settings/settings';
import { builtInTools } from '../src/agent/tools/tool-registry';
import { DEFAULT_VERIFY_ATTEMPTS } from '../src/core/finishing';
import { batchInputSchema } from '../src/core/job';
import { schemaModeline } from '../src/features/batch/drafting/draft';
import { parseJob } from '../src/features/batch/job/job-file';
import { blocksOf, ROOT, textOf, USERS_PAGES } from './docs/pages';
import { scratch } from './support/scratch';

const filesIn = (folder: string) =>
  fs.readdirSync(path.join(ROOT, folder), { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`);

describe('`npm run reference` has been run since the last change to', () => {
  test.each(Object.entries(referencePages(ROOT)))('%s', (page, text) => {
    expect(textOf(page)).toBe(text);
  });

  test(`the file ${SCHEMA_FILE}`, () => {
    expect(JSON.parse(textOf(SCHEMA_FILE))).toEqual(jobFileSchema());
  });
});

describe('the reference', () => {
  test('is not written while something has no description', () => {
    expect(() => bullets([{ term: 'retries', text: undefined }])).toThrow('retries has no description');
  });

  test('gives the defaults that the flags really have', () => {
    expect(flagDescription('maxBudgetUsd')).toContain(`(default: ${defaultSettings().maxBudgetUsd})`);
    expect(flagDescription('verifyAttempts')).toContain(`(default: ${DEFAULT_VERIFY_ATTEMPTS})`);
  });

  test('names every built-in tool', async () => {
    const page = textOf('docs/reference/tools.md');

    expect((await builtInTools()).map(({ name }) => name).filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
  });

  test('lists the variables that the source reads, and no others', () => {
    const source = ['src', 'worker', 'activities']
      .flatMap(filesIn)
      .filter((file) => file.endsWith('.ts'))
      .map(textOf)
      .join('\n');
    const listed = Object.values(VARIABLES).flatMap((group) => Object.keys(group).join(' ').split(' '));
    const read = source.matchAll(/(?:\benv\.|\(env, ')((?:LONGHAUL|TEMPORAL|ANTHROPIC|OPENAI|OTEL|CLAUDE_CODE)_\w+)/g);
    const isPutTogether = (name: string) => /^OTEL_(EXPORTER|\{)|^LONGHAUL_ITEM_/.test(name);

    // It is read only to be refused.
    expect([...read].map(([, name]) => name).filter((name) => !listed.includes(name))).toEqual([
      'TEMPORAL_TLS_DISABLE_HOST_VERIFICATION',
    ]);
    expect(listed.filter((name) => !isPutTogether(name) && !source.includes(name.replace('*', '')))).toEqual([]);
  });
});

describe('the JSON Schema for job files', () => {
  const fits = new Ajv({ allowUnionTypes: true, strictTypes: false }).compile(JSON.parse(textOf(SCHEMA_FILE)));
  const START = 'prompt: p\nitems: [a]\n';

  function verdicts(text: string) {
    const editor = fits(parse(text, { merge: true }));
    try {
      parseJob(text, 'job.yaml');
      return { editor, longhaul: true };
    } catch {
      return { editor, longhaul: false };
    }
  }

  test('accepts every job in the manual and its examples', () => {
    const examples = filesIn('docs/examples')
      .filter((file) => file.endsWith('job.yaml'))
      .map(textOf);
    const blocks = USERS_PAGES.flatMap((page) => blocksOf(page, 'yaml'));
    const jobs = [...examples, ...blocks].filter(
      (text) => /^items:/m.test(text) && /^(prompt|stages|codemod):/m.test(text),
    );

    expect(jobs.length).toBeGreaterThan(1);
    expect(jobs.filter((text) => Object.values(verdicts(text)).includes(false))).toEqual([]);
  });

  test.each([
    '{ "$schema": "./job.schema.json", "prompt": "p", "items": ["a"] }',
    'codemod: true\nitems: [007, 1.10, true, { item: b, owner: null, dependsOn: [007] }]',
    'prompt: p\nitems: { command: true }',
    'prompt: p\nitems: { survey: tsc, groupBy: rule, report: out.sarif }\nrounds: 3\nallowSilencing: [settings]',
    'items: { file: 2027 }\nstages: [&a { prompt: p, outputSchema: { type: object } }, { <<: *a, gather: true }]',
    `${START}dependsOn:\n  a:\n  b: a\n  7: [a, 8]`,
    `${START}branch: 42\nbase: 1.10\nverify: true\nmodels: [4, opus]\nregenerate: { lock: true }`,
    `${START}protect: '*.md'\nallowedTools: Bash,Edit\npassEnv: AWS_*\nmaxBudgetUsd: none\npermissionMode: manual`,
    `${START}repos: [git@example.com:a/b.git, /srv/c]\ndeliver: { labels: chore, follow: 7d, maxFixes: 0 }`,
  ])('accepts, as Longhaul does, %j', (text) => {
    expect(verdicts(text)).toEqual({ editor: true, longhaul: true });
  });

  test.each([
    'prompt: p',
    `${START}verfy: npm test`,
    'prompt: p\nitems: { globs: a }',
    'prompt: p\nitems: { glob: a, file: b }',
    'prompt: p\nitems: { survey: tsc, groupBy: files }',
    'items: [a]\nstages: [{ promt: p }]',
    `${START}deliver: { splitby: item }`,
    `${START}isolation: worktrees`,
    `${START}concurrency: 201`,
    `${START}maxBudgetUsd: unlimited`,
    `${START}verify:`,
    `${START}repo: example.com`,
  ])('refuses, as Longhaul does, %j', (text) => {
    expect(verdicts(text)).toEqual({ editor: false, longhaul: false });
  });

  test('describes every field', () => {
    const fields = Object.entries<{ description?: string }>(JSON.parse(textOf(SCHEMA_FILE)).properties);

    expect(fields.filter(([, { description }]) => !description)).toEqual([]);
  });

  test("may be named in a workflow's input too", () => {
    expect(
      batchInputSchema.safeParse({ $schema: 'job.schema.json', cwd: '/', prompt: 'p', items: ['a'] }).error,
    ).toBeUndefined();
  });

  test('is named for a planned job by a path within the repository, which leads to a copy', async () => {
    const repo = scratch({ '.git/HEAD': '', 'jobs/README': '' });

    const modeline = await schemaModeline(repo.path('jobs/job.yaml'), repo.path('.git'));

    expect(modeline).toBe('# yaml-language-server: $schema=../.git/longhaul-job.schema.json\n');
    expect(fs.readFileSync(repo.path('.git/longhaul-job.schema.json'), 'utf8')).toBe(textOf(SCHEMA_FILE));
  });

  test('is not named by a path that would break out of the comment', async () => {
    const place = scratch({ 'a\nsandbox: false/.git/HEAD': '' });

    expect(await schemaModeline(place.path('job.yaml'), place.path('a\nsandbox: false/.git'))).toBe('');
  });
});
