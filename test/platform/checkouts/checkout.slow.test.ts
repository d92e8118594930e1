import fs from 'node:fs';
import path from 'node:path';
import { project } from '../../support/project';
import { startGitFromLauncher } from '../git/launcher';

const FILES = { 'a.txt': 'a\n', 'lib/b.txt': 'b\n', '.gitignore': '*.log\n' };
const DIVERGE =
  'git switch -qc one; echo 1 > a.txt; git commit -qam 1; git switch -qc two HEAD~; echo 2 > a.txt; git commit -qam 2';
const SUBMODULE = 'git -c protocol.file.allow=always submodule -q';

startGitFromLauncher();

describe('a checkout', () => {
  test('opens many at once from a remote-tracking branch, and leaves no trace in the repository', async () => {
    const { sh, at, outer } = await project();
    sh('git clone -q --bare . ../origin.git; git clone -q ../origin.git ../clone');
    const clone = outer.path('clone');
    const state = () => sh('find . -type f | sort | xargs cksum', clone);
    const before = state();
    const repository = await at(clone);
    const checkouts = Array.from({ length: 8 }, (_, n) => repository.checkout(`item ${n}`));

    await Promise.all(checkouts.map((checkout) => checkout.reset('origin/main')));

    for (const { cwd } of checkouts) expect(sh('git status --porcelain; cat a.txt', cwd)).toBe('a');
    expect(state()).toBe(before);
    await Promise.all(checkouts.map((checkout) => checkout.remove()));
    expect(sh('ls ../longhaul/worktrees')).toBe('');
  });

  test('has a folder of its own under the home, whatever its name', async () => {
    const { repository, outer, head } = await project();
    const names = ['', '..', '../../x', 'a/b', 'a b', 'A b', '--force', '$(touch m)\n\0', '日本'.repeat(500)];
    const folders = names.map((name) => repository.checkout(name).cwd);

    expect(new Set(folders.map((folder) => folder.toLowerCase())).size).toBe(names.length);
    for (const name of names) {
      const checkout = repository.checkout(name);
      await checkout.reset(head);
      expect(path.resolve(fs.realpathSync(checkout.cwd), '../..')).toBe(outer.path('longhaul/worktrees'));
    }
  });

  test("has its own stash, refs and config, and starts with the user's branches, tags and name", async () => {
    const { sh, opened, env } = await project();
    sh('git tag v1; git branch result; git config user.name Ada; git config --global alias.st status');
    sh('echo private > a.txt; git stash -q');
    const state = () => sh('git for-each-ref; git stash list; cat .git/config ~/.gitconfig');
    const before = state();
    const checkout = await opened();
    const { GIT_CONFIG_GLOBAL } = await checkout.variables(env);

    const printed = sh(
      `export GIT_CONFIG_GLOBAL=${GIT_CONFIG_GLOBAL}; git describe --tags; git config user.name; git config alias.st
      git stash pop 2>/dev/null || cat a.txt
      git switch -q result; echo mine > a.txt; git commit -qam Mine; git tag -d v1 >/dev/null; echo more > a.txt; git stash -q
      git config core.editor vi; git config --global user.name Agent`,
      checkout.cwd,
    );

    expect(printed).toBe('v1\nAda\nstatus\na');
    expect(state()).toBe(before);
  });

  test('serves the next item with only the files that differ written anew, and nothing of the last', async () => {
    const { sh, repository, head, opened, workOf } = await project(FILES);
    const next = await workOf('echo next > a.txt');
    const first = await opened('first');
    const inode = sh('ls -i lib/b.txt', first.cwd);
    sh('touch x.log new; git branch mine; git config a.b c; echo x >> .gitignore; git stash -q', first.cwd);
    await first.release();

    const second = repository.checkout('second');
    await second.reset(next.commit);

    expect(sh('ls -i lib/b.txt', second.cwd)).toBe(inode);
    expect(sh('git status --porcelain --ignored; git stash list; git branch --list mine; cat a.txt', second.cwd)).toBe(
      'next',
    );
    expect(sh('git config a.b || git rev-parse HEAD~', second.cwd)).toBe(head);
    expect(fs.existsSync(first.folder)).toBe(false);
  });

  test('loses a repository that was made among its tracked files', async () => {
    const { sh, opened } = await project(FILES);
    const first = await opened('first');
    sh('git init -q lib', first.cwd);
    await first.release();

    expect(sh('ls -A lib', (await opened('second')).cwd)).toBe('b.txt');
  });

  test('is not open once its files are gone or half made, and a reset makes it whole', async () => {
    const cases = [
      ['deleted', 'rm -rf "$PWD"'],
      ['deleted, and made again by a write', 'cd ..; rm -rf files; sleep 0.1; mkdir files; touch files/new'],
      ["replaced by a link to the user's", 'rm -rf "$PWD"; ln -s "$HOME/repo" "$PWD"'],
      ['half made', 'rm -r ../start lib'],
    ];
    const { sh, head, opened } = await project(FILES);
    const checkout = await opened();
    sh('echo draft > draft');

    for (const [what, script] of cases) {
      sh(script, checkout.cwd);
      expect([what, await checkout.isOpen()]).toEqual([what, false]);

      await checkout.reset(head);

      const files = sh('git status --porcelain; cat a.txt lib/b.txt', checkout.cwd);
      expect([what, files, await checkout.isOpen(), sh('git status --porcelain')]).toEqual([
        what,
        'a\nb',
        true,
        '?? draft',
      ]);
    }
  });

  test("is as sparse as the user's, also of a partial clone, and can add a file outside the cone", async () => {
    const { sh, at, head, outer } = await project({ ...FILES, 'far/c.txt': 'c\n' });
    sh('git config uploadpack.allowFilter true; git clone -q --sparse --filter=blob:none "file://$PWD" ../partial');
    const partial = outer.path('partial');
    sh('git sparse-checkout set lib; git remote set-url origin /nowhere', partial);
    const repository = await at(partial);
    const checkout = repository.checkout('item');
    await checkout.reset(head);
    expect(sh('git status --porcelain; echo *', checkout.cwd)).toBe('a.txt lib');

    sh('echo x > lib/b.txt; mkdir new; echo n > new/file', checkout.cwd);
    const { work } = await checkout.capture();
    await repository.createBranch('result', work.commit, head);

    expect(sh('git diff --name-status --no-renames main result', partial)).toBe('M\tlib/b.txt\nA\tnew/file');
  });
});

