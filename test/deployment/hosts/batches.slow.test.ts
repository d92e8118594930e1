import fs from 'node:fs';
import { Ledger } from '../../../src/features/batch/ledger';
import { storageIn } from '../../../src/platform/store/storage';
import { itemOf, like, outcomes, running } from '../../features/batch/batches';
import { project } from '../../support/project';
import { bash, text } from '../../support/rig/script';
import { awaitFile, latch } from '../../support/runtime';
import { afterTest, until } from '../../support/scratch';
import { useCluster } from './cluster';
import { gitServer } from './git-server';

const cluster = useCluster();

function untilAllHaveEnded() {
  const { workflow } = cluster().rig.temporal;
  return until(
    'the end of every workflow',
    async () => (await workflow.count('ExecutionStatus = "Running"')).count === 0,
  );
}

async function spread(names: string[], files?: Record<string, string>) {
  const { rig, host, machine } = cluster();
  const { sh, outer } = await project(files);
  const repo = outer.path('remote.git');
  sh(`git clone -q --bare . ${repo}`);
  const hosts = [];
  for (const name of names) hosts.push(await host(name));
  const laptop = machine('laptop');

  function start(id: string, job: object) {
    const defaults = {
      prompt: 'Work on «{{item}}».',
      repo,
      branch: 'result',
      commitMessage: '{{item}}',
      allowedTools: ['Bash'],
      hostTimeout: '20s',
    };
    laptop.write('job.json', JSON.stringify({ ...defaults, ...job }));
    afterTest(() =>
      rig.temporal.workflow
        .getHandle(id)
        .terminate()
        .catch(() => undefined),
    );
    return laptop
      .longhaul('batch', 'job.json', '--batch-id', id, '--output-format', 'json')
      .then(({ stdout }) => JSON.parse(stdout));
  }
  const ledgerOf = (id: string) => new Ledger(storageIn(laptop.env), id);
  const leadOf = async (id: string) => {
    const { host: queue } = await until('the plan', () => ledgerOf(id).findPlan());
    return hosts.find((one) => one.read('home/host-queue.json').includes(queue));
  };
  const git = (script: string) => sh(`git ${script}`, repo);
  return { rig, hosts, laptop, outer, start, ledgerOf, leadOf, git, host };
}

test('a batch spreads over three hosts, and when the one that merges is lost for good, its items go on elsewhere', async () => {
  const { rig, hosts, laptop, outer, start, leadOf, git } = await spread(['a', 'b', 'c']);
  const items = ['one', 'two', 'three', 'four', 'five', 'six', 'seven', 'eight'];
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

  const ended = start('three', {
    items,
    setup,
    verify: 'grep checked {{item}}.txt',
    concurrency: 6,
    dependsOn: { eight: 'one' },
    sandbox: false,
  });
  const lead = await leadOf('three');
  await until('two items on each host', () => lines('setup').length === 6 && lines('edit').length === 3);
  const [, , edited] = lines('edit').find(([, machine]) => machine === lead.name);
  const [, , unbegun] = lines('setup').find(([, machine, item]) => machine === lead.name && item !== edited);
  await until('its checkpoint', () => git('log --all --format= --name-only').includes(`${edited}.txt`));
  await lead.worker.kill();
  released.open();
  outer.write('go', '');
  const result = await ended;

  expect(result).toMatchObject({ is_error: false, counts: { merged: 8 } });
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
  for (const host of hosts.filter((one) => one !== lead)) {
    expect(fs.readdirSync(host.path('home/clones'))).toHaveLength(1);
    expect(fs.readdirSync(host.path('home/worktrees')).filter((name) => !name.startsWith('.'))).toEqual([]);
  }
  await untilAllHaveEnded();

  const page = fs.readFileSync((await laptop.longhaul('report', 'three')).stdout.trim(), 'utf8');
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
  const ended = start('net', { ...job, concurrency: 2 });
  await until('an item on each host', () => rig.model.requests.length === 2);
  server.isUp = false;
  firstMay.open();
  const follower = laptop.start('attach', 'net');
  await until('the notice', () => follower.output.stderr.includes('waits for the remote'));
  server.isUp = true;
  await until('the first merge', () => git('log --format=%s result').includes('first'));
  await until('the bad item', () => ledgerOf('net').endOf(2));
  secondMay.open();

  expect(outcomes(await ended)).toEqual({ first: like(/^merged/), second: like(/^merged/), bad: like(/^failed/) });
  expect(git('show result:shared.txt')).toMatch(/^first (a\nsecond b|b\nsecond a)$/);
  expect(outer.exists('escaped')).toBe(false);

  rig.model.play((asked) => running({ bad: ['touch good'] })('bad', asked));
  expect(await laptop.longhaul('batch', '--retry', 'net', '--batch-id', 'again')).toMatchObject({ code: 0 });
  expect(git('log --format=%s main..result')).toBe('bad\nsecond\nfirst');

  rig.model.play((asked) => (asked.round === 0 ? running()(itemOf(asked), asked) : latch().opened));
  const cancelled = start('cut', { repo, items: ['near', 'far'], branch: 'cut', concurrency: 2, hostTimeout: '10s' });
  const lead = await leadOf('cut');
  await until('its checkpoint', () => git('log --all --format= --name-only').includes('far.txt'));
  await hosts.find((one) => one !== lead).worker.kill();
  await laptop.longhaul('cancel', 'cut');
  const result = await cancelled;

  expect(outcomes(result)).toEqual({
    near: like(/^skipped: It was stopped/),
    far: like(/^skipped: Its host was lost/),
  });
  const [near, far] = [await ledgerOf('cut').endOf(0), await ledgerOf('cut').endOf(1)];
  expect(git(`diff --name-only main ${far.ref}`)).toBe('far.txt');
  expect(far.costUsd).toBeGreaterThan(0);
  expect(result.total_cost_usd).toBeCloseTo(near.costUsd + far.costUsd, 9);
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
    allowedTools: [`Edit(/${outer.dir}/**)`],
    codemod: `echo {{item}} >> ${prepared}; until [ $(wc -l < ${prepared}) -ge 3 ]; do sleep 0.02; done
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

test('a repo that cannot be used is refused before anything runs, in a dry run too', async () => {
  const { laptop, outer, start } = await spread(['a']);
  const absent = outer.path('absent.git');

  expect(await start('absent', { items: ['one'], repo: absent })).toMatchObject({
    result: expect.stringMatching(/^repo: .*absent\.git/),
  });
  expect(await laptop.longhaul('batch', 'job.json', '--dry-run')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(absent),
  });
  expect(await start('taken', { items: ['one'], branch: 'main' })).toMatchObject({
    result: expect.stringContaining('The branch main exists'),
  });
  expect(await start('unlisted', { items: { file: 'job.json' } })).toMatchObject({
    result: expect.stringMatching(/^items\.file: the default branch of .* has no job\.json/),
  });
  laptop.write(
    'job.json',
    JSON.stringify({ prompt: 'Do {{item}}.', repo: outer.path('remote.git'), items: { glob: '*.txt' } }),
  );
  expect(await laptop.longhaul('batch', 'job.json', '--dry-run')).toMatchObject({ code: 0, stdout: 'a.txt\n' });
});
