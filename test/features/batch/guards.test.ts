import fs from 'node:fs';
import { protectedBy } from '../../../src/engines/checks/protect-patterns';
import { Repository } from '../../../src/platform/checkouts/repository';
import { project } from '../../support/project';
import { scratch } from '../../support/scratch';

test.each([
  [['test'], ['test/a.js', 'lib/test/b.js']],
  [['/test'], ['test/a.js']],
  [['lib/'], ['lib/test/b.js', 'lib/c.snap']],
  [['*.snap'], ['lib/c.snap']],
  [['lib', '!*.snap'], ['lib/test/b.js']],
  [['!lib'], ['test/a.js', 'app/[id]/d.js']],
  [['app/[id]'], ['app/[id]/d.js']],
  [[], []],
])('protect %j covers %j, whether or not they still exist', (patterns, covered) => {
  const { dir, path } = scratch();
  const isProtected = protectedBy(dir, patterns);

  expect(
    ['test/a.js', 'lib/test/b.js', 'lib/c.snap', 'app/[id]/d.js'].filter((file) => isProtected(path(file))),
  ).toEqual(covered);
});

test('a git that is too old to merge without a checkout is named as the cause', async () => {
  const { dir, env, outer, sh } = await project();
  const script = `case "$*" in *' version') echo git version 2.9.5;; *) exec ${sh('command -v git')} "$@";; esac`;
  outer.write('bin/git', `#!/bin/sh\n${script}\n`);
  fs.chmodSync(outer.path('bin/git'), 0o755);

  const opening = Repository.at(
    dir,
    { home: outer.path('longhaul'), env: { ...env, PATH: outer.path('bin') } },
    'test',
  );

  await expect(opening).rejects.toThrow('Worktrees need git 2.38 or later, and the one on the PATH is 2.9.');
});