describe('the work', () => {
  test('is captured whatever the agent did, and a reset clears it', async () => {
    const cases = [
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
      ['deleted its git folder', 'rm -r "$(git rev-parse --git-dir)"; echo x > a.txt', ['a.txt']],
      ['damaged its index', 'echo x | tee a.txt > "$(git rev-parse --git-dir)/index"', ['a.txt']],
      ['only made ignored files', 'echo x > x.log', []],
      ['hid files behind a new .gitignore', 'echo hidden > lib/.gitignore; touch lib/hidden', ['lib/.gitignore']],
      ['added an ignored file', 'echo x > x.log; git add -f x.log', ['x.log']],
      ['untracked a file', 'git rm -q --cached a.txt', ['a.txt']],
      [
        'untracked and ignored a file',
        'git rm -q --cached a.txt; echo a.txt >> .gitignore; git commit -qam x',
        ['.gitignore', 'a.txt'],
      ],
      ['untracked all and added it again', 'git rm -qr --cached .; git add .', []],
      ['changed a mode in its index', 'git update-index --chmod=+x a.txt', ['a.txt']],
    ];
    const clean = 'Not currently on any branch.\nnothing to commit, working tree clean';
    const { sh, head, changed, opened } = await project(FILES);
    const checkout = await opened();
    sh('echo draft > draft');

    for (const [what, script, paths] of cases) {
      sh(script, checkout.cwd);
      expect([what, await changed((await checkout.capture()).work)]).toEqual([what, paths]);

      await checkout.reset(head);
      const { work } = await checkout.capture();
      expect([what, work.commit, sh('git status --ignored', checkout.cwd)]).toEqual([what, head, clean]);
    }
    await checkout.remove();
    expect(sh('git status --porcelain --branch; ls ../longhaul/worktrees')).toBe('## main\n?? draft');
  });

  test('keeps a file that was removed and written anew, and one that a reset to an older commit left untracked', async () => {
    const { sh, repository, workOf } = await project(FILES);
    sh('touch later; git add .; git commit -qm Later');

    const [change] = await repository.changes(await workOf('git rm -q a.txt; echo anew > a.txt'));
    const afterReset = await workOf('git reset -q HEAD~');

    expect(String(await repository.readBlob(change.after.id))).toBe('anew\n');
    expect(afterReset.commit).toBe(afterReset.base);
  });

  test('tracks what the agent meant to track, once it is on a branch', async () => {
    const { sh, repository, workOf } = await project({
      'a.txt': 'a\n',
      'local.env': 'x\n',
      'out/kept': 'k\n',
      'out/made': 'm\n',
    });
    const other = await workOf('echo other > a.txt');
    const work = await workOf(`git rm -qr --cached local.env out; printf 'local.env\\nout\\n' > .gitignore
      git add -f .gitignore out/kept; git commit -qm Untrack; echo later > local.env`);

    const { commit } = await repository.land(work, other.commit, 'Untrack');
    await repository.createBranch('result', commit, work.base);

    expect(sh('git ls-tree -r --name-only result')).toBe('.gitignore\na.txt\nout/kept');
  });

  test('is the same commit later on', async () => {
    const { sh, opened } = await project();
    const checkout = await opened();
    sh('echo b > a.txt', checkout.cwd);
    const first = await checkout.capture();
    sh('sleep 1');

    expect(await checkout.capture()).toEqual(first);
  });

  test("follows the user's own ignore rules, from which tracked files are exempt", async () => {
    const { sh, changed, workOf } = await project({ ...FILES, 'kept.log': 'k\n' });
    sh(`echo one > .git/info/exclude; echo two > ~/ignore; git config --global core.excludesFile '~/ignore'`);

    expect(await changed(await workOf('touch one two three x.log; echo more >> kept.log'))).toEqual([
      'kept.log',
      'three',
    ]);
  });

  test('leaves out what the setup did, unless the agent went on from there', async () => {
    const { sh, repository, head, opened } = await project(FILES);
    const checkout = await opened();
    sh('touch junk scaffold; echo setup | tee a.txt lib/b.txt', checkout.cwd);
    const prepared = await checkout.markPrepared();
    sh('echo agent | tee scaffold a.txt', checkout.cwd);

    const { work } = await checkout.capture(prepared);

    const ref = await repository.keep('item', work);
    expect(work.base).toBe(head);
    expect(sh(`git diff --name-only main ${ref}; git show ${ref}:a.txt ${ref}:scaffold`)).toBe(
      'a.txt\nscaffold\nagent\nagent',
    );
  });

  test('is captured and merged without running any program that the agent has configured', async () => {
    const files = { ...FILES, '.gitattributes': '* diff=f merge=f\n' };
    const { sh, repository, changed, opened, outer, workOf } = await project(files);
    const other = await workOf('echo other > a.txt');
    const checkout = await opened();
    outer.write('program', '#!/bin/sh\ntouch "$0.ran"\n');
    sh(
      `chmod +x ~/program; echo x > a.txt; echo a.txt > ~/hide; echo y > new; echo new >> ~/hide; git rm -q --cached lib/b.txt
      dir=$(git rev-parse --git-dir); mkdir $dir/hooks; echo '* filter=f' > $dir/info/attributes
      for hook in post-checkout reference-transaction post-index-change; do cp ~/program $dir/hooks/$hook; done
      for key in core.fsmonitor filter.f.clean filter.f.smudge diff.f.textconv diff.external merge.f.driver gpg.program
      do git config $key ~/program; done
      git config commit.gpgSign true; git config filter.f.required true; git config core.excludesFile ~/hide`,
      checkout.cwd,
    );

    const { work } = await checkout.capture();
    expect(await changed(work)).toEqual(['a.txt', 'lib/b.txt', 'new']);
    expect(await repository.diff(work, 1000)).toContain('+x');
    expect(await repository.land(work, other.commit, 'x')).toMatchObject({ conflicts: ['a.txt'] });
    await repository.createBranch('result', work.commit, work.base);
    await checkout.reset(other.commit);
    await checkout.overlay(work, other.commit);

    expect(sh('find ~ -name "*.ran"')).toBe('');
  });
});

