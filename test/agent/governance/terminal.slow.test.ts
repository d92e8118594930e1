import fs from 'node:fs';
import { bash, call, rounds, wait } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { scratch } from '../../support/scratch';
import { decide, hooked, onTerminal, waiting, write } from './support';

const runtime = useRuntime();

const ALLOW = 'Allow this call?';
const CTRL_D = '\u0004';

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

test.each([
  ['a whole line', 'y\n', ''],
  ['several lines', 'y\nyes\ny\n', ''],
  ['a line that is ended afterwards', 'y', '\n'],
  ['a sentence that goes on afterwards', 'do it toda', 'y\n'],
])('%s, typed before the question, answers nothing', async (name, before, after) => {
  const typed = latch();
  const script = rounds([wait(() => typed.opened), bash('touch unseen')]);
  const { reply, sees, ended, repo } = run(script, name.replaceAll(' ', '-'));

  await reply('> Go.', before);
  await sees(before.replaceAll('\n', '\r\n'));
  typed.open();
  if (after) await reply(ALLOW, after);
  await reply(ALLOW, 'n, my answer\n');

  expect((await ended()).code).toBe(0);
  expect(repo.exists('unseen')).toBe(false);
  expect(runtime.rig.model.resultOf(0).text).toBe('Permission denied. The user said no. my answer');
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
