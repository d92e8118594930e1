import { limitReached } from '../../src/core/limits';
import { FRESH, initialState } from '../../src/core/state';
import { advance, reopen } from '../../src/core/transitions';
import { checked, compacted, finished, conditions, ran, noAnswer, spendOf } from './outcomes';

const START = Object.freeze(initialState('first'));

/** The state after each outcome in turn. */
function play(outcomes, world = conditions(), from = START) {
  let state = from;
  return outcomes.map((outcome) => (state = advance(state, outcome, world)));
}
const reasons = (...args: Parameters<typeof play>) => play(...args).map(({ transition }) => transition.reason);
const times = (count: number, outcome) => Array.from({ length: count }, () => outcome);

describe('what a transition resets and keeps', () => {
  const USED = {
    ...START,
    turns: 7,
    spend: spendOf(1, 100),
    recovery: { hasDrained: true, hasCompactedReactively: true, isEscalated: true, truncations: 1, discards: 1 },
    compaction: { failures: 1, refills: 1, lastAutocompactTurn: 2 },
    finishing: {
      wasRemindedOfTodos: true,
      failedChecks: 1,
      hookBlocks: 1,
      judgeObjections: 1,
      outputAtContinuations: [50],
    },
    repetition: { seen: ['a'], repeats: 1 },
  };
  const countersOf = ({ turns, recovery, compaction, finishing, repetition }) => ({
    turns,
    ...recovery,
    ...compaction,
    ...finishing,
    ...repetition,
  });
  const ANSWERED = { turns: 8, isEscalated: false, truncations: 0, discards: 0 };
  const NORMAL_TURN = { turns: 8, ...FRESH.recovery };
  const USER_SPOKE = { ...FRESH.recovery, ...FRESH.finishing, ...FRESH.repetition };
  const MESSAGE = { world: { hasMessages: true } };
  const after = (reason: string) => ({ transition: { reason } });

  // Each row: the transition, the outcome that leads to it, all that it changes, and what else has to hold before.
  test.each(
    [
      ['next_turn', ran('b'), { ...NORMAL_TURN, seen: ['a', 'b'], repeats: 0 }, {}],
      ['next_turn', ran('a'), { ...NORMAL_TURN, seen: ['a', 'a'], repeats: 2 }, {}],
      ['next_turn', ran('a'), { turns: 8, ...USER_SPOKE }, MESSAGE],
      ['stuck_nudge', ran('a'), { ...NORMAL_TURN, seen: ['a', 'a'], repeats: 3 }, { repetition: { repeats: 2 } }],
      ['context_full', noAnswer('context_full'), {}, {}],
      ['compacted', compacted(['snip']), {}, after('context_full')],
      ['compacted', compacted(['collapse']), { failures: 0 }, after('context_full')],
      [
        'compacted',
        compacted(['autocompact']),
        { failures: 0, refills: 0, lastAutocompactTurn: 7 },
        after('context_full'),
      ],
      ['compacted', compacted(['autocompact']), { failures: 0 }, after('reactive_compact_retry')],
      ['compaction_failed', compacted([], 'No summary.'), { failures: 2 }, after('context_full')],
      ['collapse_drain_retry', noAnswer('overflowed'), { hasDrained: true }, { recovery: { hasDrained: false } }],
      [
        'reactive_compact_retry',
        noAnswer('overflowed'),
        { hasCompactedReactively: true },
        { recovery: { hasCompactedReactively: false } },
      ],
      [
        'max_output_tokens_escalate',
        noAnswer('truncated', { canEscalate: true }),
        { isEscalated: true },
        { recovery: { isEscalated: false } },
      ],
      ['max_output_tokens_recovery', noAnswer('truncated'), { truncations: 2 }, {}],
      ['model_fallback', noAnswer('fell_back'), {}, {}],
      ['request_repaired', noAnswer('repaired'), {}, {}],
      ['answer_discarded', noAnswer('discarded'), { discards: 2 }, {}],
      ['pause_turn', noAnswer('paused'), { discards: 2 }, {}],
      ['interrupted', noAnswer('abandoned'), {}, {}],
      ['interrupted', noAnswer('abandoned'), { hasDrained: false }, after('collapse_drain_retry')],
      ['interrupted', noAnswer('abandoned'), { hasCompactedReactively: false }, after('reactive_compact_retry')],
      ['final_check', finished({ needsCheck: true }), ANSWERED, {}],
      ['task_notification', finished({ hasNews: true }), ANSWERED, {}],
      [
        'failure_reminder',
        finished({ hasIgnoredFailure: true }),
        { ...ANSWERED, wasRemindedOfFailure: true },
        { finishing: { wasRemindedOfFailure: false } },
      ],
      [
        'todo_reminder',
        finished({ todos: 'open' }),
        { ...ANSWERED, wasRemindedOfTodos: true },
        { finishing: { wasRemindedOfTodos: false } },
      ],
      [
        'token_budget_continuation',
        finished(),
        { ...ANSWERED, outputAtContinuations: [50, 110] },
        { world: { tokenTarget: 1000 } },
      ],
      ['user_message', finished(), { turns: 8, ...USER_SPOKE }, MESSAGE],
      ['user_message', checked('check'), USER_SPOKE, MESSAGE],
      ['verification_retry', checked('check'), { failedChecks: 2 }, {}],
      ['judge_objection', checked('judge'), { judgeObjections: 2 }, {}],
      ['stop_hook_blocking', checked('hook'), { hookBlocks: 2 }, {}],
      ['stop_hook_prevented', checked('hook'), {}, { finishing: { hookBlocks: 8 } }],
      ['stop_hook_prevented', checked('hook_stop'), {}, MESSAGE],
      ['awaiting_children', finished({ children: ['a1'] }), { turns: 8 }, {}],
      ['completed', finished(), ANSWERED, {}],
      ['completed', checked(), {}, {}],
      ['prompt_too_long', noAnswer('overflowed'), {}, {}],
      ['prompt_too_long', noAnswer('no_room'), {}, {}],
      ['max_output_tokens', noAnswer('truncated'), {}, { recovery: { truncations: 3 } }],
      ['refusal', noAnswer('refused'), {}, {}],
      ['model_error', noAnswer('failed'), {}, {}],
    ].map(([reason, outcome, changes, given]) => ({ reason, outcome, changes, given })),
  )(
    '$reason after $outcome.kind changes $changes and nothing else',
    ({ reason, outcome, changes, given: { world, ...given } }) => {
      const parts = Object.entries(given).map(([name, part]) => [name, { ...USED[name], ...part }]);
      const before = { ...USED, ...Object.fromEntries(parts) };

      const next = advance(before, outcome, conditions(world));

      expect(next).toMatchObject({ transition: { reason }, head: outcome.head, step: 1, counts: { [reason]: 1 } });
      expect(countersOf(next)).toEqual({ ...countersOf(before), ...changes });
      expect(next.spend).toEqual(spendOf(1.25, 110));
    },
  );
});

