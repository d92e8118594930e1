import fs from 'node:fs';
import { serve } from '../../platform/web/server';
import { bash, call, rounds, text } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
import { answers, ATTENDED, decide, decisionsOf, eventsOf, hooked, noticesOf, read, waiting, write } from './support';

const runtime = useRuntime();

const EVENTS = `SessionStart UserPromptSubmit PreToolUse PermissionRequest PostToolUse PostToolUseFailure PreCompact
  Stop Notification SessionEnd`.split(/\s+/);
const HALT = `echo '{"continue": false, "stopReason": "Enough."}'`;

const withSummaries = (turns) => (asked) =>
  asked.purpose === 'summary' ? [text('<summary>So far.</summary>')] : turns(asked);
const LONG = { long: 'filler\n'.repeat(1500) };

test('a session fires each event once, in order, with its fields, and leaves an audit trail', async () => {
  const turns = [[read('long')], [read('missing')], [write('a')]];
  const script = withSummaries(() => turns.shift() ?? [text('Done.')]);
  const hooks = Object.fromEntries(
    EVENTS.map((event) => [event, { type: 'command', command: 'cat >> log', timeout: 30 }]),
  );
  const session = await runtime.start(script, { ...ATTENDED, ...hooked(hooks, {}, LONG) });
  const [approval] = await waiting(session);
  await session.workflow.signal('compact', { instructions: 'Be brief.' });
  await session.workflow.signal('message', { text: 'And more.' });
  await decide(session, approval, 'allow');
  await session.result();

  const heard = session.repo.lines('log').map((line) => JSON.parse(line));
  const writing = { tool_name: 'Write', tool_input: { file_path: session.repo.path('a'), content: 'text' } };
  expect(heard.map((event) => [event.hook_event_name, event])).toMatchObject([
    ['SessionStart', { source: 'startup', session_id: session.id, cwd: session.repo.dir, permission_mode: 'default' }],
    ['UserPromptSubmit', { prompt: 'Do the work.' }],
    ['PreToolUse', { tool_name: 'Read' }],
    ['PostToolUse', { tool_response: { file: { content: LONG.long.trimEnd(), totalLines: 1500 } } }],
    ['PreToolUse', { tool_name: 'Read' }],
    ['PostToolUseFailure', { error: expect.stringContaining('missing') }],
    ['PreToolUse', { ...writing, tool_use_id: approval.toolUseId }],
    ['PermissionRequest', writing],
    ['Notification', { notification_type: 'permission_prompt', message: expect.stringContaining('Write') }],
    ['PostToolUse', writing],
    ['PreCompact', { trigger: 'manual', custom_instructions: 'Be brief.' }],
    ['SessionStart', { source: 'compact' }],
    ['UserPromptSubmit', { prompt: 'And more.' }],
    ['Stop', { stop_hook_active: false, last_assistant_message: 'Done.' }],
    ['SessionEnd', { reason: 'completed' }],
    ['Notification', { notification_type: 'session_end' }],
  ]);
  expect(eventsOf(session, 'hook').map(({ event }) => event)).toEqual(heard.map((event) => event.hook_event_name));

  // It has each line once, also those from before the compaction.
  const transcript = fs
    .readFileSync(heard[0].transcript_path, 'utf8')
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(
    transcript.filter(({ isMeta }) => !isMeta).map(({ message }) => message.content[0].type ?? message.content),
  ).toEqual([
    'Do the work.',
    ...Array.from({ length: 3 }, () => ['tool_use', 'tool_result']).flat(),
    'And more.',
    'text',
  ]);
  expect(transcript.at(-1)).toMatchObject({
    type: 'assistant',
    parentUuid: transcript.at(-2).uuid,
    message: { role: 'assistant', content: [{ text: 'Done.' }], usage: { output_tokens: expect.any(Number) } },
  });
});

