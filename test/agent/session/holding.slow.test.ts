// A dry account, a refusal and an empty answer, with real requests. test/workflows/hold.test.ts has the variations.
import { mayAnotherAnswer } from '../../../src/agent/session/side-call';
import { NO_SPEND } from '../../../src/core/spend';
import { like, running, useBatches } from '../../features/batch/batches';
import { type Asked, bash, call, rounds, stop, text, thinking } from '../../support/rig/script';
import { until } from '../../support/scratch';
import { hooked, PROJECT } from '../pipeline/support';
import { agent, cast, resultsOf, ROOT } from '../subagents/cast';
import { inOrder } from './support';

const { runtime, submit } = useBatches();

const PLAIN = { sandbox: false, settings: { checkpoints: false } };
const NO_CREDIT = { status: 400, message: 'Your credit balance is too low to go on.' };
const REFUSAL = [text('No.'), stop('refusal')];
const SIDE_ANSWERS = { classify: 'ALLOW. It is harmless.', summary: '<summary>So far.</summary>', judge: 'PASS' };
const LONG = { long: 'filler\n'.repeat(1500) };

const heardIn = (lines: string[]) => lines.map((line) => JSON.parse(line));
const sent = ({ requests }: { requests: Asked[] }) =>
  requests.map(({ purpose, body }) => `${purpose} ${body.model.split('-')[1]}`);

test('a session holds at a turn, the classifier, a summary and the judge, and does nothing twice', async () => {
  const mended = new Set<string>();
  const turns = [[call('Read', { file_path: 'long' })], [bash('echo ran >> ledger; sh -c true')]];
  const script = ({ purpose }: Asked) => {
    if (!mended.has(purpose) && turns.length < 2) return NO_CREDIT;
    return purpose === 'turn' ? (turns.shift() ?? [text('Done.')]) : [text(SIDE_ANSWERS[purpose])];
  };
  const session = await runtime.start(script, {
    ...PLAIN,
    ...hooked({ Notification: 'cat >> heard', Stop: 'echo stop >> ledger' }, {}, LONG),
    permissionMode: 'auto',
    allowedTools: [],
    judge: 'It is done.',
  });
  const { id, repo, model, workflow } = session;
  const longhaul = (...words: string[]) => runtime.rig.longhaul(words).ended;

  async function heldAt(purpose: string) {
    await until(`the hold at ${purpose}`, () => repo.exists('heard') && repo.lines('heard').length > mended.size);
    expect(model.requests.at(-1).purpose).toBe(purpose);
  }
  async function mend(purpose: string) {
    mended.add(purpose);
    await workflow.signal('resume');
  }

  await heldAt('turn');
  const [followed, listed] = await Promise.all([longhaul('attach', id, '--output-format', 'json'), longhaul('ls')]);
  expect([followed.code, JSON.parse(followed.stdout)]).toMatchObject([1, { paused: like(/no credit/) }]);
  expect(listed.stdout).toContain(`${id} is paused. The account has no credit.`);
  await mend('turn');
  await heldAt('classify');
  await workflow.signal('compact');
  await mend('classify');
  for (const purpose of ['summary', 'judge']) await heldAt(purpose).then(() => mend(purpose));

  const result = await session.result();
  expect(result).toMatchObject({ reason: 'completed', turns: 3, usage: model.billed, permissionDenials: [] });
  expect(result.transitions).toEqual({ next_turn: 2, compacted: 1, final_check: 1, completed: 1 });
  expect(repo.lines('ledger')).toEqual(['ran', 'stop']);
  const heard = heardIn(repo.lines('heard'));
  const hold = { notification_type: 'account_hold', message: like(new RegExp(`no credit.*longhaul resume ${id}$`)) };
  expect(heard).toMatchObject([hold, hold, hold, hold, { notification_type: 'session_end', text: like(/completed/) }]);
  expect(heard.map((event) => event.text)).toEqual(heard.map(({ message }) => message));
});

