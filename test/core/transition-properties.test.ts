import fc from 'fast-check';
import { initialState, isTerminal } from '../../src/core/state';
import { advance } from '../../src/core/transitions';
import { checked, compacted, finished, conditions, ran, noAnswer, spendOf } from './outcomes';

const SEED = { seed: 20_261_225, numRuns: 400 };
const COMPACTING = ['context_full', 'collapse_drain_retry', 'reactive_compact_retry'];

const oneOf = (...values) => fc.constantFrom(...values);
const setbacks = (...kinds: string[]) =>
  fc.tuple(oneOf(...kinds), fc.boolean()).map(([kind, canEscalate]) => noAnswer(kind, { canEscalate }));
const compactions = fc
  .tuple(fc.subarray(['snip', 'microcompact', 'collapse', 'autocompact']), oneOf(undefined, 'No summary.'))
  .map(([layers, failure]) => compacted(layers, failure));
const finishes = fc.record({ todos: oneOf('none', 'open', 'done'), needsCheck: fc.boolean() }).map(finished);
const anySetback = setbacks(
  'truncated',
  'context_full',
  'overflowed',
  'discarded',
  'paused',
  'fell_back',
  'repaired',
  'abandoned',
);
const anyAnswer = fc.oneof(oneOf('a', 'b', 'c').map(ran), finishes, anySetback);

/** What each kind of step would come to. The state says which of them is taken. */
const steps = (answer, compaction, check) =>
  fc.array(fc.record({ answer, compaction, check }), { minLength: 1, maxLength: 12 });

/** Plays `script` round and round, until the session ends or has taken `limit` steps. */
function* session(script, world, limit: number) {
  for (let before = initialState('first'); !isTerminal(before.transition) && before.step < limit;) {
    const { answer, compaction, check } = script[before.step % script.length];
    const { reason } = before.transition;
    const outcome = COMPACTING.includes(reason) ? compaction : reason === 'final_check' ? check : answer;
    const after = advance(deepFreeze(before), outcome, world);
    yield { before, outcome, after };
    before = after;
  }
}

function deepFreeze(value) {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

const anyScript = steps(anyAnswer, compactions, oneOf(undefined, 'check', 'hook', 'judge').map(checked));
const anyWorld = fc
  .record(
    {
      maxTurns: fc.integer({ min: 1, max: 9 }),
      maxBudgetUsd: fc.integer({ min: 1, max: 9 }),
      tokenTarget: fc.nat(5000),
      hasMessages: fc.boolean(),
    },
    { requiredKeys: [] },
  )
  .map(conditions);

test('the turn count and the spend never go down, and each step is counted once in a state that stays small', () => {
  fc.assert(
    fc.property(anyScript, anyWorld, (script, world) => {
      let turns = 0;
      const seen = [...session(script, world, 40)];
      for (const { before, outcome, after } of seen) {
        if (['tools_ran', 'finished'].includes(outcome.kind)) turns += 1;
        expect([after.turns, after.spend.costUsd]).toEqual([turns, before.spend.costUsd + 0.25]);
      }
      const last = seen.at(-1).after;
      expect(last.spend).toEqual(spendOf(seen.length * 0.25, seen.length * 10));
      expect(Object.values(last.counts).reduce((a, b) => a + b)).toBe(seen.length);
      expect(JSON.stringify(last).length).toBeLessThan(2000);
    }),
    SEED,
  );
});

test('past a limit on turns or cost, no step is taken but the final check', () => {
  fc.assert(
    fc.property(anyScript, anyWorld, (script, world) => {
      const { maxTurns = Infinity, maxBudgetUsd = Infinity } = world.limits;
      const late = [...session(script, world, 40)].filter(
        ({ before }) => before.turns >= maxTurns || before.spend.costUsd >= maxBudgetUsd,
      );
      expect(late.filter(({ outcome }) => outcome.kind !== 'checked')).toEqual([]);
    }),
    SEED,
  );
});

// A fallback, a repair and a compaction that frees something each use up what a conversation has only so much of,
// and an interruption takes a user. Those are left out, except for the compactions that an overflow leads to.
test('no sequence of setbacks goes on for ever, even with no limit set', () => {
  const fruitless = oneOf(undefined, 'No summary.').map((failure) => compacted([], failure));
  const scripts = fc.oneof(
    steps(
      setbacks('truncated', 'overflowed', 'discarded', 'paused', 'context_full'),
      fruitless,
      fc.constant(undefined),
    ),
    steps(setbacks('truncated', 'overflowed', 'discarded', 'paused'), compactions, fc.constant(undefined)),
  );
  fc.assert(
    fc.property(scripts, (script) => {
      expect([...session(script, conditions(), 25)].at(-1).after.transition).toMatchObject({ terminal: true });
    }),
    SEED,
  );
});

test('a model that only claims to have finished never completes past a failing check, and does not go on for ever', () => {
  const claim = finishes.map((answer) => ({ ...answer, needsCheck: true }));
  const answers = fc.oneof(claim, setbacks('truncated', 'overflowed', 'discarded', 'paused'));
  fc.assert(
    fc.property(steps(answers, compactions, fc.constant(checked('check'))), fc.nat(1e6), (script, tokenTarget) => {
      const { transition } = [...session(script, conditions({ tokenTarget }), 100)].at(-1).after;
      expect(transition).toMatchObject({ terminal: true, reason: expect.not.stringMatching('completed') });
    }),
    SEED,
  );
});