test("a hook gets each tool's outcome in Claude Code's shape, with masks, and may give it back changed", async () => {
  const todos = [{ content: 'Look', status: 'completed' }];
  const turns = rounds(
    [bash('echo out'), bash('grep x a'), bash('true', { run_in_background: true }), bash('echo bad; exit 3')],
    [read('.env'), call('Edit', { file_path: '.env', old_string: 'PORT=1', new_string: 'PORT=2' }), write('new')],
    [call('Glob', { pattern: 'a' }), call('Grep', { pattern: 'one', path: 'a', output_mode: 'count' })],
    [call('TodoWrite', { todos }), call('Agent', { description: 'Look', prompt: 'CHILD' })],
  );
  const script = (asked) => (asked.shown.includes('Do the work') ? turns(asked) : [text('Seen.')]);
  const changed = answers('PostToolUse', { updatedToolOutput: { stdout: 'changed', stderr: '' } });
  const log = `input=$(cat); echo "$input" >> log; case $input in *'"stdout":"out"'*) ${changed}; esac`;
  const files = { a: 'one\none\n', '.env': 'PORT=1\nDB_PASSWORD=tr0ub4dor-and-3\n' };
  const hooks = { PostToolUse: log, PostToolUseFailure: log, SubagentStop: log };
  const { id, repo, model } = await runtime.run(script, hooked(hooks, {}, files));

  const heard = repo.lines('log').map((line) => JSON.parse(line));
  const of = (tool: string) => heard.filter(({ tool_name }) => tool_name === tool).map((one) => one.tool_response);
  const masked = 'DB_PASSWORD=[redacted DB_PASSWORD]';
  expect(of('Bash')).toEqual(
    expect.arrayContaining([
      { stdout: 'out', stderr: '', interrupted: false, isImage: false },
      expect.objectContaining({ stdout: '', returnCodeInterpretation: expect.stringContaining('grep') }),
      expect.objectContaining({ backgroundTaskId: expect.stringMatching(/^b/) }),
    ]),
  );
  expect(heard.find(({ error }) => error)).toMatchObject({
    error: expect.stringMatching(/^Exit code 3\nbad/),
    is_interrupt: false,
  });
  expect(['Read', 'Edit', 'Write', 'Glob', 'Grep', 'TodoWrite', 'Agent'].flatMap(of)).toMatchObject([
    { type: 'text', file: { filePath: repo.path('.env'), content: `PORT=1\n${masked}`, numLines: 2, startLine: 1 } },
    {
      oldString: 'PORT=1',
      originalFile: `PORT=1\n${masked}\n`,
      structuredPatch: [
        { oldStart: 1, oldLines: 2, newStart: 1, newLines: 2, lines: ['-PORT=1', '+PORT=2', ` ${masked}`] },
      ],
    },
    { type: 'create', filePath: repo.path('new'), content: 'text', originalFile: null, structuredPatch: [] },
    { filenames: [repo.path('a')], numFiles: 1, truncated: false, durationMs: expect.any(Number) },
    { mode: 'count', numFiles: 1, numMatches: 2 },
    { oldTodos: [], newTodos: todos },
    { status: 'completed', prompt: 'CHILD', content: [{ type: 'text', text: 'Seen.' }], totalToolUseCount: 0 },
  ]);
  const stop = heard.find(({ hook_event_name }) => hook_event_name === 'SubagentStop');
  expect(stop).toMatchObject({ session_id: id, agent_id: of('Agent')[0].agentId });
  expect(fs.readFileSync(stop.agent_transcript_path, 'utf8')).toContain('Seen.');
  expect(model.resultOf(0, 0).text).toBe('changed');
});

test("what the agent exports lasts through a worker's death and a resume, and reaches neither hooks nor the check", async () => {
  const hooks = hooked({ Stop: 'echo "hook ${NAME-no}" >> seen' });
  const scenario = { ...hooks, verify: 'echo "check ${NAME-no}" >> seen' };
  const first = await runtime.start(rounds([bash(`export NAME=set; touch begun; ${awaitFile('go')}`)]), scenario);
  await until('the command', () => first.repo.exists('begun'));
  await runtime.rig.replaceWorker();
  first.repo.write('go', '');
  await first.result();

  const again = { repo: first.repo, resume: first.id, sessionId: first.id };
  const { model } = await runtime.run(rounds([], [bash('printenv NAME')]), again);
  expect(model.resultOf(1).text).toBe('set');
  expect(new Set(first.repo.lines('seen'))).toEqual(new Set(['check no', 'hook no']));
});

