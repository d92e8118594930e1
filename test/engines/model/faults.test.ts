import { APIError } from '@anthropic-ai/sdk';
import { faultFromError } from '../../../src/engines/model/anthropic-faults';

const faultOf = (message: string, status = 400) =>
  faultFromError(
    APIError.generate(status, { type: 'error', error: { message } }, undefined, new Headers()),
    'model',
    {},
    false,
  );

test.each([
  ['prompt is too long: 210345 tokens > 200000 maximum', 210_345, 200_000],
  ['prompt is too long: 1,210,345 tokens > 1,000,000 maximum', 1_210_345, 1_000_000],
  ['input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000', 188_240, 200_000],
  ['Input is too long for requested model.', undefined, undefined],
  ['the request exceeds the available context size, try increasing it', undefined, undefined],
])('%j is an overflow, of %s tokens against %s', (message, tokens, limit) => {
  expect(faultOf(message)).toMatchObject({ kind: 'overflow', tokens, limit });
});

test.each([
  ['Request exceeds the maximum size', 413, 'bytes'],
  ['Could not process image', 400, 'media'],
  ['Too many images in the request', 400, 'media'],
  ['The block is bound to a different conversation', 400, 'thinking'],
  ['`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified', 400, 'thinking'],
  ['messages.1.content.0: Invalid `data` in `redacted_thinking` block', 400, 'thinking'],
])('%j with status %d can be cured by leaving out %s', (message, status, what) => {
  expect(faultOf(message, status)).toMatchObject({ kind: 'rejected', what });
});

test('a refusal that names nothing in the context has no cure', () => {
  expect(faultOf('`thinking.type` must be enabled for this model').kind).toBe('lasting');
});
