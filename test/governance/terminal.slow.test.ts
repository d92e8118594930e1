import fs from 'node:fs';
import { bash, call, rounds } from '../../scripts/rig/script';
import { awaitFile, useRuntime } from '../support/runtime';
import { scratch } from '../support/scratch';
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

  expect(await ended()).toEqual({ code: 0, screen: expect.stringContaining('+new\uFFFD[2J') });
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
