import { execFileSync, execSync } from 'node:child_process';
import fs from 'node:fs';
import { text as readText } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { Review, type RewindScope } from '../../../src/features/review/review';
import { isPlaceholder } from '../../../src/platform/sandbox/placeholders';
import { musing, playing, SUMMARY } from '../../agent/context/long-session';
import { ATTENDED, decide, read, waiting, write } from '../../agent/pipeline/support';
import { inOrder, inPhase } from '../../agent/session/support';
import { bash, call, rounds, text } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';

const runtime = useRuntime();

const longhaul = (...args: string[]) => runtime.rig.longhaul(args).ended;
const rewind = (id: string, ...flags: string[]) => longhaul('rewind', id, '--yes', ...flags);
/** A sandbox that was cut off has had no chance to remove its placeholders. */
const filesIn = (repo) =>
  fs
    .readdirSync(repo.dir)
    .filter((name) => !isPlaceholder(repo.path(name)))
    .sort();
const namesIn = (diff: string) => [...diff.matchAll(/^diff --git a\/(\S+)/gm)].map(([, name]) => name);
const changed = async (id: string, turns = {}) => namesIn(await diffOf(id, turns));

/** What `longhaul diff` prints, without the cost of starting it. */
async function diffOf(id: string, turns = {}) {
  return readText((await Review.of(id, runtime.rig.env)).diff(turns));
}

/** The same for a `longhaul rewind` that has to leave out no file. */
async function rewound(id: string, to: number | 'undo', scope?: RewindScope) {
  const review = await Review.of(id, runtime.rig.env);
  const plan = await review.rewind(await (to === 'undo' ? review.beforeLastRewind() : review.backTo(to, scope)));
  expect([...(plan?.collisions ?? []), ...(plan?.skipped ?? [])]).toEqual([]);
}

const WORK = rounds([write('one')], [read('one')], [bash('echo THREE > three; rm given')]);
const worked = (scenario = {}) => runtime.run(WORK, { files: { given: 'kept\n' }, ...scenario });

/** Resumes a session, and gives the conversation that the model then sees. */
async function resumed({ repo, id }, steps = [], scenario = {}) {
  const replies = steps.length > 0 ? [steps] : [];
  const script = () => replies.shift() ?? [text('Ok.')];
  const { model } = await runtime.run(script, { repo, resume: id, prompt: 'Next.', ...scenario });
  return model.requests[0].shown;
}

test('in a plain folder, diff shows what any tool changed, between any two turns', async () => {
  const { id, repo } = await worked();

  expect((await longhaul('diff', id)).stdout).toMatch(/-kept\n.*\+text\n.*\+THREE\n/s);
  expect(await changed(id, { to: 2 })).toEqual(['one']);
  expect(namesIn((await longhaul('diff', id, '--from', '2')).stdout)).toEqual(['given', 'three']);
  expect((await longhaul('diff', id, '--stat')).stdout).toContain('3 files changed');
  expect(await longhaul('diff', id, '--to', '5')).toMatchObject({ code: 1, stderr: expect.stringContaining('to 4.') });
  expect(await longhaul('diff', 'nobody')).toMatchObject({ code: 1, stderr: expect.stringContaining('no session') });
  expect(filesIn(repo)).toEqual(['one', 'three']);
});

test('a rewind asks first, takes files and conversation back, keeps what the user wrote, and can be undone', async () => {
  const session = await worked();
  const { id, repo } = session;
  repo.write('mine', 'by the user');

  const unconfirmed = await longhaul('rewind', id, '--to', '1');
  expect(unconfirmed).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/create given\n  delete three\nOther changes stay, in 1 file.*--yes/s),
  });
  expect(filesIn(repo)).toEqual(['mine', 'one', 'three']);

  expect((await rewind(id, '--to', '1')).code).toBe(0);
  expect(filesIn(repo)).toEqual(['given', 'mine', 'one']);
  const shorter = await resumed(session);
  expect([shorter.includes('Created'), shorter.includes('THREE')]).toEqual([true, false]);

  repo.write('newer', '');
  await rewound(id, 'undo');
  expect(filesIn(repo)).toEqual(['mine', 'newer', 'one', 'three']);
  expect(await resumed(session)).toContain('THREE');
});

test('a rewind can take only the files, or only the conversation', async () => {
  const session = await worked();
  const { id, repo } = session;

  await rewind(id, '--to', '0', '--only', 'files');
  expect(filesIn(repo)).toEqual(['given']);
  expect(await resumed(session)).toContain('THREE');

  repo.write('mine', '');
  await rewind(id, '--to', '0', '--only', 'conversation');
  expect(filesIn(repo)).toEqual(['given', 'mine']);
  expect(await resumed(session)).not.toContain('tool_use');
});

