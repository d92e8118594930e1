import { bash, breakOff, call, type Reply, rounds, text, wait } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';

const runtime = useRuntime();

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
  [{ status: 401, message: 'invalid x-api-key' }, /key was refused\. Check ANTHROPIC_API_KEY/],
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

test('a tool call that is not JSON is asked for again, and never run', async () => {
  const { result, repo } = await runtime.run(
    firstThen([{ kind: 'call', name: 'Bash', json: '{"command": "touch made"' }]),
  );

  expect(result.reason).toBe('completed');
  expect(repo.exists('made')).toBe(false);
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
