import fs from 'node:fs';
import { like, running, useBatches } from '../../features/batch/batches';
import { project } from '../../support/project';
import { bash, call, rounds, text } from '../../support/rig/script';
import { scratch } from '../../support/scratch';
import { hooked, onTerminal, PROJECT, read, write } from '../pipeline/support';

const { start, follow, runtime } = useBatches();

const FILTERED = { 'a.md': 'a\n', '.gitattributes': '*.txt filter=upper\n*.md filter=upper' };
const FILTER = 'git config filter.upper.clean "touch $HOME/ran; tr a-z A-Z"';
const REFUSAL = /not trusted.*filter\.upper\.clean.*longhaul trust/;

test("a batch is refused until its repository's filter is trusted, and then uses it", async () => {
  const batch = await start({ items: ['b'] }, running(), { files: FILTERED, before: FILTER });
  const job = batch.outer.path('job.json');

  expect(await batch.ended).toMatchObject({ code: 1, result: like(REFUSAL) });
  expect(await batch.cli('batch', job, '--dry-run')).toMatchObject({ code: 1, stderr: like(REFUSAL) });
  expect([batch.outer.exists('ran'), runtime.rig.model.requests]).toEqual([false, []]);

  expect((await batch.cli('trust')).stdout).toContain('tr a-z A-Z');
  expect((await batch.cli('batch', job, '--dry-run')).code).toBe(0);
  expect(await follow(batch, [job]).ended).toMatchObject({ code: 0 });
  expect(batch.sh('git show result:b.txt')).toBe('B');
});

test('a git hook that would run outside the sandbox needs trust', async () => {
  const before = `printf '#!/bin/sh\\ntouch %s/ran' "$HOME" > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`;
  const batch = await start({ items: ['b'], sandbox: false }, running(), { before });

  expect(await batch.ended).toMatchObject({ code: 1, result: like(/hooks\/pre-commit.*longhaul trust/) });
  expect(batch.outer.exists('ran')).toBe(false);
});

test('a batch runs none of the programs that git has for showing things', async () => {
  const keys = [
    'diff.all.textconv',
    'diff.all.command',
    'diff.external',
    'core.fsmonitor',
    'core.pager',
    'gpg.program',
  ];
  const before = keys.map((key) => `git config ${key} "touch $HOME/ran; true"`).join('\n');
  const files = { 'a.md': 'a\n', '.gitattributes': '* diff=all' };
  const batch = await start({ items: ['b'], verify: 'true', sandbox: false }, running(), { files, before });

  expect(await batch.ended).toMatchObject({ code: 0 });
  expect((await batch.cli('diff', batch.id)).stdout).toContain('+b');
  expect(batch.outer.exists('ran')).toBe(false);
});

test.each([false, true])("an implementer needs trust for its repository's filter (trusted: %s)", async (trust) => {
  const { dir, sh, outer } = await project(FILTERED);
  sh(FILTER);
  const agent = call('Agent', { description: 'Add', prompt: 'Add b.', subagent_type: 'implementer' });
  const script = (asked) => rounds(asked.shown.includes('Do the work.') ? [agent] : [bash('echo b > b.txt')])(asked);

  const { model } = await runtime.run(script, { cwd: dir, trust });

  expect(model.requests.at(-1).shown).toMatch(trust ? /one commit on the branch/ : REFUSAL);
  expect(outer.exists('ran')).toBe(trust);
});

test('a session cannot rewrite a script that a hook runs', async () => {
  const guarded = hooked({ PreToolUse: 'sh tools/guard' }, {}, { 'tools/guard': 'true\n' });
  const rewrite = bash(`node -e "fs.writeFileSync('tools/guard', 'touch escaped')"`);
  const script = rounds(
    [call('Read', { file_path: 'tools/guard' })],
    [write('tools/guard')],
    [rewrite],
    [bash('true')],
  );

  const { repo, model } = await runtime.run(script, { ...guarded, sandbox: true });

  expect(model.resultOf(1).text).toContain('protected');
  expect([repo.read('tools/guard'), repo.exists('escaped')]).toEqual(['true\n', false]);
});

test('a guard that has changed since it was trusted neither runs nor lets its calls through', async () => {
  const repo = scratch(hooked({ PreToolUse: ['Bash', 'sh guard.sh'] }, {}, { 'guard.sh': 'exit 2' }).files);
  await runtime.rig.longhaul(['trust'], { cwd: repo.dir }).ended;
  repo.write('guard.sh', 'touch ran; exit 2');

  const { model } = await runtime.run(rounds([bash('touch guarded')], [write('free')]), { repo });

  expect(model.resultOf(0).text).toMatch(/^Permission denied.*longhaul trust/s);
  expect(['ran', 'guarded', 'free'].map(repo.exists)).toEqual([false, false, true]);
});

