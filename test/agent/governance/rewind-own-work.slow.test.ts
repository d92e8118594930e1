import { execSync } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { inOrder } from '../../../scripts/record/scripts';
import { isPlaceholder } from '../../../src/platform/sandbox/placeholders';
import { bash, call, rounds, text } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { musing, playing, SUMMARY } from '../context/long-session';
import { ATTENDED, decide, waiting, write } from './support';

const runtime = useRuntime();

const rewind = (id: string, ...flags: string[]) => runtime.rig.longhaul(['rewind', id, '--yes', ...flags]).ended;
/** A sandbox that was cut off has had no chance to remove its placeholders. */
const filesIn = (repo) =>
  fs
    .readdirSync(repo.dir)
    .filter((name) => !isPlaceholder(repo.path(name)))
    .sort();
const inPhase = ({ workflow }, phase: string) =>
  until(phase, async () => (await workflow.query('status')).phase === phase);

test('a collision stops the rewind, --everything goes through, and --undo brings it all back', async () => {
  const { id, repo, store } = await runtime.run(rounds([bash('echo agent > a; touch b')]), { files: { a: 'one\n' } });
  repo.write('a', 'mine\n');
  repo.write('notes', '');
  const head = await store.latest.get();

  const refused = await rewind(id, '--to', '0');
  expect(refused).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Nothing was changed.*\n  a\n.*--everything/s),
  });
  expect([filesIn(repo), repo.read('a'), await store.latest.get()]).toEqual([['a', 'b', 'notes'], 'mine\n', head]);
  expect((await rewind(id, '--undo')).stderr).toContain('has not been rewound');

  expect((await rewind(id, '--to', '0', '--everything')).code).toBe(0);
  expect([filesIn(repo), repo.read('a')]).toEqual([['a'], 'one\n']);
  expect((await rewind(id, '--undo')).code).toBe(0);
  expect([filesIn(repo), repo.read('a')]).toEqual([['a', 'b', 'notes'], 'mine\n']);
});

test('what the user changes while a chat is idle stays, and what its check wrote does not', async () => {
  const script = inOrder([[bash('sed -i s/1/one/ a')], [text('Done.')], [bash('sed -i s/5/five/ a')]]);
  const scenario = { files: { a: '1\n2\n3\n4\n5\n' }, idleTimeout: '1h', verify: '! grep -q one a || touch checked' };
  const session = await runtime.start(script, scenario);
  const { id, repo, workflow } = session;
  await inPhase(session, 'idle');
  repo.write('a', 'one\n2\nmine\n4\n5\n');
  await workflow.signal('prepare');
  await workflow.signal('message', { text: 'More.' });
  await until('the second edit', () => repo.read('a').includes('five'));
  await inPhase(session, 'idle');
  repo.write('later', '');
  await workflow.signal('setLimits', { idleTimeout: '0s' });
  await session.result();

  expect((await runtime.rig.longhaul(['diff', id]).ended).stdout).not.toMatch(/\+mine|later/);
  expect((await rewind(id, '--to', '0')).code).toBe(0);
  expect([filesIn(repo), repo.read('a')]).toEqual([['a', 'later'], '1\n2\nmine\n4\n5\n']);
});

test('what the user changes during an approval or an interruption stays', async () => {
  const script = rounds([write('one'), bash(`touch two; ${awaitFile('never')}`)], [write('three')]);
  const session = await runtime.start(script, { ...ATTENDED, allowedTools: ['Write'] });
  const { id, repo, workflow } = session;
  const [question] = await waiting(session);
  repo.write('asked', '');
  await decide(session, question, 'allow');
  await until('the command', () => repo.exists('two'));
  await workflow.signal('interrupt');
  await inPhase(session, 'interrupted');
  repo.write('interrupted', '');
  await workflow.signal('resume');
  await session.result();
  expect(repo.exists('three')).toBe(true);

  expect((await rewind(id, '--to', '0')).code).toBe(0);
  expect(filesIn(repo)).toEqual(['asked', 'interrupted']);
});

test('what the user changes while the model answers stays', async () => {
  const repo = scratch();
  const { id, records } = await runtime.run(() => [text('Done.')], { repo });
  const before = records('checkpoints').length;
  const replies = [[bash('touch made')]];
  async function slowly() {
    const reply = replies.shift();
    if (!reply) return [text('Done.')];
    await until('the checkpoint at the start', () => records('checkpoints').length > before);
    repo.write('mine', '');
    await sleep(1100);
    return reply;
  }
  await runtime.run(slowly, { repo, resume: id });
  expect(filesIn(repo)).toEqual(['made', 'mine']);

  await rewind(id, '--to', '0');
  expect(filesIn(repo)).toEqual(['mine']);
});

