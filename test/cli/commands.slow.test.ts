import fs from 'node:fs';
import { playing } from '../agent/context/long-session';
import { ATTENDED, decide, onTerminal, read, waiting, write } from '../agent/pipeline/support';
import { agent, cast } from '../agent/subagents/cast';
import { bash, breakOff, call, rounds, text, thinking, wait } from '../support/rig/script';
import { awaitFile, latch, useRuntime } from '../support/runtime';
import { scratch, until } from '../support/scratch';

const runtime = useRuntime();

const QUIET_SUCCESS = { code: 0, stdout: '', stderr: '' };

const longhaul = (...args: string[]) => runtime.rig.longhaul(args).ended;
const inPhase = (workflow, phase: string) => until(phase, async () => (await workflow.query('status')).phase === phase);

async function duringCommand(script = rounds([bash('touch begun; sleep 600')])) {
  const session = await runtime.start(script);
  await until('the command', () => session.repo.exists('begun'));
  return session;
}

test('interrupt stops a command, and send lets the session go on', async () => {
  const { id, workflow, result, model } = await duringCommand();

  expect(await longhaul('interrupt', id)).toEqual(QUIET_SUCCESS);
  await inPhase(workflow, 'interrupted');
  expect(await longhaul('send', id, '--', '--force is not wanted ☃')).toEqual(QUIET_SUCCESS);

  expect((await result()).reason).toBe('completed');
  expect(model.requests[1].shown).toContain('--force is not wanted ☃');
});

test('pause holds a session, compact works on it meanwhile, and resume lets it go on', async () => {
  const work = rounds([bash('echo EARLY')], [bash(`touch begun; ${awaitFile('go')}; echo LATE`)]);
  const { id, repo, workflow, result, model, events } = await duringCommand((asked) =>
    asked.purpose === 'summary' ? [text('<summary>THE GIST</summary>')] : work(asked),
  );

  expect(await longhaul('pause', id)).toEqual(QUIET_SUCCESS);
  repo.write('go', '');
  expect(await longhaul('compact', id, '--to', '1', '--instructions', 'Keep the port.')).toEqual(QUIET_SUCCESS);
  await until('the compaction', () => events.some(({ type }) => type === 'compacted'));
  await inPhase(workflow, 'paused');
  expect(await longhaul('resume', id)).toEqual(QUIET_SUCCESS);

  expect((await result()).reason).toBe('completed');
  const [summary, last] = model.requests.slice(2);
  expect(summary.shown).toContain('Keep the port.');
  expect(last.shown).toMatch(/THE GIST.*LATE/);
  expect(last.shown).not.toContain('EARLY');
});

test('cancel ends a session, and says so if it has already ended', async () => {
  const { id, result } = await duringCommand();

  expect(await longhaul('cancel', id)).toEqual(QUIET_SUCCESS);

  expect((await result()).reason).toBe('cancelled');
  const refusal = { code: 1, stderr: expect.stringMatching(/^No session .* is running.*--resume/) };
  expect(await Promise.all([longhaul('send', id, 'Hello?'), longhaul('cancel', id)])).toMatchObject([refusal, refusal]);
});

test.each([
  ...['interrupt', 'pause', 'resume', 'compact', 'cancel'].map((name) => [
    [name, 'nobody'],
    /^No session nobody is running/,
  ]),
  [['pause', ''], /session id is empty/],
  [['send', 'nobody'], /missing required argument 'text'/],
  [['send', 'nobody', ' '], /text: is empty/],
  [['compact', 'nobody', '--from', 'first'], /from: /],
  [['compact', 'nobody', '--from', '5', '--to', '2'], /from must not be after to/],
])('the command line %j fails with one line that says why', async (args, why) => {
  const { code, stderr } = await longhaul(...args);

  expect([code, stderr.trimEnd().split('\n')]).toEqual([1, [expect.stringMatching(why)]]);
});

test('run takes the checks as flags, and --resume needs no prompt', async () => {
  const { dir: cwd } = scratch({ a: '', b: '' });
  const run = async (script, ...args: string[]) => {
    runtime.rig.model.play(script);
    const { code, stdout } = await runtime.rig.longhaul(['run', ...args, '--output-format', 'json'], { cwd }).ended;
    return { code, ...JSON.parse(stdout) };
  };
  const checks = ['--protect', 'a', '--protect', 'b', '--verify', 'test -e c', '--json-schema', '{"type":"array"}'];
  const answer = [text('[1]')];

  const first = await run(
    rounds([bash('mv a c')], answer),
    'Go.',
    ...checks,
    '--verify-attempts=1',
    '--allowedTools=Bash',
  );
  const second = await run(rounds([], [bash('touch a')], answer), '--resume', first.session_id);

  expect(first).toMatchObject({
    code: 1,
    terminal_reason: 'verification_failed',
    result: expect.stringContaining('a (deleted)'),
  });
  expect(second).toMatchObject({ code: 0, session_id: first.session_id, structured_output: [1] });
});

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
  const script = rounds([
    thinking('First the note.'),
    read('note'),
    agent('Help', {}, 'toolu_help'),
    bash(`touch begun; ${awaitFile('go')}`),
  ]);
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
    lines[2].message.content.flatMap(({ id }) => id ?? []).sort(byText),
  );
  expect(lines[2].message.content[0]).toMatchObject({ thinking: 'First the note.' });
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

