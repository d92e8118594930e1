import { bash, rounds, text } from '../../support/rig/script';
import { awaitFile, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
import { layersIn, musing, playing, requestsFor } from '../context/long-session';
import { eventsOf } from '../governance/support';

const runtime = useRuntime();
const idle = (session, times = 1) =>
  until('idleness', () => eventsOf(session, 'waiting').filter(({ phase }) => phase === 'idle').length >= times);

test('a session that stays open is checked each time it finishes, and completes when nobody speaks', async () => {
  const session = await runtime.start(() => [text('Done.')], { idleTimeout: '1h', verify: 'echo run >> checks' });
  await idle(session);
  expect(await session.workflow.query('status')).toMatchObject({ phase: 'idle' });

  await session.workflow.signal('setLimits', { idleTimeout: '1s' });
  await session.workflow.signal('message', { text: 'More.' });

  expect(await session.result()).toMatchObject({
    reason: 'completed',
    turns: 2,
    transitions: { awaiting_user: 2, user_message: 1, completed: 1 },
  });
  // The first is the baseline.
  expect(session.repo.lines('checks')).toHaveLength(3);
});

test.each([
  ['its deadline', (workflow) => workflow.signal('setLimits', { deadline: '1s' }), 'completed'],
  ['a shorter timeout', (workflow) => workflow.signal('setLimits', { idleTimeout: '1s' }), 'completed'],
  ['a cancellation', (workflow) => workflow.cancel(), 'cancelled'],
])('%s ends an idle session without another request', async (_, end, reason) => {
  const session = await runtime.start(rounds(), { idleTimeout: '1h' });
  await idle(session);
  await session.workflow.signal('interrupt');

  await end(session.workflow);

  expect(await session.result()).toMatchObject({ reason });
  expect(session.model.requests).toHaveLength(1);
});

test('work that took the last turn completes, and does not wait for a message that it could not answer', async () => {
  expect((await runtime.run(rounds(), { idleTimeout: '1h', maxTurns: 1 })).result.reason).toBe('completed');
});

test('a compaction that is due is done while the user types, and not again once the message comes', async () => {
  const script = playing(9, (turn) => (turn < 8 ? musing(turn) : [musing(turn, 16_000)[0]]));
  const api = { described: { max_input_tokens: 40_000, max_tokens: 8000 } };
  const session = await runtime.start(script, { idleTimeout: '1h', api, model: 'small' });
  await idle(session);
  expect(layersIn(session.events)).toEqual([]);

  await session.workflow.signal('prepare');
  await idle(session, 2);
  const layers = layersIn(session.events);
  expect(layers).not.toEqual([]);
  expect(requestsFor(session.model, 'turn')).toHaveLength(9);
  await session.workflow.signal('message', { text: 'More.' });
  await idle(session, 3);

  expect(layersIn(session.events)).toEqual(layers);
  expect(eventsOf(session, 'step').filter(({ reason }) => reason === 'awaiting_user')).toHaveLength(2);
  expect(requestsFor(session.model, 'turn')).toHaveLength(10);
});

test('each step counts its calls, interruptions and bare prompts to continue, and holds none of their words', async () => {
  const session = await runtime.start(rounds([bash('true'), bash(`touch begun; ${awaitFile('never')}`)]), {
    idleTimeout: '1h',
  });
  await until('the command', () => session.repo.exists('begun'));
  await session.workflow.signal('interrupt');
  await until('the interruption', () => eventsOf(session, 'waiting').length > 0);
  await session.workflow.signal('message', { text: 'Continue.' });
  await idle(session);
  await session.workflow.signal('message', { text: 'Continue with the parser.' });
  await idle(session, 2);

  const counters = eventsOf(session, 'step').map((step) =>
    [step.toolCalls, step.failedCalls, step.interruptions, step.continuePrompts].join(),
  );
  expect(counters).toEqual(['2,1,1,0', '0,0,0,1', '0,0,0,0', '0,0,0,0']);
  expect(JSON.stringify(eventsOf(session, 'step'))).not.toContain('parser');
});