test('rewinds of only the files or only the conversation leave the next one right', async () => {
  const script = rounds([bash('echo 1 > a')], [bash('echo 2 > a')], [bash('echo 3 > a')]);
  const { id, repo } = await runtime.run(script, { files: { a: '0\n' } });
  const after = async (...flags: string[]) => [(await rewind(id, ...flags)).code, repo.read('a')];

  expect(await after('--to', '1', '--only', 'files')).toEqual([0, '1\n']);
  expect(await after('--to', '2', '--only', 'files')).toEqual([0, '2\n']);
  expect(await after('--to', '1', '--only', 'conversation')).toEqual([0, '2\n']);
  expect(await after('--to', '0')).toEqual([0, '0\n']);
  expect(await after('--undo')).toEqual([0, '2\n']);
  expect(await after('--undo')).toEqual([0, '0\n']);
});

test('ignored files and those outside the workspace are named', async () => {
  const outside = scratch();
  const script = rounds([bash('echo changed > .env'), write(outside.path('note'))]);
  const files = { '.gitignore': '.env\n', '.env': 'A=1\n' };
  const { id, repo } = await runtime.run(script, { files, addDir: [outside.dir] });

  const { code, stderr } = await rewind(id, '--to', '0');

  expect(stderr).toContain(`outside the workspace:\n  .env\n  ${outside.path('note')}\n`);
  expect([code, repo.read('.env')]).toEqual([0, 'changed\n']);
});

test('the last changes of a terminated session stay and are named', async () => {
  const gate = scratch();
  const script = rounds([write('one')], [bash(`touch two; ${awaitFile(gate.path('go'))}`)]);
  const { id, repo, workflow } = await runtime.start(script, { addDir: [gate.dir] });
  await until('the command', () => repo.exists('two'));
  await workflow.terminate();
  gate.write('go', '');

  expect(await rewind(id, '--to', '0')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('two as it is (unatt'),
  });
  expect(filesIn(repo)).toEqual(['two']);
});

test('so do the changes that were made while a chat was idle and its background task ran', async () => {
  const task = call('Bash', { command: awaitFile('never'), run_in_background: true });
  const session = await runtime.start(rounds([write('one'), task]), { idleTimeout: '1h' });
  const { id, repo, workflow } = session;
  await inPhase(session, 'idle');
  repo.write('whose', '');
  await workflow.signal('setLimits', { idleTimeout: '0s' });
  await session.result();

  expect(await rewind(id, '--to', '0')).toMatchObject({ code: 1, stderr: expect.stringContaining('whose as it is') });
  expect(filesIn(repo)).toEqual(['whose']);
});

test("a rewind names the session's commits, which stay, and not the user's", async () => {
  const commit = (subject: string) => `git add -A && git -c user.name=a -c user.email=a@b.c commit -qm ${subject}`;
  const repo = scratch({ a: 'one\n' });
  execSync(`git init -q && ${commit('Earlier')}`, { cwd: repo.dir });
  const { id } = await runtime.run(rounds([bash(`echo two > a; ${commit('Theirs')}`)]), { repo });
  execSync(`touch b; ${commit('Later')}`, { cwd: repo.dir });

  const { code, stderr } = await rewind(id, '--to', '0');

  expect(stderr).toMatch(/did in git stays.*\n  \w{8} commit: Theirs\n(?! )/);
  expect([code, repo.read('a')]).toEqual([0, 'one\n']);
});

test('what the user changes while a summary is written stays', async () => {
  const repo = scratch();
  async function slowly() {
    repo.write('mine', '');
    await sleep(1100);
    return SUMMARY;
  }
  const script = playing(9, (turn) => [musing(turn, 6750)[0], bash(`touch made-${turn}`)], slowly);
  const { id } = await runtime.run(script, { repo, settings: { context: { maxTokens: 60_000 } } });

  expect((await rewind(id, '--to', '0')).code).toBe(0);
  expect(filesIn(repo)).toEqual(['mine']);
});

test('what changes around a command that was lost, as in a reboot, is named and stays', async () => {
  const session = await runtime.start(rounds([bash('touch first')], [bash(`touch begun; ${awaitFile('never')}`)]));
  const { id, repo, records } = session;
  await until('the command', () => repo.exists('begun'));
  await runtime.rig.worker.kill();
  const [claim] = records('journal', /^toolu.*claim/);
  process.kill(JSON.parse(fs.readFileSync(claim, 'utf8')).value.supervisor.pid, 'SIGKILL');
  repo.write('mine', '');
  await runtime.rig.startWorker();
  await session.result();

  expect(await rewind(id, '--to', '0')).toMatchObject({ code: 1, stderr: expect.stringContaining('Left mine') });
  expect(filesIn(repo)).toEqual(['begun', 'mine']);
});