test('a run says that no worker is polling, ls and doctor say so too, and it goes on when one comes', async () => {
  const { rig } = runtime;
  rig.model.play(rounds());
  await rig.worker.kill();

  const run = rig.longhaul(['run', 'Go', '--session-id', 'alone'], { cwd: scratch().dir });
  await until('the warning', () => run.output.stderr.includes('No worker is polling'));
  const [listed, found] = await Promise.all([longhaul('ls', '--running'), doctor()]);
  await rig.startWorker();

  expect(listed.stdout).toMatch(/^alone +no_worker/m);
  expect(found).toMatchObject({ code: 1, server: like(/^ok/), worker: like(/^fail.*longhaul worker/) });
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
    longhaul('show', id),
    longhaul('show', id, '--output-format', 'jsonl'),
    longhaul('log', id),
  ]);

  expect(shown.stdout).toMatch(/^> Do the work\..*Looking \uFFFD.*seq 20.*12 more lines.*Compacted.*> Once more\./s);
  const said = linesIn(lines.stdout).filter(({ type }) => type !== 'system');
  expect(said.map(({ type, turn }) => `${type} ${turn}`).join()).toBe(
    'user 0,assistant 1,user 1,assistant 2,user 2,assistant 3,assistant 4',
  );
  expect(log.stdout.match(/reason="\w+"/g).slice(0, 2)).toEqual(['reason="next_turn"', 'reason="awaiting_user"']);
});

test.each(['attach', 'show', 'log'])('%s names an id that nothing has', async (command) => {
  expect(await longhaul(command, 'absent')).toMatchObject({ code: 1, stderr: expect.stringContaining(' absent') });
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

async function doctor(env = {}, cwd = scratch().dir) {
  const { stdout, code } = await runtime.rig.longhaul(['doctor', '--output-format', 'json'], { env, cwd }).ended;
  const lines = JSON.parse(stdout).checks.map(({ name, status, detail, mend }) => [
    name,
    `${status} ${detail} ${mend}`,
  ]);
  return { code, stdout, ...Object.fromEntries(lines) };
}

const like = (pattern: RegExp) => expect.stringMatching(pattern);

test('a working installation passes without a request to the model', async () => {
  runtime.rig.model.play(rounds(), { described: { max_input_tokens: null, max_tokens: null } });
  const ok = like(/^ok/);
  expect(await doctor()).toMatchObject({
    code: 0,
    settings: ok,
    key: ok,
    server: ok,
    worker: ok,
    git: ok,
    sandbox: ok,
  });
  expect(runtime.rig.model.requests).toEqual([]);
});

test('each fault is named with its cure, and a key is not shown even where an answer quotes it', async () => {
  const { dir } = scratch({ '.claude/settings.json': '{\n"permissions": }' });
  const found = await doctor({ ANTHROPIC_API_KEY: 'sk-wrong', TEMPORAL_NAMESPACE: 'sk-wrong', PATH: dir }, dir);

  expect(found).toMatchObject({
    code: 1,
    settings: like(/^fail.*settings\.json, line 2/),
    key: like(/^fail.*refused.*ANTHROPIC_API_KEY/),
    server: like(/^fail.*not found.*TEMPORAL_ADDRESS/),
    git: like(/^fail.*Install git/),
  });
  expect(found.stdout).not.toContain('sk-wrong');
});

test('a sandbox that does not work fails, unless the settings turn it off', async () => {
  const broken = scratch({ bwrap: '#!/bin/sh\necho No namespaces here. >&2; exit 1' });
  fs.chmodSync(broken.path('bwrap'), 0o755);
  const user = scratch({ '.claude/settings.json': '{ "sandbox": { "enabled": false } }' });
  const found = [{ PATH: scratch().dir }, { PATH: broken.dir }, { PATH: broken.dir, HOME: user.dir }];
  // The sandbox of macOS is not looked for on PATH.
  const [missing, failing] =
    process.platform === 'darwin' ? [/^ok/, /^ok/] : [/^warn.*installs it/s, /^fail.*No namespaces.*--no-sandbox/s];

  expect(await Promise.all(found.map(async (env) => (await doctor(env)).sandbox))).toEqual(
    [missing, failing, /^warn.*turn it off/].map(like),
  );
});

test('on a new machine doctor makes nothing, and init makes only a private home', async () => {
  const user = scratch();
  const repo = scratch({ 'CLAUDE.md': 'Be brief.', '.mcp.json': '{}', '.claude/skills/ship/SKILL.md': 'Ship it.' });
  const { TEMPORAL_CLI_PATH } = process.env;
  const env = { HOME: user.dir, LONGHAUL_HOME: user.path('state'), TEMPORAL_ADDRESS: '', TEMPORAL_CLI_PATH };
  const init = () => runtime.rig.longhaul(['init'], { env, cwd: repo.dir }).ended;

  expect(await doctor(env, repo.dir)).toMatchObject({ code: 0, server: like(/^warn.*longhaul up/) });
  expect(fs.readdirSync(user.dir)).toEqual([]);

  const { stdout } = await init();
  for (const part of [repo.path('CLAUDE.md'), 'ship', 'not trusted', '  longhaul trust'])
    expect(stdout).toContain(part);
  expect(fs.statSync(user.path('state')).mode & 0o777).toBe(0o700);
  expect(fs.readdirSync(repo.dir).sort()).toEqual(['.claude', '.mcp.json', 'CLAUDE.md']);
  expect(await init()).toMatchObject({ code: 0, stdout: stdout.replace(' (created)', '') });
});
