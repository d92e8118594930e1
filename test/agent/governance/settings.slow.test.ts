import fs from 'node:fs';
import path from 'node:path';
import { bash, call, rounds, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { eventsOf, hooked, noticesOf, onTerminal, PROJECT, project, read, write } from './support';

const runtime = useRuntime();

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

test.each([
  ['workspaceRoots', { workspaceRoots: ['/no/such/folder'] }, {}],
  ['maxPermissionMode', { maxPermissionMode: 'acceptEdits' }, { permissionMode: 'bypassPermissions' }],
  ['requireSandbox', { requireSandbox: true }, { sandbox: false }],
])('the cap %s refuses a session before any hook or request', async (cap, caps, input) => {
  const session = await runtime.start(rounds(), {
    ...hooked({ SessionStart: 'touch hooked' }),
    ...input,
    settings: { caps },
  });

  await expect(session.result()).rejects.toThrow(`cap ${cap} refuses`);
  expect([session.repo.exists('hooked'), session.model.requests]).toEqual([false, []]);
});

test('the cap on roots covers added folders, and a session within the caps runs in the sandbox unasked', async () => {
  const [repo, outside] = [scratch(), scratch()];
  const settings = { caps: { workspaceRoots: [repo.dir], requireSandbox: true } };
  const script = rounds([bash(`touch inside ${outside.path('made')}`)]);

  await expect(runtime.run(script, { repo, settings, addDir: [outside.dir] })).rejects.toThrow('workspaceRoots');
  await expect(runtime.run(script, { repo, settings, trust: true })).rejects.toThrow('--trust would run hooks');
  await runtime.run(script, { repo, settings });

  expect([repo.exists('inside'), outside.exists('made')]).toEqual([true, false]);
});

test.each([
  ['{\n  "permissions": {\n    "deny": ["Bash",]\n  }\n}', 3],
  ['{\n  "permissions": { "deny": "Bash" }\n}', 2],
  ['{\n\n\n  "hooks": { "Stop": [{ "hooks": [{ "type": "command" }] }] }\n}', 4],
])('the settings %j stop the run at line %i', async (content, line) => {
  const { result, repo, model } = await runtime.start(rounds(), { files: { [PROJECT]: content } });

  await expect(result()).rejects.toThrow(`${repo.path(PROJECT)}, line ${line},`);
  expect(model.requests).toEqual([]);
});

test("a fault in Longhaul's own settings is named by its line too", async () => {
  const file = path.join(runtime.rig.home, 'settings.json');
  fs.writeFileSync(file, '{\n  "checkpoints": true,\n}');

  const { code, stderr } = await runtime.rig.longhaul(['run', 'Go.'], { cwd: scratch().dir }).ended;

  expect(code).toBe(1);
  expect(stderr).toContain(`${file}, line 3,`);
});

test('settings that change during a session count for nothing, even on a new worker', async () => {
  const changed = latch();
  const script = rounds([wait(() => changed.opened), write('denied'), write('allowed'), bash('touch ran')]);
  const session = await runtime.start(script, {
    trust: true,
    allowedTools: [],
    files: project({ theme: 'dark', permissions: { allow: ['Edit'], deny: ['Edit(denied)'] } }),
  });
  await until('the request', () => session.model.requests.length > 0);

  const wider = hooked({ PreToolUse: 'touch hooked' }, { permissions: { allow: ['Bash', 'Edit'] } });
  session.repo.write(PROJECT, wider.files[PROJECT]);
  await runtime.rig.replaceWorker();
  changed.open();
  await session.result();

  expect(fs.readdirSync(session.repo.dir).sort()).toEqual(['.claude', 'allowed']);
  expect(noticesOf(session)).toBe('');
});

test('a file that a rule denies is out of reach of every tool, and each decision names its rule and file', async () => {
  const script = rounds(
    [call('Grep', { pattern: 'token', output_mode: 'content' }), call('Glob', { pattern: '*.txt' })],
    [read('link.txt'), call('Grep', { pattern: 'token', path: 'secrets' }), bash('cat secrets/key.txt')],
    [bash('touch made')],
  );
  const repo = scratch({
    ...project({ permissions: { deny: ['Read(secrets/**)', 'WebFetch'] } }),
    'secrets/key.txt': 'token HIDDEN',
    'open.txt': 'token shown',
  });
  fs.symlinkSync('secrets/key.txt', repo.path('link.txt'));

  const session = await runtime.run(script, { repo });

  const { model } = session;
  expect([model.resultOf(0, 0).text, model.resultOf(0, 1).text]).toEqual(['open.txt:1:token shown', 'open.txt']);
  expect(model.requests.at(-1).shown).not.toContain('HIDDEN');
  expect(model.requests[0].body.tools.map(({ name }) => name)).not.toContain('WebFetch');
  const audit = Object.fromEntries(eventsOf(session, 'permission').map((event) => [event.summary, event]));
  expect(audit).toMatchObject({
    'Grep token': { by: 'policy' },
    'Glob *.txt': { behaviour: 'allow' },
    'Read link.txt': { behaviour: 'deny', rule: 'Read(secrets/**)', source: repo.path(PROJECT) },
    'Bash touch made': { behaviour: 'allow', rule: 'Bash', source: 'the flags' },
  });
});
