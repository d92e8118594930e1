import { playing } from '../agent/context/long-session';
import { ATTENDED, decide, onTerminal, read, waiting, write } from '../agent/governance/support';
import { agent, cast } from '../agent/subagents/cast';
import { bash, breakOff, call, rounds, text, wait } from '../support/rig/script';
import { awaitFile, latch, useRuntime } from '../support/runtime';
import { scratch, until } from '../support/scratch';

const runtime = useRuntime();
const cli = (...args: string[]) => runtime.rig.longhaul(args).ended;
const byText = (a: string, b: string) => a.localeCompare(b);
const linesIn = (stdout: string) =>
  stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

function terminal(args: string[], cwd: string, env: object = {}) {
  return onTerminal(args, { cwd, env: { ...runtime.rig.env, TERM: 'xterm-256color', ...env } });
}

test('stream-json is a whole conversation, with a subagent, without what broke off, and with no repeat after a crash', async () => {
  const { rig } = runtime;
  const repo = scratch({ note: 'A \u009b mark.' });
  const script = rounds([read('note'), agent('Help', {}, 'toolu_help'), bash(`touch begun; ${awaitFile('go')}`)]);
  const broken = [text('Never mind.'), read('note'), breakOff('reset')];
  rig.model.play(cast({ Go: (asked) => (asked.round + asked.nth === 1 ? broken : script(asked)) }));
  const args = ['-p', 'Go', '--output-format', 'stream-json', '--verbose', '--allowedTools', 'Bash'];
  const run = rig.longhaul(args, { cwd: repo.dir });
  await until('the command', () => repo.exists('begun'));
  await rig.replaceWorker();
  repo.write('go', '');

  const { code, stdout } = await run.ended;

  const lines = linesIn(stdout);
  expect(code).toBe(0);
  expect(lines.map((line) => [line.type, line.subtype ?? line.parent_tool_use_id].join(' ').trim())).toEqual([
    'system init',
    'system api_retry',
    'assistant',
    ...lines.slice(3, 6).map((line) => (line.parent_tool_use_id ? 'assistant toolu_help' : 'user')),
    'user',
    'assistant',
    'result success',
  ]);
  const results = lines.filter(({ type }) => type === 'user').map(({ message }) => message.content[0]);
  expect(results.map((result) => result.tool_use_id).sort(byText)).toEqual(
    lines[2].message.content.map(({ id }) => id).sort(byText),
  );
  expect(results.find(({ content }) => content.includes('A \u009b mark.'))).toBeDefined();
  expect(stdout).not.toMatch(/Never mind|\u009b/);
  const { modelUsage, total_cost_usd } = lines.at(-1);
  expect(Object.values(modelUsage)[0].costUSD).toBeCloseTo(total_cost_usd, 8);
});

test('a reader that stops at any event, and goes on from its offset, gets every event once', async () => {
  const { id, events } = await runtime.run(rounds([text('Héllo 😀'), bash('echo one')]));
  const pieced = [];

  for (let from = 0; pieced.at(-1)?.type !== 'result'; from = pieced.at(-1).offset) {
    for await (const event of runtime.rig.client.attach(id).events({ from })) {
      pieced.push(event);
      break;
    }
  }

  expect(pieced.slice(0, -1)).toMatchObject(events.slice(0, -1));
  expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(['started', 'text', 'tool_end', 'step']));
  expect(pieced.at(-1).result).toMatchObject({ reason: 'completed' });
});