describe('recovery', () => {
  test('a cut-off answer escalates once, is carried on three times, and then ends the session', () => {
    const states = play(times(5, noAnswer('truncated', { canEscalate: true })));

    expect(states.map(({ transition }) => transition)).toMatchObject([
      { reason: 'max_output_tokens_escalate' },
      ...[1, 2, 3].map((attempt) => ({ reason: 'max_output_tokens_recovery', attempt })),
      { reason: 'max_output_tokens' },
    ]);
  });

  test('an overflow is drained, then compacted, and then ends the session with what the API said', () => {
    const overflow = noAnswer('overflowed', { why: 'Too long.' });
    const states = play([overflow, compacted(['snip']), overflow, compacted(['autocompact']), overflow]);

    expect(states[4].recent).toEqual([
      'collapse_drain_retry',
      'compacted',
      'reactive_compact_retry',
      'compacted',
      'prompt_too_long',
    ]);
    expect(states[4].transition.why).toBe('Too long.');
  });

  test('a request that compaction did not change is not sent again', () => {
    expect(reasons([noAnswer('overflowed'), compacted([]), compacted([], 'No summary.')])).toEqual([
      'collapse_drain_retry',
      'reactive_compact_retry',
      'prompt_too_long',
    ]);
  });

  test('only a turn with calls earns another reactive compaction, and a failed check does not', () => {
    const both = [noAnswer('overflowed'), compacted([]), compacted(['autocompact'])];

    expect(reasons([...both, ran('a'), noAnswer('overflowed')]).at(-1)).toBe('collapse_drain_retry');
    expect(reasons([...both, finished({ needsCheck: true }), checked('check'), noAnswer('overflowed')]).at(-1)).toBe(
      'prompt_too_long',
    );
  });

  test('paused and unusable answers share three retries', () => {
    expect(reasons(['paused', 'discarded', 'paused', 'discarded'].map((kind) => noAnswer(kind)))).toEqual([
      'pause_turn',
      'answer_discarded',
      'pause_turn',
      'model_error',
    ]);
  });

  test('a window that refills straight after each compaction ends the session, and one that lasts does not', () => {
    const cycles = (turns: number) =>
      ['a', 'b', 'c', 'd'].flatMap((name) => [
        ...Array.from({ length: turns }, (_, turn) => ran(`${name}${turn}`)),
        noAnswer('context_full'),
        compacted(['autocompact']),
      ]);

    expect(play(cycles(2)).at(-1).transition).toMatchObject({
      reason: 'prompt_too_long',
      why: expect.stringContaining('Filled by logs.'),
    });
    expect(reasons(cycles(3))).not.toContain('prompt_too_long');
  });

  test('a compaction that is due and frees nothing is not asked for again, but one by hand does no harm', () => {
    expect(reasons([noAnswer('context_full'), compacted([])]).at(-1)).toBe('prompt_too_long');
    expect(reasons([compacted([])])).toEqual(['compacted']);
  });
});

