import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { childrenOf, commandLineOf } from '../../../scripts/chaos/processes';
import { processIn } from '../../support/processes';
import { withoutBreakpoints } from '../../support/rig/api-rules';
import { bash, breakOff, call, rounds, text, thinking, wait } from '../../support/rig/script';
import { SCRIPTED_KEY } from '../../support/rig/scripted-model';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';

const runtime = useRuntime();

const BROKEN = {
  'double.js': 'module.exports = (n) => n + 2;\n',
  'test.js': "require('assert').equal(require('./double')(5), 10); console.log('passed');\n",
};
const FIX = rounds(
  [thinking('Look.'), { kind: 'redacted_thinking', text: 'opaque' }, call('Read', { file_path: 'double.js' })],
  [thinking(''), text(' \n'), call('Edit', { file_path: 'double.js', old_string: 'n + 2', new_string: 'n * 2' })],
  [text('Checking.'), bash('node test.js')],
);

test('an agent fixes a failing test, its cost is counted, and each request extends the one before', async () => {
  const scenario = { files: BROKEN, effort: 'high', appendSystemPrompt: 'Be kind.' } as const;
  const { result, repo, model } = await runtime.run(FIX, scenario);

  expect(model.resultOf(2)).toEqual({ text: 'passed', isError: false });
  expect(fs.readdirSync(repo.dir)).toEqual(['double.js', 'test.js']);
  expect(result).toMatchObject({ reason: 'completed', result: 'Done.', turns: 4, usage: model.billed });
  expect(result.transitions).toEqual({ next_turn: 3, completed: 1 });
  const { cache_creation_input_tokens: written, cache_read_input_tokens: reread, output_tokens: output } = model.billed;
  expect(result.costUsd).toBeCloseTo((written * 5 + reread * 0.2 + output * 20) / 1e6, 9);

  const bodies = model.requests.map(({ body }) => body);
  for (const [index, body] of bodies.slice(1).entries()) {
    const before = bodies[index];
    expect(withoutBreakpoints({ ...body, messages: body.messages.slice(0, -2) })).toBe(withoutBreakpoints(before));
  }
  const last = bodies[3];
  expect(last.messages[1].content).toMatchObject([{ thinking: 'Look.' }, { data: 'opaque' }, { name: 'Read' }]);
  expect(last.messages[3].content).toMatchObject([{ type: 'thinking', thinking: '' }, { name: 'Edit' }]);
  const names = last.tools.map((tool) => tool.name);
  expect(names).toEqual(expect.arrayContaining(['Bash', 'Edit', 'Glob', 'Grep', 'Read', 'TodoWrite', 'Write']));
  expect(names).toEqual(names.toSorted((a, b) => (a < b ? -1 : 1)));
  expect(last.system).toMatchObject([
    { cache_control: {} },
    { text: expect.stringContaining('Be kind.'), cache_control: {} },
  ]);
  expect(last.messages.flatMap((message, index) => (message.content.at(-1).cache_control ? index : []))).toEqual([
    4, 6,
  ]);
  expect(last.output_config).toEqual({ effort: 'high' });
  expect(model.requests.map(({ purpose }) => purpose)).toEqual(['turn', 'turn', 'turn', 'turn']);
});

test('history holds summaries and previews, but neither whole results, nor the key, nor the environment', async () => {
  const script = rounds([call('Read', { file_path: 'long.txt' }), bash('touch marker')]);
  const { workflow } = await runtime.run(script, { files: { 'long.txt': `FIRST\n${'filler\n'.repeat(900)}LAST\n` } });

  const payloads: string[] = [];
  JSON.stringify((await workflow.fetchHistory()).events, (key, value) => {
    if (key === 'data' && typeof value === 'string') payloads.push(Buffer.from(value, 'base64').toString());
    return value;
  });
  expect(payloads).toEqual(expect.arrayContaining([expect.stringContaining('"Read long.txt"'), '"Bash touch marker"']));
  expect(payloads.join()).toContain('FIRST');
  for (const absent of ['LAST', SCRIPTED_KEY, process.env.PATH]) expect(payloads.join()).not.toContain(absent);
});

test('the limit on turns ends the session after the last round has run', async () => {
  const { result, repo } = await runtime.run(({ round }) => [bash(`echo ${round} >> ledger`)], { maxTurns: 2 });

  expect(result).toMatchObject({ reason: 'max_turns', turns: 2, result: 'Stopped after 2 turns.' });
  expect(repo.lines('ledger')).toEqual(['0', '1']);
});

