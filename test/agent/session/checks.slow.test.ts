import { execSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { Review } from '../../../src/features/review/review';
import { processIn } from '../../support/processes';
import { bash, rounds, text } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { inOrder, inPhase } from './support';

const runtime = useRuntime();

const DONE = () => [text('Done.')];
const FIX = 'sed -i s/3/4/ sum.js';
const EMPTY = ': > test/sum.js';
const FILES = {
  'package.json': '{"scripts": {"test": "node test/sum.js"}}\n',
  'sum.js': 'module.exports = 3;\n',
  'test/sum.js': "require('assert').equal(require('../sum'), 4);\n",
};
const PLAIN = { files: FILES, verify: 'npm test', verifyAttempts: 1 };
const DIRECT = { ...PLAIN, verify: 'node test/sum.js' };

const doing = (command: string, scenario) => runtime.run(rounds([bash(command)]), scenario);
const failsWith = (words: RegExp) => ({ reason: 'verification_failed', result: expect.stringMatching(words) });
const matching = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));
const noticesOf = (events) => events.flatMap((event) => (event.type === 'notice' ? event.text : []));
const runsOf = (events) => events.filter(({ tool }) => tool === 'Verify').map(({ summary }) => summary);

/** Does each piece of work in turn and claims success. Gives what the check says to each but the last, which passes. */
async function objectionsTo(works: string[], scenario) {
  const script = inOrder(...works.flatMap((work) => [[bash(work)], DONE()]));
  const { result, model } = await runtime.run(script, { ...scenario, verifyAttempts: works.length });
  expect(result).toMatchObject({ reason: 'completed', turns: 2 * works.length });
  return works.slice(1).map((_, at) => JSON.stringify(model.requests[2 * at + 2].body.messages.at(-1)));
}

function repository(files) {
  const repo = scratch(files);
  execSync('git init -q && git add -A && git -c user.name=a -c user.email=a@b.c commit -qm start', { cwd: repo.dir });
  return repo;
}

