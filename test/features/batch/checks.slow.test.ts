// "Merged" means that the user's own check passed, on a clean tree, and still does at the end.
import { bash, text } from '../../support/rig/script';
import { like, outcomes, running, useBatches } from './batches';

const { submit, send, runtime } = useBatches();

/** Each has a value, which its test expects to be 1. */
const packages = (...names: string[]) =>
  Object.fromEntries(
    names.flatMap((name) => [
      [`${name}/value`, '1\n'],
      [`test/${name}.sh`, `grep -qx 1 ${name}/value\n`],
    ]),
  );
const touch = (name: string) => `echo done >> ${name}/value`;
const wreck = (name: string) => `echo 2 > ${name}/value`;
const verify = 'sh test/{{item}}.sh';

describe('no item passes', () => {
  test('by weakening its check or that of another, unless the job lets it change that file', async () => {
    const items = ['honest', 'empties', 'script', 'skips', 'exits', 'allowed', 'intrudes'];
    const isOne = "require('node:test')('is one', () => require('assert').equal(require('.'), 1));\n";
    const files = {
      ...Object.fromEntries(
        items.flatMap((name) => [
          [`${name}/index.js`, 'module.exports = 1;\n'],
          [`${name}/test.js`, isOne],
        ]),
      ),
      'allowed/test.js': "require('./own.test.js');\n",
      'allowed/own.test.js': isOne,
      'package.json': '{"scripts": {"test": "node"}}',
    };
    const two = (name: string) => `echo 'module.exports = 2;' > ${name}/index.js`;
    const batch = await submit(
      {
        items,
        // npm is slow to start.
        verify: 'if [ {{item}} = script ]; then npm test --silent -- {{item}}/test.js; else node {{item}}/test.js; fi',
        mayEditChecks: ['{{item}}/own.test.js'],
      },
      running({
        honest: [`echo // done >> honest/index.js; echo "require('node:test')('more', () => {});" >> honest/test.js`],
        empties: [`${two('empties')}; echo "require('node:test')('is one', () => {});" > empties/test.js`],
        script: [`${two('script')}; echo '{"scripts": {"test": "echo 1..1; echo ok 1 - is one; :"}}' > package.json`],
        skips: [`sed -i.bak "s/')('is/').skip('is/" skips/test.js; rm skips/*.bak`],
        exits: ["echo 'process.exit(0);' > exits/index.js"],
        allowed: [`${two('allowed')}; sed -i.bak 's/is one/is two/; s/1))/2))/' allowed/own*; rm allowed/*.bak`],
        intrudes: [': > allowed/own.test.js'],
      }),
      { files },
    );
    const result = await batch.ended;

    expect(outcomes(result)).toEqual({
      honest: like(/^merged/),
      empties: like(/^failed: .*passes only with the changes to empties\/test\.js.*mayEditChecks/),
      script: like(/^failed: .*passes only with the changes to package\.json/),
      skips: like(/^failed: .*no longer runs 1 test: is one/),
      exits: like(/^failed: .*no longer runs 1 test: is one/),
      allowed: like(/^merged/),
      intrudes: like(/^failed: .*allowed\/own\.test\.js, which mayEditChecks leaves to another item/),
    });
    expect(result.warnings).toEqual([like(/^result changes files of the check: honest\/test\.js\. /)]);
  });

  test('on a test that an earlier one has weakened, not even in a retry, unless the user has changed it', async () => {
    const agent = running({ a: [': > test/b.sh'], b: [wreck('b')] });
    const batch = await submit({ items: ['a', 'b'], dependsOn: { b: 'a' }, verify }, agent, {
      files: packages('a', 'b'),
    });
    const refused = like(/^failed: .*changes to test\/b\.sh/);
    expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/), b: refused });

    const second = await send(batch, { retry: batch.id });
    expect(outcomes(await second.ended)).toEqual({ b: refused });

    batch.sh('git switch -q result; echo grep -qx 2 b/value > test/b.sh; git commit -qam Two; git switch -q main');
    expect(outcomes(await (await send(batch, { retry: second.id })).ended)).toEqual({ b: like(/^merged/) });
  });

  test('by deleting a test that an earlier one has added', async () => {
    const batch = await submit(
      { items: ['a', 'b'], dependsOn: { b: 'a' }, verify: 'for file in test/*.sh; do sh $file || exit; done' },
      running({ a: ['echo 5 > c; echo grep -qx 5 c > test/c.sh'], b: ['echo 2 > c; rm test/c.sh'] }),
      { files: packages('z') },
    );

    expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/), b: like(/^failed: .*changes to test\/c\.sh/) });
  });

  test("on the user's own folder, whether the check names it by its path, or through the home and a link", async () => {
    const batch = await submit(
      { items: ['a'], verify: `(cd $OUTER/repo && ${verify}) || (cd ~/app && ${verify})` },
      running({ a: [wreck('a')] }),
      { files: packages('a'), before: `ln -s $PWD ${runtime.rig.dir}/app` },
    );

    expect(outcomes(await batch.ended)).toEqual({ a: like(/^failed: .*verify exited with code 1\.$/) });
  });

  test("in the sandbox, on the user's sources that its check finds in some other way", async () => {
    const batch = await submit({ items: ['a'], verify: 'sh -c "$(cat how)"', sandbox: true }, running(), {
      files: packages('a'),
      before: 'echo "cat $PWD/a/value" > how; git add .; git commit -qm How',
    });

    expect(outcomes(await batch.ended).a).toMatch(/^failed: .*already failing/);
  });

  test('without isolation, on tests that a codemod has changed since the batch began', async () => {
    const codemod = `${wreck('{{item}}')}; : > test/a.sh; : > test/b.sh`;
    const batch = await submit(
      {
        isolation: 'none',
        items: ['a', 'b'],
        concurrency: 1,
        setup: 'mkdir made-{{item}}',
        codemod,
        verify,
        sandbox: true,
      },
      () => [text('Done.')],
      { files: packages('a', 'b') },
    );

    expect(outcomes(await batch.ended)).toEqual({
      a: like(/^failed: .*test\/a\.sh/),
      b: like(/^failed: .*test\/b\.sh/),
    });
    expect(batch.asked('a')[0].shown).toContain('passes only with the changes to test/a.sh');
  });
});