test("in a repository, the user's index, branches, stash and ignored files are left alone", async () => {
  const repo = scratch({ given: 'kept\n', '.gitignore': 'ignored\n' });
  const git = (line: string) =>
    execFileSync('git', `-c user.name=A -c user.email=a@example.com ${line}`.split(' '), {
      cwd: repo.dir,
      env: runtime.rig.env,
    }).toString();
  for (const line of ['init -q', 'add .', 'commit -qm first']) git(line);
  repo.write('given', 'stashed\n');
  git('stash -q');
  repo.write('given', 'staged\n');
  git('add given');
  repo.write('given', 'unstaged\n');
  const gitState = () => [git('for-each-ref'), git('count-objects'), fs.readFileSync(repo.path('.git/index'))];
  const before = gitState();

  const { id } = await runtime.run(rounds([bash('rm given; touch new ignored')]), { repo, sandbox: true });
  expect(await changed(id)).toEqual(['given', 'new']);
  await rewound(id, 0);

  expect(filesIn(repo)).toEqual(['.git', '.gitignore', 'given', 'ignored']);
  expect(repo.read('given')).toBe('unstaged\n');
  expect(gitState()).toEqual(before);
});

test('a running session can be compared but not rewound, and a cancelled one keeps its last change', async () => {
  const { id, repo, workflow, result } = await runtime.start(
    rounds([write('one')], [bash(`touch two; ${awaitFile('go')}`)]),
  );
  await until('the command', () => repo.exists('two'));

  expect(await changed(id)).toEqual(['one']);
  expect(await rewind(id, '--to', '0')).toMatchObject({ code: 1, stderr: expect.stringContaining('still running') });
  await workflow.cancel();
  await result();

  expect(await changed(id)).toEqual(['one', 'two']);
});

test('turns count on across a resume, and a rewind can cross it', async () => {
  const session = await worked();
  const { id, repo } = session;
  repo.write('mine', '');
  await resumed(session, [write('five')]);

  expect(await changed(id, { from: 4 })).toEqual(['five']);
  expect(await changed(id)).toEqual(['five', 'given', 'one', 'three']);
  await rewound(id, 4);
  expect(filesIn(repo)).toEqual(['mine', 'one', 'three']);
  await rewound(id, 0);
  expect(filesIn(repo)).toEqual(['given', 'mine']);
});

test('a turn that was taken with checkpoints off is not mistaken for an earlier one', async () => {
  const session = await worked();
  await resumed(session, [write('five')], { settings: { checkpoints: false } });

  const { code, stderr } = await rewind(session.id, '--to', '5');

  expect([code, stderr]).toEqual([1, expect.stringContaining('No checkpoint was taken at turn 5')]);
  expect(session.repo.exists('five')).toBe(true);
});

test('a fork goes on from any turn, changes no file, and leaves the original as it was', async () => {
  const session = await worked({ protect: ['never'] });
  const { id, repo } = session;

  expect((await longhaul('fork', id, '--at', '1', '--session-id', 'branch')).stdout).toBe('branch\n');
  expect((await longhaul('fork', id, '--session-id', 'branch')).stderr).toContain('already');
  expect(filesIn(repo)).toEqual(['one', 'three']);

  const branch = await resumed({ repo, id: 'branch' });
  expect([branch.includes('Created'), branch.includes('THREE')]).toEqual([true, false]);
  const original = await resumed(session);
  expect([original.includes('THREE'), original.includes('Ok.')]).toEqual([true, false]);
  await rewound('branch', 0);
  expect(filesIn(repo)).toEqual(['three']);
});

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

test('what the user changes while a chat is idle stays, and what its check wrote at each finish does not', async () => {
  const script = inOrder([bash('sed -i s/1/one/ a')], [text('Done.')], [bash('sed -i s/5/five/ a')]);
  const scenario = {
    files: { a: '1\n2\n3\n4\n5\n' },
    idleTimeout: '1h',
    verify: '! grep -q one a || echo ran >> checked',
  };
  const session = await runtime.start(script, scenario);
  const { id, repo, workflow } = session;
  await inPhase(workflow, 'idle');
  repo.write('a', 'one\n2\nmine\n4\n5\n');
  await workflow.signal('prepare');
  await workflow.signal('message', { text: 'More.' });
  await until('the second edit', () => repo.read('a').includes('five'));
  await inPhase(workflow, 'idle');
  repo.write('later', '');
  await workflow.signal('setLimits', { idleTimeout: '0s' });
  await session.result();

  expect(repo.lines('checked')).toEqual(['ran', 'ran']);
  expect(await diffOf(id)).not.toMatch(/\+mine|later/);
  await rewound(id, 0);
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
  await inPhase(workflow, 'interrupted');
  repo.write('interrupted', '');
  await workflow.signal('resume');
  await session.result();
  expect(repo.exists('three')).toBe(true);

  await rewound(id, 0);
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

  await rewound(id, 0);
  expect(filesIn(repo)).toEqual(['mine']);
});

test('rewinds of only the files or only the conversation leave the next one right', async () => {
  const script = rounds([bash('echo 1 > a')], [bash('echo 2 > a')], [bash('echo 3 > a')]);
  const { id, repo } = await runtime.run(script, { files: { a: '0\n' } });
  const after = (to: number | 'undo', scope?: RewindScope) => rewound(id, to, scope).then(() => repo.read('a'));

  expect(await after(1, { only: 'files' })).toBe('1\n');
  expect(await after(2, { only: 'files' })).toBe('2\n');
  expect(await after(1, { only: 'conversation' })).toBe('2\n');
  expect(await after(0)).toBe('0\n');
  expect(await after('undo')).toBe('2\n');
  expect(await after('undo')).toBe('0\n');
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
  await inPhase(workflow, 'idle');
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

  await rewound(id, 0);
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
