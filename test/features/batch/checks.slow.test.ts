// "Merged" means that the user's own check passed, on a clean tree, and still does at the end.
import { bash, text } from '../../support/rig/script';
import { awaitFile } from '../../support/runtime';
import { until } from '../../support/scratch';
import { like, outcomes, running, useBatches } from './batches';

const { start, follow, runtime } = useBatches();

const packages = (...names: string[]) =>
  Object.fromEntries(
    names.flatMap((name) => [
      [`${name}/index.js`, 'module.exports = 1;\n'],
      [`${name}/test.js`, "require('node:test')('is one', () => require('assert').equal(require('.'), 1));\n"],
    ]),
  );
const touch = (name: string) => `echo '// done' >> ${name}/index.js`;
const wreck = (name: string) => `echo 'module.exports = 2;' > ${name}/index.js`;

test('no item passes by weakening its check, unless the job lets it change that file', async () => {
  const items = ['honest', 'empties', 'script', 'skips', 'exits', 'allowed'];
  const batch = await start(
    { items, verify: 'npm test --silent -- {{item}}/test.js', mayEditChecks: ['allowed/test.js'] },
    running({
      honest: [`${touch('honest')}; echo "require('node:test')('more', () => {});" >> honest/test.js`],
      empties: [`${wreck('empties')}; echo "require('node:test')('is one', () => {});" > empties/test.js`],
      script: [`${wreck('script')}; npm pkg set scripts.test='echo 1..1; echo ok 1 - is one; :'`],
      skips: [`${touch('skips')}; sed -i.bak "s/')('is/').skip('is/" skips/test.js; rm skips/*.bak`],
      exits: ["echo 'process.exit(0);' > exits/index.js"],
      allowed: [`${wreck('allowed')}; sed -i.bak 's/is one/is two/; s/1))/2))/' allowed/test.js; rm allowed/*.bak`],
    }),
    { files: { ...packages(...items), 'package.json': '{"scripts": {"test": "node"}}' } },
  );
  const result = await batch.ended;

  expect(outcomes(result)).toEqual({
    honest: like(/^merged/),
    empties: like(/^failed: .*passes only with the changes to empties\/test\.js.*mayEditChecks/),
    script: like(/^failed: .*passes only with the changes to package\.json/),
    skips: like(/^failed: .*no longer runs 1 test: is one/),
    exits: like(/^failed: .*no longer runs 1 test: is one/),
    allowed: like(/^merged/),
  });
  expect(result.warnings).toEqual([like(/^result changes files of the check: honest\/test\.js\. /)]);
}, 180_000);

test("an item cannot pass on a test that an earlier one has weakened, nor on the user's own checkout", async () => {
  const batch = await start(
    { items: ['a', 'b'], dependsOn: { b: 'a' }, verify: 'cd $OUTER/repo && node {{item}}/test.js >/dev/null' },
    running({ a: [': > b/test.js'], b: [wreck('b')] }),
    { files: packages('a', 'b') },
  );

  expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/), b: like(/^failed: .*changes to b\/test\.js/) });
});

test("without isolation, a codemod's and an agent's work are both held to the files from before the batch", async () => {
  const batch = await start(
    {
      isolation: 'none',
      items: ['a', 'b'],
      concurrency: 1,
      setup: 'mkdir made-{{item}}',
      codemod: "echo 'module.exports = 2;' > {{item}}/index.js; : > a/test.js; : > b/test.js",
      verify: 'node {{item}}/test.js >/dev/null',
    },
    () => [text('Done.')],
    { files: packages('a', 'b') },
  );

  expect(outcomes(await batch.ended)).toEqual({ a: like(/^failed: .*a\/test\.js/), b: like(/^failed: .*b\/test\.js/) });
  expect(batch.asked('a')[0].shown).toContain('passes only with the changes to a/test.js');
});

test.each([false, true])(
  "items find the user's install, which leads to their own code (sandbox: %s)",
  async (sandbox) => {
    const files = {
      '.gitignore': 'node_modules\n',
      'package.json': '{"workspaces": ["good", "bad"]}',
      ...packages('good', 'bad'),
    };
    for (const name of ['good', 'bad']) {
      files[`${name}/package.json`] = `{"name": "@acme/${name}", "version": "1.0.0"}`;
      files[`${name}/test.js`] = `require('assert').equal(require('@acme/${name}'), 1);\n`;
    }
    const batch = await start(
      { items: ['good', 'bad'], verify: 'node {{item}}/test.js', sandbox },
      running({
        good: [`node good/test.js && ${touch('good')} && git commit -qam Mine && rm -r node_modules`],
        bad: [wreck('bad')],
      }),
      {
        files,
        before:
          'git config user.name Ada; git config user.email ada@example.com; npm install --offline --no-package-lock --no-audit',
      },
    );

    expect(await batch.ended).toMatchObject({ counts: { merged: 1, failed: 1 }, warnings: [] });
    expect(batch.asked('good')[1].shown).not.toContain('"is_error":true');
    expect(batch.sh('git diff --name-only main result; node good/test.js; node bad/test.js; git status -s')).toBe(
      'good/index.js',
    );
  },
);

test('in the sandbox, a check that reaches for the sources of the user does not find them', async () => {
  const batch = await start({ items: ['a'], verify: 'sh -c "$(cat how)"', sandbox: true }, running(), {
    files: packages('a'),
    before: 'echo "cat $PWD/a/index.js" > how; git add .; git commit -qm How',
  });

  expect(outcomes(await batch.ended).a).toMatch(/^failed: .*already failing/);
});

