import fs from 'node:fs';
import path from 'node:path';
import { project } from './project';

const FILES = { 'a.txt': 'a\n', 'lib/b.txt': 'b\n', '.gitignore': '*.log\n' };
const DIVERGE =
  'git switch -qc one; echo 1 > a.txt; git commit -qam 1; git switch -qc two HEAD~; echo 2 > a.txt; git commit -qam 2';

test('32 worktrees open at once from a remote-tracking branch, twice over, and leave no branch or setting', async () => {
  const { sh, at, outer } = await project();
  sh('git clone -q --bare . ../origin.git; git clone -q ../origin.git ../clone');
  const clone = outer.path('clone');
  const state = () => sh('git for-each-ref; cat .git/config; git status --porcelain', clone);
  const before = state();
  const repository = await at(clone);
  const worktrees = Array.from({ length: 32 }, (_, n) => repository.worktree(`item ${n}`));

  await Promise.all([...worktrees, ...worktrees].map((worktree) => worktree.open('origin/main')));

  expect(sh('git worktree list --porcelain | grep -c ^detached', clone)).toBe('32');
  for (const { cwd } of worktrees) expect(sh('git status --porcelain; cat a.txt', cwd)).toBe('a');
  await Promise.all(worktrees.map((worktree) => worktree.remove()));
  expect(sh('git worktree list | wc -l', clone).trim()).toBe('1');
  expect(state()).toBe(before);
});

test('any text names a worktree of its own under the home', async () => {
  const { repository, outer, opened } = await project();
  const names = ['', '..', '../../x', 'a/b', 'a b', 'A b', '--force', '$(touch m)\n\0', '日本'.repeat(500)];
  const folders = names.map((name) => repository.worktree(name).cwd);

  expect(new Set(folders.map((folder) => folder.toLowerCase())).size).toBe(names.length);
  for (const name of names) {
    const { cwd } = await opened(name);
    expect(path.resolve(fs.realpathSync(cwd), '../..')).toBe(outer.path('longhaul/worktrees'));
  }
});

test('opening again leaves a finished worktree as it is, and remakes a half-made one', async () => {
  const { sh, opened } = await project(FILES);
  const { cwd } = await opened();
  sh('echo mine > a.txt', cwd);
  await opened();
  expect(sh('cat a.txt', cwd)).toBe('mine');

  sh('rm -r ../start lib; : > "$(git rev-parse --git-dir)/commondir"', cwd);
  await opened('beside the damaged one');
  await opened();
  expect(sh('git status --porcelain; cat a.txt lib/b.txt', cwd)).toBe('a\nb');
});

