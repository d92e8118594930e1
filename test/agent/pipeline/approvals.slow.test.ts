import fs from 'node:fs';
import path from 'node:path';
import { fold, lastDenial, snapshotOf } from '../../../src/agent/context/conversation';
import { Conversations } from '../../../src/agent/context/conversations';
import { bash, call, rounds, text } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { ATTENDED, decide, decisionsOf, eventsOf, hooked, project, read, waiting, write } from './support';

const runtime = useRuntime();

const longhaul = (...args: string[]) => runtime.rig.longhaul(args).ended;
const QUESTIONS = ['Which colour?', 'Which size?'].map((question) => ({
  question,
  options: [{ label: 'first' }, { label: 'second' }],
}));

test('a waiting call holds no activity, outlives its worker and server, and is answered by the Temporal CLI', async () => {
  const { rig } = runtime;
  const session = await runtime.start(rounds([bash('echo ran >> ledger')]), {
    ...ATTENDED,
    ...hooked({ PreToolUse: 'echo pre >> ledger', Notification: ['permission_prompt', 'echo notified >> ledger'] }),
  });
  const [approval] = await waiting(session);
  expect(approval).toMatchObject({ tool: 'Bash', summary: 'Bash echo ran >> ledger', detail: 'echo ran >> ledger' });
  expect((await session.workflow.describe()).raw.pendingActivities).toEqual([]);

  await Promise.all([rig.worker.kill(), rig.server.kill()]);
  await rig.startServer();
  await rig.startWorker();
  const temporal = (...args: string[]) => rig.temporalCommand(['workflow', ...args, '-w', session.id]).ended;
  expect((await temporal('query', '--type', 'status', '-o', 'json')).stdout).toContain(approval.toolUseId);
  const input = JSON.stringify({ toolUseId: approval.toolUseId, decision: 'allow' });
  await temporal('signal', '--name', 'decide', '--input', input);

  expect((await session.result()).reason).toBe('completed');
  expect(session.repo.lines('ledger')).toEqual(['pre', 'notified', 'ran']);
  expect(decisionsOf(session)).toEqual(['ask policy', 'allow user']);
  expect(lastDenial(await viewOf(session))).toBeUndefined();
});

test('the notification of a waiting call masks a secret, also where the line is cut', async () => {
  const secret = `k3y${'Zq7'.repeat(100)}`;
  const files = { '.env': `SERVICE_TOKEN=${secret}\n` };
  const session = await runtime.start(rounds([bash(`echo ${secret} >> ledger`)]), {
    ...ATTENDED,
    ...hooked({ Notification: ['permission_prompt', 'cat >> heard'] }, {}, files),
  });
  await waiting(session);

  const [heard] = session.repo.lines('heard');
  expect(JSON.parse(heard).message).toMatch(/Bash echo .* >> ledger$/);
  expect(heard).not.toContain('k3yZq7');
  await session.workflow.terminate();
});

test('an approval covers one call: not its twin, and not one that has yet to be shown', async () => {
  const same = (id: string) => call('Bash', { command: 'echo ran >> ledger' }, id);
  const session = await runtime.start(rounds([same('toolu_0_0_a')], [same('toolu_1_0_b')]), ATTENDED);
  const [first] = await waiting(session);

  await decide(session, { toolUseId: 'toolu_1_0_b' }, 'allow');
  expect(await longhaul('approve', session.id)).toMatchObject({
    code: 0,
    stdout: 'Approved: Bash echo ran >> ledger\n',
  });
  await waiting(session, 1, [first]);
  expect(await longhaul('approve', session.id, first.toolUseId)).toMatchObject({ code: 1 });
  expect((await session.workflow.query('status')).refusedSignals).toEqual(['decide: toolu_1_0_b is not waiting']);
  await longhaul('deny', session.id, '--reason', 'Once is enough.');

  expect((await session.result()).permissionDenials).toMatchObject([{ tool_use_id: 'toolu_1_0_b' }]);
  expect(session.repo.lines('ledger')).toEqual(['ran']);
  expect(session.model.resultOf(1)).toEqual({ text: expect.stringContaining('Once is enough.'), isError: true });
});

