import fs from 'node:fs';
import { playing } from '../agent/context/long-session';
import { decide, hooked, onTerminal, waiting, write } from '../agent/pipeline/support';
import { localMock, serving, use } from '../engines/mcp/support';
import { bash, call, rounds, text, wait } from '../support/rig/script';
import { awaitFile, latch, useRuntime } from '../support/runtime';
import { afterTest, scratch, until } from '../support/scratch';

const runtime = useRuntime();
const [CTRL_C, CTRL_D, ESCAPE] = ['\u0003', '\u0004', '\u001b'];

function chat(cwd: string, ...args: string[]) {
  afterTest(() =>
    runtime.rig.temporal.workflow
      .getHandle(args[1])
      .terminate()
      .catch(() => undefined),
  );
  return onTerminal(['chat', ...args], { cwd, env: { ...runtime.rig.env, TERM: 'xterm', NO_COLOR: '1' } });
}

function answering(...replies) {
  const script = playing(replies.length, (turn) => replies[turn]);
  runtime.rig.model.play((asked) => (asked.purpose === 'label' ? [text('A label.')] : script(asked)));
}

const turns = () => runtime.rig.model.requests.filter(({ purpose }) => purpose === 'turn');
const lastShown = () => turns().at(-1).shown;

test('a chat asks, is interrupted, prepares while the user types, runs a skill, and ends as completed', async () => {
  const repo = scratch({ '.claude/skills/greet/SKILL.md': '---\ndescription: Greets\n---\nSKILL FOR $ARGUMENTS' });
  answering([write('made')], [bash(`touch begun; ${awaitFile('never')}`)], [text('Stopped.')], [text('Greeted.')]);
  const window = chat(repo.dir, '--session-id', 'talk', '--allowedTools', 'Bash');

  await window.reply('> ', 'One\\\rtwo\r');
  await window.reply('Allow this call?', '/cost\r');
  await window.reply('Preparing while you typed', 'y\r');
  await until('the command', () => repo.exists('begun'));
  await window.reply('→ Bash', ESCAPE);
  await window.reply('Interrupted. It waits', '\u001b[200~Pasted\rlines\u001b[201~\r');
  await window.sees('Stopped.');
  expect(lastShown()).toMatch(/One\\ntwo.*the user stopped it.*Pasted\\nlines/);

  await window.reply('idle', '/greet A');
  await until('the preparation', async () =>
    (await runtime.rig.longhaul(['log', 'talk']).ended).stdout.includes('prepared'),
  );
  await window.reply('', 'da\r');
  await window.sees('Greeted.');
  expect(lastShown()).toContain('SKILL FOR Ada');
  await window.reply('idle', '/compact keep names\r');
  await window.reply('Freed', '/cost\r');
  await window.reply('after 4 turns', CTRL_D);

  const { code, screen } = await window.ended();
  expect(code).toBe(0);
  expect(screen).toMatch(/Preparing while you typed has saved [1-9]\d* ms/);
  expect(repo.exists('made')).toBe(true);
  expect(await runtime.rig.client.attach('talk').result()).toMatchObject({ reason: 'completed', turns: 4 });
});

test('a chat outlasts its terminal and its worker, and goes on after a rewind', async () => {
  const repo = scratch();
  answering([text('First answer.')], [write('made')], [text('Second answer.')], [text('Third answer.')]);
  const first = chat(repo.dir, '--session-id', 'kept', '--allowedTools', 'Write');
  await first.reply('> ', 'First message\r');
  await first.reply('idle', CTRL_C);
  expect((await first.ended()).screen).toContain('still open. To go on: longhaul chat --resume kept');
  await runtime.rig.replaceWorker();

  const stricter = await chat(repo.dir, '--resume', 'kept', '--permission-mode', 'plan').ended();
  expect(stricter).toEqual({ code: 1, screen: expect.stringContaining('permissionMode cannot change') });

  const second = chat(repo.dir, '--resume', 'kept');
  await second.sees('First answer.');
  await second.reply('idle', 'Second message\r');
  await second.sees('Second answer.');
  await second.reply('idle', '/rewind 9\r');
  await second.reply('There is no turn 9', '/rewind 1\r');
  await second.reply('Rewind?', 'y\r');
  await second.sees('Rewound.');
  await second.reply('> ', 'Third message\r');
  await second.sees('Third answer.');
  await second.reply('idle', '/exit\r');

  expect((await second.ended()).code).toBe(0);
  expect(repo.exists('made')).toBe(false);
  expect(lastShown().match(/\w+ message/g)).toEqual(['First message', 'Third message']);
});