test.each([
  ['committed', 'echo x > a.txt; git commit -qam x; echo y > new', ['a.txt', 'new']],
  ['switched to an orphan branch', 'git checkout -q --orphan other; echo x > new', ['new']],
  ['left a merge half done', `${DIVERGE}; git merge one || true`, ['a.txt']],
  ['left a rebase half done', `${DIVERGE}; git rebase one || true`, ['a.txt']],
  ['left an index.lock', 'echo x > a.txt; touch "$(git rev-parse --git-dir)/index.lock"', ['a.txt']],
  ['hid a change from its index', 'git update-index --assume-unchanged a.txt; echo x > a.txt', ['a.txt']],
  [
    'nested repositories',
    'git init -q n; git init -q n/m; touch n/f n/m/g n/x.log; cd n; git add f; git commit -qm f',
    ['n/f', 'n/m/g'],
  ],
  [
    'put a repository in place of a file',
    'rm a.txt; git init -q a.txt; cd a.txt; touch f; git add f; git commit -qm f',
    ['a.txt', 'a.txt/f'],
  ],
  ['put a link in place of a folder', 'mv lib real; ln -s real lib', ['lib', 'lib/b.txt', 'real/b.txt']],
  ['put a pipe in place of a file', 'rm a.txt; mkfifo a.txt', ['a.txt']],
  ['took away rights', 'mkdir d; echo x > d/f; chmod 0 d/f; chmod 500 d', ['d/f']],
  ['deleted .git', 'rm .git; echo x > a.txt', ['a.txt']],
  ['replaced .git', 'rm .git; git init -q; echo x > a.txt', ['a.txt']],
  ['deleted its registration', 'rm -r "$(git rev-parse --git-dir)"; echo x > a.txt', ['a.txt']],
  ['committed and deleted the folder', 'echo x > a.txt; git commit -qam x; rm -rf "$PWD"', ['a.txt']],
  ['put a link to the checkout in place of the folder', 'rm -rf "$PWD"; ln -s "$HOME/repo" "$PWD"', []],
  ['only made ignored files', 'echo x > x.log; git add -f x.log', []],
  ['hid files behind a new .gitignore', 'echo hidden > lib/.gitignore; touch lib/hidden', ['lib/.gitignore']],
])('the work of an agent that %s is captured, and a reset clears it', async (_, script, paths) => {
  const { sh, head, repository, opened } = await project(FILES);
  const worktree = await opened();
  sh('echo draft > draft');
  sh(script, worktree.cwd);

  expect(await repository.changedPaths({ base: head, commit: await worktree.snapshot() })).toEqual(paths);

  await worktree.reset(head);
  expect(await worktree.snapshot()).toBe(head);
  expect(sh('git status', worktree.cwd)).toBe('Not currently on any branch.\nnothing to commit, working tree clean');
  await worktree.remove();
  expect(sh('git status --porcelain --branch; ls ../longhaul/worktrees')).toBe('## main\n?? draft');
});

test('a snapshot of the same files is the same commit later on, and is what remains of a deleted folder', async () => {
  const { sh, opened } = await project();
  const worktree = await opened();
  sh('echo b > a.txt', worktree.cwd);
  const first = await worktree.snapshot();
  sh('sleep 1');
  expect(await worktree.snapshot()).toBe(first);

  fs.rmSync(worktree.cwd, { recursive: true });
  expect(await worktree.snapshot()).toBe(first);
  await opened();
  expect(sh('cat a.txt', worktree.cwd)).toBe('b');
});

test("the user's own ignore rules hold, tracked files are exempt, and a reset spares what is ignored", async () => {
  const { sh, at, head } = await project({ ...FILES, 'kept.log': 'k\n' });
  sh(`echo one > .git/info/exclude; echo two > ~/ignore; git config --global core.excludesFile '~/ignore'`);
  const repository = await at();
  const worktree = repository.worktree('item');
  await worktree.open(head);
  sh('touch one two three x.log; echo more >> kept.log', worktree.cwd);

  expect(await repository.changedPaths({ base: head, commit: await worktree.snapshot() })).toEqual([
    'kept.log',
    'three',
  ]);
  await worktree.reset(head);
  expect(sh('echo *', worktree.cwd)).toBe('a.txt kept.log lib one two x.log');
});

test('no hook, filter, driver, monitor or signer that is set from a worktree is run', async () => {
  const { sh, at, head, opened, outer, workOf } = await project({
    ...FILES,
    '.gitattributes': '* filter=f diff=f merge=f\n',
  });
  const other = await workOf('echo other > a.txt');
  const { cwd } = await opened();
  outer.write('program', '#!/bin/sh\ntouch "$0.ran"\n');
  sh(
    `chmod +x ~/program; echo x > a.txt; echo a.txt > ~/hide; echo y > new; echo new >> ~/hide; touch ~/repo/a.txt
    for hook in post-checkout reference-transaction post-index-change; do cp ~/program ~/repo/.git/hooks/$hook; done
    for key in core.fsmonitor filter.f.clean filter.f.smudge diff.f.textconv diff.external merge.f.driver gpg.program
    do git config $key ~/program; done
    git config commit.gpgSign true; git config filter.f.required true; git config core.excludesFile ~/hide`,
    cwd,
  );

  const repository = await at();
  const worktree = repository.worktree('item');
  const work = { base: head, commit: await worktree.snapshot() };
  expect(await repository.changedPaths(work)).toEqual(['a.txt', 'new']);
  expect(await repository.diff(work, 1000)).toContain('+x');
  expect(await repository.land(work, other.commit, 'x')).toEqual({ conflicts: ['a.txt'] });
  expect(await repository.isDirty()).toBe(false);
  await repository.createBranch('result', work.commit);
  await repository.keep('item', work.commit);
  await worktree.reset(other.commit);
  await worktree.overlay(work);

  expect(sh('find ~ -name "*.ran"')).toBe('');
});

