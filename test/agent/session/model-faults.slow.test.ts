import { bash, breakOff, call, type Reply, rounds, stop, text, thinking, wait } from '../../support/rig/script';
import { latch } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';
import { inOrder, usePlainRuntime } from './support';

const runtime = usePlainRuntime();

const firstThen =
  (first: Reply, ...later: Reply[]) =>
  (asked) =>
    asked.round === 0 && asked.nth === 1 ? first : rounds(...later)(asked);

test.each(['reset', 'close', 'overloaded', 'silence', 'pings'] as const)(
  'after a stream that ends in "%s", no call of the broken answer runs, and both attempts are paid for',
  async (how) => {
    const append = bash('echo x >> ledger');
    const script = firstThen(
      [text('Starting.'), append, { kind: 'call', name: 'Bash', json: '{"comm' }, breakOff(how)],
      [append],
    );
    const { result, repo, model, events } = await runtime.run(script, { settings: { streamStallSeconds: 1 } });

    expect(result).toMatchObject({ reason: 'completed', turns: 2 });
    expect(repo.lines('ledger')).toEqual(['x']);
    expect(events.filter(({ type }) => type === 'retry')).toHaveLength(1);
    // A reset may overtake the events before it, and then nobody saw what that attempt cost.
    const streamed = events.find((event) => event.type === 'text' && 'Starting.'.includes(event.text));
    const unseen = streamed ? 0 : model.requests[0].tokens;
    expect(result.usage.cache_creation_input_tokens).toBeGreaterThanOrEqual(
      model.billed.cache_creation_input_tokens - unseen,
    );
    const retracted = events.flatMap((event) => (event.type === 'tombstone' ? event.attempt : []));
    expect(retracted).toEqual([streamed?.attempt ?? retracted[0]]);
  },
);

test('overload and server errors are retried, and a rate limit is waited out for as long as it says', async () => {
  const faults = [
    { status: 529, message: 'Overloaded' },
    { status: 429, message: 'Slow down', headers: { 'retry-after': '2' } },
  ];
  const arrivals: number[] = [];
  const { result, model } = await runtime.run(({ nth }) => {
    arrivals.push(Date.now());
    return faults[nth - 1] ?? [text('Done.')];
  });

  expect(result).toMatchObject({ reason: 'completed', turns: 1 });
  expect(arrivals[2] - arrivals[1]).toBeGreaterThanOrEqual(1900);
  expect(model.requests.map(({ headers }) => headers['x-stainless-retry-count'])).toEqual(['0', '0', '0']);
});

test('an outage that outlasts its bound ends the session and names the last fault', async () => {
  const { result, model } = await runtime.run(() => ({ status: 503, message: 'Down for repairs' }), {
    settings: { outageMinutes: 0.015 },
  });

  expect(result).toMatchObject({
    reason: 'model_error',
    result: expect.stringMatching(/kept failing.*Down for repairs/),
  });
  expect(model.requests.length).toBeGreaterThan(1);
});

test.each([
  [{ status: 400, message: 'Your credit balance is too low to go on.' }, /no credit\. Add some/],
  [
    { status: 401, message: 'invalid x-api-key' },
    /key was refused\. Check ANTHROPIC_API_KEY.*`longhaul up` with the new one/,
  ],
  [{ status: 404, message: 'model: claude-opus-5-6' }, /claude-opus-5-6 was not found\. Check --model/],
  [
    { status: 429, message: 'Capped', details: { error_code: 'enforced_spend_limit_reached' } },
    /spend limit\. Raise it/,
  ],
])('the lasting fault %j ends the session at once, with its cure', async (rejection, cure) => {
  const { result, model } = await runtime.run(() => rejection);

  expect(result).toMatchObject({ reason: 'model_error', result: expect.stringMatching(cure) });
  expect(model.requests).toHaveLength(1);
});

test('a call whose input is not a JSON object is never run, and the model is told what was wrong', async () => {
  const inputs = [
    '{"command": "touch made"',
    '{"command": "touch made",}',
    JSON.stringify('{"command": "touch made"}'),
  ];
  const { result, repo, model } = await runtime.run(
    rounds(...inputs.map((json) => [{ kind: 'call', name: 'Bash', json }])),
  );

  expect(result.reason).toBe('completed');
  expect(result.transitions).toEqual({ next_turn: 3, failure_reminder: 1, completed: 1 });
  expect(inputs.map((_, round) => model.resultOf(round))).toEqual(
    ['not valid JSON', 'not valid JSON', 'a JSON string, not an object'].map((flaw) => ({
      isError: true,
      text: expect.stringContaining(flaw),
    })),
  );
  expect(repo.exists('made')).toBe(false);
});