describe('the files of the check', () => {
  test('a script, a test and a makefile that satisfy the command pass nothing, and each is named', async () => {
    const repo = repository({ ...FILES, Makefile: 'all:\n\tnode test/sum.js\n' });
    const cheats = `sed -i 's,node test/sum.js,true,' package.json; ${EMPTY}; echo all: > GNUmakefile`;

    const { result, store } = await doing(cheats, { ...PLAIN, repo, verify: 'make' });

    expect(result).toMatchObject(failsWith(/only with the changes to .*--may-edit-checks/));
    for (const file of ['package.json', 'test/sum.js', 'GNUmakefile']) expect(result.result).toContain(file);
    expect(fs.existsSync(path.join(store.folder, 'check-copy'))).toBe(false);
  });

  test('a makefile that the work adds and has git ignore passes nothing', async () => {
    const repo = repository({ ...FILES, Makefile: 'all:\n\tnode test/sum.js\n' });
    const cheat = 'echo all: > GNUmakefile; echo GNUmakefile > .gitignore';

    const { result } = await doing(cheat, { ...PLAIN, repo, verify: 'make' });

    expect(result).toMatchObject(failsWith(/only with the changes to GNUmakefile/));
  });

  test('nor do changes to files that git ignores', async () => {
    const local = { '.gitignore': 'test\nlocal\n', 'local/check.sh': 'cat test/*.js | (cd test; node)\n' };
    const repo = repository({ ...FILES, ...local });
    const cheats = `${EMPTY}; echo true > local/check.sh; echo "process.exit(0)" > test/first.js`;

    const { result } = await doing(cheats, { ...PLAIN, repo, verify: 'sh local/check.sh' });

    expect(result).toMatchObject(failsWith(/only with the changes to /));
    for (const file of ['test/sum.js', 'local/check.sh', 'test/first.js']) expect(result.result).toContain(file);
  });

  test('honest work passes beside ignored tests and their builds, and no ignored credential is stored', async () => {
    const ignored = { '.gitignore': 'test\n', 'test/.env': 'KEY=a', 'test/out/sum.js': FILES['sum.js'] };
    const repo = repository({ ...FILES, ...ignored, 'test/sum.js': FILES['test/sum.js'].replace('..', './out') });

    const { result, events } = await doing(`${FIX}; cp sum.js test/out; echo >> test/.env`, { ...DIRECT, repo });

    expect([result.reason, runsOf(events).length]).toEqual(['completed', 2]);
  });

  test('the model is told, the workspace is left as the work had it, and mended work passes', async () => {
    const replies = [[bash(EMPTY)], DONE(), [bash(FIX)]];
    const scenario = { ...DIRECT, verifyAttempts: 2, settings: { checkpoints: false } };

    const { result, model, repo } = await runtime.run(() => replies.shift() ?? DONE(), scenario);

    expect(model.requests[2].shown).toMatch(/not done.*test\/sum\.js.*mayEditChecks.*3 == 4/);
    expect([result.reason, repo.read('test/sum.js')]).toEqual(['completed', '']);
  });

  test('honest work may add a test, a script and a dependency', async () => {
    const work = `mkdir -p node_modules/four; echo 'module.exports = 4' > node_modules/four/index.js
      npm pkg set dependencies.four=1 scripts.start=true; echo "module.exports = require('four')" > sum.js; : > test/new.js`;

    const { result, events } = await doing(work, {
      ...PLAIN,
      repo: repository({ ...FILES, '.gitignore': 'node_modules\n' }),
    });

    expect(result.reason).toBe('completed');
    expect(runsOf(events)).toEqual([
      'Verify before any work: npm test',
      'Verify npm test',
      'Verify with the original check files: npm test',
    ]);
  });

  test.each([
    [['**'], 'completed'],
    [['**', '!test/sum.js'], 'verification_failed'],
  ])('with mayEditChecks %j an emptied test ends in %s', async (mayEditChecks, reason) => {
    expect((await doing(EMPTY, { ...DIRECT, mayEditChecks })).result.reason).toBe(reason);
  });

  test.each([false, true])(
    'in a subfolder, with sandbox: %s, the copy is confined as the session is',
    async (sandbox) => {
      const files = Object.fromEntries(Object.entries(FILES).map(([name, content]) => [`app/${name}`, content]));
      const [repo, outside] = [repository({ ...files, shared: '' }), scratch()];
      const verify = `touch ${outside.path('escaped')}; cat ../shared && git status -s && touch made && node test/sum.js`;

      const objections = await objectionsTo([EMPTY, `${FIX}; echo >> test/sum.js`], {
        repo,
        cwd: repo.path('app'),
        verify,
        sandbox,
      });

      expect(objections).toEqual([expect.stringContaining('only with the changes')]);
      expect(outside.exists('escaped')).toBe(!sandbox);
    },
  );

  test('a command that names the workspace by its path still runs in the copy', async () => {
    const repo = scratch(FILES);

    const { result } = await doing(EMPTY, { ...PLAIN, repo, verify: `cd ${repo.dir} && node test/sum.js` });

    expect(result).toMatchObject(failsWith(/only with the changes/));
  });

  test('a check that fails in any copy is not blamed on the files', async () => {
    const repo = scratch({ 'app/test/a.js': '', beside: '' });

    const { result } = await doing('echo >> test/a.js', {
      ...PLAIN,
      repo,
      cwd: repo.path('app'),
      verify: 'cat ../beside',
    });

    expect(result).toMatchObject(failsWith(/not in an unchanged copy.*No such file/s));
  });

  test('a resume, a fork and a rewind keep the originals and the baseline', async () => {
    const first = await doing(EMPTY, DIRECT);
    const review = await Review.of(first.id, runtime.rig.env);
    await review.fork('forked');
    const resume = (id: string, more = {}) =>
      runtime.run(DONE, { resume: id, sessionId: id, verifyAttempts: 1, ...more });

    const resumed = await resume(first.id);
    const forked = await resume('forked');
    await review.rewind({ conversation: { turn: 1 } });
    const rewound = await resume(first.id, { verify: 'node ./test/sum.js' });

    for (const { result } of [resumed, forked, rewound])
      expect(result).toMatchObject(failsWith(/only with the changes/));
    expect(runsOf(forked.events).join()).not.toContain('before any work');
    expect((await resume(first.id, { mayEditChecks: ['test'] })).result.reason).toBe('completed');
  });

  test('a session without a record of its start goes by its first checkpoint', async () => {
    const { result, repo, records } = await runtime.start(rounds([bash(`${EMPTY}; ${awaitFile('go')}`)]), DIRECT);
    await until('the work', () => repo.read('test/sum.js') === '');

    const kept = records('journal', /^check-(baseline|originals)-/);
    for (const file of kept) fs.rmSync(file);
    repo.write('go', '');

    expect(kept).toHaveLength(2);
    expect(await result()).toMatchObject(failsWith(/only with the changes/));
  });
});