test('attaching late shows what has happened, and asks only what is still waiting', async () => {
  const session = await runtime.start(rounds([text('First.'), write('a')], [write('b')]), ATTENDED);
  const [first] = await waiting(session);
  await decide(session, first, 'allow');
  await waiting(session, 1, [first]);

  const late = terminal(['attach', session.id], session.repo.dir, { NO_COLOR: '1' });
  await late.reply('Allow this call?', 'y\n');

  const { code, screen } = await late.ended();
  expect(code).toBe(0);
  expect(screen).toMatch(/> Do the work\..*First\..*✓ Write a.*\? Write \S*b.*completed after 3 turns/s);
  expect(screen.match(/Allow this call/g)).toHaveLength(1);
  expect(screen).not.toMatch(/\p{Cc}\[[\d;]+m/u);
  expect(await runtime.rig.client.attach(session.id).approve(first)).toBe(false);
});

test('a terminal gets each block as it completes, a coloured diff and the cost, and none of their escapes', async () => {
  const repo = scratch({ file: 'old\n' });
  const seen = latch();
  const edit = call('Edit', { file_path: 'file', old_string: 'old', new_string: 'new \u001b]0;x\u0007' });
  runtime.rig.model.play(
    rounds([text('A **bold** \u001b[2J plan.\n\n'), wait(() => seen.opened), read('file')], [edit]),
  );

  const run = terminal(['run', 'Go', '--allowedTools', 'Edit'], repo.dir);
  await run.sees('A \u001b[1mbold\u001b[22m \uFFFD[2J plan.');
  seen.open();

  const { screen } = await run.ended();
  expect(screen).toContain('\u001b[31m-old\u001b[39m');
  expect(screen).toContain('\u001b[32m+new \uFFFD]0;x\uFFFD\u001b[39m');
  expect(screen).toMatch(/Turn 1: read 1 file · \$0\.\d+ so far/);
});

test('a run says that no worker is polling, ls says so too, and it goes on when one comes', async () => {
  const { rig } = runtime;
  rig.model.play(rounds());
  await rig.worker.kill();

  const run = rig.longhaul(['run', 'Go', '--session-id', 'alone'], { cwd: scratch().dir });
  await until('the warning', () => run.output.stderr.includes('No worker is polling'));
  const listed = await cli('ls', '--running');
  await rig.startWorker();

  expect(listed.stdout).toMatch(/^alone +no_worker/m);
  expect(await run.ended).toMatchObject({ code: 0, stdout: 'Done.\n' });
});

test('ls lists what was started here, each once and without its children', async () => {
  const repo = scratch();
  await runtime.run(cast({ 'Do the work.': rounds([agent('Help')]) }), { repo, sessionId: 'twice' });
  await runtime.run(() => [bash('true')], { repo, resume: 'twice', prompt: 'Again\n\u001b[2J', maxTurns: 1 });
  const parked = await runtime.start(rounds([write('a')]), { ...ATTENDED, repo, sessionId: 'parked' });
  await waiting(parked);

  const rows = await until('the index', async () => {
    const { stdout } = await runtime.rig.longhaul(['ls', '--here'], { cwd: repo.dir }).ended;
    return /parked.*max_turns/s.test(stdout) && stdout.trimEnd().split('\n');
  });

  expect(rows).toEqual([
    expect.stringMatching(/^ID +STATUS +COST +STARTED +TASK$/),
    expect.stringMatching(/^parked +needs_approval +\$0\.\d*[1-9]\d* +\S+ \S+ +Do the work\.$/),
    expect.stringMatching(/^twice +max_turns +\$0\.\d+ .*Again \[2J$/),
  ]);
});

test('show has all that was said, through a compaction and two resumes, and log has every transition', async () => {
  const script = playing(1, () => [text('Looking \u001b[2J'), bash('seq 20')]);
  const { id, repo, workflow, events, result } = await runtime.start(script, { idleTimeout: '1h' });
  await until('the first answer', () => events.some(({ type }) => type === 'waiting'));
  await workflow.signal('compact');
  await until('the summary', () => events.some(({ type }) => type === 'compacted'));
  await workflow.signal('setLimits', { idleTimeout: '0s' });
  await result();
  await runtime.run(script, { repo, resume: id, prompt: 'Once more.' });
  await runtime.run(script, { repo, resume: id, prompt: undefined });

  const [shown, lines, log] = await Promise.all([
    cli('show', id),
    cli('show', id, '--output-format', 'jsonl'),
    cli('log', id),
  ]);

  expect(shown.stdout).toMatch(/^> Do the work\..*Looking \uFFFD.*seq 20.*12 more lines.*Compacted.*> Once more\./s);
  const said = linesIn(lines.stdout).filter(({ type }) => type !== 'system');
  expect(said.map(({ type, turn }) => `${type} ${turn}`).join()).toBe(
    'user 0,assistant 1,user 1,assistant 2,user 2,assistant 3,assistant 4',
  );
  expect(log.stdout.match(/reason="\w+"/g).slice(0, 2)).toEqual(['reason="next_turn"', 'reason="awaiting_user"']);
});

test.each(['attach', 'show', 'log'])('%s names an id that nothing has', async (command) => {
  expect(await cli(command, 'absent')).toMatchObject({ code: 1, stderr: expect.stringContaining(' absent') });
});

test('attaching at the end of the log still asks what is waiting', async () => {
  const session = await runtime.start(rounds([text('First.'), write('a')]), ATTENDED);
  await waiting(session);

  const late = terminal(['attach', session.id, '--from', 'end'], session.repo.dir, { NO_COLOR: '1' });
  await late.reply('Allow this call?', 'y\n');

  expect((await late.ended()).screen).not.toContain('First.');
  expect(session.repo.exists('a')).toBe(true);
});

test("show prints no control character, not even in the key of a call's input", async () => {
  const { id } = await runtime.run(rounds([call('Read', { '\u009b2J\u202e': 1 })]));

  const { stdout } = await runtime.rig.longhaul(['show', id, '--full']).ended;

  expect(stdout).toContain('{"\uFFFD2J\uFFFD":1}');
  expect(stdout).not.toMatch(/[\u009b\u202e]/);
});

test('-p adds what is piped in to its prompt, and a second session does not take the id of the first', async () => {
  const { rig } = runtime;
  rig.model.play(rounds());
  const piped = () => rig.longhaul(['-p', 'Explain this.', '--session-id', 'piped'], { stdin: 'A log.' }).ended;

  expect(await piped()).toMatchObject({ code: 0 });
  expect(await piped()).toMatchObject({ code: 1, stderr: expect.stringContaining('already is a session piped') });
  expect(rig.model.requests.map(({ shown }) => shown)).toEqual([expect.stringContaining('Explain this.\\n\\nA log.')]);
});
