import { RateLimitGate } from '../../../src/engines/model/rate-limit-gate';

test('a rate limit holds every request of the worker, and a shorter one does not lift it', async () => {
  const { signal: open } = new AbortController();
  const rateLimits = new RateLimitGate();
  await rateLimits.cleared(AbortSignal.timeout(1), open);

  rateLimits.hold(3_600_000);
  rateLimits.hold(1);

  await expect(rateLimits.cleared(AbortSignal.timeout(20), open)).rejects.toMatchObject({ name: 'AbortError' });
});
