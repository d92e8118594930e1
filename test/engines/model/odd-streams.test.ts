import { fold, snapshotOf } from '../../../src/agent/context/conversation';
import { turnRequest } from '../../../src/agent/context/request';
import { flawIn } from '../../../src/engines/model/blocks';
import { conversationOf, setupWith, user } from '../../agent/context/transcripts';
import { objectionsTo } from '../../support/rig/api-rules';
import { block, callBlock, end, gateway, sse, start, textBlock } from './gateway';

const LS = '{"command":"ls"}';
const CONTENT = [
  { type: 'text', text: 'Hi.' },
  { type: 'tool_use', id: expect.any(String), name: 'Bash', input: { command: 'ls' } },
];
const [HI, CALL] = [textBlock(0, 'Hi.'), callBlock(1, LS)];
const WHOLE = [start(), ...HI, ...CALL, ...end('tool_use')];
const MESSAGE = { ...start().message, content: [CONTENT[0], { ...CONTENT[1], id: 'a' }], stop_reason: 'tool_use' };
const without = (type: string) => ({ body: sse(WHOLE.filter((event) => event.type !== type)) });
const between = (...events) => ({ body: sse([start(), ...events.flat(), ...end('tool_use')]) });
const ERROR = { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } };

test.each([
  ['skips an index', between(HI, callBlock(2, LS))],
  ['has one index for all', between(HI, callBlock(0, LS))],
  ['stops no block', without('content_block_stop')],
  ['has no message_stop', without('message_stop')],
  ['has no message_delta', without('message_delta')],
  ['has no message_start', without('message_start')],
  ['repeats its message_start', between(start(), HI, start(), CALL)],
  ['repeats a call', between(HI, CALL, CALL)],
  ['does not open its text', between(HI.slice(1), CALL)],
  ['is reset after its stop reason', { ...without('message_stop'), isReset: true }],
  ['names no events', { body: `${sse(WHOLE).replace(/^event: .*\n/gm, '')}data: [DONE]\n\n` }],
  ['has unknown events', between({ type: 'novelty' }, HI, { type: 'ping' }, CALL)],
  ['has unknown blocks and fields', between(HI, block(1, { type: 'reasoning' }), callBlock(2, LS, { extra: 1 }))],
  ['has unsigned thinking', between(block(5, { type: 'thinking' }, { thinking: 'Hm.' }), HI, CALL)],
  ["has OpenAI's stop reason", { body: sse([start(), ...HI, ...CALL, ...end('tool_calls')]) }],
  ['is called JSON', { body: sse(WHOLE), contentType: 'application/json' }],
  ['is one JSON message', { body: JSON.stringify(MESSAGE), contentType: 'application/json' }],
])('a whole answer is bought once, although its stream %s', async (_, wire) => {
  const { answer, sent } = await (await gateway())([wire]);

  expect([answer?.content, answer?.stopReason, sent.length]).toEqual([CONTENT, 'tool_use', 1]);
});

test.each([
  ['closes early', { body: sse([start(), ...HI]) }, 'closed before'],
  ['is overloaded once it has begun', { body: sse([start(), ...HI, ERROR]) }, 'Overloaded'],
  ['is a web page', { body: '<html>', contentType: 'text/html' }, 'held no answer'],
  ['has a garbled event', { body: sse(WHOLE).replace('"delta":{', '"delta":') }, 'malformed'],
  ['starts over', between(HI, CALL, start(), HI, CALL), 'second answer'],
  ["sends a call's input after its end", between(CALL, CALL[1]), 'outside that call'],
  ['ends for an unknown reason', { body: sse([start(), ...HI, ...end('constructor')]) }, 'ended in constructor'],
  ['pauses without a word', { body: sse([start(), ...end('pause_turn')]) }, 'ended in pause_turn'],
])('a stream that always %s is bought three times', async (_, wire, why) => {
  const { fault, sent } = await (await gateway())([wire]);

  expect([fault, sent.length]).toEqual([{ kind: 'lasting', why: expect.stringContaining(why) }, 3]);
});