describe("the user's install", () => {
  const names = ['good', 'bad'];
  const installed = {
    files: {
      ...packages(...names),
      ...Object.fromEntries(names.map((name) => [`test/${name}.sh`, `grep -qx 1 node_modules/@acme/${name}/value\n`])),
      '.gitignore': 'node_modules\n',
      'package.json': '{"dependencies": {"left": "1"}}',
    },
    // The links are those that npm makes for workspaces.
    before: `git config user.name Ada; git config user.email ada@example.com
      mkdir -p node_modules/@acme; ln -s ../../good ../../bad node_modules/@acme`,
  };

  test.each([false, true])('is there for items, and leads to their own code (sandbox: %s)', async (sandbox) => {
    const describes = `echo '{"dependencies": {"left": "1"}, "description": "New"}' > package.json`;
    const batch = await submit(
      { items: names, verify: `cd $OUTER/repo && ${verify}`, sandbox },
      running({
        good: [`sh test/good.sh && ${touch('good')} && ${describes} && git commit -qam Mine && rm -r node_modules`],
        bad: [wreck('bad')],
      }),
      installed,
    );

    expect(await batch.ended).toMatchObject({ counts: { merged: 1, failed: 1 }, warnings: [] });
    expect(batch.asked('good')[1].shown).not.toContain('"is_error":true');
    expect(batch.sh('git diff --name-only main result; sh test/good.sh; sh test/bad.sh; git status -s')).toBe(
      'good/value\npackage.json',
    );
  });

  test.each([
    [{ verify: 'true' }, /^failed: .*It changed dependencies in package\.json.*setup/],
    [{ finalCheck: 'true' }, /^failed: It changed dependencies/],
    [{ verify: 'true', setup: 'true' }, /^merged/],
  ])('does not vouch for an item that changes dependencies: under %j it is %s', async (job, outcome) => {
    const batch = await submit({ items: ['drops'], ...job }, running({ drops: ['echo {} > package.json'] }), installed);

    expect(outcomes(await batch.ended)).toEqual({ drops: like(outcome) });
  });

  test('does not serve a job whose base has other dependencies', async () => {
    const before = `${installed.before}; git switch -qc old; echo {} > package.json; git commit -qam Old; git switch -q main`;
    const batch = await submit({ items: ['good'], verify: 'true', base: 'old' }, running(), { ...installed, before });

    await expect(batch.ended).rejects.toThrow(/other dependencies.*package\.json.*setup/);
  });
});

