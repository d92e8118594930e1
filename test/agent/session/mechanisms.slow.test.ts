import { bash, call, rounds, type Script, text, wait } from '../../support/rig/script';
import { latch } from '../../support/runtime';
import { until } from '../../support/scratch';
import { ATTENDED, decide, decisionsOf, eventsOf, hooked, waiting } from '../pipeline/support';
import { inOrder, usePlainRuntime } from './support';

const runtime = usePlainRuntime();

const beside =
  (purpose: string, side: Script, turns: Script): Script =>
  (asked) =>
    (asked.purpose === purpose ? side : turns)(asked);
const purposesOf = ({ model }) => model.requests.map(({ purpose }) => purpose);

test("a secret that a command exported is masked in later calls, in hooks' output and in the check's log", async () => {
  const secret = 'Zq8vN2xLp0Rw7TkY';
  const shows = (event: string) =>
    `echo "{\\"hookSpecificOutput\\":{\\"hookEventName\\":\\"${event}\\",\\"additionalContext\\":\\"${event} $(cat vault)\\"}}"`;
  const exporting = bash('export VAULT_TOKEN=$(printf %s%s Zq8vN2xL p0Rw7TkY); echo $VAULT_TOKEN >vault');

  const session = await runtime.run(rounds([exporting, bash('cat vault')]), {
    ...hooked({ PreToolUse: shows('PreToolUse'), PostToolUse: shows('PostToolUse') }, {}, { vault: '' }),
    verify: 'echo "check $(cat vault)"; false',
    verifyAttempts: 2,
  });

  const { shown } = session.model.requests.at(-1);
  for (const source of ['PreToolUse', 'PostToolUse', 'check'])
    expect(shown).toContain(`${source} [redacted VAULT_TOKEN]`);
  expect(JSON.stringify([shown, session.events, session.result])).not.toContain(secret);
});

test('in auto a destructive call is marked and waits for the user, unless a rule allows it', async () => {
  const turns = rounds([bash('touch a b')], [bash('rm a')], [bash('rm b')]);
  const scenario = { ...ATTENDED, permissionMode: 'auto', allowedTools: ['Bash(rm a)'] } as const;
  const session = await runtime.start(
    beside('classify', () => [text('ALLOW')], turns),
    scenario,
  );

  const [approval] = await waiting(session);
  const { stderr } = await runtime.rig.longhaul(['approve', session.id, 'another']).ended;
  await decide(session, approval, 'deny');
  await session.result();

  expect(stderr).toMatch(/\? Bash rm b\n.*auto does not allow unasked.*\n!! DESTRUCTIVE/);
  expect(decisionsOf(session)).toEqual(['allow classifier', 'allow policy', 'ask policy', 'deny user']);
  expect(purposesOf(session).filter((purpose) => purpose === 'classify')).toHaveLength(1);
});

test('a model that ends on a failed call is reminded once', async () => {
  const { result, model } = await runtime.run(inOrder([bash('exit 3')], [text('Done.')], [bash('exit 4')]));

  expect(model.requests[2].shown).toContain('without dealing with it');
  expect(result.transitions).toEqual({ next_turn: 2, failure_reminder: 1, completed: 1 });
});

describe('required tools', () => {
  test('a failed call does not count, and one that worked still does after a resume', async () => {
    const read = (file_path: string) => [call('Read', { file_path })];
    const script = inOrder([bash('true')], read('absent'), [text('Done.')], read('a'));
    const { id, repo, result, model } = await runtime.run(script, {
      requiredTools: ['Bash', 'Read'],
      files: { a: 'a' },
    });

    expect(model.requests[3].shown).toContain('there has been none of: Read.');
    expect(result).toMatchObject({ reason: 'completed', transitions: { verification_retry: 1 } });
    const resumed = await runtime.run(rounds(), {
      repo,
      resume: id,
      requiredTools: ['Read', 'Glob'],
      verifyAttempts: 1,
    });
    expect(resumed.result).toMatchObject({
      reason: 'verification_failed',
      result: expect.stringContaining('none of: Glob.'),
    });
  });

  test('one that the session lacks is named before any request', async () => {
    const session = await runtime.start(rounds(), { requiredTools: ['bash'] });

    await expect(session.result()).rejects.toThrow(/requiredTools names bash.*It has: .*Bash/);
    expect(session.model.requests).toEqual([]);
  });
});

describe('labels', () => {
  test('one is written beside the next turn, shown in the timeline, and in the total', async () => {
    const turnBegan = latch();
    const label = () => turnBegan.opened.then(() => [text('Printed a word\nand more')]);
    const labelled = () => until('the label', () => eventsOf(session, 'label').length > 0);
    const turns = rounds([bash('echo SHOWN-$((1+1))')], [wait(turnBegan.open), wait(labelled), text('Done.')]);
    const session = await runtime.start(beside('label', label, turns), { labelRounds: true });

    const { usage } = await session.result();

    expect(eventsOf(session, 'label')).toMatchObject([{ turn: 1, text: 'Printed a word' }]);
    expect(session.model.requests.filter(({ purpose }) => purpose === 'label')).toMatchObject([
      { body: { model: 'claude-haiku-5-5' }, shown: expect.stringContaining('SHOWN-2') },
    ]);
    expect(usage).toEqual(session.model.billed);
    const { events } = await session.workflow.fetchHistory();
    expect(events.map(({ userMetadata }) => String(Buffer.from(userMetadata?.summary?.data ?? [])))).toContain(
      '"Turn 1: Printed a word"',
    );
  });

  test('one that is refused or never ends holds nothing up, and what it used is counted', async () => {
    const label: Script = ({ shown }) =>
      shown.includes('refused')
        ? { status: 400, message: 'Your credit balance is too low.' }
        : [wait(() => new Promise(() => undefined))];
    const bothAsked = () => until('the labels', () => session.records('attempts', /begun\.json$/).length === 4);
    const turns = rounds([bash('echo refused')], [bash('echo endless')], [wait(bothAsked), text('Done.')]);
    const session = await runtime.start(beside('label', label, turns), { labelRounds: true });

    const { reason, usage } = await session.result();

    expect([reason, eventsOf(session, 'label')]).toEqual(['completed', []]);
    expect(eventsOf(session, 'request').filter(({ purpose }) => purpose === 'label')).toHaveLength(2);
    expect(usage.input_tokens + usage.cache_creation_input_tokens).toBe(
      eventsOf(session, 'request').reduce(
        (sum, one) => sum + one.usage.input_tokens + one.usage.cache_creation_input_tokens,
        0,
      ),
    );
  });
});