test.each([
  ['an overload', [ERROR], false, true],
  ['an overload with a fallback model', [ERROR], true, false],
  ['any other break', [], false, false],
])('only an overload with no fallback puts off the last payment: %s', async (_, ending, hasFallback, isPutOff) => {
  const { delays } = await (await gateway())([{ body: sse([start(), ...HI, ...ending]) }], { hasFallback });

  expect(delays.map((ms) => ms > 1000 && ms)).toEqual([false, isPutOff && 180_000]);
});

test('an outage that costs nothing is waited out, and uses up no payment', async () => {
  const outage = [
    { status: 503, body: '' },
    { body: sse([ERROR]) },
    { body: sse([start({ input_tokens: 0 }), HI[0], ERROR]) },
  ];
  const broken = { body: sse([start()]) };
  const { answer, sent } = await (await gateway())([broken, ...outage, broken, ...outage, { body: sse(WHOLE) }]);

  expect([answer.spend.usage.input_tokens, sent.length]).toEqual([270_000, 9]);
});

const counts = (input_tokens, cache_read_input_tokens, output_tokens) => ({
  input_tokens,
  cache_read_input_tokens,
  cache_creation_input_tokens: 0,
  output_tokens,
});

test.each([
  ['zeros at the end', counts(90_000, 0, 1), counts(0, 0, 20), counts(90_000, 0, 20)],
  ['zeros at the start', counts(0, 0, 0), counts(5, 90_000, 20), counts(5, 90_000, 20)],
  ['no cache at the end', counts(5, 90_000, 1), counts(5, 0, 20), counts(5, 90_000, 20)],
  ['the sum at the end', counts(5, 90_000, 1), counts(90_005, null, 20), counts(5, 90_000, 20)],
  ['the cache only at the end', counts(90_005, 0, 1), counts(5, 90_000, 20), counts(5, 90_000, 20)],
  ['nonsense at the end', counts(9, 0, 1), counts(-1, 'many', 0), counts(9, 0, 100)],
])('usage with %s is counted once', async (_, first, last, expected) => {
  const body = sse([start(first), ...textBlock(0, 'word'.repeat(100)), ...end('end_turn', last)]);
  const { answer } = await (await gateway())([{ body }]);

  expect(answer.spend.usage).toEqual(expected);
});

test('writes to the one-hour cache are priced as such, although only the start tells them apart', async () => {
  const written = { cache_creation_input_tokens: 1_000_000 };
  const first = { ...written, cache_creation: { ephemeral_1h_input_tokens: 1_000_000 } };
  const { answer } = await (await gateway())([{ body: sse([start(first), ...end('end_turn', written)]) }]);

  expect(answer.spend.costUsd).toBe(8);
});

test('answers that nobody has counted, broken or whole, get an estimate of their cost', async () => {
  const { answer } = await (
    await gateway()
  )([[], end('end_turn', null)].map((ending) => ({ body: sse([start(null), ...HI, ...ending]) })));

  expect(answer.spend).toMatchObject({ isEstimate: true, usage: { input_tokens: 24, output_tokens: 2 } });
});

test('a read is not announced ahead of an earlier call that is still arriving', async () => {
  const [first, second] = [callBlock(0, LS), callBlock(1, '{}', { name: 'Read' })];
  const names: string[] = [];
  await (
    await gateway()
  )([between(first[0], second, first.slice(1))], { onBlock: async ({ name }) => names.push(name) });

  expect(names).toEqual(['Bash', 'Read']);
});

test('a call that 0.1.0 stored with a string for its input can be sent back', () => {
  const content = [{ type: 'tool_use', id: 'a', name: 'Bash', input: LS }];
  const entry = { id: 'next', kind: 'answer', answer: { content, stopReason: 'tool_use', usage: counts(1, 0, 1) } };
  const round = { kind: 'round', id: 'next', turn: 1, content, results: [] };

  for (const view of [
    fold(conversationOf([user('Go.')], setupWith()), entry),
    fold(undefined, { id: 'next', kind: 'epoch', snapshot: snapshotOf(conversationOf([user('Go.'), round])) }),
  ]) {
    const request = turnRequest(view, false);
    expect(objectionsTo(request)).toEqual([]);
    expect(flawIn(request.messages[1].content[0].input)).toBe('is a JSON string, not an object');
  }
});