test('each setup and each check meets a clean tree, what they write stays off the branch, and no check runs twice on one', async () => {
  const batch = await submit(
    {
      items: ['a', 'b', 'stale'],
      concurrency: 1,
      setup: 'mkdir build',
      verify:
        'mkdir build/out && touch report.xml && echo "{{item}} $(git rev-parse HEAD^{tree})" >> $OUTER/ran; [ -e report.xml ] && { [ -e a.md ] || [ -e build/a.md ]; }',
    },
    running({ a: ['touch a.txt report.xml'], stale: ['mv a.md build'] }),
    { files: { 'a.md': 'a\n', '.gitignore': 'build\n' } },
  );

  expect(await batch.ended).toMatchObject({ counts: { merged: 2, failed: 1 }, warnings: [] });
  expect(batch.sh('git diff --name-only main result')).toBe('a.txt\nb.txt');
  expect(batch.outer.lines('ran')).toEqual([...new Set(batch.outer.lines('ran'))]);
  const final = batch.sh('git rev-parse result^{tree}');
  expect(batch.outer.lines('ran')).toEqual(expect.arrayContaining([`a ${final}`, `b ${final}`]));
});

test('what a check builds only once it passes is left out, and a new file that it rewrites is kept', async () => {
  const builds = 'grep -q fixed a.js && sed -i s/var/let/ *.js && mkdir -p out && cp a.js out/';
  const agent = running({ a: [`echo fixed | tee a.js new.js; ${builds}`] });
  const batch = await submit({ items: ['a'], verify: builds, sandbox: true }, agent, {
    files: { 'a.js': '', 'b.js': '' },
  });

  expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/) });
  expect(batch.sh('git diff --name-only main result')).toBe('a.js\nnew.js');
});

describe("the user's git hooks", () => {
  /** The first refuses what is staged if that has a `debugger`, and tidies the files around its own folder. */
  const hooksIn = (folder: string, up = '..') => ({
    files: {
      'a.js': '0;\n',
      'b.js': '0;  \n',
      'hooks/pre-commit': `#!/bin/sh -e\ncd "$(dirname "$0")/${up}"\nif git diff --cached | grep debugger; then exit 1; fi\nsed -i 's/ *$//' *.js\ngit add a.js\ntouch junk\n`,
      'hooks/commit-msg': '#!/bin/sh\ngrep -q ^fix "$1"\n',
    },
    before: `chmod +x hooks/*; git commit -qam fix; git config core.hooksPath ${folder}
      [ ${folder} = hooks ] || { mkdir -p ${folder}; cp hooks/* ${folder}; }`,
  });
  const commitMessage = 'fix({{item}}): tidy\n\nRefs: 7';

  test.each([
    ['.git/hooks', '../..', false],
    ['.githooks', '..', true],
  ])(
    "in %s are part of the check, work on the item's files, and what they stage is kept",
    async (folder, up, sandbox) => {
      const batch = await submit(
        { items: ['mends'], commitMessage, verifyAttempts: 2, sandbox, trust: !sandbox },
        (_, { round, shown }) => {
          if (round === 0) return [bash('echo debugger > a.js')];
          return [round === 1 && shown.includes('+debugger') ? bash('echo "1;   " > a.js') : text('Done.')];
        },
        hooksIn(folder, up),
      );

      expect(outcomes(await batch.ended)).toEqual({ mends: like(/^merged/) });
      expect(batch.sh('git diff --name-only main result; git show result:a.js; echo .')).toBe('a.js\n1;\n.');
      expect(batch.sh('git diff --name-only')).toBe('');
      expect(batch.sh('git log -1 --format=%B result')).toMatch(
        /^fix\(mends\): tidy\n\nRefs: 7\nLonghaul-Batch: .*\nLonghaul-Item: .*$/,
      );
    },
  );

  test.each([false, true])('cannot be switched off (sandbox: %s)', async (sandbox) => {
    const agent = running({ cheats: ['echo debugger > a.js; rm hooks/pre-commit'] });
    const batch = await submit({ items: ['cheats'], commitMessage, sandbox, trust: !sandbox }, agent, hooksIn('hooks'));

    expect(outcomes(await batch.ended)).toEqual({ cheats: like(/^failed: .*git hook pre-commit/) });
  });

  test('refuse a job whose message they would not accept, before any request', async () => {
    const batch = await submit({ items: ['a'], commitMessage: undefined, trust: true }, running(), hooksIn('hooks'));

    await expect(batch.ended).rejects.toThrow(/commit-msg hook refuses "Work on «a»".*commitMessage/);
    expect(runtime.rig.model.requests).toEqual([]);
  });
});