test('an overlay leaves markers where it conflicts, and a second call adds none', async () => {
  const { sh, opened, workOf } = await project(FILES);
  const [theirs, mine] = [
    await workOf('echo theirs > a.txt'),
    await workOf('echo mine > a.txt; rm -r lib; echo n > new'),
  ];
  const worktree = await opened();
  await worktree.reset(theirs.commit);
  sh('touch from-setup', worktree.cwd);

  expect(await worktree.overlay(mine)).toEqual(['a.txt']);
  sh('rm ../records/*-done.json', worktree.cwd);
  expect(await worktree.overlay(mine)).toEqual(['a.txt']);
  expect(sh('echo *; cat a.txt', worktree.cwd)).toMatch(
    /^a.txt from-setup new\n<{7} \w+\ntheirs\n={7}\nmine\n>{7} \w+$/,
  );
  expect(await worktree.hasConflictMarkers(['gone', 'a.txt'])).toBe(true);

  sh('printf "Title\n=======\n" > a.txt', worktree.cwd);
  await worktree.overlay(mine);
  expect(await worktree.hasConflictMarkers(['gone', 'a.txt'])).toBe(false);
});

test('a file that a conflict moved aside counts as a marker', async () => {
  const { repository, opened, workOf } = await project();
  const [folder, file] = [await workOf('mkdir x; touch x/f'), await workOf('echo x > x')];
  const worktree = await opened();
  await worktree.reset(folder.commit);

  expect(await worktree.hasConflictMarkers(await worktree.overlay(file))).toBe(true);
  expect(await repository.land(file, folder.commit, 'x')).toEqual({ conflicts: ['x'] });
});

test('a submodule is no change, whether or not it is set up, and outlasts a reset', async () => {
  const { sh, repository } = await project();
  const submodule = 'git -c protocol.file.allow=always submodule -q';
  sh(`git clone -q . ../sub; ${submodule} add ~/sub sub; git commit -qm Sub`);
  const head = await repository.head();
  const worktree = repository.worktree('item');
  await worktree.open(head);
  expect(await worktree.snapshot()).toBe(head);

  sh(`${submodule} update --init`, worktree.cwd);
  expect(await worktree.snapshot()).toBe(head);
  await worktree.reset(head);
  expect(sh('git status --porcelain; git -C sub log --format=%s', worktree.cwd)).toBe('First');
});

test("removing a worktree spares the registration of the user's, even one whose folder is away", async () => {
  const { sh, opened } = await project();
  sh('git worktree add -q --detach ../theirs; mv ../theirs ../unplugged');
  const worktree = await opened();
  await worktree.remove();
  await worktree.remove();
  expect(sh('ls .git/worktrees')).toBe('theirs');
});

test('a sparse checkout gets a full worktree, and a partial clone that lacks files is told how to get them', async () => {
  const { sh, at, head, outer, opened } = await project(FILES);
  sh('git sparse-checkout set none; git config uploadpack.allowFilter true');
  expect(sh('git status --porcelain; cat lib/b.txt', (await opened()).cwd)).toBe('b');

  sh('git clone -q --sparse --filter=blob:none "file://$PWD" ../partial');
  const opening = (await at(outer.path('partial'))).worktree('item').open(head);
  await expect(opening).rejects.toMatchObject({ name: 'UserError', message: expect.stringContaining('partial clone') });
});
