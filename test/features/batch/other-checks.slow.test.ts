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

describe("with a copy of the user's install", () => {
  const manifest = '{"dependencies": {"left": "1"}}';
  const installed = {
    files: { ...files, '.gitignore': 'node_modules\n', 'package.json': manifest },
    before: 'mkdir -p node_modules/left; touch node_modules/left/index.js',
  };
  const agent = running({ drops: ['echo {} > package.json'], keeps: ['npm pkg set description=New'] });

  test.each([
    [{ verify: 'node test/a.js' }, /^failed: .*It changed dependencies in package\.json.*setup/],
    [{ finalCheck: 'node test/a.js' }, /^failed: It changed dependencies/],
    [{ verify: 'node test/a.js', setup: 'true' }, /^merged/],
  ])('an item that changes dependencies under %j is %s', async (job, outcome) => {
    const batch = await start({ items: ['drops'], ...job }, agent, installed);

    expect(outcomes(await batch.ended)).toEqual({ drops: like(outcome) });
  });

  test('an item may change the rest of a manifest', async () => {
    const batch = await start({ items: ['keeps'], verify: 'node test/a.js' }, agent, installed);

    expect(outcomes(await batch.ended)).toEqual({ keeps: like(/^merged/) });
  });

  test('a job whose base has other dependencies is refused', async () => {
    const before = `${installed.before}; git switch -qc old; echo {} > package.json; git commit -qam Old; git switch -q main`;
    const batch = await start({ items: ['keeps'], verify: 'true', base: 'old' }, agent, { ...installed, before });

    expect(await batch.ended).toMatchObject({ code: 1, result: like(/other dependencies.*package\.json.*setup/) });
  });
});