test('a batch holds from its first request, until its worker has a key, and tells of each event once', async () => {
  const { rig } = runtime;
  await rig.replaceWorker({ ANTHROPIC_API_KEY: '' });
  const hooks = { Notification: [{ hooks: [{ type: 'command', command: 'cat >> ../heard' }] }] };
  const job = { items: ['a', 'b', 'c'], isolation: 'none', concurrency: 1, trust: true, maxBudgetUsd: 'none' };
  const files = { [PROJECT]: JSON.stringify({ hooks }) };
  const batch = await submit(job, running(), { files });
  const heard = () => (batch.outer.exists('heard') ? heardIn(batch.outer.lines('heard')) : []);
  await until('the hold', () => heard().length === 1);

  await rig.replaceWorker();
  await batch.workflow.signal('resume');
  await batch.workflow.signal('pause');
  await until('the pause', () => heard().length === 2);
  await batch.workflow.signal('resume');

  expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { done: 3 } });
  expect(heard()).toMatchObject([
    { notification_type: 'account_hold', session_id: batch.id, text: like(/ANTHROPIC_API_KEY/) },
    { notification_type: 'pause', text: like(/It was paused/) },
    { notification_type: 'batch_end', text: like(/3 done, \$/) },
  ]);
});

test('a model that the key may not use fails its subagent and is passed over by the judge, and nothing holds', async () => {
  const agents = cast({ [ROOT]: rounds([agent('reader', { subagent_type: 'Explore' })], [text('It failed.')]) });
  const script = (asked: Asked) => {
    if (asked.body.model.includes('haiku')) return { status: 403, message: 'Not this model.' };
    return asked.purpose === 'judge' ? [text('PASS')] : agents(asked);
  };

  const { result, model } = await runtime.run(script, { ...PLAIN, judge: 'It is done.' });

  expect(result.reason).toBe('completed');
  expect(sent(model)).toEqual(['turn opus', 'turn haiku', 'turn opus', 'judge haiku', 'judge opus']);
  expect(resultsOf(model, ROOT)).toEqual([{ text: like(/may not use/), isError: true }]);
});

test('after a refusal, a session, its subagent and its side calls go on with the fallback model', async () => {
  const agents = cast({
    [ROOT]: rounds([agent('reader', { subagent_type: 'Explore' })], [bash('echo ran >> ledger; sh -c true')]),
  });
  const script = (asked: Asked) => {
    if (!asked.body.model.includes('sonnet')) return REFUSAL;
    return asked.purpose === 'turn' ? agents(asked) : [text(SIDE_ANSWERS[asked.purpose])];
  };
  const options = {
    fallbackModel: 'claude-sonnet-5-6',
    judge: 'It is done.',
    permissionMode: 'auto',
    allowedTools: [],
  } as const;

  const { result, model, repo } = await runtime.run(script, { ...PLAIN, ...options });

  expect(result).toMatchObject({ reason: 'completed', usage: model.billed, transitions: { model_fallback: 1 } });
  expect(sent(model)).toEqual([
    'turn opus',
    'turn sonnet',
    'turn haiku',
    'turn sonnet',
    'turn sonnet',
    'classify haiku',
    'classify sonnet',
    'turn sonnet',
    'judge haiku',
    'judge sonnet',
  ]);
  expect([repo.lines('ledger'), model.requests.filter(({ shown }) => shown.includes('"No."'))]).toEqual([['ran'], []]);
});

test('no other model is asked after a refusal to write out its reasoning', () => {
  const refusedFor = (category) =>
    mayAnotherAnswer({ content: [], usage: NO_SPEND.usage, stopReason: 'refusal', stopDetails: { category } });

  expect(['cyber', null, 'reasoning_extraction'].map(refusedFor)).toEqual([true, true, false]);
});

test('an answer with nothing in it is asked to go on, and the third in a row fails the session', async () => {
  const script = inOrder([], [thinking('Hm.')], [bash('true')], [text(' \n')], [], []);

  const { result, model } = await runtime.run(script, PLAIN);

  expect(result).toMatchObject({
    reason: 'model_error',
    result: 'The model kept answering with nothing.',
    usage: model.billed,
    transitions: { answer_discarded: 4, next_turn: 1 },
  });
  const notes = model.requests.map(({ shown }) => shown.split('had no text and no call').length - 1);
  expect(notes).toEqual([0, 1, 2, 2, 3, 4]);
});