test.each([
  ['sentence', 'Finish it toda', 'Finish it today'],
  ['continued', 'Answer with\\\r', 'Answer with\\ny'],
  ['paste', '\u001b[200~Pasted\r', 'Pasted\\ny'],
])('a question waits until the message that is being typed has been sent: %s', async (id, begun, whole) => {
  const repo = scratch();
  const typed = latch();
  answering([wait(() => typed.opened), write('made')], [text('Understood.')]);
  const window = chat(repo.dir, '--session-id', id);

  await window.reply('> ', 'Go\r');
  await window.reply('working on turn 1', begun);
  await window.sees(/\w{4,}/.exec(begun)[0]);
  typed.open();
  await window.reply('A question waits', 'y\u001b[201~\r');
  await window.reply('Allow this call?', 'n, my answer\r');
  await window.sees('Understood.');

  expect(repo.exists('made')).toBe(false);
  expect(lastShown()).toContain('The user said no. my answer');
  expect(lastShown()).toContain(whole);
});

test('a draft that is cleared lets the question through, and is not sent', async () => {
  const repo = scratch();
  const typed = latch();
  answering([wait(() => typed.opened), write('made')], [text('Written.')]);
  const window = chat(repo.dir, '--session-id', 'cleared');

  await window.reply('> ', 'Go\rUNSENT');
  await window.sees('UNSENT');
  typed.open();
  await window.reply('A question waits', CTRL_C);
  await window.reply('Allow this call?', 'y\r');
  await window.sees('Written.');

  expect([repo.exists('made'), lastShown().includes('UNSENT')]).toEqual([true, false]);
});

const screenOf = (cwd: string, ...args: string[]) =>
  onTerminal(args, { cwd, env: { ...runtime.rig.env, TERM: 'xterm', NO_COLOR: '1', MY_TOKEN: 'tok-7f3a9c2e41d8b6' } });

test("a chat starts from a prompt, completes and attaches files, runs the user's commands, and pays for no slip", async () => {
  const repo = scratch({ 'a.txt': 'GIVEN', 'docs/my notes.txt': 'MENTIONED' });
  answering([text('First answer.')], [text('Second answer.')], [text('Third answer.')]);
  const window = screenOf(repo.dir, 'Look at this', '--file', 'a.txt');

  await window.sees('First answer.');
  await window.reply('idle', '/modle\r');
  await window.reply('Did you mean /model?', '/help\r');
  await window.reply('Shift+Tab', '!echo "OUT $((6*7)) $MY_TOKEN"; exit 3\r');
  await window.reply('exited with 3', '!echo $((5*5))th; sleep 600\r');
  await window.reply('25th', CTRL_C);
  await window.reply('was stopped', 'Read @do');
  await window.reply('@do', '\t');
  await window.reply('cs/', '\t');
  await window.sees('notes.txt');
  expect(turns()).toHaveLength(1);
  await window.reply('', ', please\r');
  await window.sees('Second answer.');
  expect(lastShown()).toMatch(/Look at this.*GIVEN.*please.*exited with 3.*OUT 42 \[redacted MY_TOKEN\].*MENTIONED/);

  await window.reply('idle', '/clear\r');
  await window.reply('To go back: longhaul chat --resume look-at-this-', 'Afresh\r');
  await window.sees('Third answer.');
  expect(lastShown()).not.toMatch(/Look at this|GIVEN|OUT 42/);
  await window.reply('idle', CTRL_D);
  expect((await window.ended()).code).toBe(0);
});

test('a chat changes its mode and its model, and keeps its conversation and its rules', async () => {
  const repo = scratch();
  answering([text('First answer.')], [write('made'), write('kept')], [text('Second answer.')], [text('Third answer.')]);
  const window = chat(repo.dir, '--session-id', 'changing', '--disallowedTools', 'Edit(kept)');

  await window.reply('> ', 'First message\r');
  await window.reply('idle', '/mode wild\r');
  await window.reply('There is no mode wild', '\u001b[Z');
  await window.reply('the permission mode is acceptEdits', '/model haiku\r');
  await window.reply('the model is haiku', 'Second message\r');
  await window.sees('Second answer.');
  expect([repo.exists('made'), repo.exists('kept')]).toEqual([true, false]);
  expect(lastShown()).toMatch(/First message.*Second message/);

  await window.reply('idle', '/clear\r');
  await window.reply('new conversation', 'Third message\r');
  await window.sees('Third answer.');
  await window.reply('idle', '/mode\r');
  await window.reply('The permission mode is acceptEdits', CTRL_D);
  await window.ended();
  expect(turns().map(({ body }) => body.model.includes('haiku'))).toEqual([false, true, true, true]);
  expect(JSON.stringify(turns().at(-1).body.system)).toContain('Edit(kept)');
});