describe('on the finished branch', () => {
  const pair = { items: ['a', 'b'], dependsOn: { b: 'a' } };
  const breaksThenMends = ['mv a.txt b.txt', 'git checkout -q HEAD a.txt'];

  test('a check that fails once is tried again, and reported as flaky', async () => {
    const batch = await submit({ ...pair, verify: '[ {{item}} = b ] || [ ! -e b.txt ] || ! mkdir $OUTER/failed' });

    const warnings = [like(/\[ a = b \].* is flaky/)];
    expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { merged: 2 }, warnings });
    expect(batch.asked('b')).toHaveLength(2);
  });

  test('an item that breaks the final check is found, and repaired by its own agent', async () => {
    const batch = await submit(
      { ...pair, finalCheck: '[ -e a.txt ] || [ ! -e b.txt ]' },
      running({ b: breaksThenMends }),
    );

    expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { merged: 2, failed: 0 } });
    expect(batch.asked('b').at(-1).shown).toContain('[ -e a.txt ]');
    expect(batch.sh('git diff --name-only main result')).toBe('a.txt\nb.txt');
    expect([batch.keptRefs(), batch.worktrees()]).toEqual([[], []]);
  });

  test("so is one that breaks an earlier item's check, or else it stays off, and a retry is held to that check too", async () => {
    const batch = await submit(
      { items: ['a', 'b', 'c', 'd'], dependsOn: { b: 'a', c: 'b', d: 'c' }, verify: 'test -e {{item}}.txt' },
      running({ b: breaksThenMends, d: ['mv c.txt d.txt'] }),
    );

    expect(outcomes(await batch.ended)).toEqual({
      a: like(/^merged/),
      b: like(/^merged/),
      c: `merged: Merged as ${batch.sh('git rev-parse result~').slice(0, 12)}.`,
      d: like(/^failed: It was taken off the branch.*test -e c\.txt/),
    });
    expect(batch.asked('b').at(-1).shown).toContain('test -e a.txt');
    expect([batch.subjects(), batch.asked('c').length, batch.worktrees()]).toEqual([['a', 'c', 'b'], 2, []]);
    expect(batch.sh('git diff --name-only main result')).toBe('a.txt\nb.txt\nc.txt');
    expect(new Set(batch.keptRefs().map((ref) => batch.sh(`git ls-tree --name-only ${ref} d.txt`)))).toEqual(
      new Set(['d.txt']),
    );

    expect(await (await send(batch, { retry: batch.id })).ended).toMatchObject({ counts: { failed: 1, merged: 0 } });
    expect(batch.subjects()).toEqual(['a', 'c', 'b']);
  });
});
