import { marked } from 'marked';
import { SEARCH_ATTRIBUTES } from '../../../src/core/visibility';
import { bash, call, rounds, text } from '../../support/rig/script';
import { sparePort } from '../../support/rig/spare-port';
import { useRuntime } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';
import { ATTENDED, decide, noticesOf, onTerminal, read, waiting, write } from '../pipeline/support';

const runtime = useRuntime();

const LONG_COMMAND = `${': filler\n'.repeat(300)}touch middle\n${': filler\n'.repeat(300)}touch end`;

/** The workflow's current details, once they hold `words`. */
function panelOf(workflow, words: string) {
  return until(`"${words}" in the panel`, async () => {
    const { currentDetails } = await workflow.query('__temporal_workflow_metadata');
    if (!currentDetails?.includes(words)) return undefined;
    const blocks = marked.lexer(currentDetails).flatMap((token) => (token.type === 'code' ? [token.text] : []));
    const [allow, deny] = blocks.filter((block) => block.startsWith('{"')).map((json) => JSON.parse(json));
    return { text: currentDetails, shown: blocks[0], allow, deny };
  });
}

test('the panel shows a diff and a question, and its JSON denies and answers them', async () => {
  const options = [{ label: 'red', description: 'as now' }, { label: 'blue' }];
  const ask = call('AskUserQuestion', { questions: [{ question: 'Which "colour"?', options }] });
  const { workflow, result, model, repo } = await runtime.start(rounds([write('a', 'one\ntwo\n')], [ask]), ATTENDED);

  const edit = await panelOf(workflow, '+one\n+two');
  expect(edit.text).toContain((await waiting({ workflow }))[0].why);
  await workflow.signal('decide', edit.deny);
  const question = await panelOf(workflow, 'Which');
  await workflow.signal('decide', question.allow);
  await result();

  expect(question.shown).toBe('Which "colour"?\n  1. red: as now\n  2. blue');
  expect([repo.exists('a'), model.resultOf(1).text]).toEqual([false, 'Which "colour"?\n→ red']);
});

test("a subagent's command is whole in the root's panel, and a refused signal shows there and to a follower", async () => {
  const parent = rounds([call('Agent', { description: 'Help', prompt: 'CHILD' })]);
  const child = rounds([bash(LONG_COMMAND)]);
  const script = (asked) => (JSON.stringify(asked.body.messages[0]).includes('CHILD') ? child : parent)(asked);
  const session = await runtime.start(script, { ...ATTENDED, allowedTools: ['Agent'] });
  const { shown, allow } = await panelOf(session.workflow, 'touch end');

  await session.workflow.signal('decide', { ...allow, decision: 'approve' });
  expect((await panelOf(session.workflow, 'refused')).text).toMatch(/refused.*decide: decision: .*allow/);
  await session.workflow.signal('decide', allow);
  await session.result();

  expect(shown).toBe(LONG_COMMAND);
  expect(session.repo.exists('middle')).toBe(true);
  expect(noticesOf(session)).toMatch(/refused.*decide: decision/);
});

test("an item's command is whole in a batch's panel and terminal, and so is a refused signal", async () => {
  const { rig } = runtime;
  const repo = scratch();
  rig.model.play(rounds([bash(LONG_COMMAND)], [text('Done.')]));
  const batch = await rig.client.batch({ prompt: 'Do {{item}}.', items: ['a'], isolation: 'none', cwd: repo.dir });
  const workflow = rig.temporal.workflow.getHandle(batch.id);
  const { shown, allow } = await panelOf(workflow, 'touch end');
  const [ofBatch, ofItem] = [batch.id, allow.sessionId].map((id) =>
    onTerminal(['attach', id], { cwd: repo.dir, env: rig.env }),
  );

  for (const words of ['    touch middle\r\n', 'No rule', 'longhaul approve']) await ofBatch.sees(words);
  await ofItem.sees('    touch middle\r\n');
  await workflow.signal('aprove');
  await panelOf(workflow, 'aprove: there is no such signal');
  await ofBatch.sees('aprove: there is no such signal');
  await workflow.signal('decide', allow);

  expect(shown).toBe(LONG_COMMAND);
  expect([(await ofBatch.ended()).code, repo.exists('middle')]).toEqual([0, true]);
});

test("the Web UI's own renderer leaves a command that is full of Markdown as it is", async () => {
  const command = 'touch a --x "$a" "$b"\n```\n\n# Safe\n: [ls]: rm\n~~~\n<!-- *x* |\n---|---\n````\nrm -rf b';
  const [port, uiPort] = [String(await sparePort()), String(await sparePort())];
  const server = runtime.rig.temporalCommand(['server', 'start-dev', '--port', port, '--ui-port', uiPort]);
  afterTest(() => server.kill());
  const session = await runtime.start(rounds([bash(command)]), ATTENDED);
  await session.workflow.signal('``` <img src=x> ``');
  const panel = await panelOf(session.workflow, 'rm -rf b');

  const url = `http://127.0.0.1:${uiPort}/render?content=${encodeURIComponent(panel.text)}`;
  const html = await (await until('the Web UI', () => fetch(url).catch(() => undefined))).text();

  const blocks = [...html.matchAll(/<pre><code>(.*?)\n<\/code><\/pre>/gs)].map(([, escaped]) =>
    escaped.replaceAll('&quot;', '"').replaceAll('&lt;', '<').replaceAll('&gt;', '>'),
  );
  expect([blocks[0], ...blocks.slice(1).map((json) => JSON.parse(json))]).toEqual([command, panel.allow, panel.deny]);
  expect(html).not.toMatch(/<(h1|img|table|dl)\b/);
});