test("an overflow in a gateway's words, which name no limit, is cured by compaction", async () => {
  const overflow = { status: 400, message: 'Your input exceeds the context window of this model.' };
  const { result } = await runtime.run(({ purpose, round, tokens }) => {
    if (purpose !== 'turn') return [text('<summary>Numbers were printed.</summary>')];
    if (tokens > 25_000) return overflow;
    return round < 8 ? [bash(`seq ${round}0000 ${round}2000`)] : [text('Done.')];
  });

  expect(result).toMatchObject({ reason: 'completed', transitions: { collapse_drain_retry: 1 } });
});

test('a gateway that gives every call the same id gets every call run once', async () => {
  const append = (word: string) => call('Bash', { command: `echo ${word} >> ledger` }, 'call_0');
  const answers = [
    [append('a'), append('b')],
    [append('c'), call('Bash', { command: 'echo d >> ledger' }, '../odd id')],
  ];
  const { repo } = await runtime.run(({ body }) => answers[body.messages.length >> 1] ?? [text('Done.')]);

  expect(repo.lines('ledger')).toEqual(['a', 'b', 'c', 'd']);
});

test('a read from a broken answer is not taken for the result of a later call with the same id', async () => {
  const repo = scratch({ a: 'FROM-A', b: 'FROM-B' });
  const read = (file_path: string) => call('Read', { file_path }, 'toolu_0_0_same');
  const hasRead = () => until('the early read', () => session.events.some(({ type }) => type === 'tool_start'));
  const session = await runtime.start(firstThen([read('a'), wait(hasRead), breakOff('close')], [read('b')]), { repo });
  await session.result();

  expect(session.model.resultOf(0).text).toContain('FROM-B');
});

test('half of a surrogate pair, from the user or the model, never goes back to the API', async () => {
  const { result } = await runtime.run(rounds([text('\uD83D'), call('Nonesuch', { '\uDE00': '\uD83D' })]), {
    prompt: 'Go \uD83D',
  });

  expect(result.reason).toBe('completed');
});

test("limits come from the Models API, and the user's prices count before the table's", async () => {
  const settings = { models: { local: { prices: { input: 0, output: 1e6 } } } };
  const api = { described: { max_input_tokens: null, max_tokens: 4096 } };
  const { result, model } = await runtime.run(rounds(), { model: 'local', settings, api });

  expect(model.requests[0].body).toMatchObject({ model: 'local', max_tokens: 4096 });
  expect(model.requests[0].body.thinking).toBeUndefined();
  expect(result.costUsd).toBe(model.billed.output_tokens);
});

test('a worker without a key ends the session at once and says what to set', async () => {
  afterTest(() => runtime.rig.replaceWorker());
  await runtime.rig.replaceWorker({ ANTHROPIC_API_KEY: undefined });

  const { result } = await runtime.run(rounds());

  expect(result).toMatchObject({ reason: 'model_error', result: expect.stringContaining('Set ANTHROPIC_API_KEY') });
});

const HALF_A_WRITE = { kind: 'call', name: 'Write', json: '{"file_path": "a.txt", "content": "ha' } as const;
const APPEND = bash('echo x >> ledger');
const OVERLOADED = { status: 529, message: 'Overloaded' };
const PRIMARY = 'claude-opus-5-6';
const FALLBACK = 'claude-sonnet-5-6';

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

    expect(limitsOf(model)).toEqual([64_000, 128_000, 64_000]);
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
        settings: outputLimit(96_000),
      },
    );

    expect([repo.read('a.txt'), repo.exists('ledger')]).toEqual(['whole', false]);
    expect(limitsOf(model)).toEqual([64_000, 64_000, 96_000, 96_000, 96_000, 96_000]);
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

  test('an unusable answer is discarded, and paid for three times at most', async () => {
    const reasons = ['schema_enforcement_failed', 'server_timeout', 'not_yet_invented'];
    const { result, model, repo, events } = await runtime.run(
      inOrder(...reasons.map((reason) => [text('Odd'), APPEND, stop(reason)])),
    );

    expect(new Set(model.requests.map(({ shown }) => shown)).size).toBe(1);
    expect([standingText(events), repo.exists('ledger')]).toEqual(['', false]);
    expect(result).toMatchObject({
      reason: 'model_error',
      result: expect.stringContaining('not_yet_invented'),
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
  const change = wait(() => runtime.rig.configure({ model: FALLBACK, ...outputLimit(1000) }));
  const { model } = await runtime.run(rounds([change, bash('true')]));

  expect(model.requests[1].body).toMatchObject({ model: PRIMARY, max_tokens: 64_000 });
});

test('a token target prompts the model on until it is nearly reached', async () => {
  const { result, model } = await runtime.run(() => [text('word '.repeat(800))], { tokenTarget: 3000 });

  expect(result.transitions).toEqual({ token_budget_continuation: 2, completed: 1 });
  expect(model.requests[1].shown).toContain('much more room than you have used');
});