describe('finishing', () => {
  test('news comes first, then one reminder of todos, and then the check', () => {
    const answer = { todos: 'open', needsCheck: true };

    expect(reasons([finished({ ...answer, hasNews: true }), finished(answer), finished(answer), checked()])).toEqual([
      'task_notification',
      'todo_reminder',
      'final_check',
      'completed',
    ]);
  });

  test.each([
    [undefined, 5],
    [1, 1],
  ])('with verifyAttempts %s, failure %i of the check is the last', (verifyAttempts, last) => {
    expect(reasons(times(last, checked('check')), conditions({ verifyAttempts }))).toEqual([
      ...times(last - 1, 'verification_retry'),
      'verification_failed',
    ]);
  });

  test("the judge's objections do not get the model more turns than it may take", () => {
    const attempt = [finished({ needsCheck: true }), checked('judge')];

    expect(reasons([...attempt, ...attempt], conditions({ maxTurns: 2 })).at(-1)).toBe('max_turns');
  });

  test('a token target prompts the model on until it is nearly reached', () => {
    const states = play(times(3, finished({ spend: spendOf(0, 3000) })), conditions({ tokenTarget: 10_000 }));

    expect(states.map(({ transition }) => transition)).toMatchObject([
      { attempt: 1 },
      { attempt: 2 },
      { reason: 'completed' },
    ]);
  });

  test('a token target is given up after two meagre answers in a row, or when every todo is done', () => {
    const world = conditions({ tokenTarget: 1e6 });
    const answers = [10, 10, 600, 10, 10].map((tokens) => finished({ spend: spendOf(0, tokens) }));

    expect(reasons(answers, world)).toEqual([...times(4, 'token_budget_continuation'), 'completed']);
    expect(reasons([finished({ todos: 'done' })], world)).toEqual(['completed']);
  });

  test('a session that is reopened by a late message has not completed', () => {
    const reopened = reopen(play([checked('check'), finished()])[1]);

    expect(reopened).toMatchObject({ ...FRESH, turns: 1, recent: ['verification_retry', 'user_message'] });
    expect(reopened.counts).toEqual({ verification_retry: 1, user_message: 1 });
  });
});

describe('being stuck', () => {
  test('the fourth identical round gets a nudge, and the eighth is the last', () => {
    expect(reasons(times(8, ran('a')))).toEqual([
      ...times(3, 'next_turn'),
      'stuck_nudge',
      ...times(3, 'next_turn'),
      'stuck',
    ]);
  });

  test('a cycle of rounds is stuck too, in whatever order its calls come', () => {
    const cycle = [ran('a', 'b'), ran('c'), ran('b', 'a')];

    expect(reasons(times(3, cycle).flat()).at(-1)).toBe('stuck');
  });

  test('the same failing test between different edits is not stuck', () => {
    const work = Array.from({ length: 20 }, (_, edit) => [ran(`edit ${edit}`), ran('test')]).flat();

    expect(new Set(reasons(work))).toEqual(new Set(['next_turn']));
  });
});

describe('limits', () => {
  const LIMITS = [
    ['cancelled', { isCancelled: true }],
    ['deadline', { isPastDeadline: true }],
    ['max_budget', { maxBudgetUsd: 0.25 }],
    ['max_turns', { maxTurns: 1 }],
  ] as const;

  test.each(LIMITS)('%s stops work that would go on, and does not undo work that is complete', (reason, world) => {
    expect(reasons([ran('a')], conditions(world))).toEqual([reason]);
    expect(reasons([finished({ todos: 'open', hasNews: true })], conditions(world))).toEqual(['completed']);
  });

  test('where several are reached, the reason is the first of cancelled, deadline, budget and turns', () => {
    const state = { ...START, turns: 1, spend: spendOf(1, 0) };
    const from = (first: number) => conditions(Object.assign({}, ...LIMITS.slice(first).map(([, world]) => world)));

    expect(LIMITS.map((_, first) => limitReached(state, from(first)).transition.reason)).toEqual(
      LIMITS.map(([reason]) => reason),
    );
  });

  test('work that took the last turn and the last cent is checked, unless time is up', () => {
    const answer = finished({ needsCheck: true });

    expect(reasons([answer, checked()], conditions({ maxTurns: 1, maxBudgetUsd: 0.1 }))).toEqual([
      'final_check',
      'completed',
    ]);
    expect(reasons([answer], conditions({ isPastDeadline: true }))).toEqual(['deadline']);
  });

  test('a setback costs money but no turn', () => {
    expect(reasons(times(2, noAnswer('truncated')), conditions({ maxTurns: 1, maxBudgetUsd: 0.5 }))).toEqual([
      'max_output_tokens_recovery',
      'max_budget',
    ]);
  });
});
