import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { project } from '../../support/project';
import { bash, call, rounds, text } from '../../support/rig/script';
import { awaitFile } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { useBatches } from '../batch/batches';

const RUNNING = "ExecutionStatus = 'Running'";

const batches = useBatches();
const { runtime } = batches;

const inHome = (...parts: string[]) =>
  path.join(/^(worktrees|pools)$/.test(parts[0]) ? runtime.rig.checkouts : runtime.rig.home, ...parts);
const listed = (folder: string) => (fs.existsSync(inHome(folder)) ? fs.readdirSync(inHome(folder)).sort() : []);
const cli = (...args: string[]) => runtime.rig.longhaul(args).ended;

/** The server's list lags, and a collection spares whatever is on it. */
const untilListed = (count: number) =>
  until(`${count} running`, async () => (await runtime.rig.temporal.workflow.count(RUNNING)).count === count);

async function gc(...flags: string[]) {
  const { stdout, stderr, code } = await cli('gc', '--output-format', 'json', ...flags);
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}

/** Makes all that is under these paths of the home look years old. */
function age(...paths: string[]) {
  execFileSync('find', [...paths.map((name) => inHome(name)), '-exec', 'touch', '-h', '-t', '202001010000', '{}', '+']);
}

function checkpointObjects() {
  const dump = (store: string) =>
    execFileSync('git', ['--git-dir', inHome('checkpoints', store), 'cat-file', '--batch-all-objects', '--batch']);
  return listed('checkpoints').map(dump).join('');
}

beforeEach(() => {
  for (const name of ['sessions', 'checkpoints', 'worktrees', 'environments'])
    fs.rmSync(inHome(name), { recursive: true, force: true });
});

test('old sessions go with their checkpoints, and a kept fork still diffs, rewinds and resumes', async () => {
  const repo = scratch({ 'a.txt': 'start\n' });
  await runtime.run(rounds([bash('echo only-in-stale > b.txt')], [bash('rm b.txt')]), { repo, sessionId: 'stale' });
  await runtime.run(rounds([bash('echo elsewhere > c.txt')]), { sessionId: 'Stale Too' });
  await runtime.run(rounds([bash('echo first > a.txt')]), { repo, sessionId: 'first' });
  await runtime.run(rounds([], [bash('echo second > a.txt')]), { repo, resume: 'first', sessionId: 'second' });
  age('sessions');
  await cli('fork', 'second', '--session-id', 'kept');
  await untilListed(0);
  const before = listed('sessions');

  expect((await gc()).sessions).toEqual([]);
  const planned = await gc('--older-than', '1d', '--dry-run');
  expect(listed('sessions')).toEqual(before);
  expect(checkpointObjects()).toContain('only-in-stale');

  expect(await gc('--older-than', '1d')).toEqual({ ...planned, dry_run: false });
  expect(listed('sessions')).toEqual(['first', 'kept', 'second']);
  expect(listed('checkpoints')).toHaveLength(1);
  expect(checkpointObjects()).not.toContain('only-in-stale');
  expect((await cli('diff', 'kept')).stdout).toContain('-start\n+second');
  expect(await cli('rewind', 'kept', '--to', '1', '--yes')).toMatchObject({ code: 0 });
  expect(repo.read('a.txt')).toBe('first\n');
  expect((await runtime.run(rounds(), { resume: 'kept' })).result.reason).toBe('completed');
});

test('a running session keeps its environment however old it looks, while true leftovers go', async () => {
  const session = await runtime.start(rounds([bash(`touch began; ${awaitFile('go')}`)]), { sessionId: 'busy' });
  await until('the command', () => session.repo.exists('began'));
  const handed = listed('environments');
  const [abandoned, fresh] = [1, 2].map(() => inHome('sessions/busy/journal', `.${randomUUID()}.draft`));
  for (const file of [abandoned, inHome('environments/never-started.json')]) fs.writeFileSync(file, '{}');
  age('sessions', 'environments');
  fs.writeFileSync(fresh, '');

  await gc('--older-than', '0s');

  expect(listed('environments')).toEqual(handed);
  expect([abandoned, fresh].map((file) => fs.existsSync(file))).toEqual([false, true]);
  session.repo.write('go', '');
  expect((await session.result()).reason).toBe('completed');
});

test('a session stays if a resume of it is still waiting for a worker', async () => {
  await runtime.run(rounds(), { sessionId: 'wanted' });
  await runtime.rig.worker.kill();
  const resumed = await runtime.start(rounds(), { resume: 'wanted', sessionId: 'waiting' });
  age('sessions', 'environments');

  const { removed } = await gc('--older-than', '1d').finally(() => runtime.rig.startWorker());

  expect(removed).toEqual([]);
  expect((await resumed.result()).reason).toBe('completed');
});