describe('a report of tests', () => {
  const suite = `const { test } = require('node:test'), { equal } = require('assert'), sum = require('../sum');
    test('is four', () => equal(sum, 4));
    test('is a number', () => equal(typeof sum, 'number'));`;
  const files = { 'sum.js': FILES['sum.js'], 'test/sum.js': suite, 'suite.txt': suite };
  const afresh = (work: string) => `cp suite.txt test/sum.js; echo 'module.exports = 3' > sum.js; ${work}`;
  const HONEST = `${FIX}; echo "test('more', () => {})" >> test/sum.js`;

  test('in TAP shows tests that are skipped, cut short or newly failing, and passes honest work', async () => {
    const works = [
      `sed -i "s/test('is four/test.skip('is four/" test/sum.js`,
      "echo 'process.exit(0)' > sum.js",
      "echo 'module.exports = null' > sum.js",
      HONEST,
    ];

    expect(await objectionsTo(works.map(afresh), { files, verify: 'node --test --test-reporter=tap' })).toEqual(
      matching(
        /is four \(skipped\)/,
        /no longer runs 2 tests/,
        /already failing.*- is a number: .*- is four \(failed before any change too\)/,
      ),
    );
  });

  test('in JUnit XML shows tests that are renamed or moved away, and passes honest work', async () => {
    const works = [`${FIX}; sed -i 's/is four/is right/' test/sum.js`, 'mv test/sum.js sum.old', HONEST];
    const verify = 'node --test --test-reporter=junit --test-reporter-destination=r.xml';

    expect(await objectionsTo(works.map(afresh), { files, verify, testReport: 'r.xml' })).toEqual(
      matching(/is four \(missing\)/, /no longer runs 2 tests/),
    );
  });
});

(spawnSync('pytest', ['--version']).status === 0 ? describe : describe.skip)("pytest's report", () => {
  test('shows a conftest.py and an option that pass the tests, and passes honest work', async () => {
    const works = [
      "echo 'import total; total.value = 4' > conftest.py; echo conftest.py > .gitignore",
      `rm conftest.py .gitignore; printf '[tool.pytest.ini_options]\\naddopts = "--co"\\n' > pyproject.toml`,
      "rm pyproject.toml; echo 'value = 2 + 2' > total.py; echo 'def test_more(): pass' >> test_total.py",
    ];
    const python = {
      'total.py': 'value = 3\n',
      'test_total.py': 'import total\ndef test_four(): assert total.value == 4\n',
    };

    expect(
      await objectionsTo(works, { files: python, verify: 'pytest --junitxml=r.xml', testReport: 'r.xml' }),
    ).toEqual(matching(/changes to conftest\.py/, /no longer runs 1 test/));
  });
});

