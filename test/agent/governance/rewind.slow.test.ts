import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { bash, rounds, text } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { read, write } from './support';

const runtime = useRuntime();

const longhaul = (...args: string[]) => runtime.rig.longhaul(args).ended;
const rewind = (id: string, ...flags: string[]) => longhaul('rewind', id, '--yes', ...flags);
const changed = async (id: string, ...flags: string[]) =>
  [...(await longhaul('diff', id, ...flags)).stdout.matchAll(/^diff --git a\/(\S+)/gm)].map(([, name]) => name);
const filesIn = ({ dir }) => fs.readdirSync(dir).sort();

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
  expect(await changed(id, '--to', '2')).toEqual(['one']);
  expect(await changed(id, '--from', '2')).toEqual(['given', 'three']);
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
  await rewind(id, '--undo');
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
  const standing = () => [git('for-each-ref'), git('count-objects'), fs.readFileSync(repo.path('.git/index'))];
  const before = standing();

  const { id } = await runtime.run(rounds([bash('rm given; touch new ignored')]), { repo, sandbox: true });
  expect(await changed(id)).toEqual(['given', 'new']);
  await rewind(id, '--to', '0');

  expect(filesIn(repo)).toEqual(['.git', '.gitignore', 'given', 'ignored']);
  expect(repo.read('given')).toBe('unstaged\n');
  expect(standing()).toEqual(before);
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

  expect(await changed(id, '--from', '4')).toEqual(['five']);
  expect(await changed(id)).toEqual(['five', 'given', 'one', 'three']);
  await rewind(id, '--to', '4');
  expect(filesIn(repo)).toEqual(['mine', 'one', 'three']);
  await rewind(id, '--to', '0');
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
  await rewind('branch', '--to', '0');
  expect(filesIn(repo)).toEqual(['three']);
});
