import { playing } from '../agent/context/long-session';
import { onTerminal, write } from '../agent/governance/support';
import { bash, text, wait } from '../support/rig/script';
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

const answering = (...replies) => runtime.rig.model.play(playing(replies.length, (turn) => replies[turn]));
const lastShown = () => runtime.rig.model.requests.at(-1).shown;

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

test('without a terminal, chat says what to use instead', async () => {
  expect(await runtime.rig.longhaul(['chat']).ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('needs a terminal'),
  });
});
