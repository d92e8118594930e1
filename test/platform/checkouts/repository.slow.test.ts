import { Repository } from '../../../src/platform/checkouts/repository';
import { project } from '../../support/project';
import { startGitFromLauncher } from '../git/launcher';

const refusal = (text: string) => ({ name: 'UserError', message: expect.stringContaining(text) });
const commitOf = (landing: object) => (landing as { commit: string }).commit;

startGitFromLauncher();

test('a folder that is missing, outside a repository or without a commit is refused, and so is a missing git', async () => {
  const { sh, at, dir, outer } = await project();
  sh('git init -q ../unborn; mkdir ../plain');

  await expect(at(outer.path('missing'))).rejects.toMatchObject(refusal('no folder'));
  await expect(at(outer.path('plain'))).rejects.toMatchObject(refusal('not in a git checkout'));
  await expect(at(outer.path('unborn'))).rejects.toMatchObject(refusal('no commit'));
  await expect(Repository.at(dir, { home: outer.dir, env: { PATH: dir } }, 'test')).rejects.toMatchObject(
    refusal('need git'),
  );
});

test('from a subfolder, the checkout has the same subfolder and paths are relative to it', async () => {
  const { sh, at, head, outer } = await project({ 'top.txt': 't\n', 'app/old.txt': 'o\n' });
  const repository = await at(outer.path('repo/app'));
  const checkout = repository.checkout('item');
  await checkout.reset(head);
  sh('mv old.txt "né w.txt"; yes 😀 | head -n 50000 > ../top.txt', checkout.cwd);
  const { work } = await checkout.capture();

  expect((await repository.changes(work)).map(({ path }) => path)).toEqual(['né w.txt', 'old.txt', '../top.txt']);
  const diff = await repository.diff(work, 500);
  expect(diff).toMatch(/rename to app\/né w.txt.*…$/s);
  expect(diff.length).toBeLessThanOrEqual(500);
});

test("a linked worktree has its own head, and so has a checkout of Longhaul's", async () => {
  const { sh, at, head, outer, opened } = await project();
  const linked = sh(
    'git worktree add -q ../linked; cd ../linked; git commit -q --allow-empty -m x; git rev-parse HEAD',
  );
  expect(await (await at(outer.path('linked'))).head()).toBe(linked);

  const { cwd } = await opened();
  sh('touch new', cwd);
  const inner = await at(cwd);
  expect([await inner.head(), await inner.uncommittedPaths(), await inner.tipOf('linked')]).toEqual([
    head,
    [expect.any(String)],
    linked,
  ]);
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
  await Promise.all([1, 2, 3].map(() => repository.createBranch('result', commit, head)));

  await expect(repository.createBranch('result', head)).rejects.toMatchObject(refusal('already a branch'));
  expect([await repository.tipOf('result'), await repository.tipOf('main~0')]).toEqual([commit, undefined]);
});

test('any text names a kept commit, and the locks of a killed git do not stand in the way', async () => {
  const { sh, repository, head } = await project();
  const names = ['a', 'a/b', '../heads/main', 'x.lock', '@{ ~^:\n', ''];
  const refs = await Promise.all(names.map((name) => repository.keep(name, { base: head, commit: head })));
  expect(sh('git for-each-ref --format="%(refname)" refs/longhaul').split('\n')).toEqual(refs.toSorted());

  sh(
    `git pack-refs --all; mkdir -p .git/refs/longhaul; cd .git; touch -t 200001010000 ${refs[0]}.lock packed-refs.lock packed-refs.new`,
  );
  expect(await repository.keep('a', { base: head, commit: head })).toBe(refs[0]);
  await repository.drop([...names, 'never kept']);
  expect(sh('git for-each-ref refs/longhaul')).toBe('');
});

test.each(['sha1', 'sha256'])('landing takes only what changed after the base, as one commit (%s)', async (format) => {
  const { sh, repository, opened, workOf } = await project({ 'a.txt': '1\n2\n3\n4\n5\n' }, `--object-format=${format}`);
  const onto = (await workOf('printf "one\n2\n3\n4\n5\n" > a.txt')).commit;
  const checkout = await opened();
  sh('touch from-setup', checkout.cwd);
  const prepared = await checkout.markPrepared();
  sh('echo 6 >> a.txt', checkout.cwd);
  const { work } = await checkout.capture(prepared);

  const commit = commitOf(await repository.land(work, onto, '--amend $(x)\n\n# Why'));
  await repository.keep('landed', { base: work.base, commit });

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
  const checkout = repository.checkout('item');
  await checkout.reset(base);
  expect(sh('git log --format=%s; git stash list; touch one', checkout.cwd)).toBe('Second');
  const onto = (await checkout.capture()).work.commit;
  sh('mv one two', checkout.cwd);

  const commit = commitOf(await repository.land((await checkout.capture()).work, onto, 'Two'));
  await repository.createBranch('result', commit, base);

  expect(sh(`git log -1 --format='%an %ce' ${commit}`, clone)).toBe('Ada ada@example.com');
  expect(await repository.uncommittedPaths()).not.toEqual([]);
  expect(state()).toBe(before);
});

test('nothing reaches the repository until a ref needs it, and gc harms it neither before nor after', async () => {
  const { sh, repository, head, workOf } = await project();
  const count = () => sh('git count-objects -v | grep -E "^(count|in-pack)" | awk "{ n += \\$2 } END { print n }"');
  const before = count();
  const work = await workOf('echo new > new');
  const commit = commitOf(await repository.land(work, head, 'New'));
  expect(count()).toBe(before);

  sh('git branch result; git gc -q --prune=now; touch .git/gc.pid');
  expect(await repository.moveBranch('result', head, commit)).toBe(true);
  // As a gc that was already under way would.
  sh('rm -r .git/gc.pid .git/objects/??');
  await repository.pool.remove();

  expect(sh('git fsck --strict 2>&1; git show result:new')).toBe('new');
});

test("a merge follows the user's merge= attributes and drivers", async () => {
  const files = { '.gitattributes': 'log merge=union\nours merge=keep\n', log: 'a\n', ours: 'a\n' };
  const { sh, at, workOf } = await project(files);
  sh('git config merge.keep.driver true');
  const [first, second] = [await workOf('echo b | tee -a log ours'), await workOf('echo c | tee -a log ours')];
  const repository = await at();

  const commit = commitOf(await repository.land(second, first.commit, 'Both'));

  await repository.keep('both', { base: first.base, commit });
  expect(sh(`git show ${commit}:log ${commit}:ours | xargs`)).toBe('a b c a b');
});

test("commits are signed when the user's git signs, and a key that is missing is named as the cause", async () => {
  const { sh, at, head, workOf } = await project();
  sh('git config gpg.format ssh; git config user.signingKey ~/key; git config commit.gpgSign yes');
  const repository = await at();
  await expect(repository.assertCanSign(head)).rejects.toMatchObject(refusal('could not sign'));

  sh('ssh-keygen -q -t ed25519 -N "" -f ~/key; echo "* $(cat ~/key.pub)" > ~/signers');
  const first = commitOf(await repository.land(await workOf('touch one'), head, 'One'));
  const commit = commitOf(await repository.land(await workOf('touch two'), first, 'Two'));
  await repository.createBranch('result', (await repository.signed({ base: head, commit })).at(-1), head);

  expect(sh('git -c gpg.ssh.allowedSignersFile=~/signers log --format="%s %G?" main..result')).toBe('Two G\nOne G');
});
