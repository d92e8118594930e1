// The pages on batches, campaigns and pull requests.
import { call, type Script, text } from '../../support/rig/script';
import { fixesTheTest, type Walks } from '../walk';

/** Does by hand what the codemod of docs/examples/no-var gets wrong. */
const mendsPackage: Script = (asked) => {
  const item = /packages\/\w+/.exec(asked.shown)?.[0];
  if (!item) return fixesTheTest(asked);
  const fix = { file_path: `${item}/index.js`, old_string: 'const sum', new_string: 'let sum' };
  return [[call('Read', { file_path: fix.file_path }), call('Edit', fix)][asked.round] ?? text('Done.')];
};

export const BATCH_WALKS: Walks = {
  'docs/batches.md': { model: mendsPackage },
  'docs/planning.md': { elsewhere: { 'longhaul plan': 'test/cli/plan.slow.test.ts' } },
};