test('an agent whose HEAD has left the start undoes no earlier work, or is found out', async () => {
  const cases = [
    ['git switch -qc fix main; echo x > b.txt', ['b.txt']],
    ['git reset -q --hard main; echo x > b.txt; git commit -qam x', ['b.txt']],
    ['git reset -q --soft main; echo more >> a.txt', ['a.txt']],
    ['git rm -q --cached local.env; git commit -q --amend --no-edit', ['local.env']],
    [
      'git rm -q --cached new.txt; echo new.txt > .gitignore; git commit -q --amend --no-edit',
      ['.gitignore', 'new.txt'],
    ],
  ];
  const { sh, opened, changed } = await project({ 'a.txt': 'a\n', 'b.txt': 'b\n', 'local.env': 'x\n' });
  sh('git switch -qc result; echo merged > a.txt; echo new > new.txt; git add .; git commit -qm Earlier');
  const checkout = await opened();

  for (const [script, files] of cases) {
    sh(script, checkout.cwd);
    const { work, outdated } = await checkout.capture();
    expect({ script, files: await changed(work), outdated }).toEqual({ script, files });
    await checkout.reset(work.base);
  }

  sh('git switch -qc fix main; echo x > a.txt', checkout.cwd);
  expect((await checkout.capture()).outdated).toEqual(['a.txt']);
});

