import { RateLimitGate } from '../../../src/engines/model/rate-limit-gate';

test('a rate limit holds every request on its key, and a shorter one does not lift it', async () => {
  const { signal: open } = new AbortController();
  const rateLimits = new RateLimitGate();

  rateLimits.hold('claude-opus-5-6', 3_600_000);
  rateLimits.hold('claude-opus-5-6', 1);

  const cleared = rateLimits.cleared('claude-haiku-5-5', AbortSignal.timeout(20), open);
  await expect(cleared).rejects.toMatchObject({ name: 'AbortError' });
  expect(rateLimits.heldForMs('openai/gpt-5')).toBe(0);
});
