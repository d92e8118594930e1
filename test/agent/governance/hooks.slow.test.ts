import fs from 'node:fs';
import { serve } from '../../platform/web/server';
import { bash, rounds, text } from '../../support/rig/script';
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
    ['PostToolUse', { tool_response: expect.stringContaining('filler') }],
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
  ]);
  expect(eventsOf(session, 'hook').map(({ event }) => event)).toEqual(heard.map((event) => event.hook_event_name));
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