describe('an overlay', () => {
  test('leaves markers where it conflicts, and a second call adds none', async () => {
    const { sh, opened, workOf } = await project(FILES);
    const [theirs, mine] = [
      await workOf('echo theirs > a.txt'),
      await workOf('echo mine > a.txt; rm -r lib; echo n > new'),
    ];
    const checkout = await opened();
    await checkout.reset(theirs.commit);
    sh('touch from-setup', checkout.cwd);
    const prepared = await checkout.markPrepared();

    expect([await checkout.overlay(mine, prepared), await checkout.overlay(mine, prepared)]).toEqual([
      ['a.txt'],
      ['a.txt'],
    ]);
    expect(sh('echo *; cat a.txt', checkout.cwd)).toMatch(
      /^a.txt from-setup new\n<{7} \w+\ntheirs\n={7}\nmine\n>{7} \w+$/,
    );
    expect(await checkout.stillInConflict(['gone', 'a.txt'])).toEqual(['a.txt']);

    sh('printf "Title\n=======\n" > a.txt', checkout.cwd);
    expect(await checkout.stillInConflict(['gone', 'a.txt'])).toEqual([]);
  });

  test('counts a file that a conflict moved aside as a marker', async () => {
    const { repository, opened, workOf } = await project();
    const [folder, file] = [await workOf('mkdir x; touch x/f'), await workOf('echo x > x')];
    const checkout = await opened();
    await checkout.reset(folder.commit);

    expect(await checkout.stillInConflict(await checkout.overlay(file, folder.commit))).toHaveLength(1);
    expect(await repository.land(file, folder.commit, 'x')).toMatchObject({ conflicts: ['x'] });
  });
});

