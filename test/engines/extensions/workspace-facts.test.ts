import fs from 'node:fs';
import { describeGit } from '../../../src/engines/extensions/workspace-facts';
import { COMMIT, workspace } from '../../platform/checkpoints/workspace';

test('when git status is too slow, the model is told so and still gets the last commits', async () => {
  const { dir, env, outside, sh } = workspace({ a: '' });
  sh(COMMIT);
  const git = sh('command -v git').trim();
  outside.write('bin/git', `#!/bin/sh\ncase " $* " in *" status "*) exec sleep 600;; esac\nexec ${git} "$@"\n`);
  fs.chmodSync(outside.path('bin/git'), 0o755);

  const facts = await describeGit(dir, { ...env, PATH: `${outside.path('bin')}:${env.PATH}` });

  expect(facts).toMatch(/Unknown, because `git status` is slow here\.\nLast commits:\n\w+ first/);
});
