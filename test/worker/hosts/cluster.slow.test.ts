// Several workers with homes of their own. test/workflows/hosts.test.ts has the variations.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { checkWorker } from '../../../src/cli/services/readiness';
import { LonghaulClient } from '../../../src/client/client';
import { succeeds } from '../../../src/core/errors';
import { Ledger } from '../../../src/features/batch/state/ledger';
import { temporalTarget } from '../../../src/platform/configuration/temporal';
import { storageIn } from '../../../src/platform/store/storage';
import { waiting } from '../../agent/pipeline/support';
import { itemOf, like, outcomes, running } from '../../features/batch/batches';
import { project } from '../../support/project';
import { LONGHAUL, Program } from '../../support/rig/program';
import { bash, rounds, text } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';
import { gitServer } from './git-server';
import { useS3 } from './s3';

const runtime = useRuntime();
const s3 = useS3();
beforeAll(() => runtime.rig.worker.kill());

/** Machines that have nothing in common but a Temporal server and a new store. */
function cluster(shared = {}) {
  const { rig } = runtime;
  const store = { ...s3(), ...shared };

  function machine(name: string, files = {}) {
    const folder = scratch(files);
    const env = { ...rig.env, ...store, HOME: folder.dir, LONGHAUL_HOME: folder.path('home'), MACHINE: name };
    const start = (...args: string[]) => {
      const program = new Program(process.execPath, [LONGHAUL, ...args], { cwd: folder.dir, env });
      afterTest(() => program.kill());
      return program;
    };
    return { ...folder, name, env, start, longhaul: (...args: string[]) => start(...args).ended };
  }

  async function host(name: string, files = {}) {
    const made = machine(name, files);
    const worker = made.start('worker');
    await until(`the worker of ${name}`, () => {
      if (worker.child.exitCode !== null) throw new Error(worker.output.stderr);
      return succeeds(checkWorker(rig.address, worker.child.pid));
    });
    return { ...made, worker };
  }

  async function clientOn({ env }) {
    const client = await LonghaulClient.connect(temporalTarget(rig.address, env), env);
    afterTest(() => client.close());
    return client;
  }

  return { rig, machine, host, clientOn };
}

function untilAllHaveEnded() {
  const { workflow } = runtime.rig.temporal;
  return until(
    'the end of every workflow',
    async () => (await workflow.count('ExecutionStatus = "Running"')).count === 0,
  );
}

const JOB = {
  prompt: 'Work on «{{item}}».',
  branch: 'result',
  commitMessage: '{{item}}',
  allowedTools: ['Bash'],
  hostTimeout: '10s',
};

function terminateAfterTest(id: string) {
  const workflow = runtime.rig.temporal.workflow.getHandle(id);
  afterTest(() => workflow.terminate().catch(() => undefined));
}

async function spread(names: string[], files?: Record<string, string>) {
  const { rig, host, machine, clientOn } = cluster();
  const { sh, outer } = await project(files);
  const repo = outer.path('remote.git');
  sh(`git clone -q --bare . ${repo}`);
  const hosts = await Promise.all(names.map((name) => host(name)));
  const laptop = machine('laptop');
  const client = await clientOn(laptop);

  async function start(id: string, job: object) {
    terminateAfterTest(id);
    return (await client.batch({ ...JOB, repo, ...job }, id)).result();
  }
  const ledgerOf = (id: string) => new Ledger(storageIn(laptop.env), id);
  const leadOf = async (id: string) => {
    const { host: queue } = await until('the plan', () => ledgerOf(id).findPlan());
    return hosts.find((one) => one.read('home/host-queue.json').includes(queue));
  };
  const git = (script: string) => sh(`git ${script}`, repo);
  return { rig, hosts, laptop, outer, start, ledgerOf, leadOf, git, host };
}

