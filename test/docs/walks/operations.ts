// The pages on Temporal, hosts, providers, the library and upkeep.
import fs from 'node:fs';
import path from 'node:path';
import { waiting } from '../../agent/pipeline/support';
import { bash, type Script } from '../../support/rig/script';
import { until } from '../../support/scratch';
import { fixesTheTest, type Walks } from '../walk';

const publishes: Script = (asked) =>
  asked.shown.includes('Publish the release') ? [bash(`touch published-${asked.round}`)] : fixesTheTest(asked);

export const OPERATION_WALKS: Walks = {
  'docs/guides/temporal.md': {
    model: publishes,
    async run({ rig, cwd, next }) {
      const { temporal, model: api } = rig;
      const workflow = temporal.workflow.getHandle('release');
      expect(await next()).toMatch(/^Running execution:\n {2}WorkflowId {2}release\n/);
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
  },

  'docs/guides/several-hosts.md': { elsewhere: { 'longhaul worker': 'test/worker/hosts/cluster.slow.test.ts' } },

  'docs/guides/models.md': {
    async run({ rig, next }) {
      expect(await next()).toBe('Done.\n');
      expect(rig.model.requests.at(-1).body.model).toMatch(/^claude-sonnet-/);
    },
  },

  'docs/guides/library.md': { elsewhere: { 'npm install git+': 'test/install.check.ts' } },

  'docs/topics/services.md': {
    elsewhere: { 'longhaul up': 'test/cli/services/services.slow.test.ts' },
    async run({ next }) {
      expect(await next()).toMatch(/^ok +worker /m);
      expect(await next()).toMatch(/^(Nothing to remove|Would free .*)\.$/m);
    },
  },
};
