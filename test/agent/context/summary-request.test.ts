import { turnRequest } from '../../../src/agent/context/request';
import { estimateJson } from '../../../src/agent/context/size';
import { summaryIn, summaryRequest } from '../../../src/agent/context/summary-request';
import { objectionsTo, withoutBreakpoints } from '../../support/rig/api-rules';
import { conversationOf, roundsOf, setupWith, user } from './transcripts';

const fullWindow = (model?: string) =>
  conversationOf([user('Port the parser.'), ...roundsOf(90, { words: 'word '.repeat(1600) })], setupWith({}, model));
const ask = (view, more = {}) =>
  summaryRequest({ parts: view.parts.slice(1, -4), view, cached: view, failures: 0, ...more });

test('the cheap model summarises for a dear one, and is shown the task', () => {
  const { request } = ask(fullWindow('claude-opus-5-6'));
  expect(request.model).toBe('claude-haiku-5-5');
  expect(request.messages).toMatchObject([{ content: expect.stringContaining('Port the parser.') }]);
});

test('a model whose cache costs less than the cheap model is asked at the end of its own prefix', () => {
  const view = fullWindow('claude-sonnet-5-6');
  const { request } = ask(view);
  const turn = turnRequest(view, false);
  const prefixOf = (body) => withoutBreakpoints({ ...body, max_tokens: 0, messages: body.messages.slice(0, -1) });
  expect(prefixOf(request)).toBe(prefixOf(turn));
  expect(request.messages.at(-3).content.at(-1)).toHaveProperty('cache_control');
  expect(objectionsTo(request)).toEqual([]);
});

test('a prefix that has not been sent in this epoch, as after a resume, is not priced as cached', () => {
  const view = fullWindow('claude-sonnet-5-6');
  expect(ask({ ...view, epochTurns: view.turns }).request.model).toBe('claude-haiku-5-5');
});

test("the prefix is used over maxTokens too, but not if it leaves no room in the model's own window", () => {
  const view = fullWindow('claude-sonnet-5-6');
  const capped = setupWith({ maxTokens: 185_000 }, 'claude-sonnet-5-6');
  const small = { ...view.setup, model: { ...view.setup.model, contextWindow: 200_000 } };
  expect(ask({ ...view, setup: capped }).request.model).toBe('claude-sonnet-5-6');
  expect(ask({ ...view, setup: small }).request.model).toBe('claude-haiku-5-5');
});

test("after a failure the session's own model reads the text", () => {
  const { request } = ask(fullWindow('claude-opus-5-6'), { failures: 1 });
  expect(request.model).toBe('claude-opus-5-6');
  expect(request.tools).toBeUndefined();
});

test.each(['word ', '文', '😀', '"\n'])("a record of %j is cut to fit the summariser's smaller window", (piece) => {
  const setup = setupWith();
  const cheapModel = { ...setup.cheapModel, contextWindow: 16_000 };
  const parts = [user(piece.repeat(50_000)), ...roundsOf(90, { text: piece.repeat(3000) })];
  const { request } = ask(conversationOf(parts, { ...setup, cheapModel }), { cached: undefined });
  expect(estimateJson(request) + request.max_tokens).toBeLessThan(16_000);
  expect(request.messages[0].content).toMatch(/turn 1\].*turn 86\]/s);
  expect(objectionsTo(request)).toEqual([]);
});

test("half an emoji in the user's instructions does not reach the API", () => {
  const { request } = ask(fullWindow(), { cached: undefined, instructions: 'Keep the \ud83d paths.' });
  expect(request.messages[0].content).toContain('Keep the \ufffd paths.');
});

test.each([
  ['Certainly.\n<summary> kept </summary>', 'kept'],
  ['<summary>It parses <summary></summary> tags.</summary> Shall I go on?', 'It parses <summary></summary> tags.'],
  ['kept', 'kept'],
  ['<summary>cut o', undefined],
  ['<summary> </summary>', undefined],
])('the summary in %j is %j', (answer, summary) => {
  expect(summaryIn(answer)).toBe(summary);
});
