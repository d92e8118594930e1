import fc from 'fast-check';
import { callsIn, type Conversation, fold, openCalls, snapshotOf } from '../../../src/agent/context/conversation';
import { applyPlan, withBriefing } from '../../../src/agent/context/layers';
import { loadOf } from '../../../src/agent/context/load';
import { repaired } from '../../../src/agent/context/repair';
import { turnRequest } from '../../../src/agent/context/request';
import { summaryRequest } from '../../../src/agent/context/summary-request';
import { Transcript } from '../../../src/agent/state/transcript';
import { planContext } from '../../../src/core/context-plan';
import { NO_SPEND } from '../../../src/core/spend';
import { blocksOf, objectionsTo, signatureAt, withoutBreakpoints } from '../../support/rig/api-rules';
import { conversationOf, IMAGE, setupWith, user } from './transcripts';

const RUNS = { seed: 1, numRuns: 150 };
const SETUP = setupWith({ maxTokens: 2000, keepRounds: 2, segmentMessages: 2 }, 'claude-sonnet-5-6');
const TASK = 'Do the work.';

const words = fc
  .tuple(fc.constantFrom('', ' \n', 'word ', '😀', '\ud83d', 'a\ude00', '"\\'), fc.constantFrom(1, 3, 301))
  .map(([piece, times]) => piece.repeat(times));
const block = fc.oneof(
  fc.record({ type: fc.constant('text'), text: words }),
  fc.record({ type: fc.constant('thinking'), thinking: words }),
  fc.record({ type: fc.constant('redacted_thinking'), data: fc.constant('opaque') }),
  {
    weight: 3,
    arbitrary: fc.record({
      type: fc.constant('tool_use'),
      name: fc.constantFrom('Read', 'Grep', 'Bash'),
      input: fc.record({ file_path: fc.constantFrom('a', 'b\ud83d') }),
    }),
  },
);
const result = fc.record({
  text: words,
  status: fc.constantFrom('ok', 'ok', 'error', 'interrupted'),
  image: fc.constantFrom(undefined, undefined, undefined, IMAGE),
});
const turn = fc.option(fc.nat(20), { nil: undefined });
const moves = fc.array(
  fc.oneof(
    {
      weight: 12,
      arbitrary: fc.record({
        kind: fc.constant('answer'),
        blocks: fc.array(block, { maxLength: 4 }),
        stopReason: fc.constantFrom('end_turn', 'tool_use', 'tool_use', 'tool_use', 'max_tokens', 'pause_turn'),
        results: fc.array(result, { minLength: 4, maxLength: 4 }),
      }),
    },
    { weight: 3, arbitrary: fc.record({ kind: fc.constantFrom('user', 'note'), text: words }) },
    {
      weight: 4,
      arbitrary: fc.record({
        kind: fc.constant('compaction'),
        layer: fc.constantFrom('snip', 'microcompact', 'collapse', 'autocompact'),
        demand: fc.oneof(
          fc.record({ kind: fc.constantFrom('when_due', 'drain', 'reactive') }),
          fc.record({ kind: fc.constant('manual'), from: turn, to: turn }),
        ),
        summaries: fc.array(words),
      }),
    },
    fc.record({ kind: fc.constant('repair'), what: fc.constantFrom('media', 'bytes', 'thinking') }),
  ),
  { minLength: 15, maxLength: 45 },
);

/** A session without a model or a disk. Entries go through the transcript, which is where text is made well-formed. */
class Simulation {
  conversation: Conversation = conversationOf([user(TASK)], SETUP);
  readonly said = [TASK];
  readonly results = new Map<string, string>();
  readonly files = new Map<string, string>();
  readonly sideRequests = [];
  readonly layers: string[] = [];
  private readonly transcript = new Transcript({ create: async (_, value) => ({ value, created: true }) });

  get request() {
    return turnRequest(this.conversation, false);
  }

  async play(move) {
    if (move.kind === 'answer') return this.answer(move);
    if (move.kind === 'compaction') return this.compact(move);
    if (move.kind === 'repair') {
      const view = repaired(this.conversation, { ...move, said: 'No.', paths: [] }, this.request);
      return view && this.add({ kind: 'epoch', snapshot: snapshotOf(view) });
    }
    const text = move.kind === 'user' ? `Message ${this.said.length}${move.text}` : move.text;
    if (move.kind === 'user') this.said.push(text.toWellFormed());
    return this.add({ kind: 'input', results: [], prose: [{ kind: move.kind, text }], effects: [] });
  }

