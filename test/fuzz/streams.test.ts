import fc from 'fast-check';
import { fold, openCalls } from '../../src/agent/context/conversation';
import { turnRequest } from '../../src/agent/context/request';
import { Transcript } from '../../src/agent/state/transcript';
import { promptTokens } from '../../src/core/spend';
import { meaningOf } from '../../src/engines/model/model';
import { conversationOf, setupWith, user } from '../agent/context/transcripts';
import { block, end, gateway, sse, start } from '../engines/model/gateway';
import { objectionsTo, signatureAt } from '../support/rig/api-rules';
import { runs } from './runs';

const SIGNATURE = 'stands-for-the-real-signature';
const PROMPT_TOKENS = 90_000;

const junk = fc.oneof(fc.constantFrom(undefined, null, '', 0, -1, [], {}), fc.jsonValue({ maxDepth: 1 }));
const mostly = <T>(...values: T[]) => fc.oneof({ weight: 5, arbitrary: fc.constantFrom(...values) }, junk);
const words = mostly('Hello.', ' \n', '\ud83d', '😀');
const json = fc.oneof(
  fc.constantFrom('{"command":"ls"}', '{"command":"ls",}', '{"comm', '"{}"', '[]', 'null', '', '{"\\ud83d":1}'),
  fc.constant(`${'{"a":'.repeat(5000)}1${'}'.repeat(5000)}`),
  fc.json({ maxDepth: 2 }),
);
const typed = (type: string, fields: Record<string, fc.Arbitrary<unknown>>) =>
  fc.record({ type: fc.constant(type), ...fields }, { noNullPrototype: true });

/** Each is a block's start, and then its deltas. */
const content = fc.oneof(
  fc.tuple(typed('text', { text: mostly(''), citations: mostly(undefined) }), typed('text_delta', { text: words })),
  fc.tuple(
    typed('thinking', { thinking: mostly('') }),
    typed('thinking_delta', { thinking: words }),
    typed('signature_delta', { signature: fc.constantFrom(SIGNATURE, SIGNATURE, '', null) }),
  ),
  {
    weight: 3,
    arbitrary: fc.tuple(
      typed('tool_use', {
        id: mostly('call_0', 'CALL_0', 'call_1', 'a/b.c'),
        name: mostly('Bash', 'a b'),
        input: mostly({}),
        extra: mostly(undefined),
      }),
      typed('input_json_delta', { partial_json: json }),
    ),
  },
  fc.tuple(
    fc
      .constantFrom('redacted_thinking', 'server_tool_use', 'web_search_tool_result', 'tool_result', 'document', 'new')
      .chain((type) => typed(type, { id: mostly('s'), tool_use_id: mostly('s'), data: words })),
  ),
);
const reason = mostly('end_turn', 'tool_use', 'tool_use', 'max_tokens', 'pause_turn', 'stop', 'new');
const usage = fc.oneof(junk, fc.record({ input_tokens: mostly(0, 1), output_tokens: mostly(0, 20) }));
const intruder = fc.constantFrom(
  start({ input_tokens: 0 }),
  { type: 'ping' },
  { type: 'content_block_start' },
  { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } },
  { type: 'error' },
);
/** Takes events out at one place, and puts in a copy of another event or one that does not belong. */
const damage = fc.record({ at: fc.nat(30), lost: fc.nat(2), added: fc.option(fc.oneof(fc.nat(30), intruder)) });

const stream = fc
  .record({
    blocks: fc.array(fc.tuple(fc.option(fc.nat(3), { freq: 2 }), content), { maxLength: 4 }),
    ending: fc.tuple(reason, usage),
    damages: fc.array(damage, { maxLength: 2 }),
    cutAt: fc.oneof({ weight: 5, arbitrary: fc.constant(Infinity) }, fc.nat(1500)),
    isReset: fc.boolean(),
  })
  .map(({ blocks, ending, damages, cutAt, isReset }) => {
    const events = [...blocks.flatMap(([index, parts], at) => block(index ?? at, ...parts)), ...end(...ending)];
    for (const { at, lost, added } of damages) {
      const event = typeof added === 'number' ? events[added % events.length] : added;
      events.splice(at % (events.length + 1), lost, ...(event ? [event] : []));
    }
    const body = sse([start({ input_tokens: PROMPT_TOKENS })]) + sse(events).slice(0, cutAt);
    return { body, isReset: isReset && cutAt < Infinity };
  });
const outage = fc.constantFrom(500, 503, 529).map((status) => ({ status, body: '' }));
const replies = fc.tuple(fc.array(fc.oneof(stream, outage), { maxLength: 4 }), stream).map((all) => all.flat());

test('whatever stream arrives, the next request is valid, and none is paid for more than three times', async () => {
  const askThrough = await gateway();
  const transcript = new Transcript({ create: async (_, value) => ({ value, created: true }) });
  const endings = new Set<string>();

  const property = fc.asyncProperty(fc.array(replies, { minLength: 2, maxLength: 3 }), async (turns) => {
    let conversation = conversationOf([user('Go.')], setupWith());
    const add = async (entry) => {
      conversation = fold(conversation, await transcript.append(conversation.head, 'next', entry));
    };
    for (const wires of turns) {
      const request = turnRequest(conversation, false);
      const signature = signatureAt(request, request.messages.length);
      const signed = wires.map((wire) => ({ ...wire, body: wire.body.replaceAll(SIGNATURE, signature) }));
      const { kind, answer, spend = answer?.spend, sent } = await askThrough(signed, { request });

      const paid = sent.filter(({ status }) => !status);
      endings.add(answer ? meaningOf(answer.stopReason) : kind);
      expect(answer ? paid.length <= 3 : paid.length === 3).toBe(true);
      // A reset may overtake the count.
      expect(promptTokens(spend.usage)).toBeGreaterThanOrEqual(
        paid.filter((one) => !one.isReset).length * PROMPT_TOKENS,
      );
      if (!answer) continue;

      await add({ kind: 'answer', answer });
      const results = openCalls(conversation).map(({ id }) => ({
        toolUseId: id,
        text: 'ok',
        status: 'ok',
        effects: [],
      }));
      await add({ kind: 'input', results, prose: [], effects: [] });
      expect(objectionsTo(turnRequest(conversation, false))).toEqual([]);
    }
  });

  await fc.assert(property, runs(80));

  expect([...endings].toSorted()).toEqual(['failed', 'paused', 'truncated', 'whole']);
});
