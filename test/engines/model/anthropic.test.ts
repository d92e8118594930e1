import { ModelRouter } from '../../../src/engines/model/model-router';
import { serve } from '../../platform/web/server';

const MODEL = 'claude-opus-5-6';

test.each([
  ['claude-haiku-4-5', 'bedrock-2023-05-31'],
  ['us.anthropic.claude-opus-4-6-v1', 'bedrock-2023-05-31'],
  ['claude-opus-4-7', '2026-10-21'],
  [MODEL, '2026-10-21'],
])('Bedrock is asked for %s under the version %s, and gets no half of a surrogate pair', async (model, version) => {
  const { url, requests } = await serve((response) => response.end());
  const env = { CLAUDE_CODE_USE_BEDROCK: '1', CLAUDE_CODE_SKIP_BEDROCK_AUTH: '1', ANTHROPIC_BEDROCK_BASE_URL: url };
  const request = { model, max_tokens: 1, messages: [{ role: 'user' as const, content: '\ud83d' }] };

  await new ModelRouter(env).stream(request, {
    purpose: 'judge',
    stallMs: 60_000,
    signal: new AbortController().signal,
  });

  expect(JSON.parse(requests[0].body)).toMatchObject({ anthropic_version: version, messages: [{ content: '\ufffd' }] });
});