test('always allow shows the rule that it saves, which then holds in this session and the next', async () => {
  const repo = scratch();
  answering([bash('mkdir a')], [bash('mkdir b')], [bash('touch c')], [text('Made.')]);
  const window = chat(repo.dir, '--session-id', 'always');

  await window.reply('> ', 'Go\r');
  await window.sees('"Always allow" would save, for this project: Bash(mkdir *)');
  await window.reply('a for always', '/hlep\r');
  await window.reply('Did you mean /help?', 'a\r');
  await window.sees(`Saved Bash(mkdir *) for this project, in ${runtime.rig.home}/permissions/`);
  await window.sees('? Bash touch c');
  await window.reply('Allow this call?', 'n\r');
  await window.reply('idle', CTRL_D);
  await window.ended();
  expect(fs.readdirSync(repo.dir)).toEqual(['a', 'b']);

  const elsewhere = scratch();
  for (const folder of [repo, elsewhere])
    await runtime.run(rounds([bash('mkdir d')]), { repo: folder, allowedTools: [] });
  expect([repo.exists('d'), elsewhere.exists('d')]).toEqual([true, false]);
});

test("a chat puts a server's questions, takes an answer that looks like a command, and labels the round", async () => {
  const [repo, mock] = [scratch(), localMock({}, 'stateless.cjs')];
  const labelled = () => window.sees('Turn 1: A label.');
  answering([use('deploy')], [wait(labelled), text('Deployed.')]);
  const [servers] = serving({ mock: mock.entry }).mcpConfig;
  const window = chat(repo.dir, '--session-id', 'form', '--mcp-config', servers, '--allowedTools', 'mcp__mock');

  await window.reply('> ', '/\r');
  await window.reply('Shift+Tab', 'Go\r');
  await window.reply('Answer mock?', 'y\r');
  await window.reply('region [a number', '2\r');
  await window.sees('How many?');
  await window.reply('Answer mock?', 'y\r');
  await window.reply('count ', '!touch ran\r');
  await window.sees('does not fit');
  await window.reply('Answer mock?', 'y\r');
  await window.reply('count ', '3\r');
  await window.sees('Deployed.');
  await window.reply('idle', CTRL_D);
  await window.ended();
  expect([mock.effects(), repo.exists('ran'), turns().length]).toEqual([['3 to west'], false, 2]);
});

test('without a terminal, chat says what to use instead', async () => {
  expect(await runtime.rig.longhaul(['chat']).ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('needs a terminal'),
  });
});

const ALLOW = 'Allow this call?';

function run(script, id: string, files = {}) {
  const { rig } = runtime;
  const repo = scratch(files);
  rig.model.play(script);
  const terminal = onTerminal(['run', 'Go.', '--trust', '--session-id', id], { cwd: repo.dir, env: rig.env });
  return { ...terminal, repo, workflow: rig.temporal.workflow.getHandle(id) };
}

test('at a terminal the user sees each call, approves, denies, answers, and may then rewind', async () => {
  const { model, env } = runtime.rig;
  const questions = [{ question: 'Which colour?', options: [{ label: 'red' }, { label: 'blue' }] }];
  const script = rounds([write('a', 'new\u001b[2J\n')], [bash('touch b')], [call('AskUserQuestion', { questions })]);
  const { reply, ended, repo } = run(script, 'seen');

  await reply(ALLOW, 'y\n');
  await reply(ALLOW, 'n, not that one\n');
  await reply('or your own words]', '2\n');

  expect(await ended()).toEqual({ code: 0, screen: expect.stringContaining('+new<U+001B>[2J') });
  expect(fs.readdirSync(repo.dir)).toEqual(['a']);
  expect(model.resultOf(1).text).toBe('Permission denied. The user said no. not that one');
  expect(model.resultOf(2).text).toContain('→ blue');

  for (const keys of ['\n', 'y\n']) {
    expect(repo.exists('a')).toBe(true);
    const rewind = onTerminal(['rewind', 'seen', '--to', '0'], { cwd: repo.dir, env });
    await rewind.reply('Rewind?', keys);
    await rewind.ended();
  }
  expect(repo.exists('a')).toBe(false);
});