test('cancelling ends the running command with its tree, starts nothing more, and answers every call', async () => {
  const tree = `echo so far; env -i perl -e 'setpgrp; sleep 600' & echo $! > child; echo $$ > shell; wait`;
  const script = rounds([call('Read', { file_path: 'a' }), bash(tree), bash('touch later')]);
  const { workflow, repo, result, events } = await runtime.start(script, { files: { a: 'text' } });
  await until('the command', () => repo.lines('shell').length > 0);

  await workflow.cancel();

  expect((await result()).reason).toBe('cancelled');
  for (const name of ['child', 'shell']) expect(await processIn(repo.dir, repo.read(name))).toBeUndefined();
  expect(repo.exists('later')).toBe(false);
  const ends = new Map(events.filter(({ type }) => type === 'tool_end').map((event) => [event.toolUseId, event]));
  expect([...ends.values()]).toMatchObject([
    { status: 'ok' },
    { status: 'interrupted', output: expect.stringMatching(/^so far\n.*the user stopped it/s) },
    { status: 'interrupted', output: expect.stringContaining('It changed nothing') },
  ]);
});

test('cancelling during an answer drops the stream, and still counts what it cost', async () => {
  const { workflow, result, events, model } = await runtime.start(() => [text('Thinking aloud'), breakOff('silence')]);
  await until('the stream', () => events.some(({ type }) => type === 'text'));

  await workflow.cancel();

  const { reason, usage, turns } = await result();
  expect({ reason, turns }).toEqual({ reason: 'cancelled', turns: 0 });
  expect(usage.cache_creation_input_tokens).toBe(model.billed.cache_creation_input_tokens);
});

test('an id that a session has had is refused, however the new one is started, and the old one stays', async () => {
  const sessionId = '../Odd id ☃';
  const { repo, store } = await runtime.run(() => [text('Done.')], { sessionId });
  const other = await runtime.run(() => [text('Done.')], { repo });
  const head = await store.latest.get();
  const { client, temporal } = runtime.rig;
  const input = { prompt: 'Again.', cwd: repo.dir };
  const job = { ...input, items: ['one'], isolation: 'none' } as const;
  const directly = (type: string, given: object) =>
    temporal.workflow
      .execute(type, { workflowId: sessionId, taskQueue: 'longhaul', args: [given] })
      .catch((error) => Promise.reject(error.cause));

  for (const start of [
    () => client.start(input, sessionId),
    () => client.start({ resume: other.id }, sessionId),
    () => client.batch(job, sessionId),
    () => directly('agentSession', input),
    () => directly('agentBatch', job),
  ])
    await expect(start()).rejects.toThrow(`There already is a session ${sessionId}.`);

  expect(await store.latest.get()).toBe(head);
});

describe('started from the Temporal CLI', () => {
  const execute = (input: unknown) =>
    runtime.rig.temporalCommand([
      'workflow',
      'execute',
      '--type=agentSession',
      '--task-queue=longhaul',
      '-o=json',
      `--input=${JSON.stringify(input)}`,
    ]).ended;

  test('a session moves to the queue of its host and completes', async () => {
    const repo = scratch(BROKEN);
    runtime.rig.model.play(FIX);

    const { workflowId, result } = JSON.parse(
      (await execute({ prompt: 'Fix it.', cwd: repo.dir, allowedTools: ['Bash', 'Edit'] })).stdout,
    );

    expect(result).toMatchObject({ reason: 'completed', result: 'Done.' });
    expect(repo.read('double.js')).toContain('n * 2');
    expect((await runtime.rig.temporal.workflow.getHandle(workflowId).describe()).taskQueue).toMatch(/^longhaul-host-/);
  });

  test('a folder that does not exist fails the workflow, which names the field', async () => {
    const { code, stdout } = await execute({ prompt: 'x', cwd: '/no/such/folder' });

    const { failure } = JSON.parse(stdout).closeEvent.workflowExecutionFailedEventAttributes;
    expect([code, failure.message]).toEqual([1, expect.stringContaining('cwd: /no/such/folder is not a folder')]);
  });
});

const read = (file_path: string) => call('Read', { file_path });