  private async answer({ blocks, stopReason, results }) {
    const { request, conversation } = this;
    const content = blocks.map((each, index) => ({
      ...each,
      ...(each.type === 'tool_use' && { id: `call_${conversation.head}_${index}` }),
      ...(each.type === 'thinking' && { signature: signatureAt(request, request.messages.length) }),
    }));
    const usage = { ...NO_SPEND.usage, input_tokens: Math.ceil(JSON.stringify(request).length / 3) };
    await this.add({ kind: 'answer', answer: { content, stopReason, usage } });
    const settled = openCalls(this.conversation).map(({ id }, at) => ({ ...results[at], toolUseId: id, effects: [] }));
    for (const { toolUseId, text } of settled) this.results.set(toolUseId, text.toWellFormed());
    await this.add({ kind: 'input', results: settled, prose: [], effects: [] });
  }

  /** When the summaries run out, the summariser fails. */
  private async compact({ layer, demand, summaries }) {
    const { conversation, files, sideRequests } = this;
    const plan = planContext(loadOf(conversation), SETUP.settings.context, [layer], demand);
    const left = [...summaries];
    const compactor = {
      outputs: {
        async keep(key, text) {
          if (!files.has(`/outputs/${key}`)) files.set(`/outputs/${key}`, text);
          return `/outputs/${key}`;
        },
      },
      async summarise(parts, view) {
        const dear = { ...view, setup: { ...SETUP, cheapModel: setupWith({}, 'claude-fable-5-2').model } };
        const roomy = { ...conversation, setup: { ...SETUP, settings: setupWith().settings } };
        for (const cached of [undefined, roomy]) {
          sideRequests.push(summaryRequest({ parts, view: dear, cached, failures: 0 }).request);
        }
        return left.shift();
      },
    };
    const done = plan && (await applyPlan(conversation, plan, compactor));
    if (!done) return;
    this.layers.push(layer);
    await this.add({ kind: 'epoch', snapshot: snapshotOf(withBriefing(done.view)) });
  }

  private async add(entry) {
    this.conversation = fold(this.conversation, await this.transcript.append(this.conversation.head, 'next', entry));
  }
}

const INVARIANTS = [
  apiTakesEveryRequest,
  userMessagesAreShownOnceInOrder,
  callsHaveTheirResults,
  everyResultCanBeReached,
  requestsOnlyGrowInAnEpoch,
];

test('the invariants of a request hold after every move, under every layer', async () => {
  const layers = new Set<string>();
  const property = fc.asyncProperty(moves, async (sequence) => {
    const session = new Simulation();
    for (const move of sequence) {
      const before = session.conversation;
      await session.play(move);
      for (const check of INVARIANTS) check(session, before, move);
    }
    for (const layer of session.layers) layers.add(layer);
  });

  await fc.assert(property, RUNS);

  expect([...layers].toSorted()).toEqual(['autocompact', 'collapse', 'microcompact', 'snip']);
});

/** The API takes every request, the summariser's too. */
function apiTakesEveryRequest({ request, sideRequests }: Simulation) {
  expect([request, ...sideRequests.splice(0)].flatMap(objectionsTo)).toEqual([]);
}

/** Every message of the user is shown once, word for word and in order. */
function userMessagesAreShownOnceInOrder({ request, said }: Simulation) {
  const texts = request.messages.flatMap(blocksOf).flatMap((each) => (each.type === 'text' ? each.text : []));
  expect(texts.filter((text) => said.includes(text))).toEqual(said);
}

/** A call that is shown has its own result beside it, or a pointer to that. */
function callsHaveTheirResults({ request: { messages }, results, files }: Simulation) {
  const wrong = messages.flatMap((message, index) =>
    callsIn(blocksOf(message)).filter(({ id }, position) => {
      const { tool_use_id, content } = blocksOf(messages[index + 1])[position];
      const shown = typeof content === 'string' ? content : content[0].text;
      const text = files.get(/^\[Moved to (.*)\]$/.exec(shown)?.[1]) ?? shown;
      return tool_use_id !== id || !text.includes(results.get(id).trim());
    }),
  );
  expect(wrong).toEqual([]);
}

/** Every result can be reached from the request, by the files that it names and the files that they name. */
function everyResultCanBeReached({ request, results, files }: Simulation) {
  const reached = new Set([JSON.stringify(request.messages)]);
  for (const text of reached) for (const file of text.match(/\/outputs\/[\w-]+/g) ?? []) reached.add(files.get(file));
  const [shown, ...stored] = reached;
  const calls = shown.match(/"type":"tool_use"/g) ?? [];
  const storedCalls = stored.join('\n').match(/^\[Call, turn/gm) ?? [];
  expect(calls.length + storedCalls.length).toBe(results.size);
}

/** Within an epoch a request only grows. */
function requestsOnlyGrowInAnEpoch({ request }: Simulation, before: Conversation, { kind }) {
  if (kind === 'compaction' || kind === 'repair') return;
  const blocksIn = ({ messages }) =>
    messages
      .flatMap(blocksOf)
      .filter(({ text }) => text !== 'Go on.')
      .map(withoutBreakpoints);
  const earlier = blocksIn(turnRequest(before, false));
  expect(blocksIn(request).slice(0, earlier.length)).toEqual(earlier);
}
