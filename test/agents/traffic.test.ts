import { Traffic } from '../../src/engines/model/rate-limit-gate';

test('a rate limit holds every request of the worker, and a shorter one does not lift it', async () => {
  const { signal: open } = new AbortController();
  const traffic = new Traffic();
  await traffic.cleared(AbortSignal.timeout(1), open);

  traffic.hold(3_600_000);
  traffic.hold(1);

  await expect(traffic.cleared(AbortSignal.timeout(20), open)).rejects.toMatchObject({ name: 'AbortError' });
});