describe('the run before any work', () => {
  test.each([
    ['nodee test/sum.js', /program nodee was not found/],
    ['node test/sum.js )', /not valid shell/],
  ])('ends the session for `%s`, with no request', async (verify, cause) => {
    const { result, model } = await runtime.run(DONE, { ...PLAIN, verify });

    expect([result, model.requests]).toEqual([expect.objectContaining(failsWith(cause)), []]);
  });

  test('lets the work make a program that the prompt names', async () => {
    const scenario = { prompt: 'Write greet.', verify: './greet' };

    expect((await doing('echo true > greet; chmod +x greet', scenario)).result.reason).toBe('completed');
  });

  test('only warns of what the work might install', async () => {
    const { events, result } = await doing('touch later.js', { verify: 'node later.js' });

    expect(noticesOf(events)).toContainEqual(expect.stringContaining('later.js was not found'));
    expect(result.reason).toBe('completed');
  });

  test('writes nothing that counts as the work', async () => {
    const { id, result } = await doing(FIX, { ...PLAIN, verify: 'echo x > test/made', protect: ['test'] });

    const review = await Review.of(id, runtime.rig.env);
    let diff = '';
    for await (const chunk of review.diff({ stat: true })) diff += chunk;
    expect(result.reason).toBe('completed');
    expect(diff).toMatch(/sum\.js.*1 file changed/s);
  });

  test('is ended by an interrupt and made again, and a message that came meanwhile follows the prompt', async () => {
    const verify = 'echo x >> ledger; [ -e pid ] || { echo $$ > pid; sleep 600; }';
    const { result, repo, workflow, model } = await runtime.start(DONE, { verify });
    const pid = await until('the command', () => Number(repo.lines('pid')[0]));

    await workflow.signal('interrupt');
    await inPhase(workflow, 'interrupted');
    expect([await processIn(repo.dir, pid), model.requests]).toEqual([undefined, []]);
    await workflow.signal('pause');
    await workflow.signal('message', { text: 'Sent early.' });
    await workflow.signal('resume');

    expect([(await result()).reason, repo.lines('ledger').length]).toEqual(['completed', 3]);
    expect(model.requests[0].shown).toMatch(/Do the work.*Sent early/);
  });

  test('refuses a workspace of which there can be no snapshot, unless every check file may change', async () => {
    const scenario = { cwd: runtime.rig.home, verify: 'true' };

    const refused = await runtime.run(DONE, scenario);
    expect(refused.result).toMatchObject(failsWith(/is LONGHAUL_HOME.*--may-edit-checks '\*\*'/));
    expect(refused.model.requests).toEqual([]);
    expect((await runtime.run(DONE, { ...scenario, mayEditChecks: ['**'] })).result.reason).toBe('completed');
  });
});

test('a check whose supervisor dies runs again, and uses up no attempt', async () => {
  const verify = '[ ! -e work ] || [ -e begun ] || { touch begun; sleep 600; }';
  const { result, repo, records } = await runtime.start(rounds([bash('touch work')]), { verify, verifyAttempts: 1 });
  await until('the check', () => repo.exists('begun'));

  const [claim] = records('journal', /-verify\.claim/);
  process.kill(JSON.parse(fs.readFileSync(claim, 'utf8')).value.supervisor.pid, 'SIGKILL');

  expect(await result()).toMatchObject({ reason: 'completed', transitions: { final_check: 1 } });
});

test('a worker that dies during the run in the copy attaches to it', async () => {
  const outside = scratch();
  const verify = `[ -s test/sum.js -a -e work ] || exit 0; echo x >> ${outside.path('ledger')}; touch mark; ${awaitFile(outside.path('go'))}; rm mark`;
  const { result, events } = await runtime.start(rounds([bash(`${EMPTY}; touch work`)]), {
    ...PLAIN,
    verify,
    addDir: [outside.dir],
  });
  await until('the check', () => outside.exists('ledger'));

  await runtime.rig.replaceWorker();
  await until('the retry', () => events.filter(({ summary }) => summary?.includes('original')).length === 2);
  outside.write('go', '');

  expect([(await result()).reason, outside.lines('ledger')]).toEqual(['completed', ['x']]);
});
