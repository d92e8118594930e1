import { APIError } from '@anthropic-ai/sdk';
import { faultFromError } from '../../../src/engines/model/faults';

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
  ['Your input exceeds the context window of this model.', undefined, undefined],
  ["This model's maximum context length is 128,000 tokens. However, you requested 130000.", undefined, 128_000],
  ['The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).', undefined, undefined],
  ['litellm.ContextWindowExceededError: the deployment said no', undefined, undefined],
  ['Your request exceeded model token limit: 262144', undefined, undefined],
  [`${'A gateway explains itself. '.repeat(30)}prompt is too long: 9 tokens > 8 maximum`, 9, 8],
  ['the request exceeds the available context size, try increasing it', undefined, undefined],
])('%j is an overflow, of %s tokens against %s', (message, tokens, limit) => {
  expect(faultOf(message)).toMatchObject({ kind: 'overflow', tokens, limit });
});

test.each([
  ['Request exceeds the maximum size', 413, 'bytes'],
  ['Could not process image', 400, 'media'],
  ['Too many images in the request', 400, 'bytes'],
  ['A maximum of 100 PDF pages may be provided.', 400, 'bytes'],
  ['messages.2.content.0.pdf.source.base64.data: The PDF specified was not valid.', 400, 'media'],
  ['The block is bound to a different conversation', 400, 'thinking'],
  ['`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified', 400, 'thinking'],
  ['messages.1.content.0: Invalid `data` in `redacted_thinking` block', 400, 'thinking'],
])('%j with status %d can be cured by leaving out %s', (message, status, what) => {
  expect(faultOf(message, status)).toMatchObject({ kind: 'rejected', what });
});

test.each([
  [500, { error: { message: 'prompt is too long' } }, 'overflow'],
  [400, { error: { message: 'No.', code: 'context_length_exceeded' } }, 'overflow'],
  [422, { detail: 'The prompt does not fit in the context window' }, 'overflow'],
  [400, { error: 'input too large' }, 'overflow'],
  [429, { message: 'Too many tokens' }, 'transient'],
  [500, { message: 'Too many tokens, please wait before trying again.' }, 'transient'],
  [502, { error: 'context deadline exceeded' }, 'transient'],
  [400, { error: { message: 'max_tokens: 9 > 8, which is the maximum allowed number of output tokens' } }, 'lasting'],
  [400, { error: { message: 'Budget has been exceeded!', type: 'budget_exceeded' } }, 'account'],
  [429, { error: { message: 'No.', code: 'insufficient_quota' } }, 'account'],
  [400, { error: { message: 'Upstream: You have reached your specified API usage limits.' } }, 'account'],
  [undefined, { error: { message: 'No.', code: '401' } }, 'account'],
  [undefined, { error: { message: 7 } }, 'transient'],
])("a gateway's %s with %j is of the kind %s", (status, body, kind) => {
  expect(faultFromError(new APIError(status, body, undefined, new Headers()), 'model', {}, false).kind).toBe(kind);
});

test('no header holds a worker for more than an hour', () => {
  const error = new APIError(429, {}, undefined, new Headers({ 'retry-after': '99999999' }));
  expect(faultFromError(error, 'model', {}, false)).toMatchObject({ retryAfterMs: 3_600_000 });
});

test('a refusal that names nothing in the context has no cure', () => {
  expect(faultOf('`thinking.type` must be enabled for this model').kind).toBe('lasting');
});