test('a collection that is refused, interrupted or killed loses no session', async () => {
  const { store } = await runtime.run(rounds(), { sessionId: 'closed' });
  const collect = (since: string, env = {}) => runtime.rig.longhaul(['gc', '--older-than', since], { env });
  const failure = (words: string) => ({ code: 1, stderr: expect.stringContaining(words) });
  const headWithdrawn = () => until('the head to be withdrawn', async () => !(await store.latest.get()));
  await untilListed(0);

  expect(await collect('30').ended).toMatchObject(failure('such as 30d'));
  expect(await collect('0s', { TEMPORAL_ADDRESS: '' }).ended).toMatchObject(failure('longhaul up'));
  expect(await collect('0s', { TEMPORAL_NAMESPACE: 'misspelt' }).ended).toMatchObject(
    failure('cannot say what is running'),
  );
  expect(listed('sessions')).toEqual(['closed']);

  const interrupted = collect('0s');
  await headWithdrawn();
  interrupted.child.kill('SIGINT');
  expect(await interrupted.ended).toMatchObject(failure('Interrupted'));
  expect(await store.latest.get()).toBeDefined();

  const killed = collect('0s');
  await headWithdrawn();
  await killed.kill();
  await gc();
  expect((await runtime.run(rounds(), { resume: 'closed' })).result.reason).toBe('completed');
});

test('a batch stays or goes whole, and its id can then be used again', async () => {
  const first = await batches.start({ items: ['a'], verify: 'true' });
  await first.ended;
  await untilListed(0);
  const whole = listed('sessions');
  age(...whole.filter((name) => name !== first.id).map((name) => `sessions/${name}`));
  expect((await gc('--older-than', '1d')).sessions).toEqual([]);

  age('sessions');
  expect((await gc('--older-than', '1d')).sessions.sort()).toEqual(whole);

  const job = { ...JSON.parse(first.outer.read('job.json')), items: ['b'], branch: 'other' };
  first.outer.write('job.json', JSON.stringify(job));
  const again = await batches.follow(first, [first.outer.path('job.json')], first.id).ended;
  expect(again).toMatchObject({ branch: 'other', items: [{ item: 'b', status: 'merged' }] });
});

test("of a terminated session's worktrees, the one with unsaved work stays, and its session with it", async () => {
  const { dir, sh, outer } = await project();
  const agent = (prompt: string) => call('Agent', { description: prompt, prompt, isolation: 'worktree' });
  const session = await runtime.start(
    ({ body, round }) => {
      const [, job] = /job-(\w+)/.exec(JSON.stringify(body.messages[0])) ?? [];
      if (round > 0) return [text('Done.')];
      if (!job) return [agent('job-idle'), agent('job-busy')];
      const work = job === 'busy' ? 'echo precious > new.txt;' : '';
      return [bash(`${work} touch ${outer.path(job)}; ${awaitFile(outer.path('go'))}`)];
    },
    { cwd: dir, sessionId: 'parent', allowedTools: ['Bash', `Edit(/${outer.dir}/**)`] },
  );
  await until('both agents', () => outer.exists('idle') && outer.exists('busy'));
  const worktrees = () => listed('worktrees').filter((name) => !name.startsWith('.'));
  expect(await gc()).toMatchObject({ removed: [], notes: [] });
  const { children } = await session.workflow.query('status');
  await runtime.rig.worker.kill();
  for (const id of [...children, session.id]) await runtime.rig.temporal.workflow.getHandle(id).terminate();
  outer.write('go', '');
  await runtime.rig.startWorker();
  await untilListed(0);
  const objects = sh('git count-objects');

  const { sessions, notes } = await gc('--older-than', '0s');

  expect(worktrees()).toHaveLength(1);
  const folder = inHome('worktrees', worktrees()[0], 'files');
  expect(fs.readFileSync(`${folder}/new.txt`, 'utf8')).toBe('precious\n');
  expect(notes).toEqual([expect.stringContaining('holds work that is on no branch or ref')]);
  expect(sessions).toEqual([]);
  expect(sh('git count-objects')).toBe(objects);

  sh('git switch -qc rescued; git add -A; git commit -qm Rescue', folder);
  expect((await gc('--older-than', '0s')).sessions).toEqual([]);
  sh(`git fetch -q ${folder} rescued:rescued`);
  expect((await gc('--older-than', '0s')).sessions).toContain(session.id);
  expect([...worktrees(), ...listed('pools'), ...listed('sessions')]).toEqual([]);
});