test('a start that outlasts its local activity goes on in an ordinary one, and its hook runs once', async () => {
  const hooks = hooked({ SessionStart: `echo ran >> log; ${awaitFile('go')}; echo FROM-START` });
  const session = await runtime.start(rounds(), hooks);

  await until('the ordinary activity', async () => {
    const [pending] = (await session.workflow.describe()).raw.pendingActivities;
    return pending?.activityType.name === 'openSession' && pending.lastHeartbeatTime;
  });
  session.repo.write('go', '');

  expect(await session.result()).toMatchObject({ reason: 'completed' });
  expect(session.model.requests[0].shown).toContain('FROM-START');
  expect(session.repo.lines('log')).toEqual(['ran']);
  expect(eventsOf(session, 'hook')).toHaveLength(1);
});

test('hooks add context, set variables, replace an output and send the agent back, and one that fails blocks nothing', async () => {
  const hooks = hooked({
    SessionStart: 'echo FROM-START; echo "export COLOUR=teal" >> "$CLAUDE_ENV_FILE"',
    UserPromptSubmit: 'echo FROM-PROMPT',
    PreToolUse: 'echo Broken. >&2; exit 1',
    PostToolUse: ['Read', answers('PostToolUse', { updatedToolOutput: 'redacted', additionalContext: 'Mind it.' })],
    Stop: `grep -q '"stop_hook_active":true' || { echo Add tests. >&2; exit 2; }`,
  });

  const session = await runtime.run(rounds([bash('echo $COLOUR | tee a'), read('a')]), hooks);

  expect(session.model.requests[0].shown).toMatch(/FROM-START.*FROM-PROMPT.*Do the work/);
  expect(session.model.resultOf(0, 0).text).toBe('teal');
  expect(session.model.resultOf(0, 1).text).toBe('redacted\n\n[A hook adds: Mind it.]');
  expect(eventsOf(session, 'hook')[2]).toMatchObject({
    outcome: 'failed',
    message: expect.stringContaining('Broken.'),
  });
  expect(session.result).toMatchObject({ reason: 'completed', transitions: { stop_hook_blocking: 1 } });
  expect(session.model.requests[2].shown).toContain('Add tests.');
});

test('what an HTTP hook rewrites is validated and judged again, and the audit shows the call that was judged', async () => {
  const replies = {
    'echo 0': { permissionDecision: 'allow', updatedInput: { command: 'touch rewritten' } },
    'echo 1': { permissionDecision: 'allow', updatedInput: { command: 'mkdir denied' } },
    'echo 2': { permissionDecision: 'allow', updatedInput: { command: 7 } },
    'echo 3': { updatedInput: { command: 'touch unasked' } },
    'echo 4': { permissionDecision: 'allow', updatedInput: { command: 'touch .mcp.json' } },
    'echo 5': { permissionDecision: 'ask', permissionDecisionReason: 'It is Friday.' },
    'echo 6': { permissionDecision: 'deny', permissionDecisionReason: 'Never.' },
  };
  const server = await serve((response) => {
    const reply = replies[JSON.parse(server.requests.at(-1).body).tool_input.command];
    response.end(JSON.stringify({ hookSpecificOutput: { hookEventName: 'PreToolUse', ...reply } }));
  });

  const session = await runtime.run(rounds(...Object.keys(replies).map((command) => [bash(command)])), {
    ...hooked({ PreToolUse: { type: 'http', url: server.url } }, { permissions: { deny: ['Bash(mkdir *)'] } }),
    allowedTools: [],
  });

  expect(fs.readdirSync(session.repo.dir).sort()).toEqual(['.claude', 'rewritten']);
  expect([1, 2, 3, 4, 5, 6].map((round) => session.model.resultOf(round).text)).toEqual(
    ['Bash(mkdir *)', 'not valid', 'Nobody can be asked', 'protected', 'It is Friday.', 'Never.'].map((part) =>
      expect.stringContaining(part),
    ),
  );
  expect(eventsOf(session, 'permission')[0]).toMatchObject({ behaviour: 'allow', summary: 'Bash touch rewritten' });
});

