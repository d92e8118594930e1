import { pathToFileURL } from 'node:url';
import { ATTENDED, decide, decisionsOf, eventsOf } from '../../agent/pipeline/support';
import { rounds, text } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { localMock, official, pooled, remoteMock, serving, use } from './support';

const runtime = useRuntime();

const stateless = () => localMock({}, 'stateless.cjs');
const attended = (mock: object, mcp = {}) => ({ ...ATTENDED, ...serving({ mock }, mcp) });
const asked = ({ workflow }, words: string) =>
  until(words, async () =>
    (await workflow.query('status')).pendingApprovals.find(({ why, detail }) => `${why} ${detail}`.includes(words)),
  );
const answer = async (session, words: string, answers: object) =>
  decide(session, await asked(session, words), 'allow', { answers });

describe('2026-07-28', () => {
  test('over HTTP, an argument that the schema marks also goes into a header', async () => {
    const { entry, log } = await remoteMock({ MOCK_HTTP: '1' }, scratch(), 'stateless.cjs');

    expect(await pooled({ mock: entry }).run('locate', { region: 'west' })).toBe('IN west');
    expect(log.lines('regions')).toEqual(['west']);
  });

  test('an older server that exits when it is asked for its revision is started again, and any other only once', async () => {
    const [strict, plain] = [localMock({ MOCK_STRICT: '1' }), localMock()];

    for (const { entry } of [strict, plain])
      expect(await pooled({ mock: entry }).run('echo', { text: 'a' })).toBe('ECHO a');
    expect([strict.pids().length, plain.pids().length]).toEqual([2, 1]);
  });

  test("questions outlast the worker and its server, a wrong answer is asked for again, and the call's effect comes once", async () => {
    const [mock, extra] = [stateless(), scratch()];
    const session = await runtime.start(rounds([use('deploy')], [use('roots')]), {
      ...attended(mock.entry),
      addDir: [extra.dir],
    });
    await asked(session, 'Where to?');
    expect((await runtime.rig.longhaul(['approve', session.id, '--answer', '2']).ended).code).toBe(0);
    const second = await asked(session, 'How many?');

    await runtime.rig.replaceWorker();
    await decide(session, second, 'allow', { answers: { count: 'many' } });
    await answer(session, 'The answer for count does not fit', { count: '3' });
    await session.result();

    expect(session.model.resultOf(0).text).toBe('DEPLOYED 3 to west');
    expect([mock.calls(), mock.effects()]).toEqual([['deploy', 'deploy', 'deploy', 'roots', 'roots'], ['3 to west']]);
    expect(session.model.resultOf(1).text).toBe(
      [session.repo, extra].map(({ dir }) => pathToFileURL(dir).href).join(' '),
    );
  });

  test('in auto, a tool that its server calls destructive goes to the user, and another to the classifier', async () => {
    const turns = rounds([use('locate', { region: 'east' })], [use('wipe')]);
    const session = await runtime.start((one) => (one.purpose === 'classify' ? [text('ALLOW')] : turns(one)), {
      ...attended(stateless().entry),
      allowedTools: [],
      permissionMode: 'auto',
    });

    const wipe = await asked(session, 'destroy');
    await decide(session, wipe, 'deny');
    await session.result();

    expect(wipe).toMatchObject({ tool: 'mcp__mock__wipe', isDestructive: true });
    expect(decisionsOf(session)).toEqual(['allow classifier', 'ask policy', 'deny user']);
  });
});

describe('earlier revisions', () => {
  test('server-everything gets its roots, an answer from the command line, and a refusal', async () => {
    const question = [use('trigger-elicitation-request')];
    const session = await runtime.start(
      rounds(question, question, [use('get-roots-list')]),
      attended(official('everything')),
    );

    const first = await asked(session, 'Please provide inputs');
    expect((await runtime.rig.longhaul(['approve', session.id, '--answer', 'Ada', '--answer', '1']).ended).code).toBe(
      0,
    );
    await until('the second question', () => eventsOf(session, 'approval_needed').length === 2);
    await asked(session, 'Please provide inputs');
    await runtime.rig.longhaul(['deny', session.id, '--reason', 'Not again.']).ended;
    await session.result();

    expect(first).toMatchObject({ askedBy: 'mock', questions: { 0: { question: 'name' }, length: 13 } });
    expect(session.model.resultOf(0).text).toMatch(/Name: Ada\n- Agreed to terms: true\n- Favorite Integer: 42/);
    expect(session.model.resultOf(1).text).toMatch(/"decline"[^]*The user declined\. Not again\./);
    expect(session.model.resultOf(2).text).toContain(pathToFileURL(session.repo.dir).href);
  });

  test('server-filesystem works in the roots, unless it was given a folder of its own', async () => {
    const specs = scratch();
    const [free, confined] = [
      pooled({ mock: official('filesystem') }),
      pooled({ mock: official('filesystem', specs.dir) }),
    ];

    await until('the roots', async () => (await free.run('list_allowed_directories')).includes(free.folder.dir));
    await confined.survey();
    expect(await confined.run('list_allowed_directories')).toBe(`Allowed directories:\n${specs.dir}`);
  });

  test('a question is declined at once if nobody can be asked', async () => {
    const { model } = await runtime.run(rounds([use('pay')]), serving({ mock: localMock({ MOCK_ASKS: '1' }).entry }));

    expect(model.resultOf(0).text).toMatch(/^decline\n.*"What is it for\?".*nobody can be asked/);
  });

  test('the wait for the user does not count against the deadline of the call, and an interrupt ends it', async () => {
    const mock = localMock({ MOCK_ASKS: '1' });
    const session = await runtime.start(rounds([use('pay')], [use('pay')]), attended({ ...mock.entry, timeout: 1000 }));

    await asked(session, 'What is it for?');
    await new Promise((resolve) => setTimeout(resolve, 1200));
    await answer(session, 'What is it for?', { note: 'rent' });
    await until('the second question', () => eventsOf(session, 'approval_needed').length === 2);
    await asked(session, 'What is it for?');
    await session.workflow.signal('interrupt');
    await until('the server to hear of it', () => mock.effects().length === 4);

    expect(session.model.resultOf(0).text).toBe('accept rent');
    expect(mock.effects()).toEqual(['reserved', 'accept', 'reserved', 'cancel']);
  });

  test.each([
    ['the worker dies', {}, /^Outcome unknown/, () => runtime.rig.replaceWorker()],
    [
      'the server gives up',
      { patience: 300 },
      /^gave up/,
      (mock) => until('it', () => mock.effects().includes('gave up')),
    ],
  ])(
    'if %s, the call is not repeated, and the answer is kept for the one that the model makes',
    async (_, input, told, lose) => {
      const mock = localMock({ MOCK_ASKS: '1' });
      const reserved = () => mock.effects().filter((effect) => effect === 'reserved').length;
      const counts: number[] = [];
      const turns = rounds([use('pay', input)], [use('pay', input)]);
      const session = await runtime.start((one) => (counts.push(reserved()), turns(one)), attended(mock.entry));
      const question = await asked(session, 'What is it for?');

      await lose(mock);
      await decide(session, question, 'allow', { answers: { note: 'rent' } });
      await session.result();

      expect(session.model.resultOf(0).text).toMatch(told);
      expect(session.model.resultOf(1).text).toBe('accept rent');
      expect([counts, eventsOf(session, 'approval_needed').length]).toEqual([[0, 1, 2], 1]);
    },
  );
});