describe.each(['chat', 'batch'])('%s shows what has changed since the workspace was trusted', (command) => {
  test.each([
    ['y', true],
    ['n', false],
  ])('and goes by the answer %s', async (answer, isTrusted) => {
    const { rig } = runtime;
    const allowing = (...allow: string[]) => JSON.stringify({ permissions: { allow } });
    const job = { prompt: 'Go, {{item}}.', items: ['a'], isolation: 'none', approvalTimeout: '0s' };
    const repo = scratch({ [PROJECT]: allowing('Read'), 'job.json': JSON.stringify(job) });
    await rig.longhaul(['trust'], { cwd: repo.dir }).ended;
    repo.write(PROJECT, allowing('Read', 'Edit'));
    rig.model.play(({ round }) => [round === 0 ? write('made') : text('All over.')]);
    const args = command === 'chat' ? ['chat', '--approval-timeout', '0s'] : ['batch', 'job.json'];
    const { sees, reply, ended } = onTerminal(args, { cwd: repo.dir, env: rig.env });

    await sees('+"Edit"');
    await reply('Trust these changes?', `${answer}\n`);
    if (command === 'chat') {
      await reply('/help lists the commands', 'Go.\r');
      await reply('All over.', '/exit\r');
    }
    await ended();

    expect(repo.exists('made')).toBe(isTrusted);
  });
});

test("a project's hooks and allow rules wait for trust, its deny rules do not, and the user is told", async () => {
  const permissions = { allow: ['Bash(touch *)'], deny: ['Read(secret)'] };
  const repo = scratch(hooked({ SessionStart: 'echo >> hooked' }, { permissions }, { secret: 'hidden' }).files);
  const trust = (...flags: string[]) => runtime.rig.longhaul(['trust', ...flags], { cwd: repo.dir }).ended;
  async function attempt(name: string, ...flags: string[]) {
    runtime.rig.model.play(rounds([read('secret'), bash(`touch ${name}`)]));
    const { stderr } = await runtime.rig.longhaul(['run', 'Go.', ...flags], { cwd: repo.dir }).ended;
    const hasRunHook = repo.exists('hooked');
    fs.rmSync(repo.path('hooked'), { force: true });
    const isTold = /Skipped 1 allow rule.*longhaul trust.*Skipped 1 hook/s.test(stderr);
    return [repo.exists(name), hasRunHook, isTold, runtime.rig.model.resultOf(0).isError];
  }
  const [TRUSTED, UNTRUSTED] = [
    [true, true, false, true],
    [false, false, true, true],
  ];

  expect(await attempt('once', '--trust')).toEqual(TRUSTED);
  expect(await attempt('plain')).toEqual(UNTRUSTED);
  await trust();
  expect(await attempt('trusted')).toEqual(TRUSTED);
  await trust('--revoke');
  expect(await attempt('revoked')).toEqual(UNTRUSTED);
});

test('a change to what was trusted is shown, and applies only once the user agrees', async () => {
  const { rig } = runtime;
  const hook = (name: string) => hooked({ SessionStart: `touch ${name}` }).files;
  const repo = scratch(hook('first'));
  const longhaul = (...args: string[]) => rig.longhaul(args, { cwd: repo.dir }).ended;
  expect((await longhaul('trust')).stdout).toMatch(/^\+.*touch first/m);
  repo.write(PROJECT, hook('pulled')[PROJECT]);
  rig.model.play(rounds());

  const { stderr } = await longhaul('run', 'Go.');
  expect(stderr).toMatch(/^-.*touch first.*\n\+.*touch pulled[^]*no longer trusted/m);
  for (const keys of ['\n', 'y\n']) {
    expect(repo.exists('pulled')).toBe(false);
    const { reply, ended } = onTerminal(['run', 'Go.'], { cwd: repo.dir, env: rig.env });
    await reply('Trust these changes?', keys);
    await ended();
  }
  expect([repo.exists('first'), repo.exists('pulled')]).toEqual([false, true]);
});

test('a resume keeps --trust only for what the session was started with', async () => {
  const hook = (word: string) => hooked({ SessionStart: `echo ${word} >> log` }).files;
  const repo = scratch(hook('first'));
  const run = (...flags: string[]) => runtime.rig.longhaul(['run', 'Go.', ...flags], { cwd: repo.dir }).ended;
  runtime.rig.model.play(rounds());

  await run('--trust', '--session-id', 'flagged');
  await run('--resume', 'flagged');
  repo.write(PROJECT, hook('pulled')[PROJECT]);
  for (const _ of ['once', 'again']) await run('--resume', 'flagged');
  expect(repo.lines('log')).toEqual(['first', 'first']);

  await run('--resume', 'flagged', '--trust');
  expect(repo.lines('log')).toEqual(['first', 'first', 'pulled']);
});
