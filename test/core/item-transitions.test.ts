import { NEW_ITEM } from '../../src/core/item-record';
import { advanceItem } from '../../src/core/item-transitions';

const JOB = { stages: 1, hasCodemod: false, hasVerify: true, isIsolated: true, gathers: false };
const WORK = { base: 'tip', commit: 'work' };
const DENIAL = { text: 'Add Bash(make *).', wasLastCall: true };
const FAILURE = { reason: 'verify exited with code 1.', log: 'Boom' };
const OTHERS = { name: 'verify', text: 'node a/test.js', command: { script: 'node a/test.js' } };

const due = { kind: 'due' };
const prepared = (...conflicts: string[]) => ({ kind: 'prepared', base: 'tip', conflicts, cwd: '/item' });
const briefed = { kind: 'briefed', sessionId: 'session' };
const ended = (reason = 'completed', more = {}) => ({ kind: 'session_ended', reason, text: 'Words.', ...more });
const sealed = (more = {}) => ({ kind: 'sealed', kept: { work: WORK, ref: 'ref' }, ...more });
const IN_SESSION = [due, prepared(), briefed];
const READY = [...IN_SESSION, ended(), sealed()];

/** The last transition, and the kinds of all actions on the way to it. */
function after(outcomes, job = {}) {
  const actions: string[] = [];
  const last = outcomes.reduce(
    ({ record }, outcome) => {
      const next = advanceItem(record, outcome, { ...JOB, ...job });
      if (next.action) actions.push(next.action.kind);
      return next;
    },
    { record: NEW_ITEM },
  );
  return { ...last.record, action: last.action, actions };
}

test('an item is prepared, passes through its stages, is sealed and is merged', () => {
  const merged = { kind: 'merged', commit: '0123456789abcdef' };

  expect(after([...IN_SESSION, ended(), briefed, ended(), sealed(), merged], { stages: 2 })).toMatchObject({
    actions: ['prepare', 'brief', 'brief', 'seal'],
    standing: 'merged',
    reason: 'Merged as 0123456789ab.',
    ref: undefined,
  });
});

test.each([
  ['did the work', { hasWorked: true }, {}, 'seal'],
  ['did nothing', { hasWorked: false }, {}, 'brief'],
  ['left a failure', { hasWorked: true, failure: FAILURE }, {}, 'brief'],
  ['has no check to vouch for it', { hasWorked: true }, { hasVerify: false }, 'brief'],
  ['fails, in a job without an agent', { hasWorked: true, failure: FAILURE }, { stages: 0 }, 'seal'],
])('after a codemod that %s', (_, outcome, job, kind) => {
  const { actions } = after([due, prepared(), { kind: 'codemod_ran', ...outcome }], { hasCodemod: true, ...job });

  expect(actions).toEqual(['prepare', 'codemod', kind]);
});

test('an item that a limit has held goes on in its conversation', () => {
  expect(after([...IN_SESSION, ended('max_budget')])).toMatchObject({ standing: 'held', action: undefined });
  expect(after([...IN_SESSION, ended('deadline'), due]).action).toEqual({ kind: 'brief', resume: 'session' });
});

test.each([
  ['changed nothing', { kept: undefined }, { wasLastCall: false }, {}, 'failed'],
  ['has no check, and gave up there', {}, {}, { hasVerify: false }, 'failed'],
  ['has no check, and went on', {}, { wasLastCall: false }, { hasVerify: false }, 'ready'],
  ['passed its check', {}, {}, {}, 'ready'],
])('an item that was denied a call and %s', (_, left, denial, job, standing) => {
  const record = after([...IN_SESSION, ended('completed', { denial: { ...DENIAL, ...denial } }), sealed(left)], job);

  expect([record.standing, record.reason.includes(DENIAL.text)]).toEqual([standing, standing === 'failed']);
});

test('a failure says why, that the check failed before, and what was denied', () => {
  const end = ended('verification_failed', { failure: { ...FAILURE, baseline: 'failing' }, denial: DENIAL });

  expect(after([...IN_SESSION, end, sealed()])).toMatchObject({
    standing: 'failed',
    ref: 'ref',
    reason: `The agent's work did not pass the check: ${FAILURE.reason} The check was already failing before any work. ${DENIAL.text}`,
  });
});

test('a conflict is repaired as often as other work comes in its way', () => {
  const round = [{ kind: 'conflict', paths: ['log'] }, due, prepared('log'), briefed, ended(), sealed()];

  expect(after([...READY, ...round, ...round, ...round]).standing).toBe('ready');
  expect(after([...READY, ...round.slice(0, 3)]).action).toMatchObject({
    resume: 'session',
    note: expect.stringContaining('markers in log'),
  });
  expect(after([...READY, ...round.slice(0, 5), sealed({ kept: undefined })])).toMatchObject({
    standing: 'conflict',
    reason: 'It conflicts with merged work in log. The repair dropped its change.',
  });
});

test("a codemod's conflict is mended by running it again on the new tip", () => {
  const ready = [due, prepared(), { kind: 'codemod_ran', hasWorked: true }, sealed()];

  const again = after([...ready, { kind: 'conflict', paths: ['log'] }, due, prepared()], { hasCodemod: true });

  expect(again).toMatchObject({ work: undefined, action: { kind: 'codemod' } });
});

test('a rejection is repaired only if the branch has moved, and the check that it broke becomes its own', () => {
  const rejected = (tip: string) => ({ kind: 'rejected', failure: FAILURE, check: OTHERS, tip });

  expect(after([...READY, rejected('later'), rejected('latest')])).toMatchObject({
    standing: 'repair',
    alsoPasses: [OTHERS],
  });
  expect(after([...READY, rejected(WORK.base)]).standing).toBe('failed');
});