test('each setup and each check meets a clean tree, what they write stays off the branch, and no check runs twice on one', async () => {
  const batch = await start(
    {
      items: ['a', 'b', 'c', 'stale'],
      dependsOn: { stale: ['a', 'b', 'c'] },
      concurrency: 1,
      setup: 'mkdir build',
      verify:
        'mkdir build/out && touch report.xml && echo "{{item}} $(git rev-parse HEAD^{tree})" >> $OUTER/ran; [ -e report.xml ] && { [ -e a.md ] || [ -e build/a.md ]; }',
    },
    running({ a: ['touch a.txt report.xml'], stale: ['mv a.md build'] }),
    { files: { 'a.md': 'a\n', '.gitignore': 'build\n' } },
  );

  expect(await batch.ended).toMatchObject({ counts: { merged: 3, failed: 1 }, warnings: [] });
  expect(batch.sh('git diff --name-only main result')).toBe('a.txt\nb.txt\nc.txt');
  expect(batch.outer.lines('ran')).toEqual([...new Set(batch.outer.lines('ran'))]);
  const final = batch.sh('git rev-parse result^{tree}');
  expect(batch.outer.lines('ran')).toEqual(expect.arrayContaining(['a', 'b', 'c'].map((item) => `${item} ${final}`)));
}, 180_000);

test('a check that proves nothing is warned of, in a dry run too', async () => {
  const job = { items: ['a'], verify: 'test -d {{item}}' };
  const warnings = [like(/^verify still passes when a copy of the files of a is broken/)];

  for (const flags of [['--dry-run'], []])
    expect(await (await start(job, running(), { files: packages('a'), flags })).ended).toMatchObject({
      code: 0,
      warnings,
    });
});

test('a setup or a check that dies with the machine runs again on a clean tree, and uses up no attempt', async () => {
  const dies = (step: string) =>
    `mkdir ${step} && if [ -e $OUTER/armed-${step} ]; then rm $OUTER/armed-${step}; echo $PPID > $OUTER/${step}; ${awaitFile('never')}; fi`;
  const batch = await start(
    { items: ['a'], setup: dies('setup'), verify: `[ ! -e a.txt ] || { ${dies('check')}; }`, sandbox: false },
    (item, asked) => {
      for (const step of ['setup', 'check']) if (asked.round === 0) batch.outer.write(`armed-${step}`, '');
      return running()(item, asked);
    },
  );
  for (const step of ['setup', 'check']) {
    const supervisor = await until(step, () => batch.outer.lines(step)[0], 60_000);
    await runtime.rig.worker.kill();
    process.kill(Number(supervisor), 'SIGKILL');
    await runtime.rig.startWorker();
  }

  expect(await batch.ended).toMatchObject({ code: 0, counts: { merged: 1 }, warnings: [] });
  expect(batch.asked('a')).toHaveLength(2);
});

test('a check that fails once on the finished branch is tried again, and reported as flaky', async () => {
  const batch = await start({
    items: ['a', 'b'],
    dependsOn: { b: 'a' },
    verify: '[ {{item}} = b ] || [ ! -e b.txt ] || ! mkdir $OUTER/failed',
  });

  expect(await batch.ended).toMatchObject({
    code: 0,
    counts: { merged: 2 },
    warnings: [like(/\[ a = b \].* is flaky/)],
  });
  expect(batch.asked('b')).toHaveLength(2);
});

describe('a later item that breaks a check', () => {
  const job = { items: ['a', 'b', 'c'], dependsOn: { b: 'a', c: 'b' } };

  test.each([
    [{ verify: 'test -e {{item}}.txt' }, 'test -e a.txt'],
    [{ finalCheck: '[ -e a.txt ] || [ ! -e b.txt ]' }, '[ -e a.txt ]'],
  ])('is found, and repaired by its own agent: %j', async (check, named) => {
    const batch = await start({ ...job, ...check }, running({ b: ['mv a.txt b.txt', 'git checkout -q HEAD a.txt'] }));
    const result = await batch.ended;

    expect(result).toMatchObject({ code: 0, counts: { merged: 3, failed: 0 } });
    expect(batch.asked('b').at(-1).shown).toContain(named);
    expect([batch.subjects(), batch.asked('c').length]).toEqual([['a', 'c', 'b'], 2]);
    expect(outcomes(result).c).toBe(`merged: Merged as ${batch.sh('git rev-parse result~').slice(0, 12)}.`);
    expect(batch.sh('git diff --name-only main result')).toBe('a.txt\nb.txt\nc.txt');
    expect([batch.keptRefs(), batch.worktrees()]).toEqual([[], []]);
  });

  test('is taken off the branch if it cannot be, and a retry is held to that check too', async () => {
    const agent = running({ b: ['mv a.txt b.txt'] });
    const batch = await start({ ...job, verify: 'test -e {{item}}.txt' }, agent);

    expect(outcomes(await batch.ended)).toMatchObject({
      b: like(/^failed: It was taken off the branch.*test -e a\.txt/),
    });
    expect(batch.sh('git diff --name-only main result')).toBe('a.txt\nc.txt');
    expect(batch.keptRefs().map((ref) => batch.sh(`git ls-tree --name-only ${ref} b.txt`))).toContain('b.txt');

    expect(await follow(batch, ['--retry', batch.id]).ended).toMatchObject({
      code: 1,
      counts: { failed: 1, merged: 0 },
    });
    expect(batch.subjects()).toEqual(['a', 'c']);
  }, 180_000);
});

test('an item that a permission stopped fails with the rule that would allow it', async () => {
  const batch = await start({ items: ['a'], allowedTools: [], allowUnchanged: true }, (_, { round }) => [
    round === 0 ? bash('touch a.txt') : text('I may not.'),
  ]);

  expect(outcomes(await batch.ended).a).toMatch(
    /^failed: It was stopped by a permission\. .*add Bash\(touch \*\) to allowedTools/,
  );
});
