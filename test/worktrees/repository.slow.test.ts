import { Repository } from '../../src/platform/git/repository';
import { project } from './project';

const refusal = (text: string) => ({ name: 'UserError', message: expect.stringContaining(text) });
const commitOf = (landing: object) => (landing as { commit: string }).commit;

test('a folder that is missing, outside a repository or without a commit is refused, and so is a missing git', async () => {
  const { sh, at, dir, outer } = await project();
  sh('git init -q ../unborn; mkdir ../plain');

  await expect(at(outer.path('missing'))).rejects.toMatchObject(refusal('no folder'));
  await expect(at(outer.path('plain'))).rejects.toMatchObject(refusal('not in a git checkout'));
  await expect(at(outer.path('unborn'))).rejects.toMatchObject(refusal('no commit'));
  await expect(Repository.at(dir, { home: outer.dir, env: { PATH: dir } })).rejects.toMatchObject(refusal('need git'));
});

test('from a subfolder, the worktree has the same subfolder and paths are relative to it', async () => {
  const { sh, at, head, outer } = await project({ 'top.txt': 't\n', 'app/old.txt': 'o\n' });
  const repository = await at(outer.path('repo/app'));
  const worktree = repository.worktree('item');
  await worktree.open(head);
  sh('mv old.txt "né w.txt"; yes 😀 | head -n 50000 > ../top.txt', worktree.cwd);
  const work = { base: head, commit: await worktree.snapshot() };

  expect(await repository.changedPaths(work)).toEqual(['né w.txt', 'old.txt', '../top.txt']);
  const diff = await repository.diff(work, 500);
  expect(diff).toMatch(/rename to app\/né w.txt.*…$/s);
  expect(diff.length).toBeLessThanOrEqual(500);
});

test("a linked worktree has its own head, also one of Longhaul's that has lost its .git", async () => {
  const { sh, at, head, outer, opened } = await project();
  const linked = sh(
    'git worktree add -q ../linked; cd ../linked; git commit -q --allow-empty -m x; git rev-parse HEAD',
  );
  expect(await (await at(outer.path('linked'))).head()).toBe(linked);

  const { cwd } = await opened();
  sh('rm .git; touch new', cwd);
  const inner = await at(cwd);
  expect([await inner.head(), await inner.isDirty(), await inner.tipOf('linked')]).toEqual([head, true, linked]);
});

test('a branch cannot be moved while it is checked out or being rebased, or if its name is bad or clashes', async () => {
  const { sh, repository } = await project();
  sh('git branch team/x; git worktree add -q ../busy; cd ../busy; git rebase -q --root --exec false || true');

  for (const branch of ['main', 'busy'])
    await expect(repository.assertMovable(branch)).rejects.toMatchObject(refusal('checked out'));
  for (const branch of ['team', 'main/x', 'Main'])
    await expect(repository.assertMovable(branch)).rejects.toMatchObject(refusal('clashes'));
  for (const branch of ['', '-f', 'a b', 'HEAD', '@{-1}'])
    await expect(repository.assertMovable(branch)).rejects.toMatchObject(refusal('not allow'));
  await repository.assertMovable('team/x');
});

test('a branch is created once, and never in place of another', async () => {
  const { repository, head, workOf } = await project();
  const { commit } = await workOf('touch new');
  await Promise.all([1, 2, 3].map(() => repository.createBranch('result', commit)));

  await expect(repository.createBranch('result', head)).rejects.toMatchObject(refusal('already a branch'));
  expect([await repository.tipOf('result'), await repository.tipOf('main~0')]).toEqual([commit, undefined]);
});

test('any text names a kept commit, and the locks of a killed git do not stand in the way', async () => {
  const { sh, repository, head } = await project();
  const names = ['a', 'a/b', '../heads/main', 'x.lock', '@{ ~^:\n', ''];
  const refs = await Promise.all(names.map((name) => repository.keep(name, head)));
  expect(sh('git for-each-ref --format="%(refname)" refs/longhaul').split('\n')).toEqual(refs.toSorted());

  sh(
    `git pack-refs --all; mkdir -p .git/refs/longhaul; cd .git; touch -t 200001010000 ${refs[0]}.lock packed-refs.lock packed-refs.new`,
  );
  expect(await repository.keep('a', head)).toBe(refs[0]);
  await Promise.all([...names, 'never kept'].map((name) => repository.drop(name)));
  expect(sh('git for-each-ref refs/longhaul')).toBe('');
});

test.each(['sha1', 'sha256'])('landing takes only what changed after the base, as one commit (%s)', async (format) => {
  const { sh, repository, opened, workOf } = await project({ 'a.txt': '1\n2\n3\n4\n5\n' }, `--object-format=${format}`);
  const onto = (await workOf('printf "one\n2\n3\n4\n5\n" > a.txt')).commit;
  const worktree = await opened();
  sh('touch from-setup', worktree.cwd);
  const base = await worktree.snapshot();
  sh('echo 6 >> a.txt', worktree.cwd);
  const work = { base, commit: await worktree.snapshot() };

  const commit = commitOf(await repository.land(work, onto, '--amend $(x)\n\n# Why'));

  expect(sh(`git log -1 --format='%P %an %B' ${commit}`)).toBe(`${onto} Longhaul --amend $(x)\n\n# Why`);
  expect(sh(`git ls-tree --name-only ${commit}; git show ${commit}:a.txt | xargs`)).toBe('a.txt\none 2 3 4 5 6');
  expect(await repository.land(work, commit, 'Again')).toEqual({ isEmpty: true });
});

test("in a shallow clone a change lands under the user's name, and their staged and stashed work stays", async () => {
  const { sh, at, outer } = await project();
  const clone = outer.path('clone');
  sh('git commit -q --allow-empty -m Second; git clone -q --depth 1 "file://$PWD" ../clone');
  sh(
    'git config user.name Ada; git config --global user.email ada@example.com; echo s > a.txt; git stash -q; echo t > a.txt; git add .',
    clone,
  );
  const state = () => sh('cat .git/index .git/HEAD .git/config a.txt | cksum; git stash list', clone);
  const before = state();
  const repository = await at(clone);
  const base = await repository.head();
  const worktree = repository.worktree('item');
  await worktree.open(base);
  sh('touch one', worktree.cwd);
  const onto = await worktree.snapshot();
  sh('mv one two', worktree.cwd);

  const commit = commitOf(await repository.land({ base, commit: await worktree.snapshot() }, onto, 'Two'));

  expect(sh(`git log -1 --format='%an %ce' ${commit}`, clone)).toBe('Ada ada@example.com');
  expect(await repository.isDirty()).toBe(true);
  expect(state()).toBe(before);
});
