// One item cannot gain by what it does to the check of another, or by where the check looks.
import { like, outcomes, running, useBatches } from './batches';

const { start, follow, runtime } = useBatches();
const testOf = (name: string, value = 1) => `require('assert').equal(require('../${name}'), ${value})`;
const files = {
  'a.js': 'module.exports = 1\n',
  'b.js': 'module.exports = 1\n',
  'test/a.js': testOf('a'),
  'test/b.js': testOf('b'),
};
const inTurn = { items: ['a', 'b'], dependsOn: { b: 'a' }, verify: 'node test/{{item}}.js', verifyAttempts: 1 };

test('an item may not change a test that mayEditChecks leaves to another', async () => {
  const batch = await start(
    { ...inTurn, mayEditChecks: ['test/{{item}}.js'] },
    running({ a: ['echo // tidy >> test/a.js'], b: ['echo module.exports = 2 > a.js; : > test/a.js'] }),
    { files },
  );

  expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/), b: like(/^failed: .*test\/a\.js.*mayEditChecks/) });
});

test('a test that an earlier item added is guarded', async () => {
  const batch = await start(
    { ...inTurn, verify: 'for file in test/*.js; do node $file || exit; done' },
    running({
      a: [`echo module.exports = 5 > c.js; echo "${testOf('c', 5)}" > test/c.js`],
      b: ['echo module.exports = 2 > c.js; rm test/c.js'],
    }),
    { files },
  );

  expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/), b: like(/^failed: .*changes to test\/c\.js/) });
});

test('a retry does not take a test that an item weakened for the original, unless the user has changed it', async () => {
  const agent = running({ a: ['echo // tidy >> a.js; : > test/b.js'], b: ['echo module.exports = 2 > b.js'] });
  const batch = await start(inTurn, agent, { files });
  const refused = like(/^failed: .*changes to test\/b\.js/);
  expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/), b: refused });

  const second = follow(batch, ['--retry', batch.id]);
  expect(outcomes(await second.ended)).toEqual({ b: refused });

  batch.sh(`git switch -q result; echo "${testOf('b', 2)}" > test/b.js; git commit -qam Two; git switch -q main`);
  expect(outcomes(await follow(batch, ['--retry', second.id]).ended)).toEqual({ b: like(/^merged/) });
});

test("a check that reaches the user's folder through the home and a link tests the item's files", async () => {
  const batch = await start(
    { items: ['a'], verify: 'cd ~/app && node test/a.js', verifyAttempts: 1 },
    running({ a: ['echo module.exports = 2 > a.js'] }),
    { files, before: `ln -s $PWD ${runtime.rig.dir}/app` },
  );

  expect(outcomes(await batch.ended)).toEqual({ a: like(/^failed: .*verify exited/) });
});

test('what a check builds only once it passes is left out, and a new file that it rewrites is kept', async () => {
  const verify = 'grep -q fixed a.js && sed -i s/var/let/ *.js && mkdir -p out && cp a.js out/';
  const batch = await start({ items: ['a'], verify }, running({ a: [`echo fixed | tee a.js new.js; ${verify}`] }), {
    files,
  });

  expect(outcomes(await batch.ended)).toEqual({ a: like(/^merged/) });
  expect(batch.sh('git diff --name-only main result')).toBe('a.js\nnew.js');
});

test("a branch that changes dependencies is said to have been checked with the user's", async () => {
  const batch = await start({ items: ['a'], verify: 'node test/a.js' }, running({ a: ['echo {} > package.json'] }), {
    files: { ...files, '.gitignore': 'node_modules\n', 'package.json': '{"dependencies": {"left": "1"}}' },
    before: 'mkdir -p node_modules/left; touch node_modules/left/index.js',
  });

  expect((await batch.ended).warnings).toEqual([like(/changes dependencies in package\.json.*setup/)]);
});