test('an item that keeps being taken off the branch is given up', () => {
  const off = { kind: 'taken_off', failure: FAILURE, check: OTHERS, mayRepair: true };

  expect([1, 2, 3].map((count) => after([...READY, ...Array(count).fill(off)]).standing)).toEqual([
    'repair',
    'repair',
    'failed',
  ]);
  expect(after([...READY, { ...off, mayRepair: false }]).standing).toBe('failed');
});

test('an item whose checkout is deleted begins again, twice at most', () => {
  const lost = [{ kind: 'files_lost' }, prepared()];

  expect(after([...IN_SESSION, ...lost]).action).toEqual({
    kind: 'brief',
    note: expect.stringContaining('has been deleted'),
  });
  expect(after([...IN_SESSION, ...lost, ...lost, lost[0]])).toMatchObject({
    standing: 'failed',
    action: { kind: 'seal' },
  });
});

describe('an item whose host is lost', () => {
  const lost = (more = {}) => ({ kind: 'host_lost', host: 'other', hasOpened: true, ...more });
  const published = { work: WORK, ref: 'checkpoint' };

  test('goes on from its last checkpoint, in its conversation', () => {
    expect(after([...IN_SESSION, lost({ published }), due, prepared()])).toMatchObject({
      host: 'other',
      moves: ['checkpoint'],
      action: { resume: 'session', note: expect.stringContaining('as of the last checkpoint') },
    });
  });

  test('starts afresh if it has none, and is told why', () => {
    expect(after([...IN_SESSION, lost(), due, prepared()])).toMatchObject({
      moves: ['start'],
      action: { resume: undefined, note: expect.stringMatching(/has been lost.*You start afresh/) },
    });
  });

  test('begins a repair again from the work that was sent back', () => {
    const repairing = [...READY, { kind: 'conflict', paths: ['log'] }, due, prepared('log'), briefed];

    expect(after([...repairing, lost({ published })])).toMatchObject({ standing: 'repair', ref: 'ref' });
  });

  test('is skipped if the batch is ending, and keeps its checkpoint', () => {
    expect(after([...IN_SESSION, lost({ published, isCancelled: true })])).toMatchObject({
      standing: 'skipped',
      ref: 'checkpoint',
    });
  });
});

describe('an item that fails', () => {
  const models = ['cheap', 'dear'];
  const FAILS = [
    ...IN_SESSION,
    ended('verification_failed', { failure: FAILURE }),
    sealed({ kept: { work: WORK, diff: '+x' } }),
  ];
  const unfixed = { kind: 'unfixed', failure: { reason: 'The survey still has 1 finding.', log: 'a.js:1:1: Bad' } };
  const grew = { kind: 'playbook_grew' };

  test('starts afresh on the next model, with what was tried, and fails for good on the last', () => {
    const moved = after(FAILS, { models });

    expect(moved).toMatchObject({ standing: 'repair', tries: [{ model: 'cheap', diff: '+x', log: 'Words.' }] });
    expect([moved.work, moved.sessionId]).toEqual([undefined, undefined]);
    expect(after([...FAILS, due, prepared()], { models }).action).toEqual({ kind: 'brief' });
    expect(after([...FAILS, ...FAILS], { models }).standing).toBe('failed');
  });

  test.each([
    ['its setup', [due, { kind: 'failed', failure: FAILURE }, sealed()]],
    ['a permission', [...IN_SESSION, ended('completed', { denial: DENIAL }), sealed({ kept: undefined })]],
    ['the user', [...IN_SESSION, ended('cancelled'), sealed()]],
  ])('because of %s gets neither a better model nor one more try', (_, outcomes) => {
    expect(after([...outcomes, grew], { models }).standing).toBe('failed');
  });

  test('by changing nothing moves up too, unless the job allows that', () => {
    const idle = [...IN_SESSION, ended(), sealed({ kept: undefined })];

    expect(after(idle, { models }).standing).toBe('repair');
    expect(after(idle, { models, allowUnchanged: true }).standing).toBe('unchanged');
  });

  test('gets one more try once the playbook has grown, and only one, and only in a checkout of its own', () => {
    expect(after([...FAILS, grew]).standing).toBe('repair');
    expect(after([...FAILS, grew, ...FAILS, grew]).standing).toBe('failed');
    expect(after([...FAILS, grew], { isIsolated: false }).standing).toBe('failed');
  });

  test('the survey goes back to its own conversation, as often as verifyAttempts allows', () => {
    const again = [unfixed, due, prepared(), briefed, ended(), sealed()];
    const { action } = after([...READY, unfixed, due, prepared()], { verifyAttempts: 2 });

    expect(action).toEqual({ kind: 'brief', resume: 'session', note: expect.stringContaining('a.js:1:1: Bad') });
    expect(action.note).not.toContain('Other work');
    expect(after([...READY, ...again, unfixed], { verifyAttempts: 2 }).standing).toBe('failed');
  });

  test("the survey after a codemod keeps the codemod's work, and gets an agent for the rest", () => {
    const byCodemod = [due, prepared(), { kind: 'codemod_ran', hasWorked: true }, sealed(), unfixed];

    expect(after([...byCodemod, due, prepared()], { hasCodemod: true })).toMatchObject({
      work: WORK,
      actions: ['prepare', 'codemod', 'seal', 'prepare', 'brief'],
    });
    expect(after(byCodemod, { hasCodemod: true, stages: 0 }).standing).toBe('failed');
  });
});
