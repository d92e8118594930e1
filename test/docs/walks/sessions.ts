// The README, and the pages on working with one session.
import fs from 'node:fs';
import path from 'node:path';
import { waiting } from '../../agent/pipeline/support';
import { bash, call, type Script, text } from '../../support/rig/script';
import type { Walks } from '../walk';

const question = (words: string) => ({ question: words, options: [{ label: 'A' }, { label: 'B' }] });

const model: Script = ({ round, shown }) => {
  if (shown.includes('Publish the release')) return [bash(`touch published-${round}`)];
  if (shown.includes('Port the parser')) return new Promise<never>(() => undefined);
  if (round === 0 && shown.includes('Ask me'))
    return [call('AskUserQuestion', { questions: [question('One?'), question('Two?')] })];
  return [text('Done.')];
};

export const SESSION_WALKS: Walks = {
  'README.md': {
    elsewhere: { 'npm run demo': 'test/cli/demo.slow.test.ts', 'longhaul plan': 'test/cli/plan.slow.test.ts' },
    async run({ cwd, next, git }) {
      const job = 'prompt: Fix the failing test\nitems: [one]\nverify: npm test\nallowedTools: [Bash]\nbranch: fixed\n';
      fs.writeFileSync(path.join(cwd, 'job.yaml'), job);
      git('add', '.');
      git('commit', '-m', 'Add a job');

      expect(await next()).toMatch(/^\+module.exports.*1 merged.*report\.html/ms);
      expect(git('status', '--short')).toBe('');
      expect(await next()).toContain('"reason":"completed"');
    },
  },

  'docs/approvals.md': {
    model,
    async run({ next, start }) {
      const session = await start('Publish the release');
      const [first] = await waiting(session);
      expect(await next({ id: session.id })).toContain('Approved');
      const [second] = await waiting(session, 1, [first]);
      expect(await next({ id: session.id, call: second.toolUseId })).toContain('Denied');

      const asking = await start('Ask me');
      await waiting(asking);
      await next({ id: asking.id });
      expect(await asking.result()).toMatchObject({ reason: 'completed' });
    },
  },

  'docs/steering.md': {
    model,
    async run({ next, start }) {
      expect(await next()).toContain('"refusedSignals":null');
      const closed = await start('Say hello');
      await closed.result();
      await next({ id: closed.id });
    },
  },

  'docs/context.md': {
    model,
    async run({ next, start }) {
      const { id, workflow } = await start('Port the parser');
      await next({ id });
      expect(await workflow.query('status')).toMatchObject({ refusedSignals: [] });
    },
  },
};