describe('scheduling', () => {
  test('a read starts during the stream and takes no activity, and a write, with all behind it, only after', async () => {
    const repo = scratch({ a: 'A', b: 'B' });
    let startedDuringStream;
    const look = async () => {
      await until('the rest of the answer', () => session.events.some(({ type }) => type === 'text'));
      await until('the read', () => session.events.some(({ type }) => type === 'tool_start'));
      startedDuringStream = session.events.filter(({ type }) => type === 'tool_start').map(({ summary }) => summary);
    };
    const script = rounds([read('a'), bash('echo CHANGED > b'), read('b'), text('More.'), wait(look)]);
    const session = await runtime.start(script, { repo });
    await session.result();

    expect(startedDuringStream).toEqual(['Read a']);
    expect(session.model.resultOf(0, 2).text).toContain('CHANGED');
    const { events } = await session.workflow.fetchHistory();
    const activities = events.flatMap((event) => event.activityTaskScheduledEventAttributes?.activityId ?? []);
    expect(activities.flatMap((id) => /^toolu_0_\d/.exec(id) ?? [])).toEqual(['toolu_0_1', 'toolu_0_2']);
    expect(session.events.filter(({ type }) => type === 'tool_end')).toHaveLength(3);
  });

  test('read-only commands run side by side, and their results keep the order of the calls', async () => {
    const repo = scratch();
    execFileSync('mkfifo', [repo.path('first'), repo.path('second')], { env: { PATH: process.env.PATH } });
    const session = await runtime.start(rounds([bash('cat first'), bash('cat second')]), { repo, allowedTools: [] });

    await fs.promises.writeFile(repo.path('second'), 'two');
    await until('the second to end', () => session.events.some(({ type }) => type === 'tool_end'));
    await fs.promises.writeFile(repo.path('first'), 'one');
    await session.result();

    expect(session.model.requests[1].body.messages[2].content).toMatchObject([{ content: 'one' }, { content: 'two' }]);
  });

  test('a failed command cancels its unfinished siblings', async () => {
    const { model, repo } = await runtime.run(
      rounds([read('a'), bash('sleep 600'), bash('false'), bash('touch later')]),
      { files: { a: 'A' } },
    );

    expect(model.resultOf(0, 0).isError).toBe(false);
    expect(model.resultOf(0, 2).text).toBe('[Exit code 1]');
    for (const position of [1, 3])
      expect(model.resultOf(0, position).text).toContain('a command in the same answer failed');
    expect(model.resultOf(0, 3).text).toMatch(/^Cancelled, .* It changed nothing\. Make this call again/);
    expect(repo.exists('later')).toBe(false);
  });

  test("other tools' failures cancel nothing, and each is explained", async () => {
    const { model, repo } = await runtime.run(
      rounds([read('missing'), call('Nonesuch', {}), call('Write', { file_path: 7 }), bash('touch later')]),
    );

    expect(model.resultOf(0, 0)).toEqual({ isError: true, text: expect.stringContaining('missing') });
    expect(model.resultOf(0, 1).text).toContain('There is no tool named Nonesuch');
    expect(model.resultOf(0, 2).text).toMatch(/file_path: .*content: /);
    expect(repo.exists('later')).toBe(true);
  });

  test('a call sees the effects of those before it in the same answer', async () => {
    const edit = (old_string, new_string) => call('Edit', { file_path: 'a', old_string, new_string });
    const { repo } = await runtime.run(rounds([bash('cd sub'), read('a'), edit('1', '2'), edit('2', '3')]), {
      files: { 'sub/a': '1' },
    });

    expect(repo.read('sub/a')).toBe('3');
  });
});

describe('Bash', () => {
  const outputOf = async (...commands: string[]) => {
    const { model } = await runtime.run(rounds(...commands.map((command) => [bash(command)])));
    return commands.map((_, round) => model.resultOf(round).text);
  };

  test('there is no input and no terminal to wait on, and both streams can be written by name', async () => {
    expect(
      await outputOf(
        'cat; echo end',
        '(read x < /dev/tty) 2>/dev/null || echo none',
        'echo a; echo b > /dev/stderr; echo c > /dev/stdout; wait',
      ),
    ).toEqual(['end', 'none', 'a\nb\nc']);
  });

  test('a command is passed as written, at any length', async () => {
    const long = `wc -c <<'END' | tr -d ' '\n${'é$x'.repeat(50_000)}\nEND`;
    expect(await outputOf(long, 'echo "$#"; kill -9 $$', 'true')).toEqual([
      '200001',
      '0\n[Exit code 137]',
      '(no output)',
    ]);
  });

  test('children that it leaves behind do not hold it up, and end with the session', async () => {
    const leave = `sleep 600 & echo $! > a; perl -e 'use POSIX; setsid; sleep 600' & echo $! > b; echo ok`;
    const { model, repo } = await runtime.run(rounds([bash(leave)], [bash('kill -0 $(cat a b) && echo alive')]));

    expect([model.resultOf(0).text, model.resultOf(1).text]).toEqual(['ok', 'alive']);
    for (const name of ['a', 'b']) expect(await processIn(repo.dir, repo.read(name))).toBeUndefined();
  });

  test('a timeout ends the whole tree, even what ignores SIGTERM or has left the group', async () => {
    const stubborn = `trap '' TERM; (perl -e 'use POSIX; setsid; sleep 600' & echo $! > escaped); echo so far; sleep 600`;
    const check = async () => void (survivor = await processIn(repo.dir, repo.read('escaped')));
    const repo = scratch();
    let survivor: unknown = 'not checked';
    const { model } = await runtime.run(rounds([bash(stubborn, { timeout: 1000 })], [wait(check), text('Done.')]), {
      repo,
    });

    expect(model.resultOf(0)).toEqual({
      isError: true,
      text: expect.stringMatching(/^so far\n.*Timed out after 1 s/s),
    });
    expect(survivor).toBeUndefined();
  });

  test('the working directory carries over, after a failure too, and a removed one is not silently swapped', async () => {
    const [, inside, , refused, back] = await outputOf(
      'mkdir "a b"; cd "a b"; exit 3',
      'basename "$PWD"',
      'rmdir "$PWD"',
      'touch stray',
      'ls',
    );

    expect([inside, back]).toEqual(['a b', '(no output)']);
    expect(refused).toMatch(/^Not run: the working directory .*a b no longer exists/);
  });

  test('progress reaches the client while the command runs', async () => {
    const session = await runtime.start(rounds([bash(`echo halfway; ${awaitFile('go')}`)]));

    const progress = await until('progress', () => session.events.find(({ type }) => type === 'tool_progress'));
    session.repo.write('go', '');

    expect(progress.text).toBe('halfway\n');
    await session.result();
  });

  test('the key is in no command’s environment, nor in its parent’s', async () => {
    // The rules deny that path by name. What is tested here is that nothing would be found there.
    const [output] = await outputOf('env; file=/proc/$PPID/environ; cat "$file" 2>/dev/null; true');

    expect(output).toContain('PATH=');
    expect(output).not.toContain(SCRIPTED_KEY);
  });
});