test('a batch spreads over two hosts, and when the one that merges is lost for good, its items go on elsewhere', async () => {
  const { rig, hosts, laptop, outer, start, leadOf, git } = await spread(['a', 'b']);
  const items = ['one', 'two', 'three', 'four', 'five'];
  const [log, go] = [outer.path('log'), outer.path('go')];
  const lines = (kind: string) =>
    outer
      .lines('log')
      .map((line) => line.split(' '))
      .filter(([first]) => first === kind);
  // On each host, one item is held in its set-up and another in its second turn. Checks run in the pool.
  const setup = `case $PWD in */pools/*) exit;; esac; echo "setup $MACHINE" {{item}} >> ${log}; mkdir "$HOME/first" || ${awaitFile(go)}`;
  const released = latch();
  rig.model.play(async (asked) => {
    const item = itemOf(asked);
    if (asked.round === 0) return [bash(`echo $MACHINE > ${item}.txt; echo edit $MACHINE ${item} >> ${log}`)];
    await released.opened;
    return asked.round === 1 ? [bash(`test -s ${item}.txt && echo checked >> ${item}.txt`)] : [text('Done.')];
  });

  const ended = start('spread', {
    items,
    setup,
    verify: 'grep checked {{item}}.txt',
    concurrency: 4,
    dependsOn: { five: 'one' },
    sandbox: false,
  });
  const lead = await leadOf('spread');
  await until('two items on each host', () => lines('setup').length === 4 && lines('edit').length === 2);
  const [, , edited] = lines('edit').find(([, machine]) => machine === lead.name);
  const [, , unbegun] = lines('setup').find(([, machine, item]) => machine === lead.name && item !== edited);
  await until('its checkpoint', () => git('log --all --format= --name-only').includes(`${edited}.txt`));
  await lead.worker.kill();
  released.open();
  outer.write('go', '');
  const result = await ended;

  expect(result).toMatchObject({ isSuccess: true, counts: { merged: 5 } });
  const moved = result.items.filter(({ moves }) => moves);
  expect(Object.fromEntries(moved.map(({ item, moves }) => [item, moves]))).toEqual({
    [edited]: ['checkpoint'],
    [unbegun]: ['start'],
  });
  expect(
    lines('edit')
      .map(([, , item]) => item)
      .sort(),
  ).toEqual(items.toSorted());
  expect(git(`show result:${edited}.txt`)).toBe(`${lead.name}\nchecked`);
  expect(git('log --format=%s main..result').split('\n').sort()).toEqual(items.toSorted());
  expect(git("for-each-ref --format='%(refname)' refs/longhaul")).toMatch(/^refs\/longhaul\/lead-\w+$/);
  const other = hosts.find((one) => one !== lead);
  expect(fs.readdirSync(other.path('home/clones'))).toHaveLength(1);
  expect(fs.readdirSync(other.path('home/worktrees')).filter((name) => !name.startsWith('.'))).toEqual([]);
  await untilAllHaveEnded();

  const page = fs.readFileSync((await laptop.longhaul('report', 'spread')).stdout.trim(), 'utf8');
  expect(page).toContain('Its host was lost, and it went on from its last checkpoint.');
  expect(page).toContain('Its host was lost, and it went on from the start.');
});

test('over the network and in the sandbox, a batch outlasts an outage, repairs, is retried, and is cancelled without a host', async () => {
  const files = { 'shared.txt': 'shared\n', 'items.txt': 'first\nsecond\nbad\n' };
  const { rig, hosts, laptop, outer, start, ledgerOf, leadOf, git } = await spread(['a', 'b'], files);
  const server = await gitServer(outer.dir);
  const repo = `${server.url}/remote.git`;
  const [firstMay, secondMay] = [latch(), latch()];
  const write = (item: string) => `touch ${outer.path('escaped')}; git log -1 && echo ${item} $MACHINE > shared.txt`;
  const agent = running({
    first: [write('first')],
    second: [write('second'), `git diff | grep -q '<<<' && grep -v '^[<=>]' shared.txt > .both; mv .both shared.txt`],
    bad: ['touch bad'],
  });
  rig.model.play(async (asked) => {
    await { first: firstMay, second: secondMay }[itemOf(asked)]?.opened;
    if (asked.round === 0 || !asked.shown.includes('Other work')) return agent(itemOf(asked), asked);
    return asked.round === 1 ? agent(itemOf(asked), asked) : [text('Done.')];
  });

  const job = { repo, items: { file: 'items.txt' }, verify: 'test ! -e bad', verifyAttempts: 1 };
  // The laptop has no repository and no list of items.
  laptop.write('job.json', JSON.stringify({ ...JOB, ...job, concurrency: 2 }));
  expect(await laptop.longhaul('batch', 'job.json', '--dry-run')).toMatchObject({
    code: 0,
    stdout: files['items.txt'],
  });
  terminateAfterTest('net');
  const ended = laptop.longhaul('batch', 'job.json', '--batch-id', 'net', '--output-format', 'json');
  await until('an item on each host', () => rig.model.requests.length === 2);
  server.isUp = false;
  firstMay.open();
  const follower = laptop.start('attach', 'net');
  await until('the notice', () => follower.output.stderr.includes('waits for the remote'));
  await follower.kill();
  server.isUp = true;
  await until('the first merge', () => git('log --format=%s result').includes('first'));
  await until('the bad item', () => ledgerOf('net').endOf(2));
  secondMay.open();

  expect(outcomes(JSON.parse((await ended).stdout))).toEqual({
    first: like(/^merged/),
    second: like(/^merged/),
    bad: like(/^failed/),
  });
  expect(git('show result:shared.txt')).toMatch(/^first (a\nsecond b|b\nsecond a)$/);
  expect(outer.exists('escaped')).toBe(false);

  rig.model.play((asked) => running({ bad: ['touch good'] })('bad', asked));
  expect(await laptop.longhaul('batch', '--retry', 'net', '--batch-id', 'again')).toMatchObject({ code: 0 });
  expect(git('log --format=%s main..result')).toBe('bad\nsecond\nfirst');

  rig.model.play((asked) => (asked.round === 0 ? running()(itemOf(asked), asked) : latch().opened));
  const cancelled = start('cut', { repo, items: ['near', 'far'], branch: 'cut', concurrency: 2 });
  const lead = await leadOf('cut');
  await until('its checkpoint', () => git('log --all --format= --name-only').includes('far.txt'));
  await hosts.find((one) => one !== lead).worker.kill();
  await rig.temporal.workflow.getHandle('cut').cancel();
  const result = await cancelled;

  expect(outcomes(result)).toEqual({
    near: like(/^skipped: It was stopped/),
    far: like(/^skipped: Its host was lost/),
  });
  const [near, far] = [await ledgerOf('cut').endOf(0), await ledgerOf('cut').endOf(1)];
  expect(git(`diff --name-only main ${far.ref}`)).toBe('far.txt');
  expect(far.costUsd).toBeGreaterThan(0);
  expect(result.costUsd).toBeCloseTo(near.costUsd + far.costUsd, 9);
  await untilAllHaveEnded();
});

