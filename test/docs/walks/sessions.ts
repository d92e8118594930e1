// The README, and the pages on working with one session.
import { waiting } from '../../agent/pipeline/support';
import { blocksOf } from '../pages';
import { fixesTheTest, type Walks } from '../walk';

const OVERNIGHT = 'docs/guides/overnight.md';

export const SESSION_WALKS: Walks = {
  'README.md': {
    elsewhere: { 'npm run demo': 'test/cli/demo.slow.test.ts', 'longhaul plan': 'test/docs/readme.slow.test.ts' },
  },

  [OVERNIGHT]: {
    model: (asked) => fixesTheTest({ ...asked, shown: 'Fix the failing test' }),
    async run({ rig, next, git }) {
      const workflow = rig.temporal.workflow.getHandle('night');
      expect(await next()).toBe(blocksOf(OVERNIGHT, 'text')[0]);
      await waiting({ workflow });
      await next();
      expect(await next()).toContain('Approved');
      expect(await workflow.result()).toMatchObject({ reason: 'completed' });
      expect(rig.model.requests.at(-1).shown).toContain('Keep the old error messages.');

      await next();
      expect(rig.model.requests.at(-1).shown).toContain('Now update the docs');
      expect(await next()).toMatch(/^\+module.exports.*numbers.length;$/m);
      expect(git('diff')).toBe('');
    },
  },

  'docs/guides/terminal.md': {
    async run({ rig, next }) {
      await next();
      expect(rig.model.requests.at(-1).shown).toMatch(/numbers\.reduce.*Is it tested\?/);
      expect(await next()).toContain('completed');
      const lines = (await next()).trim().split('\n');
      expect(lines.map((line) => JSON.parse(line).type)).toEqual(['result', 'system', 'assistant', 'result']);
    },
  },
};