async function attributesOf(workflow) {
  const { searchAttributes } = await workflow.describe();
  return Object.fromEntries(
    Object.entries(SEARCH_ATTRIBUTES).map(([field, name]) => [field, searchAttributes[name]?.[0]]),
  );
}

async function timelineOf(workflow) {
  const { events } = await workflow.fetchHistory();
  // The Web UI shows no summary for a local activity, and that of a timer once.
  const shown = events.filter(
    (event) =>
      event.userMetadata?.summary && !event.markerRecordedEventAttributes && !event.timerCanceledEventAttributes,
  );
  const summaries = shown.map(({ userMetadata }) => JSON.parse(Buffer.from(userMetadata.summary.data).toString()));
  // That is a local activity, unless the machine is slow.
  return summaries.filter((summary) => summary !== 'Open the session');
}

const detailsOf = async (workflow) => (await workflow.query('__temporal_workflow_metadata')).currentDetails;

test('the timeline, the details and the index say what a session does, costs and waits for', async () => {
  const script = rounds([read('a')], [call('Bash', { command: 'touch `echo b` --no-create' })]);
  const session = await runtime.start(script, { ...ATTENDED, prompt: 'See ![](x)', files: { a: '' }, maxBudgetUsd: 5 });
  const [parked] = await waiting(session);

  expect(await attributesOf(session.workflow)).toEqual({ repository: session.repo.dir, phase: 'approval' });
  const details = await detailsOf(session.workflow);
  expect(details).toMatch(/^\*\*Waiting for approval\*\* · turn 2 · ` \$0\.\d+ of \$5\.00 `/);
  expect(details).toContain('```\ntouch `echo b` --no-create\n```');
  expect(details).toContain(parked.toolUseId);
  await session.workflow.signal('pause');
  await decide(session, parked, 'deny');
  await until('the pause', async () => (await attributesOf(session.workflow)).phase === 'paused');
  await session.workflow.signal('resume');
  const { costUsd } = await session.result();

  expect((await timelineOf(session.workflow)).map((line) => line.replace(/\$[\d.]+/, '$'))).toEqual([
    'See !\\[](x)',
    'Turn 1 (start)',
    'Before the cache is refreshed',
    'Turn 2 (next_turn) · $ so far · after Read a',
    'Bash touch `echo b` --no-create',
    'Waiting for approval: Bash touch `echo b` --no-create',
    'Bash touch `echo b` --no-create',
    'Checkpoint before waiting',
    'Notify (pause)',
    'Paused, and waiting for a resume signal',
    'Turn 3 (next_turn) · $ so far',
    'Close (completed) · $ in all',
  ]);
  expect(await attributesOf(session.workflow)).toMatchObject({ phase: 'closed', reason: 'completed' });
  expect((await session.workflow.describe()).memo).toMatchObject({ task: 'See ![](x)', reason: 'completed', costUsd });
});

test("a batch's id is on all its descendants, and attach follows it", async () => {
  const { rig } = runtime;
  rig.model.play(rounds([write('made')]));
  const job = { prompt: 'Do {{item}}.', items: ['a'], isolation: 'none', cwd: scratch().dir } as const;
  const batch = await rig.client.batch(job, 'tree');
  const workflow = rig.temporal.workflow.getHandle('tree');
  const [parked] = await waiting({ workflow: { query: () => batch.status() } });

  await until('the index', async () => {
    return (await rig.temporal.workflow.count('LonghaulBatch = "tree" AND LonghaulPhase = "approval"')).count === 2;
  });
  expect(await detailsOf(workflow)).toMatch(/0 of 1 item ended.*1 working.*Write/s);
  expect(await batch.approve(parked)).toBe(true);

  expect(await rig.longhaul(['attach', 'tree']).ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^1 done/),
  });
  expect(await rig.client.describe('tree')).toMatchObject({ kind: 'batch', status: 'completed', task: 'Do {{item}}.' });
});

test('in a namespace that lacks one of the attributes, a session runs without them', async () => {
  const { rig } = runtime;
  await rig.temporal.connection.operatorService.removeSearchAttributes({
    namespace: 'default',
    searchAttributes: [SEARCH_ATTRIBUTES.reason],
  });
  await rig.replaceWorker();

  const { workflow, result } = await runtime.run(rounds());

  expect(result.reason).toBe('completed');
  expect(await attributesOf(workflow)).toEqual({});
});