describe('a filtered file', () => {
  /** The filter is a script of the repository's, which finds its key in the git folder, as git-crypt does. */
  async function encrypted() {
    const script = '#!/bin/sh\ntest -e "$(git rev-parse --git-dir)/git-crypt/key" && tr a-z n-za-m\n';
    const home = await project({ '.gitattributes': '*.key filter=crypt\n*.pem filter=absent\n', cipher: script });
    home.sh(`mkdir .git/git-crypt; touch .git/git-crypt/key; git config filter.crypt.clean 'sh ./cipher'
      git config filter.crypt.smudge 'sh ./cipher'; echo secret > a.key; git add .; git commit -qm Key`);
    return home;
  }

  test("is readable, and is stored through the user's filter whatever the agent did to its own copy of that", async () => {
    const { sh, repository, opened } = await encrypted();
    const checkout = await opened();
    expect(sh('touch a.key; git status --porcelain; cat a.key', checkout.cwd)).toBe('secret');
    sh('echo other | tee a.key b.key; echo cat > cipher', checkout.cwd);

    const { work, unfiltered } = await checkout.capture();

    const ref = await repository.keep('item', work);
    expect([unfiltered, sh(`git cat-file -p ${ref}:a.key; git cat-file -p ${ref}:b.key`)]).toEqual([
      [],
      'bgure\nbgure',
    ]);
  });

  test('is left out of the work if it would be stored in clear', async () => {
    const cases = [
      ['its filter is not set up', 'echo clear > b.pem', ['b.pem']],
      ['its attribute was taken away', ': > .gitattributes; echo clear | tee a.key b.key', ['a.key', 'b.key']],
      [
        'an ignored file overrides its attribute',
        'mkdir d; echo "* -filter" > d/.gitattributes; echo ".git*" > d/.gitignore; echo clear > d/b.key',
        ['d/b.key'],
      ],
      ['it was renamed out of its pattern', 'mv a.key notes.txt', ['notes.txt']],
      ['it was renamed and changed', 'mv a.key notes.txt; echo more >> notes.txt', ['notes.txt']],
      ['an editor left a backup of it', 'sed -i.bak s/secret/other/ a.key', ['a.key.bak']],
      ['it was copied', 'cp a.key copy; echo harmless > new', ['copy']],
    ];
    const { sh, repository, opened } = await encrypted();
    const checkout = await opened();
    const stored = (commit: string) =>
      `git grep -e clear -e secret ${commit} || git ls-tree --name-only ${commit} plain`;

    for (const [why, script, withheld] of cases) {
      sh(`touch plain; ${String(script)}`, checkout.cwd);
      const { work, unfiltered } = await checkout.capture();

      expect([why, unfiltered, sh(stored(await repository.keep('item', work)))]).toEqual([why, withheld, 'plain']);
      await checkout.reset(work.base);
    }
  });

  test('is not stored at all if its filter fails', async () => {
    const { sh, opened } = await encrypted();
    const checkout = await opened();
    sh('echo clear > a.key; rm ~/repo/.git/git-crypt/key', checkout.cwd);

    await expect(checkout.capture()).rejects.toThrow(/clean filter 'crypt' failed/);
  });

  test("goes through git-lfs, whose store at the user's gets the new content", async () => {
    const { sh, repository, opened } = await project();
    sh('git lfs install >/dev/null; git lfs track "*.bin"; echo small > a.bin; git add .; git commit -qm Large');
    const checkout = await opened();
    expect(sh('cat a.bin; rm a.bin; git checkout -q a.bin; cat a.bin', checkout.cwd)).toBe('small\nsmall');
    sh('seq 5000 > a.bin', checkout.cwd);

    const { work } = await checkout.capture();
    await repository.createBranch('result', work.commit, work.base);
    await checkout.remove();

    expect(sh('git cat-file -p result:a.bin')).toMatch(/^version .*\nsize 23893$/s);
    expect(sh('git status --porcelain; git switch -q result; tail -1 a.bin')).toBe('5000');
  });
});