test('an edit shows its diff, in any encoding, and is not made if the file changes during the wait', async () => {
  const utf16 = (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le');
  const script = rounds([read('a'), call('Edit', { file_path: 'a', old_string: 'old', new_string: 'new' })]);
  const session = await runtime.start(script, { ...ATTENDED, files: { a: utf16('same\nold\n') } });
  const [approval] = await waiting(session);

  session.repo.write('a', 'old, by the user');
  await decide(session, approval, 'allow');
  await session.result();

  expect(approval.detail).toMatch(/^--- .*\n same\n-old\n\+new\n$/s);
  expect(session.repo.read('a')).toBe('old, by the user');
  expect(session.model.resultOf(0, 1).text).toContain('has changed since');
});

test('a long diff is stored where the model cannot read it, since it quotes a file that was never opened', async () => {
  const outside = scratch({ private: 'PRIVATE\n' });
  const outputs = () => path.join(runtime.rig.home, 'sessions', 'long-diff', 'outputs');
  const script = rounds(
    [write(outside.path('private'), 'line\n'.repeat(5000))],
    [call('Grep', { pattern: 'PRIV.TE', path: outputs(), output_mode: 'content' })],
  );
  const session = await runtime.start(script, { ...ATTENDED, sessionId: 'long-diff', sandbox: false });
  const [approval] = await waiting(session);

  await decide(session, approval, 'deny');
  await session.result();

  expect(fs.readFileSync(approval.cut.file, 'utf8')).toContain('-PRIVATE');
  expect(session.model.requests.at(-1).shown).not.toContain('PRIVATE');
});

test('a denial holds even if the rules would allow the call by now', async () => {
  const repo = scratch();
  fs.symlinkSync(scratch().dir, repo.path('out'));
  const session = await runtime.start(rounds([write('out/a')]), { ...ATTENDED, repo, permissionMode: 'acceptEdits' });
  const [approval] = await waiting(session);

  fs.unlinkSync(repo.path('out'));
  await decide(session, approval, 'deny');
  await session.result();

  expect(repo.exists('out/a')).toBe(false);
  expect(decisionsOf(session)).toEqual(['ask policy', 'deny user']);
});

test('an approval lapses if the path has come to lead elsewhere', async () => {
  const [repo, outside] = [scratch(), scratch()];
  const session = await runtime.start(rounds([write('out/a')]), { ...ATTENDED, repo });
  const [approval] = await waiting(session);

  fs.symlinkSync(outside.dir, repo.path('out'));
  await decide(session, approval, 'allow');

  const again = await until('the second question', () => eventsOf(session, 'approval_needed')[1]);
  expect(again.why).toContain(outside.path('a'));
  expect(outside.exists('a')).toBe(false);
});

test('a call that nobody answers is denied when its time is up', async () => {
  const session = await runtime.run(rounds([write('a')]), { ...ATTENDED, approvalTimeout: '200ms' });

  expect(decisionsOf(session)).toEqual(['ask policy', 'deny timeout']);
  expect([session.result.reason, session.repo.exists('a')]).toEqual(['completed', false]);
  expect(session.model.resultOf(0).text).toContain('Nobody answered in time.');
  expect(lastDenial(await viewOf(session))?.text).toMatch(/nobody answered in time\. To allow it, add Edit/);
});

test('an interrupt or a cancellation ends the wait, and a late approval runs nothing', async () => {
  const session = await runtime.start(rounds([write('a'), write('b')], [bash('touch c')]), ATTENDED);
  const [first] = await waiting(session);

  await session.workflow.signal('interrupt');
  await waiting(session, 0);
  await decide(session, first, 'allow');
  await session.workflow.signal('message', { text: 'Go on.' });
  await waiting(session, 1, [first]);
  await session.workflow.cancel();

  expect((await session.result()).reason).toBe('cancelled');
  expect(fs.readdirSync(session.repo.dir)).toEqual([]);
  expect(eventsOf(session, 'tool_end').map(({ status }) => status)).toEqual(Array(3).fill('interrupted'));
  expect(session.model.resultOf(0).text).toContain('It changed nothing.');
});

test('two calls wait at once, and each gets its own answer', async () => {
  const outside = scratch({ a: 'FIRST', b: 'SECOND' });
  const session = await runtime.start(rounds([read(outside.path('a')), read(outside.path('b'))]), ATTENDED);
  const [a, b] = (await waiting(session, 2)).toSorted((x, y) => x.toolUseId.localeCompare(y.toolUseId));

  const unnamed = await longhaul('approve', session.id);
  expect(unnamed).toMatchObject({ code: 1, stderr: expect.stringContaining(b.toolUseId) });
  await longhaul('approve', session.id, b.toolUseId);
  await until('the second read', () => eventsOf(session, 'tool_end').length === 1);
  expect(await waiting(session)).toEqual([a]);
  await decide(session, a, 'deny');
  await session.result();

  expect(session.model.resultOf(0, 0).isError).toBe(true);
  expect(session.model.resultOf(0, 1).text).toContain('SECOND');
});

test('AskUserQuestion waits in any mode, and needs an answer for each question', async () => {
  const session = await runtime.start(rounds([call('AskUserQuestion', { questions: QUESTIONS })]), {
    ...ATTENDED,
    permissionMode: 'bypassPermissions',
    sandbox: false,
  });
  expect(await waiting(session)).toMatchObject([{ tool: 'AskUserQuestion', questions: QUESTIONS }]);

  expect(await longhaul('approve', session.id, '--answer', '2')).toMatchObject({ code: 1 });
  await longhaul('approve', session.id, '--answer', '2', '--answer', 'Size 9');
  await session.result();

  expect(session.model.resultOf(0).text).toBe('Which colour?\n→ second\n\nWhich size?\n→ Size 9');
});

test.each([
  { permissionMode: 'dontAsk' },
  { approvalTimeout: '0s' },
  { files: project({ permissions: { denyInsteadOfPrompting: true } }) },
])('with %j, a question is refused instead of waiting', async (scenario) => {
  const script = rounds([call('AskUserQuestion', { questions: QUESTIONS })]);

  const session = await runtime.run(script, { approvalTimeout: '2s', ...scenario });

  expect(decisionsOf(session)).toEqual(['deny policy']);
});

const files = { 'a.txt': 'a\n' };
const SED = "sed -i 's/a/b/' a.txt";
const EXPLAINED = `Bash(${SED}) was denied, since nobody could be asked. To allow it, add Bash(sed *) to allowedTools.`;

async function viewAfter(...[script, scenario]: Parameters<typeof runtime.run>) {
  return viewOf(await runtime.run(script, { files, allowedTools: ['Write'], ...scenario }));
}

async function viewOf({ store }) {
  return new Conversations(store.transcript).at(await store.latest.get());
}

test('an agent that only read or failed after a denial was stopped by it, also in a new epoch', async () => {
  const view = await viewAfter(
    rounds(
      [call('Write', { file_path: 'b.txt', content: 'b' }), bash(SED)],
      [call('Write', { file_path: 'a.txt/c', content: 'c' })],
      [text('I may not.')],
    ),
  );
  const snapshot = JSON.parse(JSON.stringify(snapshotOf({ ...view, parts: [] })));
  const compacted = fold(undefined, { id: 'epoch', parent: null, kind: 'epoch', change: { cause: 'start' }, snapshot });

  expect(lastDenial(view)).toEqual({ text: EXPLAINED, wasLastCall: true });
  expect(lastDenial(compacted)).toEqual(lastDenial(view));
});

test('an agent that found another way was not stopped, also in a new epoch', async () => {
  const view = await viewAfter(rounds([bash(SED)], [call('Read', { file_path: 'a.txt' })], [text('Done.')]));

  expect(lastDenial(view)).toEqual({ text: EXPLAINED, wasLastCall: false });
  expect(lastDenial(snapshotOf({ ...view, parts: [] }))?.wasLastCall).toBe(false);
});

const objecting = { PreToolUse: [{ hooks: [{ type: 'command', command: 'echo Not today. >&2; exit 2' }] }] };

test.each([
  ['a deny rule', { disallowedTools: ['Bash(sed *)'] }, /was denied\. The rule Bash\(sed \*\) in .* denies/],
  ['plan mode', { permissionMode: 'plan' }, /was denied\. Plan mode allows only/],
  [
    'a hook',
    { trust: true, files: { '.claude/settings.json': JSON.stringify({ hooks: objecting }) } },
    /was denied\. A PreToolUse hook objects: .*Not today/,
  ],
  ['the mode dontAsk', { permissionMode: 'dontAsk' }, /nobody could be asked\. To allow it, add Bash\(sed \*\)/],
] as const)('a denial by %s says so', async (_, scenario, words) => {
  const view = await viewAfter(rounds([bash(SED)], [text('I may not.')]), scenario);

  expect(lastDenial(view)?.text).toMatch(words);
});

test("the closing summary names each denied call once, without the workspace's path", async () => {
  const repo = scratch(files);
  const writing = call('Write', { file_path: repo.path('b.txt'), content: 'b' });
  runtime.rig.configure({});
  runtime.rig.model.play(rounds([bash(SED)], [writing], [bash(SED)], [text('I may not.')]));

  const { stderr } = await runtime.rig.longhaul(['run', 'Go.'], { cwd: repo.dir }).ended;

  expect(stderr.trimEnd().split('\n').slice(-3)).toEqual([
    EXPLAINED,
    'Write(b.txt) was denied, since nobody could be asked. To allow it, add Edit to allowedTools.',
    expect.stringMatching(/^completed after 4 turns/),
  ]);
  expect(stderr.split(EXPLAINED)).toHaveLength(2);
});