test('a PermissionRequest hook answers for the user, except about a protected path', async () => {
  const reply = (behavior: string) => answers('PermissionRequest', { decision: { behavior, message: 'Says who.' } });
  const hooks = hooked({ PermissionRequest: `if grep -q refused; then ${reply('deny')}; else ${reply('allow')}; fi` });

  const session = await runtime.run(rounds([write('a'), write('refused'), write('.mcp.json')]), {
    ...hooks,
    allowedTools: [],
  });

  expect(decisionsOf(session)).toEqual(['allow hook', 'deny hook', 'deny policy']);
  expect(fs.readdirSync(session.repo.dir).sort()).toEqual(['.claude', 'a']);
});

test('no hook fires twice, though the worker is killed during each', async () => {
  const { rig } = runtime;
  const events = ['SessionStart', 'PreToolUse', 'PostToolUse', 'Stop'];
  const hooks = Object.fromEntries(events.map((event) => [event, `echo ${event} >> ledger; ${awaitFile(event)}`]));
  hooks.PreToolUse += `; ${answers('PreToolUse', { updatedInput: { command: 'echo rewritten | tee -a ledger' } })}`;
  const { repo, result, model } = await runtime.start(rounds([bash('echo original')]), hooked(hooks));

  for (const event of events) {
    await until(event, () => repo.lines('ledger').includes(event));
    await rig.replaceWorker();
    repo.write(event, '');
  }

  expect((await result()).reason).toBe('completed');
  expect(repo.lines('ledger')).toEqual(events.toSpliced(2, 0, 'rewritten'));
  expect(model.resultOf(0).text).toBe('rewritten');
});

test.each([
  ['Bash', bash('touch a')],
  ['Write', write('a')],
])('a cancellation ends the hook that holds up %s, and the call does not run', async (_, step) => {
  const { repo, workflow, result } = await runtime.start(
    rounds([step]),
    hooked({ PreToolUse: 'touch begun; sleep 20' }),
  );
  await until('the hook', () => repo.exists('begun'));

  await workflow.cancel();

  expect([(await result()).reason, repo.exists('a')]).toEqual(['cancelled', false]);
});

test('hooks can refuse the first prompt, a later message and a compaction', async () => {
  const hooks = { UserPromptSubmit: '! grep -q FORBIDDEN || { echo No. >&2; exit 2; }', PreCompact: 'exit 2' };
  const scenario = { ...ATTENDED, ...hooked(hooks, {}, LONG) };
  await expect(runtime.run(rounds(), { ...scenario, prompt: 'FORBIDDEN' })).rejects.toThrow('from starting: No.');

  const session = await runtime.start(withSummaries(rounds([read('long')], [read('long')], [write('a')])), scenario);
  const [approval] = await waiting(session);
  await session.workflow.signal('compact', {});
  await session.workflow.signal('message', { text: 'FORBIDDEN' });
  await decide(session, approval, 'allow');
  await session.result();

  expect(noticesOf(session)).toMatch(/A PreCompact hook objects.*rejected the message/s);
  expect(session.model.requests.map(({ purpose }) => purpose)).toEqual(Array(4).fill('turn'));
  expect(session.model.requests.at(-1).shown).not.toContain('FORBIDDEN');
});

describe('stopping', () => {
  test('a Stop hook that never relents ends the session after eight tries', async () => {
    const { result } = await runtime.run(rounds(), hooked({ Stop: 'exit 2' }));

    expect(result).toMatchObject({ reason: 'stop_hook_prevented', transitions: { stop_hook_blocking: 8 } });
  });

  test.each([
    ['PreToolUse', []],
    ['PostToolUse', ['a']],
    ['Stop', ['a', 'b']],
  ])('"continue": false at %s ends the session there', async (event, written) => {
    const { result, repo } = await runtime.run(rounds([write('a'), write('b')]), hooked({ [event]: HALT }));

    expect(result).toMatchObject({ reason: 'stop_hook_prevented', result: expect.stringContaining('Enough.') });
    expect(['a', 'b'].filter(repo.exists)).toEqual(written);
  });
});
