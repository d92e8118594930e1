import { bash, breakOff, call, rounds, stop, text, thinking, wait } from '../../support/rig/script';
import { latch, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';

const runtime = useRuntime();

const HALF_A_WRITE = { kind: 'call', name: 'Write', json: '{"file_path": "a.txt", "content": "ha' } as const;
const APPEND = bash('echo x >> ledger');
const OVERLOADED = { status: 529, message: 'Overloaded' };
const PRIMARY = 'claude-opus-5-6';
const FALLBACK = 'claude-sonnet-5-6';

/** One reply for each request, and then "Done." */
function inOrder(...replies) {
  return () => replies.shift() ?? [text('Done.')];
}
const outputLimit = (maxOutputTokens: number) => ({ models: { [PRIMARY]: { maxOutputTokens } } });
const limitsOf = (model) => model.requests.map(({ body }) => body.max_tokens);

/** The streamed text that no tombstone has retracted. */
function standingText(events) {
  const retracted = events.filter(({ type }) => type === 'tombstone').map(({ attempt }) => attempt);
  const standing = events.filter(({ type, attempt }) => type === 'text' && !retracted.includes(attempt));
  return standing.map((event) => event.text).join('');
}

describe('an answer that hits the output limit', () => {
  test('is asked for again, unchanged, with a higher limit, which a normal turn lowers again', async () => {
    const { result, model, repo, events } = await runtime.run(
      inOrder([text('Cut'), APPEND, stop('max_tokens')], [APPEND]),
    );

    expect(limitsOf(model)).toEqual([20_000, 64_000, 20_000]);
    expect(model.requests[1].shown).toBe(model.requests[0].shown);
    expect(repo.lines('ledger')).toEqual(['x']);
    expect(standingText(events)).toBe('Done.');
    expect(result).toMatchObject({ turns: 2, usage: model.billed, transitions: { max_output_tokens_escalate: 1 } });
  });

  test('never has its calls run, is told why, and ends the session after three tries to go on', async () => {
    const read = call('Read', { file_path: 'a.txt' });
    const { result, model, repo } = await runtime.run(
      rounds([read], [thinking('Long.'), APPEND, HALF_A_WRITE, stop('max_tokens')]),
      {
        files: { 'a.txt': 'whole' },
        settings: outputLimit(32_000),
      },
    );

    expect([repo.read('a.txt'), repo.exists('ledger')]).toEqual(['whole', false]);
    expect(limitsOf(model)).toEqual([20_000, 20_000, 32_000, 32_000, 32_000, 32_000]);
    expect(model.requests[3].shown).toContain('hit the output limit, and none of its calls was run');
    expect(result).toMatchObject({ reason: 'max_output_tokens', turns: 1, usage: model.billed });
    expect(result.transitions).toMatchObject({ max_output_tokens_escalate: 1, max_output_tokens_recovery: 3 });
  });

  test('is carried on from where it stopped if the limit cannot rise, and the result has all its pieces', async () => {
    const { result, model } = await runtime.run(
      inOrder([text('{"words": "one, '), stop('max_tokens')], [text('two, '), stop('max_tokens')], [text('three"}')]),
      { settings: outputLimit(8000), jsonSchema: { type: 'object' } },
    );

    expect(limitsOf(model)).toEqual([8000, 8000, 8000]);
    expect(model.requests[2].shown).toMatch(/one, .*two, /);
    expect(result).toMatchObject({ reason: 'completed', turns: 1, structuredOutput: { words: 'one, two, three' } });
  });
});

describe('stop reasons', () => {
  test('stop_sequence is the end of an answer', async () => {
    const { result } = await runtime.run(() => [text('Enough.'), stop('stop_sequence')]);

    expect(result).toMatchObject({ reason: 'completed', result: 'Enough.' });
  });

  test('the calls of an answer run, even if a gateway calls its end end_turn', async () => {
    const { repo } = await runtime.run(rounds([APPEND, stop('end_turn')]));

    expect(repo.lines('ledger')).toEqual(['x']);
  });

  test('after pause_turn the text is sent back, and no call runs', async () => {
    const { result, model, repo } = await runtime.run(inOrder([text('So far. '), APPEND, stop('pause_turn')]));

    expect(model.requests[1].shown).toContain('So far.');
    expect(repo.exists('ledger')).toBe(false);
    expect(result).toMatchObject({ result: 'So far. Done.', turns: 1, transitions: { pause_turn: 1 } });
  });

  test('a refusal ends the session, retracts its text and runs no call', async () => {
    const { result, model, repo, events } = await runtime.run(() => [text('Sure, '), APPEND, stop('refusal')]);

    expect(result).toMatchObject({
      reason: 'refusal',
      result: expect.stringContaining('refused'),
      usage: model.billed,
    });
    expect([standingText(events), repo.exists('ledger')]).toEqual(['', false]);
  });

  test('an answer that runs into the end of the window is dropped, and treated as an overflow', async () => {
    const { result, repo, events } = await runtime.run(
      inOrder([text('Cut'), APPEND, stop('model_context_window_exceeded')]),
    );

    expect(result).toMatchObject({ reason: 'prompt_too_long', transitions: { collapse_drain_retry: 1 } });
    expect([standingText(events), repo.exists('ledger')]).toEqual(['', false]);
  });

  test('an unusable answer is discarded and asked for again, three times', async () => {
    const reasons = ['schema_enforcement_failed', 'compaction', 'server_timeout', 'not_yet_invented'];
    const { result, model, repo, events } = await runtime.run(
      inOrder(...reasons.map((reason) => [text('Odd'), APPEND, stop(reason)])),
    );

    expect(new Set(model.requests.map(({ shown }) => shown)).size).toBe(1);
    expect([standingText(events), repo.exists('ledger')]).toEqual(['', false]);
    expect(result).toMatchObject({
      reason: 'model_error',
      result: expect.stringContaining('not_yet_invented'),
      transitions: { answer_discarded: 3 },
      usage: model.billed,
    });
  });
});

describe('the fallback model', () => {
  test('takes over for good after three overloads, and nothing of the broken answer counts', async () => {
    const wasRead = latch();
    const read = call('Read', { file_path: 'a.txt' }, 'early');
    const broken = [text('Lost words.'), read, APPEND, wait(() => wasRead.opened), breakOff('overloaded')];
    const script = inOrder([thinking('Signed.'), bash('true')], OVERLOADED, OVERLOADED, broken, OVERLOADED, [APPEND]);
    const { result, model, repo, events } = await runtime.start(script, {
      fallbackModel: FALLBACK,
      effort: 'high',
      files: { 'a.txt': 'EARLY RESULT' },
    });
    await until('the early read', () => events.some(({ toolUseId }) => toolUseId === 'early'));
    wasRead.open();

    expect(await result()).toMatchObject({ reason: 'completed', turns: 3, transitions: { model_fallback: 1 } });
    expect(model.requests.map(({ body }) => body.model)).toEqual([
      PRIMARY,
      PRIMARY,
      PRIMARY,
      PRIMARY,
      FALLBACK,
      FALLBACK,
      FALLBACK,
    ]);
    expect(model.requests.at(-1).shown).not.toMatch(/Lost words|EARLY RESULT/);
    expect(model.requests.at(-1).body.output_config).toEqual({ effort: 'high' });
    expect([standingText(events), repo.lines('ledger')]).toEqual(['Done.', ['x']]);
    expect(events.filter(({ type, toolUseId }) => type === 'tool_end' && toolUseId === 'early')).toMatchObject([
      { status: 'interrupted', output: expect.stringContaining('fallback model') },
    ]);
    expect(events).toContainEqual({ type: 'notice', text: expect.stringContaining(`goes on with ${FALLBACK}`) });
  });

  test('is not used for faults other than overload', async () => {
    const fault = { status: 500, message: 'Oops' };
    const { model } = await runtime.run(inOrder(fault, OVERLOADED, OVERLOADED), { fallbackModel: FALLBACK });

    expect(model.requests.map(({ body }) => body.model)).toEqual([PRIMARY, PRIMARY, PRIMARY, PRIMARY]);
  });
});

test('a change of settings does not reach a session that is running', async () => {
  const change = wait(() => runtime.rig.configure({ model: FALLBACK, context: { outputReserve: 1000 } }));
  const { model } = await runtime.run(rounds([change, bash('true')]));

  expect(model.requests[1].body).toMatchObject({ model: PRIMARY, max_tokens: 20_000 });
});

describe('a token target', () => {
  test('prompts the model on until it is nearly reached', async () => {
    const { result, model } = await runtime.run(() => [text('word '.repeat(800))], { tokenTarget: 3000 });

    expect(result.transitions).toEqual({ token_budget_continuation: 2, completed: 1 });
    expect(model.requests[1].shown).toContain('much more room than you have used');
  });

  test('is given up when the model has no more to say', async () => {
    const { result } = await runtime.run(rounds(), { tokenTarget: 1_000_000 });

    expect(result.transitions).toEqual({ token_budget_continuation: 2, completed: 1 });
  });
});