describe('long results', () => {
  test('the model gets both ends and a path, which it may read without any permission', async () => {
    const pathIn = (preview: string) => /Read or Grep (\S+) for/.exec(preview)[1];
    const script = ({ round }) =>
      [
        () => [bash('seq 1 200000')],
        () => [call('Read', { file_path: pathIn(runtime.rig.model.resultOf(0).text), offset: 123_456, limit: 1 })],
        () => [text('Done.')],
      ][round]();
    const { model } = await runtime.run(script, { allowedTools: [] });

    expect(model.resultOf(0).text).toMatch(/^1\n2\n.*1,288,895 bytes in all.*\n200000$/s);
    expect(model.resultOf(0).text.length).toBeLessThan(2200);
    expect(model.resultOf(1).text).toMatch(/123456\s+123456/);
  });

  test('an endless output is capped on disk, keeps its end, and says so', async () => {
    const { model, records } = await runtime.run(rounds([bash('yes | head -c 100000000; echo THE-END')]));

    expect(model.resultOf(0).text).toMatch(/THE-END.*bytes of output did not fit/s);
    expect(fs.statSync(records('outputs', /txt$/)[0]).size).toBeLessThan(64 * 1024 * 1024 + 200);
  });
});

describe('permissions', () => {
  test('without a rule, only reading in the workspace is allowed, and each denial is reported', async () => {
    const outside = scratch({ secret: 'SECRET' });
    const repo = scratch({ a: 'A' });
    fs.symlinkSync(outside.dir, repo.path('link'));
    const allowed = [read('a'), call('Grep', { pattern: 'A' }), bash('ls | wc -l'), call('TodoWrite', { todos: [] })];
    const denied = [
      call('Write', { file_path: 'made', content: 'x'.repeat(100_000) }),
      bash('touch made'),
      read(outside.path('secret')),
      read('link/secret'),
      call('Glob', { pattern: `${outside.dir}/*` }),
      bash('cat link/secret'),
      bash(`cat link/../${outside.dir.split('/').at(-1)}/secret`),
    ];
    const { result, model } = await runtime.run(rounds(allowed, ...denied.map((step) => [step])), {
      repo,
      allowedTools: [],
    });

    expect(allowed.map((_, position) => model.resultOf(0, position).isError)).toEqual([false, false, false, false]);
    expect(result.permissionDenials.map(({ tool_name }) => tool_name)).toEqual(denied.map(({ name }) => name));
    expect(JSON.stringify(result).length).toBeLessThan(5000);
    expect(model.requests.at(-1).shown).not.toContain('SECRET');
    expect(repo.exists('made')).toBe(false);
  });
});

(process.platform === 'linux' ? describe : describe.skip)("a worker's launcher", () => {
  test('is replaced if it dies, and ends with the worker', async () => {
    const { worker } = runtime.rig;
    const launcher = () => childrenOf(worker.child.pid).find((pid) => commandLineOf(pid).includes('launcher'));
    const first = launcher();
    process.kill(first, 'SIGKILL');
    await until('its end', () => !launcher());

    const { events, records } = await runtime.run(rounds([bash('touch made')]));
    const second = launcher();
    await runtime.rig.replaceWorker();

    expect(events.filter(({ type }) => type === 'notice')).toEqual([]);
    expect(records('checkpoints')).not.toEqual([]);
    expect(second).toBeDefined();
    await until('the second to end', () => commandLineOf(second) === '');
  });
});