test('a host that was given up and then wakes changes neither the branch nor the ledger', async () => {
  const {
    rig,
    hosts: [slow],
    outer,
    start,
    ledgerOf,
    git,
    host,
  } = await spread(['slow']);
  const [began, go, prepared] = [outer.path('began'), outer.path('go'), outer.path('prepared')];
  const hold = (what: string) => `if [ $MACHINE = slow ]; then echo ${what} >> ${began}; ${awaitFile(go)}; fi`;
  const job = {
    prompt: undefined,
    items: ['merging', 'working', 'rival'],
    sandbox: false,
    codemod: `echo {{item}} >> ${prepared}; until [ $(wc -l < ${prepared}) -ge 3 ]; do sleep 0.1; done
      if [ {{item}} = working ]; then ${hold('codemod')}; fi; echo $MACHINE > {{item}}.txt`,
    // Both start from the base, so only the merge queue sees their files together.
    verify: `if [ -e merging.txt ] && [ -e rival.txt ]; then ${hold('merge')}; fi`,
  };

  const ended = start('late', job);
  await until('the merge and the codemod', () => outer.lines('began').length === 2);
  slow.worker.child.kill('SIGSTOP');
  await host('other');
  const result = await ended;
  const tip = git('rev-parse result');
  outer.write('go', '');
  slow.worker.child.kill('SIGCONT');
  await until('its attempts to end', () => slow.worker.output.stderr.match(/not found/gi)?.length >= 2);

  expect(result.items).toMatchObject([
    { status: 'merged' },
    { status: 'merged', moves: ['start'] },
    { status: 'merged' },
  ]);
  expect([git('show result:merging.txt'), git('show result:working.txt'), git('rev-parse result')]).toEqual([
    'slow',
    'other',
    tip,
  ]);
  expect(await ledgerOf('late').latestOf(1)).toMatchObject({ record: { standing: 'merged', moves: ['start'] } });
  expect(rig.model.requests.filter((asked) => itemOf(asked) === 'working')).toEqual([]);
});

/** Each worker runs in its machine's folder, so for each this path is another folder, as on real machines. */
const APP = '/proc/self/cwd/app';
const onLinux = process.platform === 'linux' ? describe : describe.skip;

onLinux('with two hosts', () => {
  test('a session goes to the host that has its workspace, and a third machine follows, steers and resumes it', async () => {
    const { rig, host, machine, clientOn } = cluster({ LONGHAUL_ENCRYPTION_KEY: randomBytes(32).toString('hex') });
    const [a, b] = await Promise.all([host('a'), host('b', { 'app/file': '' })]);
    const laptop = machine('laptop');
    const client = await clientOn(laptop);
    const note = bash('echo "$MACHINE $AWS_SECRET_ACCESS_KEY$LONGHAUL_ENCRYPTION_KEY" >> ran');
    rig.model.play(rounds([text('Looking.'), note]));

    // Both wait for the hosts that are listed but dead, so they do that side by side.
    const nowhere = await client.start({ prompt: 'Work.', cwd: '/proc/self/cwd/absent' });
    const session = await client.start({ prompt: 'Work.', cwd: APP }, 'far');
    const [call] = await waiting({ workflow: { query: () => session.status() } });
    expect(await session.approve(call)).toBe(true);

    const attached = await laptop.longhaul('attach', 'far');
    expect(attached).toMatchObject({
      code: 0,
      stdout: 'Done.\n',
      stderr: expect.stringMatching(/Looking\..*Bash echo/s),
    });
    expect((await laptop.longhaul('show', 'far')).stdout).toMatch(/> Work\..*Looking\..*Done\./s);
    await session.result();

    fs.mkdirSync(a.path('app'));
    rig.model.play(rounds([], [note]));
    expect(await a.longhaul('run', 'More.', '--resume', 'far', '--allowedTools', 'Bash')).toMatchObject({ code: 0 });
    expect(b.lines('app/ran')).toEqual(['b ', 'b ']);
    expect(fs.readdirSync(b.path('home/sessions/far'))).not.toContain('transcript');

    await expect(nowhere.result()).rejects.toThrow('No host has the folder /proc/self/cwd/absent (2 hosts answered');
  });
});