test('an answer that is given while a Notification hook still runs is not lost', async () => {
  const { files } = hooked({ Notification: `${awaitFile('typed')}; sleep 0.5` });
  const { reply, sees, repo } = run(rounds([write('a')]), 'quick', files);

  await reply(ALLOW, 'y\n');
  repo.write('typed', '');

  await sees('completed after');
  expect(repo.exists('a')).toBe(true);
});

test('a question that is answered elsewhere is dropped, and after Ctrl-D each one says how to answer it', async () => {
  const session = run(rounds([write('a')], [write('b')], [write('c')]), 'elsewhere');
  const seen = [];
  async function approveElsewhere() {
    seen.push(...(await waiting(session, 1, seen)));
    await decide(session, seen.at(-1), 'allow');
  }

  await session.sees(ALLOW);
  await approveElsewhere();
  await session.reply(ALLOW, CTRL_D);
  await session.sees('longhaul approve elsewhere toolu_1_');
  await approveElsewhere();
  await session.sees('longhaul approve elsewhere toolu_2_');
  await approveElsewhere();

  expect((await session.ended()).code).toBe(0);
  expect(fs.readdirSync(session.repo.dir)).toEqual(['a', 'b', 'c']);
});

test('lines and parts of lines that were typed before a question answer nothing', async () => {
  const cases = [
    ['y\n', ''],
    ['y\nyes\ny\n', ''],
    ['y', '\n'],
    ['do it toda', 'y\n'],
  ].map(([before, after]) => ({ before, after, typed: latch() }));
  const answers = cases.map(({ typed }, at) => [
    text(`Round ${at}.\n\n`),
    wait(() => typed.opened),
    bash(`touch unseen-${at}`),
  ]);
  const { reply, sees, ended, repo } = run(rounds(...answers), 'ahead');

  for (const [at, { before, after, typed }] of cases.entries()) {
    await reply(`Round ${at}.`, before);
    await sees(before.replaceAll('\n', '\r\n'));
    typed.open();
    if (after) await reply(ALLOW, after);
    await reply(ALLOW, 'n, my answer\n');
  }

  expect((await ended()).code).toBe(0);
  expect(fs.readdirSync(repo.dir)).toEqual([]);
  for (const at of cases.keys())
    expect(runtime.rig.model.resultOf(at).text).toBe('Permission denied. The user said no. my answer');
});

test('a second yes does not answer the next question, and nor does half an answer to a dropped one', async () => {
  const session = run(rounds([write('a')], [write('b')], [write('c')]), 'twice');
  await session.sees(ALLOW);
  const seen = await waiting(session);

  await session.reply('', 'y\ny\n');
  await session.reply(ALLOW, 'ye');
  await session.sees('ye');
  await decide(session, (await waiting(session, 1, seen))[0], 'deny');
  await session.reply(ALLOW, 's\n');
  await session.reply(ALLOW, 'n\n');

  expect((await session.ended()).code).toBe(0);
  expect(fs.readdirSync(session.repo.dir)).toEqual(['a']);
});

test('a command cannot hide behind control characters, blank lines or its length', async () => {
  const disguised = 'touch a #\r\u001b[2K\u202eecho safe\nNo rule objects.';
  const tall = `touch b${'\n'.repeat(100)}echo safe`;
  const long = `echo ${'x'.repeat(6000)}; touch c; echo ${'x'.repeat(6000)}`;
  const { reply, sees, ended } = run(rounds([bash(disguised)], [bash(tall)], [bash(long)]), 'disguised');

  await sees('\n    touch a #<U+000D><U+001B>[2K<U+202E>echo safe\r\n    No rule objects.\r\n');
  for (const warning of ['HIDDEN CHARACTERS', 'THIS SCREEN: it has 101 lines', 'TO SHOW: it has 12,021 characters']) {
    await sees(warning);
    await reply(ALLOW, 'n\n');
  }

  const { screen } = await ended();
  expect(screen).not.toContain('\u202e');
  expect(fs.readFileSync(/in the file (\S+\.txt)/.exec(screen)[1], 'utf8')).toBe(long);
});
