// The pages on batches, campaigns and pull requests.
import { parse } from 'yaml';
import { parseJob } from '../../../src/features/batch/job/job-file';
import { call, type Script, text } from '../../support/rig/script';
import { blocksOf, textOf } from '../pages';
import type { OpenPage, Walks } from '../walk';

const MIGRATE = 'docs/guides/migrate.md';
const PULL_REQUESTS = 'docs/guides/pull-requests.md';

/** Does by hand what the codemod of docs/examples/no-var gets wrong. */
const mendsPackage: Script = ({ round, shown }) => {
  const file_path = `${/packages\/\w+/.exec(shown)?.[0]}/index.js`;
  const fix = { file_path, old_string: 'const sum', new_string: 'let sum' };
  return [[call('Read', { file_path }), call('Edit', fix)][round] ?? text('Done.')];
};

/** Costs and times differ from run to run. */
const withoutFigures = (output: string) => output.replace(/\$[\d.]+|\b\d+[smh]\b/g, 'N');

/** Runs the next block in `folder`, and expects it to print what the page shows. */
async function expectShown({ unrun, next }: OpenPage, folder: string, shown: string, variables = {}) {
  unrun[0] = `exec 2>&1; cd ${folder}\n${unrun[0]}`;
  expect(withoutFigures(await next(variables))).toContain(withoutFigures(shown));
}

export const BATCH_WALKS: Walks = {
  [MIGRATE]: {
    model: mendsPackage,
    elsewhere: { 'longhaul plan': 'test/cli/plan.slow.test.ts', '--retry ID': 'test/cli/batch.slow.test.ts' },
    async run(page) {
      const [excerpt, campaign] = blocksOf(MIGRATE, 'yaml');
      expect(parse(textOf('docs/examples/no-var/job.yaml'))).toMatchObject(parse(excerpt));
      expect(parseJob(campaign, 'job.yaml').items).toHaveProperty('survey');

      const [dryRun, rehearsal, run] = blocksOf(MIGRATE, 'text');
      await expectShown(page, '.', dryRun);
      await expectShown(page, '/tmp/no-var', rehearsal);
      await expectShown(page, '/tmp/no-var', run);
      await expectShown(page, '/tmp/no-var', '3 files changed');
    },
  },

  [PULL_REQUESTS]: {
    async run(page) {
      const { rig, cwd, git } = page;
      expect(parseJob(blocksOf(PULL_REQUESTS, 'yaml').join(''), 'job.yaml').repos).toHaveLength(2);

      // A dry run asks no forge, so any server of the rig's can stand for one.
      const server = new URL(rig.env.ANTHROPIC_BASE_URL).origin;
      git('remote', 'add', 'origin', `${server}/acme/shop.git`);
      const batch = await rig.client.batch(
        {
          cwd,
          items: ['packages/slug', 'packages/cart', 'packages/greet'],
          codemod: 'mkdir -p {{item}} && touch {{item}}/index.js',
          commitMessage: 'In {{item}}, no declaration may use var',
          concurrency: 1,
        },
        'delivered',
      );
      await batch.result();

      page.unrun[0] = page.unrun[0].replace('vars', batch.id);
      await expectShown(page, '.', blocksOf(PULL_REQUESTS, 'text')[0], { GITHUB_SERVER_URL: server });
    },
  },
};