describe('a submodule', () => {
  async function withSubmodule() {
    const home = await project();
    home.sh(`git clone -q . ../sub; ${SUBMODULE} add ~/sub sub; git commit -qm Sub`);
    return home;
  }

  test("is checked out as the user's is, is no change, and loses its edits at a reset", async () => {
    const { sh, opened } = await withSubmodule();
    const checkout = await opened();
    expect(sh(`cat sub/a.txt; ${SUBMODULE} update --init; git status --porcelain`, checkout.cwd)).toBe('a');
    const { work, inSubmodules } = await checkout.capture();
    expect([work.commit, inSubmodules]).toEqual([work.base, []]);

    sh('echo x | tee sub/a.txt sub/new', checkout.cwd);
    await checkout.reset(work.base);

    expect(sh('git status --porcelain; git -C sub log --format=%s', checkout.cwd)).toBe('First');
    expect(sh('git status --porcelain')).toBe('');
  });

  test('has what no commit can hold named', async () => {
    const cases = [
      ['an edit', '', 'echo x > sub/a.txt; touch sub/new', ['sub/a.txt', 'sub/new']],
      ["what Python's cache leaves", '', 'mkdir sub/__pycache__; touch sub/__pycache__/a.pyc', []],
      ['a commit that exists only there', '', 'cd sub; echo x > a.txt; git commit -qam x', ['sub']],
      ['a file in one that is not set up', `${SUBMODULE} deinit sub`, 'touch sub/new', ['sub/new']],
      ['an edit after the agent set it up', '', `${SUBMODULE} update --init; echo x > sub/a.txt`, ['sub/a.txt']],
    ];
    const { sh, opened } = await withSubmodule();
    const checkout = await opened();

    for (const [what, before, script, paths] of cases) {
      if (before) sh(before);
      await checkout.reset('HEAD');
      sh(script, checkout.cwd);

      expect([what, (await checkout.capture()).inSubmodules]).toEqual([what, paths]);
    }
  });

  test('may move to a commit of its remote, and be built in by the setup', async () => {
    const { sh, changed, opened } = await withSubmodule();
    sh('git -C ../sub commit -q --allow-empty -m Upstream');
    const checkout = await opened();
    sh('touch sub/built', checkout.cwd);
    const prepared = await checkout.markPrepared();
    sh('cd sub; git fetch -q; git checkout -q origin/main', checkout.cwd);

    const { work, inSubmodules } = await checkout.capture(prepared);

    expect([await changed(work), inSubmodules]).toEqual([['sub'], []]);
  });
});

test('a linked worktree of release 0.1.0 gives up its work, and goes without harm to those of the user', async () => {
  const { sh, repository, head, changed } = await project();
  const checkout = repository.checkout('item');
  const name = `longhaul-${path.basename(checkout.folder)}`;
  sh(`git worktree add -q --detach ../theirs; mv ../theirs ../unplugged; git worktree add -q --detach ../${name}
    mkdir -p ${checkout.folder}; git worktree move ../${name} ${checkout.root}
    cp .git/worktrees/${name}/index ${checkout.folder}; printf ${head} > ${checkout.folder}/start`);
  sh('echo changed > a.txt', checkout.cwd);

  expect(await checkout.isOpen()).toBe(true);
  expect(await changed((await checkout.capture(head)).work)).toEqual(['a.txt']);
  await checkout.release();
  expect(
    sh('ls .git/worktrees; ls ../longhaul/worktrees ../longhaul/pools/*/idle | grep -v -e : -e "^$" || true'),
  ).toBe('theirs');
});
